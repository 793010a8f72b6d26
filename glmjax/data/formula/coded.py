"""A formula's design with its factors kept as codes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from glmjax.data.formula.design import Block, fill
from glmjax.data.formula.factors import ID_REMEDY, Values
from glmjax.data.ledger import Ledger
from glmjax.data.memory import check_width
from glmjax.data.split import Split, is_worth_splitting

_FEWEST_CELLS = 5


def fill_compactly(blocks: Sequence[Block], values: Mapping[str, Values], rows: Ledger) -> Any:
    """The design as a `Split` if that saves much, and otherwise as an array."""
    widths = np.array([block.width for block in blocks])
    cells = np.array([_cells(block, values) for block in blocks])
    coded, n, p = cells >= _FEWEST_CELLS, len(rows), int(widths.sum())
    in_a_row = np.where(coded, widths / np.maximum(cells, 1), widths).sum()
    if not is_worth_splitting(n, p, n * in_a_row):
        return fill(blocks, values, rows)
    widest = max(blocks, key=lambda block: block.width)
    check_width(p, f"`{widest.term.name}` gives {widest.width:,} of the columns. {ID_REMEDY}")

    starts = np.cumsum(widths) - widths
    entries = [
        (np.where(columns < 0, start, start + columns), np.where(columns < 0, 0, value))
        for block, start in itertools.compress(zip(blocks, starts.tolist(), strict=True), coded)
        for columns, value in _entries(block, values, n)
    ]
    indices, data = (np.column_stack(part).ravel() for part in zip(*entries, strict=True))
    starts = np.arange(0, len(data) + 1, len(entries), dtype=np.int32 if len(data) < 2**31 else int)
    sparse = scipy.sparse.csr_array((data, indices, starts), (n, p))
    if not np.isfinite(data).all():
        return fill(blocks, values, rows)  # which names the product that overflows
    if not widths[~coded].any():
        return Split.of(sparse)
    dense = fill(list(itertools.compress(blocks, ~coded)), values, rows)
    return Split(dense, np.flatnonzero(np.repeat(~coded, widths)), sparse)


def _cells(block: Block, values: Mapping[str, Values]) -> int:
    """How many combinations of levels the block has indicators for; 0 under other contrasts."""
    codings = [
        coding for name, coding in block.codings.items() if not isinstance(values[name], list)
    ]
    indicators = all(isinstance(source, int) for coding in codings for source in coding.values())
    return math.prod(map(len, codings)) * (indicators and block.width > 0)


def _entries(
    block: Block, values: Mapping[str, Values], n: int
) -> Iterator[tuple[np.ndarray, Any]]:
    """For each product of the block's numbers, every row's column (negative for none) and value."""
    cell, stride, numbers = np.zeros(n, np.int32), 1, []
    for name, coding in block.codings.items():
        own = values[name]
        if isinstance(own, list):
            numbers.append([(stride * k, own[source]) for k, source in enumerate(coding.values())])
        else:
            sources: Any = list(coding.values())
            steps = np.full(max(own.max(), *sources) + 1, -block.width, np.int32)
            steps[sources] = stride * np.arange(len(sources))
            cell += steps[own]
        stride *= len(coding)
    for parts in itertools.product(*numbers):
        value = math.prod((part for _, part in parts), start=np.float64(block.term.scale))
        yield cell + sum(shift for shift, _ in parts), value
