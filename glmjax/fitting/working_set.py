"""Penalised fits on some of a design's columns.

The products run in NumPy and only the rows' terms on the device, so no set of columns compiles
anything. The information is costly, so it is kept from fit to fit for as long as it serves.
"""

from typing import Any

import numpy as np

from glmjax.core.block import Block
from glmjax.core.penalty import Prices
from glmjax.core.rows import Problem, Whole
from glmjax.core.rowwise import by_row, working_terms
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.steps import lasso
from glmjax.steps.curvature import Gram, LowRank
from glmjax.steps.secant import secant_update

_CHEAP = 3e7  # multiplications, below which the information is renewed at every sweep
_SLOW = 0.15  # a ratio of successive steps at which it is renewed in any case
_NEAR = 2e-3  # in the predictor: a sweep this near the start serves as the first


class Subproblem:
    """A problem on some of the main design's columns. Parameters and prices are the whole's."""

    def __init__(self, whole: Problem, columns: np.ndarray, exact: bool = False) -> None:
        family, designs = whole.model.family, whole.rows.first.designs

        def narrowed(block: Block) -> Block:
            return block._replace(design=block.design.with_columns(columns))

        every = np.array_equal(columns, np.arange(designs[0].width))
        self.problem, self.columns = whole if every else whole.map(narrowed), columns
        runs = family.runs([columns, *(own and np.arange(own.width) for own in designs[1:])], [0])
        firsts = np.searchsorted(family.owners(whole.rows.first), np.arange(len(runs)))
        self._slots = np.concatenate(
            [first + np.array(run, int) for first, run in zip(firsts, runs, strict=True)]
        )
        n, k, alone = len(whole.rows), len(self._slots), not (family.parts or family.categorical)
        self._count = k - family.nuisance  # of coefficients
        self._wide = k > 2 * n and alone and isinstance(whole.rows, Whole)
        self.exact = exact or not alone or n * k * min(n, k) < _CHEAP
        self._last: tuple[np.ndarray, Sums] | None = None
        self._information: Any = None  # for a wide set, the design times the roots of the weights
        self._fresh = False  # whether the last sweep renewed it

    def maximize(self, start: np.ndarray, prices: Prices, settings: Settings) -> State:
        own, reach = start[self._slots], settings.reach[self._slots[: self._count]]
        self._price(prices)
        if self._last and abs((self._last[0] - own)[: len(reach)] * reach).max() < _NEAR:
            own = self._prices.snap(self._last[0])
        settings = settings._replace(reach=reach)
        state = lasso.maximize(self.problem.model, self._sweep, own, settings, self._prices)
        params = np.zeros_like(start)
        params[self._slots] = state.params
        return state._replace(params=params)

    def row_terms(self, params: np.ndarray) -> np.ndarray:
        """With one predictor and one block: each row's weighted score and expected curvature."""
        return self._row_terms(params[self._slots])

    def effective_df(self, params: np.ndarray, prices: Prices) -> float:
        """The trace of the hat matrix, on the coefficients that are not on a bound."""
        own = params[self._slots]
        self._price(prices)
        free = (own > self._prices.lower) & (own < self._prices.upper)
        free[self._count :] = False
        curvature = self._sweep(Trial(own, True, 0.0)).information
        return float(curvature.effective_df(free)) if free.any() else 0.0

    def _row_terms(self, own: np.ndarray) -> np.ndarray:
        block, k = self.problem.rows.first, self._count
        model, eta = self.problem.model.at(own[k:]), block.predictor(own[:k])
        terms = block.weights * np.array(by_row(working_terms, model, eta, block.y)[1:])
        return np.where(block.weights > 0, terms, 0)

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
        renew = self._last is None or self.exact or bool(trial.fisher)
        if self._last:
            moved, last = trial.params - self._last[0], self._last[1]
            if not moved.any() and not trial.fisher:
                return last._replace(information=self._curvature)
            self._moves.append(np.sqrt(moved**2 @ abs(self._curvature.diagonal())))
            rejected = self._fresh and self._curvature.unused
            renew |= rejected or self._moves[-1] > _SLOW * self._moves[-2]

        model, informed = self.problem.model, renew and not self._wide
        sums = self.problem.rows.fold(lambda block: sweep(model, block, trial, informed))
        if renew and self._wide:
            self._curve(
                self.problem.rows.first.design.take(slice(None))
                * np.sqrt(self._row_terms(trial.params)[1])[:, None]
            )
        elif renew:
            self._curve(sums.information)
        elif len(self._moves) == 2 and not self._wide:  # along the path, as the next move will be
            self._curve(secant_update(self._information, moved, last.score - sums.score))
        self._moves = [np.inf] * 2 if renew else self._moves
        self._last, self._fresh = (trial.params, sums), renew
        return sums._replace(information=self._curvature)
