"""Matrices with a row for each data row and a column for each model."""

import copy
import sys
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, as_array, is_missing, is_numeric, narrow
from glmjax.data.dataset import Dataset
from glmjax.data.tables import column_names, is_table, read_table
from glmjax.errors import InputError

_COPIED_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Cells:
    """A matrix in its own dtype, read a few columns at a time."""

    values: Any  # a NumPy array, masked or not, or a SciPy matrix in CSC form
    names: pd.Index
    rows: np.ndarray | None = None  # those that the dataset uses, if not all in order
    missing_value: float | None = None
    witness: np.ndarray | None = (
        None  # of a matrix too large to copy: each column's checksum, or -1
    )

    def secured(self) -> "Cells":
        """Safe from the caller's later changes: a copy or, if it is large, with a witness."""
        if getattr(self.values, "nbytes", 0) <= _COPIED_BYTES:
            return replace(
                self,
                values=copy.copy(self.values)
                if isinstance(self.values, np.ndarray)
                else self.values.copy(),
            )
        return replace(self, witness=np.full(len(self.names), -1))

    def _require_unchanged(self, members: np.ndarray, block: np.ndarray) -> None:
        assert self.witness is not None
        found = np.array([zlib.crc32(column) for column in np.ascontiguousarray(block.T)])
        if ((self.witness[members] >= 0) & (self.witness[members] != found)).any():
            raise InputError(
                "The matrix was changed after the fit, which keeps a reference to one so large "
                "and no copy. Fit again, or pass a copy."
            )
        self.witness[members] = found

    def columns(self, members: np.ndarray) -> np.ndarray:
        """Shape (members, rows). It is float, with NaN, if a cell is missing."""
        consecutive = members[-1] - members[0] == len(members) - 1 and np.all(np.diff(members) == 1)
        block = self.values[:, slice(members[0], members[-1] + 1) if consecutive else members]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        block = block if self.rows is None else block[self.rows]
        if isinstance(block, np.ma.MaskedArray):
            block = np.ma.filled(block.astype(float), np.nan)
        if self.witness is not None:
            self._require_unchanged(members, block)
        if self.missing_value is not None:
            block = np.where(block == self.missing_value, np.nan, block)
        return block.T

    def column(self, member: int) -> np.ndarray:
        return self.columns(np.array([member]))[0].astype(float)


def is_matrix(values: Any) -> bool:
    return is_table(values) or (not isinstance(values, str) and np.ndim(values) == 2)


def _named(values: Any) -> list[str]:
    """The columns that `values` names, if it is a name or a list of them."""
    names = [values] if isinstance(values, str) else values
    listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return list(names) if listed else []


def columns_taken(values: Any, formula: Any, table: Any) -> list[str]:
    """The table's columns that `values` names or repeats, which are then no predictors."""
    if not is_table(table) or (isinstance(formula, str) and "." not in formula):
        return []
    if isinstance(getattr(values, "name", None), str) and not is_table(values):
        values = {values.name: values}
    if not is_table(values):
        return _named(values)
    shared = set(column_names(values)) & set(column_names(table))
    theirs, ours = (read_table(own, shared)[0] for own in (values, table))
    return [name for name in shared if _same_numbers(theirs[name], ours[name])]


def _same_numbers(*columns: Column) -> bool:
    """In any order. Two tables may well share a name, such as `V1`, and nothing else."""
    first, second = (narrow(column[~is_missing(column)]) for column in columns)
    numeric = is_numeric(first) and is_numeric(second)
    return numeric and np.array_equal(np.sort(first), np.sort(second))


def read_cells(values: Any, data: Dataset, table: Any, option: str) -> Cells:
    """`values` aligned with `data`: a matrix, a table, or a list of the columns of `table`."""
    names, labels = None, None
    if named := _named(values):
        values = pd.DataFrame(read_table(table, named)[0])
    elif isinstance(values, pd.DataFrame | pd.Series):
        labels = values.index
    elif is_table(values):
        columns, own = read_table(values, column_names(values))
        values, labels = pd.DataFrame(columns), own.labels
    if isinstance(values, pd.DataFrame):
        names, values = values.columns, _numbers(values, option)
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(values):
        values = sparse.csc_array(values)
    elif not isinstance(values, np.ma.MaskedArray):
        values = np.asarray(as_array(values, option))
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[0] != data.n_input or not values.shape[1]:
        hint = " It looks transposed." if values.shape[-1:] == (data.n_input,) else ""
        raise InputError(
            f"`{option}` has shape {values.shape}, but needs one row for each of the data's "
            f"{data.n_input:,} rows, and a column for each model.{hint}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"`{option}` holds {values.dtype} values. Convert them to numbers.")
    order = None if labels is None else data._rows.find(labels, option)
    rows = None if len(data.y) == data.n_input else data.positions
    rows = rows if order is None else order[data.positions]
    return Cells(values, pd.RangeIndex(values.shape[1]) if names is None else names, rows).secured()


def _numbers(frame: pd.DataFrame, option: str) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        values = frame.to_numpy()
        return values.astype(float) if values.dtype == object else values
    values = np.full(frame.shape, np.nan, order="F")
    for target, (name, series) in zip(values.T, frame.items(), strict=True):
        present = ~is_missing(column := as_array(series, option))
        if len(numbers := narrow(column[present])) and not is_numeric(numbers):
            raise InputError(
                f"The column `{name}` of `{option}` does not hold numbers. If it labels the rows, "
                "make it the index."
            )
        target[present] = numbers
    return values
