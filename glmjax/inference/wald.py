"""Wald statistics, p-values and intervals."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import scipy

from glmjax.errors import InputError


def statistic(estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return estimate / se


def p_value(statistic: np.ndarray, df: float | np.ndarray) -> np.ndarray:
    """Two-sided, from the t distribution, or from the normal if `df` is infinite."""
    if np.all(np.isinf(df)):  # the standard library spares a short script the import of SciPy's
        with np.errstate(all="ignore"):
            return np.vectorize(math.erfc, [float])(np.abs(statistic) / math.sqrt(2))
    return 2 * scipy.special.stdtr(df, -np.abs(statistic))


def tail_area(level: float) -> float:
    """The probability that a two-sided interval leaves on each side."""
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a number between 0 and 1, such as 0.95.")
    return (1 - level) / 2


def quantile(level: float, df: float | np.ndarray = np.inf) -> Any:
    """How many standard errors a two-sided interval reaches on each side."""
    tail = tail_area(level)
    return -(
        NormalDist().inv_cdf(tail) if np.all(np.isinf(df)) else scipy.special.stdtrit(df, tail)
    )


def interval(
    estimate: np.ndarray, se: np.ndarray, level: float, df: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    reach = quantile(level, df) * se
    return estimate - reach, estimate + reach


def table(estimate: np.ndarray, se: np.ndarray, level: float, df: Any) -> dict[str, np.ndarray]:
    """Estimates with their intervals, and their tests against zero."""
    lower, upper = interval(estimate, se, level, df)
    p = p_value(statistic(estimate, se), df)
    return {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "p_value": p}
