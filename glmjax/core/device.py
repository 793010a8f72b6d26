"""The engine for rows that lie on one device, under a trace."""

from collections.abc import Callable
from typing import TypeVar

from glmjax.core import solver
from glmjax.core.cones import Projector, project
from glmjax.core.control import Array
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

    def sweep(self, problem: Problem, trial: Trial) -> Sums:
        return blocked_sweep(problem, trial)

    def projector(self) -> Projector:
        return project
