"""The built-in families. Pass one by name, as in `"poisson"`, or call it for its parameter."""

from collections.abc import Mapping
from typing import Any

from glmjax.core.family import Family
from glmjax.families.categorical import multinomial, ordinal
from glmjax.families.counts import Counts, Hurdle, ZeroInflated, hurdle, zero_inflated
from glmjax.families.exponential import (
    NegativeBinomial,
    Tweedie,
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
        *(negative_binomial(), tweedie(), multinomial, ordinal, beta),
    )
}
_WITH_SETTINGS = {kind.name: kind for kind in (NegativeBinomial, Tweedie)}
_BY_ZEROS = {kind.zeros: kind for kind in (Counts, ZeroInflated, Hurdle)}


def restore(saved: Mapping[str, Any]) -> Family:
    """The family whose `Family.saved` this is."""
    if "count" in saved:
        return _BY_ZEROS[saved["zeros"]].of(restore(saved["count"]))
    if saved.keys() == {"name"}:
        return BY_NAME[saved["name"]]
    kind = _WITH_SETTINGS[saved["name"]]
    return kind(**{key: float(saved[key]) for key in kind.leaves})
