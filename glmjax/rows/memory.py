"""Rows in host memory, which go to the device a slab at a time from a pool of threads."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Whole
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.designs.traced import Columns, Flat
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import sizes
from glmjax.numerics.staging import stage
from glmjax.numerics.threads import in_parallel, on_device
from glmjax.rows.traced import Traced


class InMemory(Whole):
    costly_information = True

    @property
    def compact(self) -> bool:
        return any(own and own.compact for own in self.first.designs)

    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        run = sweep if self.compact else _by_slabs
        return run(model, self.first, trial, with_information)

    def sample(self, width: int) -> Self | None:
        n, slab = len(self), sizes().slab_rows(max(self.first.design.width, 1))
        # Two slabs need no program of their own. A sample of a compact design would miss levels.
        count = sizes().sample_rows(n, width, 2 * slab * (n >= 10 * slab))
        if not count or self.compact:
            return None
        return self.map(lambda block: block.sample(count))


def stage_rows(block: Block, rows: slice, capacity: int, run: int) -> tuple[np.ndarray, ...]:
    """The block's values by row, in order, with ones and zeros for those it leaves out."""
    given = (block.y, block.weights, block.offset, block.leverage)
    by_row = [d if v is None else v[rows] for v, d in zip(given, (None, 1, 0, None), strict=True)]
    by_row = [values for values in by_row if values is not None]
    return tuple(stage("rows", by_row, len(by_row), capacity, run))


@program
def _sweep_slab(model: Model, slab: Block, packed: Array, with_information: bool) -> Array:
    """Every argument and result costs microseconds, so the small ones travel together."""
    first, stop, fisher, margin = packed[:4]
    rows = Traced(slab, span=(first.astype(int), stop.astype(int)))
    trial = Trial(packed[4:], fisher > 0, margin)
    sums = rows.sweep(model.with_limits(packed), trial, with_information)
    return jnp.concatenate([jnp.ravel(part) for part in sums if part is not None])


def _by_slabs(model: Model, block: Block, trial: Trial, with_information: bool) -> Sums:
    """Every slab has one shape, so one compiled program serves any number of rows."""
    family, design, n = model.family, block.design, len(block.y)
    widths = [own and own.width for own in block.designs]
    size = sizes().slab_rows(sum(filter(None, widths)))
    direct = not (design.bases or family.joint) and design.X.flags.c_contiguous and n >= 2 * size
    padded = widths if direct else [_padded(p, n >= size, family.joint) for p in widths]
    size, run = (f(sum(filter(None, padded))) for f in (sizes().slab_rows, sizes().block_rows))
    stride = sizes().even_share(n, size, run)

    def slab_from(first: int) -> tuple[Block, tuple[int, int]]:
        stop = min(first + stride, n)
        if direct:  # a slab may overlap its neighbours, and so keeps its shape
            rows = slice(min(first, n - size), min(first + size, n))
            slab = block._replace(design=_in_place(design.X, rows), marks=None, counts=None)
            slab = slab.map_vectors(lambda values: values[rows])
        else:
            rows = slice(first, stop)
            vectors: Any = stage_rows(block, rows, size, run)
            slab = Block(None, *vectors).with_designs(
                own and Columns(stage(f"columns {j}", own.take(rows).T, padded[j], size, run))
                for j, own in enumerate(block.designs)
            )
        return slab, (first - rows.start, stop - rows.start)

    slabs = [partial(slab_from, first) for first in range(0, n, stride)]
    return sweep_padded(model, block, padded, slabs, trial, with_information)


def sweep_padded(
    model: Model,
    block: Block,
    padded: Sequence[Any],
    slabs: Sequence[Callable[[], tuple[Block, tuple[int, int]]]],
    trial: Trial,
    with_information: bool,
) -> Sums:
    """The block's sums, from functions that each give a slab and the span of its rows that count.

    The slabs' designs have the `padded` widths.
    """
    real = [own and np.arange(p) < own.width for own, p in zip(block.designs, padded, strict=True)]
    used = np.concatenate(model.family.runs(real, [True]))
    params = np.zeros(k := len(used))
    params[used] = trial.params

    def of_slab(number: int) -> np.ndarray:
        slab, span = slabs[number]()
        packed = np.concatenate([(*span, trial.fisher, trial.margin), params])
        with on_device(number):
            return _sweep_slab(model, slab, packed, with_information=with_information)

    total = reduce(np.add, in_parallel(of_slab, range(len(slabs))))
    information = total[k + 1 :][: k * k].reshape(k, k)[used][:, used] if with_information else None
    tension = None if model.dimensionless else total[-1]
    return Sums(total[0], total[1 : k + 1][used], information, tension)


def _in_place(X: np.ndarray, rows: slice) -> Flat:
    """The rows with eight more values around them, from an aligned address if there is room."""
    values, p = X.reshape(-1), X.shape[1]
    first, length = rows.start * p, (rows.stop - rows.start) * p + 8
    start = min(max(first - (X.ctypes.data // 8 + first) % 8, 0), len(values) - length)
    return Flat(values[start : start + length], np.int64(first - start), p)


def _padded(width: int | None, large: bool, joint: bool) -> Any:
    """Few widths for small problems, whose time goes to compiling; close ones for large. The work
    of several predictors grows too fast for much padding."""
    if width is None or (joint and large):
        return width
    step = 8 if large or joint else 32 if width <= 128 else 128
    return -(-max(width, 1) // step) * step
