"""Batches of models with several predictors. Each brings its own rows, padded to a common size."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from glmjax.core.block import Block
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.data.joint import JointEncoder
from glmjax.designs.traced import Columns
from glmjax.estimation.posing import block_of
from glmjax.families.categorical import Ordinal
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.numerics.sizes import power_of_two

if TYPE_CHECKING:
    from glmjax.many.batch import Batch, Fits

_WORTH_COMPILING = 200  # models


def fit_together(models: "Batch", fits: "Fits", dropped: np.ndarray, plan: Plan) -> None:
    family, encoder = models.model.family, cast(JointEncoder, models.encoder)
    models.encoder.dropped_columns(dropped)  # which refuses a part of a term
    by_capacity = defaultdict(list)
    for member in fits.pending:
        if _is_valid(family, data := models.dataset(member)):
            by_capacity[_capacity(len(data.y))].append(member)
        else:
            fits.status[member] = Status.INVALID

    def work(members: np.ndarray) -> None:
        datasets = [models.dataset(member) for member in members]
        blocks = [block_of(data).complete() for data in datasets]
        shared = all(data.X is datasets[0].X for data in datasets)
        capacity = _capacity(len(datasets[0].y))
        columns = _stack([data.X.T for data in datasets[: 1 if shared else None]], capacity, "edge")
        y, weights, offset = (
            _stack([getattr(own, name) for own in blocks], capacity, padding)
            for name, padding in (("y", "edge"), ("weights", "zero"), ("offset", "zero"))
        )
        padded = np.pad(columns, ((0, 0), (0, 1), (0, 0)), constant_values=1)
        low, high = (end[:, encoder.sources] for end in (padded.min(axis=2), padded.max(axis=2)))
        reach = np.broadcast_to(np.maximum(-low, high), (len(members), len(dropped)))
        kept = reach > 0  # a level that a group lacks has a column of zeros
        ones = np.where((low == high) & kept & ~dropped, 1 / low, 0)
        block = Block(None, y, weights, offset).with_designs(
            at and Columns((columns[0] if shared else columns)[..., at, :])
            for at in encoder.columns
        )
        outcome = chunks.solve(Chunk(models.model, block, ones, kept & ~dropped, reach, kept), plan)
        nobs = np.array([data.nobs for data in datasets])
        fits.record(members, models.model, outcome, nobs, kept & ~dropped)

    for capacity, members in by_capacity.items():
        if len(members) >= _WORTH_COMPILING:
            chunks.each(chunks.split(np.array(members), capacity, len(dropped)), work)


def _is_valid(family: Any, data: Dataset) -> bool:
    given = [values for values in (data.X, data.weights, data.offset) if values is not None]
    finite = all(np.isfinite(values.sum()) for values in given)
    weighty = data.weights is None or (data.weights > 0).all()
    valid = bool(len(data.y) and finite and weighty and family.admits(data.y).all())
    return valid and not (family.categorical and lacks_classes(family, data.y))


def lacks_classes(family: Any, y: np.ndarray) -> bool:
    """Whether there is one class only, or a gap among ordered ones, whose thresholds would meet."""
    present = np.unique(y)
    return len(present) < 2 or (isinstance(family, Ordinal) and np.ptp(present) >= len(present))


def _capacity(rows: int) -> int:
    step = max(power_of_two(rows) // 4, 32)
    return -(-rows // step) * step


def _stack(arrays: list[np.ndarray], capacity: int, padding: str) -> np.ndarray:
    stacked = np.zeros((len(arrays), *arrays[0].shape[:-1], capacity))
    for target, values in zip(stacked, arrays, strict=True):
        target[..., : values.shape[-1]] = values
        if padding == "edge":
            target[..., values.shape[-1] :] = values[..., -1:]
    return stacked
