"""Many responses on one design."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glmjax.core.block import Block
from glmjax.core.rowwise import limits_of
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.data.cells import Cells
from glmjax.estimation.counts import Census
from glmjax.estimation.posing import product
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.fit import Route
from glmjax.many.batch import Batch, is_valid, with_nuisance
from glmjax.many.fits import PENDING, Fits
from glmjax.many.levels import UNUSED, Levels
from glmjax.many.shared import Shared
from glmjax.numerics.control import Array
from glmjax.numerics.threads import with_progress

_WORTH_A_CHUNK = 3  # models
_WORTH_A_PROGRAM = 8  # patterns of empty levels, each of which would take a careful fit


@dataclass(frozen=True, eq=False)
class Responses(Batch):
    y: Cells
    by_cell: Mapping[str, Cells] = field(default_factory=dict)  # weights, trials, offset, exposure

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
        if self.mixed and "trials" in self.by_cell:
            data = replace(data, dependence=replace(self.mixed, trials=data.trials))
        return data if used.all() else data.take(used)

    @property
    def _runs(self) -> list[np.ndarray]:
        return np.array_split(np.arange(len(self.names)), len(self.names) // 256 + 1)

    def binary(self) -> np.ndarray:
        def of_run(y: np.ndarray) -> np.ndarray:
            binary = ~(y[:, :16] > 1).any(axis=1)  # which settles most counts
            binary[binary] = ~(y[binary] > 1).any(axis=1)
            return binary

        return np.concatenate([of_run(self.y.columns(run)) for run in self._runs])

    @cached_property
    def census(self) -> Census:
        census = Census.of(self.data)
        if "weights" not in self.by_cell:
            return census
        weights = (self.by_cell["weights"].columns(run) for run in self._runs)
        fractional = any((own % 1 > 0).any() for own in weights)
        return census._replace(weighted_by=("weights", *census.weighted_by), fractional=fractional)

    @property
    def shares_effects(self) -> bool:
        return bool(self.mixed and self.mixed.batches)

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
        telling = np.array([y.min(), y.max()]) if family.exponential else y
        if not self.by_cell and family.admits(telling).all():
            # With weights always given, leaving rows out needs no program of its own.
            rows = np.ones(y.shape[1], bool) if rows is None else rows
            weights = 1.0 * rows if weights is None else weights * rows
            nobs = rows @ (np.ones(y.shape[1]) if counts is None else counts)
            block = Block(None, y, weights, offset)
            return block, np.array(nobs), np.ones(len(members), bool)

        used, weights = _used(values), 1.0 if weights is None else weights
        finite = np.isfinite(weights if offset is None else weights + offset)
        good = family.admits(y) & (weights > 0) & finite
        valid = (good | ~used).all(axis=1) & used.any(axis=1)
        for k in np.flatnonzero(valid & ~used.all(axis=1)) if self.mixed else ():
            valid[k] = is_valid(self.model, self.dataset(members[k]))  # it may lack levels
        used &= valid[:, None] & (True if rows is None else rows)
        if offset is not None and offset.ndim == 2:
            offset = np.where(used, offset, 0)
        block = Block(
            None,
            np.where(used, y, 1.0 if family.admits(np.ones(1)).all() else 0.5),
            np.where(used, weights, 0.0),
            offset,
        )
        return block, used.sum(axis=1) if counts is None else used @ counts, valid

    def by_row(self, members: np.ndarray, option: str) -> np.ndarray | None:
        own = self.by_cell.get(option)
        return super().by_row(members, option) if own is None else own.columns(members)

    def _share(self, dropped: np.ndarray, rows: np.ndarray | None = None) -> Shared:
        return Shared.of(self.model.family, self.data, self.encoder.dropped_columns(dropped), rows)

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        self._fit_chunks(fits.pending, self._share(dropped), fits, dropped, plan)

    def _fit_chunks(
        self,
        members: np.ndarray,
        shared: Shared,
        fits: Fits,
        dropped: np.ndarray,
        plan: Plan,
        empty: tuple[Levels, np.ndarray] | None = None,
    ) -> None:
        """`empty` gives the levels, and their sides in every model of the batch."""
        by_coefficient, to_coef = shared.by_coefficient, shared.to_coef
        ones, reach = (
            by_coefficient(lambda own: own.nearest(1.0)),
            by_coefficient(lambda own: own.reach),
        )
        kept, free = by_coefficient(lambda own: own.kept), by_coefficient(lambda own: own.free)
        known, rows = by_coefficient(lambda own: ~own.aliased) & ~dropped, shared.main.rows > 0

        def work(members: np.ndarray) -> None:
            own_rows, own_free, own_known = rows, free, known
            if empty:
                levels, sides = empty[0], empty[1][members]
                own_rows, own_free = abs(sides) @ levels.rows == 0, free & ~levels.held(sides)
                own_known = known & (levels.limits(sides) == 0)
            block, nobs, valid = self.pose(members, own_rows)
            chunk = Chunk(
                *(self.model_of(members), block.with_designs(shared.designs), ones),
                *(
                    with_nuisance(self.model, own_free, bool(rows.any())),
                    reach,
                    kept,
                    nobs[..., None],
                ),
            )
            self.solve(members, chunk, plan, fits, own_known, to_coef, own_free.sum(axis=-1))
            fits.status[members[~valid]] = Status.INVALID

        chunks.each(chunks.split(members, len(rows), len(known), total=len(self.names)), work)

    def _edges(self, members: np.ndarray) -> np.ndarray:
        """By cell: the sign of an infinite predictor that would fit it, or 0, or `UNUSED`."""
        block, _, _ = self.pose(members, None)
        ends = zip(self.model.family.means, limits_of(self.model), strict=True)
        edges = sum((block.y == mean) * np.int8(np.sign(eta) * np.isinf(eta)) for mean, eta in ends)
        return np.where(block.weights > 0, edges, np.int8(UNUSED))

    def fit_separated(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        """Responses that are zero in the same rows separate alike, and share one diagnosis."""
        pending, model = fits.pending, self.model
        if not len(pending) or model.family.joint or model.method != "ml":
            return
        edges = np.vstack([*map(self._edges, chunks.split(pending, *self.data.X.shape))])
        edges = edges[: len(pending)]
        if len(pending) > _WORTH_A_PROGRAM and not model.bounded:
            self._fit_empty_levels(pending, edges, fits, dropped, plan)
        complete = (edges != UNUSED).all(axis=1)
        order = np.argsort(-abs(edges).sum(axis=1), kind="stable")  # the most separated first
        for i in with_progress(order, len(order), " hard models"):
            if fits.status[pending[i]] != PENDING:
                continue
            fitted = self.fit_alone(pending[i], fits, dropped, Route.CAREFUL)
            if complete[i] and fitted.status == Status.SEPARATED:
                alike, rows = complete & (fits.status[pending] == PENDING), fitted.separated
                alike[alike] = (edges[alike][:, rows] == edges[i, rows]).all(axis=1)
                if alike.sum() >= _WORTH_A_CHUNK:
                    self._fit_chunks(
                        pending[alike], self._share(dropped, ~rows), fits, dropped, plan
                    )
                    fits.separate_like(pending[alike], fitted)
                    fits.forget_failures()

    def _fit_empty_levels(
        self, members: np.ndarray, edges: np.ndarray, fits: Fits, dropped: np.ndarray, plan: Plan
    ) -> None:
        levels = Levels.of(self.data, (shared := self._share(dropped)).main)
        sides = np.zeros((len(self.names), len(levels.rows)))
        sides[members] = levels.sides(edges)
        members = np.flatnonzero(sides.any(axis=1))
        gaps = (edges == UNUSED).any(axis=1).sum()  # such models share no diagnosis
        if len(members) and len(np.unique(sides[members], axis=0)) + gaps > _WORTH_A_PROGRAM:
            self._fit_chunks(members, shared, fits, dropped, plan, (levels, sides))
            fits.separate(members, levels.limits(sides[members]), abs(sides[members]).sum(axis=1))
            fits.forget_failures()


def _used(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The cells with nothing missing and some weight."""
    used = np.ones(values["y"].shape, bool)
    for name, array in values.items():
        used &= ~np.isnan(array) & ((array != 0) if name in ("weights", "trials") else True)
    return used
