"""A family with a link: a row's log-likelihood as a function of its linear predictor."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from glmjax.core.family import Family, Guess, Moments
from glmjax.core.link import BuiltinLink, Link
from glmjax.numerics.calculus import expand, partial_slope, slope
from glmjax.numerics.control import Array, epsilon
from glmjax.numerics.functions import Node


class Terms(NamedTuple):
    """Each row's log-likelihood and its derivatives in `eta`, at unit weight and dispersion."""

    objective: Array
    score: Array
    curvature: Array  # minus the second derivative: the row's weight in the information


class Anchor(NamedTuple):
    """A feasible constant fit, and the limits that it lies between."""

    mu: Array
    eta: Array
    limits: Array
    levels: Array  # of each run of parameters
    unit: Array  # of the main predictor, by which `Settings.reach` is divided


class Model(Node):
    """A family and a link, and the bias-reducing `method` if there is one."""

    leaves = ("family", "link", "_limits", "damping")

    def __init__(self, family: Family, link: Link, method: str = "ml") -> None:
        self.family, self.link, self.method = family, link, method
        self._limits: Array = None
        self.damping: Array = None

    def with_limits(self, like: Array) -> Self:
        """The model with a custom link's limits found, so that sweeps need not search for them."""
        if isinstance(self.link, BuiltinLink):
            return self
        return self.replace(_limits=tuple(self.link.limits(self.family.means, like.dtype)))

    def at(self, further: Array) -> Self:
        return self.replace(family=self.family.at(further))

    def damped(self, damping: Array) -> Self:
        """The model for steps along a boundary.

        There, a row with its response on a limit may have no curvature, or an infinite expected
        one. It gets its observed curvature, and at least `damping` times its score.
        """
        return self.replace(damping=damping)

    @property
    def limits(self) -> tuple[Array, Array]:
        """`eta` at the family's lowest and highest mean. Infinite where a mean is never reached."""
        return self._limits or self.link.limits(self.family.means, None)

    @property
    def finite_limits(self) -> list[int]:
        """Which of the two limits may be finite. Known before tracing."""
        custom = not isinstance(self.link, BuiltinLink)
        if self.family.categorical:  # its link is a distribution function
            return []
        return [side for side in (0, 1) if custom or math.isfinite(self.limits[side])]

    @property
    def bounded(self) -> bool:
        return bool(self.finite_limits)

    @property
    def may_separate(self) -> bool:
        """Whether a response may lie at an infinite predictor. Known before tracing."""
        custom = not isinstance(self.link, BuiltinLink)
        ends = [side for side in (0, 1) if math.isfinite(self.family.means[side])]
        return any(custom or math.isinf(self.limits[side]) for side in ends)

    @property
    def canonical(self) -> bool:
        return isinstance(self.link, BuiltinLink) and self.link.name == self.family.canonical

    @property
    def linear(self) -> bool:
        """Whether the log-likelihood is quadratic in the predictor."""
        return self.canonical and self.link.name == "identity"

    @property
    def dimensionless(self) -> bool:
        """Whether the solver may judge a step by the predictor's change, in `Anchor.unit`s."""
        return self.link.dimensionless or self.family.joint

    def feasible(self, eta: Array, margin: Array = 0.0) -> Array:
        """Which predictors lie more than `margin` inside the limits."""
        a, b = self.limits
        return ((eta > a + margin) & (eta < b - margin)) | ((eta > b + margin) & (eta < a - margin))

    def anchor(self, moments: Moments, y: Array = None, weights: Array = None) -> Anchor:
        """Where to start: at the mean response, or else at some usable one. See `Guess`."""
        family, (mean, variance, *_) = self.family, moments
        means = jnp.stack([mean, jnp.sqrt(mean**2 + variance), jnp.full_like(mean, 0.5)])
        low, high = family.means
        etas = self.link.forward(means, family.means)
        inside = (means > low) & (means < high * (1 - 100 * epsilon(means)))  # beyond rounding
        best = jnp.argmax(inside & self.feasible(etas))
        levels = jnp.stack(family.start(Guess(self.link, etas[best], moments, y, weights)))
        unit = jnp.ones_like(mean)
        if family.joint and not (self.link.dimensionless or family.categorical):
            unit = jnp.sqrt(variance) / abs(slope(self.link.inverse, etas[best]))
            unit = jnp.where(unit > 0, unit, 1)
        return Anchor(means[best], etas[best], jnp.array(self.limits, mean.dtype), levels, unit)

    def loglik(self, eta: Array, y: Array) -> Array:
        return self.family.loglik(y, eta, self.link)

    def expected_weight(self, eta: Array) -> Array:
        """A row's Fisher information: its observed information at `y = mu`."""
        mu = self.link.inverse(eta)
        return -expand(lambda eta: self.loglik(eta, mu), eta)[2]

    def terms(self, eta: Array, y: Array, fisher: Array, leverage: Array = None) -> Terms:
        """The rows' terms, with the expected curvature if `fisher` and the observed if not."""
        if jnp.ndim(eta) > jnp.ndim(y):  # a vector for each row, in which the model is concave
            gradient = jax.grad(lambda eta: self.loglik(eta, y).sum())
            return Terms(self.loglik(eta, y), gradient(eta), -partial_slope(gradient, 0)(eta))
        objective, score, second = expand(lambda eta: self.loglik(eta, y), eta)
        curvature = expected = -second
        if not self.canonical:
            expected = self.expected_weight(eta) if self.family.exponential else abs(second)
        if leverage is not None:
            penalty, pull, bend = self._penalty(eta, leverage)
            objective, score, curvature = objective + penalty, score + pull, curvature - bend
        if not (self.canonical or self.bounded or self.dimensionless):
            # Where a link is straight, a row may pull with no curvature to limit Newton's step.
            least = epsilon(eta) ** 0.5 * abs(score) / (1 + abs(eta))
            curvature = jnp.where(abs(curvature) < least, least, curvature)
        if curvature is not expected:
            curvature = jnp.where(fisher, expected, curvature)
        if self.damping is not None:
            on_limit = (y == self.family.means[0]) & jnp.isfinite(self.limits[0])
            on_limit |= (y == self.family.means[1]) & jnp.isfinite(self.limits[1])
            curvature = jnp.where(
                on_limit, jnp.maximum(-second, self.damping * abs(score)), curvature
            )
        if self.canonical or self.family.joint:
            return Terms(objective, score, curvature)
        # A mean that has rounded to its response pulls no further, whatever overflowed on the way.
        settled = abs(self.link.inverse(eta) - y) <= epsilon(eta)
        return Terms(
            *(jnp.where(settled & ~jnp.isfinite(v), 0, v) for v in (objective, score, curvature))
        )

    def _penalty(self, eta: Array, leverage: Array) -> list[Array]:
        """Firth's or Jeffreys's penalty with the leverages held fixed, and two derivatives."""

        def log_factor(eta: Array) -> Array:
            if self.method == "firth" or self.canonical:
                return jnp.log(abs(slope(self.link.inverse, eta)))
            return jnp.log(self.expected_weight(eta))

        terms = [leverage / 2 * term for term in expand(log_factor, eta)]
        negligible = leverage < epsilon(eta) ** 0.7  # such a row may lie where the terms overflow
        return [jnp.where(negligible & ~jnp.isfinite(term), 0, term) for term in terms]
