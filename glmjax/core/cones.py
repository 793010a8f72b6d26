"""Projection onto a polyhedral cone with one face for each row, by non-negative least squares.

Separation, feasible starts and steps along a boundary are all this one problem. Its answer is
exact to rounding, where a linear-programming solver's tolerance would take a narrow overlap for
separation, and it needs only products with the design.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from glmjax.core.control import Array, epsilon, namespace, repeat, when


class Cone(NamedTuple):
    """The vectors `v` with `signs * (X @ to_coef @ v) + room * v[-1] >= 0` in every entry."""

    design: Any
    to_coef: Array  # (p, len(v))
    signs: Array  # (sides, n)
    room: Array = None  # (sides, n)

    def margins(self, v: Array) -> Array:
        margins = self.signs * self.design.times(self.to_coef @ v)
        return (margins if self.room is None else margins + self.room * v[-1]).ravel()

    def normals(self, faces: Array) -> Array:
        side, row = divmod(faces, self.signs.shape[1])
        normals = self.signs[side, row, None] * (self.design.take(row) @ self.to_coef)
        if self.room is None:
            return normals
        k = normals.shape[1]
        return normals + self.room[side, row, None] * (namespace(faces).arange(k) == k - 1)


class Projector(Protocol):
    def __call__(self, cone: Cone, target: Array, tolerance: Array) -> tuple[Array, Array]:
        """The nearest vector to `target` with no margin below `-tolerance`, and its margins.

        It is exactly zero if it is within rounding of zero.
        """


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


def project(cone: Cone, target: Array, tolerance: Array) -> tuple[Array, Array]:
    """A `Projector` that can be traced: Lawson and Hanson's method, with slots for faces."""
    xp, k, dtype = namespace(target, *cone[1:]), len(target), target.dtype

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
    v = xp.where(vanishes(last.v, last.pushes), 0, last.v)
    return v, cone.margins(v)
