"""The best maximum of a marginal likelihood in NumPy, with as much quadrature as it needs."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.likelihood import likelihood
from glmjax.marginal.maximum import Climb, Maximum, ascend, maximize
from glmjax.marginal.modes import Local, at_mode
from glmjax.marginal.quadrature import LADDER, is_settled, rule_of
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.threads import one_blas_thread

_FEW_LEVELS, _FEW_CELLS = 100, 2**19  # below both, the likelihood may have several maxima
_WORTH_THREADS = 2000  # columns of a matrix, for LAPACK
ROUGH = 1e7  # times the tolerance: enough to choose between maxima, or between rules


def search(h: Hierarchy, x: np.ndarray, points: int | None) -> tuple[Hierarchy, Maximum, int]:
    """With the rule that it used, and its points. Those are negative if more would be better."""
    crossed = h.effects.crossings[0].effects.count if h.effects and h.effects.crossings else 0
    with one_blas_thread if max(crossed, h.width) < _WORTH_THREADS else nullcontext():
        return _search(h, x, points)


def _search(h: Hierarchy, x: np.ndarray, points: int | None) -> tuple[Hierarchy, Maximum, int]:
    rough, n = h.replace(tolerance=h.tolerance * ROUGH), len(h.rows)
    first = Climb.at(h, x, np.zeros(h.effects.size if h.effects else 0))
    if doubtful := is_doubtful(h):
        climbs = [ascend(rough, first._replace(x=own))[0] for own in starts(h, x)]
        first = max(climbs, key=lambda climb: np.nan_to_num(climb.value, nan=-np.inf)).afresh()
    elif points != 1:
        first = ascend(rough, first)[0].afresh()
    count = points or _enough(h, first, 1)
    while True:
        h = h.replace(rule=rule_of(abs(count), n))
        found = proved(h, first, exact=doubtful or not h.integrates)
        if points or count < 0 or (more := _enough(h, found.climb, count, found.local)) == count:
            return h, found, count
        count, first = more, found.climb.afresh()


def is_doubtful(h: Hierarchy) -> bool:
    fewest = min(own.count for own in h.effects.groupings) if h.effects else 0
    return fewest < _FEW_LEVELS and len(h.rows) * h.width < _FEW_CELLS


def starts(h: Hierarchy, x: Array) -> Iterator[Array]:
    """The first, and then with much larger and smaller variances, and strong correlations."""
    xp, own = namespace(x), x[h.variances]
    below = np.array([i > j for i, j in h.entries] + [False] * len(h.roughness))
    large = 3 * (xp.sqrt(h.kin @ own**2) + h.noise) * ~below
    others = [large, h.noise / 4 * ~below]
    if below.any():
        leading = h.kin[below.argmax()]
        others += [
            np.where(leading, np.where(below, sign, 1), 0.1 * ~below) * 2 * h.noise
            for sign in (1, -1)
        ]
    elif 1 < len(own) <= 4:
        others += [xp.where(alone, large, h.noise / 10) for alone in np.eye(len(own), dtype=bool)]
    for variances in (own, *others):
        yield xp.concatenate([x[: h.width], variances.astype(x.dtype), x[h.variances.stop :]])


def proved(h: Hierarchy, climb: Climb, exact: bool) -> Maximum:
    """A variance near zero may be a saddle, where no gradient shows the way out."""
    for _ in range(3):
        found = maximize(h, climb, exact)
        if found.converged or not np.isfinite(found.information).all():
            break
        units = h.units(found.climb.x) * h.free
        direction = units * np.linalg.eigh(units[:, None] * found.information * units)[1][:, 0]
        climb = Climb.at(h, found.climb.x + direction / 4, found.climb.u)
    return found


def _enough(h: Hierarchy, climb: Climb, points: int, local: Local | None = None) -> int:
    """The first rule, from this one on, that the next does not improve on."""
    local = local or at_mode(h, climb.x, climb.u, h.tolerance)
    inverse, n = masked_inverse(climb.metric.matrix, h.free), len(h.rows)
    ladder = [own for own in LADDER if own >= points]
    found = likelihood(h.replace(rule=rule_of(ladder[0], n)), local)
    for count, more in pairwise(ladder):
        finer = likelihood(h.replace(rule=rule_of(more, n)), local)
        gap = finer.gradient - found.gradient
        if is_settled(h, finer.value - found.value, gap @ inverse @ gap):
            return count
        found = finer
    return -ladder[-1]
