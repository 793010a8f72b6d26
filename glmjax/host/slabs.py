"""The solver on the host, with sweeps that send slabs of rows from a pool of threads."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from glmjax.core import solver
from glmjax.core.control import Array
from glmjax.core.design import Columns, Flat
from glmjax.core.device import Device
from glmjax.core.model import Model
from glmjax.core.solver import Phase, Settings, State, Step
from glmjax.core.sweep import Problem, Sums, Trial
from glmjax.core.sweep import sweep as core_sweep
from glmjax.host import rowwise
from glmjax.host.runtime import in_parallel, on_device, stage, stage_rows
from glmjax.host.sparse import Sparse
from glmjax.numerics.compiling import program
from glmjax.numerics.sizes import sizes


@program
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
    if isinstance(design, Sparse):
        return core_sweep(problem, trial, with_information=with_information, by_row=rowwise.by_row)
    size = sizes().slab_rows(p)
    joint = problem.model.family.joint  # whose predictors are found by their columns' positions
    direct = not (design.bases or joint) and design.X.flags.c_contiguous and n >= 2 * size
    width = p if direct or joint else _padded_width(p, n >= size)
    size, block = sizes().slab_rows(width), sizes().block_rows(width)
    stride = sizes().even_share(n, size, block)
    k = width + len(trial.params) - p
    used = np.r_[:p, width:k] if k > width else slice(p)
    params = np.zeros(k)
    params[used] = trial.params

    def of_slab(first: int) -> np.ndarray:
        slab: Any
        by_row: Any
        stop = min(first + stride, n)
        if direct:  # a slab may overlap its neighbours, and so keeps its shape
            rows = slice(min(first, n - size), min(first + size, n))
            slab = _in_place(design.X, rows)
            by_row = [v if v is None else v[rows] for v in problem[2:]]
        else:
            rows = slice(first, stop)
            slab = Columns(stage("columns", design.take(rows).T, width, size, block))
            by_row = stage_rows(problem, rows, size, block)
        span = first - rows.start, stop - rows.start
        packed = np.concatenate([(*span, trial.fisher, trial.margin), params])
        with on_device(first // stride):
            return _sweep_slab(
                problem.model, slab, by_row, packed, with_information=with_information
            )

    total = reduce(np.add, in_parallel(of_slab, range(0, n, stride)))
    information = (
        total[k + 1 :][: k * k].reshape(k, k)[used][:, used].copy() if with_information else None
    )
    tension = None if problem.model.dimensionless else total[-1]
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


class Curvature(NamedTuple):
    """What quasi-Newton steps keep of an information matrix."""

    squares: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, state: State, share: float = 1.0) -> "Curvature":
        """Of rows that weigh `share` times as much as those of `state`."""
        return cls(state.information.diagonal() * share, state.covariance / share)

    def diagonal(self) -> np.ndarray:
        return self.squares


def secant_update(information: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """BFGS: the information, corrected for the score's having fallen so much over that move."""
    if not moved @ fall > 0:
        return information
    pushed = information @ moved
    return information + np.c_[fall, pushed] @ np.array(
        [fall / (moved @ fall), -pushed / (moved @ pushed)]
    )


def _inverse_update(covariance: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> None:
    """The same update, made in place to the information's inverse."""
    if (bend := moved @ fall) > 0:
        pulled = covariance @ fall / bend
        other = moved * (1 + fall @ pulled) / (2 * bend) - pulled
        for first in range(0, len(moved), 256):
            rows = slice(first, first + 256)
            covariance[rows] += np.c_[moved[rows], other[rows]] @ np.array([other, moved])


def approach(
    problem: Problem,
    start: np.ndarray | State,
    rough: Curvature,
    settings: Settings,
    fallback: np.ndarray,
    slow: float = 0.4,
) -> np.ndarray:
    """Get close to the maximum by BFGS from a rough curvature, with sweeps that skip the true one.

    It stops when the next step should be below the solver's tolerance, or when the ratio of
    successive steps is `slow`.
    """
    state = start if isinstance(start, State) else solver.initial(start, settings)
    goal = solver.tolerance(fallback) * settings.laxity / 2

    def propose(_: np.ndarray, sums: Sums) -> Step:
        step = rough.covariance @ sums.score
        return Step(step, sums.score @ step, np.float64(1))

    while state.phase == Phase.SEARCHING and not state.rejections:
        last, trial = state, solver.trial(state, settings)
        sums = sweep(problem, trial, with_information=False)._replace(information=rough)
        _inverse_update(rough.covariance, trial.params - last.params, last.score - sums.score)
        state = solver.advance(problem.model, last, sums, settings, propose)
        ratio = state.size / last.size
        if ratio > slow or 0 < state.size * ratio < goal:
            break
    if not np.isfinite(state.objective):
        return fallback
    return state.params + state.step * (state.running and not state.rejections)
