"""Large problems: the solver runs on the host, and each sweep sends slabs from a pool of threads."""

from functools import partial, reduce

import jax
import numpy as np

from glmjax.core import solver
from glmjax.core.control import Array
from glmjax.core.design import Columns, Matrix
from glmjax.core.device import Device
from glmjax.core.sizes import sizes
from glmjax.core.solver import Phase, Settings, State
from glmjax.core.sweep import Problem, Sums, Trial
from glmjax.host.runtime import in_parallel, program, stage


@partial(program, static=("with_information",))
def _sweep_slab(problem: Problem, trial: Trial, span: Array, with_information: bool) -> Sums:
    problem = problem._replace(model=problem.model.with_limits(problem.y))
    return Device(span=(span[0], span[1])).sweep(problem, trial, with_information)


def sweep(problem: Problem, trial: Trial, with_information: bool = True) -> Sums:
    """The sums over all rows. Every slab has one shape, so one compiled program serves any `n`."""
    design, n, p = problem.design, len(problem.y), problem.design.width
    size = sizes().slab_rows(p)
    direct = design.X.flags.c_contiguous and not design.bases and n >= size
    width = p if direct else -(-p // 8) * 8
    used = np.r_[:p, width : width + len(trial.params) - p]
    params = np.zeros(used[-1] + 1 if len(used) > p else width)
    params[used] = trial.params
    trial = Trial(params, np.bool_(trial.fisher), np.float64(trial.margin))

    def one(first: int) -> Sums:
        start = max(min(first, n - size), 0)  # the last slab overlaps the one before
        rows = slice(start, start + size)
        by_row = [v if v is None else _padded(v[rows], size) for v in problem[2:]]
        if direct:
            slab = Matrix(design.X[rows])
        else:
            slab = Columns(
                stage("columns", design.take(rows).T, width, size, sizes().block_rows(width))
            )
        span = np.array([first - start, min(size, n)])
        return _sweep_slab(Problem(problem.model, slab, *by_row), trial, span, with_information)

    total = reduce(partial(jax.tree.map, np.add), in_parallel(one, range(0, n, size)))
    information = total.information[np.ix_(used, used)] if with_information else None
    return total._replace(score=total.score[used], information=information)


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    return values if len(values) == size else np.pad(values, (0, size - len(values)))


def maximize(problem: Problem, start: np.ndarray, settings: Settings) -> State:
    return solver.maximize(problem.model, partial(sweep, problem), start, settings)


def approach(
    problem: Problem, start: np.ndarray, information: np.ndarray, settings: Settings
) -> State:
    """Get close to the maximum by BFGS updates of `information`, with sweeps that skip it.

    It stops when the next step should be below the solver's tolerance, or when progress is slow.
    """
    state = solver.initial(start, settings)
    while state.phase == Phase.SEARCHING and not state.rejections:
        last, trial = state, solver.trial(state, settings)
        sums = sweep(problem, trial, with_information=False)
        moved, fall = trial.params - last.params, last.score - sums.score
        if moved @ fall > 0:
            pushed = information @ moved
            information = information + np.outer(fall, fall / (moved @ fall))
            information -= np.outer(pushed, pushed / (moved @ pushed))
        state = solver.advance(
            problem.model, last, sums._replace(information=information), settings
        )
        ratio = state.size / last.size
        if ratio > 0.4 or 0 < state.size * ratio < solver.tolerance(start) / 2:
            break
    return state
