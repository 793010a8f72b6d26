"""Coordinates in which a design is well conditioned, and the columns that add nothing to it."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.core.control import Array, epsilon, namespace, repeat, select


class Basis(NamedTuple):
    """The change of columns `Z = (X - centre) @ rotation`.

    The centre is subtracted before anything is multiplied, so timestamps keep their digits.
    """

    constant: Array  # X @ constant is the column of ones; zero if the design has none
    centre: Array
    rotation: Array

    def apply(self, X: Array) -> Array:
        return (X - (X @ self.constant)[:, None] * self.centre) @ self.rotation

    @property
    def matrix(self) -> Array:
        """Takes coefficients on `Z` to coefficients on `X`."""
        if isinstance(self.centre, np.ndarray) and not self.centre.any():
            return self.rotation
        return self.rotation - self.constant[:, None] * (self.centre @ self.rotation)

    @property
    def only_drops_columns(self) -> bool:
        """Of a NumPy basis. A design may then ignore it, as the caller masks those columns."""
        plain = np.count_nonzero(self.rotation) == np.count_nonzero(self.rotation.diagonal() == 1)
        return plain and not self.centre.any()

    def then(self, rotation: Array) -> "Basis":
        return self._replace(rotation=self.rotation @ rotation)


class Span(NamedTuple):
    """What a design's columns span on some of its rows."""

    basis: Basis  # orthonormal, unless the columns themselves are good enough
    standard: Basis  # only shifted and scaled
    kept: Array  # the columns that do not depend on those to their left
    null: Array  # for each other column, a combination that vanishes, with 1 for that column
    inverse_gram: Array  # of Z, on the kept columns
    reach: Array  # of Z: a typical large value in each column

    @property
    def is_plain(self) -> bool:
        """Of a NumPy span: whether the columns will do as they are."""
        return bool(self.kept.all()) and self.basis.only_drops_columns

    @property
    def dependent(self) -> Array:
        """The columns that take part in a vanishing combination."""
        return (self.null != 0).any(axis=1) | ~self.kept


def _standardizer(design: Any, rows: Array) -> tuple[Basis, Array]:
    """Shift and scale each column into [-1, 1] on `rows`. Also each one's largest value."""
    xp = namespace(rows)
    low, high = (xp.where(xp.any(rows), end, 0) for end in design.extent(rows))
    scale = xp.maximum(-low, high)
    is_constant = (low == high) & (low != 0)
    seen = xp.cumsum(is_constant)
    first = is_constant & (seen == 1)
    # Only columns after the constant are shifted, or the wrong one of a dependent set would go.
    # The shift is the least that brings the range to zero, and is skipped where it gains little.
    centre = xp.clip(0, low, high)
    centre = xp.where((seen > 0) & ~first & (abs(centre) > 4 * (high - low)), centre, 0)
    width = xp.maximum(centre - low, high - centre)
    constant = first / xp.where(first, low, 1)
    return Basis(constant, centre, xp.diag(1 / xp.where(width > 0, width, 1))), scale


def find_span(design: Any, weights: Array, allowed: Array) -> Span:
    """Orthogonalise the `allowed` columns in order, dropping each that depends on earlier ones."""
    xp, eps, p = namespace(weights), epsilon(weights), len(allowed)
    standard, scale = _standardizer(design, weights > 0)
    R = design.rebased(standard).triangle(weights)
    norms, shrink = xp.linalg.norm(R, axis=0), xp.diagonal(standard.rotation)
    raw_norms = norms + abs(standard.centre) * shrink * xp.sqrt(weights.sum())
    index = xp.arange(p)

    def noise(combinations: Array, own: Array) -> Array:
        """A remainder is nothing if tiny, or within the rounding of the columns that left it."""
        return eps**0.7 * own + 30 * eps * (raw_norms @ abs(combinations))

    def orthogonalize(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, Q, T, null = state  # R @ T = Q, whose columns are orthonormal or zero
        here = index == k
        residual, combination = R[:, k], here.astype(R.dtype)
        for _ in range(2):  # the second pass removes the first one's rounding
            overlap = residual @ Q
            residual, combination = residual - Q @ overlap, combination - T @ overlap
        norm = xp.linalg.norm(residual)
        keep = allowed[k] & (norm > noise(combination, norms[k]))
        gain = xp.where(keep, here / xp.where(keep, norm, 1), 0)
        null = null + xp.outer(combination, here & allowed[k] & ~keep)
        return k + 1, Q + xp.outer(residual, gain), T + xp.outer(combination, gain), null

    zero = xp.zeros_like(R)
    _, _, T, null = repeat(lambda state: state[0] < p, orthogonalize, (0, zero, zero, zero))
    kept, orthonormal = xp.diagonal(T) != 0, standard.then(T)
    mask, root = xp.diag(kept).astype(R.dtype), orthonormal.matrix / shrink[:, None]

    # A part of a combination that such a remainder could explain is made exactly zero. Undoing
    # the shift gives the constant a new part, so that is judged afterwards.
    level = noise(null, norms)
    null = xp.where(abs(null) > xp.outer(xp.linalg.norm(T, axis=1), level), null, 0)
    null = standard.then(null).matrix
    doubt = xp.outer(xp.linalg.norm(T, axis=1) * standard.constant, level)
    doubt = abs(doubt) + eps**0.7 * xp.outer(
        abs(standard.constant), abs(standard.centre) @ abs(null)
    )
    null = xp.where(abs(null) > doubt, null, 0) / shrink

    inflation = ((root**2).sum(axis=1) * raw_norms**2).max()
    moderate = xp.all(~kept | ((scale > eps) & (scale < 1 / eps)))
    as_given = Basis(standard.constant, 0 * standard.centre, mask)
    typical = xp.full(p, 3 / xp.sqrt(weights.sum() + (weights.sum() == 0)), R.dtype)
    return select(
        moderate & (inflation < eps**-0.2),
        Span(
            as_given,
            standard,
            kept,
            null,
            orthonormal.matrix @ orthonormal.matrix.T,
            scale,
        ),
        Span(orthonormal, standard, kept, null, mask, typical),
    )
