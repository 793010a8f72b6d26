"""What the handling of hard cases needs from the place where the rows are kept."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from glmjax.core.basis import Span, find_span
from glmjax.core.cones import Projector
from glmjax.core.control import Array, namespace
from glmjax.core.linalg import moments
from glmjax.core.model import Anchor, Model
from glmjax.core.solver import EXACTING, PATIENT_SWEEPS, Settings, State
from glmjax.core.sweep import Problem, Sums, Trial

T = TypeVar("T")


class Task(NamedTuple):
    """A problem in well-conditioned coordinates, with a point to go on from."""

    problem: Problem
    span: Span
    anchor: Anchor
    params: Array
    settings: Settings

    @property
    def coef(self) -> Array:
        return self.params[: len(self.span.kept)]

    @property
    def edges(self) -> Array:
        """For a row whose response is an end of the mean's range, `eta` at that end; else NaN."""
        problem, xp = self.problem, namespace(self.problem.y)
        (low, high), (at_low, at_high) = problem.model.family.means, self.anchor.limits
        edges = xp.where(problem.y == low, at_low, xp.where(problem.y == high, at_high, xp.nan))
        return xp.where(problem.weights > 0, edges, xp.nan)


class Engine(Protocol):
    """The device, under a trace, or the host, which sends rows to compiled programs."""

    def maximize(self, problem: Problem, start: Array, settings: Settings) -> State: ...

    def anchor(self, model: Model, mean: Array, variance: Array) -> Anchor: ...

    def by_row(self, f: Callable[..., T], model: Model, *arrays: Array) -> T:
        """`f(model, *arrays)`, for a JAX function that works row by row."""

    def sweep(self, problem: Problem, trial: Trial) -> Sums: ...

    def projector(self) -> Projector:
        """For a run of projections onto cones with the same faces."""


def prepare(engine: Engine, problem: Problem, allowed: Array) -> Task:
    """Move to the span of the `allowed` columns, at the predictor that is nearest to constant."""
    xp = namespace(problem.y)
    rows = (problem.weights > 0).astype(problem.y.dtype)
    span = find_span(problem.design, rows, allowed)
    problem = problem._replace(design=problem.design.rebased(span.basis))
    anchor = engine.anchor(problem.model, *moments(problem.y, problem.weights))
    coef = span.inverse_gram @ problem.design.project(rows * (anchor.eta - problem.offset))
    free = xp.concatenate([span.kept, xp.full(len(anchor.extra), xp.any(rows > 0))])
    settings = Settings(free, span.reach, quick=False, max_sweeps=PATIENT_SWEEPS, laxity=EXACTING)
    return Task(problem, span, anchor, xp.concatenate([coef, anchor.extra]), settings)


def row_terms(model: Model, eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's mean, score and expected curvature, for `Engine.by_row`."""
    _, score, curvature = model.rows(eta, y, True)
    return model.link.inverse(eta), score, curvature
