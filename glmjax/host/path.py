"""Penalised fits at a falling sequence of strengths, each starting from the last.

Only a working set of columns is fitted. Every few strengths the conditions for a maximum are
checked on all columns, and the fits are redone if the set proves too small.
"""

from collections.abc import Iterator

import numpy as np

from glmjax.core import lasso
from glmjax.core.linalg import moments
from glmjax.core.penalty import Penalty, Prices, unit_prices
from glmjax.core.solver import Settings
from glmjax.core.sweep import Problem
from glmjax.host.engine import Host
from glmjax.host.subproblem import Subproblem

Bounds = tuple[np.ndarray, np.ndarray]

ADMITTED_AT_ONCE = 100  # columns, or as many as are in the working set
_BETWEEN_CHECKS = 4
_SWEEPS = 100
# The last step is still taken, and leaves an error thirty or more times smaller than itself.
_LAXITY, _LAXITY_IF_LARGE = 2000, 60_000


class Tracker:
    """Follows the solution of one problem, whose weights and offset are arrays, down its path."""

    def __init__(self, problem: Problem, penalty: Penalty, bounds: Bounds) -> None:
        model, design, y, weights, offset, _ = problem
        scales, self._p = design.scales(weights), design.width
        self.prices = unit_prices(penalty, bounds, scales, weights.sum(), model.family.n_extra)
        self.anchor, self.sweeps = Host().anchor(model, *moments(y, weights)), 0
        self._sizes = scales.sd if penalty.standardize else 1

        # A column far from zero is centred, if the intercept is free to make up for it.
        free = scales.intercept & np.isinf(np.array(bounds)).all(axis=0) & (penalty.matrix is None)
        far = free.any() & ~scales.constant & (abs(scales.mean) > 100 * scales.sd)
        self._centre, self._ones = np.where(far, scales.mean, 0), scales.ones
        self._reach = scales._replace(mean=scales.mean - self._centre).reach
        self._whole = problem._replace(design=design.centred(self._centre) if far.any() else design)
        self._on_limits = False

        level = scales.ones * (self.anchor.eta - moments(offset, weights)[0])
        self.origin = self.prices.snap(np.concatenate([level, self.anchor.extra]))
        self.null = self._fit_unpenalised()

    @property
    def largest_strength(self) -> float:
        """The least at which every penalised coefficient is zero. Ridge has none, so as in glmnet
        it gets that of an `l1_ratio` of 0.001."""
        if self.null is None:
            return 1.0
        l1, l2 = self.prices.l1[: self._p], self.prices.l2[: self._p]
        price = np.maximum(l1, 1e-3 * l2 / np.where(l2 > 0, self._sizes, 1))
        pull = abs(self._null_score)[price > 0] / price[price > 0]
        return float(pull.max(initial=0)) * (1 + 1e-9)

    def follow(self, strengths: np.ndarray) -> Iterator[np.ndarray]:
        """The parameters at each of these falling strengths. It ends early if a fit fails."""
        if self.null is None:
            return
        params, score, last = self.null, self._null_score, self.largest_strength
        l1 = self.prices.l1[: self._p]
        for first in range(0, len(strengths), _BETWEEN_CHECKS):
            some = strengths[first : first + _BETWEEN_CHECKS]
            self._admit(abs(score) / l1, some[-1] - (last - some[-1]) / 8)  # a sequential rule
            while (fits := self._fit_each(params, some)) and len(self._part.columns) < self._p:
                scores = self._scores(fits)
                score, urge = scores[-1], abs(scores) / (l1 * some[: len(fits), None])
                if not self._admit(urge.max(axis=0), 1 + 1e-9):
                    break
            for params in fits:
                yield self._shifted(params, -1)
            if len(fits) < len(some):
                return
            last = some[-1]

    def effective_df(self, params: np.ndarray, strength: float) -> float:
        params = self._shifted(params, 1)
        self._work_on(np.flatnonzero(params[: self._p]))
        return self._part.effective_df(params, self.prices.times(strength))

    def _shifted(self, params: np.ndarray, sign: int) -> np.ndarray:
        """With the intercept for the centred columns, or with -1 for the original ones."""
        coef = params[: self._p]
        return np.append(coef + sign * self._ones * (self._centre @ coef), params[self._p :])

    def _scores(self, fits: list[np.ndarray]) -> np.ndarray:
        """Every column's score at each fit."""
        return self._whole.design.project(np.array([self._part.row_terms(f)[0] for f in fits]))

    def _work_on(self, columns: np.ndarray) -> None:
        self._part = Subproblem(self._whole, columns if len(columns) else np.zeros(1, int))

    def _admit(self, urge: np.ndarray, threshold: float) -> bool:
        """Add the columns whose urge passes the threshold: all that have no lasso penalty, and of
        the rest the most urgent, up to as many again as there are. Returns whether any did."""
        l1, _, matrix, lower, upper = self.prices.on(np.arange(self._p))
        urge, columns = np.where((l1 > 0) & (matrix is None), urge, np.inf), self._part.columns
        new = np.setdiff1d(np.flatnonzero((lower < upper) & (urge > threshold)), columns, True)
        if len(new):
            room = np.isinf(urge[new]).sum() + max(len(columns), ADMITTED_AT_ONCE)
            columns = np.append(columns, new[np.argsort(-urge[new])[:room]])
            self._work_on(np.arange(self._p) if 2 * len(columns) > self._p else columns)
        return bool(len(new))

    def _fit_unpenalised(self) -> np.ndarray | None:
        l1, l2, matrix, lower, upper = self.prices
        held = (l1 > 0) | (l2 > 0) | (lower == upper) | (matrix is not None and matrix.any(axis=0))
        self._work_on(np.flatnonzero((~held | (self.origin != 0))[: self._p]))
        lower, upper = np.where(held, self.origin, [lower, upper])
        null = self._fit(self.origin, self.prices.times(0)._replace(lower=lower, upper=upper), 1)
        self._null_score = self._scores([self.origin if null is None else null])[0]
        return null

    def _fit_each(self, params: np.ndarray, strengths: np.ndarray) -> list[np.ndarray]:
        n, smooth = len(self._whole.y), np.count_nonzero(self.prices.l1[self._part.columns] == 0)
        laxity = _LAXITY_IF_LARGE if n * self._p > 4e6 and n > 10 * self._p else _LAXITY
        fits = [params]
        for strength in strengths:  # without a lasso, many small errors add up in the predictor
            fit = self._fit(fits[-1], self.prices.times(strength), laxity / (1 + smooth) ** 0.75)
            if fit is None:
                break
            fits.append(fit)
        return fits[1:]

    def _fit(self, start: np.ndarray, prices: Prices, laxity: float) -> np.ndarray | None:
        whole, settings = self._whole, Settings(None, self._reach, max_sweeps=_SWEEPS)
        if not self._on_limits:
            state = self._part.maximize(start, prices, settings._replace(laxity=laxity))
            self.sweeps += int(state.sweeps)
            self._on_limits = whole.model.bounded and not state.converged
        for tau in lasso.relaxations(start) if self._on_limits else ():
            y = lasso.relaxed(whole.model, whole.y, self.anchor.limits, self.anchor.mu, tau)
            self._part = Subproblem(whole._replace(y=y), self._part.columns, exact=True)
            state = self._part.maximize(start, prices, settings._replace(quick=False))
            start, self.sweeps = state.params, self.sweeps + int(state.sweeps)
        return state.params if state.converged else None
