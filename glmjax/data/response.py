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
    refuse_unusable,
    show,
    show_some,
)
from glmjax.data.rows import Rows
from glmjax.errors import InputError


class Response(NamedTuple):
    name: str
    y: np.ndarray
    success: str | None = None
    trials: np.ndarray | None = None


def read_response(column: Column, name: str, levels: Sequence[Any] | None, rows: Rows) -> Response:
    """A copy of the response in float64. Of two labels, the later counts as 1."""
    column = narrow(column)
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


def _two_labels(column: Column, labels: Column, name: str, rows: Rows) -> list[Any]:
    if isinstance(column, pd.Categorical) and len(column.categories) == 2:
        return column.categories.tolist()
    if len(labels) == 1:
        raise InputError(
            f"The response `{name}` has only the label {show(labels[0])}. Say whether that is a "
            "success with `levels=[failure, success]`."
        )
    if len(labels) > 2:
        row = first_non_number(column)
        raise InputError(
            f"The response `{name}` has {len(labels):,} labels ({show_some(labels)}), but it needs "
            f"numbers or two labels. Convert it with `pd.to_numeric` (row {rows.label(row)} has "
            f"{show(column[row])}), or pick a success, as in `I({name} == {show(labels[0])})`."
        )
    return in_order(labels)


def read_counts(successes: np.ndarray, failures: np.ndarray, name: str, rows: Rows) -> Response:
    """A response of successes and failures. Rows with neither are dropped."""
    for counts in (successes, failures):
        rows.require(counts >= 0, counts, name, "Successes and failures must not be negative.")
    trials = successes + failures
    rows.drop(trials == 0, "zero trials")
    return Response(name, successes[trials > 0], None, trials[trials > 0])
