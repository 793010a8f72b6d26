"""The fit of a family with several predictors, to rows in host memory."""

from functools import partial
from typing import Any

import jax
import numpy as np

from glmjax.core import solver
from glmjax.core.careful import Failure, Solution
from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.model import Model
from glmjax.core.sweep import Problem, complete
from glmjax.host import slabs
from glmjax.host.faces import probe
from glmjax.host.frame import NOTICEABLE
from glmjax.host.framed import Framed
from glmjax.host.recession import settle
from glmjax.host.rowwise import over_rows
from glmjax.host.summed import Summed, maximize

_GONE = 3.0  # how far a predictor has moved, at the least, once its information has died away


@np.errstate(all="ignore")
def solve(problem: Problem, start: np.ndarray | None = None) -> Solution:
    framed = Framed(problem)
    frame, origin, sweep = framed.frame, framed.origin, partial(slabs.sweep, framed.problem)
    if not np.isfinite(origin).all():
        return Solution(origin, None, 0, Failure.NO_MAXIMUM)
    if start is None:
        start = _approach(framed)
    elif frame.basis:
        start = np.linalg.lstsq(frame.basis.matrix, start)[0]
    summed = Summed(problem.model, frame, origin, len(problem.y), sweep, partial(_faces, framed))
    found = settle(summed, start)
    if found.basis is None:
        return found
    separated = np.zeros(len(problem.y), bool)
    if found.diverging.any():
        matrix = found.basis.matrix + np.diag(found.aliased)
        direction = np.linalg.solve(matrix, found.direction)
        separated = _departures(framed, found.params, direction, NOTICEABLE).any(axis=1)
    return found._replace(separated=separated, boundary=np.zeros_like(separated))


def _approach(framed: Framed) -> np.ndarray:
    """A large problem starts from the fit to a sample, and approaches by cheap sweeps."""
    if framed.few is framed.problem:
        return framed.origin
    settings = solver.Settings(framed.frame.kept, framed.frame.reach, max_sweeps=30)
    sweep, whole = partial(slabs.sweep, framed.few), framed.problem
    rough = maximize(framed.model, sweep, framed.origin, settings._replace(laxity=1e6))
    if not rough.converged:
        return framed.origin
    share = complete(whole).weights.sum() / complete(framed.few).weights.sum()
    curvature, exacting = (
        slabs.Curvature.of(rough, share),
        settings._replace(laxity=solver.EXACTING),
    )
    return slabs.approach(whole, rough.params, curvature, exacting, framed.origin)


def _faces(framed: Framed, directions: np.ndarray, params: np.ndarray, least: float) -> np.ndarray:
    """See `Summed.faces`."""
    signs = _departures(framed, params, probe(directions, framed.frame.reach), least)
    rows, sides = signs.nonzero()
    if not len(rows):
        return np.zeros((0, directions.shape[1]))
    moves = [_moves(framed, rows, own, least)[range(len(rows)), sides] for own in directions.T]
    return np.unique(np.transpose(moves) * signs[rows, sides, None], axis=0)


def _departures(
    framed: Framed, params: np.ndarray, direction: np.ndarray, least: float
) -> np.ndarray:
    """By row and margin: the way that it runs off along `direction`, or zero if it stays.

    Unless the family knows that, it is the way that it has gone so far.
    """
    used = complete(framed.problem).weights > 0
    moved = (_moves(framed, slice(None), direction, least) != 0) & used[:, None]
    if framed.family.categorical:
        return 1.0 * moved
    travel = _moves(framed, slice(None), params - framed.origin, least)
    return np.sign(travel) * (moved & (abs(travel) > _GONE))


def _moves(framed: Framed, rows: Any, direction: np.ndarray, least: float) -> np.ndarray:
    problem, line = framed.problem, np.array([framed.origin, direction])
    moves = over_rows(_margin_changes, problem.model, line, problem.design.X[rows], problem.y[rows])
    return np.where(abs(moves) > least * (abs(direction) * framed.frame.reach).max(), moves, 0)


def _margin_changes(model: Model, coef_and_change: Array, design: Columns, y: Array) -> Array:
    family: Any = model.family

    def margins(coef: Array) -> Array:
        eta, *further = family.predictors(design, y, coef)
        return family.with_extra(further).margins(y, eta)

    return jax.jvp(margins, (coef_and_change[0],), (coef_and_change[1],))[1]
