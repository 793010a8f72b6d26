"""Bootstrap replicates as weights. Replicate `i` depends only on the seed and on `i`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_JACKKNIFE_GROUPS = 500


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn: rows, clusters or individuals, `counts[u]` alike in unit `u`."""

    counts: np.ndarray
    strata: np.ndarray  # a code for each unit
    seed: int

    @cached_property
    def _single(self) -> bool:
        return bool(np.all(self.counts == 1))

    @cached_property
    def _by_stratum(self) -> list[np.ndarray]:
        order = np.argsort(self.strata, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1)

    @cached_property
    def _pools(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The units in order of stratum, and for each the start and size of its stratum there."""
        sizes = np.array([len(units) for units in self._by_stratum])
        starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        return np.concatenate(self._by_stratum), starts, np.repeat(sizes, sizes)

    def generator(self, replicate: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, replicate])

    def multinomial(self, replicate: int) -> np.ndarray:
        """How often each unit is drawn when each stratum is resampled to its own size."""
        rng, n = self.generator(replicate), len(self.counts)
        if self._single and len(self._by_stratum) == 1:
            return np.bincount(rng.integers(n, size=n), minlength=n)
        if self._single:
            order, starts, sizes = self._pools
            return np.bincount(order[starts + rng.integers(sizes)], minlength=n)
        drawn = np.zeros(n)
        for units in self._by_stratum:
            if total := self.counts[units].sum():
                drawn[units] = rng.multinomial(round(total), self.counts[units] / total)
        return drawn

    def rescaled(self, replicate: int, fractions: np.ndarray) -> np.ndarray:
        """Rao and Wu's weights, for units that were sampled in these fractions of their strata.

        Each stratum draws one unit fewer than it has, which makes a total's variance unbiased.
        """
        order, starts, sizes = self._pools
        draws = (starts + self.generator(replicate).integers(sizes))[starts != range(len(starts))]
        drawn, sizes = np.bincount(order[draws], minlength=len(order)), np.bincount(self.strata)
        scale = (np.sqrt(1 - fractions) * (sizes > 1))[self.strata]
        return 1 + scale * (drawn * (sizes / np.maximum(sizes - 1, 1))[self.strata] - 1)

    def dirichlet(self, replicate: int) -> np.ndarray:
        """The Bayesian bootstrap's weights, with each stratum's total kept."""
        drawn = self.generator(replicate).standard_gamma(self.counts)
        totals = np.bincount(self.strata, self.counts) / np.bincount(self.strata, drawn)
        return drawn * totals[self.strata]

    @property
    def jackknife_weights(self) -> np.ndarray:
        """How many deletions each jackknife replicate stands for."""
        return self.counts if len(self.counts) <= _JACKKNIFE_GROUPS else np.ones(_JACKKNIFE_GROUPS)

    @cached_property
    def _groups(self) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(len(self.counts)) % _JACKKNIFE_GROUPS

    def jackknife(self, replicate: int) -> np.ndarray:
        """The counts less one unit or, when there are many, less a random group of them."""
        if len(self.counts) <= _JACKKNIFE_GROUPS:
            return np.maximum(self.counts - (np.arange(len(self.counts)) == replicate), 0)
        if self._single:
            return 1.0 * (self._groups != replicate)
        return self.counts - self.generator(replicate).binomial(
            self.counts.astype(int), 1 / _JACKKNIFE_GROUPS
        )
