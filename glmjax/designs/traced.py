"""Dense designs on a device, under a trace."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.block import Run, rows_of
from glmjax.numerics.control import Array
from glmjax.numerics.functions import Node
from glmjax.numerics.linalg import gram, project, total


class Columns(NamedTuple):
    """A dense design held as `X'`, shape (p, n): the faster layout when it has few columns."""

    columns: Array

    @property
    def width(self) -> int:
        return self.columns.shape[0]

    @property
    def compact(self) -> bool:
        return False

    def times(self, coef: Array) -> Array:
        return coef @ self.columns

    def project(self, values: Array) -> Array:
        return project(self.columns, values)

    def gram(self, weights: Array) -> Array:
        return gram(self.columns, weights)

    def cross(self, other: Any, weights: Array) -> Array:
        return jax.vmap(lambda column: other.project(column * weights))(self.columns)

    def subset(self, rows: Any) -> "Columns":
        return Columns(rows_of(self.columns, rows))

    def along(self, rows: Array, directions: Array) -> Array:
        return self.columns[:, rows].T @ directions

    def extent(self, rows: Array) -> tuple[Array, Array]:
        low = self.columns.min(axis=1, where=rows, initial=jnp.inf)
        return low, self.columns.max(axis=1, where=rows, initial=-jnp.inf)

    def scales(self, weights: Array) -> tuple[Array, Array]:
        mean = self.columns @ weights / weights.sum()
        variance = (self.columns - mean[:, None]) ** 2 @ weights / weights.sum()
        return mean, jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)

    def triangle(self, weights: Array) -> Array:
        scaled = (self.columns * jnp.sqrt(weights)).T
        p = len(self.columns)
        return jnp.linalg.qr(jnp.pad(scaled, ((0, max(p - len(scaled), 0)), (0, 0))), mode="r")

    def quadratic(self, matrix: Array) -> Array:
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

    def cross(self, other: Any, weights: Array) -> Array:
        last = other.project(self.candidate * weights)
        return jnp.vstack([Columns(self.columns).cross(other, weights), last])

    def subset(self, rows: Any) -> "Augmented":
        return Augmented(*(rows_of(part, rows) for part in self))


class Matrix(NamedTuple):
    """A dense design held as `X`, shape (n, p), for data too large to be worth transposing."""

    X: Array

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def compact(self) -> bool:
        return False

    @property
    def columns(self) -> Array:
        return self.X.T

    def subset(self, rows: Any) -> "Matrix":
        run = isinstance(rows, Run)
        return Matrix(lax.dynamic_slice_in_dim(self.X, *rows) if run else self.X[rows])

    def extent(self, rows: Array) -> tuple[Array, Array]:
        return Columns(self.columns).extent(rows)

    def scales(self, weights: Array) -> tuple[Array, Array]:
        return Columns(self.columns).scales(weights)

    def rebased(self, basis: Any) -> Columns:
        return Columns(self.columns).rebased(basis)

    def times(self, coef: Array) -> Array:
        return self.X @ coef

    def project(self, values: Array) -> Array:
        return values @ self.X

    def gram(self, weights: Array) -> Array:
        if self.width > 64:
            return (self.X * weights[:, None]).T @ self.X
        return lax.optimization_barrier(self.X.T * weights) @ self.X  # transposes as it scales

    def cross(self, other: Any, weights: Array) -> Array:
        return jax.vmap(lambda column: other.project(column * weights))(self.columns)

    def quadratic(self, matrix: Array) -> Array:
        return ((self.X @ matrix) * self.X).sum(axis=1)

    def sum_by(self, values: Array, codes: Array, count: int) -> Array:
        return jax.ops.segment_sum(self.X * values[:, None], codes, count)


class Entries(Node):
    """A sparse design, as each row's columns and values. Short rows are filled up with zeros."""

    leaves = ("indices", "values")

    def __init__(self, indices: Array, values: Array, width: int) -> None:
        self.indices, self.values, self.width = indices, values, width

    def subset(self, rows: Run) -> "Entries":
        return jax.tree.map(lambda part: lax.dynamic_slice_in_dim(part, *rows), self)

    def times(self, coef: Array) -> Array:
        return (coef[self.indices] * self.values).sum(axis=1)

    def project(self, values: Array) -> Array:
        return (
            jnp.zeros(self.width, values.dtype).at[self.indices].add(self.values * values[:, None])
        )

    def gram(self, weights: Array) -> Array:
        return self.cross(self, weights)

    def cross(self, other: Any, weights: Array) -> Array:
        if not isinstance(other, Entries):
            return other.cross(self, weights).T
        products = (self.values * weights[:, None])[:, :, None] * other.values[:, None]
        total = jnp.zeros((self.width, other.width), weights.dtype)
        return total.at[self.indices[:, :, None], other.indices[:, None]].add(products)

    def quadratic(self, matrix: Array) -> Array:
        entries = matrix[self.indices[:, :, None], self.indices[:, None]]
        return jnp.einsum("nij,ni,nj->n", entries, self.values, self.values)

    def sum_by(self, values: Array, codes: Array, count: int) -> Array:
        total = jnp.zeros((count, self.width), values.dtype)
        return total.at[codes[:, None], self.indices].add(self.values * values[:, None])


class Flat(Node):
    """Rows that lie end to end in `values`, from position `shift`.

    A CPU device reads host memory in place if it is aligned, which a run of rows seldom is.
    """

    leaves = ("values", "shift")

    def __init__(self, values: Array, shift: Array, width: int) -> None:
        self.values, self.shift, self.width = values, shift, width

    def subset(self, rows: Run) -> Matrix:
        start, size = self.shift + rows.first * self.width, rows.size
        return Matrix(
            lax.dynamic_slice_in_dim(self.values, start, size * self.width).reshape(size, -1)
        )
