"""What a fit finds: a maximum or the finite part of one, and the facts of its diagnosis."""

from enum import IntEnum
from typing import Any, NamedTuple

from glmjax.core.basis import Basis
from glmjax.core.block import Mark
from glmjax.core.dependence import Shared
from glmjax.core.solver import State
from glmjax.numerics.control import Array, namespace


class Failure(IntEnum):
    NONE = 0
    NO_MAXIMUM = 1
    INFEASIBLE = 2


class Solution(NamedTuple):
    """`None` stands for the ordinary."""

    params: Array  # coefficients on the basis, then any nuisance parameters
    covariance: Array  # of those, at unit dispersion
    sweeps: Array
    failure: Array = Failure.NONE
    basis: Basis | None = None
    kept: Array = None  # the columns of the basis in use
    aliased: Array = None  # by term
    diverging: Array = None  # by term: infinite or undetermined
    signs: Array = None  # by term: of an infinite limit, or zero
    null: Array = None  # columns: the changes of coefficient that no finite predictor notices
    direction: Array = None  # of recession
    faces: Array = None  # of the cone of all such directions, in the coordinates of `flats`
    separates: Array = False  # whether the diverging terms are separation, or else a boundary
    touches: Array = False  # whether any row sits on a boundary
    marks: Any = None  # the `Rows` of each block's marks
    bases: tuple[Basis | None, ...] = ()  # with several formulas, the basis of each one's design
    shared: Shared | None = None  # by rows that are not independent

    @classmethod
    def of(cls, state: State) -> "Solution":
        xp = namespace(state.params)
        failure = xp.where(state.converged, Failure.NONE, Failure.NO_MAXIMUM).astype(xp.int32)
        return cls(state.params, state.covariance, state.sweeps, failure)

    @property
    def separated(self) -> Array:
        """By row of the first block."""
        return None if self.marks is None else self.marks.first == Mark.SEPARATED

    @property
    def boundary(self) -> Array:
        """By row of the first block."""
        return None if self.marks is None else self.marks.first == Mark.ON_BOUNDARY

    @property
    def flats(self) -> Array:
        """The columns of `null` that separation leaves, and not aliasing."""
        return self.null[:, ~self.kept & ~self.aliased]

    @property
    def finite_coef(self) -> Array:
        """Finite coefficients on the design's own columns that fit the rows in play."""
        assert self.basis is not None
        return self.basis.matrix @ self.params[: len(self.kept)]

    @property
    def coef(self) -> Array:
        """Those, but NaN if aliased or undetermined, and infinite if separation forces it."""
        xp = namespace(self.params)
        limits = xp.where(self.signs == 0, xp.nan, xp.copysign(xp.inf, self.signs))
        return xp.where(self.aliased | self.diverging, limits, self.finite_coef)
