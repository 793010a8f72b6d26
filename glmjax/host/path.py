"""Penalised fits at a falling sequence of strengths, each starting from the last.

Only a working set of columns is fitted. Every few strengths the conditions for a maximum are
checked on all columns, and the fits are redone if the set proves too small. The products run in
NumPy and only the rows' terms on the device, so a growing set compiles nothing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmjax.core import lasso
from glmjax.core.engine import moments, row_terms
from glmjax.core.penalty import Penalty, Prices, unit_prices
from glmjax.core.solver import PATIENT_SWEEPS, Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, sweep
from glmjax.host.curvature import Gram, LowRank
from glmjax.host.design import Dense
from glmjax.host.engine import Host, by_row
from glmjax.host.slabs import secant_update

_BETWEEN_CHECKS = 4
_LAXITY = (2000, 60_000)  # for small and for large problems, where a sweep is worth sparing
_CHEAP = 1e7  # multiplications, below which the information is renewed at every sweep
_SLOW = 0.15  # a ratio of successive steps at which it is renewed in any case


class _Sweeps:
    """Sweeps over a working set, which keep the last information for as long as it serves."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.information, self.last = problem, None, (np.zeros(0), None)
        n, k = problem.design.X.shape
        self.wide = k > 2 * n and not problem.model.family.n_extra
        self.exact = n * k * min(n, k) < _CHEAP or bool(problem.model.family.n_extra)

    def price(self, prices: Prices) -> None:
        """Begin a fit. A lasso's curvature, and so its factorisation, carries over."""
        self.prices, self.moves = prices, [np.inf]
        if self.information is not None and (prices.l2.any() or prices.matrix is not None):
            self._curve()

    def __call__(self, trial: Trial) -> Sums:
        params, last = self.last
        repeated = np.array_equal(params, trial.params)
        if repeated and not trial.fisher:
            return last._replace(information=self.curvature)
        if len(params):
            self.moves.append(
                np.sqrt((trial.params - params) ** 2 @ abs(self.curvature.diagonal()))
            )
        slow = len(self.moves) > 2 and self.moves[-1] > _SLOW * self.moves[-2]
        renew = self.information is None or self.exact or slow or trial.fisher
        renew = renew or (self.unproven and self.curvature.unused)  # its trial was rejected
        wide = self.wide and self.prices.matrix is None
        sums = sweep(self.problem, trial, with_information=renew and not wide, by_row=by_row)
        if renew:
            self.information = self._root(trial.params) if wide else sums.information
            self.moves = [np.inf] * 2
            self._curve()
        elif len(self.moves) == 2 and not wide:  # the move along the path, which the next resembles
            self.information = secant_update(
                self.information, trial.params - params, last.score - sums.score
            )
            self._curve()
        self.unproven = renew
        self.last = trial.params, sums
        return sums._replace(information=self.curvature)

    def _root(self, params: np.ndarray) -> np.ndarray:
        problem = self.problem
        weights = (
            problem.weights
            * by_row(row_terms, problem.model, problem.predictor(params), problem.y)[2]
        )
        return problem.design.X * np.sqrt(np.where(problem.weights > 0, weights, 0))[:, None]

    def _curve(self) -> None:
        kind = LowRank if self.wide and self.prices.matrix is None else Gram
        self.curvature: Any = kind(self.information, self.prices)


