"""What a coefficient measures, in the words that its readers use."""

from typing import NamedTuple

from glmjax.core.link import UNIT, BuiltinLink
from glmjax.families import Poisson
from glmjax.host.estimate import Estimate
from glmjax.inference.words import listing
from glmjax.results.meanings import Meaning, Role


class Measure(NamedTuple):
    quantity: str  # what the terms act on
    effect: str
    is_ratio: bool  # the names describe exp(coef) rather than coef

    def name(self, meaning: Meaning, exponentiated: bool | None = None) -> str:
        """Of a coefficient or its exponential; by default, of whichever is on this scale."""
        if self == COEFFICIENT or meaning.role == Role.PART:
            return "exp(coefficient)" if exponentiated else "coefficient"
        name = {
            Role.BASELINE: f"baseline {self.quantity}",
            Role.EFFECT: self.effect,
            Role.INTERACTION: f"{'ratio' if self.is_ratio else 'difference'} of {self.effect}s",
        }[meaning.role]
        if exponentiated not in (None, self.is_ratio):
            name = f"exp({name})" if exponentiated else f"log {name}"
        return f"{name} at {listing(meaning.conditions)}" if meaning.conditions else name


COEFFICIENT = Measure("linear predictor", "coefficient", False)


def measure_of(estimate: Estimate) -> Measure:
    family, link = estimate.model.family, estimate.model.link
    if not isinstance(link, BuiltinLink) or not family.exponential:
        return COEFFICIENT
    quantity = "risk" if family.means == UNIT else "mean"
    if isinstance(family, Poisson):  # on a yes/no outcome it is the usual stand-in for log-binomial
        quantity = "risk" if estimate.yes_or_no else "rate"
    if link.name == "identity":
        return Measure(quantity, f"{quantity} difference", False)
    if link.name == "log":
        return Measure(quantity, f"{quantity} ratio", True)
    if link.name == "logit" and family.means == UNIT:
        return Measure("odds", "odds ratio", True)
    if link.name == "probit" and family.means == UNIT:
        return Measure("z-score", "z-score difference", False)
    return COEFFICIENT
