"""Bell and McCaffrey's correction of each cluster's score for its leverage: CR2, and CR3.

A cluster has whitened rows `Z`, residuals `r` and working variances `V`, so that its information is
`Z'Z`, its score is `Z'r` and its leverages are `H = Z Z'`. The corrected score is `Y'r`, where the
loadings `Y` are `V (V (I - H) V)^(-1/2) Z` for CR2, and `(I - H)^(-1) Z` for CR3. Nothing here
knows of a family, or of where the rows are kept.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

_STACK_CELLS = 2**16  # clusters are taken together in arrays that fit the cache
_SMALL = 64  # rows, up to which a cluster's own leverages are worth forming
_BINS_PER_LOG = 6  # of the variances, for condensing to err by under 1e-7


class WholeClusters(NamedTuple):
    """Whole clusters. A row is scaled by the root of its information, and ends in its residual."""

    codes: np.ndarray
    variances: np.ndarray
    take: Callable[[np.ndarray], np.ndarray]


class Stack(NamedTuple):
    """Clusters by rows by coordinates. Only the products `Z'Y` and `Y'Y` have a meaning."""

    Z: np.ndarray
    Y: np.ndarray
    frame: np.ndarray | None = None  # orthonormal rows, if the clusters use only a few coordinates

    @property
    def gram(self) -> np.ndarray:
        """Of `Z` and `Y` side by side, in all the coordinates."""
        both = np.concatenate([self.unframed(self.Z), self.unframed(self.Y)], axis=2)
        return both.mT @ both

    @classmethod
    def of(cls, gram: np.ndarray, frame: np.ndarray | None = None) -> "Stack":
        Z, Y = np.split(_root(gram), 2, axis=2)
        return cls(Z, Y, frame)

    def unframed(self, values: np.ndarray) -> np.ndarray:
        return values if self.frame is None else values @ self.frame


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The codes of the cells in which two clusterings meet."""
    return pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0]


