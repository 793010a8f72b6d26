"""What all the directions of separation agree on.

They form a cone, with a face for each margin of the fitted rows that runs off. By Farkas's lemma
they all raise a new margin just if it is a positive mixture of those faces. Any other margin that
they move, as in the gap between two separated classes, may be given any value.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Family
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.designs.dense import Dense
from glmjax.designs.stacked import Stacked
from glmjax.diagnosis.cones import nearest
from glmjax.diagnosis.margins import Margins
from glmjax.diagnosis.rank import NOTICEABLE, ROUNDING
from glmjax.numerics.control import Array

_KEPT_CELLS = 2**24  # of faces, beyond which those that follow from others are dropped
_RUN = 4096  # margins that are offered each proof


def class_margins(family: Family, runs: int) -> np.ndarray:
    """By class, margin and run: how the margins combine the predictors."""
    ones = Block(Dense(np.ones((family.classes, 1))), np.arange(family.classes))
    margins = np.array([Margins(family, ones).times(unit) for unit in np.eye(runs)])
    return margins.reshape(runs, -1, family.classes).T


def faces_of(problem: Problem, solution: Solution) -> np.ndarray:
    """Of the cone, from the rows on their designs' own columns."""
    family, first = problem.model.family, problem.rows.first
    runs = len(Stacked.by_run(family, first.designs).designs)
    combined = class_margins(family, runs) if family.categorical else np.eye(runs)[:, None]

    def of_block(block: Block) -> np.ndarray:
        rows, faces = Stacked.by_run(family, block.designs), []
        bearing = ~np.isnan(family.outward(block.y, np.zeros(2)))
        for k, margins in enumerate(combined):
            counted = (block.weights > 0) & (block.y == k if family.categorical else bearing[k])
            moved = _moved(solution, rows, margins, counted)
            faces.append(moved.normals[moved.signs != 0])
        return merge(*faces)

    def merge(*parts: np.ndarray) -> np.ndarray:
        faces = np.vstack(parts)
        return essential(faces) if faces.size > _KEPT_CELLS else faces

    return problem.rows.fold(of_block, merge)


def essential(faces: np.ndarray) -> np.ndarray:
    """Few of the faces, of which the rest are positive mixtures."""
    faces = np.unique(faces, axis=0)
    if len(faces) <= faces.shape[1]:
        return faces
    mixtures = _Mixtures(faces)
    mixtures.include(faces)
    return faces[mixtures.in_use]


def limits(solution: Solution, rows: Stacked, margins: np.ndarray) -> np.ndarray:
    """By margin and row: zero if it stays, infinite if it must run off, and NaN if it is open.

    A row of `margins` combines the predictors.
    """
    normals, signs, places = _moved(solution, rows, margins, True)
    forced = np.isin(_fingerprints(normals), _fingerprints(solution.faces))
    if len(solution.faces) and (doubtful := ~forced & (signs != 0)).any():
        forced[doubtful] = _Mixtures(solution.faces).include(normals[doubtful])
    return np.append(np.where(forced, np.copysign(np.inf, signs), np.nan), 0)[places]


class _Moved(NamedTuple):
    normals: np.ndarray  # of the distinct margins that move: how each flat moves them, times signs
    signs: np.ndarray  # of their moves along the solution's own direction
    places: np.ndarray  # by margin and row: its normal's, or -1


