"""Design matrices, as the sweep sees them: `X b`, `X' r`, `X' W X`, and a block of rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from glmjax.core.control import Array
from glmjax.core.linalg import gram, project, total
from glmjax.core.programs import Node


class Columns(NamedTuple):
    """A dense design held as `X'`, shape (p, n): the faster layout when it has few columns."""

    columns: Array

    @property
    def width(self) -> int:
        return self.columns.shape[0]

    def times(self, coef: Array) -> Array:
        return coef @ self.columns

    def project(self, values: Array) -> Array:
        return project(self.columns, values)

    def gram(self, weights: Array) -> Array:
        return gram(self.columns, weights)

    def block(self, first: Array, size: int) -> "Columns":
        return Columns(lax.dynamic_slice_in_dim(self.columns, first, size, axis=1))

    def take(self, rows: Array) -> Array:
        return self.columns[:, rows].T

    def extent(self, rows: Array) -> tuple[Array, Array]:
        """Each column's least and greatest value among `rows`."""
        low = self.columns.min(axis=1, where=rows, initial=jnp.inf)
        return low, self.columns.max(axis=1, where=rows, initial=-jnp.inf)

    def triangle(self, weights: Array) -> Array:
        """A square `R` with `R' R = X' W X`, found without squaring the condition number."""
        scaled = (self.columns * jnp.sqrt(weights)).T
        p = len(self.columns)
        return jnp.linalg.qr(jnp.pad(scaled, ((0, max(p - len(scaled), 0)), (0, 0))), mode="r")

    def quadratic(self, matrix: Array) -> Array:
        """`x' A x` for each row `x`."""
        return ((matrix @ self.columns) * self.columns).sum(axis=0)

    def rebased(self, basis: Any) -> "Columns":
        return Columns(basis.apply(self.columns.T).T)


class Augmented(NamedTuple):
    """A design that models share, held as `X'`, and a last column that is each model's own."""

    columns: Array
    candidate: Array

    @property
    def width(self) -> int:
        return len(self.columns) + 1

    def times(self, coef: Array) -> Array:
        return coef[:-1] @ self.columns + coef[-1] * self.candidate

    def project(self, values: Array) -> Array:
        return jnp.append(project(self.columns, values), total(values * self.candidate))

    def gram(self, weights: Array) -> Array:
        last = self.project(weights * self.candidate)
        return jnp.block([[gram(self.columns, weights), last[:-1, None]], [last]])

    def quadratic(self, matrix: Array) -> Array:
        mixed = 2 * matrix[-1, :-1] @ self.columns + matrix[-1, -1] * self.candidate
        return Columns(self.columns).quadratic(matrix[:-1, :-1]) + mixed * self.candidate

    def block(self, first: Array, size: int) -> "Augmented":
        return Augmented(*(lax.dynamic_slice_in_dim(part, first, size, axis=-1) for part in self))


class Matrix(NamedTuple):
    """A dense design held as `X`, shape (n, p), for data too large to be worth transposing."""

    X: Array

    @property
    def width(self) -> int:
        return self.X.shape[1]

    def times(self, coef: Array) -> Array:
        return self.X @ coef

    def project(self, values: Array) -> Array:
        return values @ self.X

    def gram(self, weights: Array) -> Array:
        if self.width > 64:
            return (self.X * weights[:, None]).T @ self.X
        return lax.optimization_barrier(self.X.T * weights) @ self.X  # transposes as it scales


class Flat(Node):
    """Rows that lie end to end in `values`, from position `shift`.

    A CPU device reads host memory in place if it is aligned, which a run of rows seldom is.
    """

    leaves = ("values", "shift")

    def __init__(self, values: Array, shift: Array, width: int) -> None:
        self.values, self.shift, self.width = values, shift, width

    def block(self, first: Array, size: int) -> Matrix:
        start = self.shift + first * self.width
        return Matrix(
            lax.dynamic_slice_in_dim(self.values, start, size * self.width).reshape(size, -1)
        )
