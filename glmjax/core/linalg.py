"""The matrix operations that decide a fit's speed, some with their own rules under vmap."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from glmjax.core.control import Array, namespace

_NARROW = 32  # up to this many columns, plain loops beat LAPACK and a pair table fits the cache


def _contract(a: Array, b: Array) -> Array:
    """`a @ b.T`. With no transpose to see, XLA keeps both in the layout that suits the product."""
    return lax.dot_general(a, b, (([a.ndim - 1], [1]), ([], [])))


@custom_vmap
def project(columns: Array, values: Array) -> Array:
    """`X' r`, from `columns = X'`. For one model, this beats XLA's matrix-vector product."""
    return (columns * values).sum(axis=1)


@project.def_vmap
def _(size: int, batched: list[bool], columns: Array, values: Array) -> tuple[Array, bool]:
    return jax.vmap(_contract, [0 if b else None for b in batched[::-1]])(values, columns), True


@custom_vmap
def gram(columns: Array, weights: Array) -> Array:
    """`X' W X`, from `columns = X'`."""
    return _gram(columns, weights)


def _gram(columns: Array, weights: Array) -> Array:
    return _contract(columns * weights, columns)


@gram.def_vmap
def _(size: int, batched: list[bool], columns: Array, weights: Array) -> tuple[Array, bool]:
    """On a shared design, one product with the table of column pairs serves every model."""
    p = columns.shape[-2]
    if batched[0] or p > 2 * _NARROW or size < 4:
        return jax.vmap(_gram, [0 if b else None for b in batched])(columns, weights), True
    i, j = np.triu_indices(p)
    pair = np.zeros((p, p), int)
    pair[i, j] = pair[j, i] = np.arange(len(i))
    return (weights @ (columns[i] * columns[j]).T)[:, pair], True


def total(values: Array) -> Array:
    """A sum over rows, as a product with ones, which XLA runs several times faster on a CPU."""
    if not isinstance(values, jax.Array):
        return values.sum()
    return values @ lax.optimization_barrier(jnp.ones(values.shape[-1], values.dtype))


def masked_inverse(matrix: Array, mask: Array) -> Array:
    """The inverse of the rows and columns under `mask`, with zeros elsewhere."""
    xp, both = namespace(matrix), mask[:, None] & mask
    return xp.where(both, inverse(xp.where(both, matrix, xp.eye(len(mask), dtype=matrix.dtype))), 0)


def standard_errors(L: Array, covariance: Array) -> Array:
    """The roots of the diagonal of `L C L'`, even where their squares would overflow."""
    xp = namespace(L, covariance)
    scale = abs(L).max(axis=1)
    L = L / xp.where(scale > 0, scale, 1)[:, None]
    return scale * xp.sqrt(xp.where(scale > 0, ((L @ covariance) * L).sum(axis=-1), 1))


def inverse(matrix: Array) -> Array:
    """The inverse of a symmetric matrix, with NaN on its diagonal if not positive definite."""
    if not isinstance(matrix, jax.Array):
        try:
            root = np.linalg.inv(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:
            return np.full_like(matrix, np.nan)
        return root.T @ root
    if len(matrix) <= _NARROW:
        return _small_inverse(matrix)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), identity)


def _eliminate(matrix: Array) -> Array:
    """Gauss-Jordan elimination on the two leading axes. Further axes are a batch."""
    p = len(matrix)
    index = lax.broadcasted_iota(jnp.int32, (p,) + (1,) * (matrix.ndim - 2), 0)

    def pivot_on(k: Array, matrix: Array) -> Array:
        row, here = lax.dynamic_index_in_dim(matrix, k, keepdims=False), index == k
        pivot = lax.dynamic_index_in_dim(row, k)
        column = jnp.where(here, -1, row)
        scaled = column * jnp.where(pivot > 0, 1 / pivot, jnp.nan)
        return jnp.where(here[:, None] | here, 0, matrix) - column[:, None] * scaled

    return -lax.fori_loop(np.int32(0), np.int32(p), pivot_on, matrix)


_small_inverse = custom_vmap(_eliminate)


@_small_inverse.def_vmap
def _(size: int, batched: list[bool], matrices: Array) -> tuple[Array, bool]:
    """With the batch axis last, each elimination step is a vector operation over the models."""
    return jnp.moveaxis(_eliminate(jnp.moveaxis(matrices, 0, -1)), -1, 0), True