@np.errstate(invalid="ignore")
def _moved(solution: Solution, rows: Stacked, margins: np.ndarray, counted: Array) -> _Moved:
    flats = solution.flats
    mixtures = flats / abs(flats).max(axis=0) @ _shares(flats.shape[1])
    moves, terms = (np.zeros((len(margins), len(rows.designs[0].X), 2)) for _ in range(2))
    for design, slots, shares in zip(*rows, margins.T, strict=True):
        if len(own := np.flatnonzero(shares * mixtures[slots].any())):
            moves[own] += shares[own, None, None] * (design.X @ mixtures[slots])
            terms[own] += abs(design.X) @ abs(mixtures[slots])
    moving = (abs(moves) > NOTICEABLE * terms).any(axis=2) & counted
    _, firsts, which = np.unique(moves[moving] @ [1, 1j], return_index=True, return_inverse=True)
    places = np.full(moving.shape, -1)
    places[moving] = which

    changes, (margin, row) = np.c_[flats, solution.direction], np.argwhere(moving)[firsts].T
    moves, terms = np.zeros((2, len(row), changes.shape[1]))
    for design, slots, shares in zip(*rows, margins.T, strict=True):
        X = design.X[row[own := np.flatnonzero(shares[margin])]]
        moves[own] += shares[margin[own], None] * (X @ changes[slots])
        terms[own] += abs(X) @ abs(changes[slots])
    moves[abs(moves) <= np.r_[[NOTICEABLE] * flats.shape[1], ROUNDING] * terms] = 0
    signs = np.sign(moves[:, -1])
    return _Moved(moves[:, :-1] * signs[:, None], signs, places)


def _shares(count: int) -> np.ndarray:
    """Two mixtures, on which different vectors do not agree by chance."""
    return np.random.default_rng(0).uniform(1, 2, (count, 2))


def _fingerprints(normals: np.ndarray) -> np.ndarray:
    """Equal only for equal rows, as those of one level of a factor are."""
    return normals @ _shares(normals.shape[1]) @ [1, 1j]


class _Mixtures:
    """The positive mixtures of some faces. Only those that a question needs are put `in_use`."""

    def __init__(self, faces: np.ndarray) -> None:
        # Whitened, since rows of timestamps, say, are all but parallel.
        scale = np.where(faces.any(axis=0), abs(faces).max(axis=0), 1)
        _, sizes, axes = np.linalg.svd(np.linalg.qr(_unit(faces / scale), mode="r"))
        sizes = np.pad(sizes / sizes[0], (0, len(axes) - len(sizes)))
        sizes[sizes < ROUNDING / 10] = 1
        self._whitener = axes.T / sizes / scale[:, None]
        self._tolerance = 1e-10 + 1e-14 / sizes.min()
        self._faces, self.in_use = _unit(faces @ self._whitener), np.zeros(len(faces), bool)
        if len(faces) > _RUN:  # Those that a direction barely moves give the widest proofs.
            margins = self._faces @ self._against(-_unit(self._faces.sum(0, keepdims=True))[0])
            self.in_use = margins <= np.sort(margins)[min(10 * len(axes), _RUN)]

    def include(self, normals: np.ndarray) -> np.ndarray:
        """Whether each is one. The proof that one is, or is not, usually serves for many more."""
        targets, included = _unit(normals @ self._whitener), np.zeros(len(normals), bool)
        for left in np.array_split(np.arange(len(targets)), len(targets) // _RUN + 1):
            while len(left):
                way = self._against(targets[left[0]])
                inside = not way.any()
                lowered = targets[left] @ way < -2 * self._tolerance * np.linalg.norm(way)
                settled = self._alike(targets[left]) if inside else lowered
                settled[0] = True
                included[left[settled]], left = inside, left[~settled]
        return included

    def _against(self, target: np.ndarray) -> np.ndarray:
        """A direction that lowers `target` and no face, or else zero."""
        while True:
            way = nearest(self._faces[self.in_use], -target) if self.in_use.any() else -target
            if (length := np.linalg.norm(way)) <= self._tolerance:
                return 0 * way
            margins = np.where(self.in_use, 0, self._faces @ way)
            if margins.min() >= -self._tolerance * length:
                return way
            self.in_use[margins.argmin()] = True

    def _alike(self, targets: np.ndarray) -> np.ndarray:
        """Which are mixtures of the few faces that make up the first."""
        from scipy.optimize import nnls

        faces = self._faces[self.in_use]
        faces = faces[nnls(faces.T, targets[0], maxiter=30 * len(faces) + 100)[0] > 0]
        shares = np.maximum(targets @ np.linalg.pinv(faces), 0)
        return np.linalg.norm(shares @ faces - targets, axis=1) <= self._tolerance


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
