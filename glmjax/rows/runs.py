"""Rows whose designs are held as `X'`: all together, or a run at a time on every core."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from glmjax.core.block import Block
from glmjax.core.rows import Rows, add
from glmjax.designs.traced import Columns
from glmjax.numerics.threads import in_parallel, one_blas_thread

T = TypeVar("T")
RUN = 8192


def as_columns(block: Block) -> Block:
    """A design that is stored by column is not copied."""

    def of(design: Any) -> Columns:
        values = design.take(slice(None)).T
        by_column = values.strides[1] == values.itemsize
        return Columns(values if by_column else np.ascontiguousarray(values))

    return block.with_designs(own and of(own) for own in block.designs)


def _run(block: Block, first: int) -> Block:
    rows = slice(first, first + RUN)
    designs = (own and Columns(own.take(rows).T) for own in block.designs)
    return block.map_vectors(lambda values: values[rows]).with_designs(designs)


@dataclass(frozen=True, eq=False)
class Runs:
    """Nothing is kept by row between folds, so the `rows` may be a stream."""

    rows: Rows

    @cached_property
    def first(self) -> Block:
        return _run(self.rows.first, 0)

    def __len__(self) -> int:
        return len(self.rows)

    def sample(self, width: int) -> "Runs | None":
        return Runs(few) if (few := self.rows.sample(width)) else None

    @one_blas_thread
    def fold(self, f: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        def of_block(block: Block) -> T:
            firsts = range(0, len(block.y), RUN)
            return reduce(merge, in_parallel(lambda first: f(_run(block, first)), firsts))

        return self.rows.fold(of_block, merge)
