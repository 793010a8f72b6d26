"""A dense design in host memory, which is never copied whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, TypeVar

import numpy as np

from glmjax.core.basis import Basis
from glmjax.numerics.linalg import inverse
from glmjax.numerics.sizes import sizes
from glmjax.numerics.threads import in_parallel, one_blas_thread

T = TypeVar("T")
_RUN_CELLS, _TASK_CELLS = 2**16, 2**20


@dataclass(frozen=True)
class Dense:
    """`X` after the changes of basis in `bases`, which are applied a few rows at a time."""

    X: Any  # an array, or a `Split` that a basis fills in
    bases: tuple[Basis, ...] = ()
    compact: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def entries(self) -> int:
        """How many cells a product reads."""
        return self.X.size

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        gathers = isinstance(rows, np.ndarray) and rows.dtype != bool
        quick = gathers and isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        X = self.X.take(rows, axis=0) if quick else np.asarray(self.X[rows])
        for basis in self.bases:
            X = basis.apply(X) if basis.centre.any() else X @ basis.rotation
        return X

    def along(self, rows: slice | np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.take(rows) @ directions

    def subset(self, rows: slice | np.ndarray) -> "Dense":
        by_column = isinstance(self.X, np.ndarray) and self.X.flags.fnc
        return Dense(self.X.T[:, rows].T if by_column else self.X[rows], self.bases)

    def dense(self, columns: np.ndarray) -> "Dense":
        """Some of `X`'s columns, filled in."""
        return Dense(np.asarray(self.X[:, columns]))

    def with_constant(self) -> "Dense":
        """After a column of ones."""
        return Dense(np.column_stack([np.ones(len(self.X)), self.take(slice(None))]))

    def with_columns(self, columns: np.ndarray) -> "Dense":
        """A copy of some of `X`'s columns."""
        if self.X.flags.f_contiguous:
            return Dense(self.X.T[columns].T)
        X = np.empty((len(self.X), len(columns)))
        self._fold(lambda rows: self.X[rows].take(columns, 1, X[rows], "clip"), lambda *_: None)
        return Dense(X)

    def centred(self, centre: np.ndarray) -> "Dense":
        return Dense(self.X - centre)

    def rebased(self, basis: Basis) -> "Dense":
        if basis.only_drops_columns:
            return self
        lazy = Dense(self.X, (*self.bases, basis))
        return lazy if self.X.size > sizes().padded_cells else Dense(lazy.take(slice(None)))

    def times(self, coef: np.ndarray) -> np.ndarray:
        if any(basis.centre.any() for basis in self.bases):
            return self._by_row(lambda rows: self.take(rows) @ coef)
        for basis in reversed(self.bases):
            coef = basis.rotation @ coef
        return self._by_row(lambda rows: self.X[rows] @ coef)

    def project(self, values: np.ndarray) -> np.ndarray:
        if any(basis.centre.any() for basis in self.bases):
            return self._fold(lambda rows: values[rows] @ self.take(rows), np.add)
        total = self._fold(lambda rows: values[..., rows] @ self.X[rows], np.add)
        for basis in self.bases:
            total = total @ basis.rotation
        return total

    def gram(self, weights: np.ndarray) -> np.ndarray:
        if weights.min(initial=0) < 0:
            return self.gram(np.maximum(weights, 0)) - self.gram(np.maximum(-weights, 0))
        return self._fold(lambda rows: (X := self._scaled(rows, weights)).T @ X, np.add, tall=True)

    def cross(self, other: "Dense", weights: np.ndarray | None = None) -> np.ndarray:
        if other.compact:
            return other.cross(self, weights).T

        def of_run(rows: slice) -> np.ndarray:
            Y = other.take(rows)
            return self.take(rows).T @ (Y if weights is None else Y * weights[rows, None])

        return self._fold(of_run, np.add, tall=True)

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        return self._by_row(lambda rows: np.einsum("ij,ij->i", (X := self.take(rows)) @ matrix, X))

    def scales(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = self.project(weights) / weights.sum()
        squares = self._fold(lambda rows: weights[rows] @ np.square(self.take(rows) - mean), np.add)
        return mean, np.sqrt(squares / weights.sum())

    def sum_by(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The sum of the rows times `values` within each group, of shape (groups, width)."""
        count = codes.max() + 1
        if count == 1:
            return self.project(values)[None]
        from scipy.sparse import csc_array

        total, size = np.zeros((count, self.width)), max(8 * _RUN_CELLS // self.width, count)
        for first in range(0, len(codes), size):
            run = slice(first, first + size)
            starts = np.arange(len(codes[run]) + 1)
            total += csc_array(
                (values[run], codes[run], starts), (count, len(starts) - 1)
            ) @ self.take(run)
        return total

    def extent(self, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        def of_run(run: slice) -> np.ndarray:
            X = self.take(run)
            X = np.asfortranarray(X if rows is None or rows[run].all() else X[rows[run]])
            return np.array([-X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)])

        negated_low, high = self._fold(of_run, np.maximum)
        return -negated_low, high

    @property
    def reach(self) -> np.ndarray:
        """Each column's largest absolute value."""
        return np.abs(self.extent(None)).max(axis=0)

    def triangle(self, weights: np.ndarray) -> np.ndarray:
        """From the normal equations where they lose nothing, and otherwise by blockwise QR."""
        gram = self.gram(weights)
        empty = np.diag(gram.diagonal() == 0)
        if (inverse(gram + empty).diagonal() * gram.diagonal()).max() < 1e3:
            return np.linalg.cholesky(gram + empty).T - empty

        def merge(*parts: np.ndarray) -> Any:
            return np.linalg.qr(np.concatenate(parts), mode="r")

        return self._fold(
            lambda rows: merge(0 * gram, self._scaled(rows, weights)), merge, tall=True
        )

    def _fold(self, f: Callable[[slice], T], merge: Callable[..., Any], tall: bool = False) -> T:
        """`f` on runs of rows that fit the cache, on every core. A `tall` run has several times
        as many rows as columns, which a result that is a square matrix needs to be worth it."""
        if self.X.size <= _RUN_CELLS:
            return f(slice(None))
        size = max(_RUN_CELLS // self.width, 4 * self.width if tall else 8)
        runs = [slice(first, first + size) for first in range(0, len(self.X), size)]
        step = max(_TASK_CELLS // (size * self.width), 1)
        shares = [runs[i : i + step] for i in range(0, len(runs), step)]
        with one_blas_thread:
            return reduce(merge, in_parallel(lambda share: reduce(merge, map(f, share)), shares))

    def _by_row(self, f: Callable[[slice], np.ndarray]) -> np.ndarray:
        values = np.empty(len(self.X))
        self._fold(lambda rows: np.copyto(values[rows], f(rows)), lambda *_: None)
        return values

    def _scaled(self, rows: slice, weights: np.ndarray) -> np.ndarray:
        w = weights[rows]
        used = w > 0
        X = (
            self.take(rows)
            if used.all()
            else self.take(rows.indices(len(weights))[0] + np.flatnonzero(used))
        )
        return X if np.all(w[used] == 1) else X * np.sqrt(w[used, None])
