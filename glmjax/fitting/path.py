"""Penalised fits at a falling sequence of strengths, each starting from the last.

Only a working set of columns is fitted. Every few strengths the conditions for a maximum are
checked on all columns, and the fits are redone if the set proves too small.
"""

from collections.abc import Iterator

import numpy as np

from glmjax.core.block import Block
from glmjax.core.penalty import Prices
from glmjax.core.rows import Problem, Whole
from glmjax.core.solver import Settings
from glmjax.core.start import by_coefficient
from glmjax.core.sweep import Trial
from glmjax.fitting.pricing import price, relaxed
from glmjax.fitting.working_set import Subproblem
from glmjax.steps import lasso

ADMITTED_AT_ONCE = 100  # columns, or as many as are in the working set
_BETWEEN_CHECKS = 4
_SWEEPS = 100
# The last step is still taken, and leaves an error thirty or more times smaller than itself.
_LAXITY, _LAXITY_IF_LARGE = 2000, 60_000


class Tracker:
    """Follows the solution of one penalised problem down its path."""

    def __init__(self, problem: Problem, fisher: bool = False) -> None:
        assert problem.penalty is not None
        priced, penalty = price(problem), problem.penalty.penalty
        scales, (main, *further) = priced.scales, priced.problem.rows.first.designs
        self.prices, self.anchor, self.origin = priced.prices, priced.anchor, priced.origin
        self.reported_origin, self.sweeps = priced.reported(priced.origin), 0
        self._priced, self._p, self._width = priced, len(scales.sd), main.width
        self._sizes = scales.sd if penalty.standardize else 1
        # For each coefficient, its column of the main design, or -1.
        columns = [np.arange(main.width), *(own and np.full(own.width, -1) for own in further)]
        self._sources = by_coefficient(priced.problem.model.family, columns, -1)

        # A column far from zero is centred, if the intercept is free to make up for it.
        unbounded = np.isinf([self.prices.lower, self.prices.upper])[:, : self._p].all(axis=0)
        able = scales.beside(scales.intercept & (unbounded | priced.symmetric)) & (
            self._sources >= 0
        )
        far = (
            able
            & ~scales.constant
            & (abs(scales.mean) > 100 * scales.sd)
            & (penalty.matrix is None)
        )
        self._centre = np.where(far, scales.mean, 0)
        self._reach = priced.reach * np.where(far, 3 * scales.sd / scales.reach, 1)

        def centred(block: Block) -> Block:
            return block._replace(design=block.design.centred(self._centre[: main.width]))

        self._whole = priced.problem.map(centred) if far.any() else priced.problem
        self._on_limits, self._fisher = False, fisher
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

    def follow(
        self, strengths: np.ndarray, start: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """The parameters at each of these falling strengths. It ends early if a fit fails."""
        if self.null is None:
            return
        params, score, last = self.null, self._null_score, self.largest_strength
        if start is not None:
            given = self._shifted(self._priced.unreported(start), 1)
            params, last = self.prices.snap(np.append(given, params[self._p :])), strengths[0]
            self._work_on(np.union1d(self._part.columns, self._in_use(params)))
        l1, wide = self.prices.l1[: self._p], self._width > 2 * len(self._whole.rows)
        for first in range(0, len(strengths), _BETWEEN_CHECKS):
            some = strengths[first : first + _BETWEEN_CHECKS]
            threshold = some[-1] - (last - some[-1]) / 8  # a sequential rule
            self._admit(abs(score) / l1, threshold, self._in_use(params) if wide else None)
            while (fits := self._fit_each(params, some)) and len(self._part.columns) < self._width:
                scores = self._scores(fits)
                score, urge = scores[-1], abs(scores) / (l1 * some[: len(fits), None])
                if not self._admit(urge.max(axis=0), 1 + 1e-9):
                    break
            for params in fits:
                yield self._priced.reported(self._shifted(params, -1))
            if len(fits) < len(some):
                return
            last = some[-1]

    def effective_df(self, params: np.ndarray, strength: float) -> float:
        params = self._shifted(self._priced.unreported(params), 1)
        prices = self.prices.times(strength)
        self._work_on(self._in_use(params))
        if self._priced.symmetric:  # the level that the classes share was not reported
            params = self._part.maximize(
                params, prices, Settings(None, self._reach, max_sweeps=_SWEEPS)
            ).params
        df = self._part.effective_df(params, prices)
        # With no ridge it is a rank, which rounding blurs if the columns in use are dependent.
        return df if prices.l2.any() or prices.matrix is not None else float(np.round(df))

    def _shifted(self, params: np.ndarray, sign: int) -> np.ndarray:
        """With the intercept for the centred columns, or with -1 for the original ones."""
        coef = params[: self._p]
        return np.append(
            coef + sign * self._priced.scales.shift(self._centre, coef), params[self._p :]
        )

    def _scores(self, fits: list[np.ndarray]) -> np.ndarray:
        """Every coefficient's score at each fit."""
        whole = self._whole
        if whole.model.family.joint or not isinstance(whole.rows, Whole):
            return np.array(
                [whole.sweep(Trial(f, False, 0.0), False).score[: self._p] for f in fits]
            )
        return whole.rows.first.design.project(np.array([self._part.row_terms(f)[0] for f in fits]))

    def _work_on(self, columns: np.ndarray) -> None:
        self._part = Subproblem(
            self._whole, columns if len(columns) else np.arange(min(self._width, 1))
        )

    def _in_use(self, params: np.ndarray) -> np.ndarray:
        """The main design's columns that have a coefficient which is not zero."""
        return np.unique(self._sources[(params[: self._p] != 0) & (self._sources >= 0)])

    def _admit(self, urges: np.ndarray, threshold: float, kept: np.ndarray | None = None) -> bool:
        """Add the columns whose urge passes the threshold: all that have no lasso penalty, and of
        the rest the most urgent, up to as many again as there are. Returns whether any did.

        They join the working set, or only those of its columns that are `kept`.
        """
        p, (l1, _, matrix, lower, upper) = self._p, self.prices
        own, urge = (self._sources >= 0) & (lower < upper)[:p], np.full(self._width, -np.inf)
        urges = np.where((l1[:p] > 0) & (matrix is None), urges, np.inf)
        np.maximum.at(urge, self._sources[own], urges[own])
        columns = self._part.columns if kept is None else kept
        new = np.setdiff1d(np.flatnonzero(urge > threshold), columns, True)
        if len(new):
            room = np.isinf(urge[new]).sum() + max(len(columns), ADMITTED_AT_ONCE)
            columns = np.append(columns, new[np.argsort(-urge[new])[:room]])
            self._work_on(np.arange(self._width) if 2 * len(columns) > self._width else columns)
        return bool(len(new))

    def _fit_unpenalised(self) -> np.ndarray | None:
        l1, l2, matrix, lower, upper = self.prices
        held = (l1 > 0) | (l2 > 0) | (lower == upper) | (matrix is not None and matrix.any(axis=0))
        self._work_on(self._in_use(~held | (self.origin != 0)))
        lower, upper = np.where(held, self.origin, [lower, upper])
        null = self._fit(self.origin, self.prices.times(0)._replace(lower=lower, upper=upper), 1)
        self._null_score = self._scores([self.origin if null is None else null])[0]
        return null

    def _fit_each(self, params: np.ndarray, strengths: np.ndarray) -> list[np.ndarray]:
        n, smooth = len(self._whole.rows), np.count_nonzero(self.prices.l1[self._part.columns] == 0)
        large = n * self._p > 4e6 and (n > 10 * self._p or self._part.exact)
        # Without a lasso, many small errors add up in the predictor.
        laxity, fits = (_LAXITY_IF_LARGE if large else _LAXITY) / (1 + smooth) ** 0.75, [params]
        for strength in strengths:
            if (fit := self._fit(fits[-1], self.prices.times(strength), laxity)) is None:
                break
            fits.append(fit)
        return fits[1:]

    def _fit(self, start: np.ndarray, prices: Prices, laxity: float) -> np.ndarray | None:
        whole, settings = self._whole, Settings(None, self._reach, self._fisher, max_sweeps=_SWEEPS)
        if not self._on_limits:
            state = self._part.maximize(start, prices, settings._replace(laxity=laxity))
            self.sweeps += int(state.sweeps)
            self._on_limits = whole.model.bounded and not (
                state.converged or whole.model.family.joint
            )
        for tau in lasso.relaxations(start) if self._on_limits else ():
            self._part = Subproblem(
                relaxed(whole, self.anchor, tau), self._part.columns, exact=True
            )
            state = self._part.maximize(start, prices, settings._replace(quick=False))
            start, self.sweeps = state.params, self.sweeps + int(state.sweeps)
        return state.params if state.converged else None
