"""The engine for rows in host memory, and the choice between the quick fit and the careful one."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.core import solver
from glmjax.core.careful import Failure, Solution, solve_carefully
from glmjax.core.cones import Projector
from glmjax.core.control import Array
from glmjax.core.model import Anchor, Model
from glmjax.core.modes import highest
from glmjax.core.sizes import sizes
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, complete
from glmjax.errors import InputError
from glmjax.host import padded, slabs
from glmjax.host.cones import WorkingSet
from glmjax.host.runtime import in_parallel, program, stage
from glmjax.host.survey import sample, survey

T = TypeVar("T")
_DOUBTFUL_SWEEPS = 8


@program
def _anchor(model: Model, mean: Array, variance: Array) -> Anchor:
    return model.with_limits(mean).anchor(mean, variance)


@partial(program, static=("f",))
def _by_row(f: Callable[..., Any], model: Model, arrays: Array, others: Any) -> Any:
    rows = iter(arrays)
    return f(
        model.with_limits(arrays), *(next(rows) if other == () else other[0] for other in others)
    )


def by_row(f: Callable[..., T], model: Model, *arrays: Array) -> T:
    """`f(model, *arrays)` in float64, for a JAX function that works row by row.

    Rows go in chunks of one of three sizes, so `f`, which must be defined once and not anew for
    each call, is compiled at most three times for a model. Scalars and None are passed as they are.
    """
    others = [() if np.ndim(a) else (a if a is None else np.float64(a),) for a in arrays]
    vectors = [array for array in arrays if np.ndim(array)]
    n = len(vectors[0])
    size = 1024 if n <= 3072 else 8192 * (1 if n <= 2**13 else 4)

    def chunk(first: int) -> Any:
        count = min(size, n - first)
        staged = stage("by_row", [v[first : first + count] for v in vectors], len(vectors), size, 1)
        return jax.tree.map(lambda values: values[:count], _by_row(f, model, staged, others))

    if n <= size:
        return jax.tree.map(np.array, chunk(0))
    parts = in_parallel(chunk, range(0, n, size))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


class Host:
    """Sends the rows to compiled programs, and does the rest in NumPy."""

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State:
        return highest(problem.model, partial(slabs.maximize, problem), start, settings)

    def anchor(self, model: Model, mean: Array, variance: Array) -> Anchor:
        return _anchor(model, np.float64(mean), np.float64(variance))

    by_row = staticmethod(by_row)

    def sweep(self, problem: Problem, trial: Trial) -> Sums:
        return slabs.sweep(problem, trial)

    def projector(self) -> Projector:
        return WorkingSet()


@np.errstate(all="ignore")
def solve(
    problem: Problem, nobs: float, fisher: bool = False, start: Array = None, route: str = "loop"
) -> Solution:
    """The quick fit if it succeeds, and otherwise the careful one.

    `route` is `"loop"`; `"program"`, which fits small problems by `padded`; or `"careful"`, for
    problems that are known to be hard.
    """
    if problem.model.method == "ml" and route != "careful":
        if route == "program" and start is None and padded.fits(problem):
            quick = padded.solve(problem, survey(problem), fisher)
        else:
            quick = _solve_quickly(problem, fisher, start)
        if not quick.failure:
            return quick
    if not np.isfinite(problem.design.times(np.zeros(problem.design.width))).all():
        raise InputError("The design holds a value that is not finite.")
    return solve_carefully(Host(), complete(problem), nobs)


def _solve_quickly(problem: Problem, fisher: bool, start: Array) -> Solution:
    """A large problem starts from the fit to a sample, and approaches by cheap sweeps."""
    n, p, model = len(problem.y), problem.design.width, problem.model
    count = max(n // 32, 80 * p, 4000)
    if n >= 10 * (slab := sizes().slab_rows(p)):  # then the sample needs no program of its own
        count = max(count, 2 * slab)
    sampled = start is None and n >= 5 * count
    part = sample(problem, count) if sampled else problem
    seen = survey(part)
    settings = Settings(np.ones(p + model.family.n_extra, bool), seen.reach, fisher)
    anchor = Host().anchor(model, seen.mean, seen.variance)
    coef = seen.ones * (anchor.eta - seen.mean_offset) if start is None else start
    start = np.concatenate([coef, anchor.extra])
    if sampled:
        rough = slabs.maximize(part, start, settings._replace(laxity=1e6, max_sweeps=12))
        if rough.converged:
            settings = settings._replace(laxity=4.0)  # over many rows, stale weights average out
            share = (
                n / count if part.weights is None else problem.weights.sum() / part.weights.sum()
            )
            start = slabs.approach(
                problem, rough.params, rough.information * share, settings, start
            )
        elif rough.cuts > solver.QUICK_CUTS:  # more rows press on the link's limits all the harder
            return Solution(rough.params, rough.covariance, rough.sweeps, Failure.NO_MAXIMUM)
        else:  # The sample may have missed a rare level. If not, the whole is most likely hard too.
            settings = settings._replace(reach=survey(problem).reach, max_sweeps=_DOUBTFUL_SWEEPS)
    state = Host().maximize(problem, start, settings)
    failure = Failure.NONE if state.converged else Failure.NO_MAXIMUM
    return Solution(state.params, state.covariance, state.sweeps, failure)
