"""The careful fit, for the data on which the quick one gives up.

It finds the rank and a well-conditioned basis, sets separated rows aside, finds a feasible start,
and runs the solver within the link's limits.
"""

from functools import partial
from typing import Any

import numpy as np

from glmjax.core.block import Block, Mark
from glmjax.core.rows import Problem, Rows
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import State, initial
from glmjax.core.sweep import Trial
from glmjax.diagnosis.limits import find_limit
from glmjax.diagnosis.recession import faces_of
from glmjax.diagnosis.separation import Separation, set_aside
from glmjax.diagnosis.task import Task, prepare
from glmjax.errors import InputError
from glmjax.fitting.firth import reduce_bias
from glmjax.fitting.interior import interior_maximum
from glmjax.fitting.maxima import climb
from glmjax.fitting.quick import is_compact, quickly
from glmjax.numerics.control import Array, namespace, when
from glmjax.steps.boundary import make_feasible, maximize_within


def carefully(
    problem: Problem,
    best: Array = None,
    *,
    known_hard: bool = False,
    start: Array = None,
    fisher: Array = False,
) -> Solution:
    """`best` is where the quick fit gave up. `start` is the caller's, if none has tried it."""
    xp = namespace(problem.rows.first.y)
    problem = problem.map(lambda b: b.complete()._replace(marks=xp.zeros(len(b.y), xp.int8)))
    if xp is np and not problem.rows.fold(_is_finite, min):
        raise InputError("The design holds a value that is not finite.")
    found = _diagnose(problem, best, known_hard, start, fisher)
    if xp is np and not found.failure and found.diverging.any():
        return found._replace(faces=faces_of(problem, found))
    return found


def _diagnose(
    problem: Problem, best: Array, known_hard: bool, start: Array, fisher: Array
) -> Solution:
    xp, model = namespace(problem.rows.first.y), problem.model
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
                return _solution(task, nothing, state)
            best = state.params
        if model.family.joint:
            found = find_limit(task, best, partial(climb, task.problem), interior_maximum)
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
    """The maximum on the rows that remain."""
    task, feasible, model = separation.task, np.True_, whole.problem.model
    if model.bounded:
        task, feasible = make_feasible(task)
    xp, rows = namespace(task.params), task.problem.rows

    def maximum(_: Any) -> tuple[State, Rows]:
        if model.method != "ml":
            return reduce_bias(task.problem, task.params, task.settings, whole.span.kept), rows
        if not model.bounded:
            return interior_maximum(task), rows
        state, marked, touches = maximize_within(task)
        return when(~touches, partial(interior_maximum, task), state), marked

    state, marked = when(feasible, maximum, (initial(task.params, task.settings), rows))
    rest = task._replace(problem=task.problem._replace(rows=marked))
    found = _solution(whole, separation._replace(task=rest), state)
    if not model.bounded:
        return found
    return found._replace(
        failure=xp.where(feasible, found.failure, np.int32(Failure.INFEASIBLE)),
        touches=marked.fold(lambda block: (block.marks == Mark.ON_BOUNDARY).sum()) > 0,
    )


def _solution(whole: Task, separation: Separation, state: State) -> Solution:
    xp, rest = namespace(state.params), separation.task
    separates = xp.any(separation.direction != 0)
    return Solution.of(state)._replace(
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
