"""Firth's mean bias reduction and the Jeffreys penalty.

Both add to each row's score its leverage times a derivative of the link. With the leverages held
fixed that is an ordinary penalised likelihood, so the solver maximises it, the leverages are
renewed, and so on to a fixed point. For the Jeffreys penalty each round raises the objective.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.rows import Problem, Rows
from glmjax.core.rowwise import by_row, working_terms
from glmjax.core.solver import Phase, Settings, State, initial
from glmjax.core.sweep import Trial
from glmjax.fitting.maxima import climb
from glmjax.numerics.control import Array, epsilon, namespace, repeat
from glmjax.numerics.linalg import masked_inverse

_ROUNDS = 1000


class _Round(NamedTuple):
    state: State
    rows: Rows  # with their leverages
    dispersion: Array
    moved: Array
    unfinished: Array
    count: Array


def with_leverages(
    problem: Problem, params: Array, inverse: Array, rank: Array
) -> tuple[Rows, Array]:
    """The rows with `Block.leverage` at `params`, and the dispersion that it includes."""
    xp, p, rows = namespace(params), len(inverse), problem.rows
    model, dispersion = problem.model.at(params[p:]), namespace(params).ones((), params.dtype)

    def terms(block: Block) -> tuple[Array, ...]:
        return by_row(working_terms, model, block.predictor(params[:p]), block.y)[1:]

    def pearson(block: Block) -> tuple[Array, Array]:
        (score, weight), used = terms(block), block.weights > 0
        squares = block.weights * score**2 / xp.where(weight > 0, weight, 1)
        return xp.where(used, squares, 0).sum(), used.sum()

    def with_leverage(block: Block) -> Block:
        leverage = terms(block)[1] * block.design.quadratic(inverse)
        return block._replace(leverage=xp.where(block.weights > 0, leverage, 0) * dispersion)

    if model.family.estimates_dispersion:
        total, count = rows.fold(pearson)
        df_resid = (count if problem.nobs is None else problem.nobs) - rank
        dispersion = total / xp.maximum(df_resid, 1).astype(params.dtype)
    return rows.map(with_leverage), dispersion


def reduce_bias(
    problem: Problem, start: Array, settings: Settings, kept: Array, warm: bool = False
) -> State:
    """The adjusted estimate. The penalty covers all `kept` columns, free to move or not.

    The first round spreads the leverage evenly, unless the start is `warm`. Such a start may put
    rows so far out that the penalty overflows with any leverage but their own.
    """
    xp, eps, p = namespace(start), epsilon(start), len(kept)

    def renew(params: Array, information: Array) -> tuple[Rows, Array]:
        inverse = masked_inverse(information[:p, :p], kept)
        return with_leverages(problem, params, inverse, kept.sum())

    def improve(last: _Round) -> _Round:
        inner = settings._replace(slack=0.1 * last.dispersion, max_sweeps=60)
        state = climb(problem._replace(rows=last.rows), last.state.params, inner)
        rows, dispersion = renew(state.params, state.information)
        change, params = state.params - last.state.params, state.params
        moved = xp.sqrt(abs(change @ state.information @ change) / dispersion)  # in standard errors
        rate = xp.where(last.count > 1, moved / last.moved, 1)
        rounding = 100 * eps * xp.sqrt(params @ state.information @ params / dispersion)
        close = (moved * rate <= eps**0.57 * (1 - rate)) | ~(moved > rounding)
        settled = close & (state.size < eps**0.25)
        unfinished = state.converged & ~(settled & (last.count > 0))
        state = state._replace(sweeps=state.sweeps + last.state.sweeps)
        return _Round(state, rows, dispersion, moved, unfinished, last.count + 1)

    one = xp.ones((), start.dtype)
    if warm:
        rows, dispersion = renew(start, problem.sweep(Trial(start, True, 0.0)).information)
    else:
        share = kept.sum() / problem.rows.fold(lambda block: block.weights.sum())
        share *= not problem.model.family.estimates_dispersion
        rows = problem.rows.map(lambda block: block._replace(leverage=xp.full_like(block.y, share)))
        dispersion = one
    first = _Round(initial(start, settings), rows, dispersion, one, np.True_, np.int32(0))
    last = repeat(lambda round: round.unfinished & (round.count < _ROUNDS), improve, first)
    return last.state._replace(phase=xp.where(last.unfinished, Phase.STUCK, last.state.phase))