class Tracker:
    """Follows the solution of one problem, whose weights and offset are arrays, down its path."""

    def __init__(
        self, problem: Problem, penalty: Penalty, bounds: tuple[np.ndarray, np.ndarray]
    ) -> None:
        model, weights, self.p = problem.model, problem.weights, problem.design.width
        scales = problem.design.scales(weights)
        self.prices = unit_prices(penalty, bounds, scales, weights.sum(), model.family.n_extra)
        lower, upper = self.prices.lower[: self.p], self.prices.upper[: self.p]
        # A column far from zero is centred, if the intercept is free to make up for it.
        free = scales.intercept & np.isinf(lower) & np.isinf(upper) & (penalty.matrix is None)
        far = free.any() & ~scales.constant & (abs(scales.mean) > 100 * scales.sd)
        self.centre, self.ones = np.where(far, scales.mean, 0), scales.ones
        self.sizes = scales.sd if penalty.standardize else 1
        self.large = problem.design.X.size > 4e6 and len(weights) > 10 * self.p
        self.reach = scales._replace(mean=scales.mean - self.centre).reach
        self.problem = (
            problem._replace(design=Dense(problem.design.X - self.centre)) if far.any() else problem
        )
        self.anchor = Host().anchor(model, *moments(problem.y, weights))
        level = self.ones * (self.anchor.eta - moments(problem.offset, weights)[0])
        self.origin = self.prices.snap(np.concatenate([level, self.anchor.extra]))

        shrunk = (self.prices.l1 > 0) | (self.prices.l2 > 0)
        if self.prices.matrix is not None:
            shrunk |= self.prices.matrix.any(axis=0)
        movable = self.prices.lower < self.prices.upper
        self.columns, self.tau, self.sweeps_made = np.zeros(0, int), 0.0, 0
        self._work_on(np.flatnonzero(((~shrunk & movable) | (self.origin != 0))[: self.p]))
        null = self._fit(self.origin, 0.0, shrunk)
        self.null = self.origin if null is None else null
        self.failed = null is None  # the unpenalised terms have no finite maximum

    @property
    def largest_strength(self) -> float:
        """The least at which every penalised coefficient is zero. Ridge has none, so as in glmnet
        it gets that of an `l1_ratio` of 0.001."""
        l1, l2 = self.prices.l1[: self.p], self.prices.l2[: self.p]
        price = np.maximum(l1, 1e-3 * l2 / np.where(l2 > 0, self.sizes, 1))
        pull = abs(self._scores(self.null[None])[0])
        return float((pull[price > 0] / price[price > 0]).max(initial=0)) * (1 + 1e-9)

    def follow(self, strengths: np.ndarray) -> Iterator[np.ndarray]:
        """The parameters at each of these falling strengths. It ends early if a fit fails."""
        params, l1 = self.null, self.prices.l1[: self.p]
        score, last = self._scores(params[None])[0], None
        for first in range(0, 0 if self.failed else len(strengths), _BETWEEN_CHECKS):
            some = strengths[first : first + _BETWEEN_CHECKS]
            urge = abs(score) / l1  # the strength at which each column would enter, as things stand
            last = np.nanmax(urge, initial=0, where=l1 > 0) if last is None else last
            self._admit(urge, some[-1] - (last - some[-1]) / 8)
            while True:
                fits = self._fit_each(params, some)
                if len(self.columns) == self.p or not len(fits):
                    break
                scores = self._scores(fits)
                urge = (abs(scores) / (l1 * some[: len(fits), None])).max(axis=0)
                score = scores[-1]
                if not self._admit(urge, 1 + 1e-9):
                    break
            for params in fits:
                yield self._uncentred(params)
            if len(fits) < len(some):
                return
            last = some[-1]

    def effective_df(self, coef: np.ndarray, strength: float) -> float:
        """The trace of the hat matrix, on the terms that are neither zero nor on a bound."""
        params = self._uncentred(coef, -1)
        self._work_on(np.flatnonzero(params[: self.p]))
        prices, own = self._own(self.prices.times(strength)), params[self._slots]
        self.sweeps.price(prices)
        free = (
            (own > prices.lower) & (own < prices.upper) & (np.arange(len(own)) < len(self.columns))
        )
        return (
            float(self.sweeps(Trial(own, True, 0.0)).information.effective_df(free))
            if free.any()
            else 0.0
        )

    def _uncentred(self, params: np.ndarray, sign: int = 1) -> np.ndarray:
        coef = params[: self.p]
        return np.append(coef - sign * self.ones * (self.centre @ coef), params[self.p :])

    def _scores(self, fits: np.ndarray) -> np.ndarray:
        """Every column's score at each fit."""
        problem, rows = self.sweeps.problem, []
        for params in fits:
            eta, model = (
                problem.predictor(params[self.columns]),
                problem.model.with_extra(params[self.p :]),
            )
            rows.append(
                np.where(
                    problem.weights > 0,
                    problem.weights * by_row(row_terms, model, eta, problem.y)[1],
                    0,
                )
            )
        return self.problem.design.project(np.array(rows))

    def _admit(self, urge: np.ndarray, threshold: float) -> bool:
        """Add the columns whose urge passes the threshold: all that have no lasso penalty, and of
        the rest the most urgent, up to as many again as there are. Returns whether any did."""
        movable = (self.prices.lower < self.prices.upper)[: self.p]
        urge = np.where(self.prices.l1[: self.p] == 0, np.inf, urge)
        wanted = movable & (urge > threshold) | (self.prices.matrix is not None)
        wanted[self.columns] = False
        if not wanted.any():
            return False
        new = np.flatnonzero(wanted)
        room = (
            np.isinf(urge[new]).sum() + max(len(self.columns), 100)
            if self.prices.matrix is None
            else self.p
        )
        columns = np.append(self.columns, new[np.argsort(-urge[new])[:room]])
        self._work_on(np.arange(self.p) if 2 * len(columns) > self.p else columns)
        return True

    def _work_on(self, columns: np.ndarray) -> None:
        columns, X = columns if len(columns) else np.zeros(1, int), self.problem.design
        X = X if np.array_equal(columns, np.arange(self.p)) else X.with_columns(columns)
        self.columns, self._slots = columns, np.r_[columns, self.p : len(self.origin)]
        self._relax(self.problem._replace(design=X), self.tau)

    def _relax(self, problem: Problem, tau: float) -> None:
        y = self.problem.y
        y = lasso.relaxed(problem.model, y, self.anchor.limits, self.anchor.mu, tau) if tau else y
        self.sweeps, self.tau = _Sweeps(problem._replace(y=y)), tau
        self.sweeps.exact |= tau > 0

    def _own(self, prices: Prices) -> Prices:
        slots = self._slots
        matrix = None if prices.matrix is None else prices.matrix[np.ix_(slots, slots)]
        return Prices(
            prices.l1[slots], prices.l2[slots], matrix, prices.lower[slots], prices.upper[slots]
        )

    def _fit_each(self, params: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        fits = [params]
        for strength in strengths:
            if (fit := self._fit(fits[-1], strength)) is None:
                break
            fits.append(fit)
        return np.array(fits[1:])

    def _fit(
        self, start: np.ndarray, strength: float, zero: np.ndarray | None = None
    ) -> np.ndarray | None:
        """The maximum on the working set, with the `zero` parameters held where they started."""
        prices = self.prices.times(strength)
        if zero is not None:
            prices = prices._replace(
                lower=np.where(zero, self.origin, prices.lower),
                upper=np.where(zero, self.origin, prices.upper),
            )
        prices, own = self._own(prices), start[self._slots]
        # The last step is still taken, which leaves an error thirty or more times smaller than it.
        laxity = _LAXITY[self.large] / (1 + np.count_nonzero(prices.l1 == 0)) ** 0.75
        laxity = 1 if zero is not None else laxity
        state = None if self.tau else self._maximize(own, prices, True, laxity)
        if self.problem.model.bounded and (state is None or not state.converged):
            for tau in lasso.relaxations(own):
                self._relax(self.sweeps.problem, tau)
                state = self._maximize(own, prices, quick=False, laxity=1)
                own = state.params
        if state is None or not state.converged:
            return None
        params = np.zeros_like(start)
        params[self._slots] = state.params
        return params

    def _maximize(self, start: np.ndarray, prices: Prices, quick: bool, laxity: float) -> State:
        sweeps, reach = self.sweeps, self.reach[self.columns]
        sweeps.price(prices)
        # The last sweep was within the tolerance of the start, and serves again for nothing.
        if (
            sweeps.last[1] is not None
            and quick
            and abs((sweeps.last[0] - start)[: len(reach)] * reach).max() < 2e-3
        ):
            start = prices.snap(sweeps.last[0])
        settings = Settings(None, reach, quick=quick, max_sweeps=PATIENT_SWEEPS // 4, laxity=laxity)
        state = lasso.maximize(self.problem.model, sweeps, start, settings, prices)
        self.sweeps_made += int(state.sweeps)
        return state
