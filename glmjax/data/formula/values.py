"""An expression's value, checked: columns of numbers, or labels."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from formulaic.materializers.types.factor_values import FactorValuesMetadata
from formulaic.utils.cast import as_columns

from glmjax.data.columns import (
    Column,
    as_array,
    factorize,
    is_numeric,
    narrow,
    refuse_unusable,
    show,
)
from glmjax.data.formula.expressions import Expression, Teacher
from glmjax.data.formula.tracing import Reach
from glmjax.data.formula.transforms import C
from glmjax.data.ledger import Ledger
from glmjax.errors import InputError

_PLAIN = FactorValuesMetadata()
_ALONE = 32  # rows, when an expression has to be tried


class Numbers(NamedTuple):
    columns: dict[str, np.ndarray]  # by their names in the design; finite
    redundant: str | None = None  # the column that an intercept makes redundant


class Labels(NamedTuple):
    codes: np.ndarray
    distinct: Column  # in order of appearance
    marked: C | None  # set if the formula says that these are levels


def evaluate(
    expression: Expression,
    columns: Mapping[str, Column],
    rows: Ledger,
    teacher: Teacher | None = None,
) -> Numbers | Labels:
    """The value of `expression` in each of the rows that are still in."""
    value, text = expression.evaluate(columns, rows, teacher), expression.text
    if isinstance(value, C):
        return _labels(_column(value.data, text, rows), value, expression, columns, rows)
    metadata = getattr(value, "__formulaic_metadata__", _PLAIN)
    if metadata.encoder is not None:
        raise InputError(f"`{text}` brings its own encoder. Use the built-in `C(x, contrasts)`.")
    value = as_columns(value) if np.ndim(value) == 2 else value
    if isinstance(value, dict):
        names = {key: metadata.format.format(name=text, field=key) for key in value}
        parts = {names[k]: rows.numbers(_column(v, text, rows), text) for k, v in value.items()}
        numbers = Numbers(parts, names[metadata.drop_field] if metadata.spans_intercept else None)
    elif is_numeric(column := _column(value, text, rows)):
        numbers = Numbers({text: column})
    else:
        refuse_unusable(column, text)
        return _labels(column, None, expression, columns, rows)
    if expression.code is not None:
        for column in numbers.columns.values():
            _require_defined(np.isfinite(column), "is not finite", expression, columns, rows)
    return numbers


def evaluate_numbers(
    expression: Expression,
    columns: Mapping[str, Column],
    rows: Ledger,
    teacher: Teacher | None = None,
) -> Numbers:
    """As `evaluate`, where labels will not do."""
    value = evaluate(expression, columns, rows, teacher)
    if isinstance(value, Labels):
        return Numbers(
            {expression.text: rows.numbers(value.distinct[value.codes], expression.text)}
        )
    return value


def _column(value: Any, text: str, rows: Ledger) -> Column:
    column = as_array(getattr(value, "__wrapped__", value), text)
    if column.shape != (len(rows),):
        raise InputError(
            f"`{text}` gives shape {column.shape} for {len(rows):,} rows. "
            "It must give one value for each row."
        )
    return narrow(column) if column.dtype == object or is_numeric(column) else column


def _labels(
    column: Column,
    marked: C | None,
    expression: Expression,
    columns: Mapping[str, Column],
    rows: Ledger,
) -> Labels:
    codes, distinct = factorize(column, expression.text)
    _require_defined(codes >= 0, "has no level", expression, columns, rows)
    return Labels(codes, distinct, marked)


def _require_defined(
    valid: np.ndarray,
    fault: str,
    expression: Expression,
    columns: Mapping[str, Column],
    rows: Ledger,
) -> None:
    if not valid.all():
        row = valid.argmin()
        inputs = " and ".join(f"`{v}` is {show(columns[v][row])}" for v in expression.variables)
        raise InputError(
            f"`{expression.text}` {fault} in row {rows.label(row)}, where {inputs}. "
            "Change the transform, or leave such rows out of the data."
        )


def is_rowwise(expression: Expression, columns: Mapping[str, Column], rows: Ledger) -> bool:
    """Whether a row's value depends on that row alone, as it does not in `x - x.mean()`.

    Where tracing cannot tell, the rows must keep their values in other company.
    """
    if expression.reach is not Reach.UNKNOWN:
        return expression.reach is Reach.OWN_ROW
    value = evaluate(expression, columns, rows)
    key = value.codes if isinstance(value, Labels) else [*value.columns.values()][-1]
    for some in _companies(np.argsort(key, kind="stable")):
        apart = {name: columns[name][some] for name in expression.variables}
        try:
            if not _agree(value, some, evaluate(expression, apart, Ledger(len(some)))):
                return False
        except InputError:
            return False
    return True


def _companies(ranked: np.ndarray) -> Iterator[np.ndarray]:
    """Rows from the least value to the greatest: alone, in pairs and runs, and by halves."""
    spread = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _ALONE)).astype(int)]
    yield from (np.array([row, row]) for row in spread)
    for size in (2, 4, 8) if len(ranked) > 2 else ():
        yield from (spread[:size], spread[-size:], np.r_[spread[-1], spread[: size - 1]])
    yield from (half[::-1] for half in np.array_split(ranked, 2) if len(half) > 1)


def _agree(value: Numbers | Labels, some: np.ndarray, again: Numbers | Labels) -> bool:
    if isinstance(value, Labels) and isinstance(again, Labels):
        return again.distinct[again.codes].tolist() == value.distinct[value.codes[some]].tolist()
    if isinstance(value, Numbers) and isinstance(again, Numbers):
        if value.columns.keys() != again.columns.keys():
            return False
        before = np.array([column[some] for column in value.columns.values()], np.float64)
        after = np.array([*again.columns.values()], np.float64)
        return bool(np.all(np.abs(after - before) <= 1e-9 * np.abs(before).max(axis=0) + 1e-14))
    return False
