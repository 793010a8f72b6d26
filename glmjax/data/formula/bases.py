"""mgcv's bases for smooths, each with the root of its penalty (Wood, 2017, chapter 5)."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import scipy

_ALL_KNOTS, _SOME_KNOTS = 2000, 500  # of a thin plate: the most that it takes, and else how many


class Basis(NamedTuple):
    """Functions of one variable or more: combinations of the `features` that the knots give."""

    knots: np.ndarray  # a vector, or for a thin plate a row for each
    cyclic: bool
    mixing: np.ndarray  # by feature and function
    root: np.ndarray  # its product with the coefficients has the penalty for its squared length

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """By row and function. `x` has a column for each variable."""
        return self.features(x) @ self.mixing

    def features(self, x: np.ndarray) -> Any:
        if self.knots.ndim == 2:
            return np.hstack([_radial(x, self.knots), _monomials(x - self.knots.mean(axis=0))])
        low, high = self.knots[[0, -1]]
        return _cubic(low + (x[:, 0] - low) % (high - low) if self.cyclic else x[:, 0], self.knots)

    def mixed(self, matrix: np.ndarray) -> "Basis":
        return self._replace(mixing=self.mixing @ matrix, root=self.root @ matrix)

    def diagonalised(self, with_constant: bool) -> "Basis":
        """Rotated so that the penalty is diagonal, with the functions that it leaves free first.
        `with_constant`, the first of all is constant."""
        _, values, rotation = np.linalg.svd(self.root)
        rotation, free = rotation[::-1].T, len(rotation) - len(values)
        if with_constant:
            null = self(self.knots.reshape(len(self.knots), -1)) @ rotation[:, :free]
            constant = np.linalg.lstsq(null, np.ones((len(null), 1)))[0]
            rotation[:, :free] = rotation[:, :free] @ np.linalg.qr(constant, "complete").Q
        root = np.pad(values[::-1] / values[-1], (free, 0))
        return self._replace(mixing=self.mixing @ rotation, root=root)


def _cubic(x: np.ndarray, knots: np.ndarray) -> Any:
    """The weights of a cubic spline's values at the knots, and then of its second derivatives.
    Beyond the knots it goes straight on."""
    m, left = len(knots), knots[1:-1].searchsorted(x).astype(np.int32)
    width = np.diff(knots)[left]
    t = (x - knots[left]) / width
    near, area = t.clip(0, 1), width * width / 6
    weights, indices = np.empty((len(x), 4)), left[:, None] + np.int32([0, 1, m, m + 1])
    for side, (share, inside) in enumerate([(1 - t, 1 - near), (t, near)]):
        weights[:, side] = share
        weights[:, 2 + side] = area * (inside * inside * (3 * share - 2 * inside) - share)
    starts = np.arange(0, weights.size + 1, 4, dtype=np.int32)
    return scipy.sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(x), 2 * m))


def cubic(knots: np.ndarray, cyclic: bool) -> Basis:
    """A natural or a cyclic spline, whose coefficients are its values at the knots."""
    m, widths = len(knots), np.diff(knots)[:, None]
    values = np.eye(m - cyclic)[np.arange(m) % (m - cyclic)]
    bends = values[:, 1:-1] if not cyclic else values
    jumps = -np.diff(bends, axis=0).T @ (np.diff(values, axis=0) / widths)  # of the slope
    a, b = bends[:-1], bends[1:]
    overlap = (a.T @ (widths * (2 * a + b)) + b.T @ (widths * (a + 2 * b))) / 6
    root = np.linalg.solve(np.linalg.cholesky(overlap), jumps)
    mixing = np.vstack([values, bends @ np.linalg.solve(overlap, jumps)])
    return Basis(knots, cyclic, mixing, np.linalg.qr(root, "r")[: m - 2])


def p_spline(low: float, high: float, k: int) -> Basis:
    """Evenly spaced cubic B-splines, with a penalty on their coefficients' second differences."""
    margin = (high - low) / 1000
    knots, width = np.linspace(low - margin, high + margin, k - 2, retstep=True)
    differences = np.diff(np.eye(k), 2, axis=0)
    mixing = np.vstack([np.eye(k)[1:-1] + differences / 6, differences / width**2])
    return Basis(knots, False, mixing, differences)


def thin_plate(knots: np.ndarray, k: int) -> Basis:
    """The `k` functions that come nearest to a full thin-plate spline (Wood, 2003)."""
    if len(knots) > _ALL_KNOTS:
        count = min(max(_SOME_KNOTS, 4 * k), len(knots))
        knots = knots[np.linspace(0, len(knots) - 1, count).round().astype(int)]
    energy, flat = _radial(knots, knots), _monomials(knots - knots.mean(axis=0))
    values, vectors = _leading(energy, k)
    allowed = np.linalg.qr(vectors.T @ flat, "complete").Q[:, flat.shape[1] :]
    values, rotation = np.linalg.eigh(allowed.T * values @ allowed)
    charges = vectors @ allowed @ rotation
    at_knots = np.hstack([energy @ charges, flat])
    root = np.pad(np.diag(np.sqrt(abs(values))), ((0, 0), (0, flat.shape[1])))
    if knots.shape[1] > 1:
        basis = Basis(knots, False, scipy.linalg.block_diag(charges, np.eye(flat.shape[1])), root)
    else:  # it is a natural cubic spline, which is far quicker to evaluate
        bends = np.pad(6 * abs(knots - knots.T) @ charges, ((0, 0), (0, 2)))
        basis = Basis(knots[:, 0], False, np.vstack([at_knots, bends]), root)
    return basis.mixed(np.diag(np.square(at_knots).mean(axis=0) ** -0.5))


def _leading(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` eigenvalues of greatest size, and their vectors, by subspace iteration."""
    span = np.random.default_rng(0).standard_normal((len(matrix), min(2 * k + 10, len(matrix))))
    for _ in range(8):
        span = np.linalg.qr(matrix @ span).Q
    values, vectors = np.linalg.eigh(span.T @ matrix @ span)
    chosen = np.argsort(-abs(values))[:k]
    return values[chosen], span @ vectors[:, chosen]


def _order(variables: int) -> int:
    """Of the derivatives that a thin plate penalises."""
    return (variables + 3) // 2


def _radial(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    d = x.shape[1]
    squares = sum(np.square(x[:, [j]] - knots[:, j]) for j in range(d))
    last = np.sqrt(squares) if d % 2 else np.log(squares + (squares == 0))
    return squares ** ((2 * _order(d) - d) // 2) * last


def _monomials(x: np.ndarray) -> np.ndarray:
    """Those that a thin plate leaves free."""
    factors = np.column_stack([np.ones(len(x)), x]).T
    products = combinations_with_replacement(factors, _order(x.shape[1]) - 1)
    return np.prod(list(products), axis=1).T


def free_functions(variables: int) -> int:
    """How many a thin plate has."""
    return _monomials(np.zeros((1, variables))).shape[1]
