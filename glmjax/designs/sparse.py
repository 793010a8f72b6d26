"""A design of a few dense columns and many sparse ones, in host memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import scipy

from glmjax.core.basis import Basis
from glmjax.data.split import Split, side_by_side
from glmjax.designs.dense import Dense
from glmjax.numerics.sizes import sizes
from glmjax.numerics.threads import in_parallel, one_blas_thread

T = TypeVar("T")
_SHARE_ENTRIES = 100_000  # the fewest that are worth a core
_RUN_ENTRIES = 2**15
_SPARE_CELLS = 2**25  # of square matrices, for the cores to add into side by side


def design_of(X: Any) -> Dense:
    if not isinstance(X, Split):
        return Dense(X)
    count = min(sizes().workers, X.sparse.nnz // _SHARE_ENTRIES + 1)
    ends = np.linspace(0, len(X), count + 1).astype(int)
    return Sparse(X, shares=tuple(_Share(X.sparse, slice(*pair)) for pair in pairwise(ends)))


class _Run(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray  # (entries in a row, rows)
    values: np.ndarray

    def pairs(self, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each entry with itself and those after it: where they meet in a flattened square matrix,
        and their product, halved for an entry with itself. SciPy's product is five times slower."""
        for k, (column, value) in enumerate(zip(self.columns, self.values, strict=True)):
            products = value * self.values[k:]
            products[0] /= 2
            yield column.astype(np.intp) * width + self.columns[k:], products


class _Share:
    """One core's rows of the sparse columns, as a view."""

    def __init__(self, whole: Any, rows: slice) -> None:
        starts = whole.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        self.rows, self.S = rows, scipy.sparse.csr_array((len(starts) - 1, whole.shape[1]))
        self.S.data, self.S.indices = whole.data[entries], whole.indices[entries]
        self.S.indptr = starts - starts[0]

    def of(self, X: Split) -> Split:
        return Split(X.dense[self.rows], X.positions, self.S)

    @cached_property
    def runs(self) -> list[_Run]:
        """Rows with equally many entries, a few thousand at a time."""
        S, runs = self.S, []
        lengths = np.diff(S.indptr)
        for length in np.flatnonzero(np.bincount(lengths)[1:]) + 1:
            rows, size = np.flatnonzero(lengths == length), _RUN_ENTRIES // length + 1
            for some in np.split(rows, range(size, len(rows), size)):
                entries = S.indptr[some] + np.arange(length)[:, None]
                runs.append(_Run(some + self.rows.start, S.indices[entries], S.data[entries]))
        return runs


