"""The quick fit of small arrays, as one call of a compiled program.

It takes a third of the time of the host's loop, which matters to whoever fits arrays by the
thousand, and three times as long to compile, which is why formulas do not come this way.
Columns are padded to one of three widths and the number of rows is a run-time value, so that
most problems share a program.
"""

import jax.numpy as jnp
import numpy as np

from glmjax.core.careful import Failure, Solution
from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.device import Device
from glmjax.core.model import Model
from glmjax.core.solver import EXACTING, Settings
from glmjax.core.sweep import Problem
from glmjax.host.runtime import stage, stage_rows
from glmjax.host.survey import Survey
from glmjax.numerics.compiling import program
from glmjax.numerics.sizes import power_of_two, sizes

_NARROWEST, _WIDEST = 16, 64


def fits(problem: Problem) -> bool:
    n, p = problem.design.X.shape
    return (
        isinstance(problem.design.X, np.ndarray)
        and p <= _WIDEST
        and n * _width(p) <= sizes().padded_cells
    )


def _width(p: int) -> int:
    return max(power_of_two(p), _NARROWEST)


def solve(problem: Problem, survey: Survey, fisher: bool) -> Solution:
    (n, p), n_extra = problem.design.X.shape, problem.model.family.n_extra
    width = _width(p)
    capacity, block = sizes().padded_cells // width, sizes().block_rows(width)
    columns = stage("columns", problem.design.X.T, width, capacity, block)
    # Every argument and result costs microseconds, so the small ones travel together.
    packed = np.zeros((3, width))
    packed[0, :p], packed[1, :p] = survey.ones, survey.reach
    packed[2, :6] = n, p, fisher, survey.mean, survey.variance, survey.mean_offset
    out = _solve(problem.model, columns, stage_rows(problem, slice(None), capacity, block), packed)
    used = np.r_[:p, width : width + n_extra] if n_extra else slice(p)
    sweeps, converged = out[0, :2]
    failure = Failure.NONE if converged else Failure.NO_MAXIMUM
    return Solution(out[1, used], out[2:][used][:, used], int(sweeps), failure)


@program
def _solve(model: Model, columns: Array, rows: Array, packed: Array) -> Array:
    ones, reach, (n, p, fisher, mean, variance, mean_offset, *_) = packed
    model = model.with_limits(packed)
    anchor = model.anchor(mean, variance)
    start = jnp.concatenate([ones * (anchor.eta - mean_offset), anchor.extra])
    index = jnp.arange(len(start))
    settings = Settings((index < p) | (index >= len(columns)), reach, fisher > 0, laxity=EXACTING)
    problem = Problem(model, Columns(columns), *rows)
    state = Device(span=(0, n.astype(int))).maximize(problem, start, settings)
    ending = jnp.where(index == 0, state.sweeps, state.converged)
    return jnp.vstack([ending, state.params, state.covariance])
