"""The link between a linear predictor `eta` and a mean `mu`."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial

from glmjax.errors import InputError
from glmjax.numerics.calculus import Elementwise, branch, invert
from glmjax.numerics.control import Array
from glmjax.numerics.functions import Node, Program
from glmjax.numerics.special import weighted

Interval = tuple[float, float]
REAL: Interval = (-jnp.inf, jnp.inf)
POSITIVE: Interval = (0.0, jnp.inf)
UNIT: Interval = (0.0, 1.0)


class Mean(NamedTuple):
    """A mean with its logarithms, which keep their accuracy after `mu` has rounded to 0 or 1."""

    mu: Array
    log: Array
    log1m: Array  # log(1 - mu)
    finite: bool = False  # whether those are known to be finite, as the logit's always are

    def times(self, count: Array, log: Array) -> Array:
        """A count times one of the logarithms, which is zero if the count is."""
        return count * log if self.finite else weighted(count, log)

    @classmethod
    def of(cls, mu: Array) -> "Mean":
        size = lax.stop_gradient(mu)  # dividing by it keeps derivatives of log(mu) from overflowing
        return cls(mu, jnp.log(size) + jnp.log(jnp.where(size > 0, mu / size, 1)), jnp.log1p(-mu))


class Link(Node):
    """A link, from one JAX function in either direction.

    Args:
        inverse: `eta -> mu`. Give this one if you can: fits are faster.
        forward: `mu -> eta`. The direction not given is found by bisection.
        name: What summaries call the link.

    >>> import jax
    >>> softplus = Link(inverse=jax.nn.softplus)
    >>> round(float(softplus.forward(softplus.inverse(1.5))), 5)
    1.5
    """

    leaves = ("_inverse", "_forward")
    dimensionless = False  # whether a change of 1 in `eta` is sizeable whatever the data's units

    def __init__(
        self,
        inverse: Elementwise | None = None,
        forward: Elementwise | None = None,
        *,
        name: str = "custom",
    ) -> None:
        if not (callable(inverse) or callable(forward)):
            raise InputError("A Link needs a function: inverse (eta -> mu) or forward (mu -> eta).")
        self._inverse: Any = inverse and Partial(inverse)
        self._forward: Any = forward and Partial(forward)
        self.name = name

    def __repr__(self) -> str:
        return f"Link({self.name!r})"

    def inverse(self, eta: Array) -> Array:
        """The mean at linear predictor `eta`."""
        return _apply(self._inverse, self._forward, eta, REAL)

    def forward(self, mu: Array, means: Interval = REAL) -> Array:
        """The linear predictor at mean `mu`, on the branch whose means lie within `means`."""
        return _apply(self._forward, self._inverse, mu, means)

    def mean(self, eta: Array) -> Mean:
        """The mean at `eta`, with its logarithms."""
        return Mean.of(self.inverse(eta))

    def limits(self, means: Interval, dtype: Any) -> Array:
        """`eta` at the lowest and the highest of `means` that the link gives, or infinity."""
        if self._inverse is not None:
            return branch(self.inverse, *means, dtype)
        ends = branch(self.forward, *REAL, dtype)
        limits = self.forward(jnp.clip(jnp.sort(ends), *means))
        unbounded = jnp.sign(ends[1] - ends[0]) * jnp.array(REAL, dtype)
        return lax.stop_gradient(jnp.where(jnp.isfinite(limits), limits, unbounded))

    def traced(self, dtype: Any) -> Self:
        """The link as a fit uses it: with its functions fixed as they behave now."""
        inverse, forward = (f and Program(f, 1, dtype) for f in (self._inverse, self._forward))
        return self.replace(_inverse=inverse, _forward=forward)


class BuiltinLink(Link):
    """A link that knows its limits and, where the tails need it, `log(mu)` and `log(1 - mu)`."""

    def __init__(
        self,
        name: str,
        inverse: Elementwise,
        forward: Elementwise,
        *,
        logs: Callable[[Array], tuple[Any, ...]] | None = None,
        limits: Mapping[Interval, Interval] | None = None,
        dimensionless: bool = False,
    ) -> None:
        super().__init__(inverse, forward, name=name)
        self._logs, self.dimensionless = logs, dimensionless
        self._limits = tuple((limits or {}).items())

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"glmjax.links:{self.name}",)

    def mean(self, eta: Array) -> Mean:
        return Mean(self.inverse(eta), *self._logs(eta)) if self._logs else super().mean(eta)

    def limits(self, means: Interval, dtype: Any) -> Interval:
        return dict(self._limits).get(means, REAL)

    def traced(self, dtype: Any) -> Self:
        return self


def _apply(direct: Elementwise | None, opposite: Elementwise, x: Array, values: Interval) -> Array:
    x = jnp.asarray(x)
    x = x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)
    return direct(x) if direct else invert(opposite, x, branch(opposite, *values, x.dtype))
