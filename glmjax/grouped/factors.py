"""A design `D` of indicators for the levels of a few factors, which is kept as their codes."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, combinations, pairwise, product
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmjax.numerics.threads import in_parallel

_MOST_DENSE = 2500  # levels beside the largest factor's, up to which their matrix may be formed
_ROUNDING = 1e-26  # of a sum of squares, the part that no solve can remove
_RIDGE = 1e-12  # on a correction, so that rounding cannot drive it along a redundant level
_ITERATIONS = 20_000
_THREADED_ROWS = 100_000
EXACT = 1e-10  # the tolerance of a regression whose residuals are kept


class Factors:
    """Effects have the levels of each factor in turn on their first axis. A level may be empty."""

    def __init__(self, codes: Sequence[np.ndarray], sizes: Sequence[int]) -> None:
        self.codes, self.sizes, self.width = codes, sizes, sum(sizes)
        self.slots = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.largest = int(np.argmax(sizes))
        self._cells: dict[tuple[int, int], Any] = {}

    def subset(self, rows: Any) -> "Factors":
        return Factors([codes[rows] for codes in self.codes], self.sizes)

    def each(self, f: Any, items: Any) -> list[Any]:
        return list((in_parallel if len(self.codes[0]) > _THREADED_ROWS else map)(f, items))

    def times(self, effects: np.ndarray) -> np.ndarray:
        """`D a`. For several columns of effects, it has the rows on its last axis."""
        if effects.ndim == 2:
            return np.array(self.each(self.times, effects.T)).reshape(-1, len(self.codes[0]))
        pairs = zip(self.slots, self.codes, strict=True)
        return reduce(iadd, (effects[slots].take(codes) for slots, codes in pairs))

    def project(self, values: np.ndarray) -> np.ndarray:
        """`D' r`, for values with the rows on their last axis."""
        vectors = np.atleast_2d(values)
        sums = np.empty((self.width, len(vectors)))

        def add(task: tuple[int, int]) -> None:
            j, k = task
            sums[self.slots[j], k] = np.bincount(self.codes[j], vectors[k], self.sizes[j])

        self.each(add, list(product(range(len(self.codes)), range(len(vectors)))))
        return sums if values.ndim == 2 else sums[:, 0]

    def table(self, j: int, k: int, weights: np.ndarray) -> Any:
        """Two factors' cross-tabulation. Where few rows share a cell, each stands for its own."""
        ends, shape = (self._narrow[j], self._narrow[k]), (self.sizes[j], self.sizes[k])
        if shape[0] * shape[1] <= 2 * len(weights):
            return scipy.sparse.coo_array((weights, ends), shape).toarray()
        if (j, k) not in self._cells:
            self._cells[j, k] = self._shared_cells(j, k)
        if (cells := self._cells[j, k]) is None:
            return scipy.sparse.coo_array((weights, ends), shape)
        codes, *pattern = cells
        return scipy.sparse.csr_array((np.bincount(codes, weights), *pattern), shape)

    def _shared_cells(self, j: int, k: int) -> tuple[np.ndarray, ...] | None:
        """Each row's cell, and the cells' compressed pattern, if a sample shows that this pays."""
        cells = self.codes[j] * self.sizes[k] + self.codes[k]
        sample = cells[self.codes[j] <= self.sizes[j] // 50]
        if len(np.unique(sample)) > 0.7 * len(sample):
            return None
        codes, cells = pd.factorize(cells, sort=True)
        starts = np.searchsorted(cells, np.arange(self.sizes[j] + 1) * self.sizes[k])
        return codes, (cells % self.sizes[k]).astype(np.int32), starts.astype(np.int32)

    @cached_property
    def _narrow(self) -> list[np.ndarray]:
        return [codes.astype(np.int32) for codes in self.codes]

    @cached_property
    def present(self) -> np.ndarray:
        pairs = zip(self.codes, self.sizes, strict=True)
        return np.concatenate([np.bincount(codes, minlength=size) > 0 for codes, size in pairs])

    @cached_property
    def rank(self) -> int:
        """Exact, unless there are three factors or more and two of them are large. Then it counts
        only the redundant levels that pairs of factors show, as reghdfe does."""
        count, present = len(self.codes), int(self.present.sum())
        others = self.width - self.sizes[self.largest]
        if count < 3 or others > _MOST_DENSE or not present:
            groups = (max(self._groups(j, k) for j in range(k)) for k in range(1, count))
            return present - sum(groups)
        # Each further factor has one redundant level. A few rows usually show that it has no more.
        codes = self.codes[self.largest]
        chosen = np.arange(self.sizes[self.largest]) * len(codes) < 8 * others * max(self.sizes)
        for j in set(range(count)) - {self.largest}:
            beside = np.zeros(self.sizes[j], int)
            beside[self.codes[j]] = codes
            chosen[beside] = True
        for some in (self.subset(np.flatnonzero(chosen[codes])), self):
            rank = len(Crossed(some, np.ones(len(some.codes[0]))).cholesky[0])
            if (rank := rank + int(self.present[self.slots[self.largest]].sum())) > present - count:
                break
        return rank

    def _groups(self, j: int, k: int) -> int:
        """How many groups of two factors' levels no row connects."""
        count = self._components(j, k, slice(None), slice(0), "weak")[0]
        return count - sum(np.count_nonzero(~self.present[self.slots[own]]) for own in (j, k))

    def _components(self, j: int, k: int, forth: Any, back: Any, connection: str) -> Any:
        """Of two factors' levels, where some rows lead from the first's, and some back."""
        from scipy.sparse.csgraph import connected_components

        first, second = self._narrow[j], self._narrow[k] + np.int32(self.sizes[j])
        ends = np.r_[first[forth], second[back]], np.r_[second[forth], first[back]]
        shape = (self.sizes[j] + self.sizes[k],) * 2
        graph = scipy.sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape)
        return connected_components(graph, connection=connection)

    def on_cycles(self, j: int, k: int, forth: np.ndarray, back: np.ndarray) -> np.ndarray:
        """Whether each row's two levels can be reached from each other."""
        groups = self._components(j, k, forth, back, "strong")[1]
        return groups[self.codes[j]] == groups[self.sizes[j] + self.codes[k]]


