"""The careful fit, for the data on which the quick one gives up.

It finds the rank and a well-conditioned basis, sets separated rows aside, finds a feasible start,
and runs the solver within the link's limits.
"""

from functools import partial
from typing import Any

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.block import Block, Mark
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.rowwise import by_row
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import State, initial, max_inflation
from glmjax.core.sweep import Trial
from glmjax.diagnosis.limits import find_limit
from glmjax.diagnosis.separation import Separation, set_aside
from glmjax.diagnosis.task import Task, joined, prepare, rebase, spans_of
from glmjax.errors import InputError
from glmjax.fitting.firth import reduce_bias
from glmjax.fitting.maxima import climb, highest
from glmjax.fitting.quick import bearable_inflation, is_compact, quickly
from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.control import Array, namespace, repeat, when
from glmjax.steps.boundary import make_feasible, maximize_within


def carefully(
    problem: Problem,
    best: Array = None,
    *,
    known_hard: bool = False,
    start: Array = None,
    fisher: Array = False,
) -> Solution:
    """`best` is where the quick fit gave up. `start` is the caller's, if no quick fit has tried it."""
    xp, model = namespace(problem.rows.first.y), problem.model
    problem = problem.map(lambda b: b.complete()._replace(marks=xp.zeros(len(b.y), xp.int8)))
    if xp is np and not problem.rows.fold(_is_finite, min):
        raise InputError("The design holds a value that is not finite.")
    task = prepare(problem)
    task = task._replace(settings=task.settings._replace(fisher=fisher))
    if start is not None and model.method != "ml":
        task = _from(task, start)
    nothing = Separation(task, 0 * task.coef, 0 * task.coef)
    if xp is np and model.method == "ml":
        unsearched = model.family.joint and best is None
        if unsearched or not (known_hard or task.span.is_plain):  # that may have been the trouble
            state = quickly(task.problem, kept=task.span.kept)
            if state.converged:
                return _solution(task, nothing, state, Failure.NONE)
            best = state.params
        if model.family.joint:
            found = find_limit(task, best, partial(climb, task.problem), _climb)
            return found._replace(bases=tuple(own and own.basis for own in task.spans))
    if model.method != "ml" or not model.may_separate:
        return _finish(task, nothing)
    found = _finish(task, set_aside(task, problem))
    if xp is np and found.failure == Failure.NO_MAXIMUM and is_compact(problem):
        return _finish(task, set_aside(task, problem, nominate=False))
    return found


def _from(task: Task, start: Array) -> Task:
    """At the caller's coefficients, if they fit better than the constant does."""
    xp, p = namespace(task.params), len(task.coef)
    coef = xp.linalg.lstsq(task.span.basis.matrix, xp.full(p, start, task.params.dtype))[0]
    points = xp.concatenate([coef * task.span.kept, task.params[p:]]), task.params
    given, constant = (task.problem.sweep(Trial(at, False, 0.0)).objective for at in points)
    return task._replace(params=xp.where(given > constant, *points))


def _is_finite(block: Block) -> bool:
    return all(np.isfinite(own.times(np.zeros(own.width))).all() for own in block.designs if own)


def _finish(whole: Task, separation: Separation) -> Solution:
    task, feasible, model = separation.task, np.True_, whole.problem.model
    if model.bounded:
        task, feasible = make_feasible(task)

    def maximum(_: Any) -> tuple[State, Any]:
        rows = task.problem.rows
        if model.method != "ml":
            return reduce_bias(task.problem, task.params, task.settings, whole.span.kept), rows
        if not model.bounded:
            return _climb(task), rows
        state, rows, touches = maximize_within(task)
        return when(
            ~touches, lambda near: _climb(task._replace(params=near.params), near), state
        ), rows

    state, rows = when(feasible, maximum, (initial(task.params, task.settings), task.problem.rows))
    failure = namespace(state.params).where(
        feasible, Solution.of(state).failure, Failure.INFEASIBLE
    )
    task = task._replace(problem=task.problem._replace(rows=rows))
    found = _solution(whole, separation._replace(task=task), state, failure.astype(np.int32))
    if not model.bounded:
        return found
    return found._replace(touches=rows.fold(lambda b: (b.marks == Mark.ON_BOUNDARY).sum()) > 0)


