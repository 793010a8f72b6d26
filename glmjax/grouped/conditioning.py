"""The variance of random effects given the data, with the coefficients held."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.groupings import is_nested
from glmjax.data.random import RandomRows, slots_of
from glmjax.designs.grouping import Grouping
from glmjax.grouped.spherical import design_of
from glmjax.numerics.control import Array
from glmjax.steps.elimination import Elimination


class Conditioning(NamedTuple):
    """Rows with the same `Z' W Z` as the fitted ones: a few for each combination of levels."""

    rows: Sequence[RandomRows]
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[RandomRows], weights: np.ndarray) -> "Conditioning":
        codes = np.zeros(len(weights), np.intp)
        for own in rows:
            codes = pd.factorize(codes * own.term.count + own.codes, sort=True)[0]
        cells, Z = Grouping(codes, int(codes.max()) + 1), np.hstack([own.Z for own in rows]).T
        if cells.count > max(own.term.count for own in rows):  # crossed, with little to gain
            return cls(rows, weights)
        sizes = np.linalg.norm(Z, axis=1)
        Z = Z / sizes[:, None]
        values, vectors = np.linalg.eigh(np.array([cells.sum(Z * z * weights) for z in Z]).T)
        Z, members = vectors.mT.reshape(-1, len(Z)) * sizes, cells.members.repeat(len(Z))
        pairs = zip(rows, slots_of([own.term for own in rows]), strict=True)
        few = [own._replace(Z=Z[:, slot], codes=own.codes[members]) for own, slot in pairs]
        return cls(few, values.ravel())

    @property
    def is_nested(self) -> bool:
        finest = max(self.rows, key=lambda own: own.term.count)
        return all(is_nested(finest.codes, own.codes) for own in self.rows)

    def of_rows(self, factor: np.ndarray, new: Sequence[RandomRows]) -> Array:
        """Of what the known levels' effects add to each row. Rows without weight change nothing,
        so the new ones join the others, and get the entries of the inverse that they need."""
        terms, columns = [], []
        for old, own, codes, slot in zip(
            self.rows, new, self._placed(new), slots_of([own.term for own in new]), strict=True
        ):
            Z = np.vstack([old.Z, np.nan_to_num(own.Z) * (own.codes >= 0)[:, None]])
            terms.append(old._replace(codes=np.r_[old.codes, codes]))
            columns.append((Z @ factor[slot, slot]).T)
        effects, count = design_of(terms, columns)[0], len(self.weights)
        weights, a = np.pad(self.weights, (0, len(new[0].codes))), effects.columns[:, count:]
        inverse = Elimination.of(effects, np.eye(len(a)), weights).inverse(effects)
        return sum(entry[count:] * a[i] * a[j] for (i, j), entry in inverse.items())

    def of_levels(self, factor: np.ndarray) -> list[np.ndarray]:
        """For each column, the standard deviation of each level's effect."""
        counts = [own.term.count for own in self.rows for _ in own.term.side.terms]
        owners, asked = np.repeat(range(len(counts)), counts), []
        levels = np.concatenate([np.arange(count) for count in counts])
        for own, slot in zip(self.rows, slots_of([own.term for own in self.rows]), strict=True):
            Z = 1.0 * (owners[:, None] == np.arange(slot.start, slot.stop))
            alike = [other.term.name == own.term.name for other in self.rows for _ in other.Z.T]
            asked.append(own._replace(Z=Z, codes=np.where(np.take(alike, owners), levels, -1)))
        return np.split(np.sqrt(self.of_rows(factor, asked).clip(0)), np.cumsum(counts)[:-1])

    def _placed(self, new: Sequence[RandomRows]) -> list[np.ndarray]:
        """Their codes, with an unknown one replaced by one that keeps the groupings nested."""
        placed, pairs = [], sorted(zip(self.rows, new, strict=True), key=lambda p: p[0].term.count)
        for old, own in zip(self.rows, new, strict=True):
            codes = np.full_like(own.codes, old.codes[0])
            for other, theirs in pairs:
                if is_nested(old.codes, other.codes) or is_nested(other.codes, old.codes):
                    beside = old.codes[Grouping(other.codes, other.term.count).members]
                    codes = np.where(theirs.codes >= 0, beside[theirs.codes.clip(0)], codes)
            placed.append(np.where(own.codes >= 0, own.codes, codes))
        return placed
