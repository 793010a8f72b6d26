"""Each coefficient in a plain sentence."""

import numpy as np
import pandas as pd

from glmjax.data.encoder import Smooth
from glmjax.estimation.estimate import Estimate
from glmjax.inference.population import exposures
from glmjax.inference.smooths import edf_of
from glmjax.inference.words import listing
from glmjax.results.meanings import Meaning, Role, meanings
from glmjax.results.measures import Measure, measures_of
from glmjax.results.summary import number, ratios


class Sentences(str):
    """Text that a console or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def interpret(estimate: Estimate, table: pd.DataFrame, level: float) -> Sentences:
    """A line for each row of `table`, which is tidy."""
    measures, all_meanings = measures_of(estimate), meanings(estimate)
    rows = table[["estimate", "lower", "upper"]].to_numpy(copy=True)
    with np.errstate(over="ignore"):
        np.exp(rows, out=rows, where=np.array([[measure.is_ratio] for measure in measures]))
    lines, shown = [], estimate.encoder.parametric
    for j, (term, meaning) in enumerate(zip(table.index, all_meanings, strict=True)):
        if estimate.aliased[shown][j]:
            sentence = "it repeats what earlier terms say, so it has no estimate of its own."
        elif estimate.diverging[shown][j]:
            sentence = "it has no finite estimate, because the likelihood rises without end."
        elif meaning.role == Role.PART:
            sentence = _describe_part(meaning)
        elif meaning.role == Role.THRESHOLD:
            sentence = (
                "a threshold between two classes on the predictor's scale, and not an effect."
            )
        else:
            sentence = _describe(meaning, measures[j], rows[j], level)
        lines.append(f"{term}: {sentence}")
    lines += [_describe_smooth(estimate, own) for own in estimate.encoder.smooths]
    variables = {
        name for own in (*all_meanings, *estimate.encoder.smooths) for name in own.variables
    }
    if len(variables) > 1:
        lines.append("Each comparison holds the other variables fixed.")
    if (units := exposures(estimate).values()) and estimate.model.link.name == "log":
        lines.append(f"The {measures[0].quantity} is per unit of {' * '.join(units)}.")
    return Sentences("\n".join(lines))


def _describe_smooth(estimate: Estimate, smooth: Smooth) -> str:
    edf = edf_of(estimate, smooth)
    if not smooth.axes:
        return (
            f"{smooth.name}: an effect for each level, shrunk to {edf:.1f} effective coefficients."
        )
    kind = "surface" if len(smooth.axes) > 1 else "curve"
    shape = f"a {kind} with {edf:.1f} effective degrees of freedom" if edf else "flat"
    shape = "a straight line" if (edf, kind) == (1, "curve") else shape
    return f"{smooth.name}: {shape}. Use `slope` or `contrast` for the effect, or `plots.smooth`."


def _describe_part(meaning: Meaning) -> str:
    return (
        f"one of several columns that together describe {listing(meaning.variables)}, with no "
        "meaning alone. Use `slope` or `contrast` for the effect."
    )


def _describe(meaning: Meaning, measure: Measure, row: np.ndarray, level: float) -> str:
    value, lower, upper = ratios(row) if measure.is_ratio else [number(v, 3) for v in row]
    interval = f"{100 * level:g}% interval {lower} to {upper}" if lower and upper else "no interval"
    where = f"at {listing(meaning.conditions)}" if meaning.conditions else ""
    if meaning.role == Role.BASELINE:
        verb = "are" if measure.quantity.startswith("odds") else "is"
        where = f"{where}, with any" if where else "with all"
        subject = f"the baseline {measure.quantity}"
        return f"{where} other terms at zero, {subject} {verb} {value} ({interval})."
    change, *others = meaning.changes
    subject = f"the {measure.effect} for {change}" if others else f"the {measure.quantity}"
    if measure.is_ratio:
        percent = number(100 * abs(row[0] - 1), 2)
        size = (
            f"multiplies {subject} by {value}, a {'fall' if row[0] < 1 else 'rise'} of {percent}%"
        )
    else:
        size = f"{'lowers' if row[0] < 0 else 'raises'} {subject} by {value.lstrip('-')}"
    cause, name = listing(others or [change]), measure.name(meaning._replace(conditions=()))
    sentence = f"{cause} {size} ({name} {value}, {interval})."
    if not where:
        return sentence
    return f"{where}, {sentence} The term is part of an interaction, so it holds only there."
