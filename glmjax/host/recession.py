"""Aliasing and separation, found from sums.

The careful fit works row by row and in dense square matrices, which suits neither thousands of
columns, nor rows in files, nor several predictors. Here the solver simply runs on. Separation then
shows as directions in which the information has died away, and one look at the rows that those
directions move turns that suspicion into a proof.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.core import solver
from glmjax.core.basis import Basis, Span
from glmjax.core.careful import Failure, Solution
from glmjax.core.cones import Cone
from glmjax.core.joint import Custom
from glmjax.core.linalg import inverse, masked_inverse
from glmjax.core.model import Model
from glmjax.core.modes import highest
from glmjax.core.separation import forced_signs, widest
from glmjax.core.solver import Settings, State
from glmjax.core.sweep import Problem, Sums, Trial
from glmjax.host.cones import WorkingSet
from glmjax.host.design import Dense
from glmjax.host.rowwise import anchor

_ROUNDING = 1e-12  # of a sum of squares
_SPENT = 1e-10  # of one row's information: a step that promises less has nothing left to gain
_DEAD = (1e-8, 1e-5)  # shares of a direction's information at the origin, tried in turn
NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their error
_BLURRED = 1e-5  # the same for a flat direction, while its rows still have a trace of weight
_MAX_INFLATION = 1e9  # a rare reference level alone inflates as much as there are rows
_ORDINARY_SWEEPS, _PATIENT_SWEEPS = 12, 200


class Frame(NamedTuple):
    """Coordinates to work in. Sums cannot mend an ill-conditioned design, so these must."""

    reach: np.ndarray
    kept: np.ndarray
    basis: Basis | None = None  # None for the design's own columns
    null: np.ndarray | None = None  # as in `Span`, if a column is not kept

    @classmethod
    def joining(cls, reach: np.ndarray, spans: Sequence[tuple[np.ndarray, Span]]) -> "Frame":
        """From the spans of some sets of columns. The others stay as they are."""
        p, reach = len(reach), reach.copy()
        kept = np.ones(p, bool)
        for at, span in spans:
            reach[at], kept[at] = span.reach, span.kept
        if kept.all() and all(span.basis.only_drops_columns for _, span in spans):
            return cls(reach, kept)
        basis, null = Basis(np.zeros(p), np.zeros(p), np.eye(p)), np.zeros((p, p))
        for at, span in spans:
            null[np.ix_(at, at)], basis.rotation[np.ix_(at, at)] = span.null, span.basis.matrix
            if len(spans) == 1:  # then the centre can come off the rows, and lose no digits
                basis.constant[at], basis.centre[at], basis.rotation[np.ix_(at, at)] = span.basis
        return cls(reach, kept, basis, null)

    def on_terms(self, directions: np.ndarray) -> np.ndarray:
        if self.basis is None:
            return directions
        matrix = scipy.sparse.csr_array(self.basis.matrix)
        moved = matrix @ directions
        return np.where(abs(moved) > NOTICEABLE * (abs(matrix) @ abs(directions)), moved, 0)


@dataclass(frozen=True)
class Summed:
    """A problem in the coordinates of `frame`, whose rows are reached only through functions."""

    model: Model
    frame: Frame
    origin: np.ndarray  # the parameters of a constant fit
    n_rows: float
    sweep: Callable[[Trial], Sums]
    # Given columns of directions, the parameters reached, and the least move that counts: how each
    # row that moves does. That is positive toward a perfect fit, and NaN if the row allows no move.
    faces: Callable[[np.ndarray, np.ndarray, float], np.ndarray]

    def reference(self) -> np.ndarray:
        p = len(self.frame.kept)
        return self.sweep(Trial(self.origin, True, 0.0)).information[:p, :p]

    def climb(self, start: np.ndarray, free: np.ndarray, sweeps: int, slack: float = 0) -> State:
        free = np.pad(free, (0, len(start) - len(free)), constant_values=free.any())
        # If the link has a limit, the solver must keep off it.
        cautious = self.model.bounded and np.isfinite(anchor(self.model, 0.5, 1.0).limits).any()
        settings = Settings(free, self.frame.reach, False, cautious, sweeps, slack, solver.EXACTING)
        run = partial(maximize, self.model, self.sweep)
        return run(start, settings) if slack else highest(self.model, run, start, settings)


def maximize(
    model: Model, sweep: Callable[[Trial], Sums], start: np.ndarray, settings: Settings
) -> State:
    """Where a joint family's likelihood curves upward, as a mixture's may, a step goes as far
    uphill as it would have gone down: the information's eigenvalues lose their signs."""

    def definite(trial: Trial) -> Sums:
        sums, free = sweep(trial), settings.free.reshape(len(start), -1).any(axis=1)
        information = sums.information[np.ix_(free, free)]
        scale = np.sqrt(abs(np.outer(*[information.diagonal()] * 2)))
        if np.isfinite(inverse(information)).all() or not np.isfinite(information / scale).all():
            return sums
        values, vectors = np.linalg.eigh(information / scale)
        sums.information[np.ix_(free, free)] = scale * (vectors * (abs(values) + 1e-15) @ vectors.T)
        return sums

    return solver.maximize(model, definite if model.family.joint else sweep, start, settings)


