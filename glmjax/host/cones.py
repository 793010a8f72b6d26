"""Projection onto a cone whose rows are in host memory."""

import numpy as np

from glmjax.core.cones import Cone, project, vanishes
from glmjax.host.design import Dense


class WorkingSet:
    """A `Projector` that gives SciPy only the faces that matter, and remembers them between calls.

    Each round is one product with the design, and a handful of rounds serve a million rows.
    """

    def __init__(self) -> None:
        self._faces = np.zeros(0, int)

    def __call__(
        self, cone: Cone, target: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        v, batch = target, 4 * len(target) + 16
        while True:
            if len(self._faces):
                normals = cone.normals(self._faces)
                lengths = np.linalg.norm(normals, axis=1, keepdims=True)
                normals /= np.where(lengths > 0, lengths, 1)
                if not (v := _nearest(normals, target)).any():
                    return np.zeros_like(v), np.zeros(cone.signs.size)
            margins = cone.margins(v)
            crossed = margins < -tolerance
            crossed[self._faces] = False
            crossed = np.flatnonzero(crossed)
            if not len(crossed):
                return v, margins
            # The worst rows are often copies of one row, so take an even spread as well.
            worst = crossed[np.argpartition(margins[crossed], min(batch, len(crossed) - 1))[:batch]]
            spread = crossed[:: len(crossed) // batch + 1]
            self._faces = np.union1d(self._faces, np.concatenate([worst, spread]))


def _nearest(normals: np.ndarray, target: np.ndarray) -> np.ndarray:
    """SciPy's answer is quick, but can be wrong where faces are dependent, so it is checked."""
    from scipy.optimize import nnls  # slow to import, and ordinary data never get here

    pushes, _ = nnls(normals.T, -target, maxiter=30 * len(normals) + 100)
    v, length = target + pushes @ normals, np.linalg.norm(target)
    margins = normals @ v
    if max(-margins.min(), abs(margins) @ pushes / length) <= 1e-9 * length and pushes.sum() < 1e12:
        return np.zeros_like(v) if vanishes(v, pushes) else v
    cone = Cone(Dense(normals), np.eye(len(v)), np.ones((1, len(normals))))
    return project(cone, target, 1e-13 * length)[0]