class Regression(NamedTuple):
    """Of some columns on the effects."""

    effects: np.ndarray  # (levels, columns)
    within: np.ndarray  # the weighted products of what is left
    squares: np.ndarray  # of the columns themselves


class Crossed:
    """`D' W D`. The largest factor is eliminated exactly, and the rest are found by conjugate
    gradients on what that leaves, which is Schur's complement."""

    def __init__(self, factors: Factors, weights: np.ndarray) -> None:
        self.factors, self.weights = factors, weights
        self.diagonal = factors.project(weights)
        self._first = factors.slots[factors.largest]
        self._rest = np.delete(np.arange(factors.width), self._first)
        self._others = [j for j in range(len(factors.codes)) if j != factors.largest]
        ends = pairwise(accumulate((factors.sizes[j] for j in self._others), initial=0))
        self._slots = dict(zip(self._others, (slice(*pair) for pair in ends), strict=True))

    @cached_property
    def _inverse(self) -> np.ndarray:
        usable = self.diagonal > 1e-290
        return np.divide(1, self.diagonal, np.zeros_like(self.diagonal), where=usable)[:, None]

    @cached_property
    def _edges(self) -> list[Any]:
        """The tables of the largest factor against each other one."""
        return [self.factors.table(self.factors.largest, j, self.weights) for j in self._others]

    @cached_property
    def _inner(self) -> list[tuple[slice, slice, Any]]:
        pairs = combinations(self._others, 2)
        slots, table = self._slots, self.factors.table
        return [(slots[j], slots[k], table(j, k, self.weights)) for j, k in pairs]

    @cached_property
    def _transposed(self) -> list[Any]:
        return [edge.T for edge in self._edges]

    @cached_property
    def _scale(self) -> np.ndarray:
        """The preconditioner. A firm, say, is tied to the others only by the workers who move."""
        inverse, scale = self._inverse[self._first], self._inverse[self._rest]
        for edge, slots in zip(self._edges, self._slots.values(), strict=True):
            if getattr(edge, "format", None) == "csr":
                scale[slots] /= np.maximum(1 - (edge * edge).T @ inverse * scale[slots], 1e-4)
        return scale

    def _down(self, rest: np.ndarray) -> np.ndarray:
        """The mean of the other factors' effects in each level of the largest."""
        pairs = zip(self._edges, self._slots.values(), strict=True)
        return (
            reduce(iadd, (edge @ rest[slots] for edge, slots in pairs)) * self._inverse[self._first]
        )

    def _image(self, first: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """The other factors' part of the matrix times these effects."""
        image = np.concatenate([edge @ first for edge in self._transposed])
        image += self.diagonal[self._rest, None] * rest
        for j, k, table in self._inner:
            image[j] += table @ rest[k]
            image[k] += table.T @ rest[j]
        return image

    def solve(
        self, sums: np.ndarray, squares: np.ndarray, tolerance: float, guess: Any, scales: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each column `v`: the effects that fit it best, and what is left of `D' W v`.

        `sums` are `D' W v` and `squares` are `v' W v`. The `tolerance` is a share of the part of
        `v` that the effects do not explain, down to the rounding of sums of squares of these
        `scales`. The effects are NaN if that is not attained.
        """
        effects, left = self._inverse * sums, np.zeros_like(sums)
        if not self._others:
            return effects, left
        _ = self._transposed, self._inner, self._scale  # which the threads then share

        def solve_for(some: slice) -> None:
            first, target = effects[self._first, some].copy(), sums[self._rest, some]
            rest = np.zeros_like(target) if guess is None else guess[self._rest, some]
            first -= 0 if guess is None else self._down(rest)
            residual = target - self._image(first, rest)
            explained = _dots(first, sums[self._first, some]) + _dots(rest, target + residual)
            goal = squares[some] - explained, tolerance, _ROUNDING * scales[some]
            self._descend(first, rest, residual, *goal)
            effects[self._first, some], effects[self._rest, some] = first, rest
            left[self._rest, some] = residual

        count = sums.shape[1]
        step = 1 if len(self.weights) > _THREADED_ROWS else count or 1
        self.factors.each(solve_for, [slice(k, k + step) for k in range(0, count, step)])
        return effects, left

    def _descend(
        self,
        first: np.ndarray,
        rest: np.ndarray,
        residual: np.ndarray,
        unexplained: np.ndarray,
        tolerance: float,
        floor: np.ndarray,
    ) -> None:
        """Conjugate gradients, in place."""
        scale, ridge = self._scale, _RIDGE * self.diagonal[self._rest, None]
        direction = scale * residual
        size = _dots(residual, direction)
        for _ in range(_ITERATIONS):
            if not (active := size > np.maximum(tolerance**2 * abs(unexplained), floor)).any():
                return
            following = -self._down(direction)
            image = self._image(following, direction) + ridge * direction
            length = np.divide(size, _dots(direction, image), 0 * size, where=active)
            if (length < 0).any():  # the weights are not positive enough
                break
            first += length * following
            rest += length * direction
            residual -= length * image
            unexplained, last = unexplained - length * size, size
            size = _dots(residual, scale * residual)
            direction = scale * residual + np.divide(size, last, 0 * size, where=active) * direction
        rest[:] = np.nan

    def regress(self, values: np.ndarray, tolerance: float, guess: Any = None) -> "Regression":
        """Of each of these vectors on the effects."""
        sums, products = np.empty((self.factors.width, len(values))), np.empty((len(values),) * 2)

        def add(k: int) -> None:
            weighted = values[k] * self.weights
            sums[:, k], products[k] = self.factors.project(weighted), values @ weighted

        self.factors.each(add, range(len(values)))
        squares = products.diagonal()
        effects, left = self.solve(sums, squares, tolerance, guess, squares)
        within = products - effects.T @ (sums + left)
        return Regression(effects, (within + within.T) / 2, squares)

    def answer(self, sums: np.ndarray, tolerance: float, scale: float = 0.0) -> np.ndarray:
        """`solve`, for any sums, with a tolerance that is a share of the answer."""
        scales = np.maximum(_dots(sums, self._inverse * sums), scale)
        return self.solve(sums, 0 * scales, tolerance, None, scales)[0]

    @cached_property
    def _means(self) -> Any:
        """Each other level's share of the weight in each level of the largest factor."""
        tables = scipy.sparse.hstack([scipy.sparse.csr_array(edge) for edge in self._edges], "csr")
        return scipy.sparse.diags_array(self._inverse[self._first, 0]) @ tables

    @cached_property
    def cholesky(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the other levels that are not redundant, and the upper triangular factor of
        their complement, scaled to where the diagonal of `D' W D` is 1."""
        totals = scipy.sparse.diags_array(self.diagonal[self._first])
        matrix = np.diag(self.diagonal[self._rest])
        matrix -= (self._means.T @ (totals @ self._means)).toarray()
        for j, k, table in self._inner:
            matrix[j, k] += table if isinstance(table, np.ndarray) else table.toarray()
        scale = np.sqrt(self._inverse[self._rest])
        root, order, rank, _ = scipy.linalg.lapack.dpstrf(matrix * scale * scale.T, 1e-10)
        rank *= root[0, 0] ** 2 > 1e-10
        return order[:rank] - 1, root[:rank, :rank]

    @property
    def spreads(self) -> np.ndarray | None:
        """`d' (D' W D)^-1 d` for each row `d`. None if the smaller factors have too many levels."""
        codes = self.factors.codes[self.factors.largest]
        spreads, count = self._inverse[self._first, 0][codes], len(self._rest)
        if count > _MOST_DENSE:
            return None
        if not count:
            return spreads
        (used, root), inverse = self.cholesky, np.zeros((count, count))
        scale = np.diag(np.sqrt(self._inverse[self._rest[used], 0]))
        inverse[np.ix_(used, used)] = scale @ scipy.linalg.cho_solve((root, False), scale)
        own = np.array([self.factors.codes[j] + slots.start for j, slots in self._slots.items()])
        spreads += sum(inverse[j, k] for j, k in product(own, own))
        order = np.argsort(codes, kind="stable")
        step = max(2**22 // count * len(codes) // self._means.shape[0], 1)
        for rows in np.split(order, range(step, len(order), step)):
            levels, at = np.unique(codes[rows], return_inverse=True)
            pulls = (means := self._means[levels]) @ inverse
            spreads[rows] += (means * pulls).sum(axis=1)[at] - 2 * pulls[at, own[:, rows]].sum(0)
        return spreads


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("lk,lk->k", first, second)
