"""The fit of a family with several predictors, to rows in host memory."""

from functools import partial
from typing import Any, cast

import jax
import numpy as np

from glmjax.core import solver
from glmjax.core.basis import Basis, Span, find_span
from glmjax.core.careful import Failure, Solution
from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.joint import Joint
from glmjax.core.model import Model
from glmjax.core.sweep import Problem, complete
from glmjax.families.joint import Ordinal
from glmjax.host import slabs
from glmjax.host.design import Dense
from glmjax.host.recession import NOTICEABLE, Frame, Summed, maximize, probe, settle
from glmjax.host.rowwise import over_rows
from glmjax.host.runtime import program
from glmjax.host.survey import sample, survey

_START_ROWS = 2048
_GONE = 3.0  # how far a predictor has moved, at the least, once its information has died away


class Framed:
    """A problem with each predictor's columns in well-conditioned coordinates."""

    def __init__(self, problem: Problem) -> None:
        self.model, self.family = problem.model, cast(Joint, problem.model.family)
        self.raw, self.sources, self.owners = problem, self.family.sources, self.family.owners
        n = len(problem.y)
        self.count = max(n // 32, 40 * len(self.sources), 4000)
        few = sample(problem, self.count) if n >= 5 * self.count else problem
        spans = self._spans(few)
        if few is not problem and not all(_is_plain(span) for _, span in spans):
            spans = self._spans(problem)
        self.frame, self.problem = self._frame(spans), problem
        if self.frame.basis:
            blocks = [self._columns(problem, at).rebased(span.basis) for at, span in spans]
            Z = np.hstack([block.take(slice(None))[:, self._ordinal :] for block in blocks])
            self.problem = problem._replace(design=Dense(np.asfortranarray(Z)))
        self.few = (
            self.problem
            if few is problem
            else sample(self.problem, self.count)
            if self.frame.basis
            else few
        )
        self.origin = self._origin()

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

    def faces(self, directions: np.ndarray, params: np.ndarray, least: float) -> np.ndarray:
        """See `Summed.faces`."""
        signs = self.departures(params, probe(directions, self.frame.reach), least)
        rows, sides = signs.nonzero()
        if not len(rows):
            return np.zeros((0, directions.shape[1]))
        X, y = self.problem.design.X[rows], self.problem.y[rows]
        moves = [
            self._moves(X, y, direction, least)[range(len(y)), sides] for direction in directions.T
        ]
        return np.unique(np.transpose(moves) * signs[rows, sides, None], axis=0)

    def departures(
        self, params: np.ndarray, direction: np.ndarray, least: float = NOTICEABLE
    ) -> np.ndarray:
        """By row and margin: the way that it runs off along `direction`, or zero if it stays.

        Unless the family knows that, it is the way that it has gone so far.
        """
        rows, used = (self.problem.design.X, self.problem.y), complete(self.problem).weights > 0
        moved = (self._moves(*rows, direction, least) != 0) & used[:, None]
        if self.family.classes:
            return 1.0 * moved
        travel = self._moves(*rows, params - self.origin, least)
        return np.sign(travel) * (moved & (abs(travel) > _GONE))

    def _moves(
        self, X: np.ndarray, y: np.ndarray, direction: np.ndarray, least: float
    ) -> np.ndarray:
        moves = over_rows(_margin_changes, self.model, np.array([self.origin, direction]), X, y)
        return np.where(abs(moves) > least * (abs(direction) * self.frame.reach).max(), moves, 0)


def _is_plain(span: Span) -> bool:
    return bool(span.kept.all()) and span.basis.only_drops_columns


@program
def _levels(model: Model, y: Array, weights: Array, offset: Array) -> tuple[Array, Array]:
    return model.with_limits(y).levels(y, weights, offset)


def _margin_changes(model: Model, coef_and_change: Array, design: Columns, y: Array) -> Array:
    family: Any = model.family

    def margins(coef: Array) -> Array:
        eta, *further = family.predictors(design, y, coef)
        return family.with_extra(further).margins(y, eta)

    return jax.jvp(margins, (coef_and_change[0],), (coef_and_change[1],))[1]


@np.errstate(all="ignore")
def solve(problem: Problem, start: np.ndarray | None = None) -> Solution:
    framed = Framed(problem)
    frame, origin, sweep = framed.frame, framed.origin, partial(slabs.sweep, framed.problem)
    if not np.isfinite(origin).all():
        return Solution(origin, None, 0, Failure.NO_MAXIMUM)
    if start is None:
        start = _approach(framed)
    elif frame.basis:
        start = np.linalg.lstsq(frame.basis.matrix, start)[0]
    summed = Summed(problem.model, frame, origin, len(problem.y), sweep, framed.faces)
    found = settle(summed, start)
    if found.basis is None:
        return found
    separated = np.zeros(len(problem.y), bool)
    if found.diverging.any():
        matrix = found.basis.matrix + np.diag(found.aliased)
        direction = np.linalg.solve(matrix, found.direction)
        separated = framed.departures(found.params, direction).any(axis=1)
    return found._replace(separated=separated, boundary=np.zeros_like(separated))


def _approach(framed: Framed) -> np.ndarray:
    """A large problem starts from the fit to a sample, and approaches by cheap sweeps."""
    if framed.few is framed.problem:
        return framed.origin
    settings = solver.Settings(framed.frame.kept, framed.frame.reach, max_sweeps=30)
    sweep, whole = partial(slabs.sweep, framed.few), framed.problem
    rough = maximize(framed.model, sweep, framed.origin, settings._replace(laxity=1e6))
    if not rough.converged:
        return framed.origin
    share = complete(whole).weights.sum() / complete(framed.few).weights.sum()
    return slabs.approach(
        whole, rough.params, slabs.Curvature.of(rough, share), settings, framed.origin
    )
