"""Groups of rows that have an effect each: the labels of a column, or of several together."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, factorize, in_order, is_missing, is_numeric, narrow, show
from glmjax.data.tables import column_names, is_table, read_table
from glmjax.errors import FitWarning, InputError


class Grouping(NamedTuple):
    name: str
    columns: tuple[str, ...]  # none if it was given as an array
    levels: pd.Index

    @classmethod
    def of(
        cls, name: str, columns: Sequence[str], values: Sequence[Column]
    ) -> tuple["Grouping", np.ndarray]:
        """With each row's code."""
        (codes, labels), *others = (factorize(column, name) for column in values)
        if not others:
            return cls(name, tuple(columns), pd.Index(labels, name=name)), codes
        for more, labels in others:
            codes = pd.factorize(codes * len(labels) + more)[0]
        examples = np.zeros(codes.max() + 1, np.intp)
        examples[codes] = np.arange(len(codes))
        levels = pd.MultiIndex.from_arrays([own[examples] for own in values], names=columns)
        return cls(name, tuple(columns), levels), codes

    def find(self, new: Any) -> np.ndarray:
        """The code of each row of a table, or -1 if its level is missing or new."""
        if not self.columns:
            raise InputError(
                "The absorbed factors were given as arrays, so new rows cannot be matched to them. "
                "Fit with the names of columns."
            )
        if absent := [c for c in self.columns if not (is_table(new) and c in column_names(new))]:
            raise InputError(
                f"The model has an effect for each level of `{absent[0]}`, which the new data "
                "lacks. Add the column. For an average over the levels, use `contrast` or `means`."
            )
        values = list(read_table(new, self.columns)[0].values())
        labels = pd.MultiIndex.from_arrays(values) if len(values) > 1 else pd.Index(values[0])
        codes = self.levels.get_indexer(labels)
        if (unseen := (codes < 0) & ~np.any([*map(is_missing, values)], axis=0)).any():
            warnings.warn(
                f"The prediction is NaN in {unseen.sum():,} of {len(codes):,} rows, whose level of "
                f"`{self.name}`, such as {show(labels[unseen.argmax()])}, has no fitted effect.",
                FitWarning,
                stacklevel=2,
            )
        return codes

    def in_order(self, table: pd.Series) -> pd.Series:
        """Some of its levels' values, by their labels."""
        mixed = table.index.nlevels == 1 and table.index.dtype == object
        return table.loc[in_order(table.index.to_numpy())] if mixed else table.sort_index()


def crossed(name: str, columns: Sequence[str]) -> list[str]:
    """The columns of `"a:b"`, unless that is one's name."""
    return [name] if name in columns else name.split(":")


def timeline(time: Column, name: str) -> np.ndarray:
    """Each row's time as a number: days for dates and durations, and else periods or ranks."""
    codes, distinct = pd.factorize(time := narrow(time))
    times = pd.Index(distinct if is_numeric(distinct) else distinct.tolist())
    if isinstance(time, pd.Categorical) and time.ordered and not is_numeric(times):
        return time.codes.astype(float)
    if times.inferred_type in ("date", "datetime", "string"):
        with suppress(ValueError):
            times = pd.to_datetime(times, format="ISO8601", utc=True)
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        times = (times - times.min()) / pd.Timedelta(days=1)
    values = times.asi8 if isinstance(times, pd.PeriodIndex) else times.to_numpy()
    odd = ~np.isfinite(values) if is_numeric(values) else np.ones(len(values), bool)
    if odd.any():
        raise InputError(
            f"`{name}` holds values such as {show(times[odd.argmax()])}. Give finite numbers, an "
            "ordered category, or dates, which as text must be like '2024-12-31'."
        )
    return values.astype(float)[codes]


def is_nested(codes: np.ndarray, others: np.ndarray) -> bool:
    """Whether the rows that share a code all have the same one of the `others`."""
    own = np.zeros(codes.max(initial=0) + 1, others.dtype)
    own[codes] = others
    return np.array_equal(own[codes], others)
