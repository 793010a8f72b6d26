"""Separation with absorbed effects, which have too many directions for a cone.

Where the likelihood rises for ever, Newton's step settles on a direction that moves the separated
rows outward and the others ever less. It is made to move the others not at all, and if it still
moves every suspect outward, that is the proof.
"""

from itertools import combinations

import numpy as np

from glmjax.core.model import Model
from glmjax.core.rowwise import limits_of
from glmjax.grouped.factors import EXACT, Factors
from glmjax.grouped.panel import Panel

_SUSPECT, _STILL = 1e-3, 1e-9  # of a row's move in one step


def outward(model: Model, y: np.ndarray) -> np.ndarray:
    """By row: the sign of the infinite predictor that would fit it best, or else zero."""
    limits = limits_of(model)
    return model.family.outward(y, np.where(np.isinf(limits), np.sign(limits), 0))[0]


def unvarying(factors: Factors, signs: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
    """Set aside the levels whose rows all lie at one end, until there are none. Gives the rows
    that are left, and the infinite effects of the levels that went first. The others' are NaN."""
    limits = np.full(factors.width, np.nan)
    for first in (True, *[False] * factors.width) if signs.any() else ():
        counts, pulls = factors.project(np.array([used, used * signs], float)).T
        if not (gone := (counts > 0) & (abs(pulls) == counts)).any():
            break
        limits[gone] = np.inf * pulls[gone] if first else np.nan
        used = used & (factors.times(1.0 * gone) == 0)
    return used, limits


def tied(factors: Factors, signs: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The rows that no two factors separate on their own.

    A row's two effects may sum to more or to less, as its sign allows. That orders one effect and
    the other's negative, so the sum must stay as it is just if the row lies on a cycle.
    """
    count = None if signs.any() else used.sum()
    while count != (count := used.sum()):
        for j, k in combinations(range(len(factors.codes)), 2):
            used = used & factors.on_cycles(j, k, used & (signs >= 0), used & (signs <= 0))
    return used


def prove(panel: Panel, step: np.ndarray, signs: np.ndarray, used: np.ndarray) -> np.ndarray | None:
    """A direction near `step` that moves some rows outward, and none of the others, if any does."""
    moves, sizes = panel.times(step), np.sqrt(panel.columns**2 @ used)

    def invert(matrix: np.ndarray) -> np.ndarray:
        values, axes = np.linalg.eigh(matrix / np.outer(sizes, sizes))
        axes = axes[:, values > 1e-13] / sizes[:, None]
        return axes / values[values > 1e-13] @ axes.T

    suspects = used & (signs * moves > _SUSPECT)
    while suspects.any():
        information = panel.gram(others := 1.0 * (used & ~suspects))
        border = information.crossed.regress(panel.columns, EXACT)
        for _ in range(2):
            pulls, scale = panel.project(others * moves), others @ moves**2
            step = step - information.step(pulls, border, scale, 1e-8, invert).step
            moves = panel.times(step)
        if not abs(others * moves).max() <= _STILL + 1e-13 * abs(moves[used]).max():
            return None
        if (signs * moves > _SUSPECT / 2)[suspects].all():
            return step
        suspects &= signs * moves > _SUSPECT
    return None


def moved(panel: Panel, direction: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rows that a proof separates."""
    return signs * panel.times(direction) > _SUSPECT / 2
