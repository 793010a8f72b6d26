"""Proportions that are strictly between 0 and 1."""

import math

import jax.numpy as jnp
import numpy as np
import scipy

from glmjax import links
from glmjax.core.family import Guess, Outcomes
from glmjax.core.law import Known, Law
from glmjax.core.link import UNIT, Link
from glmjax.families.joint import Joint
from glmjax.numerics.control import Array
from glmjax.numerics.special import stirling_error


class Beta(Joint):
    """Shapes `mu * precision` and `(1 - mu) * precision`. The precision has a log link."""

    name, link_name, means, support = "beta", "logit", UNIT, "unit"
    parts, links = ("precision",), (links.log,)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        """With Stirling's formula taken out of each gamma function, so that none cancels."""
        precision, mean = jnp.exp(self.further[0]), link.mean(eta)
        a, b = mean.mu * precision, (1 - mean.mu) * precision
        fit = a * (jnp.log(y) - mean.log) + b * (jnp.log1p(-y) - mean.log1m)
        errors = stirling_error(precision) - stirling_error(a) - stirling_error(b)
        return fit + (self.further[0] + mean.log + mean.log1m) / 2 + errors

    def constant(self, y: Array) -> Array:
        return -jnp.log(y * (1 - y) * math.sqrt(2 * math.pi))

    def start(self, guess: Guess) -> list[Array]:
        mean, variance, *_ = guess.moments
        precision = jnp.clip(mean * (1 - mean) / variance - 1, 0.1, 1e15)
        return [*super().start(guess), jnp.log(precision)]

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        mu, size = outcomes["response"], outcomes["precision"]
        return Known(scipy.stats.beta, (mu * size, (1 - mu) * size))


beta = Beta()
