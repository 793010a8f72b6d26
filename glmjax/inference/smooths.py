"""Each smooth's degrees of freedom, its test, its curve, and whether its basis is large enough."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.data.encoder import Smooth
from glmjax.estimation.estimate import Estimate
from glmjax.inference import wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.terms import parts_of
from glmjax.numerics.threads import one_blas_thread

_DRAWS, _NEIGHBOURS = 20_000, 3


class Test(NamedTuple):
    edf: float
    df: float  # of the test
    statistic: float  # chi-square, or F if the covariance has finite degrees of freedom
    p_value: float


def edf_of(estimate: Estimate, smooth: Smooth) -> float:
    own = smooth.columns
    return float((~estimate.aliased[own]).sum() - estimate.shared.smoothing.lost[own].sum())


def _information(estimate: Estimate) -> np.ndarray:
    """On the design's own columns."""
    kept, back = np.ix_(estimate.kept, estimate.kept), np.zeros((estimate.width,) * 2)
    back[kept] = np.linalg.inv(estimate.to_coef[kept])
    return back.T @ estimate.shared.smoothing.information @ back


@one_blas_thread
def test(covariance: Covariance, smooth: Smooth) -> Test:
    """That the smooth is zero: Wood's test (2013a), or if all of it is penalised, his (2013b)."""
    estimate = covariance.estimate
    found, edf = estimate.shared.smoothing, edf_of(estimate, smooth)
    own = smooth.columns[(found.lost[smooth.columns] < 1) & ~estimate.aliased[smooth.columns]]
    if not len(own):
        return Test(edf, 0, 0, 1)
    block, coef, errors = np.ix_(own, own), estimate.coef[own], covariance.se[own]
    if not np.isfinite(coef + errors).all():
        return Test(edf, np.nan, np.nan, np.nan)
    correlation = covariance.matrix[block] / np.outer(errors, errors)
    if smooth.roughness[:, np.isin(smooth.columns, own)].any(axis=0).all():
        rank, chi2 = edf, [coef / errors @ np.linalg.solve(correlation, coef / errors)]
        weights = (1 - np.linalg.eigvals(found.shrinkage[block]).real).clip(0)
    else:
        values, vectors = np.linalg.eigh(_information(estimate)[block] * np.outer(errors, errors))
        root = (vectors * np.sqrt(values.clip(0))).T
        variances, axes = np.linalg.eigh(root @ correlation @ root.T)
        usable = variances > 1e-14 * variances[-1]
        z = (root @ (coef / errors) @ axes)[usable] / np.sqrt(variances[usable])
        rank = float(np.clip(len(own) - found.lost_in_tests[own].sum(), 1, len(z)))
        chi2, weights = _of_fractional_rank(z[::-1], rank)
    p = np.mean([weighted_tail(own, weights, covariance.df) for own in chi2])
    return Test(edf, rank, float(np.mean(chi2)) / (rank if covariance.df < np.inf else 1), float(p))


def _of_fractional_rank(z: np.ndarray, rank: float) -> tuple[list[float], np.ndarray]:
    """Statistics with the mean and variance of a chi-square on `rank` degrees of freedom, one for
    each sign of the last axis. And the weights of their distribution."""
    whole, part = int(rank), rank % 1
    z, gap = np.append(z, 0), np.sqrt(1 - part**2)
    squares = z[:whole] @ z[:whole] + part * z[whole] ** 2
    cross = np.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
    weights = np.r_[np.ones(whole - 1), (1 + part + gap) / 2, (1 + part - gap) / 2]
    return [squares + cross, squares - cross], weights


