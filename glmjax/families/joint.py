"""The families with several linear predictors. Each is a log-likelihood, a start and its means."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax import links
from glmjax.core.control import Array, namespace
from glmjax.core.design import Columns
from glmjax.core.family import Family
from glmjax.core.joint import Joint
from glmjax.core.linalg import moments
from glmjax.core.link import POSITIVE, UNIT, Link, Mean
from glmjax.core.predictors import Repeated, Thresholds
from glmjax.core.special import log1mexp, log1p, stirling_error
from glmjax.errors import InputError
from glmjax.families.exponential import (
    EstimatedNegativeBinomial,
    NegativeBinomial,
    Poisson,
    negative_binomial,
    poisson,
)


class Categorical(Joint):
    """The response is a class's number, from zero, and its mean is every class's probability."""

    categorical, means, rule = True, UNIT, "the number of a class"

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y < self.classes) & (y == namespace(y).floor(y))

    def shares(self, y: Array, weights: Array) -> Array:
        """Of the classes. None is zero, so that a start is finite."""
        totals = (y == jnp.arange(self.classes, dtype=y.dtype)[:, None]).astype(y.dtype) @ weights
        return (totals / totals.sum() + 0.1 / len(y)) / (1 + 0.1 * self.classes / len(y))


class Multinomial(Categorical):
    """`eta` holds the log odds of each later class against the first."""

    name, link_name = "multinomial", "logit"

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        top = jax.lax.stop_gradient(jnp.maximum(eta.max(axis=0), 0))
        return self._own(y, eta) - top - jnp.log(jnp.exp(-top) + jnp.exp(eta - top).sum(axis=0))

    def _own(self, y: Array, eta: Array) -> Array:
        later = jnp.arange(1, self.classes, dtype=y.dtype)[:, None]
        return jnp.where(y == later, eta, 0).sum(axis=0)

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        shares = self.shares(y, weights)
        return list(jnp.log(shares[1:] / shares[0]))

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        return {"response": jax.nn.softmax(jnp.pad(eta, ((1, 0), (0, 0))), axis=0)}

    def margins(self, y: Array, eta: Array) -> Array:
        return self._own(y, eta) - jnp.pad(eta, ((1, 0), (0, 0)))

    def designs(self, design: Columns, y: Array) -> list[Any]:
        return [Repeated(design.columns, self.classes - 1)]

    @property
    def sources(self) -> np.ndarray:
        return np.tile(super().sources, self.classes - 1)

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(range(self.classes - 1), self.widths[0] or 0)


class Ordinal(Categorical):
    """The probability of class `k` or lower is the inverse link of `threshold[k] - eta`."""

    name, link_name = "ordinal", "logit"

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        below, above = (link.mean(cut - eta) for cut in self.further[0])
        first, last = y == 0, y == self.classes - 1
        high = ~first & (last | (below.mu > 0.5))  # then the upper tails keep more digits
        whole = jnp.where(high, below.log1m, above.log)
        # Far out, a term that is zero to rounding may have derivatives that overflow.
        whole = jnp.where(whole > -1e-300, 0, whole)
        gap = jnp.where(high, above.log1m, below.log) - whole
        alone = first | last | (gap < -700)
        return whole + jnp.where(alone, 0, log1mexp(jnp.where(alone, -1, gap)))

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        return [jnp.zeros_like(eta), *link.forward(self.shares(y, weights).cumsum()[:-1], UNIT)]

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        """Here `further` is every threshold."""
        cuts = jnp.pad(self.further[0], 1)

        def probability(k: Array) -> Array:
            around = [jax.lax.dynamic_slice_in_dim(cuts, k, 2)]
            return jnp.exp(self.with_extra(around).loglik(k, eta, link))

        return {"response": jax.vmap(probability)(jnp.arange(self.classes))}

    def margins(self, y: Array, eta: Array) -> Array:
        below, above = self.further[0] - eta
        return jnp.stack([jnp.where(y > 0, -below, 0), jnp.where(y < self.classes - 1, above, 0)])

    def designs(self, design: Columns, y: Array) -> list[Any]:
        return [design, Thresholds(y, self.classes - 1)]

    @property
    def sources(self) -> np.ndarray:
        return np.pad(super().sources, (0, self.classes - 1), constant_values=-1)

    @property
    def owners(self) -> np.ndarray:
        return np.append(super().owners, range(1, self.classes))


class Beta(Joint):
    """Shapes `mu * precision` and `(1 - mu) * precision`. The precision has a log link."""

    name, link_name, means, parts = "beta", "logit", UNIT, ("precision",)
    rule = "strictly between 0 and 1"

    def admits(self, y: Array) -> Array:
        return (y > 0) & (y < 1)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        """With Stirling's formula taken out of each gamma function, so that none cancels."""
        precision, mean = jnp.exp(self.further[0]), link.mean(eta)
        a, b = mean.mu * precision, (1 - mean.mu) * precision
        fit = a * (jnp.log(y) - mean.log) + b * (jnp.log1p(-y) - mean.log1m)
        errors = stirling_error(precision) - stirling_error(a) - stirling_error(b)
        return fit + (self.further[0] + mean.log + mean.log1m) / 2 + errors

    def constant(self, y: Array) -> Array:
        return -jnp.log(y * (1 - y) * math.sqrt(2 * math.pi))

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        mean, variance = moments(y, weights)
        return [eta, jnp.log(jnp.clip(mean * (1 - mean) / variance - 1, 0.1, 1e15))]

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        return {"response": link.inverse(eta), "precision": jnp.exp(self.further[0])}


