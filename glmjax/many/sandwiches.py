"""Robust and clustered covariances of a chunk of models with one predictor, all at once.

They are those of `inference.sandwich`, with one more axis, first, for the models.
"""

from typing import NamedTuple

import numpy as np

from glmjax.inference import clusters as corrections
from glmjax.many.fits import Fits
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import standard_errors


class Sandwiches(NamedTuple):
    """A model that needs more care gets NaN."""

    columns: np.ndarray  # (models or 1, p, n)
    bread: np.ndarray
    score: np.ndarray  # (models, n); it and the weight are of all of a row's observations
    weight: np.ndarray
    variance: np.ndarray  # of one observation or trial
    counts: np.ndarray

    def by_row(self, kind: str) -> np.ndarray:
        X, squares = self.columns, self.score**2 / self.counts
        if kind in ("HC2", "HC3"):
            left = 1 - self.weight / self.counts * np.einsum("mpn,mpn->mn", self.bread @ X, X)
            squares /= np.where(left > 1e-8, left, np.nan) ** (1 if kind == "HC2" else 2)
        return self.bread @ (X * squares[:, None] @ X.mT) @ self.bread

    def n_clusters(self, codes: np.ndarray) -> np.ndarray:
        return np.count_nonzero(_sum_by(self.weight != 0, codes), axis=-1)

    def by_cluster(self, clusters: tuple[np.ndarray, ...]) -> np.ndarray:
        scores = self.columns * self.score[:, None]

        def one_way(codes: np.ndarray) -> np.ndarray:
            sums, count = _sum_by(scores, codes), self.n_clusters(codes)[:, None, None]
            return sums @ sums.mT * (count / (count - 1))

        meat = np.sum([one_way(codes) for codes in clusters], axis=0)
        if len(clusters) == 2:
            meat -= one_way(corrections.crossed(*clusters))
        return self.bread @ meat @ self.bread

    def corrected(
        self, kind: str, codes: np.ndarray, to_coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """CR2 or CR3, and each coefficient's degrees of freedom."""
        (m, p, _), size = self.bread.shape, int(codes.max()) + 1
        held = np.eye(p) * (self.bread.diagonal(0, 1, 2) == 0)[:, None]
        whitener = np.linalg.cholesky(self.bread + held) - held
        used, roots = (self.weight > 0) & np.isfinite(self.variance), np.sqrt(self.weight)
        Z = self.columns.mT @ whitener * roots[..., None]
        table = np.concatenate([Z, (self.score / roots)[..., None]], axis=2)[used]
        owners = (np.arange(m)[:, None] * size + codes)[used]  # each model's clusters are its own
        rows = corrections.WholeClusters(owners, self.variance[used], table.__getitem__)

        combinations = to_coef @ whitener
        combinations /= np.linalg.norm(combinations, axis=2, keepdims=True)
        (scores, own), t = np.zeros((2, m * size, p)), np.zeros((m * size, p, p))
        for positions in corrections.members(owners, p):
            at = owners[positions[:, 0]]
            scores[at], stack = corrections.correct(rows, positions, np.eye(p), kind)
            loads = stack.Y @ combinations[at // size].mT
            own[at], t[at] = (loads**2).sum(axis=1), loads.mT @ stack.Z
        scores, own = scores.reshape(m, size, p) @ whitener.mT, own.reshape(m, size, p)
        t = t.reshape(m, size, p, p)
        shared, t = (t**2).sum(axis=3), t.swapaxes(1, 2)
        spread = (own * (own - 2 * shared)).sum(axis=1) + ((t.mT @ t) ** 2).sum(axis=(2, 3))
        return scores.mT @ scores, (own - shared).sum(axis=1) ** 2 / spread

    @property
    def floor(self) -> np.ndarray:
        """A covariance below which a robust one might be the rounding error of zero."""
        dispersion = (self.score**2 / self.counts).sum(axis=1) / self.weight.sum(axis=1)
        return self.bread * 1e-9 * dispersion[:, None, None]


def record(
    own: Sandwiches,
    kind: str,
    clusters: tuple[np.ndarray, ...],
    members: np.ndarray,
    fits: Fits,
    to_coef: Array,
) -> None:
    """Keep the covariances that are clearly positive."""
    matrix = np.eye(fits.coef.shape[1]) if to_coef is None else to_coef
    counts = np.array([own.n_clusters(codes) for codes in clusters]).reshape(-1, len(members)).T
    df = counts.min(axis=1, keepdims=True) - 1.0 if clusters else fits.df[members, None]
    if clusters and kind in ("HC2", "HC3"):
        cov, df = own.corrected(kind, clusters[0], matrix)
    else:
        cov = own.by_cluster(clusters) if clusters else own.by_row(kind)
    if kind == "HC1":
        nobs = fits.nobs[members, None, None]
        cov *= (nobs - bool(clusters)) / (nobs - fits.rank[members, None, None])
    known = np.isfinite(fits.coef[members])
    clear = (standard_errors(matrix, cov) > standard_errors(matrix, own.floor)) & (df > 0)
    good = (clear | ~known).all(axis=1) & (counts > 1).all(axis=1)
    members = members[good]
    fits.record_errors(members, cov[good], known[good], to_coef)
    fits.robust[members], fits.own_df[members] = True, df[good]
    fits.n_clusters[members, : len(clusters)] = counts[good]


def _sum_by(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    order = np.argsort(codes, kind="stable")
    firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return np.add.reduceat(values[..., order], firsts, axis=-1)
