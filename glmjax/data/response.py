"""The response, as numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import (
    Column,
    factorize,
    first_non_number,
    in_order,
    is_numeric,
    narrow,
    quoted,
    refuse_unusable,
    show,
    show_some,
)
from glmjax.data.ledger import Ledger
from glmjax.errors import InputError

MOST_CLASSES = 200


class Response(NamedTuple):
    name: str
    y: np.ndarray
    success: str | None = None
    trials: np.ndarray | None = None
    classes: tuple[Any, ...] = ()


class Classes(NamedTuple):
    """In place of `levels`, asks for a response of several classes, numbered from zero."""

    levels: Sequence[Any] | None
    ordered: bool
    whole: bool = True  # or else these are only some of the rows, and may lack a class


def read_response(
    column: Column, name: str, levels: Sequence[Any] | None, rows: Ledger
) -> Response:
    """A copy of the response in float64. Of two labels, the later counts as 1."""
    column = narrow(column)
    if isinstance(levels, Classes):
        return _read_classes(column, name, levels, rows)
    if levels is None and is_numeric(column):
        y = np.array(column, np.float64)
        rows.require_finite(y, name)
        return Response(name, y, "True" if column.dtype == bool else None)
    refuse_unusable(column, name)
    codes, labels = factorize(column, name)
    order = _two_labels(column, labels, name, rows) if levels is None else list(levels)
    if len(order) != 2 or order[0] == order[1] or isinstance(levels, str | set):
        raise InputError(f"`levels` must list two labels, the success last, not {levels!r}.")
    known = np.array([label in order for label in labels.tolist()])
    rows.require(known[codes], column, name, f"Correct it, or `levels`: {show_some(order)}.")
    is_success = np.array([label == order[1] for label in labels.tolist()], np.float64)
    return Response(name, is_success[codes], str(order[1]))


def _two_labels(column: Column, labels: Column, name: str, rows: Ledger) -> list[Any]:
    if isinstance(column, pd.Categorical) and len(column.categories) == 2:
        return column.categories.tolist()
    if len(labels) == 1:
        raise InputError(
            f"The response `{name}` has only the label {show(labels[0])}. Say whether that is a "
            "success with `levels=[failure, success]`."
        )
    if len(labels) > 2:
        row, spelt = first_non_number(column), name if name.endswith(")") else quoted(name)
        raise InputError(
            f"The response `{name}` has {len(labels):,} labels ({show_some(labels)}), but it needs "
            f"numbers or two labels. Convert it with `pd.to_numeric` (row {rows.label(row)} has "
            f"{show(column[row])}), pick a success, as in `I({spelt} == {show(labels[0])})`, or "
            'use family="multinomial".'
        )
    return in_order(labels)


def _read_classes(column: Column, name: str, wanted: Classes, rows: Ledger) -> Response:
    refuse_unusable(column, name)
    codes, distinct = factorize(column, name)
    labels, order = distinct.tolist(), wanted.levels
    declared = isinstance(column, pd.Categorical) and (column.ordered or not wanted.ordered)
    if order is None and declared:
        order = pd.Categorical(column).categories.tolist()
    if order is None and wanted.ordered and not is_numeric(narrow(np.asarray(distinct))):
        raise InputError(
            f"The order of the labels of `{name}` is unknown ({show_some(labels)}). Give it, "
            "lowest first, as `levels=[...]`, or make the column an ordered categorical."
        )
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"The response `{name}` has {len(labels):,} classes, and the limit is {MOST_CLASSES}. "
            "Merge some, or use a family for numbers."
        )
    if order is None:
        order = [
            int(v) if isinstance(v, float) and v.is_integer() else v
            for v in in_order(np.asarray(distinct))
        ]
    if isinstance(order, str | set) or len(set(order)) < len(order):
        raise InputError(f"`levels` must list each class once, in order, not {order!r}.")
    numbers = {label: number for number, label in enumerate(order)}
    y = np.array([numbers.get(label, -1.0) for label in labels], np.float64)[codes]
    rows.require(y >= 0, column, name, f"Correct it, or `levels`: {show_some(list(order))}.")
    for empty in (label for label in order if wanted.whole and label not in labels):
        raise InputError(
            f"The class {show(empty)} of `{name}` is empty in the rows used, so it has no "
            "estimate. Pass `levels=` without it."
        )
    if len(order) < 2:
        raise InputError(f"The response `{name}` has only one class, {show(labels[0])}.")
    return Response(name, y, classes=tuple(order))


def read_counts(successes: np.ndarray, failures: np.ndarray, name: str, rows: Ledger) -> Response:
    """A response of successes and failures. Rows with neither are dropped."""
    for counts in (successes, failures):
        rows.require(counts >= 0, counts, name, "Successes and failures must not be negative.")
    trials = successes + failures
    rows.drop(trials == 0, "zero trials")
    return Response(name, successes[trials > 0], None, trials[trials > 0])
