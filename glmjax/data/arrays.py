"""A dataset from a finished design matrix."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, as_array, is_numeric
from glmjax.data.dataset import Dataset, gather
from glmjax.data.encoder import Encoder
from glmjax.data.ledger import Ledger
from glmjax.data.memory import allocate
from glmjax.data.options import Options
from glmjax.data.response import read_response
from glmjax.data.split import Split, is_worth_splitting
from glmjax.data.tables import column_names, is_table, read_table
from glmjax.errors import InputError


def from_arrays(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    cluster: Any = None,
    reserved: Sequence[str] = (),
    levels: Sequence[Any] | None = None,
    missing: str = "drop",
    scan_X: bool = True,
    compact: bool = False,
    **groups: Any,
) -> Dataset:
    """Check `X`, of shape (n, p), and `y`. A contiguous float64 `X` is not copied.

    If `X` is a table, an option may name one of its columns, which then leaves the design, as
    the `reserved` ones do. With `scan_X=False`, missing and infinite values in `X` are passed on
    unnoticed. With `compact`, a SciPy sparse matrix stays sparse, as a `Split`.

    >>> data = from_arrays([[1, 2], [1, np.nan], [1, 5]], ["no", "no", "yes"])
    >>> data.y, data.success, data.dropped
    (array([0., 1.]), 'yes', {'missing x1': 1})
    """
    options = Options(
        weights=weights,
        freq_weights=freq_weights,
        trials=trials,
        offset=offset,
        exposure=exposure,
        cluster=cluster,
        reserved=reserved,
        **groups,
    )
    matrix, terms, columns, rows = _read_matrix(X, None, options, compact, missing)
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
    if y is None or np.isscalar(y):
        raise InputError(f"With a matrix, `y` must hold the response's values, not {y!r}.")
    y = rows.align(y, name)
    rows.drop_missing(y, name)
    suspects = _drop_missing(matrix, terms, rows) if scan_X else []
    options.read(columns, rows)
    options.drop_weightless(rows)
    rows.require_some()
    groups = {term: (j,) for j, term in enumerate(terms)}
    encoder = ArrayEncoder(None, terms, groups, terms, {}, options.offset_sources, bool(columns))
    response = read_response(rows.select(y), name, levels, rows)
    return gather(_select(matrix, terms, suspects, rows), response, options, rows, encoder)


@dataclass(frozen=True, eq=False)
class ArrayEncoder(Encoder):
    """Takes an array or a table, whose columns are matched by name if they had names in fitting."""

    named: bool

    def _encode_complete(
        self, new: Any, options: Options, compact: bool
    ) -> tuple[np.ndarray, np.ndarray | None, Ledger]:
        matrix, _, columns, rows = _read_matrix(
            new, self.terms if self.named else None, options, compact
        )
        if matrix.shape[1] != len(self.terms):
            raise InputError(
                f"The model has {len(self.terms)} columns, but the new data has {matrix.shape[1]}. "
                f"Give an array of shape (rows, {len(self.terms)})."
            )
        suspects = _drop_missing(matrix, self.terms, rows)
        options.read(columns, rows)
        return _select(matrix, self.terms, suspects, rows), options.total_offset(rows), rows


class _Matrix(NamedTuple):
    values: Any  # an array or a `Split`: float64, NaN where missing
    terms: tuple[str, ...]
    columns: dict[str, Column]  # empty unless X is a table
    rows: Ledger


def _read_matrix(
    X: Any, terms: tuple[str, ...] | None, options: Options, compact: bool, missing: str = "drop"
) -> _Matrix:
    if isinstance(X, pd.Series):
        X = X.to_frame("x0" if X.name is None else X.name) if terms is None else X.to_numpy()
    matrix = (
        _read_table(X, terms, options, missing) if is_table(X) else _read_array(X, compact, missing)
    )
    if not matrix.terms:
        raise InputError("X has no columns. For an intercept alone, give a column of ones.")
    return matrix


def _read_table(X: Any, terms: tuple[str, ...] | None, options: Options, missing: str) -> _Matrix:
    names = column_names(X)
    terms = terms or tuple(name for name in names if name not in options.reserved)
    columns, rows = read_table(X, (*terms, *options.names.values()), missing)
    is_plain = isinstance(X, pd.DataFrame) and all(dtype == np.float64 for dtype in X.dtypes)
    if is_plain and list(terms) == names:
        return _Matrix(X.to_numpy(), terms, columns, rows)
    return _Matrix(_stack([columns[term] for term in terms], terms, rows), terms, columns, rows)


def _read_array(X: Any, compact: bool, missing: str) -> _Matrix:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, X cannot be sparse
    if sparse and sparse.issparse(X):
        X = X.reshape(-1, 1) if X.ndim == 1 else X
        if compact and is_worth_splitting(X.shape[0], X.shape[1], X.nnz):
            terms = tuple(f"x{j}" for j in range(X.shape[1]))
            return _Matrix(Split.of(X), terms, {}, Ledger(X.shape[0], None, missing))
        dense = allocate(
            X.shape[0], X.shape[1], "A sparse X is made dense: use fewer columns or rows."
        )
        X = X.astype(np.float64).toarray(out=dense)
    X = as_array(X, "X")
    if X.ndim == 1:
        X = np.asarray(X)[:, None]
    if X.ndim != 2:
        raise InputError(f"X has shape {X.shape}. Give an array of shape (rows, columns).")
    terms, rows = tuple(f"x{j}" for j in range(X.shape[1])), Ledger(len(X), None, missing)
    values = X.astype(np.float64, copy=False) if is_numeric(X) else _stack(X.T, terms, rows)
    return _Matrix(values, terms, {}, rows)


def _stack(columns: Any, terms: tuple[str, ...], rows: Ledger) -> np.ndarray:
    """Columns of mixed types as one matrix, with NaN where they are missing."""
    matrix = np.full((rows.n_input, len(terms)), np.nan, order="F")
    for target, column, term in zip(matrix.T, columns, terms, strict=True):
        present = replace(rows, missing="drop")
        present.drop_missing(column, term)
        try:
            values = present.numbers(present.select(column), term)
        except InputError as error:
            raise InputError(f"{error} For factors, use a formula.") from None
        target[slice(None) if present.kept is None else present.kept] = values
    return matrix


def _column_sums(X: Any) -> np.ndarray:
    if not isinstance(X, Split):
        return X.sum(axis=0)
    sums = X.sparse.sum(axis=0)
    sums[X.positions] = X.dense.sum(axis=0)
    return sums


def _surely_finite(X: np.ndarray) -> bool:
    """One pass with no temporary: a sum is finite only if all its terms are."""
    with np.errstate(all="ignore"):
        return math.isfinite(
            _column_sums(X).sum() if isinstance(X, Split) else np.einsum("ij->", X)
        )


def _drop_missing(X: np.ndarray, terms: tuple[str, ...], rows: Ledger) -> list[int]:
    """Drop the rows that hold NaN, and return the columns that may still hold infinities."""
    if _surely_finite(X):
        return []
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(_column_sums(X))).tolist()
    for j in suspects:
        rows.drop_missing(X[:, j], terms[j])
    return suspects


def _select(X: np.ndarray, terms: tuple[str, ...], suspects: list[int], rows: Ledger) -> np.ndarray:
    """The rows that are still in, contiguous and finite."""
    X = rows.select(X)
    for j in suspects:
        rows.require_finite(X[:, j], terms[j])
    return X if isinstance(X, Split) or X.flags.forc else np.ascontiguousarray(X)
