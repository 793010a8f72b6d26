"""Penalised fits on some of a design's columns.

The products run in NumPy and only the rows' terms on the device, so no set of columns compiles
anything. The information is costly, so it is kept from fit to fit for as long as it serves.
"""

from typing import Any

import numpy as np

from glmjax.core import lasso
from glmjax.core.engine import row_terms
from glmjax.core.penalty import Prices
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial, sweep
from glmjax.host.curvature import Gram, LowRank
from glmjax.host.rowwise import by_row
from glmjax.host.slabs import secant_update

_CHEAP = 1e7  # multiplications, below which the information is renewed at every sweep
_SLOW = 0.15  # a ratio of successive steps at which it is renewed in any case
_NEAR = 2e-3  # in the predictor: a sweep this near the start serves as the first


class Subproblem:
    """A problem on some columns. Parameters and prices are those of the whole."""

    def __init__(self, whole: Problem, columns: np.ndarray, exact: bool = False) -> None:
        p, n_extra = whole.design.width, whole.model.family.n_extra
        every = np.array_equal(columns, np.arange(p))
        self.problem = whole if every else whole._replace(design=whole.design.with_columns(columns))
        self.columns, self._slots = columns, np.r_[columns, p : p + n_extra]
        n, k = len(whole.y), len(columns)
        self._wide = k > 2 * n and not n_extra
        self._exact = exact or bool(n_extra) or n * k * min(n, k) < _CHEAP
        self._last: tuple[np.ndarray, Sums] | None = None
        self._information: Any = None  # for a wide set, the design times the roots of the weights
        self._fresh = False  # whether the last sweep renewed it

    def maximize(self, start: np.ndarray, prices: Prices, settings: Settings) -> State:
        own, reach = start[self._slots], settings.reach[self.columns]
        self._price(prices)
        if self._last and abs((self._last[0] - own)[: len(reach)] * reach).max() < _NEAR:
            own = self._prices.snap(self._last[0])
        settings = settings._replace(reach=reach)
        state = lasso.maximize(self.problem.model, self._sweep, own, settings, self._prices)
        params = np.zeros_like(start)
        params[self._slots] = state.params
        return state._replace(params=params)

    def row_terms(self, params: np.ndarray) -> np.ndarray:
        """Each row's weighted score, and its weighted expected curvature."""
        return self._row_terms(params[self._slots])

    def effective_df(self, params: np.ndarray, prices: Prices) -> float:
        """The trace of the hat matrix, on the coefficients that are not on a bound."""
        own = params[self._slots]
        self._price(prices)
        free = (own > self._prices.lower) & (own < self._prices.upper)
        free[len(self.columns) :] = False
        curvature = self._sweep(Trial(own, True, 0.0)).information
        return float(curvature.effective_df(free)) if free.any() else 0.0

    def _row_terms(self, own: np.ndarray) -> np.ndarray:
        problem, k = self.problem, len(self.columns)
        model, eta = problem.model.with_extra(own[k:]), problem.predictor(own[:k])
        terms = problem.weights * np.array(by_row(row_terms, model, eta, problem.y)[1:])
        return np.where(problem.weights > 0, terms, 0)

    def _price(self, prices: Prices) -> None:
        """Begin a fit. A lasso's curvature, and so its factorisation, carries over."""
        self._prices, self._moves = prices.on(self._slots), [np.inf]
        self._wide &= prices.matrix is None
        if self._last and (prices.l2.any() or prices.matrix is not None):
            self._curve(self._information)

    def _curve(self, information: np.ndarray) -> None:
        self._information = information
        self._curvature = (LowRank if self._wide else Gram)(information, self._prices)

    def _sweep(self, trial: Trial) -> Sums:
        renew = self._last is None or self._exact or bool(trial.fisher)
        if self._last:
            moved, last = trial.params - self._last[0], self._last[1]
            if not moved.any() and not trial.fisher:
                return last._replace(information=self._curvature)
            self._moves.append(np.sqrt(moved**2 @ abs(self._curvature.diagonal())))
            rejected = self._fresh and self._curvature.unused
            renew |= rejected or self._moves[-1] > _SLOW * self._moves[-2]

        sums = sweep(self.problem, trial, with_information=renew and not self._wide, by_row=by_row)
        if renew and self._wide:
            self._curve(
                self.problem.design.take(slice(None))
                * np.sqrt(self._row_terms(trial.params)[1])[:, None]
            )
        elif renew:
            self._curve(sums.information)
        elif len(self._moves) == 2 and not self._wide:  # along the path, as the next move will be
            self._curve(secant_update(self._information, moved, last.score - sums.score))
        self._moves = [np.inf] * 2 if renew else self._moves
        self._last, self._fresh = (trial.params, sums), renew
        return sums._replace(information=self._curvature)
