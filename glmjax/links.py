"""The built-in links. Pass one by name, as in `link="probit"`, or as an object."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtr, ndtri
from jax.tree_util import Partial

from glmjax.core.link import POSITIVE, REAL, UNIT, BuiltinLink, Link, Mean
from glmjax.numerics.calculus import Elementwise
from glmjax.numerics.control import Array
from glmjax.numerics.special import log1mexp, log1p


def _logit_logs(eta: Array) -> tuple[Array, Array]:
    above, below = jnp.where(eta > 0, eta, 0), jnp.where(eta > 0, 0, eta)
    shared = log1p(jnp.exp(below - above))
    return below - shared, -above - shared


def _cloglog_logs(eta: Array) -> tuple[Array, Array]:
    hazard = jnp.exp(eta)
    tiny = eta < -20
    return jnp.where(tiny, eta - hazard / 2, log1mexp(-jnp.where(tiny, 1, hazard))), -hazard


def _softplus(eta: Array) -> Array:
    return -_logit_logs(eta)[1]


def _softplus_logs(eta: Array) -> tuple[Array, Array]:
    tiny = eta < -40
    mean = Mean.of(_softplus(jnp.where(tiny, -40, eta)))
    log1m = jnp.where(tiny, -jnp.exp(jnp.minimum(eta, 0)), mean.log1m)
    return jnp.where(tiny, eta, mean.log), log1m


def _cauchy_cdf(eta: Array) -> Array:
    return jnp.arctan2(1, -eta) / jnp.pi


def _power_inverse(exponent: Array, eta: Array) -> Array:
    return jnp.where(eta < 0, jnp.nan, eta ** (1 / exponent))


def _power_forward(exponent: Array, mu: Array) -> Array:
    return mu**exponent


identity = BuiltinLink(
    "identity", lambda eta: eta, lambda mu: mu, limits={POSITIVE: POSITIVE, UNIT: UNIT}
)
"""`eta = mu`"""
log = BuiltinLink(
    "log",
    jnp.exp,
    jnp.log,
    logs=lambda eta: (eta, log1mexp(eta)),
    limits={UNIT: (-math.inf, 0.0)},
    dimensionless=True,
)
"""`eta = log(mu)`"""
logit = BuiltinLink(
    "logit",
    jax.nn.sigmoid,
    jax.scipy.special.logit,
    logs=lambda eta: (*_logit_logs(eta), True),
    dimensionless=True,
)
"""`eta = log(mu / (1 - mu))`"""
probit = BuiltinLink(
    "probit", ndtr, ndtri, logs=lambda eta: (log_ndtr(eta), log_ndtr(-eta)), dimensionless=True
)
"""`eta` is the standard normal quantile of `mu`."""
cloglog = BuiltinLink(
    "cloglog",
    lambda eta: -jnp.expm1(-jnp.exp(eta)),
    lambda mu: jnp.log(-jnp.log1p(-mu)),
    logs=_cloglog_logs,
    dimensionless=True,
)
"""`eta = log(-log(1 - mu))`"""
loglog = BuiltinLink(
    "loglog",
    lambda eta: jnp.exp(-jnp.exp(-eta)),
    lambda mu: -jnp.log(-jnp.log(mu)),
    logs=lambda eta: _cloglog_logs(-eta)[::-1],
    dimensionless=True,
)
"""`eta = -log(-log(mu))`"""
cauchit = BuiltinLink(
    "cauchit",
    _cauchy_cdf,
    lambda mu: jnp.tan(jnp.pi * (mu - 0.5)),
    logs=lambda eta: (jnp.log(_cauchy_cdf(eta)), jnp.log(_cauchy_cdf(-eta))),
    dimensionless=True,
)
"""`eta = tan(pi (mu - 1/2))`"""
inverse = BuiltinLink(
    "inverse",
    jnp.reciprocal,
    jnp.reciprocal,
    limits={POSITIVE: (math.inf, 0.0), UNIT: (math.inf, 1.0)},
)
"""`eta = 1 / mu`"""
inverse_squared = BuiltinLink(
    "inverse_squared",
    jax.lax.rsqrt,
    lambda mu: mu**-2,
    limits={REAL: (math.inf, 0.0), POSITIVE: (math.inf, 0.0), UNIT: (math.inf, 1.0)},
)
"""`eta = 1 / mu ** 2`"""
sqrt = BuiltinLink(
    "sqrt", jnp.square, jnp.sqrt, limits={REAL: POSITIVE, POSITIVE: POSITIVE, UNIT: UNIT}
)
"""`eta = sqrt(mu)`"""
softplus = BuiltinLink(
    "softplus",
    _softplus,
    lambda mu: mu + jnp.log(-jnp.expm1(-mu)),
    logs=_softplus_logs,
    limits={UNIT: (-math.inf, math.log(math.e - 1))},
)
"""`mu = log(1 + exp(eta))`"""


class Power(Link):
    """A power link whose exponent is a plain number, which a saved model can keep."""

    def __init__(self, exponent: float) -> None:
        super().__init__(*_power_functions(exponent), name=f"power({exponent:g})")
        self.exponent = exponent


def _power_functions(exponent: Array) -> tuple[Elementwise, Elementwise]:
    return Partial(_power_inverse, exponent), Partial(_power_forward, exponent)


def power(exponent: Array) -> Link:
    """The link `eta = mu ** exponent`, and the log link at 0. The exponent may be traced.

    >>> float(power(0.25).inverse(2.0))
    16.0
    """
    if isinstance(exponent, jax.Array):
        return Link(*_power_functions(exponent), name="power")
    if exponent in (0, 1):
        return identity if exponent else log
    return Power(np.asarray(exponent).item())


BY_NAME = {link.name: link for link in tuple(globals().values()) if isinstance(link, Link)}
