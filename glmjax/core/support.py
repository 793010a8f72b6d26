"""The values that a response can have."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from glmjax.core.link import POSITIVE, REAL, UNIT, Interval
from glmjax.numerics.control import Array, namespace

Function = Callable[[np.ndarray], np.ndarray]


class Support(NamedTuple):
    ends: Interval  # which belong to it only if it is discrete
    discrete: bool
    rule: str  # completes "the response must be ..."
    to_line: Function  # a rising map onto the real line
    from_line: Function
    log_slope: Function  # of `from_line`
    # What log-likelihoods commonly leave out, as having no parameter in it.
    omissions: tuple[Function, ...]

    def admits(self, y: Array) -> Array:
        low, high = self.ends
        if not self.discrete:
            return (y > low) & (y < high)
        return (y >= low) & (y <= high) & (y < np.inf) & (y == namespace(y).floor(y))


def _nothing(y: np.ndarray) -> np.ndarray:
    return np.zeros_like(y)


def _same(y: np.ndarray) -> np.ndarray:
    return y


_COUNTS = Support(
    *(POSITIVE, True, "a whole number that is not negative", np.log1p, np.expm1, _same),
    (_nothing, lambda y: -scipy.special.gammaln(y + 1)),
)
SUPPORTS = {
    "real": Support(
        REAL, False, "finite", _same, _same, _nothing, (_nothing, lambda y: -y * y / 2)
    ),
    "positive": Support(
        *(POSITIVE, False, "positive", np.log, np.exp, _same),
        (_nothing, lambda y: -np.log(y), lambda y: -1.5 * np.log(y)),
    ),
    "unit": Support(
        *(UNIT, False, "strictly between 0 and 1"),
        lambda y: scipy.special.logit(y),
        lambda t: scipy.special.expit(t),
        lambda t: -np.logaddexp(0, t) - np.logaddexp(0, -t),
        (_nothing, lambda y: -np.log(y * (1 - y))),
    ),
    "counts": _COUNTS,
    "binary": _COUNTS._replace(ends=UNIT, rule="0 or 1", omissions=(_nothing,)),
}
