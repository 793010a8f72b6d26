"""The quick fit: Newton's method from a constant start, by way of a sample if the rows are many."""

import numpy as np

from glmjax.core import solver
from glmjax.core.model import Model
from glmjax.core.rows import Problem, moments_of
from glmjax.core.solver import EXACTING, QUICK_SWEEPS, Phase, Settings, State
from glmjax.core.start import constant_start, measure
from glmjax.fitting.maxima import climb, highest
from glmjax.numerics.control import Array, namespace, when
from glmjax.steps.secant import Secant, approach

_DOUBTFUL_SWEEPS = 8
_ROUGH = 0.015  # a last step that will do for a sample
_HALFWAY = 1e7  # a laxity at which the weights are within a tenth or so of their final values


def quickly(
    problem: Problem, start: Array = None, fisher: Array = False, kept: Array = True
) -> State:
    """Only the `kept` coefficients move. The others start at zero."""
    model, rows = problem.model, problem.rows
    few = rows.sample(len(model.family.owners(rows.first)))
    part = problem if few is None else problem._replace(rows=few)
    moments, sizes = moments_of(part.rows), measure(part)
    sizes = sizes._replace(ones=sizes.ones * kept)
    _, origin, reach = constant_start(model, part.rows.first, moments, sizes)
    xp, p = namespace(origin), len(reach)
    free = xp.concatenate([xp.broadcast_to(kept, p), xp.ones(len(origin) - p, bool)])
    settings = Settings(
        free,
        reach,
        fisher,
        max_sweeps=quick_sweeps(model),
        inflation=bearable_inflation(problem),
        laxity=EXACTING if xp is np else 1.0,
    )
    if xp is not np and model.family.joint:  # no careful fit can be traced to follow it
        inflation = solver.max_inflation(origin) ** 1.5
        settings = settings._replace(max_sweeps=3 * settings.max_sweeps, inflation=inflation)
    if start is not None:
        start = xp.concatenate([xp.full(p, start, origin.dtype), origin[p:]])
        return highest(problem, start, settings, origin)
    if few is None:
        start = _near_by_secants(problem, origin, settings) if is_compact(problem) else origin
        return highest(problem, start, settings, origin)

    loose = settings._replace(
        laxity=_ROUGH / solver.tolerance(origin), max_sweeps=settings.max_sweeps - 4
    )
    rough = (
        highest(part, origin, loose, origin)
        if model.family.restarts
        else climb(part, origin, loose)
    )
    costly, alone = rows.costly_information, not model.family.joint
    near = rough.converged & (costly or not model.bounded)
    # A sample that fails may lack a rare level. If not, the whole is hard too, and more rows press
    # on a link's limits all the harder.
    doubtful = _DOUBTFUL_SWEEPS if costly and alone else settings.max_sweeps
    sweeps = xp.where(near, settings.max_sweeps, doubtful * (rough.cuts <= solver.QUICK_CUTS))
    reach = when(~reach.all(), lambda _: xp.where(reach > 0, reach, measure(problem).reach), reach)
    laxity = xp.where(near & costly & alone, 4, settings.laxity)  # stale weights average out
    settings = settings._replace(reach=reach, max_sweeps=sweeps, laxity=laxity.astype(reach.dtype))

    def nearer(origin: Array) -> Array:
        if not costly:
            return rough.params
        weights = rows.first.weights
        secant = Secant.of(
            rough, (len(rows) if weights is None else weights.sum()) / moments.weight
        )
        return approach(problem, solver.initial(rough.params, settings), secant, settings, origin)

    searched = xp is np and near
    return highest(problem, when(near, nearer, origin), settings, None if searched else origin)


def quick_sweeps(model: Model) -> int:
    """A likelihood that is not concave takes longer."""
    return QUICK_SWEEPS * (1 + model.family.joint)


def is_compact(problem: Problem) -> bool:
    return any(own and own.compact for own in problem.rows.first.designs)


def bearable_inflation(problem: Problem) -> float:
    """Among many levels, a rare reference level alone inflates as much as there are rows."""
    return 10.0 * len(problem.rows) if is_compact(problem) else 0.0


def _near_by_secants(problem: Problem, start: np.ndarray, settings: Settings) -> np.ndarray:
    """For a wide design: from one or two information matrices, and many cheap sweeps."""
    n, p = len(problem.rows), len(start)
    # If a second matrix costs only a few sweeps, it saves more than that on the way.
    cheap = problem.rows.first.design.entries <= 8 * n and p**3 <= 2000 * n
    for laxity in (_HALFWAY, EXACTING) if cheap else (EXACTING,):
        own = settings._replace(max_sweeps=1, laxity=laxity, fisher=False)
        state = climb(problem, start, own)
        if not np.isfinite(state.objective) or state.phase == Phase.ILL_CONDITIONED:
            break
        if state.converged:
            return state.params
        rough = Secant.of(state)
        state = state._replace(information=rough, phase=np.int32(Phase.SEARCHING))
        start = approach(
            problem, state, rough, own._replace(max_sweeps=60, quick=False), start, 2.0
        )
    return start
