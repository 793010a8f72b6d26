"""A dataset as the problem that `fit` takes."""

from functools import reduce
from typing import Any

import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.rows import Problem
from glmjax.data import Dataset, Encoder
from glmjax.designs.resident import Resident
from glmjax.designs.sparse import design_of
from glmjax.estimation.stream import Stream
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import sizes
from glmjax.rows.device import OnDevice
from glmjax.rows.memory import InMemory
from glmjax.rows.streamed import Streamed


def pose(
    model: Model, data: Dataset, penalty: Shrinkage | None = None, stream: Stream | None = None
) -> Problem:
    """With a `stream`, `data` is a sample of it."""
    if stream is None:
        return Problem(model, rows_of(data), penalty, data.nobs, data.dependence)
    rows = Streamed(stream.fold, stream.census.rows, block_of(data), block_of)
    return Problem(model, rows, penalty, stream.census.nobs, data.dependence)


def rows_of(data: Dataset) -> InMemory:
    """On an accelerator, a large dataset's rows are sent once and stay there while it lives."""
    if "_on_device" in vars(data):
        return vars(data)["_on_device"]
    block = block_of(data)
    if not sizes().resident_cells or data.X.size <= sizes().padded_cells:
        return InMemory(block)
    resident = block.with_designs(own and Resident.of(own) for own in block.designs)
    return vars(data).setdefault("_on_device", OnDevice(resident))


def block_of(data: Dataset) -> Block:
    """With proportions, and one weight for each row."""
    y = data.y if data.trials is None else data.y / data.trials
    weights = product(data.weights, data.freq_weights, data.trials)
    block = Block(None, y, weights, data.offset, counts=data.freq_weights)
    return block.with_designs(designs_of(data.encoder, data.X))


def designs_of(encoder: Encoder, X: Any) -> list[Any]:
    """Of each formula, from their columns side by side."""
    if len(encoder.columns) == 1:
        return [design_of(X)]
    return [at and design_of(X[:, at]) for at in encoder.columns]


def product(*factors: Array) -> Array:
    """Of the factors that are not None, or None if all are."""
    given = [factor for factor in factors if factor is not None]
    return reduce(np.multiply, given) if given else None
