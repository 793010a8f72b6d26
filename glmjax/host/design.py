"""A dense design in host memory, which is never copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.linalg import inverse
from glmjax.core.sizes import sizes

_RUN_CELLS = 2**16


@dataclass(frozen=True)
class Dense:
    """`X` after the changes of basis in `bases`, which are applied a few rows at a time."""

    X: np.ndarray
    bases: tuple[Basis, ...] = ()

    @property
    def width(self) -> int:
        return self.X.shape[1]

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        X = self.X[rows]
        for basis in self.bases:
            X = basis.apply(X) if basis.centre.any() else X @ basis.rotation
        return X

    def rebased(self, basis: Basis) -> "Dense":
        rotation = basis.rotation
        if not basis.centre.any() and np.array_equal(rotation, np.diag(rotation.diagonal() != 0)):
            return self  # it only drops columns, and the caller masks those anyway
        lazy = Dense(self.X, (*self.bases, basis))
        return lazy if self.X.size > sizes().padded_cells else Dense(lazy.take(slice(None)))

    def times(self, coef: np.ndarray) -> np.ndarray:
        if any(basis.centre.any() for basis in self.bases):
            return np.concatenate([self.take(rows) @ coef for rows in self.runs()])
        for basis in reversed(self.bases):
            coef = basis.rotation @ coef
        return self.X @ coef

    def project(self, values: np.ndarray) -> np.ndarray:
        return np.sum([values[rows] @ self.take(rows) for rows in self.runs()], axis=0)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """`X' W X`, for weights that are not negative."""
        total = np.zeros((self.width, self.width))
        for scaled in self._scaled_runs(weights):
            total += scaled.T @ scaled
        return total

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        parts = (self.take(rows) for rows in self.runs())
        return np.concatenate([np.einsum("ij,ij->i", X @ matrix, X) for X in parts])

    def extent(self, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.full(self.width, np.inf), np.full(self.width, -np.inf)
        for run in self.runs():
            X = self.take(run)
            X = np.asfortranarray(X if rows is None or rows[run].all() else X[rows[run]])
            low = np.minimum(low, X.min(axis=0, initial=np.inf))
            high = np.maximum(high, X.max(axis=0, initial=-np.inf))
        return low, high

    def triangle(self, weights: np.ndarray) -> np.ndarray:
        """From the normal equations where they lose nothing, and otherwise by blockwise QR."""
        gram = self.gram(weights)
        empty = np.diag(gram.diagonal() == 0)
        if (inverse(gram + empty).diagonal() * gram.diagonal()).max() < 1e3:
            return np.linalg.cholesky(gram + empty).T - empty
        R = np.zeros_like(gram)
        for scaled in self._scaled_runs(weights):
            R = np.linalg.qr(np.concatenate([R, scaled]), mode="r")
        return R

    def runs(self) -> list[slice]:
        """Consecutive runs of rows that fit the cache."""
        size = max(_RUN_CELLS // self.width, 4 * self.width)
        return [slice(first, first + size) for first in range(0, len(self.X), size)]

    def _scaled_runs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        for rows in self.runs():
            w = weights[rows]
            if w.any():
                X = self.take(rows) if w.all() else self.take(rows)[w > 0]
                yield X if np.all((w == 0) | (w == 1)) else X * np.sqrt(w[w > 0, None])