class Counts(Joint):
    """Poisson or negative binomial counts. An estimated theta is the last part, with a log link."""

    leaves = ("further", "count")
    link_name, means, rule = "log", POSITIVE, "a whole number that is not negative"
    count: Any
    prefix = ""

    @classmethod
    def of(cls, count: str | Family) -> "Counts":
        named = {"poisson": poisson, "negative_binomial": negative_binomial()}
        family: Any = named.get(count, count) if isinstance(count, str) else count
        if type(family) not in (Poisson, NegativeBinomial, EstimatedNegativeBinomial):
            raise InputError(f'The counts are {count!r}. Give "poisson" or "negative_binomial".')
        theta = ("theta",) * family.n_extra
        return cls(
            name=cls.prefix + family.name,
            count=family,
            parts=cls.parts + theta,
            may_vanish=cls.may_vanish + theta,
        )

    @property
    def counts(self) -> Family:
        if not self.count.n_extra:
            return self.count
        return self.count.replace(alpha=jnp.exp(-self.further[-1]))

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y < np.inf) & (y == namespace(y).floor(y))

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        return self.counts.kernel(y, link.mean(eta))

    def constant(self, y: Array) -> Array:
        return self.counts.peak(y, y, 1.0) - self.counts.kernel(y, Mean.of(y))

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        zeros = moments((y == 0).astype(y.dtype), weights)[0].clip(0.02, 0.98)
        levels = {"zero": self.start_zero(zeros), "theta": jnp.zeros_like(eta)}
        return [eta, *(levels[part] for part in self.parts)]

    def start_zero(self, share: Array) -> Array:
        return jax.scipy.special.logit(share / 2)

    def scale(self, mean: Mean) -> Array:
        """What multiplies the counts' own probability of each positive number."""
        return jnp.ones_like(mean.mu)

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        mean, inverses = link.mean(eta), {"zero": jax.nn.sigmoid, "theta": jnp.exp}
        own = {part: inverses[part](v) for part, v in zip(self.parts, self.further, strict=True)}
        return {"response": self.scale(mean) * mean.mu, "count": mean.mu, **own}


class ZeroInflated(Counts):
    """The part `zero` is the logit of the probability of a structural zero."""

    prefix = "zero_inflated_"
    parts = may_vanish = ("zero",)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        zero = links.logit.mean(self.further[0])
        counted = zero.log1m + super().loglik(y, eta, link)
        structural = (y == 0) & (zero.log > counted)
        larger = jnp.where(structural, zero.log, counted)
        gap = jnp.where(structural, counted, zero.log) - larger
        return larger + jnp.where(y == 0, log1p(jnp.exp(jnp.where(y == 0, gap, 0))), 0)

    def scale(self, mean: Mean) -> Array:
        return jax.nn.sigmoid(-self.further[0])


class Hurdle(Counts):
    """The part `zero` is the logit of the probability of a positive count."""

    prefix, parts = "hurdle_", ("zero",)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        crossing = links.logit.mean(self.further[0])
        truncated = super().loglik(y, eta, link) - self._log_positive(link.mean(eta))
        return jnp.where(y == 0, crossing.log1m, crossing.log + truncated)

    def _log_positive(self, mean: Mean) -> Array:
        return log1mexp(self.counts.log_zero(mean.mu))  # type: ignore[attr-defined]

    def separates(self, diverging: np.ndarray, signs: np.ndarray) -> bool:
        """As theta falls to zero the counts' mean does too, toward the logarithmic series."""
        logarithmic = bool((signs[self.owners == 2] < 0).any())
        return super().separates(diverging & ~(logarithmic & (self.owners == 0)), signs)

    def start_zero(self, share: Array) -> Array:
        return -jax.scipy.special.logit(share)

    def scale(self, mean: Mean) -> Array:
        return jnp.exp(jax.nn.log_sigmoid(self.further[0]) - self._log_positive(mean))


multinomial = Multinomial()
ordinal = Ordinal()
beta = Beta()


def zero_inflated(count: str | Family = "poisson") -> Family:
    """Counts mixed with structural zeros, whose probability has the formula called `"zero"`.

    `count` is `"poisson"`, `"negative_binomial"`, or a negative binomial with a given theta.
    """
    return ZeroInflated.of(count)


def hurdle(count: str | Family = "poisson") -> Family:
    """Counts without their zeros, behind a logistic model of being positive, called `"zero"`.

    `count` is as for `zero_inflated`.
    """
    return Hurdle.of(count)
