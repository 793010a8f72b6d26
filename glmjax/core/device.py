"""The engine for rows that lie on one device, under a trace."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp

from glmjax.core import solver
from glmjax.core.boundary import FIRST_TAU, relax
from glmjax.core.control import Array, epsilon
from glmjax.core.engine import Task
from glmjax.core.model import Anchor, Model
from glmjax.core.sizes import sizes
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, fold, sweep

T = TypeVar("T")


def blocked_sweep(
    problem: Problem, trial: Trial, span: tuple[Array, Array] | None = None, **options: bool
) -> Sums:
    size = min(sizes().block_rows(problem.design.width), len(problem.y))
    return fold(lambda block: sweep(block, trial, **options), problem, size, span)


class Device:
    """Runs everything as JAX operations, so that it can be jitted and vmapped."""

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State:
        return solver.maximize(problem.model, lambda t: blocked_sweep(problem, t), start, settings)

    def anchor(self, model: Model, mean: Array, variance: Array) -> Anchor:
        return model.anchor(mean, variance)

    def by_row(self, f: Callable[..., T], model: Model, *arrays: Array) -> T:
        return f(model, *arrays)

    def recede(self, task: Task, original: Problem, signs: Array) -> tuple[Array, Array, Array]:
        """Let the solver run away, and suspect the rows that it comes to fit almost perfectly."""
        problem = relax(task, FIRST_TAU)[0] if task.problem.model.bounded else task.problem
        state = self.maximize(problem, task.params, task.settings._replace(max_sweeps=100))
        coef = state.params[: len(task.coef)]
        mu = problem.model.link.inverse(problem.predictor(coef))
        scale = jnp.minimum(task.anchor.mu, 1)
        suspects = (signs != 0) & (abs(mu - problem.y) < epsilon(mu) ** 0.35 * scale)
        return suspects, task.span.basis.matrix @ coef, ~suspects.any()
