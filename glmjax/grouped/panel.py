"""A design of a few columns beside absorbed effects, and Newton's step on it.

The solver sees one vector: the columns' coefficients, and then the effects.
"""

from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from glmjax.core import solver
from glmjax.core.basis import Span
from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Whole, moments_of
from glmjax.core.rowwise import by_row, evaluate
from glmjax.core.solver import Settings, State, Step
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.designs.dense import Dense
from glmjax.diagnosis.rank import NOTICEABLE, ROUNDING, find_span, independent
from glmjax.grouped.factors import Crossed, Factors
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import inverse

_LONGEST = 3.0  # of one level's own step. Among many, a wild one would pass the line search.


class Panel(NamedTuple):
    """It is a `Design`, as far as a sweep needs one."""

    columns: np.ndarray  # (p, n)
    factors: Factors

    @property
    def width(self) -> int:
        return len(self.columns) + self.factors.width

    def times(self, params: np.ndarray) -> np.ndarray:
        coef, effects = np.split(params, [len(self.columns)])
        eta = self.factors.times(effects)
        eta += coef @ self.columns
        return eta

    def project(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.columns @ values, self.factors.project(values)])

    def gram(self, weights: np.ndarray) -> "Bordered":
        return Bordered(self, weights)


class Bordered:
    """A panel's information: that of its effects, with a dense border."""

    def __init__(self, panel: Panel, weights: np.ndarray) -> None:
        self.panel, self.crossed = panel, Crossed(panel.factors, weights)
        self._weighted = panel.columns * weights
        self.corner = self._weighted @ panel.columns.T
        self.explained: Any = None  # after a step: the effects that fit each column best

    def diagonal(self) -> np.ndarray:
        return np.concatenate([self.corner.diagonal(), self.crossed.diagonal])

    @cached_property
    def _border(self) -> np.ndarray:
        return self.panel.factors.project(self._weighted)

    def step(
        self,
        score: np.ndarray,
        scale: float,
        tolerance: float,
        guess: Any = None,
        invert: Any = inverse,
    ) -> Step:
        """Newton's. `scale` is about the residuals' sum of squares, and `guess` is
        a like matrix's `explained`."""
        own, pulls = np.split(score, [p := len(self.corner)])
        diagonal, squares = self.crossed.diagonal, self.corner.diagonal()
        if not (diagonal >= 0).all():
            return Step(score * np.nan, np.nan, np.nan)
        # The pulls are those of a vector with about this sum of squares, some of it unexplained.
        spread = 2 * np.sum(pulls**2 / diagonal, where=diagonal > 0) * len(self.panel.factors.codes)
        guess = guess if guess is None else np.c_[guess, 0 * pulls]
        both, left = self.crossed.solve(
            np.c_[self._border, pulls],
            np.r_[squares, spread],
            tolerance,
            guess,
            np.r_[squares, scale],
        )
        explained = self.explained = both[:, :p]
        within = self.corner - explained.T @ (self._border + left[:, :p])
        covariance = invert((within + within.T) / 2) if p else within
        coef = covariance @ (own - explained.T @ pulls)
        step = np.concatenate([coef, both[:, p] - explained @ coef])
        return Step(step, score @ step, (covariance.diagonal() * squares).max(initial=1))


def climb(model: Model, block: Block, start: Any, settings: Settings) -> tuple[State, Bordered]:
    """The solver's end, and the last information. The steps are solved for ever more closely."""
    last: Any = None
    tolerances = (max(0.1**k, 1e-6) for k in count(2))

    def propose(params: np.ndarray, sums: Sums) -> Step:
        nonlocal last
        guess = None if last is None or np.isnan(last.explained).any() else last.explained
        information, p = sums.information, len(block.design.columns)
        diagonal, pulls, scale = information.crossed.diagonal, sums.score[p:], abs(sums.objective)
        if model.dimensionless:
            np.maximum(diagonal, abs(pulls) / _LONGEST, out=diagonal, where=diagonal >= 0)
            scale += diagonal.sum()
        step = information.step(sums.score, scale, next(tolerances), guess)
        last = last if information.explained is None else information
        return step

    if start is None:
        start = _start(model, block)
    return solver.maximize(model, partial(sweep, model, block), start, settings, propose), last


