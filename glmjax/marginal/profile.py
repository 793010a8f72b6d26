"""The profile of a marginal likelihood in any function of its parameters.

A spring pulls the function toward a target. Wherever the fit then settles, it is the best with the
value that the function has there, so the spring need not be stiff.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from glmjax.marginal.maximum import Climb, ascend
from glmjax.marginal.summit import Summit

_STIFFNESS, _ROUNDS = 30.0, 40  # against the likelihood's own curvature


class Profile:
    def __init__(self, summit: Summit, f: Callable[[np.ndarray], Any]) -> None:
        """`f` must take complex numbers, which carry its gradient."""
        h = self.h = summit.h.replace(tolerance=1e-9)
        self.summit, self.f, self.value = summit, f, float(f(summit.x))
        self.start = summit.x.copy()  # off zero, where no gradient would move a variance
        self.start[h.variances] += h.noise / 4 * (h.kin @ summit.x[h.variances] ** 2 == 0)
        slope, units = self._gradient(self.start), h.units(self.start) * h.free
        self.scale = min(np.sqrt(slope @ summit.inverse @ slope), abs(slope) @ units)

    def _gradient(self, x: np.ndarray) -> np.ndarray:
        return np.array([self.f(x + 1e-100j * unit).imag for unit in np.eye(len(x))]) * 1e100

    def _spring(self, target: float, stiffness: float, x: np.ndarray) -> tuple[Any, Any, Any]:
        gap, slope = self.f(x) - target, self._gradient(x)
        return -stiffness * gap**2 / 2, -stiffness * gap * slope, stiffness * np.outer(slope, slope)

    def _pulled(self, target: float, stiffness: float, x: np.ndarray) -> tuple[float, float, Any]:
        """The value that is reached, the root of its likelihood-ratio statistic, and where."""
        spring = partial(self._spring, target, stiffness / self.scale**2)
        climb = self.summit.found.climb._replace(x=x)
        for _ in range(4):
            climb = ascend(self.h, Climb.at(self.h, climb.x, climb.u), spring)[0]
            if not climb.promise > self.h.tolerance:
                break
        drop = self.summit.loglik - climb.value + spring(climb.x)[0]
        return float(self.f(climb.x)), float(np.sqrt(max(2 * drop, 0))), climb.x

    def signed_root(self, null: float) -> float:
        x, lag = self.start, 0.0
        for _ in range(3):
            value, root, x = self._pulled(null + lag, _STIFFNESS**2, x)
            lag += null - value
        return float(np.copysign(root, self.value - null))

    def limit(self, end: float, quantile: float) -> float:
        """Toward an end of the function's range, where the statistic's root reaches `quantile`."""
        if abs(end - self.value) <= 1e-9 * self.scale:
            return end
        inside, outside = (self.value, 0.0), (end, np.inf)
        side, x, lag, stiffness = np.sign(end - self.value), self.start, 0.0, _STIFFNESS
        goal = self.value + side * quantile * self.scale
        for _ in range(_ROUNDS):
            if at_end := side * (goal + lag - end) >= 0:  # so no pull beyond it will help
                stiffness *= 30
            target = end if at_end else goal + lag
            value, root, found = self._pulled(target, stiffness, x)
            if not np.isfinite(root):
                return np.nan
            if abs(root - quantile) < 1e-5:
                return value
            if root < quantile and at_end and abs(value - end) < 1e-3 * self.scale:
                return end
            last, lag = inside if root > quantile else outside, target - value
            last = last if np.isfinite(last[1]) else inside
            inside, outside = (
                (inside, (value, root)) if root > quantile else ((value, root), outside)
            )
            x = found if root < quantile and not at_end else x
            goal = value + (quantile - root) * (value - last[0]) / (root - last[1])
            far = self.value + 4 * (inside[0] - self.value)
            if not side * (goal - inside[0]) > 0 or (
                np.isinf(outside[1]) and side * (goal - far) > 0
            ):
                goal = far if np.isinf(outside[1]) else (inside[0] + outside[0]) / 2
        return end if np.isinf(outside[1]) else goal
