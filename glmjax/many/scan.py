"""One base model, with each of many candidate columns added in turn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmjax.core.status import Status
from glmjax.data import Dataset, Encoder
from glmjax.data.cells import Cells
from glmjax.designs.traced import Augmented
from glmjax.estimation.estimate import estimate
from glmjax.estimation.posing import block_of
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.many.batch import PENDING, Batch, Fits, inherit_separation, with_nuisance

CANDIDATE = "candidate"


@dataclass(frozen=True, eq=False)
class Scan(Batch):
    candidates: Cells

    @cached_property
    def encoder(self) -> Encoder:
        return self.data.encoder.with_column(CANDIDATE)

    def dataset(self, member: int) -> Dataset:
        column, data = self.candidates.column(member), self.data
        frame = None if data.frame is None else data.frame.assign(**{CANDIDATE: column})
        main = data.encoder.columns[0]  # whose predictor the candidate joins
        last = (main or slice(None)).indices(data.X.shape[1])[1]
        data = replace(
            data, X=np.insert(data.X, last, column, axis=1), encoder=self.encoder, frame=frame
        )
        return data.take(~np.isnan(column)) if np.isnan(column).any() else data

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        data, model, p = self.data, self.model, len(dropped) - 1
        base = estimate(model, replace(data, X=data.X * ~dropped[:p]))
        rows = ~base.separated  # rows that the base model separates stay separated
        shared = chunks.share(data.X, dropped[:p], rows)
        block = block_of(data)
        if not rows.all():
            block = block._replace(weights=base.block.weights * rows)

        warm = base.status < Status.NOT_CONVERGED and not base.boundary.any()
        start = shared.nearest(base.finite_eta - base.block.offset if warm else 1.0)
        start = np.concatenate([start, [0], base.nuisance if warm else []])
        if warm and np.isinf(base.theta or 0):  # the solver cannot leave that point
            warm, start = False, np.append(shared.nearest(1.0), 0)
        plan = plan._replace(
            start="cold" if not warm else "stepped" if model.method == "ml" else "given"
        )
        free = with_nuisance(model, np.append(shared.free, not (dropped[p] or plan.score_test)))
        kept, known = np.append(shared.kept, True), np.append(~shared.aliased, True) & ~dropped
        to_coef = shared.to_coef
        if to_coef is not None:
            to_coef = np.block([[to_coef, np.zeros((p, 1))], [np.zeros(p), 1]])

        def work(members: np.ndarray) -> None:
            values, own, own_plan = self.candidates.columns(members), block, plan
            nobs, largest = data.nobs - base.counts @ ~rows, _largest(values)
            if np.isnan(largest).any():
                present = ~np.isnan(values)
                values = np.where(present, values, 0)
                own = block._replace(weights=present * (base.block.weights * rows))
                nobs, largest = present @ (base.counts * rows), _largest(values)
                largest[~present.any(axis=1)] = np.inf
            elif warm and not free[p] and model.method == "ml":
                own_plan = plan._replace(start="final")
            reach = np.column_stack([np.broadcast_to(shared.reach, (len(members), p)), largest])
            own = own._replace(design=Augmented(shared.design.columns, values))
            outcome = chunks.solve(
                Chunk(self.model, own, start, free, reach, kept, np.asarray(nobs)[..., None]),
                own_plan,
            )
            fits.record(members, model, outcome, nobs, known, to_coef)
            if not rows.all():  # without some of those rows, the separation may be another one
                gone = np.isnan(self.candidates.columns(members)[:, ~rows])
                simple = base.rank - base.kept.sum() == 1
                fits.status[members[gone.all(axis=1) if simple else gone.any(axis=1)]] = PENDING
            fits.status[members[np.isinf(largest)]] = Status.INVALID

        members = fits.pending
        chunks.each(chunks.split(members, len(data.y), p + 1), work)
        if not rows.all():
            inherit_separation(fits, members, base)


def _largest(values: np.ndarray) -> np.ndarray:
    """Each row's largest absolute value, or NaN if it has a missing one."""
    return np.maximum(values.max(axis=1), -values.min(axis=1).astype(float))
