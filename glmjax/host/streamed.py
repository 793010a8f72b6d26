"""The fit to a `Stream`. All is a fold over its batches, so memory does not grow with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np

from glmjax.core.basis import Basis, find_span
from glmjax.core.careful import Failure
from glmjax.core.model import Model
from glmjax.core.solver import Settings
from glmjax.core.sweep import Problem
from glmjax.data import Dataset
from glmjax.data.split import Split
from glmjax.errors import InputError
from glmjax.host import slabs
from glmjax.host.census import Census, Marked
from glmjax.host.design import Dense
from glmjax.host.estimate import Estimate, pose, with_columns
from glmjax.host.faces import faces_of, mark_rows
from glmjax.host.frame import Frame
from glmjax.host.recession import settle
from glmjax.host.sparse import design_of
from glmjax.host.stream import Stream, add
from glmjax.host.summed import Summed
from glmjax.host.survey import survey

T = TypeVar("T")


@np.errstate(all="ignore")
def estimate_stream(
    model: Model, stream: Stream, sample: Dataset, census: Census
) -> "StreamedEstimate":
    """Newton's method, from the fit to the sample."""
    frame = _frame(stream, sample, census)

    def on_frame(data: Dataset) -> Problem:
        problem = pose(model, data)
        design = problem.design
        return problem._replace(design=design.rebased(frame.basis) if frame.basis else design)

    def faces(directions: np.ndarray, params: np.ndarray, least: float) -> np.ndarray:
        return stream.fold(
            lambda data: faces_of(on_frame(data), frame.reach, directions, params, least),
            lambda *parts: np.unique(np.vstack(parts), axis=0),
        )

    def sweep(trial: Any) -> Any:
        return stream.fold(lambda data: slabs.sweep(on_frame(data), trial))

    origin = survey(on_frame(sample)).origin(model, frame.kept)
    free = np.pad(frame.kept, (0, model.family.n_extra), constant_values=True)
    rough = slabs.maximize(on_frame(sample), origin, Settings(free, frame.reach, laxity=1e4))
    start = rough.params if rough.converged and not model.bounded else origin
    solution = settle(Summed(model, frame, origin, census.rows, sweep, faces), start)
    if solution.failure:
        solution = solution._replace(failure=Failure.TOO_LARGE_TO_DIAGNOSE)
    solution = mark_rows(solution, pose(model, sample), design_of(sample.X).reach)
    return StreamedEstimate(model, sample, solution, stream, census)


def _frame(stream: Stream, sample: Dataset, census: Census) -> Frame:
    """The sample has every level. If its other columns are unremarkable, so are the whole's."""
    X, reach = sample.X, design_of(sample.X).reach
    at = X.positions if isinstance(X, Split) else np.arange(len(reach))
    allowed = np.ones(len(at), bool)
    span = find_span(_dense_part(X, at), np.ones(len(X)), allowed)
    if not span.is_plain:
        span = find_span(_Columns(stream, at), np.array([float(census.rows)]), allowed)
    return Frame.joining(np.where(reach > 0, reach, 1), [(at, span)])


def _dense_part(X: Any, at: np.ndarray) -> Dense:
    return Dense(np.asarray(X if len(at) == X.shape[1] else X[:, at]))


@dataclass(frozen=True)
class _Columns:
    """As much of a design as finding its span takes. Every row counts."""

    stream: Stream
    at: np.ndarray
    bases: tuple[Basis, ...] = ()

    def rebased(self, basis: Basis) -> "_Columns":
        return replace(self, bases=(basis,))

    def _of(self, data: Dataset) -> Dense:
        return Dense(_dense_part(data.X, self.at).X, self.bases)

    def extent(self, _: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.stream.fold(
            lambda data: self._of(data).extent(None),
            lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        )

    def triangle(self, _: Any) -> np.ndarray:
        return self.stream.fold(
            lambda data: self._of(data).triangle(np.ones_like(data.y)),
            lambda *parts: np.linalg.qr(np.vstack(parts), mode="r"),
        )


@dataclass(frozen=True, eq=False)
class StreamedEstimate(Estimate):
    """Its `data` is only a sample, so whatever needs every row at once is refused."""

    stream: Stream
    whole: Census

    def fold(self, f: Callable[[Estimate], T], merge: Callable[[T, T], T] = add) -> T:
        def of_batch(data: Dataset) -> T:
            return f(
                Estimate(
                    self.model,
                    data,
                    mark_rows(self.solution, pose(self.model, data), self.column_sizes),
                )
            )

        return self.stream.fold(of_batch, merge)

    def restricted(self, columns: np.ndarray, model: Model | None = None) -> Estimate:
        stream = replace(
            self.stream, alter=lambda data: with_columns(self.stream.alter(data), columns)
        )
        return estimate_stream(
            model or self.model, stream, with_columns(self.data, columns), self.census
        )

    @cached_property
    def census(self) -> Census:
        return self.whole

    @cached_property
    def separation(self) -> Marked:
        if not self.diverging.any():
            return Marked()
        return self.fold(lambda part: part.separation, Marked.join)

    @cached_property
    def yes_or_no(self) -> bool:
        return self._sample.yes_or_no and self.fold(lambda part: part.yes_or_no, min)

    @cached_property
    def profilable(self) -> bool:
        return False

    @cached_property
    def reach(self) -> float:
        return self._sample.reach

    @cached_property
    def column_sizes(self) -> np.ndarray:
        return self._sample.column_sizes

    @property
    def _sample(self) -> Estimate:
        return Estimate(self.model, self.data, self.solution)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "This needs every row in memory, and the model was fitted in batches. Coefficients, "
            "anova, Wald tests, robust errors and predictions for new rows work. For the rest, fit "
            "a sample."
        )

    design = _refuse
    problem = finite_eta = counts = property(_refuse)
    separated = boundary = property(_refuse)
