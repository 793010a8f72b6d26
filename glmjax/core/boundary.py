"""Maxima on the boundary: a risk of exactly 1 under the log link, or a rate of exactly 0.

A response on a limit is moved a fraction `tau` inside it. For an exponential family that adds a
log barrier to the row, for any link, with no change to the solver. As `tau` shrinks, the rows
whose distance from their limit shrinks with it are the ones that end on it.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.control import Array, epsilon, namespace, repeat, select
from glmjax.core.engine import Engine, Task
from glmjax.core.sweep import Problem

FIRST_TAU = 0.1
_SHRINK = 0.1


class Path(NamedTuple):
    tau: Array  # of the next stage
    params: Array  # the maximum at the last stage
    slack: Array  # there, each row's distance from its limit
    ratio: Array  # and that distance over the one a stage before
    start: Array  # for the next stage
    sweeps: Array
    failed: Array


def relax(task: Task, tau: Array) -> tuple[Problem, Array]:
    """The problem with its barrier, and the weight of the weakest row's barrier."""
    xp, problem = namespace(task.params), task.problem
    reachable = xp.isfinite(task.edges)
    shift = tau * xp.where(problem.y == 0, task.anchor.mu, -0.5)
    weakest = xp.where(reachable, problem.weights * abs(shift), xp.inf).min()
    relaxed = problem._replace(y=xp.where(reachable, problem.y + shift, problem.y))
    return relaxed, xp.where(xp.isfinite(weakest), weakest, 0)


def follow_barrier(engine: Engine, task: Task) -> tuple[Path, Array]:
    """Shrink the barrier until it is clear which rows end on a limit. Returns those rows too."""
    xp, eps, p = namespace(task.params), epsilon(task.params), len(task.coef)
    edges = task.edges
    reachable = xp.isfinite(edges)
    edges, inward = xp.where(reachable, edges, 0), xp.sign(task.anchor.eta - edges)

    def stage(path: Path) -> Path:
        relaxed, weakest = relax(task, path.tau)
        state = engine.maximize(relaxed, path.start, task.settings._replace(slack=0.01 * weakest))
        slack = xp.where(reachable, inward * (relaxed.predictor(state.params[:p]) - edges), 1)
        ratio = slack / path.slack
        # The path is nearly straight in tau, so extend it, but keep every row off its limit.
        stride = xp.minimum(_SHRINK, 0.92 * ratio.min() / xp.maximum(1 - ratio.min(), eps))
        start = state.params + stride * (state.params - path.params)
        sweeps = path.sweeps + state.sweeps
        onward = Path(path.tau * _SHRINK, state.params, slack, ratio, start, sweeps, np.False_)
        return select(state.converged, onward, path._replace(failed=np.True_, sweeps=sweeps))

    def unfinished(path: Path) -> Array:
        magnitude = (abs(path.params[:p]) * task.span.reach).max()
        resolved = (path.ratio < 0.6) & (path.slack < eps**0.65 * magnitude)
        moving = (path.ratio.min() < 0.9) | (path.tau > 5e-4)
        return moving & (path.tau > eps**0.68) & ~resolved.any() & ~path.failed

    unknown = xp.full_like(edges, xp.inf)
    tau = task.params.dtype.type(FIRST_TAU)
    first = Path(
        tau, task.params, unknown, xp.ones_like(edges), task.params, np.int32(0), np.False_
    )
    path = repeat(unfinished, stage, first)
    # A row that presses on its limit closes in by the factor of tau; one that just touches it, by
    # that factor's root. A stage that fails from rounding alone, late on the path, does no harm.
    failed = path.failed & (path.tau > eps**0.35)
    return path._replace(failed=failed), reachable & (path.ratio < 0.6) & ~failed


def face(task: Task, active: Array) -> tuple[Array, Array]:
    """The nearest point that puts the `active` rows on their limits, and the moves that keep them
    there, as the columns of a matrix."""
    xp, problem = namespace(task.params), task.problem
    shrink = task.span.kept / xp.where(task.span.kept, task.span.reach, 1)
    R = problem.design.triangle(active.astype(task.params.dtype)) * shrink
    _, values, vectors = xp.linalg.svd(
        xp.concatenate([R, xp.diag(~task.span.kept) * abs(R).max()]), full_matrices=False
    )
    fixed = values > epsilon(R) ** 0.5 * values[0]
    vectors = shrink[:, None] * vectors.T
    gap = xp.where(active, task.edges - problem.predictor(task.coef), 0)
    inverse_gram = (vectors * fixed / xp.where(fixed, values, 1) ** 2) @ vectors.T
    return task.coef + inverse_gram @ problem.design.project(gap), vectors * ~fixed
