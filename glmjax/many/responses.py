"""Many responses on one design."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.data.cells import Cells
from glmjax.estimation.counts import Census
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.posing import product
from glmjax.families.exponential import NegativeBinomial
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.fit import Route
from glmjax.many.batch import PENDING, Batch, Fits, inherit_separation, with_nuisance
from glmjax.numerics.control import Array
from glmjax.numerics.threads import with_progress

_WORTH_A_CHUNK = 3


@dataclass(frozen=True, eq=False)
class Responses(Batch):
    y: Cells
    by_cell: Mapping[str, Cells] = field(default_factory=dict)  # weights, trials, offset, exposure
    alpha: np.ndarray | None = None  # a given 1 / theta for each response

    def model_of(self, member: int | np.ndarray) -> Model:
        if self.alpha is None:
            return self.model
        return self.model.replace(family=NegativeBinomial(alpha=self.alpha[member]))

    def cells(self, members: np.ndarray) -> dict[str, np.ndarray]:
        """The response and per-row options of these models, by cell where they were given so."""
        values = {name: getattr(self.data, name) for name in ("weights", "trials", "offset")}
        given = {name: cells.columns(members).astype(float) for name, cells in self.by_cell.items()}
        parts = [values["offset"], given.pop("offset", None)]
        parts += [np.log(given.pop("exposure"))] if "exposure" in given else []
        offsets = [part for part in parts if part is not None]
        values |= {
            **given,
            "offset": sum(offsets) if offsets else None,
            "y": self.y.columns(members),
        }
        return {name: array for name, array in values.items() if array is not None}

    @np.errstate(all="ignore")
    def dataset(self, member: int) -> Dataset:
        cells = self.cells(np.array([member]))
        values: dict[str, Array] = {name: np.ravel(v).astype(float) for name, v in cells.items()}
        if "exposure" in self.by_cell:
            values["exposure"] = np.ravel(self.by_cell["exposure"].columns(np.array([member])))
        data, used = replace(self.data, response=str(self.names[member]), **values), _used(values)
        return data if used.all() else data.take(used)

    @property
    def _runs(self) -> list[np.ndarray]:
        return np.array_split(np.arange(len(self.names)), len(self.names) // 256 + 1)

    def binary(self) -> np.ndarray:
        return np.concatenate([~(self.y.columns(run) > 1).any(axis=1) for run in self._runs])

    @cached_property
    def census(self) -> Census:
        census = Census.of(self.data)
        if "weights" not in self.by_cell:
            return census
        weights = (self.by_cell["weights"].columns(run) for run in self._runs)
        fractional = any((own % 1 > 0).any() for own in weights)
        return census._replace(weighted_by=("weights", *census.weighted_by), fractional=fractional)

    def has_offset(self) -> bool:
        return bool({"offset", "exposure"} & self.by_cell.keys()) or super().has_offset()

    def pose(
        self, members: np.ndarray, rows: np.ndarray | None
    ) -> tuple[Block, np.ndarray, np.ndarray]:
        """These models' block, with no design; their `nobs`; and which of them are valid."""
        values, family = self.cells(members), self.model.family
        y, offset, counts = values["y"], values.get("offset"), self.data.freq_weights
        weights = product(values.get("weights"), counts, values.get("trials"))
        y = y / values["trials"] if "trials" in values else y
        telling = y if family.support else np.array([y.min(), y.max()])  # a support may have gaps
        if not self.by_cell and family.admits(telling).all():
            # With weights always given, leaving rows out needs no program of its own.
            rows = np.ones(y.shape[1], bool) if rows is None else rows
            weights = 1.0 * rows if weights is None else weights * rows
            nobs = rows @ (np.ones(len(rows)) if counts is None else counts)
            block = Block(None, y, weights, offset)
            return block, np.array(nobs), np.ones(len(members), bool)

        used, weights = _used(values), 1.0 if weights is None else weights
        finite = np.isfinite(weights if offset is None else weights + offset)
        good = family.admits(y) & (weights > 0) & finite
        valid = (good | ~used).all(axis=1) & used.any(axis=1)
        used &= valid[:, None] & (True if rows is None else rows)
        if offset is not None and offset.ndim == 2:
            offset = np.where(used, offset, 0)
        block = Block(
            None,
            np.where(used, y, 1.0),
            np.where(used, weights, 0.0),
            offset,
        )
        return block, used.sum(axis=1) if counts is None else used @ counts, valid

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        self._fit_chunks(fits.pending, None, fits, dropped, plan)

    def _fit_chunks(
        self,
        members: np.ndarray,
        rows: np.ndarray | None,
        fits: Fits,
        dropped: np.ndarray,
        plan: Plan,
    ) -> None:
        shared = chunks.share(self.data.X, dropped, rows)
        start, known = shared.nearest(1.0), ~shared.aliased & ~dropped
        free = with_nuisance(self.model, shared.free, bool(shared.rows.any()))

        def work(members: np.ndarray) -> None:
            block, nobs, valid = self.pose(members, rows)
            chunk = Chunk(
                self.model_of(members),
                block._replace(design=shared.design),
                start,
                free,
                shared.reach,
                shared.kept,
                nobs[..., None],
            )
            fits.record(members, self.model, chunks.solve(chunk, plan), nobs, known, shared.to_coef)
            fits.status[members[~valid]] = Status.INVALID

        chunks.each(
            chunks.split(members, len(self.data.y), len(known), total=len(self.names)), work
        )

    def fit_hard(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        """Responses that are zero in the same rows separate alike, and share one diagnosis."""
        pending, patterns = fits.pending, []
        for members in chunks.split(pending, *self.data.X.shape):
            block, _, _ = self.pose(members, np.ones(len(self.data.y), bool))
            low, high = (block.y == end for end in self.model.family.means)
            patterns.append(np.where(block.weights > 0, high.astype(np.int8) - low, 2))
        if not patterns:
            return
        edges = np.concatenate(patterns)[: len(pending)]
        complete = (edges != 2).all(axis=1)
        order = np.argsort(-abs(edges).sum(axis=1), kind="stable")  # the most separated first
        for i in with_progress(order, len(order), " hard models"):
            if fits.status[pending[i]] != PENDING:
                continue
            fitted = self.fit_alone(pending[i], fits, dropped, Route.CAREFUL)
            if complete[i] and fitted.status == Status.SEPARATED:
                alike = complete & (fits.status[pending] == PENDING)
                alike[alike] = (
                    edges[alike][:, fitted.separated] == edges[i, fitted.separated]
                ).all(axis=1)
                self._fit_like(fitted, pending[alike], fits, dropped, plan)

    def _fit_like(
        self, template: Estimate, members: np.ndarray, fits: Fits, dropped: np.ndarray, plan: Plan
    ) -> None:
        if len(members) >= _WORTH_A_CHUNK:
            self._fit_chunks(members, ~template.separated, fits, dropped, plan)
            fits.forget(members[fits.status[members] == PENDING])
            inherit_separation(fits, members, template)


def _used(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The cells with nothing missing and some weight."""
    used = np.ones(values["y"].shape, bool)
    for name, array in values.items():
        used &= ~np.isnan(array) & ((array != 0) if name in ("weights", "trials") else True)
    return used
