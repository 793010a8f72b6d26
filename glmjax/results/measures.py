"""What a coefficient measures, in the words that its readers use."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmjax.core.link import UNIT, BuiltinLink, Link
from glmjax.estimation.estimate import Estimate
from glmjax.inference.words import listing
from glmjax.results.meanings import Meaning, Role, meanings, references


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
    """Of the one predictor of an exponential family. Another's `mu` need not be a mean."""
    family, link = estimate.model.family, estimate.model.link
    if not isinstance(link, BuiltinLink) or not family.exponential:
        return COEFFICIENT
    # On a yes/no outcome, a model of rates is the usual stand-in for log-binomial.
    quantity = "risk" if family.words.mean == "rate" and estimate.yes_or_no else family.words.mean
    scales = {
        "logit": Measure("odds", "odds ratio", True),
        "probit": Measure("z-score", "z-score difference", False),
    }
    return (scales if family.means == UNIT else {}).get(link.name) or _under(link, quantity)


def _under(link: Link, quantity: str) -> Measure:
    return {
        "identity": Measure(quantity, f"{quantity} difference", False),
        "log": Measure(quantity, f"{quantity} ratio", True),
    }.get(link.name, COEFFICIENT)


def measures_of(estimate: Estimate) -> list[Measure]:
    """One for each coefficient that is shown."""
    if not estimate.family.joint:
        return [measure_of(estimate)] * len(estimate.encoder.shown)
    parts, shown = estimate.encoder.parts, estimate.encoder.parametric
    return [_of_part(estimate, p.name) for p in parts for _ in range(shown[p.slots].sum())]


def main_measure(estimate: Estimate) -> Measure:
    """Of the first predictor, which may have smooths and no coefficient to show."""
    if not estimate.family.joint:
        return measure_of(estimate)
    return _of_part(estimate, estimate.encoder.parts[0].name)


def with_measures(
    table: pd.DataFrame, estimate: Estimate, exponentiate: bool, reference: bool
) -> pd.DataFrame:
    """A table of coefficients with each one's `measure`, as `tidy` gives it."""
    table["measure"] = [
        measure.name(meaning, bool(exponentiate))
        for measure, meaning in zip(measures_of(estimate), meanings(estimate), strict=True)
    ]
    if found := references(estimate) if reference else []:
        positions, names, _ = zip(*found, strict=True)
        rows = pd.DataFrame({"estimate": 0.0, "measure": "reference"}, pd.Index(names, name="term"))
        order = np.insert(range(len(table)), positions, len(table) + np.arange(len(rows)))
        table = pd.concat([table, rows]).iloc[order]
    if exponentiate:
        scaled = ["estimate", "lower", "upper"]
        with np.errstate(over="ignore"):
            table[scaled] = np.exp(table[scaled])
    return table


def _of_part(estimate: Estimate, name: str) -> Measure:
    """A class's run of coefficients, like the thresholds, is of the main part."""
    family = estimate.family
    part = name if name in family.parts else ""
    link = family.links[family.parts.index(part)] if part else estimate.model.link
    quantity = part or family.words.mean
    if link.name != "logit":
        return _under(link, quantity)
    event = _filled(family.words.events.get(part, ""), estimate, name) or f"the {quantity}"
    return Measure(f"odds of {event}", "odds ratio", True)


def explain_parts(estimate: Estimate) -> str:
    """What each run of coefficients acts on."""
    family, words = estimate.family, estimate.family.words
    if words.explanation:
        return _filled(words.explanation, estimate)
    scales = {
        part: f"{own.name}({part})" for part, own in zip(family.parts, family.links, strict=True)
    }
    scales |= {part: f"log(odds of {event})" for part, event in words.events.items()}
    clauses = [
        f"`{part}` terms act on {scale}" for part, scale in {**scales, **words.scales}.items()
    ]
    offset = words.offset if estimate.encoder.offset_sources else ""
    return f"The {listing(clauses)}. {offset}".strip()


def _filled(phrase: str, estimate: Estimate, part: str = "") -> str:
    baseline = next(iter(estimate.encoder.classes), None)
    return phrase.format(part=part, baseline=baseline, link=estimate.model.link.name)
