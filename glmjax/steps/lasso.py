"""The step that a penalised or bounded fit proposes to the solver.

It maximises the quadratic model of the log-likelihood less the penalty, exactly, by an active-set
method. So zeros are exact, and correlated columns cost no more steps than independent ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from glmjax.core import solver
from glmjax.core.curvature import Curvature
from glmjax.core.model import Model
from glmjax.core.penalty import Prices
from glmjax.core.solver import Settings, State, Step
from glmjax.core.sweep import Sums, Trial
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select, when
from glmjax.numerics.linalg import masked_inverse

_LENGTHS = np.array([1, 0.5, 0.25, 0.1])


class Explicit(NamedTuple):
    matrix: Array

    @classmethod
    def of(cls, information: Array, prices: Prices) -> "Explicit":
        """A trace of ridge keeps it invertible, and changes only the path to the answer."""
        xp = namespace(information)
        ridge = prices.l2 + epsilon(information) ** 0.8 * abs(information.diagonal())
        return cls(information + xp.diag(ridge) + (0 if prices.matrix is None else prices.matrix))

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def __matmul__(self, vectors: Array) -> Array:
        return self.matrix @ vectors

    def solve(self, free: Array, values: Array) -> Array:
        return masked_inverse(self.matrix, free) @ jnp.where(free, values, 0)


def maximize(
    model: Model, sweep: Callable[[Trial], Sums], start: Array, settings: Settings, prices: Prices
) -> State:
    """`solver.maximize` with a penalty. The sweep's information must be a `Curvature`."""

    def penalized(trial: Trial) -> Sums:
        sums, params = sweep(trial), trial.params
        objective, score = sums.objective - prices.cost(params), sums.score - prices.pull(params)
        return sums._replace(objective=objective, score=score)

    def propose(params: Array, sums: Sums) -> Step:
        best = _best(sums.information, sums.score, params, prices)
        promise = sums.score @ (best - params) - prices.l1 @ (abs(best) - abs(params))
        return Step(best - params, promise, params.dtype.type(1))

    state = solver.maximize(model, penalized, start, settings, propose)
    return state._replace(params=prices.snap(state.params))


def relaxations(like: Array) -> Array:
    """How far to move responses off a link's limits, stage by stage, if a fit runs into them.

    That adds a log barrier to those rows, which the penalised step needs no knowledge of.
    """
    return namespace(like).asarray(
        10.0 ** -np.arange(1, -0.5 * np.log10(epsilon(like))), like.dtype
    )


class _Search(NamedTuple):
    x: Array
    slope: Array  # of the smooth part of the model, at x
    held: Array  # not to be freed until the others have settled
    settled: Array  # x is the best on its own face
    done: Array
    count: Array


def _best(curvature: Curvature, score: Array, params: Array, prices: Prices) -> Array:
    xp, (l1, _, _, lower, upper) = namespace(score), prices
    noise = epsilon(score) ** 0.75 * (l1 + abs(score) + abs(curvature.diagonal() * params))

    def examine(search: _Search) -> _Search:
        x, slope = search.x, search.slope
        rising, falling = slope - xp.where(x >= 0, l1, -l1), slope - xp.where(x > 0, l1, -l1)
        inside = ((x != 0) | (l1 == 0)) & (x > lower) & (x < upper)
        up = ~inside & ~search.held & (x < upper) & (rising > noise)
        down = ~inside & ~search.held & (x > lower) & (falling < -noise)
        # The piece on which the penalty is linear, and along which each free coordinate moves.
        positive = (x > 0) | ((x == 0) & up)
        low = xp.where(up, x, xp.where(positive & (l1 > 0), xp.maximum(lower, 0), lower))
        high = xp.where(down, x, xp.where(~positive & (l1 > 0), xp.minimum(upper, 0), upper))
        free, gain = inside | up | down, xp.where(down, falling, rising)
        finished = search.settled & ~xp.any(up | down)
        move = lambda search: _move(curvature, search, free, xp.where(free, gain, 0), low, high)  # noqa: E731
        return when(~finished, move, search._replace(done=xp.asarray(True)))

    x, no = prices.snap(params), xp.asarray(False)
    first = _Search(x, score, x < x, no, no, np.int32(0))
    return repeat(lambda s: ~s.done & (s.count < 10 * len(x) + 100), examine, first).x


def _move(
    curvature: Curvature, search: _Search, free: Array, gain: Array, low: Array, high: Array
) -> _Search:
    """Newton's step on the free coordinates, cut at the ends of their pieces.

    Clipping may fix many at once. Stopping at the first end always gains, so the search ends.
    """
    xp, x = namespace(gain), search.x
    step = curvature.solve(free, gain)
    if xp is np and ((x + step > low) & (x + step < high))[free].all():  # as most steps are
        return _Search(
            x + step, search.slope - curvature @ step, x < x, np.True_, np.False_, search.count + 1
        )
    end = xp.where(step > 0, high, low)
    room = xp.where(step == 0, xp.inf, (end - x) / xp.where(step == 0, 1, step))
    first = xp.minimum(room.min(), 1)
    lengths = xp.append(first, xp.asarray(_LENGTHS, x.dtype))
    points = xp.where(lengths >= room[:, None], end[:, None], x[:, None] + step[:, None] * lengths)
    changes = points - x[:, None]
    pushes = curvature @ changes
    best = xp.argmax(gain @ changes - (changes * pushes).sum(axis=0) / 2)
    settled = first == 1
    held = ~settled & (search.held | (room <= lengths[best]))
    moved = _Search(
        points[:, best],
        search.slope - pushes[:, best],
        held,
        settled,
        xp.asarray(False),
        search.count + 1,
    )
    failed = search._replace(x=x * xp.nan, done=xp.asarray(True))
    return select(xp.isfinite(step).all(), moved, failed)
