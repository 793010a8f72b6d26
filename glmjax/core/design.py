"""What a fit needs of a design matrix `X`, which is only ever reached through products."""

from typing import Protocol, Self

from glmjax.core.basis import Basis
from glmjax.numerics.control import Array


class Design(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def compact(self) -> bool:
        """Whether its products cost far less than its cells, so that it must not be filled in."""

    def times(self, coef: Array) -> Array:
        """`X b`."""

    def project(self, values: Array) -> Array:
        """`X' r`."""

    def gram(self, weights: Array) -> Array:
        """`X' W X`."""

    def cross(self, other: "Design", weights: Array) -> Array:
        """`X' W Y`, for another design on the same rows."""

    def quadratic(self, matrix: Array) -> Array:
        """`x' A x` for each row `x`."""

    def triangle(self, weights: Array) -> Array:
        """A square `R` with `R' R = X' W X`, found without squaring the condition number."""

    def extent(self, rows: Array) -> tuple[Array, Array]:
        """Each column's least and greatest value, in the rows under a mask or with None in all."""

    def scales(self, weights: Array) -> tuple[Array, Array]:
        """Each column's weighted mean and standard deviation."""

    def along(self, rows: Array, directions: Array) -> Array:
        """`X[rows] @ directions`."""

    def subset(self, rows: Array) -> Self:
        """Some rows, as a design."""

    def rebased(self, basis: Basis) -> "Design": ...
