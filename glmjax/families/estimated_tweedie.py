"""Amounts with exact zeros, whose variance is an unknown power of their mean."""

import jax
import jax.numpy as jnp
import numpy as np

from glmjax import links
from glmjax.core.family import Guess, Outcomes
from glmjax.core.law import Law
from glmjax.core.link import POSITIVE, Interval, Link
from glmjax.core.words import Words
from glmjax.families.compound_poisson import CompoundPoisson
from glmjax.families.joint import Joint
from glmjax.families.tweedie_density import compound_poisson_peak
from glmjax.numerics.control import Array
from glmjax.numerics.special import half_deviance

_MARGIN = 1e-4  # between the power and its ends, toward which the series loses its digits
_POWER = Link(inverse=lambda eta: 1 + _MARGIN + (1 - 2 * _MARGIN) * jax.nn.sigmoid(eta))


class EstimatedTweedie(Joint):
    """Variance `dispersion * mu ** power`, for a power between 1 and 2."""

    name, link_name, means, rule = "tweedie", "log", POSITIVE, "zero or positive"
    parts, links, may_vanish = ("dispersion", "power"), (links.log, _POWER), ("power",)
    words = Words(
        scales={"power": "logit(power - 1)"},
        limits={
            ("power", 1): "the power goes to 2, as in the gamma family",
            ("power", -1): "the power goes to 1, because the responses are multiples of one amount",
        },
    )

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y < np.inf)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        _, dispersion, power = self.outcomes(eta, link).values()
        peak = compound_poisson_peak(jnp.where(y > 0, y, 1), power, dispersion)
        return jnp.where(y > 0, peak, 0) - half_deviance(y, link.mean(eta).log, power) / dispersion

    def start(self, guess: Guess) -> list[Array]:
        mean, variance, *_ = guess.moments
        return [*super().start(guess), jnp.log(variance / mean**1.5), jnp.zeros_like(mean)]

    @property
    def ranges(self) -> dict[str, Interval]:
        return super().ranges | {"power": (1.0, 2.0)}

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        return CompoundPoisson.of(outcomes["response"], outcomes["dispersion"], outcomes["power"])
