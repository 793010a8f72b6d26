"""The careful fit, for the data on which the quick one gives up.

It finds the rank and a well-conditioned basis, sets separated rows aside, finds a feasible start,
follows a barrier to the boundary, and lets the solver finish in whatever directions remain.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from glmjax.core.basis import Basis, find_span
from glmjax.core.boundary import face, follow_barrier
from glmjax.core.control import Array, epsilon, namespace, repeat, select, when
from glmjax.core.engine import Engine, Task, prepare, row_terms
from glmjax.core.firth import reduce_bias
from glmjax.core.solver import Phase, max_inflation
from glmjax.core.start import make_feasible
from glmjax.core.sweep import Problem


class Failure(IntEnum):
    NONE = 0
    NO_MAXIMUM = 1
    INFEASIBLE = 2


class Solution(NamedTuple):
    """A maximum, or under separation the finite part of one. `None` stands for the ordinary."""

    params: Array  # coefficients on the basis, then the family's estimated parameters
    covariance: Array  # of those, at unit dispersion
    sweeps: Array
    failure: Array = Failure.NONE
    basis: Basis | None = None
    kept: Array = None  # the columns of the basis in use
    aliased: Array = None  # by term
    diverging: Array = None  # by term: infinite or undetermined
    null: Array = None  # columns: the changes of coefficient that no finite predictor notices
    direction: Array = None  # of recession
    separated: Array = None  # by row
    boundary: Array = None  # by row


class _Point(NamedTuple):
    params: Array
    covariance: Array
    sweeps: Array
    phase: Array


class _Aside(NamedTuple):
    task: Task  # without the separated rows
    separated: Array
    direction: Array
    certain: Array  # that no separation is left


def solve_carefully(engine: Engine, problem: Problem, fisher: Array, nobs: Array) -> Solution:
    """Fit a problem whose weights and offset are arrays and whose values are all finite."""
    xp, p = namespace(problem.y), problem.design.width
    task, feasible, pinned = make_feasible(prepare(engine, problem, xp.ones(p, bool), fisher))
    whole = task.span
    separated, direction = xp.zeros_like(pinned), xp.zeros(p, problem.y.dtype)

    if problem.model.method == "ml":
        problem = problem._replace(weights=task.problem.weights)
        certain = np.True_
        if problem.model.may_separate:
            task, separated, direction, certain = _set_aside(engine, task, problem, fisher)
        point, active = _constrained_maximum(engine, task, certain)
    else:
        state = reduce_bias(engine, task.problem, task.params, task.settings, whole.kept, nobs)
        point, active = _Point(state.params, state.covariance, state.sweeps, state.phase), pinned

    failure = xp.where(point.phase == Phase.CONVERGED, Failure.NONE, Failure.NO_MAXIMUM)
    return Solution(
        point.params,
        point.covariance,
        point.sweeps,
        xp.where(feasible, failure, Failure.INFEASIBLE),
        task.span.basis,
        task.span.kept,
        aliased=~whole.kept,
        diverging=separated.any() & task.span.dependent & whole.kept,
        null=xp.where(whole.kept, task.span.null, whole.null),
        direction=direction,
        separated=separated,
        boundary=active | pinned,
    )


def _set_aside(engine: Engine, task: Task, original: Problem, fisher: Array) -> _Aside:
    """Take the separated rows out of the task.

    The engine only proposes. A direction counts once it leaves every other row exactly in place
    and takes no row the wrong way, so separation is never claimed falsely.
    """
    xp, edges = namespace(task.params), task.edges
    signs = xp.where(xp.isinf(edges), xp.sign(edges), 0)
    suspects, guess, certain = engine.recede(task, original, signs)

    def without(rows: Array) -> Problem:
        return original._replace(weights=xp.where(rows, 0, original.weights))

    def prove(unproven: _Aside) -> _Aside:
        rest = prepare(engine, without(suspects), task.span.kept, fisher)
        direction = rest.span.null @ guess
        margins = suspects * signs * original.design.times(direction)
        noise = epsilon(margins) ** 0.8 * (abs(direction) @ task.span.scale)
        separated = margins > noise
        remaining = rest.problem._replace(weights=without(separated).weights)
        rest, feasible, _ = make_feasible(rest._replace(problem=remaining))
        proven = feasible & separated.any() & (margins >= -noise).all()
        # If the other rows determine every coefficient, the suspects are merely far out.
        cleared = unproven.certain | xp.all(rest.span.kept == task.span.kept)
        found = _Aside(rest, separated, direction, np.True_)
        return select(proven, found, unproven._replace(certain=cleared))

    nothing = _Aside(task, xp.zeros_like(suspects), xp.zeros_like(guess), certain)
    return when(suspects.any(), prove, nothing)


def _constrained_maximum(engine: Engine, task: Task, certain: Array) -> tuple[_Point, Array]:
    """The maximum of a task that is not separated, and the rows that sit on a limit there."""
    xp, p = namespace(task.params), len(task.coef)
    moves = xp.diag(task.span.kept).astype(task.params.dtype)
    if not task.problem.model.bounded:
        return _climb(engine, task, moves, certain), xp.zeros(len(task.problem.y), bool)

    path, active = follow_barrier(engine, task)
    near = task._replace(params=path.params)
    coef, moves = when(active.any(), lambda _: face(near, active), (near.coef, moves))
    inner = task.problem._replace(weights=xp.where(active, 0, task.problem.weights))
    on_face = near._replace(problem=inner, params=xp.concatenate([coef, path.params[p:]]))
    point = _climb(engine, on_face, moves, certain)

    # The barrier's own answer is within its width of the maximum. It stands if rows that are
    # nearly alike made the face a wrong one.
    size = (abs(task.coef) + abs(near.coef)) @ task.span.reach
    drift = abs(point.params[:p] - near.coef) @ task.span.reach
    sound = (point.phase == Phase.CONVERGED) & (drift <= epsilon(drift) ** 0.2 * size)
    stand_in = point._replace(params=path.params, phase=np.int32(Phase.CONVERGED))
    point = select(active.any() & ~sound, stand_in, point)
    return point._replace(sweeps=point.sweeps + path.sweeps), active


def _climb(engine: Engine, task: Task, moves: Array, certain: Array) -> _Point:
    """Maximise along the columns of `moves`.

    If the working weights spoil the conditioning, the moves are made orthonormal under them and
    the solver goes on. That is safe only where separation is `certain` to be absent.
    """
    xp, problem, p = namespace(task.params), task.problem, len(task.coef)
    zero, moving = xp.zeros_like(task.coef), xp.any(moves != 0, axis=0)
    settings = task.settings._replace(free=xp.concatenate([moving, task.settings.free[p:]]))
    extra = xp.eye(len(task.params), dtype=zero.dtype)[:, p:]

    def along(moves: Array) -> Problem:
        return problem._replace(design=problem.design.rebased(Basis(zero, zero, moves)))

    def whiten(point: _Point, moves: Array) -> Array:
        eta, model = problem.predictor(point.params[:p]), problem.model.with_extra(point.params[p:])
        weight = engine.by_row(row_terms, model, eta, problem.y)[2]
        weights = xp.where(problem.weights > 0, problem.weights * weight, 0)
        span = find_span(along(moves).design, weights / weights.max(), moving)
        return xp.where(xp.all(span.kept == moving), moves @ span.basis.matrix, moves)

    def attempt(state: tuple[Array, _Point, Array, Array]) -> tuple[Array, _Point, Array, Array]:
        count, point, moves, _ = state
        moves = when(xp.asarray(count > 0), lambda moves: whiten(point, moves), moves)
        # The solver starts from the point's own part along the moves, and the rest is an offset.
        scaled = task.span.reach[:, None] * moves
        reach = abs(scaled).max(axis=0)
        scaled = scaled / xp.where(moving, reach, 1)
        normal = scaled.T @ scaled + xp.diag(~moving)
        own = xp.linalg.solve(normal, (task.span.reach * point.params[:p]) @ scaled)
        own = own / xp.where(moving, reach, 1)
        origin = point.params[:p] - moves @ own
        result = engine.maximize(
            along(moves)._replace(offset=problem.predictor(origin)),
            xp.concatenate([own, point.params[p:]]),
            settings._replace(reach=reach),
        )
        back = xp.concatenate([xp.pad(moves, ((0, len(extra) - p), (0, 0))), extra], axis=1)
        params = xp.pad(origin, (0, len(extra) - p)) + back @ result.params
        inflation = (xp.diagonal(result.covariance) * xp.diagonal(result.information)).max()
        poor = inflation > max_inflation(zero)
        phase = xp.where(poor & ~certain, np.int32(Phase.STUCK), result.phase)
        covariance = back @ result.covariance @ back.T
        point = _Point(params, covariance, point.sweeps + result.sweeps, phase)
        return count + 1, point, moves, certain & (poor | xp.isnan(inflation))

    unknown = xp.zeros((len(task.params),) * 2, zero.dtype)
    first = _Point(task.params, unknown, np.int32(0), np.int32(Phase.STUCK))
    return repeat(lambda s: s[3] & (s[0] < 4), attempt, (0, first, moves, np.True_))[1]
