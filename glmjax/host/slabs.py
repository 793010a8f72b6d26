"""The solver on the host, with sweeps that send slabs of rows from a pool of threads."""

from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np

from glmjax.core import solver
from glmjax.core.control import Array
from glmjax.core.design import Columns, Flat
from glmjax.core.device import Device
from glmjax.core.model import Model
from glmjax.core.sizes import sizes
from glmjax.core.solver import Phase, Settings, State
from glmjax.core.sweep import Problem, Sums, Trial
from glmjax.host.runtime import in_parallel, program, stage, stage_rows


@partial(program, static=("with_information",))
def _sweep_slab(
    model: Model, design: Any, rows: Array, packed: Array, with_information: bool
) -> Array:
    """Every argument and result costs microseconds, so the small ones travel together."""
    first, stop, fisher, margin = packed[:4]
    problem = Problem(model.with_limits(packed), design, *rows)
    device = Device(span=(first.astype(int), stop.astype(int)))
    sums = device.sweep(problem, Trial(packed[4:], fisher > 0, margin), with_information)
    return jnp.concatenate([jnp.ravel(part) for part in sums if part is not None])


def sweep(problem: Problem, trial: Trial, with_information: bool = True) -> Sums:
    """The sums over all rows. Every slab has one shape, so one compiled program serves any `n`."""
    design, n, p = problem.design, len(problem.y), problem.design.width
    size = sizes().slab_rows(p)
    direct = design.X.flags.c_contiguous and not design.bases and n >= 2 * size
    width = p if direct else _padded_width(p, n >= size)
    size, block = sizes().slab_rows(width), sizes().block_rows(width)
    k = width + len(trial.params) - p
    used = np.r_[:p, width:k] if k > width else slice(p)
    params = np.zeros(k)
    params[used] = trial.params

    def of_slab(first: int) -> np.ndarray:
        slab: Any
        by_row: Any
        if direct:  # the last slab overlaps the one before, and so keeps its shape
            rows = slice(min(first, n - size), min(first + size, n))
            slab, by_row = (
                _in_place(design.X, rows),
                [v if v is None else v[rows] for v in problem[2:]],
            )
        else:
            rows = slice(first, min(first + size, n))
            slab = Columns(stage("columns", design.take(rows).T, width, size, block))
            by_row = stage_rows(problem, rows, size, block)
        span = first - rows.start, rows.stop - rows.start
        packed = np.concatenate([(*span, trial.fisher, trial.margin), params])
        return _sweep_slab(problem.model, slab, by_row, packed, with_information)

    total = reduce(np.add, in_parallel(of_slab, range(0, n, size)))
    information = total[k + 1 :][: k * k].reshape(k, k)[used][:, used] if with_information else None
    tension = None if problem.model.link.dimensionless else total[-1]
    return Sums(total[0], total[1 : k + 1][used], information, tension)


def _in_place(X: np.ndarray, rows: slice) -> Flat:
    """The rows with eight more values around them, from an aligned address if there is room."""
    values, p = X.reshape(-1), X.shape[1]
    first, length = rows.start * p, (rows.stop - rows.start) * p + 8
    start = min(max(first - (X.ctypes.data // 8 + first) % 8, 0), len(values) - length)
    return Flat(values[start : start + length], np.int64(first - start), p)


def _padded_width(p: int, large: bool) -> int:
    """Few widths for small problems, whose time goes to compiling; close ones for large."""
    step = 8 if large else 32 if p <= 128 else 128
    return -(-p // step) * step


def maximize(problem: Problem, start: np.ndarray, settings: Settings) -> State:
    return solver.maximize(problem.model, partial(sweep, problem), start, settings)


def secant_update(information: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """BFGS: the information, corrected for the score's having fallen so much over that move."""
    if not moved @ fall > 0:
        return information
    pushed = information @ moved
    return information + np.c_[fall, pushed] @ np.array(
        [fall / (moved @ fall), -pushed / (moved @ pushed)]
    )


def approach(
    problem: Problem,
    start: np.ndarray,
    information: np.ndarray,
    settings: Settings,
    fallback: np.ndarray,
) -> np.ndarray:
    """Get close to the maximum by BFGS updates of `information`, with sweeps that skip it.

    It stops when the next step should be below the solver's tolerance, or when progress is slow.
    """
    state = solver.initial(start, settings)
    while state.phase == Phase.SEARCHING and not state.rejections:
        last, trial = state, solver.trial(state, settings)
        sums = sweep(problem, trial, with_information=False)
        information = secant_update(
            information, trial.params - last.params, last.score - sums.score
        )
        state = solver.advance(
            problem.model, last, sums._replace(information=information), settings
        )
        ratio = state.size / last.size
        if ratio > 0.4 or 0 < state.size * ratio < solver.tolerance(start) * settings.laxity / 2:
            break
    if not np.isfinite(state.objective):
        return fallback
    return state.params + state.step * (state.running and not state.rejections)
