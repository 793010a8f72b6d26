"""One model for each group of rows."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from glmjax.core.block import Block
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.designs.traced import Columns
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.posing import block_of
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.fit import Route
from glmjax.many.batch import WORTH_COMPILING, Batch, with_nuisance
from glmjax.many.fits import Fits

_CAPACITIES = (0, 64, 512, 4096)  # rows; larger groups gain nothing from a batch


@dataclass(frozen=True, eq=False)
class Groups(Batch):
    codes: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.codes.astype(np.min_scalar_type(len(self.names))), kind="stable")

    def dataset(self, member: int) -> Dataset:
        first = self._firsts[member]
        return self.data.take(self._order[first : first + self.sizes[member]])

    def binary(self) -> np.ndarray:
        return np.bincount(self.codes[self.data.y > 1], minlength=len(self.names)) == 0

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        block = block_of(self.data)
        invalid = np.unique(self.codes[~self.model.family.admits(block.y)])
        by_size = fits.pending[np.argsort(self.sizes[fits.pending], kind="stable")]
        for fewest, capacity in pairwise(_CAPACITIES):
            members = by_size[(self.sizes[by_size] > fewest) & (self.sizes[by_size] <= capacity)]
            if len(members) >= WORTH_COMPILING or self.model.method != "ml":
                work = partial(self._fit_chunk, block, capacity, fits, dropped, plan)
                chunks.each(chunks.split(members, capacity, len(dropped)), work)
        fits.status[invalid] = Status.INVALID

    def _rows(self, members: np.ndarray) -> np.ndarray:
        """Of a chunk: each group's last row is repeated up to the size of the largest."""
        sizes = self.sizes[members, None]
        return self._order[self._firsts[members, None] + np.minimum(range(sizes.max()), sizes - 1)]

    @property
    def clusters(self) -> tuple[np.ndarray, ...] | None:
        return None if self.data.clusters else ()

    def by_row(self, members: np.ndarray, option: str) -> np.ndarray | None:
        if (values := getattr(self.data, option)) is None:
            return None
        rows = self._rows(members)
        capacity = next(size for size in _CAPACITIES if size >= rows.shape[1])
        return np.pad(values[rows], ((0, 0), (0, capacity - rows.shape[1])), "edge")

    def _fit_chunk(
        self,
        block: Block,
        capacity: int,
        fits: Fits,
        dropped: np.ndarray,
        plan: Plan,
        members: np.ndarray,
    ) -> None:
        sizes, X, rows = self.sizes[members, None], self.data.X, self._rows(members)
        slots, family = np.arange(rows.shape[1]), self.model.family
        encoder: Any = self.encoder

        def gather(values: np.ndarray) -> np.ndarray:
            padded = np.zeros((len(members), capacity))
            padded[:, : len(slots)] = values
            return padded

        columns = np.zeros((len(members), X.shape[1], capacity))
        used = columns[:, :, : len(slots)]
        for j, column in enumerate(X.T):
            used[:, j] = column[rows]
        low, high = used.min(axis=2), used.max(axis=2)
        if family.joint:  # by coefficient, where a constant predictor's column is ones
            low, high = (np.c_[end, np.ones(len(end))][:, encoder.sources] for end in (low, high))
        reach, constant = np.maximum(-low, high), (low == high) & (low != 0) & ~dropped
        designs = [at and Columns(columns[:, at]) for at in encoder.columns]
        owners = family.owners(block)[: len(dropped)]
        earlier = constant @ np.triu(1.0 * (owners[:, None] == owners), 1)
        ones = np.where(constant & (earlier == 0), 1 / low, 0)

        present = slots < sizes
        weights = present if block.weights is None else present * block.weights[rows]
        offset = None if block.offset is None else gather(block.offset[rows])
        own = Block(None, gather(block.y[rows]), gather(weights), offset).with_designs(designs)
        kept = reach > 0  # a level that the group lacks has a column of zeros
        counts = self.data.freq_weights
        nobs = sizes[:, 0] if counts is None else (present * counts[rows]).sum(axis=1)
        free, stop = with_nuisance(self.model, kept & ~dropped), np.int64(len(slots))
        chunk = Chunk(self.model, own, ones, free, reach, kept, nobs[:, None], stop)
        self.solve(members, chunk, plan, fits, kept & ~dropped)

    def fit_alone(
        self, member: int, fits: Fits, dropped: np.ndarray, route: Route = Route.USUAL
    ) -> Estimate:
        """Where a group lacks a reference level, the terms that compare with it get no number.

        A single fit would drop the last level instead, and its coefficients would mean something
        else than the other groups' do under the same names.
        """
        fitted = super().fit_alone(member, fits, dropped, route)
        levels = fitted.aliased & np.array(["[" in term for term in self.terms])
        if levels.any() and not self.penalty:
            lost = fitted.solution.null[: len(levels), levels].any(axis=1)
            fits.coef[member, lost] = fits.se[member, lost] = np.nan
        return fitted
