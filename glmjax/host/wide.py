"""The fit of a sparse design, whose information is too costly to form at every step."""

from functools import partial

import numpy as np

from glmjax.core import solver
from glmjax.core.basis import find_span
from glmjax.core.careful import Failure, Solution
from glmjax.core.solver import Settings
from glmjax.core.sweep import Problem
from glmjax.host import slabs
from glmjax.host.design import Dense
from glmjax.host.faces import faces_of, mark_rows
from glmjax.host.frame import Frame
from glmjax.host.recession import settle
from glmjax.host.summed import Summed
from glmjax.host.survey import survey

_HALFWAY = 1e7  # a laxity at which the weights are within a tenth or so of their final values


def solve(problem: Problem) -> Solution:
    """It fails on a boundary, and where sums cannot tell a column from a combination of others."""
    X, n, seen = problem.design.X, len(problem.y), survey(problem)
    if not np.isfinite(seen.reach).all():
        return Solution(seen.ones, None, 0, Failure.NO_MAXIMUM)
    used = np.ones(n) if problem.weights is None else 1.0 * (problem.weights > 0)
    span = find_span(Dense(X.dense), used, np.ones(len(X.positions), bool))
    frame, rebased = Frame.joining(seen.reach, [(X.positions, span)]), problem
    if frame.basis:
        rebased = problem._replace(design=problem.design.rebased(frame.basis))
    origin = (survey(rebased) if frame.basis else seen).origin(problem.model, frame.kept)
    sweep, faces = partial(slabs.sweep, rebased), partial(faces_of, rebased, frame.reach)
    summed = Summed(problem.model, frame, origin, n, sweep, faces)
    return mark_rows(settle(summed, _approach(rebased, frame, origin)), problem, seen.reach)


def _approach(problem: Problem, frame: Frame, start: np.ndarray) -> np.ndarray:
    """A start close to the maximum, from few information matrices and many cheap sweeps."""
    free = np.pad(frame.kept, (0, len(start) - len(frame.kept)), constant_values=True)
    n, p = problem.design.X.shape
    # If a second matrix costs only a few sweeps, it saves more than that on the way.
    cheap = problem.design.X.sparse.nnz <= 8 * n and p**3 <= 2000 * n
    for laxity in (_HALFWAY, solver.EXACTING) if cheap else (solver.EXACTING,):
        settings = Settings(free, frame.reach, quick=False, max_sweeps=1, laxity=laxity)
        state = slabs.maximize(problem, start, settings)
        if not np.isfinite(state.objective) or state.phase == solver.Phase.ILL_CONDITIONED:
            break
        if state.converged:
            return state.params
        rough = slabs.Curvature.of(state)
        state = state._replace(information=rough, phase=np.int32(solver.Phase.SEARCHING))
        start = slabs.approach(problem, state, rough, settings._replace(max_sweeps=60), start, 2.0)
    return start
