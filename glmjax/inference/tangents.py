"""The derivative of a formula's columns and offset in one variable of the data."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import stateful_transform

from glmjax.data.columns import Column
from glmjax.data.formula.coded import fill_compactly
from glmjax.data.formula.encoder import FormulaEncoder, select_finite
from glmjax.data.formula.factors import Factor, Values
from glmjax.data.formula.smooths import SMOOTHS, columns_at, slopes_at
from glmjax.data.formula.transforms import TRANSFORMS
from glmjax.data.ledger import Ledger
from glmjax.data.tables import read_table
from glmjax.errors import InputError
from glmjax.inference.duals import Dual, piecewise_polynomial
from glmjax.inference.terms import blocks_of
from glmjax.inference.words import rows_named


@stateful_transform
def _smooth(*xs: Any, _state: Any, **_: Any) -> list[Dual]:
    x = np.array([own.value if isinstance(own, Dual) else own for own in xs], np.float64).T
    moving = [(j, own) for j, own in enumerate(xs) if isinstance(own, Dual)]
    slopes = sum(slopes_at(_state, x, j).T * own.tangent for j, own in moving)
    return list(map(Dual, columns_at(_state, x).T, np.asarray(slopes)))


_ON_DUALS = dict.fromkeys(SMOOTHS, _smooth) | {
    name: piecewise_polynomial(TRANSFORMS[name])
    for name in ("center", "scale", "standardize", "poly", "bs", "ns", "cr", "cs", "cc")
}


def tangents(
    formula: FormulaEncoder, frame: pd.DataFrame, name: str
) -> tuple[list[tuple[np.ndarray, Any]], np.ndarray]:
    """Designs, each with the columns of the formula's that it adds to; and the offset's."""
    columns, rows = read_table(frame, formula.variables)
    columns = select_finite(columns, formula.variables, rows)

    @cache
    def value(text: str) -> Values:
        return formula.factors[text].values(columns, rows)

    designs, offset = [], np.zeros(len(rows))
    for text, factor in formula.factors.items():
        if name not in factor.expression.variables:
            continue
        own = _of_factor(factor, name, columns, rows)
        if not (smooth := np.isfinite(sum(own))).all():
            raise InputError(
                f"The model jumps or is vertical in `{name}` at {rows_named(frame.index[~smooth])}"
                ", so it has no slope there. Use `contrast` between two values."
            )
        for block, places in blocks_of(formula):  # each is linear in every one of its factors
            if text in block.codings:
                values = {other: own if other == text else value(other) for other in block.codings}
                X = fill_compactly([block], values, rows)
                designs.append((places, X))
        if text in formula.offsets:
            offset += sum(own)
    return designs, offset


def _of_factor(
    factor: Factor, name: str, columns: Mapping[str, Column], rows: Ledger
) -> list[np.ndarray]:
    """Each column's derivative, which is not finite in a row where it jumps or is vertical."""
    expression, x = factor.expression, np.asarray(columns[name], np.float64)
    if expression.code is None:
        return [np.ones_like(x)]
    others = {alias: column for alias, column in expression.aliases.items() if column != name}
    seeds = dict.fromkeys(expression.aliases.keys() - others, Dual.seed(x))
    constants = {**_ON_DUALS, **expression.constants, **seeds}
    with suppress(InputError):  # from a function that takes no duals
        value = replace(expression, aliases=others, constants=constants).evaluate(columns, rows)
        value = [*value.values()] if isinstance(value, dict) else value
        duals = value if isinstance(value, list | tuple) else [value]
        if all(isinstance(dual, Dual) and not np.isnan(dual.tangent).any() for dual in duals):
            return [dual.tangent for dual in duals]

    def at(x: np.ndarray) -> np.ndarray:
        return np.array(factor.values({**columns, name: x}, rows), np.float64)

    return list(_by_differences(at, x))


def _by_differences(f: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """The slopes of a cubic through four nearby values of `f`, which has rows on its last axis.

    They are NaN where the three chords disagree, and far exceed those of the rows that agree.
    """
    nodes = a, b, c, d = _stencil(x)
    points = pairwise((node, f(node)) for node in nodes)
    before, middle, after = ((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in points)
    steepest = np.maximum(np.maximum(abs(before), abs(middle)), abs(after))
    rough = abs(before - 2 * middle + after) > 0.01 * steepest
    jumps = rough & (steepest > 4 * (steepest * ~rough).max(axis=1, keepdims=True))
    early, late = (middle - before) / (c - a), (after - middle) / (d - b)
    u, v, w = x - a, x - b, x - c
    slopes = before + early * (u + v) + (late - early) * ((u * v + (u + v) * w) / (d - a))
    return np.where(jumps, np.nan, slopes)


def _stencil(x: np.ndarray) -> list[np.ndarray]:
    """Four values around each of `x` and within its range, where every transform is defined.

    They close in toward zero, as a logarithm needs, unless `x` takes both signs.
    """
    low, high = x.min(), x.max()
    if low == high:
        return [x + k * 1e-3 * (abs(low) or 1) for k in range(4)]
    spread = min(x.std(), (high - low) / 4)
    least = spread / 10 if low < 0 < high else min(abs(x[x != 0]).min(), spread)
    step = 1e-3 * np.clip(abs(x), least, spread)
    first = np.clip(x - 1.5 * step, low, high - 3 * step)
    return [np.minimum(first + k * step, high) for k in range(4)]
