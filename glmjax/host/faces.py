"""How directions in the coefficients move the rows of a one-predictor problem."""

from typing import Any

import numpy as np

from glmjax.core.careful import Solution
from glmjax.core.sweep import Problem
from glmjax.host.design import Dense
from glmjax.host.frame import NOTICEABLE
from glmjax.host.rowwise import anchor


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
