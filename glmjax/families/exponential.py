"""The exponential families, and the quasi families that borrow their variances.

Each is a log-likelihood kernel; scores, weights and variances are its derivatives. The deviance
and the peak, which complete the log-likelihood, are written so that huge counts keep their digits.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.tree_util import Partial

from glmjax.core.family import Family, Guess, Outcomes
from glmjax.core.law import Known, Law, whole
from glmjax.core.link import POSITIVE, UNIT, Mean
from glmjax.core.quadrature import Numerical
from glmjax.core.status import theta_of
from glmjax.core.support import SUPPORTS
from glmjax.core.words import Words
from glmjax.errors import InputError
from glmjax.families.compound_poisson import CompoundPoisson
from glmjax.families.estimated_tweedie import EstimatedTweedie
from glmjax.families.tweedie_density import tweedie_log_density, tweedie_peak
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.special import (
    SHIFT,
    gamma_peak,
    half_deviance,
    log1p,
    log1p_ratio,
    poisson_peak,
    reciprocal,
    rising_excess,
    weighted,
)
from glmjax.refusals import Refusal


class _Exponential(Family):
    leaves: ClassVar[tuple[str, ...]] = ()
    exponential, restarts = True, 0

    def __init__(self, **parameters: Array) -> None:
        vars(self).update(parameters)

    @property
    def saved(self) -> dict[str, Any]:
        given = () if self.nuisance else self.leaves
        return {"name": self.name, **{key: float(getattr(self, key)) for key in given}}

    def traced(self, dtype: Any) -> Self:
        return jax.tree.map(
            lambda leaf: leaf.astype(dtype) if hasattr(leaf, "astype") else leaf, self
        )


class Gaussian(_Exponential):
    name, link_name, canonical = "gaussian", "identity", "identity"
    estimates_dispersion = weights_divide_dispersion = True

    def kernel(self, y: Array, mean: Mean) -> Array:
        return -0.5 * (y - mean.mu) ** 2

    def deviance(self, y: Array, mean: Mean) -> Array:
        return (y - mean.mu) ** 2

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return -0.5 * jnp.log(2 * math.pi * dispersion)

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        return Known(scipy.stats.norm, (outcomes["response"], precision**-0.5))


class Binomial(_Exponential):
    name, link_name, canonical = "binomial", "logit", "logit"
    means, takes_trials, words = UNIT, True, Words("risk")
    fixes_variance, alpha = True, -1.0
    rule = "between 0 and 1, or a count of successes between 0 and `trials`"

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def kernel(self, y: Array, mean: Mean) -> Array:
        return mean.times(y, mean.log) + mean.times(1 - y, mean.log1m)

    def deviance(self, y: Array, mean: Mean) -> Array:
        return 2 * jax.lax.cond(
            _binary(y),
            lambda: -self.kernel(y, mean),
            lambda: half_deviance(jnp.stack([y, 1 - y]), jnp.stack(mean[1:3]), 1).sum(axis=0),
        )

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        def per_trial() -> Array:
            good, bad, both = poisson_peak(trials * jnp.stack([y, 1 - y, jnp.ones_like(y)]))
            return (good + bad - both) / trials

        return jax.lax.cond(_binary(y), lambda: jnp.zeros_like(y), per_trial)

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        trials = whole(precision, "the trials times the weight")
        return Known(scipy.stats.binom, (trials.astype(int), outcomes["response"]), trials)


def _binary(y: Array) -> Array:
    return jnp.all((y == 0) | (y == 1))


class _PowerVariance(_Exponential):
    """Variance proportional to `mu ** power`."""

    means, estimates_dispersion = POSITIVE, True
    power: Array

    @property
    def rule(self) -> str:
        return "zero or positive" if self.power < 2 else "positive"

    def admits(self, y: Array) -> Array:
        return ((y > 0) | ((y == 0) & (self.power < 2))) & (y < math.inf)

    def kernel(self, y: Array, mean: Mean) -> Array:
        def integral(exponent: Array) -> Array:  # of mu ** (exponent - 1)
            zero = exponent == 0
            return jnp.where(zero, mean.log, jnp.exp(exponent * mean.log) / (exponent + zero))

        return weighted(y, integral(1 - self.power)) - integral(2 - self.power)

    def deviance(self, y: Array, mean: Mean) -> Array:
        return 2 * half_deviance(y, mean.log, self.power)

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        mu, power = outcomes["response"], float(self.power)
        match power:
            case 1:
                return Known(scipy.stats.poisson, (precision * mu,), precision)
            case 2:
                return Known(scipy.stats.gamma, (precision, 0, mu / precision))
            case 3:
                return Known(scipy.stats.invgauss, (mu / precision, 0, precision))
        if power < 2:
            return CompoundPoisson.of(mu, 1 / precision, power)
        parameters = np.array(np.broadcast_arrays(mu, 1 / precision, power))
        return Numerical(Partial(tweedie_log_density), SUPPORTS["positive"], parameters)


class Poisson(_PowerVariance):
    name, link_name, canonical = "poisson", "log", "log"
    power, estimates_dispersion, words = 1, False, Words("rate")
    fixes_variance, alpha = True, 0.0

    def kernel(self, y: Array, mean: Mean) -> Array:
        return weighted(y, mean.log) - mean.mu

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return poisson_peak(y)

    def log_zero(self, mu: Array) -> Array:
        """The log-probability of a zero."""
        return -mu


class Gamma(_PowerVariance):
    name, link_name, power = "gamma", "inverse", 2

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return gamma_peak(y, 1 / dispersion)


class InverseGaussian(_PowerVariance):
    name, link_name, power = "inverse_gaussian", "inverse_squared", 3

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return -0.5 * jnp.log(2 * math.pi * dispersion) - 1.5 * jnp.log(y)


class Tweedie(_PowerVariance):
    leaves = ("power",)
    name, link_name = "tweedie", "log"

    @property
    def title(self) -> str:
        return f"{self.name} (power {self.power:g})"

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return tweedie_peak(y, self.power, dispersion)


class _Quasi(_Exponential):
    """A mean and a variance with no distribution behind them, and so no likelihood."""

    estimates_dispersion, has_likelihood = True, False

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        raise Refusal.QUASI_LAW.error()


class QuasiBinomial(_Quasi, Binomial):
    name = "quasibinomial"


class QuasiPoisson(_Quasi, Poisson):
    name = "quasipoisson"


class NegativeBinomial(Poisson):
    """Variance `mu + alpha mu ** 2`, where `alpha = 1 / theta`. At zero it is the Poisson."""

    leaves = ("alpha",)
    name, canonical = "negative_binomial", ""

    def kernel(self, y: Array, mean: Mean) -> Array:
        # It is y log(mu (1 + alpha c) / (c (1 + alpha mu))) - log(1 + alpha mu) / alpha, for any c.
        # With c near y, no term is as large as the counts.
        mu, c = mean.mu, y + SHIFT
        gap = (mu - c) * reciprocal(1 + self.alpha * mu)
        near = gap > -c / 2
        log = log1p(gap * jnp.where(near, 1 / c, -self.alpha)) + jnp.where(
            near, 0, mean.log - jnp.log(c)
        )
        return weighted(y, log) + self.log_zero(mu)

    def log_zero(self, mu: Array) -> Array:
        return -mu * log1p_ratio(self.alpha * mu)

    def deviance(self, y: Array, mean: Mean) -> Array:
        shrink = jnp.log1p(self.alpha * y) - jnp.log1p(self.alpha * mean.mu)
        failures = (jnp.expm1(shrink) - shrink) / (self.alpha + (self.alpha == 0))
        return 2 * (half_deviance(y, mean.log + shrink, 1) + failures)

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        theta = 1 / (self.alpha + (self.alpha == 0))
        mixing = poisson_peak(theta) - poisson_peak(y + theta) - jnp.log1p(y / theta)
        return poisson_peak(y) + jnp.where(self.alpha == 0, 0, mixing)

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        if self.alpha == 0:
            return super().law(outcomes, precision)
        mu, theta = outcomes["response"], 1 / float(self.alpha)
        return Known(scipy.stats.nbinom, (precision * theta, theta / (theta + mu)), precision)


class EstimatedNegativeBinomial(NegativeBinomial):
    """The negative binomial with `alpha = sinh(u) ** 2`, where `u` is fitted with the coefficients.

    The likelihood is even in `u`. So infinite theta is no boundary to the solver, but an ordinary
    maximum at `u = 0`, which it is exactly when the score test finds no overdispersion.
    """

    parts, nuisance, pilot = ("theta",), 1, Poisson()
    fixes_variance = False

    def kernel(self, y: Array, mean: Mean) -> Array:
        return super().kernel(y, mean) + rising_excess(y, self.alpha)

    def at(self, further: Sequence[Array]) -> Self:
        return self.replace(alpha=namespace(further[0]).sinh(further[0]) ** 2)

    def fixed(self, nuisance: Array) -> Family:
        return NegativeBinomial(alpha=1 / theta_of(nuisance))

    def start(self, guess: Guess) -> list[Array]:
        mean, variance, *_ = guess.moments
        alpha = jnp.maximum(variance / mean - 1, 0.1) / mean
        u = jnp.arcsinh(jnp.sqrt(jnp.where(mean > 0, jnp.minimum(alpha, 4), 1)))
        return [*super().start(guess), u]


gaussian = Gaussian()
"""Any number, with constant variance. The default link is `identity`."""
binomial = Binomial()
"""Yes or no, or successes out of `trials`. The default link is `logit`."""
poisson = Poisson()
"""Counts with variance `mu`. The default link is `log`."""
gamma = Gamma()
"""Positive amounts with variance proportional to `mu ** 2`. The default link is `inverse`."""
inverse_gaussian = InverseGaussian()
"""Positive, with variance proportional to `mu ** 3`. The default link is `inverse_squared`."""
quasibinomial = QuasiBinomial()
"""The binomial's variance times an estimated dispersion, with no likelihood."""
quasipoisson = QuasiPoisson()
"""Poisson's variance times an estimated dispersion, with no likelihood."""


def negative_binomial(theta: Array | None = None) -> Family:
    """Counts with variance `mu + mu ** 2 / theta`. Without `theta`, it is estimated."""
    if theta is None:
        return EstimatedNegativeBinomial(alpha=0.0)
    if not isinstance(theta, jax.Array) and not theta > 0:
        raise InputError(f"theta is {theta}. Give a positive number, or none to estimate it.")
    return NegativeBinomial(alpha=1 / theta)


def tweedie(power: Array | None = None) -> Family:
    """Variance proportional to `mu ** power`. Powers below 2 allow exact zeros.

    Without `power`, it is estimated, between 1 and 2, with the dispersion, by maximum likelihood.
    """
    if power is None:
        return EstimatedTweedie()
    if not isinstance(power, jax.Array) and not 1 <= power < math.inf:
        raise InputError(f'The Tweedie power is {power}. Give 1 or more; for 0, use "gaussian".')
    return Tweedie(power=power * 1.0)
