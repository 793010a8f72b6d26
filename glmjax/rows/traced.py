"""Rows on one device, under a trace, so that a fit can be jitted and vmapped."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.block import Run
from glmjax.core.model import Model
from glmjax.core.rows import Whole
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import sizes

T = TypeVar("T")


class Traced(Whole):
    leaves = ("first", "span")
    costly_information = True

    def __init__(
        self, first: Any, run_rows: int | None = None, span: tuple[Array, Array] | None = None
    ) -> None:
        """A sweep takes `run_rows` at a time, and counts only the rows in `span`."""
        self.first, self.run_rows, self.span = first, run_rows, span

    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        size = self.run_rows or sizes().block_rows(sum(d.width for d in self.first.designs if d))
        of_run = partial(sweep, model, trial=trial, with_information=with_information)
        return by_runs(of_run, self.first, min(size, len(self)), self.span)

    def sample(self, width: int) -> Self | None:
        count = sizes().sample_rows(len(self), width)
        plain = self.run_rows is None and self.span is None  # on one device, and all counted
        if not (plain and count and len(self) * width > sizes().padded_cells):
            return None
        return self.map(lambda block: block.sample(count))


def by_runs(
    f: Callable[[Any], T], rows: Any, size: int, span: tuple[Array, Array] | None = None
) -> T:
    """Add up `f` over runs of `size` rows, which keeps its temporaries in the cache.

    `rows` is a `Block` or has its `y`, `weights` and `subset`. Only the rows in `span` count.
    The span may be traced, so one compiled program serves every number of rows.
    """
    n = len(rows.y)
    if span is None:
        if n <= size:
            return f(rows)
        size = -(-n // -(-n // size))  # as many blocks, with the least overlap
    start, stop = span or (0, n)

    def block(index: Array) -> T:
        first = start + index * size
        shifted = jnp.minimum(first, n - size)  # the last block may overlap the one before
        piece, position = rows.subset(Run(shifted, size)), shifted + jnp.arange(size)
        if span is None and n % size == 0:
            return f(piece)
        weights = jnp.ones_like(piece.y) if piece.weights is None else piece.weights
        counted = (position >= first) & (position < stop)
        return f(piece._replace(weights=jnp.where(counted, weights, 0)))

    # Tracing the block once serves both for the shape of the sums and for the loop.
    block = jax.jit(block)
    zero = jax.tree.map(jnp.zeros_like, block.eval_shape(jnp.zeros((), int)))
    count = jnp.asarray((stop - start + size - 1) // size, int)
    return lax.fori_loop(
        jnp.zeros((), int), count, lambda i, sums: jax.tree.map(jnp.add, sums, block(i)), zero
    )
