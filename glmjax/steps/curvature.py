"""The curvature of a penalised fit in host memory, for narrow and for wide sets of columns."""

from typing import Any

import numpy as np
import scipy

from glmjax.core.penalty import Prices
from glmjax.steps.lasso import Explicit


class _Factoring:
    """Keeps its last factorisation, since the free set seldom changes from one step to the next."""

    _free: np.ndarray | None = None

    @property
    def unused(self) -> bool:
        return self._free is None

    def _factor(self, free: np.ndarray) -> Any:
        raise NotImplementedError

    def _solver(self, free: np.ndarray) -> Any:
        if self._free is None or not np.array_equal(free, self._free):
            self._free, self._solve = free, self._factor(free)
        return self._solve

    def solve(self, free: np.ndarray, values: np.ndarray) -> np.ndarray:
        step = np.zeros(len(free))
        try:
            step[free] = self._solver(free)(values[free]) if free.any() else 0
        except np.linalg.LinAlgError:
            step[:] = np.nan
        return step


def _cholesky(matrix: np.ndarray) -> Any:
    """LAPACK's own routines, since SciPy's checks take longer than a small solve."""
    factor, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    return lambda values: scipy.linalg.lapack.dpotrs(factor, values, lower=True)[0]


class Gram(_Factoring):
    def __init__(self, information: np.ndarray, prices: Prices) -> None:
        self.information, self.matrix = information, Explicit.of(information, prices).matrix

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def _factor(self, free: np.ndarray) -> Any:
        return _cholesky(self.matrix[free].compress(free, axis=1))

    def effective_df(self, free: np.ndarray) -> float:
        return np.trace(self._solver(free)(self.information[np.ix_(free, free)]))


class LowRank(_Factoring):
    """`B' B` plus a diagonal, where `B` has fewer rows than columns. It is never formed."""

    def __init__(self, B: np.ndarray, prices: Prices) -> None:
        self.B, self.squares = B, np.einsum("ij,ij->j", B, B)
        self.ridge = prices.l2 + 1e-8 * self.squares

    def diagonal(self) -> np.ndarray:
        return self.squares + self.ridge

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.B.T @ (self.B @ vectors) + (self.ridge * vectors.T).T

    def _factor(self, free: np.ndarray) -> Any:
        root = np.sqrt(self.ridge[free])
        B = self.B[:, free] / root
        if len(B) >= len(root):
            solve = _cholesky(B.T @ B + np.eye(len(root)))
            return lambda values: solve(values / root) / root
        solve = _cholesky(B @ B.T + np.eye(len(B)))  # Woodbury's identity
        return lambda values: (values / root - B.T @ solve(B @ (values / root))) / root

    def effective_df(self, free: np.ndarray) -> float:
        values = np.linalg.svd(self.B[:, free] / np.sqrt(self.ridge[free]), compute_uv=False)
        return (values**2 / (1 + values**2)).sum()
