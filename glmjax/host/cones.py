"""Projection onto a cone whose rows are in host memory."""

import numpy as np

from glmjax.core.cones import Cone, vanishes


class WorkingSet:
    """A `Projector` that gives SciPy only the faces that matter, and remembers them between calls.

    Each round is one product with the design, and a handful of rounds serve a million rows.
    """

    def __init__(self) -> None:
        self._faces = np.zeros(0, int)

    def __call__(
        self, cone: Cone, target: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.optimize import nnls  # slow to import, and ordinary data never get here

        v, batch = target, 4 * len(target) + 16
        while True:
            if len(self._faces):
                normals = cone.normals(self._faces)
                lengths = np.linalg.norm(normals, axis=1, keepdims=True)
                normals /= np.where(lengths > 0, lengths, 1)
                pushes, _ = nnls(normals.T, -target, maxiter=30 * len(normals) + 100)
                v = target + pushes @ normals
                if vanishes(v, pushes):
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