def _forward(model: Model, mu: Array) -> Array:
    return model.link.forward(mu, model.family.means)


def _start(model: Model, block: Block) -> np.ndarray:
    """One step from means halfway between each response and its level's, or else a constant."""
    (columns, factors), whole = block.design, block.complete()
    codes, moments = factors.codes[factors.largest], moments_of(Whole(block))
    anchor, totals = evaluate(Model.anchor, model, moments), np.bincount(codes, whole.weights)
    means = np.bincount(codes, whole.weights * block.y) / np.where(totals > 0, totals, 1)
    eta = by_row(_forward, model, (block.y + (0.999 * means + 0.001 * anchor.mu)[codes]) / 2)
    eta[~np.isfinite(eta)] = anchor.eta
    sums = sweep(model, block, Trial(np.zeros(0), True, 0.0), eta=eta)
    weights = sums.information.crossed.weights
    score = sums.score + block.design.project(weights * (eta - anchor.eta - whole.offset))
    start, constant = (
        sums.information.step(score, abs(sums.objective), 1e-2).step,
        np.zeros(block.design.width),
    )
    constant[len(columns) :][factors.slots[factors.largest]] = 1
    start += anchor.eta * constant
    if not (model.bounded or np.isnan(start).any()):
        return start
    points = start, (anchor.eta - moments.offset) * constant
    heights = [sweep(model, block, Trial(own, True, 0.0), False).objective for own in points]
    return points[0 if heights[0] > np.nan_to_num(heights[1], nan=-np.inf) else 1]


class Within(NamedTuple):
    """Columns less what the effects explain: `X - D centres`."""

    columns: np.ndarray  # (p, n)
    centres: np.ndarray  # (levels, p)

    @classmethod
    def centred(cls, X: np.ndarray, factors: Factors) -> "Within":
        """Only on the means of all the rows."""
        means, centres = X.mean(axis=0), np.zeros((factors.width, X.shape[1]))
        centres[factors.slots[factors.largest]] = means
        return cls(np.subtract(X.T, means[:, None], order="C"), centres)

    def less(self, factors: Factors, explained: np.ndarray) -> "Within":
        return Within(self.columns - factors.times(explained), self.centres + explained)

    def under(self, crossed: Crossed) -> "Within":
        """For any columns. They are solved for on orthonormal ones, so that the errors of those
        that nearly repeat each other cancel."""
        Q, R = np.linalg.qr(self.columns.T)
        return self.less(crossed.factors, crossed.fitted(np.ascontiguousarray(Q.T)) @ R)


def span_within(X: np.ndarray, within: Within, used: np.ndarray, allowed: np.ndarray) -> Span:
    """What the `allowed` columns add to the effects, in the rows with 1 for `used`."""
    plain = find_span(Dense(X).with_constant(), used, np.r_[True, allowed])
    rotation, design = plain.basis.rotation[1:, 1:], Dense(within.columns.T)
    centred = Dense(X - used @ X / max(used.sum(), 1))
    ridge = np.diag(ROUNDING / 10 * Dense(centred.X @ rotation).gram(used).diagonal())
    kept = independent(Dense(design.X @ rotation).gram(used), ridge, plain.kept[1:])
    span = find_span(design, used, kept)
    moves = span.basis.matrix * span.kept
    parts = moves @ span.inverse_gram @ Dense(design.X @ moves).cross(design, used)
    own, whole = (np.sqrt(each.gram(used).diagonal()) for each in (design, centred))
    parts[abs(parts) * own[:, None] <= 10 * NOTICEABLE * whole] = 0
    return span._replace(null=(np.eye(len(kept)) - parts) * (allowed & ~span.kept))
