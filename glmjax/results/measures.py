"""What a coefficient measures, in the words that its readers use."""

from typing import NamedTuple

from glmjax.core.link import UNIT, BuiltinLink
from glmjax.estimation.estimate import Estimate
from glmjax.families.categorical import Multinomial, Ordinal
from glmjax.families.counts import Counts, Hurdle
from glmjax.families.custom import Custom
from glmjax.families.exponential import Poisson
from glmjax.inference.words import listing
from glmjax.results.meanings import Meaning, Role


class Measure(NamedTuple):
    quantity: str  # what the terms act on
    effect: str
    is_ratio: bool  # the names describe exp(coef) rather than coef

    def name(self, meaning: Meaning, exponentiated: bool | None = None) -> str:
        """Of a coefficient or its exponential; by default, of whichever is on this scale."""
        if self == COEFFICIENT or not meaning.is_readable:
            name = "threshold" if meaning.role == Role.THRESHOLD else "coefficient"
            return f"exp({name})" if exponentiated else name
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


def measures_of(estimate: Estimate) -> list[Measure]:
    """One for each coefficient."""
    if not estimate.family.joint:
        return [measure_of(estimate)] * estimate.width
    parts = estimate.encoder.parts
    return [_of_part(estimate, p.name) for p in parts for _ in range(p.slots.start, p.slots.stop)]


def _of_part(estimate: Estimate, part: str) -> Measure:
    family, link, classes = estimate.family, estimate.model.link.name, estimate.encoder.classes
    if isinstance(family, Multinomial):
        return Measure(f"odds of {part} against {classes[0]}", "odds ratio", True)
    if isinstance(family, Ordinal):
        odds = Measure("odds of a higher class", "odds ratio", True)
        return odds if link == "logit" else COEFFICIENT
    if part and isinstance(family, Custom):
        link = family.links[family.parts.index(part)].name
    elif part == "zero":
        event = "a positive count" if isinstance(family, Hurdle) else "a structural zero"
        return Measure(f"odds of {event}", "odds ratio", True)
    elif part:
        link = "log"
    quantity = part or ("rate" if isinstance(family, Counts) else "mean")
    return {
        "identity": Measure(quantity, f"{quantity} difference", False),
        "log": Measure(quantity, f"{quantity} ratio", True),
        "logit": Measure(f"odds of the {quantity}", "odds ratio", True),
    }.get(link, COEFFICIENT)


def explain_parts(estimate: Estimate) -> str:
    """What each run of coefficients acts on."""
    family, link = estimate.family, estimate.model.link.name
    if isinstance(family, Multinomial):
        return (
            f"Each estimate is a log odds ratio of its class against {estimate.encoder.classes[0]}."
        )
    if isinstance(family, Ordinal):
        return (
            f"{link}(P(class k or lower)) is threshold k less the predictor, so a positive "
            "estimate favours higher classes."
        )
    links = (
        [own.name for own in family.links]
        if isinstance(family, Custom)
        else ["log"] * len(family.parts)
    )
    names = {"zero": _of_part(estimate, "zero").quantity} if "zero" in family.parts else {}
    scales = (
        f"`{part}` terms act on {own}({names.get(part, part)})"
        for part, own in zip(family.parts, links, strict=True)
    )
    alone = isinstance(family, Hurdle) and estimate.encoder.offset_sources
    return f"The {listing(list(scales))}." + " The offset does not act on those odds." * bool(alone)
