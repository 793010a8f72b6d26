"""The careful fit, for the data on which the quick one gives up.

It finds the rank and a well-conditioned basis, sets separated rows aside, finds a feasible start,
and runs the solver within the link's limits.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from glmjax.core.basis import Basis, find_span
from glmjax.core.boundary import make_feasible, maximize_within
from glmjax.core.control import Array, namespace, repeat, when
from glmjax.core.engine import Engine, Task, prepare, row_terms
from glmjax.core.firth import reduce_bias
from glmjax.core.separation import Separation, set_aside
from glmjax.core.solver import State, initial, max_inflation
from glmjax.core.sweep import Problem


class Failure(IntEnum):
    NONE = 0
    NO_MAXIMUM = 1
    INFEASIBLE = 2
    TOO_LARGE_TO_DIAGNOSE = 3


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
    signs: Array = None  # by term: of an infinite limit, or zero
    null: Array = None  # columns: the changes of coefficient that no finite predictor notices
    direction: Array = None  # of recession
    separated: Array = None  # by row
    boundary: Array = None  # by row

    @property
    def finite_coef(self) -> Array:
        """Of a careful fit: finite coefficients on the design's own columns that fit its rows."""
        assert self.basis is not None
        return self.basis.matrix @ self.params[: len(self.kept)]

    @property
    def coef(self) -> Array:
        """Those, but NaN if aliased or undetermined, and infinite if separation forces it."""
        xp = namespace(self.params)
        limits = xp.where(self.signs == 0, xp.nan, xp.copysign(xp.inf, self.signs))
        return xp.where(self.aliased | self.diverging, limits, self.finite_coef)


def solve_carefully(engine: Engine, problem: Problem, nobs: Array) -> Solution:
    """Fit a problem whose weights and offset are arrays and whose values are all finite."""
    xp, model = namespace(problem.y), problem.model
    task = prepare(engine, problem, xp.ones(problem.design.width, bool))
    whole, no_rows = task.span, xp.zeros(len(problem.y), bool)

    separation = Separation(task, no_rows, 0 * task.coef, 0 * task.coef)
    if model.method == "ml" and model.may_separate:
        separation = set_aside(engine, task, problem)
    task, feasible, pinned = separation.task, np.True_, no_rows
    if model.bounded:
        task, feasible, pinned = make_feasible(engine, task)

    def finish(first: tuple[State, Array]) -> tuple[State, Array]:
        if model.method != "ml":
            return reduce_bias(
                engine, task.problem, task.params, task.settings, whole.kept, nobs
            ), no_rows
        if not model.bounded:
            return _climb(engine, task, first[0]), no_rows
        state, active = maximize_within(engine, task)
        return when(~active.any(), lambda near: _climb(engine, task, near), state), active

    state, active = when(feasible, finish, (initial(task.params, task.settings), no_rows))
    failure = xp.where(state.converged, Failure.NONE, Failure.NO_MAXIMUM)
    return Solution(
        state.params,
        state.covariance,
        state.sweeps,
        xp.where(feasible, failure, Failure.INFEASIBLE).astype(np.int32),
        task.span.basis,
        task.span.kept,
        aliased=~whole.kept,
        diverging=separation.rows.any() & task.span.dependent & whole.kept,
        signs=separation.signs,
        null=xp.where(whole.kept, task.span.null, whole.null),
        direction=separation.direction,
        separated=separation.rows,
        boundary=active | pinned,
    )


def _climb(engine: Engine, task: Task, state: State) -> State:
    """An interior maximum. If the working weights spoil the conditioning, the columns are made
    orthonormal under them and the solver goes on."""
    xp, problem, kept = namespace(task.params), task.problem, task.span.kept
    p, k, zero = len(kept), len(task.params), 0 * task.coef
    identity = xp.eye(k, dtype=zero.dtype)

    def whitener(params: Array) -> tuple[Array, Array]:
        model, eta = problem.model.with_extra(params[p:]), problem.predictor(params[:p])
        weights = problem.weights * engine.by_row(row_terms, model, eta, problem.y)[2]
        weights = xp.where(problem.weights > 0, weights, 0)
        span = find_span(problem.design, weights / weights.max(), kept)
        moves = span.basis.matrix + xp.diag(~kept)
        moves = xp.where(xp.all(span.kept == kept), moves, identity[:p, :p])
        reach = abs(task.span.reach[:, None] * moves).max(axis=0)
        return xp.concatenate([xp.pad(moves, ((0, k - p), (0, 0))), identity[:, p:]], axis=1), reach

    def attempt(last: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        count, state, _ = last
        moves, reach = when(
            count > 0, lambda _: whitener(state.params), (identity, task.span.reach)
        )
        design = problem.design.rebased(Basis(zero, zero, moves[:p, :p]))
        start, settings = xp.linalg.solve(moves, state.params), task.settings._replace(reach=reach)
        new = engine.maximize(problem._replace(design=design), start, settings)
        inflation = (xp.diagonal(new.covariance) * xp.diagonal(new.information)).max()
        new = new._replace(
            params=moves @ new.params,
            covariance=moves @ new.covariance @ moves.T,
            sweeps=new.sweeps + state.sweeps,
        )
        return count + 1, new, ~(inflation <= max_inflation(zero))

    return repeat(lambda last: last[2] & (last[0] < 4), attempt, (0, state, np.True_))[1]
