"""Advice that depends on the model, so that following it works."""

from glmjax.core.family import Family
from glmjax.core.link import POSITIVE, UNIT
from glmjax.core.model import Model


def safe_link(family: Family) -> str:
    """The usual link under which every predictor gives a mean that the family allows."""
    return {UNIT: "logit", POSITIVE: "log"}.get(family.means, "identity")


def for_separation(model: Model) -> str:
    if not model.family.exponential:
        return "merge rare levels, or drop those terms"
    limited = model.bounded and model.link.name != safe_link(model.family)
    return 'use method="firth"' + f" and the {safe_link(model.family)} link" * limited
