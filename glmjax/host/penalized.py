"""Estimates that have no standard errors: penalised, bounded, or too wide for a Hessian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.careful import Failure, Solution
from glmjax.core.control import Array
from glmjax.core.descent import descend
from glmjax.core.design import Matrix
from glmjax.core.linalg import moments
from glmjax.core.penalty import Penalty, Prices, Scales, unit_prices
from glmjax.core.sweep import Problem
from glmjax.host.engine import Host
from glmjax.host.estimate import Estimate
from glmjax.host.path import ADMITTED_AT_ONCE, Bounds, Tracker
from glmjax.numerics.compiling import program


@dataclass(frozen=True, eq=False)
class PenalizedEstimate(Estimate):
    penalty: Penalty
    bounds: Bounds

    @cached_property
    @np.errstate(all="ignore")
    def rank(self) -> Any:
        """The effective number of coefficients."""
        tracker = Tracker(self.problem._replace(design=self.design()), self.penalty, self.bounds)
        return round(tracker.effective_df(self.solution.params, self.penalty.strength), 6)


@np.errstate(all="ignore")
def solve_penalized(problem: Problem, penalty: Penalty, bounds: Bounds) -> Solution:
    """With many columns, by way of a short path, which keeps the working set small."""
    tracker, strength = Tracker(problem, penalty, bounds), penalty.strength
    many = np.count_nonzero(tracker.prices.l1) > ADMITTED_AT_ONCE
    largest = tracker.largest_strength if many and strength else 0
    strengths = [largest * 0.7**k for k in range(1, 40) if largest * 0.7**k > strength] + [strength]
    fits = list(tracker.follow(np.array(strengths)))
    if len(fits) < len(strengths):
        return Solution(tracker.origin, None, tracker.sweeps, Failure.NO_MAXIMUM)
    return Solution(fits[-1], None, tracker.sweeps)


@program
def _descend(problem: Problem, start: Array, scales: Scales, prices: Prices, optimizer: Any) -> Any:
    problem = problem._replace(model=problem.model.with_limits(start))
    state = descend(optimizer, problem, start, scales, prices)
    return state.params, state.sweeps, state.converged


@np.errstate(all="ignore")
def solve_by_descent(
    problem: Problem, penalty: Penalty, bounds: Bounds, optimizer: Any, start: Array
) -> Solution:
    model, design, y, weights, offset, _ = problem
    scales, anchor = design.scales(weights), Host().anchor(model, *moments(y, weights))
    prices = unit_prices(penalty, bounds, scales, weights.sum(), model.family.n_extra)
    level = scales.ones * (anchor.eta - moments(offset, weights)[0])
    start = prices.snap(np.concatenate([level if start is None else start, anchor.extra]))
    on_device = problem._replace(design=Matrix(np.asarray(design.X)))
    params, steps, converged = _descend(
        on_device, start, scales, prices.times(penalty.strength), optimizer=optimizer
    )
    return Solution(params, None, steps, Failure.NONE if converged else Failure.NO_MAXIMUM)
