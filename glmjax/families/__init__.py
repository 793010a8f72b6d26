"""The built-in families. Pass one by name, as in `"poisson"`, or call it for its parameter."""

from glmjax.core.family import Family
from glmjax.families.categorical import multinomial, ordinal
from glmjax.families.counts import hurdle, zero_inflated
from glmjax.families.exponential import (
    binomial,
    gamma,
    gaussian,
    inverse_gaussian,
    negative_binomial,
    poisson,
    quasibinomial,
    quasipoisson,
    tweedie,
)
from glmjax.families.proportions import beta

__all__ = [
    "beta",
    "binomial",
    "gamma",
    "gaussian",
    "hurdle",
    "inverse_gaussian",
    "multinomial",
    "negative_binomial",
    "ordinal",
    "poisson",
    "quasibinomial",
    "quasipoisson",
    "tweedie",
    "zero_inflated",
]

BY_NAME: dict[str, Family] = {
    family.name: family
    for family in (
        *(gaussian, binomial, poisson, gamma, inverse_gaussian, quasibinomial, quasipoisson),
        *(negative_binomial(), multinomial, ordinal, beta),
    )
}
