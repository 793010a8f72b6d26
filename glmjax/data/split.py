"""A design that is mostly zeros, as factors with many levels make one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmjax.data.memory import allocate

_FILLED = 0.2  # the share of entries above which a column, or a design, is better dense


def is_worth_splitting(rows: int, columns: int, entries: float) -> bool:
    large = columns >= 100 or (columns >= 40 and rows * columns >= 10**6)
    return large and entries <= _FILLED * rows * columns


@dataclass(frozen=True, eq=False)
class Split:
    """A few dense columns, and the rest as codes. It acts as an array where it cheaply can."""

    dense: np.ndarray  # (n, d), with at least one column, which can mark a missing row
    positions: np.ndarray  # of those columns, in order
    sparse: Any  # (n, p) in CSR form, and zero in those columns
    __array_ufunc__ = None  # NumPy must not make it dense unasked

    @classmethod
    def of(cls, X: Any) -> "Split":
        """A copy of a SciPy sparse matrix."""
        X = scipy.sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        if X.nnz < 2**31:
            X.indices, X.indptr = (v.astype(np.int32, copy=False) for v in (X.indices, X.indptr))
        counts = np.bincount(X.indices, minlength=X.shape[1])
        filled = (counts > _FILLED * X.shape[0]) | (np.arange(len(counts)) == counts.argmax())
        dense = X[:, filled].toarray()
        X.data[filled[X.indices]] = 0
        X.eliminate_zeros()
        return cls(dense, np.flatnonzero(filled), X)

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """`X[rows]`, `X[:, columns]`, or one column or entry."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(rows, int):
            return np.asarray(self[[rows]])[0, columns]
        if isinstance(columns, slice) and columns == slice(None):
            return Split(self.dense[rows], self.positions, self.sparse[rows])
        if isinstance(columns, slice):  # as `side_by_side` joined them
            first, stop, _ = columns.indices(self.shape[1])
            own = (self.positions >= first) & (self.positions < stop)
            part = Split(
                self.dense[:, own], self.positions[own] - first, self.sparse[:, first:stop]
            )
            if own.sum() == stop - first:
                return part.dense
            return part if own.any() else Split.of(part.sparse)
        if np.ndim(columns) == 0:
            at = np.flatnonzero(self.positions == columns)
            return self.dense[:, at[0]] if len(at) else self.sparse[:, [columns]].toarray()[:, 0]
        part = self.tocsr()[:, columns]
        return (
            Split.of(part)
            if is_worth_splitting(len(self), part.shape[1], part.nnz)
            else part.toarray()
        )

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        return self.dense @ coef[self.positions] + self.sparse @ coef

    def __rmatmul__(self, values: np.ndarray) -> np.ndarray:
        total = (self.sparse.T @ values.T).T
        total[..., self.positions] = values @ self.dense
        return total

    def __mul__(self, by_column: np.ndarray) -> "Split":
        scaled = self.sparse.copy()
        scaled.data *= by_column[scaled.indices]
        return Split(self.dense * by_column[self.positions], self.positions, scaled)

    def __sub__(self, other: Any) -> "Split":
        subtracted = other.tocsr() if isinstance(other, Split) else scipy.sparse.csr_array(other)
        return Split.of(self.tocsr() - subtracted)

    def __abs__(self) -> "Split":
        return Split(abs(self.dense), self.positions, abs(self.sparse))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        X = allocate(*self.shape, "This step needs the design dense: use fewer rows or levels.")
        self.sparse.toarray(out=X)
        X[:, self.positions] = self.dense
        return X

    def tocsr(self) -> Any:
        spread = scipy.sparse.eye_array(self.shape[1], format="csr")[self.positions]
        return self.sparse + scipy.sparse.csr_array(self.dense) @ spread

    def spread(self, rows: np.ndarray, count: int) -> "Split":
        """These rows at the given positions among `count`, with NaN in the others."""
        dense, lengths = np.full((count, len(self.positions)), np.nan), np.zeros(count + 1, int)
        dense[rows], lengths[rows + 1] = self.dense, np.diff(self.sparse.indptr)
        parts = self.sparse.data, self.sparse.indices, lengths.cumsum()
        return Split(dense, self.positions, scipy.sparse.csr_array(parts, (count, self.shape[1])))


def side_by_side(designs: Sequence[Any]) -> Any:
    """Arrays and `Split`s as one new design, which is column-major if it is dense."""
    if not any(isinstance(X, Split) for X in designs):
        shape = sum(X.shape[1] for X in designs), len(designs[0])
        return np.concatenate([X.T for X in designs], out=np.empty(shape)).T
    parts = [
        X
        if isinstance(X, Split)
        else Split(X, np.arange(X.shape[1]), scipy.sparse.csr_array(X.shape))
        for X in designs
    ]
    starts = np.cumsum([0, *(X.shape[1] for X in parts[:-1])])
    positions = np.concatenate(
        [X.positions + start for X, start in zip(parts, starts, strict=True)]
    )
    sparse = scipy.sparse.hstack([X.sparse for X in parts], "csr")
    return Split(np.hstack([X.dense for X in parts]), positions, sparse)