@np.errstate(all="ignore")
def settle(problem: Summed, start: np.ndarray) -> Solution:
    """The maximum, or its finite part. The caller finds the separated rows from `direction`."""
    frame, p = problem.frame, len(problem.frame.kept)
    whole = kept = frame.kept
    aliases = flats = np.zeros((p, 0))
    push = signs = np.zeros(p)
    found = _outcome(problem.climb(start, kept, _ORDINARY_SWEEPS))
    if found.failure:
        found = found._replace(covariance=None)
        whole, aliases, slack = _aliasing(problem)
        if aliases.size and len(
            problem.faces(aliases, problem.origin, NOTICEABLE)
        ):  # only nearly aliased, which sums blur
            return found
        params = found.params if found.sweeps > 2 else problem.origin.copy()
        params[:p] -= aliases @ params[:p][frame.kept & ~whole]
        params, kept, flats, sweeps = _run_out(problem, params, whole, slack)
        if flats.size and (proof := _prove(problem, flats, params)):
            push, signs = proof
            params = _pushed(problem, params, push, slack)
        else:  # any flat direction has a maximum, however slight
            kept, flats = whole, flats[:, :0]
        sweeps += found.sweeps
        found = _outcome(problem.climb(params, kept, _PATIENT_SWEEPS))
        found = found._replace(sweeps=found.sweeps + sweeps)
        if flats.size and not found.failure:  # With those rows out of play, the flats are exact.
            information = problem.sweep(Trial(found.params, False, 0.0)).information[:p, :p]
            flats = _combinations(
                information, kept, whole & ~kept, frame.reach, found.covariance[:p, :p]
            )
            push = flats @ push[whole & ~kept]
            del information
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
    information, (reach, allowed, *_) = problem.reference(), problem.frame
    kept = allowed & (information.diagonal() > 0)
    kept = _independent(information, np.diag(_ROUNDING * information.diagonal()), kept)
    row = (information.diagonal() / reach**2)[kept].max(initial=0) / problem.n_rows
    return kept, _combinations(information, kept, allowed & ~kept, reach), _SPENT * row


def _run_out(
    problem: Summed, params: np.ndarray, whole: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Climb, holding each column whose information dies away, until the steps grow short.

    Returns the parameters, the columns still free, the others' directions, and the sweeps.
    """
    kept, sweeps, p = whole, 0, len(whole)
    while True:
        state = problem.climb(params, kept, _PATIENT_SWEEPS, slack)
        params, information, size = state.params.copy(), state.information[:p, :p], state.size
        sweeps, alive = sweeps + state.sweeps, kept
        del state  # each square matrix may take hundreds of megabytes
        for share in _DEAD if 1e-3 < size < np.inf else ():
            if (alive == kept).all():
                alive = _independent(information, share * problem.reference(), kept)
        if (alive == kept).all():
            flats = _combinations(information, kept, whole & ~kept, problem.frame.reach)
            return params, kept, flats, sweeps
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


def _independent(information: np.ndarray, ridge: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The columns that add more to those before them than `ridge` does, as their pivots show.

    The ridge is overwritten.
    """

    def pivots(matrix: np.ndarray) -> np.ndarray:
        matrix += information
        matrix[~allowed] = matrix[:, ~allowed] = 0
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + _ROUNDING / 100) + ~allowed)
        return scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)[0].diagonal() ** 2

    return allowed & (pivots(3 * ridge) < 2 * pivots(ridge))


def _combinations(
    information: np.ndarray,
    kept: np.ndarray,
    others: np.ndarray,
    reach: np.ndarray,
    inverted: np.ndarray | None = None,
) -> np.ndarray:
    """For each of the `others`, the combination with the `kept` columns that has no information."""
    columns = np.flatnonzero(others)
    if not len(columns):
        return np.zeros((len(kept), 0))
    inverted = masked_inverse(information, kept) if inverted is None else inverted
    null = -(inverted @ information[:, columns])
    null[abs(null) * reach[:, None] <= 10 * NOTICEABLE * reach[columns]] = 0
    null[columns, range(len(columns))] = 1
    return null


def moved_rows(design: Dense, reach: np.ndarray, direction: np.ndarray, least: float) -> np.ndarray:
    """How far a direction moves each row's predictor, and exactly zero if only by its error."""
    moves = design.times(direction)
    return np.where(abs(moves) > least * (abs(direction) * reach).max(), moves, 0)


def probe(directions: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A mixture that moves every row which any of them moves, and alike only if they all do."""
    sizes = (abs(directions) * reach[:, None]).max(axis=0)
    shares = np.random.default_rng(0).uniform(1, 2, len(sizes))
    return directions @ (shares / np.where(sizes > 0, sizes, np.inf))


def faces_of(
    problem: Problem, reach: np.ndarray, directions: np.ndarray, _: Any, least: float
) -> np.ndarray:
    """`Summed.faces` for a one-predictor problem on its basis."""
    model, design, y, weights = problem[:4]
    limits = anchor(model, 0.5, 1.0).limits
    outward = np.where(np.isinf(limits), np.sign(limits), np.nan)
    moves = moved_rows(design, reach, probe(directions, reach), least)
    rows = np.flatnonzero(moves if weights is None else moves * weights)
    signs = np.select([y[rows] == end for end in model.family.means], outward, np.nan)
    if np.isnan(signs).any():
        return np.full((1, directions.shape[1]), np.nan)
    distinct = np.unique(signs * moves[rows], return_index=True)[1]
    faces = signs[distinct, None] * (design.take(rows[distinct]) @ directions)
    return np.where(abs(faces) > least * (abs(directions) * reach[:, None]).max(0), faces, 0)


def mark_rows(solution: Solution, problem: Problem, reach: np.ndarray) -> Solution:
    """With the separated rows of a problem on the design's own columns."""
    if solution.basis is None:
        return solution
    separated = moved_rows(problem.design, reach, solution.direction, NOTICEABLE) != 0
    separated &= problem.weights is None or problem.weights > 0
    return solution._replace(separated=separated, boundary=np.zeros_like(separated))
