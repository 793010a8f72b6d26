"""The engine for rows in host memory, and the choice between the quick fit and the careful one."""

from functools import partial

import numpy as np

from glmjax.core import solver
from glmjax.core.careful import Failure, Solution, solve_carefully
from glmjax.core.cones import Projector
from glmjax.core.control import Array
from glmjax.core.modes import highest
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, complete
from glmjax.errors import InputError
from glmjax.host import joint, padded, slabs, wide
from glmjax.host.cones import WorkingSet
from glmjax.host.rowwise import anchor, by_row
from glmjax.host.sparse import Sparse
from glmjax.host.survey import sample, survey
from glmjax.numerics.sizes import sizes

_DOUBTFUL_SWEEPS = 8


class Host:
    """Sends the rows to compiled programs, and does the rest in NumPy."""

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State:
        return highest(problem.model, partial(slabs.maximize, problem), start, settings)

    anchor = staticmethod(anchor)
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
    if problem.model.family.joint:
        return joint.solve(problem, start)
    if problem.model.method == "ml" and isinstance(problem.design, Sparse):
        if not (found := wide.solve(problem)).failure:
            return found
    elif problem.model.method == "ml" and route != "careful":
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
    settings = Settings(
        np.ones(p + model.family.n_extra, bool), seen.reach, fisher, laxity=solver.EXACTING
    )
    origin = seen.origin(model)
    start = origin if start is None else np.append(start, origin[p:])
    if sampled:
        rough = slabs.maximize(part, start, settings._replace(laxity=1e6, max_sweeps=12))
        if rough.converged:
            settings = settings._replace(laxity=4.0)  # over many rows, stale weights average out
            share = (
                n / count if part.weights is None else problem.weights.sum() / part.weights.sum()
            )
            start = slabs.approach(
                problem, rough.params, slabs.Curvature.of(rough, share), settings, start
            )
        elif rough.cuts > solver.QUICK_CUTS:  # more rows press on the link's limits all the harder
            return Solution(rough.params, rough.covariance, rough.sweeps, Failure.NO_MAXIMUM)
        else:  # The sample may have missed a rare level. If not, the whole is most likely hard too.
            settings = settings._replace(reach=survey(problem).reach, max_sweeps=_DOUBTFUL_SWEEPS)
    state = Host().maximize(problem, start, settings)
    failure = Failure.NONE if state.converged else Failure.NO_MAXIMUM
    return Solution(state.params, state.covariance, state.sweeps, failure)
