"""The ledger of rows: which are still in, what they are called, and why the others went."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import (
    Column,
    as_array,
    first_non_number,
    is_missing,
    is_numeric,
    narrow,
    refuse_unusable,
    show,
)
from glmjax.errors import InputError


@dataclass
class Ledger:
    """Keeps columns aligned while rows are dropped.

    `align`, `select` and `drop_missing` take a value for every input row. The other methods
    take a value for every row that is still in.
    """

    n_input: int
    labels: pd.Index | None = None
    missing: str = "drop"
    kept: np.ndarray | None = None  # positions in the input; None while every row is in
    dropped: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "raise"):
            raise InputError(f'`missing` must be "drop" or "raise", not {self.missing!r}.')

    def __len__(self) -> int:
        return self.n_input if self.kept is None else len(self.kept)

    @property
    def index(self) -> pd.Index:
        """The labels of all input rows."""
        return pd.RangeIndex(self.n_input) if self.labels is None else self.labels

    def label(self, row: int | np.integer) -> str:
        """The caller's name for a row that is still in."""
        return show(self.index[row if self.kept is None else self.kept[row]])

    def align(self, values: Any, name: str) -> Column:
        """`values` as a column with one entry for each input row. A scalar is repeated."""
        column = as_array(values, name)
        if column.ndim == 0:
            return np.repeat(column, self.n_input)
        if column.shape[1:] == (1,):
            column = column[:, 0]
        if column.ndim != 1:
            raise InputError(f"`{name}` has shape {column.shape}. Give one value for each row.")
        if len(column) != self.n_input:
            raise InputError(
                f"`{name}` has length {len(column):,}, but the data has {self.n_input:,} rows. "
                "Give one value for each row."
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            self._match(values.index, name)
        return column

    def _match(self, index: pd.Index, name: str) -> None:
        if self.labels is None:
            self.labels = index
        elif not self.labels.equals(index):
            pairs = zip(map(show, self.labels), map(show, index), strict=True)
            where = next((f": it has row {b} in place of {a}" for a, b in pairs if a != b), "")
            raise InputError(
                f"The index of `{name}` differs from the data's{where}. Match it by label with "
                "`.reindex(data.index)`, or by position with `.to_numpy()`."
            )

    def find(self, index: pd.Index, name: str) -> np.ndarray | None:
        """Where each input row is in `index`, which is as long. None if they are in step."""
        self.labels = index if self.labels is None else self.labels
        if index.equals(self.labels):
            return None
        if index.is_unique and self.labels.is_unique:
            order = index.get_indexer(self.labels)
            if order.min() >= 0:
                return order
        theirs, ours = next(
            pair for pair in zip(index, self.labels, strict=True) if pair[0] != pair[1]
        )
        raise InputError(
            f"The rows of `{name}` are labelled differently from the data's, such as "
            f"{show(theirs)} against {show(ours)}. Give both the same labels, each once, or match "
            "by position with `.to_numpy()`."
        )

    def select(self, column: Column) -> Column:
        """The entries of the rows that are still in."""
        return column if self.kept is None else column[self.kept]

    def drop(self, unwanted: np.ndarray, reason: str) -> None:
        """Take rows out, and count them under `reason`."""
        if count := int(np.count_nonzero(unwanted)):
            self.kept = np.flatnonzero(~unwanted) if self.kept is None else self.kept[~unwanted]
            self.dropped = {**self.dropped, reason: count}

    def drop_missing(self, column: Column, name: str) -> None:
        """Take out the rows where `column` is missing, or refuse them."""
        missing = is_missing(column)
        if not missing.any():
            return
        if self.missing == "raise":
            raise InputError(
                f"`{name}` is missing in row {self.label(self.select(missing).argmax())}. "
                'Fill it in, or pass `missing="drop"` to leave such rows out.'
            )
        self.drop(self.select(missing), f"missing {name}")

    def require_some(self) -> None:
        """Refuse to go on with no rows."""
        if not self.n_input:
            raise InputError("The data has no rows. Check how it was read or filtered.")
        if not len(self):
            reasons = ", ".join(f"{count:,} for {why}" for why, count in self.dropped.items())
            raise InputError(
                f"No rows are left after dropping {reasons}. "
                "Fill in those columns, or leave them out of the model."
            )

    def require(self, valid: np.ndarray, values: Column, name: str, remedy: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            row = valid.argmin()
            raise InputError(f"`{name}` is {show(values[row])} in row {self.label(row)}. {remedy}")

    def require_finite(self, values: np.ndarray, name: str) -> None:
        """Refuse the first infinite value."""
        remedy = "Values must be finite: correct it, or set it to NaN to mark it as missing."
        self.require(np.isfinite(values), values, name, remedy)

    def numbers(self, column: Column, name: str) -> np.ndarray:
        """A float64 copy of `column`, which must hold numbers."""
        column = narrow(column)
        if len(column) and not is_numeric(column):
            refuse_unusable(column, name)
            row = first_non_number(column)
            raise InputError(
                f"`{name}` must hold numbers, but it has the label {show(column[row])} in row "
                f"{self.label(row)}. Convert it, for example with `pd.to_numeric`."
            )
        return np.array(column, np.float64)
