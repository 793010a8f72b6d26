"""The designs of a row's predictors, which carry what is known by row to the coefficients."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.family import Family
from glmjax.core.predictors import Constant, Repeated, Thresholds
from glmjax.designs.dense import Dense

_RUN_CELLS = 2**22


class Stacked(NamedTuple):
    """Each of `k` predictors is a design times some of the coefficients. So a row's `X` has shape
    (k, width), and is never formed."""

    designs: list[Dense]
    slots: list[slice]

    @classmethod
    def of(cls, designs: Sequence[Any], rows: int) -> "Stacked":
        """From `Family.designs`."""
        stacked, first = cls([], []), 0
        for design in designs:
            for own, shift in _apart(design, rows):
                stacked.designs.append(own)
                stacked.slots.append(slice(first + shift, first + shift + own.width))
            first += design.width
        return stacked

    @classmethod
    def by_run(cls, family: Family, designs: Sequence[Any]) -> "Stacked":
        """From the formulas' designs: a predictor for each run of coefficients."""
        runs = family.runs(designs, Dense(np.broadcast_to(1.0, (len(designs[0].X), 1))))
        del runs[len(runs) - family.nuisance :]
        ends = pairwise(accumulate((design.width for design in runs), initial=0))
        return cls(runs, [slice(*pair) for pair in ends])

    @property
    def width(self) -> int:
        return self.slots[-1].stop

    def gram(self, weights: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """The sum of `X' W X`, from the rows' `W[j, k]`."""
        if len(self.designs) == 1:
            return self.designs[0].gram(weights(0, 0))
        total = np.zeros((self.width, self.width))
        for j, k, a, b in self._pairs():
            part = a.gram(weights(j, k)) if a is b else a.cross(b, weights(j, k))
            total[self.slots[j], self.slots[k]] += part
            if j != k:
                total[self.slots[k], self.slots[j]] += part.T
        return total

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        """`X A X'` for a symmetric `A`, of shape (k, k, rows)."""
        if len(self.designs) == 1:
            return self.designs[0].quadratic(matrix)[None, None]
        values = np.zeros((len(self.designs), len(self.designs), len(self.designs[0].X)))
        for j, k, a, b in self._pairs():
            values[j, k] = values[k, j] = bilinear(a, matrix[self.slots[j], self.slots[k]], b)
        return values

    def sum_by(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The sum of `X' v` within each group, for `values` of shape (k, rows)."""
        if len(self.designs) == 1:
            return self.designs[0].sum_by(values[0], codes)
        total = np.zeros((codes.max() + 1, self.width))
        for design, slots, own in zip(*self, values, strict=True):
            total[:, slots] += design.sum_by(own, codes)
        return total

    def combine(self, rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
        """Write `X' v` of a few rows to `out`."""
        if len(self.designs) == 1:
            np.multiply(self.designs[0].take(rows), values.T, out=out)
            return
        out[:] = 0
        for design, slots, own in zip(*self, values, strict=True):
            out[:, slots] += design.take(rows) * own[:, None]

    def _pairs(self) -> Iterator[tuple[int, int, Dense, Dense]]:
        pairs = combinations_with_replacement(range(len(self.designs)), 2)
        return ((j, k, self.designs[j], self.designs[k]) for j, k in pairs)


def _apart(design: Any, rows: int) -> list[tuple[Dense, int]]:
    """A design for each of its predictors, and where its coefficients start."""
    match design:
        case Constant():
            return [(Dense(np.ones((rows, 1))), 0)]
        case Repeated(own, copies):
            return [(own, k * own.width) for k in range(copies)]
        case Thresholds():
            return [(Dense(own.T), 0) for own in design.indicators]
    return [(design, 0)]


def bilinear(a: Dense, matrix: np.ndarray, b: Dense) -> np.ndarray:
    """`x' A y` by row: the covariance of two predictors, if `A` is that of their coefficients."""
    if a is b:
        return a.quadratic((matrix + matrix.T) / 2)
    if a.width > b.width:
        return bilinear(b, matrix.T, a)
    runs = runs_of(len(a.X), a.width)
    return np.concatenate([np.einsum("ij,ij->i", a.take(r), b.along(r, matrix.T)) for r in runs])


def runs_of(rows: int, width: int) -> list[slice]:
    """Of as many rows as may be filled in at once."""
    step = _RUN_CELLS // (width or 1) + 1
    return [slice(first, first + step) for first in range(0, rows or 1, step)]