def weighted_tail(statistic: float, weights: np.ndarray, df: float = np.inf) -> float:
    """The chance that a weighted sum of squared normals, over an independent estimate of their
    variance on `df` degrees of freedom, exceeds the statistic.

    The moment generating function is inverted along a ray from its saddle point.

    >>> round(weighted_tail(3.841459, np.ones(1)), 6)
    0.05
    """
    if not statistic > 1e-12 * weights.max():
        return 1.0

    def log_term(s: Any) -> Any:
        beyond = s * statistic if df == np.inf else df / 2 * np.log1p(2 * s * statistic / df)
        return -np.log1p(-2 * np.outer(s, weights)).sum(axis=1) / 2 - beyond - np.log(s)

    grid = scipy.special.expit(np.linspace(-10, 15, 200)) / (2 * weights.max())
    tilt = min(
        0.4, 2 / len(weights) ** 0.5
    )  # from the vertical, as far as the integrand stays small
    saddle, step = grid[log_term(grid).argmin()], tilt / 5
    ray = saddle * np.exp(np.arange(-30, 40, step) + 1j * (np.pi / 2 - tilt))
    return float(np.clip((np.exp(log_term(saddle + ray)) @ ray).imag * step / np.pi, 0, 1))


def curve(
    covariance: Covariance,
    smooth: Smooth,
    x: np.ndarray,
    along: int | None,
    level: float,
    simultaneous: bool,
) -> dict[str, np.ndarray]:
    """The smooth at these points, or its derivative `along` one of its variables.

    A centred smooth's error includes that of the predictor's mean. Without it, the band around a
    straight line would close where that crosses zero (Marra and Wood, 2012).
    """
    from glmjax.data.formula.smooths import columns_at, slopes_at  # formulaic is slow to import

    estimate, common = covariance.estimate, 0.0
    if along is None:
        X, common = columns_at(smooth.state, x), _variance_of_mean(estimate, smooth)
    else:
        X = slopes_at(smooth.state, x, along)
    used = ~estimate.aliased[smooth.columns]
    X, own = X[:, smooth.functions[used]], smooth.columns[used]
    matrix, values = covariance.matrix[np.ix_(own, own)], X @ estimate.coef[own]
    se = np.sqrt((X @ matrix * X).sum(axis=1) + common)
    reach = wald.quantile(level, covariance.df)
    if simultaneous and np.isfinite(se).all():
        variances, axes = np.linalg.eigh(matrix)
        root = np.column_stack([X @ axes * np.sqrt(variances.clip(0)), 0 * se + common**0.5])
        reach = max(reach, _widest(root[se > 0] / se[se > 0, None], covariance.df, level))
    return {
        "estimate": values,
        "se": se,
        "lower": values - reach * se,
        "upper": values + reach * se,
    }


def _variance_of_mean(estimate: Estimate, smooth: Smooth) -> float:
    _, own, slots = next(p for p in parts_of(estimate.encoder) if smooth.columns[0] < p.slots.stop)
    assert own
    j = slots.stop - len(own.terms)
    if j < slots.start or "Intercept" not in own.groups or not estimate.kept[j]:
        return 0.0
    return estimate.dispersion / _information(estimate)[j, j]


def _widest(root: np.ndarray, df: float, level: float) -> float:
    """The quantile of the largest standardised error, from seeded draws of the posterior."""
    rng, largest = np.random.default_rng(0), np.zeros(_DRAWS)
    draws = rng.standard_normal((root.shape[1], _DRAWS))
    for first in range(0, len(root), 100):
        largest = np.maximum(largest, abs(root[first : first + 100] @ draws).max(axis=0))
    scale = 1 if df == np.inf else np.sqrt(rng.chisquare(df, _DRAWS) / df)
    return float(np.quantile(largest / scale, level))


def leftover(x: np.ndarray, residuals: np.ndarray) -> tuple[float, float]:
    """The variance between residuals whose `x` are neighbours, as a share of the whole. And the
    p-value of one so low, which is Moran's."""
    from scipy.spatial import KDTree

    rng, n = np.random.default_rng(0), len(x)
    shuffled = rng.permutation(n)  # so that the order of the rows breaks no ties
    x, r = x[shuffled], residuals[shuffled] - residuals.mean()
    ranks = x.argsort(axis=0, kind="stable").argsort(axis=0) + rng.random(x.shape) / 2
    near = KDTree(ranks).query(ranks, range(2, min(_NEIGHBOURS, n - 1) + 2))[1]
    mutual = (near[near] == np.arange(n)[:, None, None]).sum()
    likeness = (r[:, None] * r[near]).mean() / np.square(r).mean()
    z = (likeness + 1 / n) * near.size / np.sqrt(near.size + mutual)
    return float(1 - likeness), float(scipy.special.ndtr(-z))
