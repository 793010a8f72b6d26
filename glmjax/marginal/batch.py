"""The marginal likelihoods of many models with the same random effects, as one program."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from glmjax.core.block import Block
from glmjax.core.rows import Whole
from glmjax.designs.effects import Effects
from glmjax.designs.grouping import Grouping
from glmjax.fitting.batch import Chunk, each_member
from glmjax.fitting.chunks import padded
from glmjax.marginal.stages import staged
from glmjax.marginal.start import hierarchy_of
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import round_up, sizes


class Peaks(NamedTuple):
    """By model."""

    params: Array
    covariance: Array  # at unit dispersion
    dispersion: Array
    loglik: Array
    factor: Array
    satterthwaite: Array  # for a linear model, as in `Summit`
    converged: Array  # to a maximum that needs no diagnosis


def solve(
    chunk: Chunk,
    effects: Effects,
    entries: Sequence[tuple[int, int]],
    restricted: bool,
    points: int | None,
) -> Peaks:
    """The chunk starts from its ordinary fits, and has any trials in place of its leverages."""
    chunk = padded(chunk)
    rows = chunk.block.y.shape[-1]
    tile = min(sizes().tile_cells // (8 * rows) or 1, 16)
    static = {"entries": tuple(entries), "restricted": restricted, "points": points}
    return _solve(chunk, _padded(effects, rows), tile=1 << tile.bit_length() - 1, **static)


def _padded(effects: Effects, rows: int) -> Effects:
    """With rows and levels up to usual numbers. A level without rows changes no likelihood."""

    def widened(grouping: Grouping, items: int) -> Grouping:
        return Grouping(
            np.pad(grouping.codes, (0, items - len(grouping.codes))), round_up(grouping.count)
        )

    groupings = [widened(own, rows) for own in effects.groupings]
    parents = [
        widened(own, items.count) for own, items in zip(effects.parents, groupings, strict=False)
    ]
    columns = np.pad(effects.columns, ((0, 0), (0, rows - effects.columns.shape[1])))
    return Effects(columns, groupings, effects.owners, parents)


@program
def _solve(
    chunk: Chunk,
    effects: Effects,
    entries: tuple[tuple[int, int], ...],
    restricted: bool,
    points: int | None,
    tile: int,
) -> Peaks:
    def of_member(member: Chunk) -> Peaks:
        model, start = member.model.with_limits(member.reach), member.start
        block: Block = jax.tree.map(lambda leaf: leaf.astype(start.dtype), member.block)
        rows, p = Whole(block._replace(leverage=None)), len(start)
        smooths = np.zeros((0, p)), np.full(p, restricted)
        own = model, rows, start, member.free, effects, entries, *smooths, block.leverage
        summit = staged(*hierarchy_of(*own), points)
        h, sound = summit.h, summit.found.converged & (summit.points > 0) & ~summit.flat.any()
        return Peaks(
            *(summit.params, summit.covariance, summit.dispersion + 0 * summit.loglik),
            *(summit.loglik, h.factor(summit.x), summit.satterthwaite if h.linear else None, sound),
        )

    return each_member(of_member, chunk, tile)
