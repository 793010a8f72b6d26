"""The engine for rows in host memory, and the choice between the quick fit and the careful one."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.core.careful import Solution, solve_carefully
from glmjax.core.cones import Projector
from glmjax.core.control import Array
from glmjax.core.model import Anchor, Model
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial
from glmjax.host import padded, slabs
from glmjax.host.cones import WorkingSet
from glmjax.host.design import Dense
from glmjax.host.padded import Level
from glmjax.host.runtime import in_parallel, program

T = TypeVar("T")


@program
def _anchor(model: Model, mean: Array, variance: Array) -> Anchor:
    return model.with_limits(mean).anchor(mean, variance)


@partial(program, static=("f",))
def _by_row(f: Callable[..., Any], model: Model, arrays: Array) -> Any:
    return f(model.with_limits(arrays), *arrays)


def by_row(f: Callable[..., T], model: Model, *arrays: Array) -> T:
    """`f(model, *arrays)` in float64, for a JAX function that works row by row.

    Rows go in chunks of one of two sizes, so `f`, which must be defined once and not anew for
    each call, is compiled at most twice for a model.
    """
    n = len(arrays[0])
    size = 1024 if n <= 8192 else 65536

    def chunk(first: int) -> Any:
        count, stacked = min(size, n - first), np.zeros((len(arrays), size))
        stacked[:, :count] = [array[first : first + count] for array in arrays]
        return jax.tree.map(lambda values: values[:count], _by_row(f, model, stacked))

    parts = in_parallel(chunk, range(0, max(n, 1), size))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


class Host:
    """Sends the rows to compiled programs, and does the rest in NumPy."""

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State:
        return (padded if padded.fits(problem) else slabs).maximize(problem, start, settings)

    def anchor(self, model: Model, mean: Array, variance: Array) -> Anchor:
        return _anchor(model, np.float64(mean), np.float64(variance))

    by_row = staticmethod(by_row)

    def sweep(self, problem: Problem, trial: Trial) -> Sums:
        return slabs.sweep(problem, trial)

    def projector(self) -> Projector:
        return WorkingSet()


@np.errstate(all="ignore")
def solve(
    problem: Problem, nobs: float, fisher: bool = False, start: Array = None, hard: bool = False
) -> Solution:
    """The quick fit if it succeeds, and otherwise, or if known to be `hard`, the careful one."""
    if problem.model.method == "ml" and not hard:
        state = _solve_quickly(problem, fisher, start)
        if state.converged:
            return Solution(state.params, state.covariance, state.sweeps)
    return solve_carefully(Host(), complete(problem), fisher, nobs)


def complete(problem: Problem) -> Problem:
    """The problem with arrays for the weights and offset that it leaves out."""
    return problem._replace(
        weights=np.ones_like(problem.y) if problem.weights is None else problem.weights,
        offset=np.zeros_like(problem.y) if problem.offset is None else problem.offset,
    )


def _solve_quickly(problem: Problem, fisher: bool, start: Array) -> State:
    n, p, model = len(problem.y), problem.design.width, problem.model
    count = max(n // 24, 100 * p)
    sampled = start is None and n >= 4 * count and not padded.fits(problem)
    part = _sample(problem, count) if sampled else problem
    reach, level = _survey(part)
    settings = Settings(np.ones(p + model.family.n_extra, bool), reach, fisher)
    if start is None and padded.fits(problem):
        return padded.maximize(problem, level, settings)

    anchor = Host().anchor(model, level.mean, level.variance)
    coef = level.ones * (anchor.eta - level.mean_offset) if start is None else start
    start = np.concatenate([coef, anchor.extra])
    if sampled:
        rough = slabs.maximize(
            part, start, settings._replace(slack=1.0 - model.family.estimates_dispersion)
        )
        if rough.converged:
            share = (
                n / count if problem.weights is None else problem.weights.sum() / part.weights.sum()
            )
            near = slabs.approach(problem, rough.params, rough.information * share, settings)
            if np.isfinite(near.objective):
                start = (
                    near.params if near.converged or near.rejections else near.params + near.step
                )
        else:  # the sample may have missed a rare level
            settings = settings._replace(reach=_survey(problem)[0])
    return Host().maximize(problem, start, settings)


def _sample(problem: Problem, count: int) -> Problem:
    """One row from each of `count` equal stretches, since data are often sorted or periodic."""
    stride = len(problem.y) / count
    rows = ((np.arange(count) + np.random.default_rng(0).random(count)) * stride).astype(int)
    by_row = [values if values is None else values[rows] for values in problem[2:]]
    X = problem.design.X
    return Problem(
        problem.model, Dense(X.take(rows, 0) if X.flags.c_contiguous else X.T[:, rows].T), *by_row
    )


def _survey(problem: Problem) -> tuple[np.ndarray, Level]:
    """Each column's largest value, and what is needed to start at a constant predictor."""
    y, weights, X = problem.y, problem.weights, problem.design.X
    low, high = problem.design.extent(None)
    constant = (low == high) & (low != 0)
    ones = np.zeros(len(low))
    if constant.any():
        ones[constant.argmax()] = 1 / low[constant.argmax()]
    else:
        few = X[:: len(X) // (20 * len(low) + 200) + 1]
        ones = np.linalg.lstsq(few, np.ones(len(few)))[0]

    def average(values: np.ndarray) -> float:
        return (
            values.sum() / len(y) if weights is None else (values * weights).sum() / weights.sum()
        )

    mean = average(y)
    mean_offset = 0.0 if problem.offset is None else average(problem.offset)
    return np.maximum(-low, high), Level(ones, mean, average((y - mean) ** 2), mean_offset)