@dataclass(frozen=True)
class Sparse(Dense):
    """Its products cost what its entries do. A basis that would fill it in gives a `Dense`."""

    X: Any
    shares: tuple[_Share, ...] = ()
    compact: ClassVar[bool] = True

    @property
    def dense_columns(self) -> np.ndarray:
        return self.X.positions

    @property
    def entries(self) -> int:
        return self.X.sparse.nnz

    def along(self, rows: slice | np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.X[rows] @ directions

    def subset(self, rows: slice | np.ndarray) -> Dense:
        return design_of(self.X[rows])

    def dense(self, columns: np.ndarray) -> Dense:
        own = np.array_equal(columns, self.X.positions)
        return Dense(self.X.dense) if own else super().dense(columns)

    def with_constant(self) -> Dense:
        return design_of(side_by_side([np.ones((len(self.X), 1)), self.X]))

    def cross(self, other: Dense, weights: np.ndarray | None = None) -> np.ndarray:
        Y = other.X.tocsr() if other.compact else other.take(slice(None))
        product = self.X.tocsr().T @ (Y if weights is None else Y * weights[:, None])
        return product.toarray() if other.compact else product

    def with_columns(self, columns: np.ndarray) -> Dense:
        return design_of(self.X[:, columns])

    def centred(self, centre: np.ndarray) -> Dense:
        """A column that is mostly zeros is never far from zero, so only dense ones are moved."""
        return replace(self, X=replace(self.X, dense=self.X.dense - centre[self.X.positions]))

    def rebased(self, basis: Basis) -> Dense:
        if basis.only_drops_columns:
            return self
        at = self.X.positions
        inner = Basis(basis.constant[at], basis.centre[at], basis.rotation[np.ix_(at, at)])
        masked = np.count_nonzero(np.delete(basis.rotation.diagonal(), at) == 1)
        if sum(map(np.count_nonzero, basis)) > sum(map(np.count_nonzero, inner)) + masked:
            return Dense(self.X, (basis,))
        return replace(self, X=replace(self.X, dense=inner.apply(self.X.dense)))

    def times(self, coef: np.ndarray) -> np.ndarray:
        return np.concatenate(self._each(lambda share: share.of(self.X) @ coef))

    def project(self, values: np.ndarray) -> np.ndarray:
        return reduce(np.add, self._each(lambda share: values[..., share.rows] @ share.of(self.X)))

    def gram(self, weights: np.ndarray) -> np.ndarray:
        p, at = self.width, self.X.positions

        def half(shares: tuple[_Share, ...]) -> np.ndarray:
            total = np.zeros(p * p)
            for run in (run for share in shares for run in share.runs):
                own = weights[run.rows]
                for cells, products in run.pairs(p):
                    products *= own
                    np.add.at(total, cells.ravel(), products.ravel())
            return total.reshape(p, p)

        def edge(share: _Share) -> np.ndarray:
            part = share.of(self.X)
            return np.multiply(part.dense, weights[share.rows, None], order="C").T @ part

        count = min(len(self.shares), _SPARE_CELLS // p**2 or 1)
        gram = reduce(iadd, in_parallel(half, [self.shares[k::count] for k in range(count)]))
        for first in range(0, p, 256):  # gram + gram.T, in place
            rows, rest = slice(first, first + 256), slice(first, None)
            gram[rows, rest] += gram[rest, rows].T
            gram[rest, rows] = gram[rows, rest].T
        gram[at] = sum(self._each(edge))
        gram[:, at] = gram[at].T
        return gram

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        at, flat, values = self.X.positions, matrix.ravel(), np.empty(len(self.X))
        edge, corner = 2 * matrix[:, at], matrix[np.ix_(at, at)]

        def of_share(share: _Share) -> None:
            dense = self.X.dense[share.rows]
            values[share.rows] = np.einsum("ij,ij->i", share.S @ edge + dense @ corner, dense)
            for run in share.runs:
                sums = (np.einsum("ij,ij->j", flat[c], v) for c, v in run.pairs(self.width))
                values[run.rows] += 2 * sum(sums)

        self._each(of_share)
        return values

    def scales(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = self.project(weights) / weights.sum()
        sd = np.sqrt(np.maximum(weights @ self.X.sparse.power(2) / weights.sum() - mean**2, 0))
        sd[self.X.positions] = Dense(self.X.dense).scales(weights)[1]
        return mean, sd

    def sum_by(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        members = scipy.sparse.csc_array((values, codes, np.arange(len(codes) + 1))).tocsr()
        sums = (members @ self.X.sparse).toarray()
        sums[:, self.X.positions] = members @ self.X.dense
        return sums

    def extent(self, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if rows is not None and not rows.all():
            return design_of(self.X[rows]).extent(None)

        def of_share(share: _Share) -> np.ndarray:
            S, ends = share.S, np.full((2, self.width), -np.inf)
            ends[:, np.bincount(S.indices, minlength=self.width) < S.shape[0]] = 0
            np.maximum.at(ends[0], S.indices, -S.data)
            np.maximum.at(ends[1], S.indices, S.data)
            return ends

        negated_low, high = reduce(np.maximum, self._each(of_share))
        low = -negated_low
        low[self.X.positions], high[self.X.positions] = Dense(self.X.dense).extent(None)
        return low, high

    @one_blas_thread
    def _each(self, f: Callable[[_Share], T]) -> list[T]:
        return list(in_parallel(f, self.shares))
