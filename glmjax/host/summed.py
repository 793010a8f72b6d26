"""A problem whose rows are reached only through sums, and the solver on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmjax.core import solver
from glmjax.core.linalg import inverse
from glmjax.core.model import Model
from glmjax.core.modes import highest
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Sums, Trial
from glmjax.host.frame import Frame
from glmjax.host.rowwise import anchor


@dataclass(frozen=True)
class Summed:
    """A problem in the coordinates of `frame`, whose rows are reached only through functions."""

    model: Model
    frame: Frame
    origin: np.ndarray  # the parameters of a constant fit
    n_rows: float
    sweep: Callable[[Trial], Sums]
    # Given columns of directions, the parameters reached, and the least move that counts: how each
    # row that moves does. That is positive toward a perfect fit, and NaN if the row allows no move.
    faces: Callable[[np.ndarray, np.ndarray, float], np.ndarray]

    def information(self, params: np.ndarray) -> np.ndarray:
        """Of the coefficients, as a converged solver has it. At the origin it is definite."""
        p, fisher = len(self.frame.kept), self.model.family.exponential or params is self.origin
        return self.sweep(Trial(params, fisher, 0.0)).information[:p, :p]

    def climb(self, start: np.ndarray, free: np.ndarray, sweeps: int, slack: float = 0) -> State:
        free = np.pad(free, (0, len(start) - len(free)), constant_values=free.any())
        # If the link has a limit, the solver must keep off it.
        cautious = self.model.bounded and np.isfinite(anchor(self.model, 0.5, 1.0).limits).any()
        settings = Settings(free, self.frame.reach, False, cautious, sweeps, slack, solver.EXACTING)
        run = partial(maximize, self.model, self.sweep)
        return run(start, settings) if slack else highest(self.model, run, start, settings)


def maximize(
    model: Model, sweep: Callable[[Trial], Sums], start: np.ndarray, settings: Settings
) -> State:
    """Where a joint family's likelihood curves upward, as a mixture's may, a step goes as far
    uphill as it would have gone down: the information's eigenvalues lose their signs."""

    def definite(trial: Trial) -> Sums:
        sums, free = sweep(trial), settings.free.reshape(len(start), -1).any(axis=1)
        information = sums.information[np.ix_(free, free)]
        scale = np.sqrt(abs(np.outer(*[information.diagonal()] * 2)))
        if np.isfinite(inverse(information)).all() or not np.isfinite(information / scale).all():
            return sums
        values, vectors = np.linalg.eigh(information / scale)
        sums.information[np.ix_(free, free)] = scale * (vectors * (abs(values) + 1e-15) @ vectors.T)
        return sums

    return solver.maximize(model, definite if model.family.joint else sweep, start, settings)
