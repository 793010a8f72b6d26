"""Passes over a design: products with it, its rows' quadratic forms, and its sums by group.

BLAS would share each product of a tall, narrow design among its threads, which then spend most of
their time waiting for each other. So every core takes its own rows, in blocks too small to share.
"""

from collections.abc import Callable, Iterator

import numpy as np

from glmjax.host.design import Dense
from glmjax.host.runtime import in_parallel

_RUN_CELLS = 2**19
_UNSHARED = 2**17  # multiplications in one product
_NARROW = 64


def gram(design: Dense, weights: np.ndarray) -> np.ndarray:
    """`X' W X`, for weights that are not negative."""
    if design.width > _NARROW:
        return design.gram(weights)

    def of_run(run: slice) -> np.ndarray:
        blocks = _blocks(design.take(run) * np.sqrt(weights[run, None]))
        return (blocks.mT @ blocks).sum(axis=0)

    return np.sum(list(_by_run(of_run, design)), axis=0)


def times(design: Dense, coef: np.ndarray) -> np.ndarray:
    if design.width > _NARROW and len(design.X):
        return design.times(coef)
    return _by_row(lambda blocks: blocks @ coef, design)


def quadratic(design: Dense, matrix: np.ndarray) -> np.ndarray:
    """`x' M x` for each row `x`."""
    if design.width > _NARROW and len(design.X):
        return design.quadratic(matrix)
    return _by_row(lambda blocks: np.einsum("bij,bij->bi", blocks @ matrix, blocks), design)


def sum_by(design: Dense, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The sum of the rows times `values` within each group, of shape (groups, width)."""
    count = codes.max() + 1
    if count == 1:
        return design.project(values)[None]
    from scipy.sparse import csc_array

    total, size = np.zeros((count, design.width)), max(_RUN_CELLS // design.width, count)
    for first in range(0, len(codes), size):
        run = slice(first, first + size)
        starts = np.arange(len(codes[run]) + 1)
        members = csc_array((values[run], codes[run], starts), (count, len(starts) - 1))
        total += members @ design.take(run)
    return total


def _block_rows(width: int) -> int:
    return min(max(_UNSHARED // width**2, 1), 512)


def _by_run(f: Callable[[slice], np.ndarray], design: Dense) -> Iterator[np.ndarray]:
    block = _block_rows(design.width)
    size = block * max(_RUN_CELLS // (block * design.width), 1)
    return in_parallel(f, [slice(first, first + size) for first in range(0, len(design.X), size)])


def _by_row(f: Callable[[np.ndarray], np.ndarray], design: Dense) -> np.ndarray:
    """A number for each row, from a function of blocks."""
    parts = _by_run(lambda run: f(_blocks(design.take(run))).ravel(), design)
    return np.concatenate([np.empty(0), *parts])[: len(design.X)]


def _blocks(X: np.ndarray) -> np.ndarray:
    """Of shape (blocks, rows, width), with zero rows to fill the last."""
    size, width = _block_rows(X.shape[1]), X.shape[1]
    if len(X) % size:
        X = np.concatenate([X, np.zeros((-len(X) % size, width))])
    return X.reshape(-1, size, width)
