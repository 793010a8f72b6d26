"""Where the levels of one grouping meet the effects of those that are crossed with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmjax.designs.grouping import Grouping

_SLAB_CELLS = 2**22
_FILLED = 0.03  # the share of entries from which dense products are the faster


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

    def gram(self, values: np.ndarray) -> np.ndarray:
        if not self._is_filled:
            return ((matrix := self._sparse(values)).T.tocsr() @ matrix).toarray()
        return sum(slab.T @ slab for slab, _ in self._slabs(values))

    def product(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """With a square matrix, in the pattern's own entries."""
        return np.concatenate([(slab @ matrix).take(at) for slab, at in self._slabs(values)])

    @property
    def _is_filled(self) -> bool:
        return self.sources.count >= _FILLED * self.levels.count * self.effects.count

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.levels.codes.searchsorted(np.arange(self.levels.count + 1))

    def _sparse(self, values: np.ndarray) -> Any:
        shape = self.levels.count, self.effects.count
        return scipy.sparse.csr_array((values, self.effects.codes, self._starts), shape)

    def _slabs(self, values: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
        """Runs of levels, and where their entries lie in them."""
        width, whole = self.effects.count, None if self._is_filled else self._sparse(values)
        for first in range(0, self.levels.count, step := _SLAB_CELLS // width + 1):
            stop = min(first + step, self.levels.count)
            own = slice(*self._starts[[first, stop]])
            at = (self.levels.codes[own] - first) * width + self.effects.codes[own]
            if whole is None:
                slab = np.zeros((stop - first, width))
                slab.put(at, values[own])
            yield slab if whole is None else whole[first:stop], at


def crossings(nest: Sequence[Grouping], places: Grouping) -> tuple[Crossing, ...]:
    """For each grouping of a nest: the rows', and then the parents of each one's levels. `places`
    holds the rows' crossed effects, a column after another."""
    rows, *parents = nest
    repeated = np.tile(rows.codes, len(places.codes) // len(rows.codes))
    found = [Crossing.of(Grouping(repeated, rows.count), places)]
    for own in parents:
        found.append(found[-1].within(own))
    return tuple(found)
