"""P-values and intervals that hold for a family of comparisons together."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy

from glmjax.inference import wald

_Tail = Callable[[float, float], float]  # the chance that any statistic passes a size, on some df
_Adjusted = tuple[np.ndarray, np.ndarray]  # the intervals' reach in standard errors, and p-values


def holm(statistics: np.ndarray, df: np.ndarray, level: float) -> _Adjusted:
    """Its steps have no intervals, so these are Bonferroni's."""
    p, count = wald.p_value(statistics, df), len(statistics)
    order = np.argsort(p)
    p[order] = np.maximum.accumulate(p[order] * np.arange(count, 0, -1)).clip(max=1)
    return wald.quantile(1 - (1 - level) / count, df), p


def tukey(statistics: np.ndarray, df: np.ndarray, level: float, means: int) -> _Adjusted:
    """From the studentized range of so many means."""
    return _single_step(partial(_range_tail, means), statistics, df, level, means**2)


def dunnett(
    statistics: np.ndarray, df: np.ndarray, level: float, covariance: np.ndarray
) -> _Adjusted:
    """From the multivariate t distribution that has the comparisons' own correlations."""
    return _single_step(_largest_tail(covariance), statistics, df, level, len(covariance))


def _single_step(
    tail: _Tail, statistics: np.ndarray, df: np.ndarray, level: float, most: int
) -> _Adjusted:
    """The quantile lies between that of one comparison and Bonferroni's for `most`."""
    if len(statistics) == 1:
        return wald.quantile(level, df), wald.p_value(statistics, df)

    def quantile(df: float) -> float:
        low, high = (wald.quantile(1 - (1 - level) / count, df) for count in (1, 2 * most))
        return scipy.optimize.brentq(lambda t: tail(t, df) + level - 1, low / 2, high, xtol=1e-10)

    distinct, places = np.unique(df, return_inverse=True)
    p = np.clip([*map(tail, abs(statistics), df)], wald.p_value(statistics, df), 1)
    return np.array([*map(quantile, distinct)])[places], p


_SETTLED = 20.0  # a range that, to rounding, no two pairs of normals exceed together


@lru_cache(16)
def _excess(means: int) -> Any:
    """By range: the log of how much likelier `means` normals are to exceed it than two are."""
    ranges = np.linspace(0, _SETTLED, 401)
    z = np.linspace(-9, 9, 145) - ranges[:, None] / 2  # the least of them
    above, beyond = scipy.special.log_ndtr(-z), scipy.special.log_ndtr(-z - ranges[:, None])
    with np.errstate(divide="ignore"):
        some = -np.expm1((means - 1) * np.log1p(-np.exp(beyond - above)))
    density = means * np.exp((means - 1) * above - z**2 / 2) * some / np.sqrt(2 * np.pi)
    tails = np.trapezoid(density, z) / scipy.special.erfc(ranges / 2)
    return scipy.interpolate.make_interp_spline(ranges, np.log(tails), 5)


def _range_tail(means: int, t: float, df: float) -> float:
    """SciPy's is one less a distribution function, so it has no digits in the tail, and is slow."""
    scales, weights = np.ones(1), np.ones(1)
    if df < 1e9:  # the trapezoid rule for the standard error's log, around the integrand's peak
        steps, spread = np.linspace(-4.5, 3.5, 321), 1 / np.sqrt(2 * df)
        logs = spread * np.sinh(steps)
        density = df * (logs - np.expm1(2 * logs) / 2)
        total, peak = np.exp(density) @ np.cosh(steps), -np.log1p(t**2 / df) / 2
        scales, logs = np.exp(logs + peak), logs + peak
        weights = np.exp(df * (logs - np.expm1(2 * logs) / 2)) * np.cosh(steps) / total
    ranges = np.sqrt(2) * t * scales
    return weights @ (
        np.exp(_excess(means)(ranges.clip(max=_SETTLED))) * scipy.special.erfc(ranges / 2)
    )


def _largest_tail(covariance: np.ndarray) -> _Tail:
    """Of the largest of correlated t statistics, to about three digits however small it is.

    Each is the projection of one spherical vector on an axis, and the largest is that on the
    nearest axis. So the tail is the vector's, averaged over the angle to the nearest axis.
    """
    spreads = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    distinct = ~np.triu(abs(correlation) > 1 - 1e-10, 1).any(axis=0)
    # Equal groups leave the eigenvectors to rounding, but not the pivoted Cholesky factor.
    factor, _, rank, _ = scipy.linalg.lapack.dpstrf(correlation[np.ix_(distinct, distinct)], 1e-11)
    axes = np.triu(factor[:rank]).T
    if rank == 1:
        return lambda t, df: float(wald.p_value(np.array(t), df))
    edges = np.pi / 2 * np.linspace(0, 1, 1001) ** 2
    shares = np.diff(scipy.special.betainc((rank - 1) / 2, 0.5, np.sin(edges) ** 2))
    shares *= _nearest(axes, edges)
    stretches = 1 / np.cos((edges[1:] + edges[:-1]) / 2)[shares > 0] ** 2
    shares = shares[shares > 0]

    def tail(t: float, df: float) -> float:
        if df > 1e9:
            p = (shares * scipy.special.chdtrc(rank, t**2 * stretches)).sum()
        else:
            p = (shares * scipy.special.fdtrc(rank, df, t**2 * stretches / rank)).sum()
        return p / (1 + p * (1 - 1 / shares.sum()))  # which makes it exact at both ends

    return tail


def _nearest(axes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each band of angles, the sum over the axes of the chance that a direction at that angle
    from one is nearer to no other. It is found on fixed quasi-random bearings."""
    count, rank = axes.shape
    bearings, ends = _bearings(rank, 11 if count > 50 else 15 if rank > 8 else 13), []
    moves, cosines = axes @ bearings.T, axes @ axes.T
    for j, (own, cosine) in enumerate(zip(moves, cosines, strict=True)):
        others = np.arange(count) != j
        near = cosine[others, None]
        across = moves[others] - near * own  # of the bearing's part that is normal to the axis
        steepest = np.maximum(across / (1 - near), -across / (1 + near)).max(axis=0)
        ends.append(np.arctan2(np.sqrt(1 - own**2), steepest))
    places = np.interp(np.concatenate(ends), edges, np.arange(len(edges)))
    bands = places.astype(int)
    within, ending = (np.bincount(bands, w, len(edges)) for w in (places - bands, None))
    return (within + len(places) - ending.cumsum())[:-1] / len(bearings)


@lru_cache(8)
def _bearings(rank: int, power: int) -> np.ndarray:
    points = scipy.special.ndtri(scipy.stats.qmc.Sobol(rank, rng=0).random_base2(power))
    return points / np.linalg.norm(points, axis=1, keepdims=True)
