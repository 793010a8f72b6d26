"""Pieces of log-densities, in forms that do not cancel when counts or shapes are huge."""

import math

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.numerics.control import Array

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
SHIFT = 8  # Stirling's series is exact to 1e-15 from here on


def weighted(weight: Array, value: Array) -> Array:
    """`weight * value`, which is zero at zero weight even where the value is not finite."""
    return weight * jnp.where((weight == 0) & ~jnp.isfinite(value), 0, value)


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """`1 / x`. Division is slow, and with this rule every derivative reuses the one quotient."""
    return 1 / x


@jax.custom_jvp
def log1p(x: Array) -> Array:
    """`log(1 + x)`, whose derivatives all share one `reciprocal`."""
    return jnp.log1p(x)


reciprocal.defjvps(lambda change, result, x: -change * result * result)
log1p.defjvps(lambda change, result, x: change * reciprocal(1 + x))


def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))`, with accurate derivatives on both sides of a mean of one half."""
    near = x > -math.log(2)
    size = lax.stop_gradient(x)
    far = jnp.log1p(-jnp.exp(jnp.where(near, -1, x)))
    return jnp.where(near, jnp.log(-size) + jnp.log(jnp.expm1(x) / size), far)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total: Array = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _stirling_series(inverse: Array) -> Array:
    return inverse * _polynomial(_STIRLING, inverse * inverse)


def stirling_error(x: Array) -> Array:
    """`lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2`, by the series after a shift.

    Its derivatives cost far less than JAX's trigamma, and nothing in it grows with `x`.
    """
    inverse = reciprocal(x + SHIFT)
    ends = x * (x + SHIFT - 1)  # factors that are paired from both ends differ by constants
    skipped = math.prod((ends + k * (SHIFT - 1 - k)) * inverse**2 for k in range(SHIFT // 2))
    shift = (x - 0.5) * log1p(SHIFT * reciprocal(x)) - SHIFT - jnp.log(skipped)
    return shift + _stirling_series(inverse)


def log1p_ratio(x: Array) -> Array:
    """`log(1 + x) / x`, smooth through zero."""
    small = x < 0.02
    series = _polynomial(tuple((-1) ** k / (k + 1) for k in range(10)), jnp.where(small, x, 0))
    return jnp.where(small, series, log1p(x) * reciprocal(jnp.where(small, 1, x)))


def poisson_peak(k: Array) -> Array:
    """The Poisson log-probability of a real `k >= 0` at mean `k`."""
    large = k >= SHIFT
    big, small = jnp.where(large, k, SHIFT), jnp.where(large | (k == 0), 1, k)
    direct = small * (jnp.log(small) - 1) - lax.lgamma(small + 1)
    series = -0.5 * jnp.log(2 * math.pi * big) - _stirling_series(1 / big)
    return jnp.where(large, series, jnp.where(k == 0, 0, direct))


def rising_excess(y: Array, alpha: Array) -> Array:
    """`lgamma(y + 1/alpha) - lgamma(1/alpha) - y log(y + SHIFT + 1/alpha) + y`, smooth at zero.

    It is Stirling's series after a shift of the argument, so that its two derivatives cost a few
    divisions where digamma and trigamma would cost several times a whole sweep.
    """
    shifted = alpha / (1 + SHIFT * alpha)
    x = y * shifted
    shrink = reciprocal(1 + x)
    stirling = y * log1p_ratio(x) - 0.5 * log1p(x)
    stirling += _stirling_series(shifted * shrink) - _stirling_series(shifted)
    # The factors that the shift skips, four at a time so that their product does not overflow.
    rates = [alpha / (1 + k * alpha) for k in range(SHIFT)]
    skipped = sum(log1p(math.prod(1 + y * rate for rate in rates[k::2]) - 1) for k in (0, 1))
    return stirling - skipped


def box_cox(log: Array, exponent: Array) -> Array:
    """`(x ** exponent - 1) / exponent` from `log(x)`, and `log(x)` itself at exponent 0."""
    zero = exponent == 0
    return jnp.where(zero, log, jnp.expm1(exponent * log) / jnp.where(zero, 1, exponent))


def half_deviance(y: Array, log_mu: Array, power: Array) -> Array:
    """Half the unit deviance of the family whose variance is `mu ** power`."""
    zero = y == 0
    log_y = jnp.log(jnp.where(zero, 1, y))
    gap = jnp.where(zero, 0, log_mu - log_y)
    inside = jnp.exp((2 - power) * log_y) * (box_cox(gap, 2 - power) - box_cox(gap, 1 - power))
    at_zero = jnp.exp((2 - power) * jnp.where(zero, log_mu, 0)) / jnp.where(
        power == 2, 1, 2 - power
    )
    return jnp.where(zero, at_zero, inside)


def gamma_peak(y: Array, shape: Array) -> Array:
    """The gamma log-density at `y` when the mean is `y`."""
    return poisson_peak(shape) + jnp.log(shape / y)
