"""A feasible start, when a link has limits and no constant predictor is to be had."""

import numpy as np

from glmjax.core.control import Array, epsilon, namespace, repeat, when
from glmjax.core.engine import Task

_ROUNDS = 200
_LENGTHS = 0.25 ** np.arange(8)


def make_feasible(task: Task) -> tuple[Task, Array, Array]:
    """The task at a strictly feasible point, whether there is one, and the rows pinned to a limit.

    A pinned row is all zeros, with its predictor on the limit that fits it perfectly. No
    coefficient moves it, so it leaves the fit.
    """
    xp = namespace(task.params)
    pinned = xp.zeros(len(task.problem.y), bool)
    if not task.problem.model.bounded:
        return task, np.True_, pinned

    def repair(state: tuple[Array, Array]) -> tuple[Array, Array]:
        problem = task.problem
        still = problem.design.quadratic(task.span.inverse_gram) == 0
        pinned = still & (problem.offset == task.edges)
        return _push_inside(_without(task, pinned)), pinned

    params, pinned = when(~_inside(task, task.coef), repair, (task.params, pinned))
    task = _without(task, pinned)._replace(params=params)
    return task, _inside(task, task.coef), pinned


def _without(task: Task, rows: Array) -> Task:
    weights = namespace(rows).where(rows, 0, task.problem.weights)
    return task._replace(problem=task.problem._replace(weights=weights))


def _inside(task: Task, coef: Array) -> Array:
    """Whether every row is within the limits by more than rounding."""
    eta, limits = task.problem.predictor(coef), task.anchor.limits
    margin = 1e3 * epsilon(eta) * (abs(coef) * task.span.reach).max()
    inside = (eta > limits.min() + margin) & (eta < limits.max() - margin)
    return (inside | (task.problem.weights == 0)).all()


def _push_inside(task: Task) -> Array:
    """Newton's method on the squared distances by which rows overstep a margin inside the limits.

    The margin narrows whenever it proves too wide to reach.
    """
    xp, problem, limits = namespace(task.params), task.problem, task.anchor.limits
    rows, kept = problem.weights > 0, task.span.kept

    def excess(eta: Array, margin: Array) -> Array:
        return rows * (xp.clip(eta, limits.min() + margin, limits.max() - margin) - eta)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, coef, margin = state
        eta = problem.predictor(coef)
        pull = excess(eta, margin)
        weights = rows * ((pull != 0) + epsilon(eta) ** 0.5).astype(eta.dtype)
        R = problem.design.triangle(weights) * kept
        step = xp.linalg.solve(R.T @ R + xp.diag(~kept), problem.design.project(pull) * kept)
        change, lengths = problem.design.times(step), xp.asarray(_LENGTHS, eta.dtype)
        losses = xp.stack([(excess(eta + t * change, margin) ** 2).sum() for t in lengths])
        stalled = losses.min() > 0.99 * (pull @ pull)
        return (
            count + 1,
            coef + lengths[losses.argmin()] * step,
            xp.where(stalled, margin / 8, margin),
        )

    widest = abs(limits - task.anchor.eta).min() / 2
    unfinished = lambda state: (state[0] < _ROUNDS) & ~_inside(task, state[1])  # noqa: E731
    _, coef, _ = repeat(unfinished, improve, (0, task.coef, widest))
    return xp.concatenate([coef, task.anchor.extra])
