"""Small problems: the whole solver in one call of a program that they share.

Compilation is the cost that users of small data feel. So columns are padded to one of three
widths and the number of rows is a run-time value, and a new formula seldom compiles anything.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.device import Device
from glmjax.core.model import Model
from glmjax.core.sizes import power_of_two, sizes
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem
from glmjax.host.runtime import program, stage

_WIDTHS = (16, 32, 64)


class Level(NamedTuple):
    """Asks for a start at the constant predictor, which only the device can work out."""

    ones: Array  # coefficients whose predictor is 1, or as near as the design allows
    mean: float
    variance: float
    mean_offset: float


def fits(problem: Problem) -> bool:
    p = problem.design.width
    return p <= _WIDTHS[-1] and len(problem.y) * _width(p) <= sizes().padded_cells


def _width(p: int) -> int:
    return max(power_of_two(p), _WIDTHS[0])


def maximize(problem: Problem, start: np.ndarray | Level, settings: Settings) -> State:
    n, p, n_extra = len(problem.y), problem.design.width, problem.model.family.n_extra
    width = _width(p)
    capacity, block = sizes().padded_cells // width, sizes().block_rows(width)
    columns = stage("columns", problem.design.take(slice(None)).T, width, capacity, block)
    by_row = [problem.y, 1.0 if problem.weights is None else problem.weights]
    by_row += [0.0 if problem.offset is None else problem.offset]
    by_row += [] if problem.leverage is None else [problem.leverage]
    rows = stage("rows", by_row, len(by_row), capacity, block)

    # Every argument and result costs microseconds, so the small ones travel together.
    used = np.r_[:p, width : width + n_extra] if n_extra else slice(p)
    packed = np.zeros((4, width + n_extra))
    level = isinstance(start, Level)
    packed[0, slice(p) if level else used] = start[0] if level else start
    packed[1, used], packed[2, :p] = settings.free, settings.reach
    packed[3, :9] = (n, *settings[2:6], level, *(start[1:] if level else (0.5, 1, 0)))
    out = _maximize(problem.model, columns, rows, packed)
    (params, score, step), scalars, k = out[:3, used], out[3], width + n_extra
    information, covariance = (out[i : i + k][used][:, used] for i in (4, 4 + k))
    objective, size, sweeps, phase = scalars[:4]
    return State(
        params,
        objective,
        score,
        information,
        covariance,
        step,
        size,
        1.0,
        0,
        0,
        False,
        int(sweeps),
        int(phase),
    )


@program
def _maximize(model: Model, columns: Array, rows: Array, packed: Array) -> Array:
    start, free, reach, scalars = packed
    n, fisher, quick, max_sweeps, slack, level, mean, variance, mean_offset = scalars[:9]
    model, width = model.with_limits(packed), len(columns)
    anchor = model.anchor(mean, variance)
    at_level = jnp.concatenate([start[:width] * (anchor.eta - mean_offset), anchor.extra])
    settings = Settings(free > 0, reach[:width], fisher > 0, quick > 0, max_sweeps, slack)
    problem = Problem(model, Columns(columns), *rows)
    start = jnp.where(level > 0, at_level, start)
    state = Device(span=(0, n.astype(int))).maximize(problem, start, settings)
    scalars = jnp.stack([state.objective, state.size, state.sweeps, state.phase])
    vectors = jnp.stack(
        [state.params, state.score, state.step, jnp.pad(scalars, (0, len(start) - 4))]
    )
    return jnp.concatenate([vectors, state.information, state.covariance])
