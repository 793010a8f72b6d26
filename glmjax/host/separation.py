"""The cone of directions in which a likelihood never falls.

Row `i` allows a direction `d` if `signs[i] * x_i'd >= 0`, and a row of sign zero only if
`x_i'd = 0`. Every question here is a projection onto that cone, by non-negative least squares on
a working set of rows. That is exact to rounding, where a linear-programming solver's tolerance
would take a narrow overlap for separation, and it needs only a few passes over the data.
"""

import numpy as np

from glmjax.core.basis import find_span, standardizer
from glmjax.host.design import Dense

_ROUNDING = 1e-13
_STRICT = 1e-11


class Cone:
    def __init__(
        self, design: Dense, signs: np.ndarray, used: np.ndarray, kept: np.ndarray
    ) -> None:
        standard, _ = standardizer(design, used)
        self._to_coef, self._design, self._signs = standard.matrix, design.rebased(standard), signs
        self._moves = np.eye(len(kept))[:, kept]  # orthonormal, and within the rows of sign zero
        fixed = used & (signs == 0)
        if fixed.any():
            span = find_span(self._design, fixed.astype(float), kept)
            self._moves = np.linalg.qr(span.null[:, kept & ~span.kept])[0]
        self._working = np.zeros(0, int)

    def widest(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row that some direction separates, and one direction that separates them all."""
        separated, total = np.zeros(len(self._signs), bool), np.zeros(self._moves.shape[1])
        while total.size and (waiting := self._signs * ~separated).any():
            direction, margins = self._project(self._design.project(waiting) @ self._moves)
            found = (margins > _STRICT) & ~separated
            if not found.any():
                break
            separated, total = separated | found, total + direction
        return separated, self._to_coef @ (self._moves @ total)

    def forces(self, term: int, sign: float) -> bool:
        """Whether no direction in the cone moves this coefficient against `sign`."""
        against = -sign * self._to_coef[term] @ self._moves
        direction, _ = self._project(against)
        return bool(direction @ against <= _STRICT * np.linalg.norm(against))

    def _project(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A unit direction in the cone that makes an acute angle with `target`, or zero if there
        is none, and the rows' margins along it."""
        from scipy.optimize import nnls  # slow to import, and ordinary data never get here

        direction, batch = target, 4 * len(target) + 16
        while length := np.linalg.norm(direction):
            direction = direction / length
            if len(self._working):
                rows = self._signs[self._working, None] * self._design.take(self._working)
                rows = rows @ self._moves
                pushes, _ = nnls(rows.T, -direction, maxiter=30 * len(rows) + 100)
                direction = direction + pushes @ rows
                length = np.linalg.norm(direction)
                if length <= _ROUNDING * (1 + pushes @ np.linalg.norm(rows, axis=1)):
                    break
                if length < 0.5:  # scaling it up would magnify its rounding, so project again
                    continue
            margins = self._signs * self._design.times(self._moves @ direction)
            crossed = np.setdiff1d(np.flatnonzero(margins < -_ROUNDING), self._working, True)
            if not len(crossed):
                return direction, margins
            # The worst rows are often copies of one row, so take an even spread as well.
            worst = crossed[np.argpartition(margins[crossed], min(batch, len(crossed) - 1))[:batch]]
            spread = crossed[:: len(crossed) // batch + 1]
            self._working = np.union1d(self._working, np.r_[worst, spread])
        return np.zeros_like(target), np.zeros(len(self._signs))
