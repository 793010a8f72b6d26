"""How a fit ended."""

from enum import IntEnum
from functools import reduce

import numpy as np

from glmjax.core.family import Family
from glmjax.core.solution import Solution
from glmjax.numerics.control import Array, epsilon, namespace


class Status(IntEnum):
    """How a fit ended. If several apply, the last is reported."""

    CONVERGED = 0
    """An ordinary maximum."""
    ALIASED = 1
    """Some columns depend on those to their left, and were left out."""
    BOUNDARY = 2
    """Some fitted means sit on a limit, or theta is infinite."""
    SEPARATED = 3
    """The likelihood keeps rising as some coefficients go to infinity."""
    NOT_CONVERGED = 4
    """No maximum was found."""
    INVALID = 5
    """The data hold a value that the model does not allow."""

    def __str__(self) -> str:
        return self.name


def theta_of(extra: Array) -> Array:
    """The estimated theta of a negative binomial: infinite once the solver has found `u = 0`."""
    xp, u = namespace(extra), extra[..., 0]
    poisson = abs(u) < epsilon(u) ** 0.7
    return xp.where(poisson, xp.inf, xp.sinh(xp.where(poisson, 1, u)) ** -2)


def status_of(solution: Solution, family: Family) -> Array:
    found = {Status.NOT_CONVERGED: solution.failure != 0, Status.BOUNDARY: False}
    if family.nuisance:
        found[Status.BOUNDARY] = theta_of(solution.params[-family.nuisance :]) == np.inf
    if solution.basis is not None:
        found[Status.ALIASED] = solution.aliased.any()
        found[Status.BOUNDARY] |= solution.touches | solution.diverging.any()
        found[Status.SEPARATED] = solution.separates & solution.diverging.any()
    if solution.shared and solution.shared.boundary:
        found[Status.BOUNDARY] = True
    xp = namespace(solution.params)
    return reduce(xp.maximum, [applies * int(status) for status, applies in found.items()])


def endings(statuses: Array, noun: str) -> str:
    """Such as "100 models: 98 converged, 2 separated"."""
    counts = {status: int((statuses == status).sum()) for status in Status}
    parts = (f"{n:,} {status.name.lower().replace('_', ' ')}" for status, n in counts.items() if n)
    return f"{len(statuses):,} {noun}: {', '.join(parts)}"
