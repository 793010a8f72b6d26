"""The quick fit of small arrays, traced and compiled as one program.

It takes a third of the time of the host's loop, which matters to whoever fits arrays by the
thousand, and longer to compile. Columns are padded to one of three widths and the number of rows is
a run-time value, so that most problems share a program.
"""

import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Moments
from glmjax.core.model import Model
from glmjax.core.rows import Problem, Whole, moments_of
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import EXACTING, Settings
from glmjax.core.start import Sizes, constant_start, measure
from glmjax.designs.traced import Columns
from glmjax.fitting.maxima import highest
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import power_of_two, sizes
from glmjax.numerics.staging import stage
from glmjax.rows.memory import stage_rows
from glmjax.rows.traced import Traced

_NARROWEST, _WIDEST = 16, 64


def suits(problem: Problem) -> bool:
    rows, family = problem.rows, problem.model.family
    if not isinstance(rows, Whole) or rows.first.design.compact or family.joint or family.restarts:
        return False
    p = rows.first.design.width
    return p <= _WIDEST and len(rows) * _width(p) <= sizes().padded_cells


def _width(p: int) -> int:
    return max(power_of_two(p), _NARROWEST)


def quickly(problem: Problem, fisher: bool) -> Solution:
    block, nuisance = problem.rows.first, problem.model.family.nuisance
    width = _width(p := block.design.width)
    capacity, run = sizes().padded_cells // width, sizes().block_rows(width)
    columns = stage("columns 0", block.design.take(slice(None)).T, width, capacity, run)
    # Every argument and result costs microseconds, so the small ones travel together.
    packed = np.zeros((3, width))
    packed[:2, :p] = measure(problem)
    packed[2, :7] = len(block.y), p, fisher, *moments_of(problem.rows)
    out = _solve(problem.model, columns, stage_rows(block, slice(None), capacity, run), packed)
    used = np.r_[:p, width : width + nuisance] if nuisance else slice(p)
    sweeps, converged = out[0, :2]
    failure = Failure.NONE if converged else Failure.NO_MAXIMUM
    return Solution(out[1, used], out[2:][used][:, used], int(sweeps), failure)


@program
def _solve(model: Model, columns: Array, by_row: Array, packed: Array) -> Array:
    (n, p, fisher, *moments), model = packed[2, :7], model.with_limits(packed)
    block = Block(Columns(columns), *by_row)
    _, start, reach = constant_start(model, block, Moments(*moments), Sizes(*packed[:2]))
    index = jnp.arange(len(start))
    settings = Settings((index < p) | (index >= len(columns)), reach, fisher > 0, laxity=EXACTING)
    state = highest(Problem(model, Traced(block, span=(0, n.astype(int)))), start, settings)
    ending = jnp.where(index == 0, state.sweeps, state.converged)
    return jnp.vstack([ending, state.params, state.covariance])
