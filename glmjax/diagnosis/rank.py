"""Which columns depend on others, and coordinates in which the rest are well conditioned."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.core.basis import Basis, Span
from glmjax.core.rows import Rows, Whole, extent_of
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select
from glmjax.numerics.linalg import masked_inverse

NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their error
ROUNDING = 1e-12  # of a sum of squares


class Weighted(NamedTuple):
    design: Any
    weights: Array


def find_span(design: Any, weights: Array, allowed: Array) -> Span:
    return span_of(Whole(Weighted(design, weights)), allowed)


def span_of(rows: Rows, allowed: Array) -> Span:
    """Of the `allowed` columns of `Weighted` rows. One that depends on earlier ones is dropped."""
    if not len(allowed):
        nothing, square = np.zeros(0), np.zeros((0, 0))
        return Span(Basis.of(square), Basis.of(square), allowed, square, square, nothing)
    if rows.first.design.compact and (span := _by_sums(rows, allowed)) is not None:
        return span
    return _by_qr(rows, allowed)


def _standardizer(rows: Rows) -> tuple[Basis, Array]:
    """Shift and scale each column into [-1, 1]. Also each one's largest value."""
    xp = namespace(rows.first.weights)
    low, high = extent_of(rows, lambda own: (own.design, own.weights > 0))
    low, high = xp.where(low <= high, xp.stack([low, high]), 0)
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


def _by_qr(rows: Rows, allowed: Array) -> Span:
    """Orthogonalise the `allowed` columns in order, dropping each that depends on earlier ones."""
    standard, scale = _standardizer(rows)
    R, weight = rows.fold(
        lambda own: (own.design.rebased(standard).triangle(own.weights), own.weights.sum()),
        lambda a, b: (np.linalg.qr(np.vstack([a[0], b[0]]), mode="r"), a[1] + b[1]),
    )
    xp, eps, p = namespace(R), epsilon(R), len(allowed)
    norms, shrink = xp.linalg.norm(R, axis=0), xp.diagonal(standard.rotation)
    raw_norms = norms + abs(standard.centre) * shrink * xp.sqrt(weight)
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
    typical = xp.full(p, 3 / xp.sqrt(weight + (weight == 0)), R.dtype)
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


def _by_sums(rows: Rows, allowed: np.ndarray) -> Span | None:
    """For a compact design, only whose dense columns are moved. None if some columns are so nearly
    aliased that their sums of products blur it."""
    at, p = rows.first.design.dense_columns, len(allowed)
    inner = _by_qr(rows.map(lambda own: own._replace(design=own.design.dense(at))), allowed[at])

    def widened(basis: Basis) -> Basis:
        whole = Basis(np.zeros(p), np.zeros(p), np.eye(p))
        whole.constant[at], whole.centre[at], whole.rotation[np.ix_(at, at)] = basis
        return whole

    basis, usable, null = widened(inner.basis), allowed.copy(), np.zeros((p, p))
    usable[at], null[np.ix_(at, at)] = inner.kept, inner.null
    rows = rows.map(lambda own: own._replace(design=own.design.rebased(basis)))
    gram = rows.fold(lambda own: own.design.gram(own.weights))
    reach = np.abs(extent_of(rows, lambda own: (own.design, None))).max(axis=0)
    kept = independent(gram, np.diag(ROUNDING * gram.diagonal()), usable & (gram.diagonal() > 0))
    inverse = masked_inverse(gram, kept)
    vanishing = combinations(gram, inverse, usable & ~kept, reach + (reach == 0))
    mixture = probe(vanishing, reach)
    if rows.fold(lambda own: (moved_by(own.design, reach, mixture) * own.weights).any(), max):
        return None
    null[:, usable & ~kept] = on_terms(basis, vanishing)
    return Span(basis, widened(inner.standard), kept, null, inverse, reach)


def independent(information: np.ndarray, ridge: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The columns that add more to those before them than `ridge` does, as their pivots show.

    The ridge is overwritten.
    """

    def pivots(matrix: np.ndarray) -> np.ndarray:
        matrix += information
        matrix[~allowed] = matrix[:, ~allowed] = 0
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + ROUNDING / 100) + ~allowed)
        return scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)[0].diagonal() ** 2

    return allowed & (pivots(3 * ridge) < 2 * pivots(ridge))


def combinations(
    information: np.ndarray, inverted: np.ndarray, others: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """For each of the `others`, the combination that has no information.

    `inverted` is the information's inverse on the columns that may take part.
    """
    columns = np.flatnonzero(others)
    null = -(inverted @ information[:, columns])
    null[abs(null) * reach[:, None] <= 10 * NOTICEABLE * reach[columns]] = 0
    null[columns, range(len(columns))] = 1
    return null


def on_terms(basis: Basis, directions: np.ndarray) -> np.ndarray:
    """Directions on a basis as changes of the design's own coefficients, with exact zeros."""
    matrix = scipy.sparse.csr_array(basis.matrix)
    moved = matrix @ directions
    return np.where(abs(moved) > NOTICEABLE * (abs(matrix) @ abs(directions)), moved, 0)


def moved_by(
    design: Any, reach: np.ndarray, direction: np.ndarray, least: float = NOTICEABLE
) -> np.ndarray:
    """How far a direction moves each row's predictor, and exactly zero if only by its error."""
    moves = design.times(direction)
    return np.where(abs(moves) > least * (abs(direction) * reach).max(), moves, 0)


def probe(directions: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A mixture that moves every row which any of them moves, and alike only if they all do."""
    sizes = (abs(directions) * reach[:, None]).max(axis=0)
    shares = np.random.default_rng(0).uniform(1, 2, len(sizes))
    return directions @ (shares / np.where(sizes > 0, sizes, np.inf))
