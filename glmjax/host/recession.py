"""Aliasing and separation, found from sums.

The careful fit works row by row and in dense square matrices, which suits neither thousands of
columns, nor rows in files, nor several predictors. Here the solver simply runs on. Separation then
shows as directions in which the information has died away, and one look at the rows that those
directions move turns that suspicion into a proof.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.careful import Failure, Solution
from glmjax.core.cones import Cone
from glmjax.core.joint import Custom
from glmjax.core.linalg import masked_inverse
from glmjax.core.separation import forced_signs, widest
from glmjax.core.solver import State
from glmjax.core.sweep import Trial
from glmjax.host.cones import WorkingSet
from glmjax.host.design import Dense
from glmjax.host.frame import NOTICEABLE, Frame
from glmjax.host.rank import ROUNDING, combinations, independent
from glmjax.host.summed import Summed

_SPENT = 1e-10  # of one row's information: a step that promises less has nothing left to gain
_DEAD = (1e-8, 1e-5)  # shares of a direction's information at the origin, tried in turn
_BLURRED = 1e-5  # the error of a flat direction, while its rows still have a trace of weight
_MAX_INFLATION = 1e9  # a rare reference level alone inflates as much as there are rows
_ORDINARY_SWEEPS, _PATIENT_SWEEPS = 12, 200


class _Limit(NamedTuple):
    """A point to climb from, with the columns that are held there and their directions."""

    params: np.ndarray
    kept: np.ndarray
    flats: np.ndarray
    sweeps: int


@np.errstate(all="ignore")
def settle(problem: Summed, start: np.ndarray) -> Solution:
    """The maximum, or its finite part. The caller finds the separated rows from `direction`."""
    frame, p = problem.frame, len(problem.frame.kept)
    nothing, zero = np.zeros((p, 0)), np.zeros(p)
    first = _outcome(problem.climb(start, frame.kept, _ORDINARY_SWEEPS))
    if not first.failure:
        return _diagnosed(first, frame, (frame.kept, nothing), (frame.kept, nothing), zero, zero)

    first = first._replace(covariance=None)  # each square matrix may take hundreds of megabytes
    whole, aliases, slack = _aliasing(problem)
    if aliases.size and len(problem.faces(aliases, problem.origin, NOTICEABLE)):
        return first  # the columns are only nearly aliased, which sums blur
    start = first.params if first.sweeps > 2 else problem.origin.copy()
    start[:p] -= aliases @ start[:p][frame.kept & ~whole]
    start, kept, flats, sweeps = _run_out(problem, start, whole, slack)
    if proof := flats.size and _prove(problem, flats, start):
        push, signs = proof
        start = _pushed(problem, start, push, slack)
    else:  # any flat direction has a maximum, however slight
        kept, flats, push, signs = whole, nothing, zero, zero

    found = _outcome(problem.climb(start, kept, _PATIENT_SWEEPS))
    found = found._replace(sweeps=first.sweeps + sweeps + found.sweeps)
    if flats.size and not found.failure:  # With their rows out of play, the flats are exact.
        flats = combinations(
            problem.information(found.params), found.covariance[:p, :p], whole & ~kept, frame.reach
        )
        push = flats @ push[whole & ~kept]
    return _diagnosed(found, frame, (whole, aliases), (kept, flats), push, signs)


def _diagnosed(
    found: Solution,
    frame: Frame,
    aliasing: tuple[np.ndarray, np.ndarray],
    separation: tuple[np.ndarray, np.ndarray],
    push: np.ndarray,
    signs: np.ndarray,
) -> Solution:
    """Each pair is the columns that it leaves, and the directions of those that it takes."""
    (whole, aliases), (kept, flats), p = aliasing, separation, len(push)
    if frame.basis is None and kept.all():
        return found
    null = np.zeros((p, p)) if frame.null is None else frame.null
    null[:, frame.kept & ~whole], null[:, whole & ~kept] = map(frame.on_terms, (aliases, flats))
    return found._replace(
        basis=frame.basis or Basis(np.zeros(p), np.zeros(p), np.eye(p)),
        kept=kept,
        aliased=~whole,
        diverging=null[:, whole & ~kept].any(axis=1),
        signs=signs,
        null=null,
        direction=frame.on_terms(push[:, None])[:, 0],
    )


def _pushed(problem: Summed, params: np.ndarray, push: np.ndarray, slack: float) -> np.ndarray:
    """Further along, unless a user's log-likelihood loses its digits out there."""
    ends = params, params + np.pad(push, (0, len(params) - len(push)))
    if not isinstance(problem.model.family, Custom):
        return ends[1]
    near, far = (problem.sweep(Trial(end, False, 0.0)).objective for end in ends)
    return ends[bool(abs(far - near) < 1e4 * slack + 1e-12 * abs(near))]


def _outcome(state: State) -> Solution:
    inflation = (state.covariance.diagonal() * state.information.diagonal()).max()
    sound = state.converged and inflation < _MAX_INFLATION
    return Solution(state.params.copy(), state.covariance, state.sweeps, Failure(not sound))


def _aliasing(problem: Summed) -> tuple[np.ndarray, np.ndarray, float]:
    """The independent columns, the others' combinations, and a gain too small to climb for."""
    information, (reach, allowed, *_) = problem.information(problem.origin), problem.frame
    kept = allowed & (information.diagonal() > 0)
    kept = independent(information, np.diag(ROUNDING * information.diagonal()), kept)
    row = (information.diagonal() / reach**2)[kept].max(initial=0) / problem.n_rows
    return kept, _directions(information, kept, allowed, reach), _SPENT * row


def _run_out(problem: Summed, params: np.ndarray, whole: np.ndarray, slack: float) -> _Limit:
    """Climb, holding each column whose information dies away, until the steps grow short."""
    kept, sweeps, p = whole, 0, len(whole)
    while True:
        state = problem.climb(params, kept, _PATIENT_SWEEPS, slack)
        params, information, size = state.params.copy(), state.information[:p, :p], state.size
        sweeps, alive = sweeps + state.sweeps, kept
        del state
        for share in _DEAD if 1e-3 < size < np.inf else ():
            if (alive == kept).all():
                alive = independent(information, share * problem.information(problem.origin), kept)
        if (alive == kept).all():
            flats = _directions(information, kept, whole, problem.frame.reach)
            return _Limit(params, kept, flats, sweeps)
        kept = alive
        del information


def _prove(
    problem: Summed, flats: np.ndarray, params: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A direction among the flats that improves every row which they move, if there is one, long
    enough to take those rows out of play. Also the signs that all such directions give the terms.
    """
    faces = problem.faces(flats, params, _BLURRED)
    if not len(faces) or np.isnan(faces).any():
        return None
    sizes = abs(faces).max(axis=0) + ~faces.any(axis=0)
    cone = Cone(Dense(faces), np.diag(1 / sizes), np.ones((1, len(faces))))
    moved, v = widest(WorkingSet(), cone)
    if not moved.all():
        return None
    margins, to_coef = cone.margins(v), problem.frame.on_terms(flats) / sizes
    distinct, position = np.unique(to_coef, axis=0, return_inverse=True)
    signs = forced_signs(lambda *task: WorkingSet()(*task), cone, distinct, np.sign(distinct @ v))
    return flats @ (v / sizes) * min(25 / margins.min(), 200 / margins.max()), signs[position]


def _directions(
    information: np.ndarray, kept: np.ndarray, among: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    if (kept == among).all():
        return np.zeros((len(kept), 0))
    return combinations(information, masked_inverse(information, kept), among & ~kept, reach)