def members(codes: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The positions of the rows of clusters of like size, a cluster to a line, padded with -1."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    firsts, by_size = np.cumsum(sizes) - sizes, np.argsort(-sizes, kind="stable")
    by_size = by_size[: np.count_nonzero(sizes)]
    while len(by_size):
        slots = np.arange(size := int(sizes[by_size[0]]))
        some = by_size[: max(_STACK_CELLS // (max(size, width) * width), 1)]
        if len(some) * size * width > _STACK_CELLS // 8:  # then padding costs more than a call
            some = some[2 * sizes[some] > size]
        positions = order.take(firsts[some, None] + slots, mode="clip")
        yield np.where(slots < sizes[some, None], positions, -1)
        by_size = by_size[len(some) :]


def correct(
    rows: WholeClusters, positions: np.ndarray, whitener: np.ndarray, kind: str
) -> tuple[np.ndarray, Stack]:
    """The corrected scores of the clusters at `positions`, whitened, and their loadings."""
    v = rows.variances[np.where(positions < 0, positions[:, :1], positions)]
    if len(positions) == 1:
        v, table = (part[None] for part in condense(rows, positions[0], len(whitener)))
    else:
        table = rows.take(positions.ravel()).reshape(*positions.shape, -1)
        table[positions < 0] = 0
    X, residuals, frame = table[..., :-1], table[..., -1:], None
    if len(whitener) > _SMALL and 2 * (used := X.any(axis=(0, 1))).sum() < whitener.shape[1]:
        frame, whitener = (part.T for part in np.linalg.qr(whitener[used].T))
        X = X[..., used]
    Z = (X.reshape(v.size, -1) @ whitener).reshape(*v.shape, -1)
    Y = _loadings(Z, np.maximum(v / v.max(axis=1, keepdims=True), 1e-30), kind)
    stack = Stack(Z, Y, frame)
    scores = stack.unframed((residuals.mT @ Y)[:, 0])
    if Z.shape[1] > 4 * Z.shape[2]:
        stack = Stack.of(Stack(Z, Y).gram, frame)
    return scores, stack


def condense(
    rows: WholeClusters, positions: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The variances and rows of one cluster or, if it is large, of a smaller one that acts alike.

    The cluster matters only through sums of its rows' cross-products times smooth functions of
    their variances. So the rows in each narrow bin of variances give way to a two-point Gauss rule.
    """
    v, p = rows.variances[positions], width + 1
    place = np.log(v) * _BINS_PER_LOG
    centres = np.round(place)
    bins = (centres - centres.min()).astype(np.uint16)
    sizes = np.bincount(bins)
    if len(v) < 4 * p * np.count_nonzero(sizes):
        return v, rows.take(positions)
    order, step = np.argsort(bins, kind="stable"), max(_STACK_CELLS // p, p)
    positions, places = positions[order], (place - centres)[order, None]
    moments = np.zeros((len(sizes), 4, p, p))
    for own, (first, last) in zip(moments, pairwise([0, *np.cumsum(sizes)]), strict=True):
        for run in (slice(start, min(start + step, last)) for start in range(first, last, step)):
            table = rows.take(positions[run])
            tilted = table * places[run]
            own += (
                table.T @ table,
                tilted.T @ table,
                tilted.T @ tilted,
                tilted.T @ (tilted * places[run]),
            )
    m0, m1, m2, m3 = moments[sizes > 0].swapaxes(0, 1)
    root = _root(np.block([[m0, m1], [m1, m2]]))
    back = np.linalg.inv(root + np.eye(2 * p) * (root == 0))
    nodes, axes = np.linalg.eigh(back.mT @ np.block([[m1, m2], [m2, m3]]) @ back)
    nodes = centres.min() + np.flatnonzero(sizes)[:, None] + np.clip(nodes, -0.5, 0.5)
    return np.exp(nodes.ravel() / _BINS_PER_LOG), (axes.mT @ root[..., :p]).reshape(-1, p)


def _root(grams: np.ndarray) -> np.ndarray:
    """Rows with these cross-products, which may be singular."""
    diagonal = grams.diagonal(0, 1, 2)[:, None]
    nudge = np.eye(grams.shape[1]) * np.where(diagonal > 0, 1e-12 * diagonal, 1)
    return np.linalg.cholesky(grams + nudge).mT * (diagonal > 0)


def _loadings(Z: np.ndarray, v: np.ndarray, kind: str) -> np.ndarray:
    if Z.shape[1] > _SMALL:
        return _by_spectrum(Z, v, kind)
    H = Z @ np.ascontiguousarray(Z.mT)
    sizes = np.sqrt(np.einsum("gij,gij->g", H, H))
    large = sizes >= (0.1 if Z.shape[1] <= 3 * Z.shape[2] else 1e-3)  # a tall spectrum is cheap
    Y = _by_series(H, sizes * ~large, v, kind) @ Z
    if large.any():
        Y[large] = _by_spectrum(Z[large], v[large], kind)
    return Y


def _by_series(H: np.ndarray, sizes: np.ndarray, v: np.ndarray, kind: str) -> np.ndarray:
    """The matrix `N` that takes `Z` to `Y`, where the leverages' `sizes` are small.

    For CR2, `N'(I - H)N = I` and `N / v` is symmetric. Each round gains a factor of the size.
    """
    identity, cr2 = np.eye(H.shape[1]), kind == "HC2"
    shares = v[:, :, None] / (v[:, :, None] + v[:, None]) if cr2 else np.ones_like(H)
    N = shares * H
    N += identity
    errors = sizes**3  # in the cluster's part of the covariance
    while len(rough := np.flatnonzero(errors > 3e-11)):
        own = N[rough]
        left = own - H[rough] @ own
        N[rough] = own + shares[rough] * (identity - (own.mT @ left if cr2 else left))
        errors *= sizes
    return N


def _by_spectrum(Z: np.ndarray, v: np.ndarray, kind: str) -> np.ndarray:
    """For any leverages. One of 1, as a cluster's own fixed effect has, leaves no residual."""
    tall = Z.shape[1] > Z.shape[2]
    leverages, axes = np.linalg.eigh(Z.mT @ Z if tall else Z @ Z.mT)
    leverages = np.maximum(leverages, 0)[:, None]
    W = Z @ axes if tall else axes * np.sqrt(leverages)  # orthogonal columns, with H = W W'
    exact = leverages > 1 - 1e-9
    left = np.where(exact, 1, 1 - leverages)
    if kind == "HC3":
        Y = Z + W / left @ (W.mT @ Z)
    elif v.min() == 1:
        Y = Z + W / (left + np.sqrt(left)) @ (W.mT @ Z)
    else:  # The inverse root is a sum of inverses, and Woodbury's identity gives each.
        Y, v = Z.copy(), v[..., None]
        for shift, weight in zip(*_inverse_root(v.min() ** 2 * left.min()), strict=True):
            damping = v / (v**2 + shift)
            slack = W.mT @ (shift / v * damping * W) + np.eye(W.shape[2]) * left * ~exact
            Y += v * damping * (W @ (weight * np.linalg.solve(slack, W.mT @ (damping * Z))))
    return Y - (W * exact) @ (W.mT @ Y) if exact.any() else Y


def _inverse_root(low: float) -> tuple[np.ndarray, np.ndarray]:
    """Zolotarev's shifts and weights: `sum(weights / (x + shifts))` is `x ** -0.5` on `[low, 1]`.

    >>> shifts, weights = _inverse_root(1e-6)
    >>> float(sum(weights / (0.04 + shifts)).round(6))
    5.0
    """
    half, period = int(0.5 * (3 - np.log(low))) + 1, scipy.special.ellipkm1(low)
    sn, cn, dn, _ = scipy.special.ellipj((np.arange(half) + 0.5) * period / (2 * half), 1 - low)
    shifts, weights = low * (sn / cn) ** 2, np.sqrt(low) * period / (np.pi * half) * dn / cn**2
    return np.r_[shifts, low / shifts], np.r_[weights, weights * np.sqrt(low) / shifts]
