"""Where the levels of one grouping meet the effects of those that are crossed with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmjax.designs.grouping import Grouping

_CELLS, _KEPT_PAIRS = 2**22, 2**25
_PAIR_COST = 100  # of two entries in one level, against a term of a dense product


@dataclass(frozen=True, eq=False)
class Crossing:
    """The pattern of a sparse matrix of levels by crossed effects. A matrix is its entries' values,
    in order of level."""

    levels: Grouping  # of each entry
    effects: Grouping
    sources: Grouping  # the entry that each pair from which it was made falls on

    @classmethod
    def of(cls, levels: Grouping, effects: Grouping) -> "Crossing":
        sources, cells = pd.factorize(levels.codes * effects.count + effects.codes, sort=True)
        rows, columns = np.divmod(cells, effects.count)
        return cls(
            Grouping(rows, levels.count),
            Grouping(columns, effects.count),
            Grouping(sources, len(cells)),
        )

    def within(self, parents: Grouping) -> "Crossing":
        """That of the groups in which the levels are nested."""
        return self.of(Grouping(self.levels.spread(parents.codes), parents.count), self.effects)

    def times(self, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return (self._sparse(values) @ vectors.T).T

    def project(self, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return (self._sparse(values).T @ vectors.T).T

    def gram(self, values: np.ndarray) -> Any:
        """Its upper triangle."""
        width = self.effects.count
        if self._is_filled:
            return sum(slab.T @ slab for slab, _ in self._slabs(values))
        total: Any = 0
        for run in self._runs():
            pairs = run.matrix(values[run.entries].take(run.partners), run.cells, width**2)
            total += pairs.T @ values[run.entries]
        return total.reshape(width, width)

    def product(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """With a symmetric matrix, in the pattern's own entries."""
        if self._is_filled:
            return np.concatenate([(slab @ matrix).take(at) for slab, at in self._slabs(values)])
        found = -matrix.diagonal()[self.effects.codes] * values  # which both halves count
        for run in self._runs():
            own = values[run.entries]
            half = run.matrix(matrix.take(run.cells, mode="clip"), run.partners, len(own))
            found[run.entries] += half @ own + half.T @ own
        return found

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.levels.codes.searchsorted(np.arange(self.levels.count + 1))

    @cached_property
    def _pairs(self) -> np.ndarray:
        """How many the levels before each have."""
        sizes = np.diff(self._starts)
        return np.r_[0, (sizes * (sizes + 1) // 2).cumsum()]

    @property
    def _is_filled(self) -> bool:
        return self._pairs[-1] * _PAIR_COST > self.levels.count * self.effects.count**2

    def _sparse(self, values: np.ndarray) -> Any:
        shape = self.levels.count, self.effects.count
        return scipy.sparse.csr_array((values, self.effects.codes, self._starts), shape)

    def _slabs(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Runs of levels, filled in, and where their entries lie in them."""
        width = self.effects.count
        for first in range(0, self.levels.count, step := _CELLS // width + 1):
            stop = min(first + step, self.levels.count)
            own = slice(*self._starts[[first, stop]])
            at = (self.levels.codes[own] - first) * width + self.effects.codes[own]
            slab = np.zeros((stop - first, width))
            slab.put(at, values[own])
            yield slab, at

    def _runs(self) -> Iterable["_Pairs"]:
        return self._kept if self._pairs[-1] <= _KEPT_PAIRS else self._listed()

    @cached_property
    def _kept(self) -> list["_Pairs"]:
        return [*self._listed()]

    def _listed(self) -> Iterator["_Pairs"]:
        size = max(_CELLS, self.effects.count**2)
        cuts = self._starts[self._pairs.searchsorted(np.arange(0, self._pairs[-1], size))]
        for first, stop in pairwise(np.unique([*cuts, self.sources.count])):
            places, effects = np.arange(stop - first), self.effects.codes[first:stop]
            counts = self._starts[self.levels.codes[first:stop] + 1] - first - places
            starts = np.r_[0, counts.cumsum()]
            partners = np.arange(starts[-1]) + (places - starts[:-1]).repeat(counts)
            cells = (effects * self.effects.count).repeat(counts) + effects.take(partners)
            yield _Pairs(slice(first, stop), starts, partners, cells)


class _Pairs(NamedTuple):
    """Some entries, each with itself and with the later ones of its level."""

    entries: slice
    starts: np.ndarray  # of each entry's pairs
    partners: np.ndarray
    cells: np.ndarray  # where the two effects meet in a flattened square matrix

    def matrix(self, values: np.ndarray, columns: np.ndarray, width: int) -> Any:
        """With a row for each entry, and a value for each pair."""
        return scipy.sparse.csr_array((values, columns, self.starts), (len(self.starts) - 1, width))


def crossings(nest: Sequence[Grouping], places: Grouping) -> tuple[Crossing, ...]:
    """For each grouping of a nest: the rows', and then the parents of each one's levels. `places`
    holds the rows' crossed effects, a column after another."""
    rows, *parents = nest
    repeated = np.tile(rows.codes, len(places.codes) // len(rows.codes))
    found = [Crossing.of(Grouping(repeated, rows.count), places)]
    for own in parents:
        found.append(found[-1].within(own))
    return tuple(found)
