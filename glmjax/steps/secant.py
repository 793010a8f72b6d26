"""Quasi-Newton steps, which get near the maximum by sweeps that skip the information."""

from typing import NamedTuple

import numpy as np

from glmjax.core import solver
from glmjax.core.rows import Problem
from glmjax.core.solver import Phase, Settings, State, Step
from glmjax.core.sweep import Sums


class Secant(NamedTuple):
    """What BFGS keeps of an information matrix."""

    squares: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, state: State, share: float = 1.0) -> "Secant":
        """Of rows that weigh `share` times as much as those of `state`."""
        return cls(state.information.diagonal() * share, state.covariance / share)

    def diagonal(self) -> np.ndarray:
        return self.squares

    def update(self, moved: np.ndarray, fall: np.ndarray) -> None:
        """In place, for the score's having fallen so much over that move."""
        if (bend := moved @ fall) > 0:
            pulled = self.covariance @ fall / bend
            other = moved * (1 + fall @ pulled) / (2 * bend) - pulled
            for first in range(0, len(moved), 256):
                rows = slice(first, first + 256)
                self.covariance[rows] += np.c_[moved[rows], other[rows]] @ np.array([other, moved])


def secant_update(information: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """`Secant.update`, for the information itself."""
    if not moved @ fall > 0:
        return information
    pushed = information @ moved
    return information + np.c_[fall, pushed] @ np.array(
        [fall / (moved @ fall), -pushed / (moved @ pushed)]
    )


def approach(
    problem: Problem, state: State, rough: Secant, settings: Settings, slow: float = 0.4
) -> np.ndarray | None:
    """Parameters close to the maximum, or None if the state's are not feasible.

    It stops when the next step should be below the solver's tolerance, or when the ratio of
    successive steps is `slow`.
    """
    goal = solver.tolerance(state.params) * settings.laxity / 2

    def propose(_: np.ndarray, sums: Sums) -> Step:
        step = rough.covariance @ sums.score
        return Step(step, sums.score @ step, np.float64(1))

    while state.phase == Phase.SEARCHING and not state.rejections:
        last, trial = state, solver.trial(state, settings)
        sums = problem.sweep(trial, with_information=False)._replace(information=rough)
        rough.update(trial.params - last.params, last.score - sums.score)
        state = solver.advance(problem.model, last, sums, settings, propose)
        ratio = state.size / last.size
        if ratio > slow or 0 < state.size * ratio < goal:
            break
    if not np.isfinite(state.objective):
        return None
    return state.params + state.step * (state.running and not state.rejections)
