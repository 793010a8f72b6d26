"""The engine for rows that lie on one device, under a trace."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from glmjax.core import solver
from glmjax.core.cones import Projector, project
from glmjax.core.control import Array
from glmjax.core.model import Anchor, Model
from glmjax.core.modes import highest
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, fold, sweep
from glmjax.numerics.sizes import sizes

T = TypeVar("T")


class Device(NamedTuple):
    """Runs everything as JAX operations, so that it can be jitted and vmapped."""

    block_rows: int | None = None
    span: tuple[Array, Array] | None = None  # the rows that count

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State:
        climb = partial(solver.maximize, problem.model, partial(self.sweep, problem))
        return highest(problem.model, climb, start, settings)

    def sweep(self, problem: Problem, trial: Trial, with_information: bool = True) -> Sums:
        size = min(self.block_rows or sizes().block_rows(problem.design.width), len(problem.y))
        of_block = partial(sweep, trial=trial, with_information=with_information)
        return fold(of_block, problem, size, self.span)

    def anchor(self, model: Model, mean: Array, variance: Array) -> Anchor:
        return model.anchor(mean, variance)

    def by_row(self, f: Callable[..., T], model: Model, *arrays: Array) -> T:
        return f(model, *arrays)

    def projector(self) -> Projector:
        return project
