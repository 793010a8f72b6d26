"""The chance that a set's cases are these rows, given how many there are, and its derivatives.

It is their product of odds over an elementary symmetric polynomial in all the odds. Scaled to the
distribution of the number of cases, that polynomial's recursion cannot overflow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax

from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.threads import in_parallel

_CALL_CELLS = 2**17  # of the recursion's table, for the sets of one call
_SMALL_CELLS = 2**23  # in all, below which fewer programs are worth more padding
_RUN = 64  # rows of a set, whose tables are made again for the derivative and not kept
_SAFE_ROWS = 256  # for which one in 2 ** rows is far from underflow


def _log_chance(eta: Array, y: Array, real: Array, most: int) -> Array:
    """By set, from arrays by row and set. No set has more than `most` cases."""
    yes, no = real * jax.nn.sigmoid(eta), real * jax.nn.sigmoid(-eta) + (1 - real)

    def add_row(counts: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        return counts * row[1] + jnp.pad(counts[:-1], ((1, 0), (0, 0))) * row[0], None

    def add_run(counts: Array, rows: tuple[Array, Array]) -> tuple[Array, None]:
        return lax.scan(add_row, counts, rows)

    cases = jnp.arange(most + 1)[:, None]
    counts = (cases == 0) + 0 * eta[0]
    if len(eta) <= _RUN:
        counts, _ = add_run(counts, (yes, no))
    else:
        runs = tuple(own.reshape(-1, _RUN, eta.shape[1]) for own in (yes, no))
        counts, _ = lax.scan(jax.checkpoint(add_run), counts, runs)
    observed = (real * jax.nn.log_sigmoid((2 * y - 1) * eta)).sum(axis=0)
    return observed - jnp.log((counts * (cases == y.sum(axis=0))).sum(axis=0))


@program
def _derivatives(stacked: Array, most: int, order: int) -> tuple[Array, Array, Array]:
    """The log chance, its gradient, and that gradient's derivative of an order along a line."""
    eta, y, real, line = stacked

    def gradient(eta: Array) -> tuple[Array, Array]:
        value, pull = jax.vjp(lambda eta: _log_chance(eta, y, real, most), eta)
        return value, pull(jnp.ones_like(value))[0]

    def bend(eta: Array) -> tuple[Array, tuple[Array, Array]]:
        both, (_, change) = jax.jvp(gradient, (eta,), (line,))
        return change, both

    change, both = bend(eta) if order == 1 else jax.jvp(bend, (eta,), (line,), has_aux=True)[1:]
    return *both, change


class Derivatives(NamedTuple):
    loglik: np.ndarray  # by set
    score: np.ndarray  # by row
    changes: np.ndarray  # of that, by line and row


class _Bucket(NamedTuple):
    """Sets of about one size. In those that are mostly cases, the controls stand for them."""

    sets: np.ndarray
    rows: np.ndarray  # by place and set, and -1 past a set's end
    signs: np.ndarray
    most: int


class Sets:
    """Each has a case and a control."""

    def __init__(self, codes: np.ndarray, y: np.ndarray) -> None:
        self.y, self.count = y, codes.max(initial=-1) + 1
        sizes, cases = np.bincount(codes), np.bincount(codes, y)
        fewer, order = np.minimum(cases, sizes - cases), np.argsort(codes, kind="stable")
        heights = np.maximum(_power(4, sizes), 16)
        most = heights // 2
        if heights @ most > _SMALL_CELLS:
            heights = _power(2, sizes)
            heights -= heights // 4 * ((4 * sizes <= 3 * heights) & (heights <= _RUN))
            most = np.minimum(_power(4, fewer), heights // 2)
        self.buckets, starts = [], np.cumsum(sizes) - sizes
        for height, own in np.unique(np.c_[heights, most][sizes > 0], axis=0).tolist():
            sets = np.flatnonzero((heights == height) & (most == own) & (sizes > 0))
            places = np.arange(height)[:, None]
            rows = np.where(
                places < sizes[sets], order.take(starts[sets] + places, mode="clip"), -1
            )
            self.buckets.append(_Bucket(sets, rows, np.where(cases == fewer, 1.0, -1)[sets], own))

    def derivatives(self, eta: np.ndarray, lines: np.ndarray, order: int = 1) -> Derivatives:
        found = Derivatives(np.zeros(self.count), np.zeros(len(eta)), np.zeros(lines.shape))

        def work(task: tuple[_Bucket, np.ndarray, int, np.ndarray]) -> None:
            bucket, known, lanes, pairs = task
            line, at = divmod(np.resize(pairs, lanes), len(bucket.sets))
            rows, signs = bucket.rows[:, at], bucket.signs[at]
            stacked = np.concatenate([known[..., at], lines[line, rows][None]])
            loglik, score, change = _derivatives(stacked, most=bucket.most, order=order)
            place, lane = np.nonzero(rows[:, : len(pairs)] >= 0)
            rows, signs = rows[place, lane], signs[lane]
            found.loglik[bucket.sets[at]], found.score[rows] = loglik, signs * score[place, lane]
            found.changes[line[lane], rows] = signs ** (order - 1) * change[place, lane]

        list(in_parallel(work, [*self._tasks(eta, len(lines))]))
        return found

    def _tasks(self, eta: np.ndarray, lines: int) -> Iterator[tuple[_Bucket, Array, int, Array]]:
        """A set takes a lane for each line."""
        for bucket in self.buckets:
            real, count = bucket.rows >= 0, lines * len(bucket.sets)
            y = real * (0.5 + bucket.signs * (self.y[bucket.rows] - 0.5))
            known = np.array([_balanced(bucket.signs * eta[bucket.rows], y, real), y, real])
            lanes = max(_CALL_CELLS // (len(real) * (bucket.most + 3)), 1)
            for pairs in np.split(np.arange(count), range(lanes, count, lanes)):
                yield bucket, known, lanes, pairs


def _power(base: int, least: np.ndarray) -> np.ndarray:
    return base ** np.ceil(np.log2(np.maximum(least, 1)) / np.log2(base)).astype(int)


def _balanced(eta: np.ndarray, y: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Each set's predictors, moved together to where its number of cases is a likely one."""
    cases, ranked = y.sum(axis=0).astype(int), -np.sort(np.where(real, -eta, np.inf), axis=0)
    eta = real * (eta - np.take_along_axis(ranked, np.array([cases - 1, cases]), 0).mean(axis=0))
    for step in 16 / 2 ** np.arange(16) if len(eta) > _SAFE_ROWS else ():
        eta += step * np.sign(cases - (real * scipy.special.expit(eta)).sum(axis=0))
    return eta
