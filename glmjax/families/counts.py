"""Counts with further predictors: for theta, and for excess zeros."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from glmjax import links
from glmjax.core.family import Family, Guess, Outcomes
from glmjax.core.law import Known, Law
from glmjax.core.link import POSITIVE, Interval, Link, Mean
from glmjax.core.words import Words
from glmjax.errors import InputError
from glmjax.families.exponential import (
    EstimatedNegativeBinomial,
    NegativeBinomial,
    Poisson,
    negative_binomial,
    poisson,
)
from glmjax.families.joint import Joint
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import moments
from glmjax.numerics.special import log1mexp, log1p, log1p_ratio, weighted

_CERTAIN = 700.0  # log odds
_LIMITS = {
    ("zero", -1): "the probability of a structural zero goes to 0, as in the family without them",
    ("zero", 0): "the probability of a structural zero goes to 0 or 1 in some rows",
    ("theta", 1): "the counts vary no more than Poisson counts",
    ("theta", -1): "theta and the counts' mean go to 0, where they follow the logarithmic series",
}


class Counts(Joint):
    """Poisson or negative binomial counts. An estimated theta is the last part, with a log link."""

    leaves = ("further", "count")
    link_name, means, support = "log", POSITIVE, "counts"
    count: Any
    prefix, zeros, concave_in_mean = "", "plain", True
    words = Words("rate", limits=_LIMITS)

    @classmethod
    def of(cls, count: str | Family) -> "Counts":
        named = {"poisson": poisson, "negative_binomial": negative_binomial()}
        family: Any = named.get(count, count) if isinstance(count, str) else count
        if type(family) not in (Poisson, NegativeBinomial, EstimatedNegativeBinomial):
            raise InputError(f'The counts are {count!r}. Give "poisson" or "negative_binomial".')
        theta = ("theta",) * family.nuisance
        return cls(
            name=cls.prefix + family.name,
            count=family,
            parts=cls.parts + theta,
            may_vanish=cls.may_vanish + theta,
        )

    @property
    def restarts(self) -> int:  # type: ignore[override]
        return 4 * self.count.nuisance

    @property
    def fixes_variance(self) -> bool:
        return not self.count.nuisance

    @property
    def saved(self) -> dict[str, Any]:
        return {"name": self.name, "zeros": self.zeros, "count": self.count.saved}

    @property
    def counts(self) -> Family:
        if not self.count.nuisance:
            return self.count
        return self.count.replace(alpha=jnp.exp(-self.further[-1]))

    @property
    def links(self) -> tuple[Link, ...]:  # type: ignore[override]
        return tuple(links.logit if part == "zero" else links.log for part in self.parts)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        return self.counts.kernel(y, link.mean(eta))

    def constant(self, y: Array) -> Array:
        return self.counts.peak(y, y, 1.0) - self.counts.kernel(y, Mean.of(y))

    def start(self, guess: Guess) -> list[Array]:
        zeros = moments((guess.y == 0).astype(guess.y.dtype), guess.weights)[0].clip(0.02, 0.98)
        levels = {"zero": self.start_zero(zeros), "theta": jnp.zeros_like(zeros)}
        return [*super().start(guess), *(levels[part] for part in self.parts)]

    def start_zero(self, share: Array) -> Array:
        return jax.scipy.special.logit(share / 2)

    def overall(self, mean: Mean) -> Array:
        """The response's mean, from that of the counts."""
        return mean.mu

    def outcomes(self, eta: Array, link: Link) -> Outcomes:
        mean = link.mean(eta)
        return super().outcomes(eta, link) | {"response": self.overall(mean), "count": mean.mu}

    @property
    def ranges(self) -> dict[str, Interval]:
        return {"response": POSITIVE, "count": POSITIVE} | super().ranges

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        mu = np.maximum(outcomes["count"], 1e-300)
        with np.errstate(divide="ignore"):
            theta = outcomes.get("theta", np.divide(1, self.count.alpha))
        return Known(_Rescaled(), (outcomes["response"] / mu, mu, theta), 1)


