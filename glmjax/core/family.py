"""What a fit needs to know of a response's distribution."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax.tree_util import Partial

from glmjax.core.control import Array, epsilon
from glmjax.core.link import POSITIVE, REAL, UNIT, Interval, Link, Mean
from glmjax.core.predictors import Constant
from glmjax.core.programs import Node, Program
from glmjax.errors import InputError


class Family(Node):
    """A family, from one JAX function.

    Its standard errors come from the observed information, and its dispersion is 1.

    Args:
        loglik: A row's log-likelihood, `(y, mu) -> float`.
        link: The link to use when a fit names none.
        means: The range of `mu`: `(-inf, inf)`, `(0, inf)` or `(0, 1)`. With it, separation and
            maxima on a boundary are recognised.
        parameters: Further arguments of `loglik`, in order, each with its link. They are fitted
            with the coefficients, and each may have a formula.
        name: What summaries call the family.

    >>> import jax
    >>> robust = Family(lambda y, mu: jax.scipy.stats.t.logpdf(y - mu, df=4), name="Student t")
    >>> spread = Family(jax.scipy.stats.norm.logpdf, parameters={"sigma": "log"})
    """

    leaves: ClassVar[tuple[str, ...]] = ("_loglik", "_link", "parameters")

    name: str
    link_name: str
    _link: Link | None = None
    parameters: Any = ()
    means = REAL
    rule = "finite"  # completes "the response must be ..."
    exponential = False  # the log-likelihood is affine in y, up to terms without mu
    canonical = ""  # the link whose observed and expected information agree
    estimates_dispersion = False
    weights_divide_dispersion = False  # in the log-likelihood; otherwise they multiply it, as in R
    takes_trials = False
    has_likelihood = True
    joint = False  # it has several linear predictors
    n_extra = 0  # parameters that are estimated beside the coefficients
    pilot: Any = None  # a cheaper family, whose fit is a good start

    def __init__(
        self,
        loglik: Callable[..., Array],
        link: str | Link = "identity",
        *,
        means: Interval = REAL,
        parameters: Mapping[str, str | Link] | None = None,
        name: str = "custom",
    ) -> None:
        if tuple(means) not in (REAL, POSITIVE, UNIT):
            raise InputError(f"means is {means}; use (-inf, inf), (0, inf) or (0, 1).")
        self._loglik: Any = Partial(loglik)
        self.parameters = tuple(dict(parameters or {}).items())
        self._link, self.link_name = (link, "") if isinstance(link, Link) else (None, link)
        self.means, self.name = (float(means[0]), float(means[1])), name

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    @property
    def link(self) -> str | Link:
        """The link to use when a fit names none."""
        return self._link or self.link_name

    def traced(self, dtype: Any) -> Self:
        """The family as a fit uses it: with its function fixed as it behaves now."""
        return self.replace(_loglik=Program(self._loglik, 2, dtype), _link=None)

    def admits(self, y: Array) -> Array:
        """Which responses the family allows."""
        return abs(y) < jnp.inf

    def kernel(self, y: Array, mean: Mean) -> Array:
        """A row's log-likelihood at unit dispersion. Terms without `mu` may be left out."""
        return self._loglik(y, mean.mu)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        """`kernel`, from the linear predictor."""
        return self.kernel(y, link.mean(eta))

    def designs(self, design: Any, y: Array) -> list[Any]:
        """The design of each linear predictor. An estimated parameter is a constant one."""
        return [design, *[Constant()] * self.n_extra]

    def predictors(self, design: Any, y: Array, params: Array) -> list[Array]:
        values, first = [], 0
        for own in self.designs(design, y):
            values.append(own.times(params[first : (first := first + own.width)]))
        return values

    def deviance(self, y: Array, mean: Mean) -> Array:
        """A row's unit deviance."""
        return 2 * (self.peak(y, jnp.ones_like(y), 1.0) - self.kernel(y, mean))

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        """A row's whole log-likelihood when its mean is `y`."""
        best = self._loglik(y, y)  # NaN if it takes 0 * log(0), so then step just inside
        inside = jnp.where(y == 0, jnp.finfo(y.dtype).tiny, y * (1 - epsilon(y)))
        return jnp.where(jnp.isfinite(best), best, self._loglik(y, inside))

    def with_extra(self, extra: Array) -> Self:
        """The family at given values of its estimated parameters."""
        return self

    def fixed(self, extra: Array) -> "Family":
        """The family with those parameters no longer estimated."""
        return self

    def start_extra(self, mean: Array, variance: Array) -> Array:
        """Starting values for those parameters, from the response's moments."""
        return jnp.zeros(0, mean.dtype)
