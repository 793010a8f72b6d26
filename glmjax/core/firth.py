"""Firth's mean bias reduction and the Jeffreys penalty.

Both add to each row's score its leverage times a derivative of the link. With the leverages held
fixed that is an ordinary penalised likelihood, so the solver maximises it, the leverages are
renewed, and so on to a fixed point. For the Jeffreys penalty each round raises the objective.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.control import Array, epsilon, namespace, repeat
from glmjax.core.engine import Engine, row_terms
from glmjax.core.linalg import masked_inverse
from glmjax.core.solver import Phase, Settings, State, initial
from glmjax.core.sweep import Problem, Trial

_ROUNDS = 1000


class _Round(NamedTuple):
    state: State
    leverage: Array
    dispersion: Array
    moved: Array
    unfinished: Array
    count: Array


def leverages(
    engine: Engine, problem: Problem, params: Array, inverse: Array, df_resid: Array
) -> tuple[Array, Array]:
    """The values of `Problem.leverage` at `params`, and the dispersion that they include."""
    xp, p = namespace(params), len(inverse)
    model, used = problem.model, problem.weights > 0
    eta = problem.predictor(params[:p])
    _, score, weight = engine.by_row(row_terms, model.with_extra(params[p:]), eta, problem.y)
    dispersion = xp.ones((), eta.dtype)
    if model.family.estimates_dispersion:
        pearson = xp.where(used, problem.weights * score**2 / xp.where(weight > 0, weight, 1), 0)
        dispersion = pearson.sum() / xp.maximum(df_resid, 1).astype(eta.dtype)
    return xp.where(used, weight * problem.design.quadratic(inverse), 0) * dispersion, dispersion


def reduce_bias(
    engine: Engine,
    problem: Problem,
    start: Array,
    settings: Settings,
    kept: Array,
    nobs: Array,
    warm: bool = False,
) -> State:
    """The adjusted estimate. The penalty covers all `kept` columns, free to move or not.

    The first round spreads the leverage evenly, unless the start is `warm`. Such a start may put
    rows so far out that the penalty overflows with any leverage but their own.
    """
    xp, eps, p = namespace(start), epsilon(start), len(kept)

    def renew(params: Array, information: Array) -> tuple[Array, Array]:
        inverse = masked_inverse(information[:p, :p], kept)
        return leverages(engine, problem, params, inverse, nobs - kept.sum())

    def improve(last: _Round) -> _Round:
        inner = settings._replace(slack=0.1 * last.dispersion, max_sweeps=60)
        state = engine.maximize(problem._replace(leverage=last.leverage), last.state.params, inner)
        leverage, dispersion = renew(state.params, state.information)
        change, params = state.params - last.state.params, state.params
        moved = xp.sqrt(abs(change @ state.information @ change) / dispersion)  # in standard errors
        rate = xp.where(last.count > 1, moved / last.moved, 1)
        rounding = 100 * eps * xp.sqrt(params @ state.information @ params / dispersion)
        close = (moved * rate <= eps**0.57 * (1 - rate)) | ~(moved > rounding)
        settled = close & (state.size < eps**0.25)
        unfinished = state.converged & ~(settled & (last.count > 0))
        state = state._replace(sweeps=state.sweeps + last.state.sweeps)
        return _Round(state, leverage, dispersion, moved, unfinished, last.count + 1)

    one = xp.ones((), start.dtype)
    if warm:
        leverage, dispersion = renew(
            start, engine.sweep(problem, Trial(start, True, 0.0)).information
        )
    else:
        share = kept.sum() / problem.weights.sum() * (not problem.model.family.estimates_dispersion)
        leverage, dispersion = xp.full_like(problem.y, share), one
    first = _Round(initial(start, settings), leverage, dispersion, one, np.True_, np.int32(0))
    last = repeat(lambda round: round.unfinished & (round.count < _ROUNDS), improve, first)
    return last.state._replace(phase=xp.where(last.unfinished, Phase.STUCK, last.state.phase))
