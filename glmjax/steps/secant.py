"""Quasi-Newton steps, which get near the maximum by sweeps that skip the information."""

from typing import NamedTuple

import numpy as np

from glmjax.core import solver
from glmjax.core.rows import Problem
from glmjax.core.solver import Phase, Settings, State, Step
from glmjax.core.sweep import Sums
from glmjax.numerics.control import Array, namespace, repeat


class Secant(NamedTuple):
    """What BFGS keeps of an information matrix."""

    squares: Array
    covariance: Array

    @classmethod
    def of(cls, state: State, share: float = 1.0) -> "Secant":
        """Of rows that weigh `share` times as much as those of `state`."""
        return cls(state.information.diagonal() * share, state.covariance / share)

    def diagonal(self) -> np.ndarray:
        return self.squares

    def updated(self, moved: Array, fall: Array) -> "Secant":
        """For the score's having fallen so much over that move. On the host it is done in place."""
        xp, bend = namespace(moved), moved @ fall
        pulled = self.covariance @ fall / bend
        other = moved * (1 + fall @ pulled) / (2 * bend) - pulled
        left, right = xp.stack([moved, other], axis=1), xp.stack([other, moved])
        if xp is not np:
            return self._replace(covariance=self.covariance + xp.where(bend > 0, left @ right, 0))
        for first in range(0, len(moved) * bool(bend > 0), 256):
            self.covariance[first : first + 256] += left[first : first + 256] @ right
        return self


def secant_update(information: np.ndarray, moved: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """`Secant.update`, for the information itself."""
    if not moved @ fall > 0:
        return information
    pushed = information @ moved
    return information + np.c_[fall, pushed] @ np.array(
        [fall / (moved @ fall), -pushed / (moved @ pushed)]
    )


def approach(
    problem: Problem,
    state: State,
    rough: Secant,
    settings: Settings,
    fallback: Array,
    slow: float = 0.4,
) -> Array:
    """Parameters close to the maximum, or the `fallback` if the state's are not feasible.

    It stops when the next step should be below the solver's tolerance, or when the ratio of
    successive steps is `slow`.
    """
    xp, goal = namespace(state.params), solver.tolerance(state.params) * settings.laxity / 2

    def step(carried: tuple[State, Secant, Array]) -> tuple[State, Secant, Array]:
        last, secant, _ = carried
        trial = solver.trial(last, settings)
        sums = problem.sweep(trial, with_information=False)
        secant = secant.updated(trial.params - last.params, last.score - sums.score)

        def propose(_: Array, sums: Sums) -> Step:
            move = secant.covariance @ sums.score
            return Step(move, sums.score @ move, xp.ones((), move.dtype))

        state = solver.advance(
            problem.model, last, sums._replace(information=secant), settings, propose
        )
        ratio = state.size / last.size
        enough = (ratio > slow) | ((state.size * ratio > 0) & (state.size * ratio < goal))
        return state, secant, (state.phase == Phase.SEARCHING) & (state.rejections == 0) & ~enough

    state = repeat(lambda carried: carried[2], step, (state, rough, xp.asarray(True)))[0]
    near = state.params + state.step * (state.running & (state.rejections == 0))
    return xp.where(xp.isfinite(state.objective), near, fallback)
