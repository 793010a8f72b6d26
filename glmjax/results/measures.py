"""What a coefficient measures, in the words that its readers use."""

from typing import NamedTuple

import numpy as np

from glmjax.core.link import UNIT, BuiltinLink
from glmjax.families import Poisson
from glmjax.host.estimate import Estimate


class Measure(NamedTuple):
    effect: str  # of a term
    baseline: str  # of the intercept
    is_ratio: bool  # the names describe exp(coef) rather than coef


COEFFICIENT = Measure("coefficient", "coefficient", False)


def measure_of(estimate: Estimate) -> Measure:
    family, link, data = estimate.model.family, estimate.model.link, estimate.data
    if not isinstance(link, BuiltinLink) or not family.exponential:
        return COEFFICIENT
    quantity = "risk" if family.means == UNIT else "mean"
    if isinstance(family, Poisson):  # on a yes/no outcome it is the usual stand-in for log-binomial
        binary = data.offset is None and np.all((data.y == 0) | (data.y == 1))
        quantity = "risk" if binary else "rate"
    if link.name == "identity":
        return Measure(f"{quantity} difference", f"baseline {quantity}", False)
    if link.name == "log":
        return Measure(f"{quantity} ratio", f"baseline {quantity}", True)
    if link.name == "logit" and family.means == UNIT:
        return Measure("odds ratio", "baseline odds", True)
    return COEFFICIENT
