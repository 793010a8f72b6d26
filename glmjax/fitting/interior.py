"""An interior maximum, however badly the working weights condition the information.

If they spoil it, the columns are made orthonormal under them and the solver goes on.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.rowwise import by_row
from glmjax.core.solver import Settings, State, initial, max_inflation
from glmjax.diagnosis.task import Task, joined, rebase, spans_of
from glmjax.fitting.maxima import highest
from glmjax.fitting.quick import bearable_inflation
from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.control import Array, namespace, repeat, select, when

_ATTEMPTS = 4


class _Whitening(NamedTuple):
    bases: list[Basis | None]  # of each formula
    moves: Array  # takes all the parameters back
    reach: Array


def interior_maximum(task: Task, earlier: State | None = None) -> State:
    xp, problem, family = namespace(task.params), task.problem, task.problem.model.family
    limit = max(max_inflation(task.params), bearable_inflation(problem))
    origin = None if family.joint else task.params  # several predictors' starts have been tried

    def run(problem: Problem, start: Array, settings: Settings) -> tuple[State, Array]:
        state = highest(problem, start, settings, origin)
        return state, (state.covariance.diagonal() * state.information.diagonal()).max()

    def attempt(last: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        count, state, _ = last
        if xp is np and not count:  # which spares a wide design some square matrices
            new, inflation = run(problem, state.params, task.settings)
        else:
            bases, moves, reach = when(count > 0, lambda _: _whitened(task, state), _as_it_is(task))
            whitened = problem.map(lambda block: rebase(block, bases))
            start = xp.linalg.solve(moves, state.params)
            new, inflation = run(whitened, start, task.settings._replace(reach=reach))
            covariance = moves @ new.covariance @ moves.T
            new = new._replace(params=moves @ new.params, covariance=covariance)
        return count + 1, new._replace(sweeps=new.sweeps + state.sweeps), ~(inflation <= limit)

    first = initial(task.params, task.settings) if earlier is None else earlier
    return repeat(lambda last: last[2] & (last[0] < _ATTEMPTS), attempt, (0, first, np.True_))[1]


def _as_it_is(task: Task) -> _Whitening:
    xp, dtype = namespace(task.params), task.params.dtype
    bases = [own and Basis.of(xp.eye(len(own.kept), dtype=dtype)) for own in task.spans]
    return _Whitening(bases, xp.eye(len(task.params), dtype=dtype), task.settings.reach)


def _whitened(task: Task, state: State) -> _Whitening:
    xp, problem, kept = namespace(state.params), task.problem, task.span.kept
    family, p = problem.model.family, len(kept)

    def weights_of(block: Block, formula: int) -> Array:
        predictors = family.predictors(block, state.params)
        weights = block.weights * by_row(_weights, problem.model, block.y, *predictors)[formula]
        return xp.where(block.weights > 0, weights, 0)

    top = problem.rows.fold(lambda block: weights_of(block, 0).max(), max)
    spans = spans_of(problem, lambda *where: weights_of(*where) / top, task.spans[0].kept)
    span, unchanged = joined(family, spans), _as_it_is(task)
    moves = span.basis.matrix + xp.diag(~kept)
    bases = [own and own.basis for own in spans] if family.joint else [Basis.of(moves)]
    reach = abs(task.settings.reach[:, None] * moves).max(axis=0)
    moves = xp.hstack([xp.pad(moves, ((0, family.nuisance), (0, 0))), unchanged.moves[:, p:]])
    return select(xp.all(span.kept == kept), _Whitening(bases, moves, reach), unchanged)


def _weights(model: Model, y: Array, eta: Array, *further: Array) -> list[Array]:
    """Each row's curvature in each formula's predictor, summed over one that is a vector."""

    def loglik(eta: Array, *further: Array) -> Array:
        return model.at(further).loglik(eta, y)

    main = model.at(further).terms(eta, y, True).curvature
    others = range(1, 1 + len(model.family.parts) - model.family.nuisance)
    return [
        main.trace() if main.ndim > 1 else main,
        *(abs(partial_slope(partial_slope(loglik, k), k)(eta, *further)) for k in others),
    ]