def _solution(whole: Task, separation: Separation, state: State, failure: Array) -> Solution:
    xp, rest = namespace(state.params), separation.task
    separates = xp.any(separation.direction != 0)
    return Solution(
        *(state.params, state.covariance, state.sweeps, failure),
        basis=rest.span.basis,
        kept=rest.span.kept,
        aliased=~whole.span.kept,
        diverging=separates & rest.span.dependent & whole.span.kept,
        signs=separation.signs,
        null=xp.where(whole.span.kept, rest.span.null, whole.span.null),
        direction=separation.direction,
        separates=separates,
        touches=separates & False,
        marks=rest.problem.rows.map(lambda block: block.marks),
        bases=tuple(own and own.basis for own in rest.spans) * whole.problem.model.family.joint,
    )


def _climb(task: Task, earlier: State | None = None) -> State:
    """An interior maximum. If the working weights spoil the conditioning, the columns are made
    orthonormal under them and the solver goes on."""
    xp, problem, kept = namespace(task.params), task.problem, task.span.kept
    family, p, k = problem.model.family, len(kept), len(task.params)
    identity = xp.eye(k, dtype=task.params.dtype) if xp is not np else None
    limit = max(max_inflation(task.params), bearable_inflation(problem))

    def whitened(params: Array) -> tuple[Any, Array, Array]:
        """Each formula's basis, the change of all parameters that they make, and its reach."""

        def weights_of(block: Block, formula: int) -> Array:
            predictors = family.predictors(block, params)
            weights = block.weights * by_row(_weights, problem.model, block.y, *predictors)[formula]
            return xp.where(block.weights > 0, weights, 0)

        top = problem.rows.fold(lambda block: weights_of(block, 0).max(), max)
        spans = spans_of(problem, lambda *where: weights_of(*where) / top, task.spans[0].kept)
        span = joined(family, spans)
        usable, eye = xp.all(span.kept == kept), xp.eye(k, dtype=params.dtype)
        moves = xp.where(usable, span.basis.matrix + xp.diag(~kept), eye[:p, :p])
        reach = abs(task.settings.reach[:, None] * moves).max(axis=0)
        bases = [own and own.basis for own in spans] if family.joint else [Basis.of(moves)]
        moves = xp.concatenate([xp.pad(moves, ((0, k - p), (0, 0))), eye[:, p:]], axis=1)
        return (bases if xp is not np or usable else None), moves, reach

    def attempt(last: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        count, state, _ = last
        as_it_is = (
            (None, None, None)
            if xp is np
            else ([Basis.of(identity[:p, :p])], identity, task.settings.reach)
        )
        bases, moves, reach = when(count > 0, lambda _: whitened(state.params), as_it_is)
        if bases is None:
            new = highest(
                problem,
                state.params,
                task.settings,
                task.params if family.restarts and not family.joint else None,
            )
            inflation = (new.covariance.diagonal() * new.information.diagonal()).max()
        else:
            start = xp.linalg.solve(moves, state.params)
            settings = task.settings._replace(reach=reach)
            new = highest(problem.map(lambda block: rebase(block, bases)), start, settings)
            inflation = (new.covariance.diagonal() * new.information.diagonal()).max()
            new = new._replace(
                params=moves @ new.params, covariance=moves @ new.covariance @ moves.T
            )
        return count + 1, new._replace(sweeps=new.sweeps + state.sweeps), ~(inflation <= limit)

    first = initial(task.params, task.settings) if earlier is None else earlier
    return repeat(lambda last: last[2] & (last[0] < 4), attempt, (0, first, np.True_))[1]


def _weights(model: Model, y: Array, eta: Array, *further: Array) -> list[Array]:
    """Each row's curvature in each predictor, summed over one that is a vector."""

    def loglik(eta: Array, *further: Array) -> Array:
        return model.at(further).loglik(eta, y)

    main = model.at(further).terms(eta, y, True).curvature
    others = range(1, 1 + len(further) * (model.family.joint and not model.family.categorical))
    return [
        main.trace() if main.ndim > 1 else main,
        *(abs(partial_slope(partial_slope(loglik, k), k)(eta, *further)) for k in others),
    ]
