"""Projection onto a polyhedral cone with one face for each row, by non-negative least squares.

Separation, feasible starts and steps along a boundary are all this one problem. Its answer is
exact to rounding, where a linear-programming solver's tolerance would take a narrow overlap for
separation, and it needs only products with the design.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.rows import Rows, Whole
from glmjax.designs.dense import Dense
from glmjax.numerics.control import Array, epsilon, namespace, repeat, when


class Cone(NamedTuple):
    """The vectors `v` with `signs * (X @ to_coef @ v) + room * v[-1] >= 0` in every entry."""

    design: Any
    to_coef: Array  # (p, len(v))
    signs: Array  # (sides, n)
    room: Array = None  # (sides, n)
    slack: Array = None  # (sides, n): all that there is, of which the room is a part

    @classmethod
    def of(cls, faces: np.ndarray) -> "Cone":
        """From a row for each face."""
        return cls(Dense(faces), np.eye(faces.shape[1]), np.ones((1, len(faces))))

    def margins(self, v: Array) -> Array:
        margins = self.signs * self.design.times(self.to_coef @ v)
        return (margins if self.room is None else margins + self.room * v[-1]).ravel()

    def normals(self, faces: Array) -> Array:
        side, row = divmod(faces, self.signs.shape[1])
        normals = self.signs[side, row, None] * self.design.along(row, self.to_coef)
        if self.room is None:
            return normals
        k = normals.shape[1]
        return normals + self.room[side, row, None] * (namespace(faces).arange(k) == k - 1)


# The nearest vector to a target that has no margin below minus a tolerance, among `Rows` of cones.
# It is exactly zero if it is within rounding of zero.
Projector = Callable[[Rows, Array, Array], Array]


def projector(like: Array) -> Projector:
    """For a run of projections onto cones with the same faces."""
    return (
        WorkingSet() if namespace(like) is np else lambda cones, *rest: project(cones.first, *rest)
    )


def vanishes(v: Array, pushes: Array) -> Array:
    """Whether a unit vector plus pushes of these lengths has cancelled down to rounding."""
    return namespace(v).linalg.norm(v) <= 100 * epsilon(v) * (1 + pushes.sum())


class _Search(NamedTuple):
    normals: Array  # of the faces in use, at unit length; zero in the free slots
    pushes: Array  # along them, all positive
    v: Array
    settled: Array  # `v` is the least-squares answer for the faces in use
    done: Array
    count: Array


def project(cone: Cone, target: Array, tolerance: Array) -> Array:
    """A projection that can be traced: Lawson and Hanson's method, with slots for faces."""
    xp, k, dtype = namespace(target, *cone[1:4]), len(target), target.dtype

    def admit(search: _Search) -> _Search:
        margins = cone.margins(search.v)
        worst = xp.argmin(margins)
        normal = cone.normals(worst[None])[0]
        slot = (xp.arange(k) == xp.argmin(search.pushes))[:, None]
        normals = xp.where(slot, normal / xp.linalg.norm(normal), search.normals)
        done = ~(margins[worst] < -tolerance) | (search.pushes > 0).all()
        done |= vanishes(search.v, search.pushes)
        return search._replace(normals=xp.where(done, search.normals, normals), done=done)

    def refit(search: _Search) -> _Search:
        used = (search.normals != 0).any(axis=1)
        Q, R = xp.linalg.qr(xp.concatenate([search.normals.T, xp.diag(~used).astype(dtype)]))
        along = target @ Q[:k]
        wanted = xp.where(used, -xp.linalg.solve(R, along), 0)
        # Move toward the least-squares pushes until one reaches zero, and free its slot.
        blocked = used & (wanted <= 0)
        fractions = xp.where(blocked, search.pushes / (search.pushes - wanted), 1)
        pushes = search.pushes + fractions.min() * (wanted - search.pushes)
        pushes = xp.where(blocked & (fractions == fractions.min()), 0, pushes)
        settled = ~blocked.any()
        v = xp.where(settled, target - Q[:k] @ along, search.v)
        stuck = ~(fractions.min() > 0)  # rounding alone made the new face look violated
        normals = xp.where(pushes[:, None] > 0, search.normals, 0)
        return _Search(
            normals, xp.where(stuck, search.pushes, pushes), v, settled, stuck, search.count + 1
        )

    def step(search: _Search) -> _Search:
        search = when(search.settled, admit, search)
        return when(~search.done, refit, search)

    first = _Search(xp.zeros((k, k), dtype), xp.zeros(k, dtype), target, np.True_, np.False_, 0)
    last = repeat(lambda s: ~s.done & (s.count < 50 * k + 100), step, first)
    return xp.where(vanishes(last.v, last.pushes), 0, last.v)


class WorkingSet:
    """A `Projector` that gives SciPy only the faces that matter.

    Each round is one pass over the rows, and a handful of rounds serve a million. The faces of rows
    that are one block are remembered between calls.
    """

    def __init__(self) -> None:
        self._faces = np.zeros(0, int)

    def __call__(self, cones: Rows, target: np.ndarray, tolerance: float) -> np.ndarray:
        v, count, whole = target, 4 * len(target) + 16, isinstance(cones, Whole)
        normals = np.unique(cones.first.normals(self._faces), axis=0)

        def crossed(cone: Cone) -> _Faces:
            margins = cone.margins(v)
            if whole:
                margins[self._faces] = 0
            faces = np.flatnonzero(margins < -tolerance)
            faces = faces[_telling(margins[faces], count)]
            return _Faces(faces, margins[faces], cone.normals(faces))

        def merge(*parts: _Faces) -> _Faces:
            both = _Faces._make(map(np.concatenate, zip(*parts, strict=True)))
            return _Faces._make(values[_telling(both.margins, count)] for values in both)

        while True:
            if len(normals) and not (v := nearest(normals, target)).any():
                return v
            known, new = len(normals), cones.fold(crossed, merge)
            self._faces = np.append(self._faces, new.faces) if whole else self._faces
            if len(normals := np.unique(np.vstack([normals, new.normals]), axis=0)) == known:
                return v


def afresh(cones: Rows, target: np.ndarray, tolerance: float) -> np.ndarray:
    """A `Projector` for many unrelated targets, each of which meets only a few of the faces."""
    return WorkingSet()(cones, target, tolerance)


class _Faces(NamedTuple):
    faces: np.ndarray
    margins: np.ndarray
    normals: np.ndarray


def _telling(margins: np.ndarray, count: int) -> np.ndarray:
    """The worst are often copies of one row, so this takes an even spread as well."""
    if len(margins) <= 2 * count:
        return np.arange(len(margins))
    spread = np.arange(0, len(margins), len(margins) // count + 1)
    return np.union1d(np.argpartition(margins, count)[:count], spread)


def nearest(normals: np.ndarray, target: np.ndarray) -> np.ndarray:
    """SciPy's answer is quick, but can be wrong where faces are dependent, so it is checked."""
    from scipy.optimize import nnls  # slow to import, and ordinary data never get here

    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    normals = normals / np.where(lengths > 0, lengths, 1)
    pushes, _ = nnls(normals.T, -target, maxiter=30 * len(normals) + 100)
    v, length = target + pushes @ normals, np.linalg.norm(target)
    margins = normals @ v
    if max(-margins.min(), abs(margins) @ pushes / length) <= 1e-9 * length and pushes.sum() < 1e12:
        return np.zeros_like(v) if vanishes(v, pushes) else v
    return project(Cone.of(normals), target, 1e-13 * length)
