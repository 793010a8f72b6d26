"""`gj.fit` with a penalty, bounds or an optax solver."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core import lasso
from glmjax.core.careful import Failure, Solution
from glmjax.core.control import Array, when
from glmjax.core.descent import descend
from glmjax.core.design import Matrix
from glmjax.core.device import Device
from glmjax.core.implicit import root
from glmjax.core.linalg import moments
from glmjax.core.model import Anchor
from glmjax.core.penalty import Penalty, Prices, Scales, unit_prices
from glmjax.core.solver import PATIENT_SWEEPS, Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, complete, sweep


class _Setup(NamedTuple):
    problem: Problem
    scales: Scales
    prices: Prices
    anchor: Anchor


def solve(
    problem: Problem, penalty: Penalty | None, bounds: Any, optimizer: Any, start: Array
) -> Solution:
    """The maximum, whose parameters can be differentiated in every argument but `start`."""
    setup = _set_up(complete(problem), penalty or Penalty(0.0), bounds or (None, None))
    state, tau = _maximize(lax.stop_gradient(setup), optimizer, lax.stop_gradient(start))
    prices, known = setup.prices, state.params
    free = ((known != 0) | (prices.l1 == 0)) & (known > prices.lower) & (known < prices.upper)
    held = jnp.where(
        known <= prices.lower, prices.lower, jnp.where(known >= prices.upper, prices.upper, 0)
    )
    smooth = _relaxed(setup, tau)._replace(design=Matrix(problem.design.columns.T))

    def conditions(params: Array) -> Array:
        score = sweep(smooth, Trial(params, False, 0.0), with_information=False).score
        return jnp.where(
            free, score - prices.pull(params) - prices.l1 * jnp.sign(known), params - held
        )

    failure = jnp.where(state.converged, Failure.NONE, Failure.NO_MAXIMUM)
    return Solution(root(conditions, known), None, state.sweeps, failure)


def _set_up(problem: Problem, penalty: Penalty, bounds: tuple[Array, Array]) -> _Setup:
    columns, weights = problem.design.columns, problem.weights
    mean = columns @ weights / weights.sum()
    variance = (columns - mean[:, None]) ** 2 @ weights / weights.sum()
    scales = Scales(
        mean, jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    )
    lower, upper = (
        jnp.full_like(mean, far if b is None else b)
        for b, far in zip(bounds, (-jnp.inf, jnp.inf), strict=True)
    )
    prices = unit_prices(
        penalty, (lower, upper), scales, weights.sum(), problem.model.family.n_extra
    )
    anchor = problem.model.anchor(*moments(*lax.stop_gradient((problem.y, weights))))
    return _Setup(
        problem,
        scales,
        prices.times(jnp.asarray(penalty.strength, mean.dtype)),
        lax.stop_gradient(anchor),
    )


def _relaxed(setup: _Setup, tau: Array) -> Problem:
    problem, _, _, anchor = setup
    if not problem.model.bounded:
        return problem
    return problem._replace(
        y=lasso.relaxed(problem.model, problem.y, anchor.limits, anchor.mu, tau)
    )


def _maximize(setup: _Setup, optimizer: Any, start: Array) -> tuple[State, Array]:
    """The solver's last state, and how far the responses had to be moved off the link's limits."""
    problem, scales, prices, anchor = setup
    level = scales.ones * (anchor.eta - moments(problem.offset, problem.weights)[0])
    start = prices.snap(
        jnp.concatenate([level if start is None else 0 * level + start, anchor.extra])
    )
    zero = jnp.zeros((), start.dtype)
    if optimizer is not None:
        return descend(
            optimizer,
            problem._replace(design=Matrix(problem.design.columns.T)),
            start,
            scales,
            prices,
        ), zero

    def stage(start: Array, tau: Array, quick: bool) -> State:
        def sums_at(trial: Trial) -> Sums:
            sums = Device().sweep(_relaxed(setup, tau), trial)
            return sums._replace(information=lasso.Explicit.of(sums.information, prices))

        settings = Settings(None, scales.reach, quick=quick, max_sweeps=PATIENT_SWEEPS // 4)
        return lasso.maximize(problem.model, sums_at, start, settings, prices)

    def follow_barrier(failed: tuple[State, Array]) -> tuple[State, Array]:
        taus = lasso.relaxations(start)
        first = failed[0]._replace(params=start)
        return jax.lax.scan(lambda last, tau: (stage(last.params, tau, False), None), first, taus)[
            0
        ], taus[-1]

    state = stage(start, zero, True)
    return (
        when(~state.converged, follow_barrier, (state, zero))
        if problem.model.bounded
        else (state, zero)
    )
