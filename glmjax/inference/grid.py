"""The balanced grid of a model's factors, with its numbers at their means."""

import itertools
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import Dataset
from glmjax.data.columns import in_order
from glmjax.designs.sparse import design_of
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import terms
from glmjax.inference.population import formula_offsets
from glmjax.inference.predictors import Predictors
from glmjax.inference.variables import (
    IN_OFFSET,
    Setting,
    observed,
    option_values,
    table_of,
    variables_of,
)

_MOST_VALUES = 20


def is_factor(estimate: Estimate, name: str) -> bool:
    levels = terms.levels_of(estimate.encoder, name)
    return bool(levels) or observed(estimate.data, name).dtype.kind not in "iufmM"


def levels_of(estimate: Estimate, name: str) -> list[Any]:
    """A factor's, in the model's order, or the values of a number that takes only a few."""
    if levels := terms.levels_of(estimate.encoder, name):
        return list(levels)
    most = None if is_factor(estimate, name) else _MOST_VALUES + 1

    def of_part(part: Estimate) -> list[pd.Series]:
        return [pd.Series(observed(part.data, name).unique()[:most])]

    distinct = pd.concat(estimate.fold(of_part, operator.iadd)).unique()
    if most and len(distinct) >= most:
        raise InputError(
            f"`{name}` takes more than {_MOST_VALUES} values. Choose some, with "
            f"`at={{{name!r}: [...]}}`."
        )
    return in_order(distinct)


def _mean(estimate: Estimate, values_of: Callable[[Dataset], Any]) -> float:
    """Over the observations, whatever their weights."""

    def total(part: Estimate) -> float:
        values, counts = np.asarray(values_of(part.data), float), part.data.freq_weights
        return values.sum() if counts is None else counts @ values

    return float(estimate.fold(total) / estimate.nobs)


def held_at(estimate: Estimate, varied: Collection[str]) -> dict[str, Any]:
    """The mean of each number that does not vary."""
    names = [v for v in variables_of(estimate.encoder) if v not in varied]
    numbers = [name for name in names if not is_factor(estimate, name)]
    for name in numbers:
        if observed(estimate.data, name).dtype.kind in "mM":
            raise InputError(f"`{name}` is a time. Give the one to hold it at, in `at`.")
    return {v: _mean(estimate, partial(observed, name=v)) for v in numbers}


def predictors(
    estimate: Estimate, cells: Sequence[Setting], exposures: Mapping[str, str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's offset, without the `exposures`, and by cell and predictor, the row that
    multiplies the coefficients. Both are averaged over the factors that the cells leave open.

    A column depends on its own term's factors alone, so the whole grid is never laid out.
    """
    encoder, count = estimate.encoder, len(cells)
    levels = {v: levels_of(estimate, v) for v in encoder.variables if v not in cells[0]}
    *of_columns, of_offset = (tuple(v for v in levels if v in own) for own in _uses(encoder))
    grids = {
        names: [
            dict(zip(names, own, strict=True))
            for own in itertools.product(*(levels[v] for v in names))
        ]
        for names in {*of_columns, of_offset}
    }
    rest = {name: own[0] for name, own in levels.items()}
    rows = [
        rest | point | dict(cell) for grid in grids.values() for cell in cells for point in grid
    ]
    table = table_of(estimate.data, {name: [row[name] for row in rows] for name in rows[0]})
    X = encoder.encode(table, compact=True, **dict.fromkeys(encoder.offset_sources, 1.0)).X

    sizes = np.repeat([len(grid) for grid in grids.values()], count)
    codes, shares = np.arange(len(sizes)).repeat(sizes), 1 / sizes.repeat(sizes)
    places = {names: k * count + np.arange(count) for k, names in enumerate(grids)}
    chosen = np.array([places[names] for names in of_columns], int).reshape(-1, count).T
    means = np.take_along_axis(design_of(X).sum_by(shares, codes), chosen, 0)
    offset = np.bincount(codes, shares * _offset(estimate, table, exposures))[places[of_offset]]

    runs = Predictors(estimate, means).raw
    gradients = np.zeros((count, len(runs), estimate.width))
    for j, (design, slots) in enumerate(runs):
        gradients[:, j, slots] = design.X
    if estimate.solution.shared:  # whose effects are held at their mean
        counts = estimate.counts
        (pulls,) = estimate.shared.pulls(counts / estimate.nobs, np.zeros(len(counts), int))
        gradients = np.concatenate([gradients, np.tile(pulls, (count, len(runs), 1))], axis=-1)
    return offset, gradients


def _uses(encoder: Any) -> list[Collection[str]]:
    """The variables of each of the design's columns, and then of the offset."""
    formulas = terms.formulas_of(encoder)
    by_column: dict[Any, set[str]] = {}
    for own in formulas:
        for block, places in terms.blocks_of(own):
            names = {v for text in block.codings for v in own.factors[text].expression.variables}
            by_column |= {(own, own.terms[j]): names for j in places}
    offsets = (own.factors[text].expression.variables for own in formulas for text in own.offsets)
    columns = (by_column.get((own, name), ()) for _, own, name in terms.design_columns(encoder))
    return [*columns, {*itertools.chain(*offsets)}]


def _offset(estimate: Estimate, table: pd.DataFrame, exposures: Mapping[str, str]) -> Any:
    """What was given as an array is held at its mean, as are the effects of the rows' groups."""
    parts = formula_offsets(estimate.encoder, table)
    for option, name in estimate.encoder.offset_sources.items():
        held = table[name] if name else _mean(estimate, partial(option_values, option=option))
        parts[option] = IN_OFFSET[option](np.asarray(held, float))
    kept = [own for key, own in parts.items() if not {key, "offset"} & {*exposures}]
    shift = estimate.shared.shift
    return sum(kept, 0.0 if shift is None else np.average(shift, weights=estimate.counts))
