"""Matrices with a row for each data row and a column for each model."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import as_array, is_numeric
from glmjax.data.dataset import Dataset
from glmjax.data.tables import column_names, is_table, read_table
from glmjax.errors import InputError


@dataclass(frozen=True, eq=False)
class Cells:
    """The caller's matrix, in its own dtype and not copied, read a few columns at a time."""

    values: Any  # a NumPy array, masked or not, or a SciPy matrix in CSC form
    names: pd.Index
    rows: np.ndarray | None = None  # those that the dataset uses, if not all in order
    missing_value: float | None = None

    def columns(self, members: np.ndarray) -> np.ndarray:
        """Shape (members, rows). It is float, with NaN, if a cell is missing."""
        consecutive = members[-1] - members[0] == len(members) - 1 and np.all(np.diff(members) == 1)
        block = self.values[:, slice(members[0], members[-1] + 1) if consecutive else members]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        block = block if self.rows is None else block[self.rows]
        if isinstance(block, np.ma.MaskedArray):
            block = np.ma.filled(block.astype(float), np.nan)
        if self.missing_value is not None:
            block = np.where(block == self.missing_value, np.nan, block)
        return block.T

    def column(self, member: int) -> np.ndarray:
        return self.columns(np.array([member]))[0].astype(float)


def is_matrix(values: Any) -> bool:
    return is_table(values) or (not isinstance(values, str) and np.ndim(values) == 2)


def read_cells(values: Any, data: Dataset, table: Any, option: str) -> Cells:
    """`values` aligned with `data`: a matrix, a table, or a list of the columns of `table`."""
    if isinstance(values, list | tuple) and values and all(isinstance(v, str) for v in values):
        values = pd.DataFrame(read_table(table, values)[0])
    names, order = None, None
    if is_table(values):
        if not isinstance(values, pd.DataFrame):
            values = pd.DataFrame(read_table(values, column_names(values))[0])
        elif len(values) == data.n_input:
            order = _match_rows(values.index, table, option)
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
    rows = None if len(data.y) == data.n_input else data.positions
    rows = rows if order is None else order[data.positions]
    return Cells(values, pd.RangeIndex(values.shape[1]) if names is None else names, rows)


def _numbers(frame: pd.DataFrame, option: str) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        values = frame.to_numpy()
        return values.astype(float) if values.dtype == object else values
    for name, column in frame.items():
        if not is_numeric(as_array(column, option)):
            raise InputError(
                f"The column `{name}` of `{option}` does not hold numbers. If it labels the rows, "
                "make it the index."
            )
    return frame.to_numpy(float, na_value=np.nan)


def _match_rows(index: pd.Index, table: Any, option: str) -> np.ndarray | None:
    """Where each of the table's rows is in `index`. Rows with no labels match by position."""
    if not isinstance(table, pd.DataFrame) or index.equals(table.index):
        return None
    if index.is_unique and (order := index.get_indexer(table.index)).min() >= 0:
        return order
    if any(labels.equals(pd.RangeIndex(len(labels))) for labels in (index, table.index)):
        return None
    raise InputError(
        f"The rows of `{option}` are labelled differently from the data's, such as {index[0]!r} "
        f"against {table.index[0]!r}. Give them the same labels, or pass `.to_numpy()`."
    )
