"""A problem with several predictors, each on well-conditioned columns."""

from typing import cast

import numpy as np

from glmjax.core.basis import Basis, Span, find_span
from glmjax.core.control import Array
from glmjax.core.joint import Joint
from glmjax.core.model import Model
from glmjax.core.sweep import Problem, complete
from glmjax.families.joint import Ordinal
from glmjax.host.design import Dense
from glmjax.host.frame import Frame
from glmjax.host.survey import sample, survey
from glmjax.numerics.compiling import program

_START_ROWS = 2048


class Framed:
    """`problem` is on the coordinates of `frame`, and `few` is a sample if that is large."""

    def __init__(self, problem: Problem) -> None:
        self.model, self.family = problem.model, cast(Joint, problem.model.family)
        self.sources, self.owners = self.family.sources, self.family.owners
        self.problem, self.few = problem, self._sample(problem)
        spans = self._spans(self.few)
        if self.few is not problem and not all(span.is_plain for _, span in spans):
            spans = self._spans(problem)
        self.frame = self._frame(spans)
        if self.frame.basis:
            blocks = [self._columns(problem, at).rebased(span.basis) for at, span in spans]
            Z = np.hstack([block.take(slice(None))[:, self._ordinal :] for block in blocks])
            self.problem = problem._replace(design=Dense(np.asfortranarray(Z)))
            self.few = self._sample(self.problem)
        self.origin = self._origin()

    def _sample(self, problem: Problem) -> Problem:
        count = max(len(problem.y) // 32, 40 * len(self.sources), 4000)
        return sample(problem, count) if len(problem.y) >= 5 * count else problem

    @property
    def _ordinal(self) -> bool:
        """Then thresholds stand for an intercept, so columns may be centred or aliased with it."""
        return isinstance(self.family, Ordinal)

    def _columns(self, problem: Problem, at: slice) -> Dense:
        X = problem.design.X[:, at]
        return Dense(np.column_stack([np.ones(len(X)), X]) if self._ordinal else X)

    def _spans(self, problem: Problem) -> list[tuple[slice, Span]]:
        used = 1.0 * (complete(problem).weights > 0)
        designs = [(at, self._columns(problem, at)) for at in self.family.columns if at]
        return [(at, find_span(own, used, np.ones(own.width, bool))) for at, own in designs]

    def _frame(self, spans: list[tuple[slice, Span]]) -> Frame:
        reach = np.ones(len(self.sources))
        if not self._ordinal:
            runs = [np.flatnonzero(self.owners == k) for k in np.unique(self.owners)]
            firsts = {at.start: span for at, span in spans}
            pairs = [(run, firsts[j]) for run in runs if (j := self.sources[run[0]]) >= 0]
            return Frame.joining(reach, pairs)
        span, p = spans[0][1], spans[0][0].stop
        matrix, zero = span.basis.matrix, np.zeros(p)
        slopes = span._replace(
            basis=Basis(zero, zero, matrix[1:, 1:]),
            kept=span.kept[1:],
            null=span.null[1:, 1:],
            reach=span.reach[1:],
        )
        frame = Frame.joining(reach, [(np.arange(p), slopes)])
        if frame.basis and frame.null is not None:
            frame.basis.rotation[p:, :p], frame.null[p:, :p] = -matrix[0, 1:], -span.null[0, 1:]
        return frame

    def _origin(self) -> np.ndarray:
        """A rough constant fit. It also puts the frame's `reach` in the units of the response."""
        few = complete(
            self.few if len(self.few.y) <= _START_ROWS else sample(self.few, _START_ROWS)
        )
        pad = 0, _START_ROWS - len(few.y)
        rows = np.pad(few.y, pad, "edge"), np.pad(few.weights, pad), np.pad(few.offset, pad)
        shapeless = self.model.replace(family=self.family.replace(widths=()))
        levels, unit = _levels(shapeless, *rows)
        self.frame.reach[self.owners == 0] /= unit
        ones = np.ones(few.design.width + 1)
        for at in filter(None, self.family.columns):
            if at.stop > at.start:
                ones[at] = survey(self.few._replace(design=Dense(self.few.design.X[:, at]))).ones
        if self._ordinal:
            ones[:-1] = 0
        return ones[self.sources] * levels[self.owners] * self.frame.kept


@program
def _levels(model: Model, y: Array, weights: Array, offset: Array) -> tuple[Array, Array]:
    return model.with_limits(y).levels(y, weights, offset)
