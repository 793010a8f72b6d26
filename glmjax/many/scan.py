"""One base model, with each of many candidate columns added in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.status import Status
from glmjax.data import Dataset, Encoder
from glmjax.data.cells import Cells
from glmjax.data.split import side_by_side
from glmjax.designs.traced import Augmented
from glmjax.estimation.estimate import estimate
from glmjax.estimation.posing import block_of
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.chunks import SharedDesign
from glmjax.grouped.hierarchical import Hierarchical, Penalties
from glmjax.many.batch import Batch, with_nuisance
from glmjax.many.fits import PENDING, Fits
from glmjax.many.shared import Shared

CANDIDATE = "candidate"


@dataclass(frozen=True, eq=False)
class Scan(Batch):
    candidates: Cells

    @cached_property
    def encoder(self) -> Encoder:
        return self.data.encoder.with_column(CANDIDATE)

    @property
    def _place(self) -> int:
        """The candidate's column, which is the main formula's last."""
        return (self.data.encoder.columns[0] or slice(None)).indices(self.data.X.shape[1])[1]

    def dataset(self, member: int) -> Dataset:
        column, data = self.candidates.column(member), self.data
        frame = None if data.frame is None else data.frame.assign(**{CANDIDATE: column})
        X = side_by_side([data.X[:, : self._place], column[:, None], data.X[:, self._place :]])
        data = replace(data, X=X, encoder=self.encoder, frame=frame)
        if isinstance(data.dependence, Hierarchical):
            penalties = Penalties.of(self.encoder, self.model.family.nuisance)
            data = replace(data, dependence=replace(data.dependence, penalties=penalties))
        return data.take(~np.isnan(column)) if np.isnan(column).any() else data

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        data, model, family = self.data, self.model, self.model.family
        columns = self.encoder.dropped_columns(dropped)
        enters, columns = (
            not (columns[self._place] or plan.score_test),
            np.delete(columns, self._place),
        )
        base = estimate(model, replace(data, X=data.X * ~columns))
        rows = ~base.separated | family.joint  # rows that the base model separates stay separated
        shared, block = Shared.of(family, data, columns, rows), block_of(data)
        if not rows.all():
            block = block._replace(weights=base.block.weights * rows)

        def widened(f: Callable[[SharedDesign], np.ndarray], candidate: Any) -> np.ndarray:
            return shared.by_coefficient(
                lambda own: np.append(f(own), candidate) if own is shared.main else f(own)
            )

        # Further starts lie around the cold one, and the solver cannot leave an infinite theta.
        warm = base.status < Status.NOT_CONVERGED and not base.boundary.any() and not family.joint
        warm = warm and (plan.score_test or not family.restarts) and not np.isinf(base.theta or 0)
        eta = base.finite_eta - base.block.offset if warm else 1.0
        start = np.append(widened(lambda own: own.nearest(eta), 0), base.nuisance if warm else [])
        plan = plan._replace(
            start="cold" if not warm else "stepped" if model.method == "ml" else "given"
        )
        free = with_nuisance(model, widened(lambda own: own.free, enters))
        kept = widened(lambda own: own.kept, True)
        known, sizes = (
            widened(lambda own: ~own.aliased, True) & ~dropped,
            widened(lambda own: own.reach, np.nan),
        )
        if (to_coef := shared.to_coef) is not None:
            others, to_coef = to_coef, np.eye(len(sizes))
            to_coef[np.ix_(*[~np.isnan(sizes)] * 2)] = others

        def work(members: np.ndarray) -> None:
            values, own, own_plan = self.candidates.columns(members), block, plan
            nobs, largest = data.nobs - base.counts @ ~rows, _largest(values)
            if np.isnan(largest).any():
                present = ~np.isnan(values)
                values = np.where(present, values, 0)
                own = block._replace(weights=present * (base.block.weights * rows))
                nobs, largest = present @ (base.counts * rows), _largest(values)
                largest[~present.any(axis=1)] = np.inf
            elif warm and not enters and model.method == "ml":
                own_plan = plan._replace(start="final")
            reach = np.where(np.isnan(sizes), largest[:, None], sizes)
            own = own.with_designs(
                [Augmented(shared.main.design.columns, values), *shared.designs[1:]]
            )
            chunk = Chunk(model, own, start, free, reach, kept, np.asarray(nobs)[..., None])
            self.solve(members, chunk, own_plan, fits, known, to_coef)
            if not rows.all():  # without some of those rows, the separation may be another one
                gone = np.isnan(self.candidates.columns(members)[:, ~rows])
                simple = base.rank - base.kept.sum() == 1
                fits.status[members[gone.all(axis=1) if simple else gone.any(axis=1)]] = PENDING
            fits.status[members[np.isinf(largest)]] = Status.INVALID

        members = fits.pending
        chunks.each(chunks.split(members, len(data.y), len(dropped)), work)
        if not rows.all():
            fits.separate(
                members,
                np.append(np.where(base.diverging, base.coef, 0), 0),
                base.rank - base.kept.sum(),
            )


def _largest(values: np.ndarray) -> np.ndarray:
    """Each row's largest absolute value, or NaN if it has a missing one."""
    return np.maximum(values.max(axis=1), -values.min(axis=1).astype(float))
