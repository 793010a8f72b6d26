"""The Tweedie log-density at its own mean, which has no closed form."""

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import logsumexp

from glmjax.numerics.control import Array
from glmjax.numerics.special import gamma_peak, half_deviance, poisson_peak

_TERMS = 64


def tweedie_log_density(y: Array, mu: Array, dispersion: Array, power: Array) -> Array:
    """For a `power` above 2."""
    return (
        _positive_stable(y, power, dispersion) - half_deviance(y, jnp.log(mu), power) / dispersion
    )


def tweedie_peak(y: Array, power: Array, dispersion: Array) -> Array:
    """The log-density at `y` when the mean is `y`. Every row costs the same, at any scale."""
    positive = jnp.where(y > 0, y, 1)
    power = jnp.asarray(power, y.dtype)
    forms = (
        lambda y, power, dispersion: poisson_peak(y / dispersion) - jnp.log(dispersion),
        compound_poisson_peak,
        lambda y, power, dispersion: gamma_peak(y, 1 / dispersion),
        _positive_stable,
    )
    form = jnp.sum(jnp.array([power > 1, power >= 2, power > 2]))
    return jnp.where(y > 0, lax.switch(form, forms, positive, power, dispersion), 0)


def compound_poisson_peak(y: Array, power: Array, dispersion: Array) -> Array:
    """Powers between 1 and 2: a sum over the Poisson number of gamma claims.

    The terms are bell-shaped. Where the bell is wide, every `stride`-th term gives the same sum
    to rounding, as the trapezoid rule does for any smooth bell.
    """
    rate = (y ** (2 - power) / (dispersion * (2 - power)))[..., None]
    power = power[..., None]
    shape = (2 - power) / (power - 1)
    stride = jnp.maximum(jnp.floor(jnp.sqrt(rate * (power - 1)) / 1.5), 1)
    first = jnp.maximum(jnp.round(rate) - stride * (_TERMS // 2 - 4), 1)
    claims = lax.stop_gradient(first + stride * jnp.arange(_TERMS, dtype=y.dtype))
    terms = poisson_peak(claims) + gamma_peak(y[..., None], claims * shape)
    terms -= (1 + shape) * half_deviance(claims, jnp.log(rate), 1)
    return logsumexp(terms + jnp.log(stride), axis=-1)


def _positive_stable(y: Array, power: Array, dispersion: Array) -> Array:
    """Powers above 2: Zolotarev's integral for the stable law, whose integrand is positive.

    With `A(u)` his function scaled to `A(0) = 1`, it is the integral of `A exp(-size (A - 1))`
    over `(0, pi)`, taken by the trapezoid rule after a change of variable that flattens both ends.
    """
    index = jnp.asarray((power - 2) / (power - 1))[..., None]
    size = (y ** (2 - power) / (dispersion * (power - 1) * (power - 2)))[..., None]
    # With u = pi tanh(t), the integrand is even in t and has died off by `reach`.
    width = lax.stop_gradient(jnp.minimum(1 / jnp.sqrt(size * index) / jnp.pi, 1))
    reach = lax.stop_gradient(jnp.where(width < 0.1, 16 * width, 3 + jnp.log1p(1 / size) / 2))
    spacing = reach / (4 * _TERMS)
    t = spacing * (jnp.arange(4 * _TERMS, dtype=y.dtype) + 0.5)
    u = jnp.tanh(t)  # as a fraction of pi, which is the argument that sinc takes

    def log_sinc(x: Array) -> Array:
        return jnp.log(jnp.sinc(x))

    log_a = (index * log_sinc(index * u) - log_sinc(u)) / (1 - index) + log_sinc((1 - index) * u)
    terms = log_a - size * jnp.expm1(log_a) - 2 * jnp.log(jnp.cosh(t)) + jnp.log(spacing * size)
    return logsumexp(terms, axis=-1) + jnp.log((power - 2) / y)