class _Rescaled:
    """Negative binomial counts whose positive values have `scale` times their usual probability."""

    @staticmethod
    def _usual(mu: Array, theta: Array) -> tuple[Array, Array]:
        theta = np.minimum(theta, 1e9 * mu)  # beyond which SciPy loses more than the law changes
        return theta, theta / (theta + mu)

    def stats(self, scale: Array, mu: Array, theta: Array) -> tuple[Array, Array]:
        return scale * mu, scale * mu * (1 + mu / theta + (1 - scale) * mu)

    def sf(self, y: Array, scale: Array, *counts: Array) -> np.ndarray:
        return np.where(y < 0, 1, scale * scipy.stats.nbinom.sf(y, *self._usual(*counts)))

    def cdf(self, y: Array, scale: Array, *counts: Array) -> np.ndarray:
        usual = scipy.stats.nbinom.cdf(y, *self._usual(*counts))  # for a small tail's digits
        kept = np.where(y < 0, 0, 1 - scale + scale * usual)
        return np.where(scale <= 1, kept, np.maximum(1 - self.sf(y, scale, *counts), 0))

    def pmf(self, y: Array, scale: Array, *counts: Array) -> np.ndarray:
        positive = scale * scipy.stats.nbinom.pmf(y, *self._usual(*counts))
        return np.where(y == 0, self.cdf(y, scale, *counts), positive)

    def ppf(self, p: Array, scale: Array, *counts: Array) -> np.ndarray:
        above = np.minimum((1 - p) / scale, 1)
        return np.maximum(scipy.stats.nbinom.isf(above, *self._usual(*counts)), 0)

    def rvs(self, *parameters: Array, size: Any, random_state: np.random.Generator) -> np.ndarray:
        return self.ppf(random_state.random(size), *parameters)


class ZeroInflated(Counts):
    """The part `zero` is the logit of the probability of a structural zero."""

    prefix, zeros, restarts = "zero_inflated_", "inflated", 12
    parts = may_vanish = ("zero",)
    words = Counts.words._replace(events={"zero": "a structural zero"})

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        zero = links.logit.mean(self.further[0])
        counted = zero.log1m + super().loglik(y, eta, link)
        structural = (y == 0) & (zero.log > counted)
        larger = jnp.where(structural, zero.log, counted)
        gap = jnp.where(structural, counted, zero.log) - larger
        return larger + jnp.where(y == 0, log1p(jnp.exp(jnp.where(y == 0, gap, 0))), 0)

    def saturated(self, y: Array) -> Self:
        return self.at([jnp.where(y == 0, _CERTAIN, -_CERTAIN), *self.further[1:]])

    def overall(self, mean: Mean) -> Array:
        return jax.nn.sigmoid(-self.further[0]) * mean.mu

    def outward(self, y: Array, ends: Array) -> Array:
        signs = super().outward(y, ends)
        signs[1] = np.where(y == 0, 1, -1)
        return signs


class Hurdle(Counts):
    """The part `zero` is the logit of the probability of a positive count."""

    prefix, zeros, parts = "hurdle_", "hurdle", ("zero",)
    words = Counts.words._replace(
        events={"zero": "a positive count"}, offset="The offset does not act on those odds."
    )

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        crossing = links.logit.mean(self.further[0])
        mean, shared, positive = self._positive(link.mean(eta))
        truncated = self.counts.kernel(y, mean) + weighted(y - 1, shared) - positive
        return jnp.where(y == 0, crossing.log1m, crossing.log + truncated)

    def saturated(self, y: Array) -> Self:
        return self.at([jnp.where(y == 0, -_CERTAIN, _CERTAIN), *self.further[1:]])

    def _positive(self, mean: Mean) -> tuple[Mean, Array, Array]:
        """`mean`, and the log-probability of a positive count, less the part between that they
        share. That is `log(mu)` if it is tiny, whose cancelling would round a 1's score to zero."""
        counts: Any = self.counts
        tiny = mean.mu * (1 + counts.alpha) < 0.01
        mu = jnp.where(tiny, mean.mu, 0)
        x = counts.log_zero(mu)
        series = jnp.log(log1p_ratio(counts.alpha * mu)) + x / 2 + x**2 / 24 - x**4 / 2880
        positive = jnp.where(tiny, series, log1mexp(counts.log_zero(jnp.where(tiny, 1, mean.mu))))
        shared, own = jnp.where(tiny, mean.log, 0), jnp.where(tiny, 0, mean.log)
        return mean._replace(log=own), shared, positive

    def outward(self, y: Array, ends: Array) -> Array:
        signs = np.where(y == 0, np.nan, super().outward(y - 1, ends))
        signs[1] = np.where(y == 0, -1, 1)
        return signs

    def separates(self, runaway: np.ndarray, falling: np.ndarray) -> bool:
        """As theta falls to zero the counts' mean does too, toward the logarithmic series."""
        logarithmic = falling[2:].any() & (np.arange(len(runaway)) == 0)
        return super().separates(runaway & ~logarithmic, falling)

    def start_zero(self, share: Array) -> Array:
        return -jax.scipy.special.logit(share)

    def overall(self, mean: Mean) -> Array:
        mean, _, positive = self._positive(mean)
        return jnp.exp(jax.nn.log_sigmoid(self.further[0]) + mean.log - positive)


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
