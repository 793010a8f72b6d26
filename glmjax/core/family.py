"""What a fit needs to know of a response's distribution."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from glmjax.core.block import Block
from glmjax.core.law import Law
from glmjax.core.link import POSITIVE, REAL, UNIT, Interval, Link, Mean
from glmjax.core.predictors import Constant
from glmjax.core.quadrature import Numerical
from glmjax.core.support import SUPPORTS
from glmjax.core.words import Words
from glmjax.errors import InputError
from glmjax.numerics.control import Array, epsilon, namespace
from glmjax.numerics.functions import Node, Program
from glmjax.refusals import Refusal

Outcomes = dict[str, Array]  # what can be predicted, by name. `"response"` is the mean.


class Moments(NamedTuple):
    """Weighted, over a fit's rows."""

    mean: Array  # of the response
    variance: Array
    offset: Array  # its mean
    weight: Array  # the total


class Guess(NamedTuple):
    """What a family's start may use."""

    link: Link
    eta: Array  # the predictor at the mean response
    moments: Moments
    y: Array  # some of the rows, for a `joint` family
    weights: Array


class Family(Node):
    """A family, from one JAX function.

    Its standard errors come from the observed information, and its dispersion is 1.

    Args:
        loglik: A row's log-likelihood, `(y, mu) -> float`.
        link: The link to use when a fit names none.
        support: The values that the response can have: `"real"`, `"positive"`, `"unit"`, `"counts"`
            or `"binary"`. With it, the family has a variance, quantiles and draws.
        means: The range of `mu`: `(-inf, inf)`, `(0, inf)` or `(0, 1)`, by default the support's.
            With it, separation and maxima on a boundary are recognised.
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
    support: str | None = None
    words = Words()
    alpha: Array  # of an exponential family that `fixes_variance`, at `mu + alpha mu ** 2`
    exponential = False  # the log-likelihood is affine in y, up to terms without mu
    canonical = ""  # the link whose observed and expected information agree
    estimates_dispersion = False
    weights_divide_dispersion = False  # in the log-likelihood; otherwise they multiply it, as in R
    takes_trials = False
    has_likelihood = True
    categorical = False
    classes = 0  # of a categorical response, once the data have told
    has_thresholds = False  # which stand for the main predictor's intercept
    pilot: Any = None  # a cheaper family, whose fit is a good start
    restarts = 8  # further starts to try, if the likelihood may have several maxima
    concave_in_mean = False  # then those starts leave the main predictor where it is

    # A row has a linear predictor for its mean, and one for each further parameter.
    parts: tuple[str, ...] = ()  # the further parameters' names
    links: tuple[Link, ...] = ()  # theirs, if the family is `joint`
    further: tuple[Array, ...] = ()  # their predictors' values, which `at` sets
    may_vanish: tuple[str, ...] = ()  # those for which an infinite predictor is a boundary
    nuisance = 0  # how many, all constant, are reported on their own and not among the coefficients

    def __init__(
        self,
        loglik: Callable[..., Array],
        link: str | Link = "identity",
        *,
        support: str | None = None,
        means: Interval | None = None,
        parameters: Mapping[str, str | Link] | None = None,
        name: str = "custom",
    ) -> None:
        if support not in (None, *SUPPORTS):
            raise InputError(f"support is {support!r}; use {', '.join(map(repr, SUPPORTS))}.")
        self.support, means = support, SUPPORTS[support or "real"].ends if means is None else means
        if tuple(means) not in (REAL, POSITIVE, UNIT):
            raise InputError(f"means is {means}; use (-inf, inf), (0, inf) or (0, 1).")
        self._loglik: Any = Partial(loglik)
        self.parameters = tuple(dict(parameters or {}).items())
        self._link, self.link_name = (link, "") if isinstance(link, Link) else (None, link)
        self.means, self.name = (float(means[0]), float(means[1])), name

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    @property
    def joint(self) -> bool:
        """Whether the coefficients are those of several predictors."""
        return self.categorical or len(self.parts) > self.nuisance

    @property
    def link(self) -> str | Link:
        """The link to use when a fit names none."""
        return self._link or self.link_name

    @property
    def fixes_variance(self) -> bool:
        """Whether it is for counts, and has no parameter that sets how much they vary."""
        return self.support == "counts" and not self.parts

    @property
    def title(self) -> str:
        """The name, with any setting that a summary shows nowhere else."""
        return self.name

    @property
    def saved(self) -> dict[str, Any] | None:
        """What `families.restore` takes, in JSON's types. None if the family has a user's code."""
        return None

    def traced(self, dtype: Any) -> Self:
        """The family as a fit uses it: with its function fixed as it behaves now."""
        return self.replace(_loglik=Program(self._loglik, 2, dtype), _link=None)

    @property
    def rule(self) -> str:
        """Completes "the response must be ..."."""
        return SUPPORTS[self.support or "real"].rule

    def admits(self, y: Array) -> Array:
        """Which responses the family allows."""
        return SUPPORTS[self.support or "real"].admits(y)

    def kernel(self, y: Array, mean: Mean) -> Array:
        """A row's log-likelihood at unit dispersion. Terms without `mu` may be left out."""
        return self._loglik(y, mean.mu)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        """`kernel`, from the linear predictor."""
        return self.kernel(y, link.mean(eta))

    def outcomes(self, eta: Array, link: Link) -> Outcomes:
        """The mean and the further parameters, from predictors that are `arranged`."""
        further = zip(self.parts, self.links, self.further, strict=False)
        return {"response": link.inverse(eta), **{name: g.inverse(v) for name, g, v in further}}

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        """The distribution of rows' responses. `precision` is their weight over the dispersion."""
        if self.support is None:
            raise Refusal.NO_SUPPORT.error()
        low, high = self.means  # at either of which a log-likelihood may take 0 * log(0)
        mu = np.clip(outcomes["response"], low + 1e-300, np.nextafter(high, 0))
        parameters = np.array([mu, *(outcomes[part] for part in self.parts)])
        return Numerical(self._loglik, SUPPORTS[self.support], parameters)

    @property
    def ranges(self) -> dict[str, Interval]:
        """Of each of the `outcomes`."""
        own = ({"log": POSITIVE, "logit": UNIT}.get(link.name, REAL) for link in self.links)
        return {"response": self.means, **dict(zip(self.parts, own, strict=False))}

    def arranged(self, runs: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        """The `eta` and `further` of `outcomes`, from a predictor for each of the `runs`."""
        return runs[0], runs[1:]

    def deviance(self, y: Array, mean: Mean) -> Array:
        """A row's unit deviance."""
        return 2 * (self.peak(y, jnp.ones_like(y), 1.0) - self.kernel(y, mean))

    def misfit(self, y: Array, eta: Array, link: Link) -> Array:
        """`deviance`, from the linear predictor."""
        return self.deviance(y, link.mean(eta))

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        """A row's whole log-likelihood when its mean is `y`."""
        best = self._loglik(y, y)  # NaN if it takes 0 * log(0), so then step just inside
        inside = jnp.where(y == 0, jnp.finfo(y.dtype).tiny, y * (1 - epsilon(y)))
        return jnp.where(jnp.isfinite(best), best, self._loglik(y, inside))

    # The predictors

    def at(self, further: Sequence[Array]) -> Self:
        """The family at these values of its further predictors."""
        return self.replace(further=tuple(further)) if self.joint else self

    def fixed(self, nuisance: Array) -> "Family":
        """The family with its nuisance parameters no longer estimated."""
        return self

    def saturated(self, y: Array) -> Self:
        """The family whose further parameters of the mean, if it has any, fit each row best."""
        return self

    def without_baseline(self) -> "Family":
        """For a penalty, which should treat all classes alike: the family with one more run of
        parameters, first, against which the others are differences. Most have no baseline."""
        return self

    def designs(self, block: Block) -> list[Any]:
        """Of each predictor."""
        further = block.further or (None,) * len(self.parts)
        return [block.design, *(own or Constant() for own in further)]

    def products(self, block: Block, params: Array) -> list[Array]:
        """Each design times its own parameters."""
        values, first = [], 0
        for own in self.designs(block):
            values.append(own.times(params[first : (first := first + own.width)]))
        return values

    def predictors(self, block: Block, params: Array) -> list[Array]:
        """Those, with the offset added to the first."""
        eta, *further = self.products(block, params)
        return [eta if block.offset is None else eta + block.offset, *further]

    def runs(self, by_formula: Sequence[Any], constant: Any) -> list[Any]:
        """The parameters fall into runs, one for each level of `start`. Given something for each
        formula's design, or None if it has none, this gives that thing for each run."""
        further = by_formula[1:] or (None,) * len(self.parts)
        return [by_formula[0], *(constant if own is None else own for own in further)]

    def owners(self, block: Block) -> np.ndarray:
        """For each parameter, the number of its run."""
        widths = self.runs([own and own.width for own in block.designs], 1)
        return np.repeat(np.arange(len(widths)), widths)

    def start(self, guess: Guess) -> list[Array]:
        """Each predictor in a rough constant fit."""
        return [guess.eta - guess.moments.offset]

    # Separation

    def margins(self, y: Array, predictors: Array) -> Array:
        """The combinations of a row's predictors that may run off to infinity, of shape (m, n).

        It is linear in the predictors, which are stacked.
        """
        return predictors

    def outward(self, y: Array, ends: Array) -> Array:
        """For each margin and row: 1 or -1 if the log-likelihood never falls as it goes that way,
        0 if it must stay finite, and NaN if it has no effect.

        `ends` are the signs of the predictor's limits at the lowest and highest mean, if infinite.
        """
        xp, (low, high) = namespace(y, ends), self.means
        signs = xp.where(y == low, ends[0], xp.where(y == high, ends[1], 0))
        return xp.stack([signs, *[0 * signs] * (len(self.parts) - self.nuisance)])

    def separates(self, runaway: np.ndarray, falling: np.ndarray) -> bool:
        """Whether infinite coefficients are separation, rather than a boundary.

        The masks tell, by run, whether one is not finite, and whether one is minus infinity.
        """
        vanishing = [1 + self.parts.index(part) for part in self.may_vanish]
        return bool(np.delete(runaway, vanishing).any())
