"""The fit with a penalty, bounds or an optax optimiser."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.penalty import Prices, Scales
from glmjax.core.rows import Problem
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import PATIENT_SWEEPS, Settings, State
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.designs.traced import Matrix
from glmjax.fitting.implicit import root, row_major
from glmjax.fitting.path import ADMITTED_AT_ONCE, Tracker
from glmjax.fitting.pricing import Priced, price, relaxed
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array, namespace, when, without_gradient
from glmjax.steps import lasso
from glmjax.steps.descent import descend


def penalized(problem: Problem, start: Array, fisher: Array) -> Solution:
    """It has no covariance. Traced, it can be differentiated in everything but `start`."""
    assert problem.penalty is not None
    (penalty, _, optimizer), xp = problem.penalty, namespace(problem.rows.first.y)
    if xp is np and optimizer is None:
        return _along_a_path(Tracker(problem, fisher), penalty.strength, start)
    priced = price(problem)
    prices = priced.prices.times(xp.asarray(penalty.strength, priced.origin.dtype))
    origin = priced.origin
    if start is not None:
        start = priced.unreported(xp.full(len(priced.reach) - priced.baseline, start, origin.dtype))
        origin = prices.snap(xp.concatenate([start, origin[len(start) :]]))
    if xp is not np:
        return _traced(priced._replace(prices=prices, origin=origin), optimizer, fisher)
    block = priced.problem.rows.first
    block = block.with_designs(own and Matrix(own.take(slice(None))) for own in block.designs)
    state = _descend(
        priced.problem.model, block, origin, priced.scales, prices, optimizer=optimizer
    )
    return Solution(priced.reported(state[0]), None, state[1], Failure(not state[2]))


@program
def _descend(
    model: Model, block: Block, start: Array, scales: Scales, prices: Prices, optimizer: Any
) -> Any:
    state = descend(optimizer, model.with_limits(start), block, start, scales, prices)
    return state.params, state.sweeps, state.converged


def _along_a_path(tracker: Tracker, strength: float, start: np.ndarray | None) -> Solution:
    """With many columns, by way of a short path, which keeps the working set small."""
    if start is not None and (found := list(tracker.follow(np.array([strength]), start))):
        return Solution(found[0], None, tracker.sweeps)
    many = np.count_nonzero(tracker.prices.l1) > ADMITTED_AT_ONCE
    largest = tracker.largest_strength if many and strength else 0
    strengths = [largest * 0.7**k for k in range(1, 40) if largest * 0.7**k > strength] + [strength]
    fits = list(tracker.follow(np.array(strengths)))
    if len(fits) < len(strengths):
        return Solution(tracker.reported_origin, None, tracker.sweeps, Failure.NO_MAXIMUM)
    return Solution(fits[-1], None, tracker.sweeps)


def _traced(priced: Priced, optimizer: Any, fisher: Array) -> Solution:
    state, tau = _maximize(without_gradient(priced), optimizer, fisher)
    prices, known = priced.prices, state.params
    free = ((known != 0) | (prices.l1 == 0)) & (known > prices.lower) & (known < prices.upper)
    held = jnp.where(
        known <= prices.lower, prices.lower, jnp.where(known >= prices.upper, prices.upper, 0)
    )
    smooth = row_major(relaxed(priced.problem, priced.anchor, tau).rows.first)

    def conditions(params: Array) -> Array:
        score = sweep(priced.problem.model, smooth, Trial(params, False, 0.0), False).score
        pull = prices.pull(params) + prices.l1 * jnp.sign(known)
        return jnp.where(free, score - pull, params - held)

    return Solution.of(state)._replace(
        params=priced.reported(root(conditions, known)), covariance=None
    )


def _maximize(priced: Priced, optimizer: Any, fisher: Array) -> tuple[State, Array]:
    """The solver's last state, and how far the responses had to be moved off the link's limits."""
    problem, scales, prices, anchor, start, reach, _ = priced
    model, zero = problem.model, jnp.zeros((), start.dtype)
    if optimizer is not None:
        return descend(optimizer, model, row_major(problem.rows.first), start, scales, prices), zero

    def stage(start: Array, tau: Array, quick: bool) -> State:
        def sums_at(trial: Trial) -> Sums:
            sums = relaxed(problem, anchor, tau).sweep(trial)
            return sums._replace(information=lasso.Explicit.of(sums.information, prices))

        settings = Settings(None, reach, fisher, quick=quick, max_sweeps=PATIENT_SWEEPS // 4)
        return lasso.maximize(model, sums_at, start, settings, prices)

    def follow_barrier(failed: tuple[State, Array]) -> tuple[State, Array]:
        taus, first = lasso.relaxations(start), failed[0]._replace(params=start)
        state, _ = lax.scan(lambda last, tau: (stage(last.params, tau, False), None), first, taus)
        return state, taus[-1]

    state = stage(start, zero, True)
    return when(~state.converged, follow_barrier, (state, zero)) if model.bounded else (state, zero)
