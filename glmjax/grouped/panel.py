"""A design of a few columns beside absorbed effects, and Newton's step on it.

The solver sees one vector: the columns' coefficients, and then the effects.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import call, iadd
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
from glmjax.grouped.factors import EXACT, Crossed, Factors, Regression
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import inverse, standard_errors

_LONGEST = 3.0  # of one level's own step. Among many, a wild one would pass the line search.
_LOOSE = 1e-2  # a tolerance. While steps stay long, as under separation, a closer one is costly.
_MANY = 100_000  # rows


@dataclass(frozen=True, eq=False)
class Panel:
    """It is a `Design`, as far as a sweep needs one."""

    columns: np.ndarray  # (p, n)
    factors: Factors

    @property
    def width(self) -> int:
        return len(self.columns) + self.factors.width

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each column's root mean square."""
        return np.sqrt([own @ own / len(own) for own in self.columns])

    def times(self, params: np.ndarray) -> np.ndarray:
        coef, effects = np.split(params, [len(self.columns)])
        parts = partial(self.factors.times, effects), partial(np.matmul, coef, self.columns)
        return iadd(*self.factors.each(call, parts))

    def project(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.columns @ values, self.factors.project(values)])

    def gram(self, weights: np.ndarray) -> "Bordered":
        return Bordered(self, Crossed(self.factors, weights))


class Bordered(NamedTuple):
    """A panel's information: that of its effects, with a border that a `Regression` stands for."""

    panel: Panel
    crossed: Crossed

    def diagonal(self) -> np.ndarray:
        """The columns' part is only of the right size, which is all that the solver needs."""
        weight = self.crossed.diagonal[self.panel.factors.slots[0]].sum()
        return np.concatenate([self.panel.sizes**2 * weight, self.crossed.diagonal])

    def step(
        self, score: Any, border: Regression, scale: float, tolerance: float, invert: Any = inverse
    ) -> Step:
        """Newton's. `scale` is about the residuals' sum of squares."""
        own, pulls = np.split(score, [p := len(border.squares)])
        covariance = invert(border.within) if p else border.within
        coef = covariance @ (own - pulls @ border.effects)
        effects = self.crossed.answer(pulls[:, None], tolerance, scale)[:, 0]
        step = np.concatenate([coef, effects - border.effects @ coef])
        return Step(step, score @ step, (covariance.diagonal() * border.squares).max(initial=1))


class Climbed(NamedTuple):
    state: State
    crossed: Crossed  # at the last step
    border: Regression  # at some earlier one, perhaps


def climb(model: Model, block: Block, start: Any, settings: Settings) -> Climbed:
    """Steps are solved for more closely as they shrink. Among many rows, the border hardly
    changes once the coefficients have all but settled, and a quick fit then keeps it."""
    crossed: Any = None
    border: Any = None
    columns, settled = block.design.columns, False
    tolerance, longest, p = _LOOSE, np.inf, len(columns)
    if start is None:
        start, border = _start(model, block)

    def propose(params: np.ndarray, sums: Sums) -> Step:
        nonlocal crossed, border, settled, tolerance, longest
        crossed = sums.information.crossed
        diagonal, scale = crossed.diagonal, abs(sums.objective)
        if not (diagonal >= 0).all():
            return Step(params * np.nan, np.nan, np.nan)
        if model.dimensionless:
            np.maximum(diagonal, abs(sums.score[p:]) / _LONGEST, out=diagonal)
            scale += diagonal.sum()
        if not settled:
            usable = border and np.isfinite(border.effects).all()
            border = crossed.regress(columns, tolerance, border.effects if usable else None)
        step = sums.information.step(sums.score, border, scale, tolerance)
        shrinks = 0.5 * longest > (longest := abs(step.step[p:]).max())
        tolerance = max(tolerance / 10, 1e-6) if shrinks else _LOOSE
        moved = abs(step.step[:p]) @ block.design.sizes
        settled = settings.quick and model.dimensionless and len(block.y) > _MANY and moved < 0.1
        return step

    state = solver.maximize(model, partial(sweep, model, block), start, settings, propose)
    return Climbed(state, crossed, border)


def _forward(model: Model, mu: Array) -> Array:
    return model.link.forward(mu, model.family.means)


def _start(model: Model, block: Block) -> tuple[np.ndarray, Regression]:
    """One step from means halfway between each response and its level's, or else a constant."""
    columns, factors, whole = block.design.columns, block.design.factors, block.complete()
    codes, moments = factors.codes[factors.largest], moments_of(Whole(block))
    anchor, totals = evaluate(Model.anchor, model, moments), np.bincount(codes, whole.weights)
    means = np.bincount(codes, whole.weights * block.y) / np.where(totals > 0, totals, 1)
    eta = by_row(_forward, model, (block.y + (0.999 * means + 0.001 * anchor.mu)[codes]) / 2)
    eta[~np.isfinite(eta)] = anchor.eta
    sums = sweep(model, block, Trial(np.zeros(0), True, 0.0), eta=eta)
    weights = sums.information.crossed.weights
    score = sums.score + block.design.project(weights * (eta - anchor.eta - whole.offset))
    border, constant = (
        sums.information.crossed.regress(columns, _LOOSE),
        np.zeros(block.design.width),
    )
    start = sums.information.step(score, border, abs(sums.objective), _LOOSE).step
    constant[len(columns) :][factors.slots[factors.largest]] = 1
    start += anchor.eta * constant
    if not (model.bounded or np.isnan(start).any()):
        return start, border
    points = start, (anchor.eta - moments.offset) * constant
    heights = [sweep(model, block, Trial(own, True, 0.0), False).objective for own in points]
    return points[0 if heights[0] > np.nan_to_num(heights[1], nan=-np.inf) else 1], border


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
        """The columns are changed in place."""
        for column, effects in zip(self.columns, explained.T, strict=True):
            column -= factors.times(effects)
        return self._replace(centres=self.centres + explained)

    def under(self, crossed: Crossed) -> "Within":
        """For any columns. They are solved for on orthonormal ones, so that the errors of those
        that nearly repeat each other cancel."""
        Q, R = np.linalg.qr(self.columns.T)
        return self.less(
            crossed.factors, crossed.regress(np.ascontiguousarray(Q.T), EXACT / 10).effects @ R
        )


def frame(X: np.ndarray, factors: Factors, used: Any, allowed: np.ndarray) -> tuple[Within, Span]:
    """What the `allowed` columns add to the effects, in the rows that are `used`."""
    within = Within.centred(X, factors).under(Crossed(factors, used := 1.0 * used))
    plain = find_span(Dense(X).with_constant(), used, np.r_[True, allowed])
    rotation, design = plain.basis.rotation[1:, 1:], Dense(within.columns.T)
    centred = Dense(X - used @ X / max(used.sum(), 1))
    ridge = np.diag(ROUNDING / 10 * Dense(centred.X @ rotation).gram(used).diagonal())
    kept = independent(Dense(design.X @ rotation).gram(used), ridge, plain.kept[1:])
    span = find_span(design, used, kept)
    moves = span.basis.matrix * span.kept
    parts = moves @ span.inverse_gram @ Dense(design.X @ moves).cross(design, used)
    doubt = np.outer(standard_errors(moves, span.inverse_gram), np.sqrt(len(X)) * X.std(axis=0))
    parts[abs(parts) <= NOTICEABLE * doubt] = 0
    return within, span._replace(null=(np.eye(len(kept)) - parts) * (allowed & ~span.kept))
