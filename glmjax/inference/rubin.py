"""Rubin's rules, for quantities that were estimated in each of several imputations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.inference.significance import Outcome


class Estimates(NamedTuple):
    values: np.ndarray
    se: Any
    df: Any
    missing: Any = 0.0  # the fraction of each one's information


@np.errstate(all="ignore")
def pool(parts: Sequence[Estimates], most_df: float) -> Estimates:
    """`most_df` stands for the parts' degrees of freedom, where those are infinite."""
    values, se, df, _ = map(np.array, zip(*parts, strict=True))
    between = (1 + 1 / len(parts)) * values.var(axis=0, ddof=1)
    total = np.mean(se**2, axis=0) + between
    share = np.where(total == 0, 0, between / total)
    df = _barnard_rubin(len(parts) - 1, share, np.where(np.isinf(df), most_df, df).mean(axis=0))
    return Estimates(values.mean(axis=0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3))


def _observed(complete: Any) -> Any:
    return complete * (1 - 2 / (complete + 3))


def _barnard_rubin(between_df: Any, share: Any, complete: Any) -> Any:
    """`share` is that of the variance which is due to the missing values."""
    return 1 / (share**2 / between_df + 1 / ((1 - share) * _observed(complete)))


def variances(values: Any, covariances: Any) -> tuple[np.ndarray, np.ndarray]:
    """The covariance within the imputations, and what their disagreement adds to it."""
    m, gaps = len(values), values - np.mean(values, axis=0)
    return np.mean(covariances, axis=0), gaps.T @ gaps * (1 + 1 / m) / max(m - 1, 1)


@np.errstate(divide="ignore")
def test(values: np.ndarray, covariances: np.ndarray, complete: float, factor: float) -> Outcome:
    """Li, Raghunathan and Rubin's F test that several quantities are all zero, known as D1.

    Its denominator has Reiter's degrees of freedom where those exist, and otherwise Barnard and
    Rubin's correction of the large-sample ones, which for one quantity gives its t test.
    `complete` and `factor` are the denominator and the multiplier of the test on complete data.
    """
    (m, k), mean = values.shape, values.mean(axis=0)
    within, between = variances(values, covariances)
    rise = np.trace(np.linalg.solve(within, between)) / k
    statistic = factor * mean @ np.linalg.solve(within, mean) / (k * (1 + rise))
    t, observed = k * (m - 1), _observed(complete)
    a = rise * t / max(t - 2, 1)
    if k == 1 or t <= 4 or observed <= 4 * (1 + a):
        df = _barnard_rubin(t * (1 + 1 / k) / 2, rise / (1 + rise), complete)
    else:
        u, v = 1 / (observed - 2 * (1 + a)), 1 / (observed - 4 * (1 + a))
        ratio = 1 + 2 * (1 + a) * v  # v / u, which stays finite with infinite data
        terms = ratio / (1 + a) ** 2 + (8 * ratio + 4) * v / (1 + a) + 4 * u * v
        df = 4 + 1 / (v + a**2 * (terms + (16 * ratio + 8) * v**2) / (t - 4))
    return _judged(k, statistic, df)


@np.errstate(divide="ignore")
def combine(p_values: np.ndarray, k: float) -> Outcome:
    """Li, Meng, Raghunathan and Rubin's F test, known as D2, from the imputations' own tests on
    about `k` degrees of freedom. It needs no estimates that mean the same in each."""
    m, chi2 = len(p_values), scipy.special.chdtri(k, np.maximum(p_values, 1e-300))
    rise = (1 + 1 / m) * np.sqrt(chi2).var(ddof=1)
    statistic = np.maximum(chi2.mean() / k - rise * (m + 1) / (m - 1), 0) / (1 + rise)
    return _judged(k, statistic, k ** (-3 / m) * (m - 1) * (1 + 1 / rise) ** 2)


def _judged(k: Any, statistic: float, df: float) -> Outcome:
    p = (
        scipy.special.fdtrc(k, df, statistic)
        if df < 1e10
        else scipy.special.chdtrc(k, k * statistic)
    )
    return Outcome(k, float(statistic), float(p), float(df))
