"""The matrix operations that decide a fit's speed, some with their own rules under vmap."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jax.custom_batching import custom_vmap

from glmjax.numerics.control import Array, namespace

_NARROW = 32  # up to this many columns, plain loops beat LAPACK and a pair table fits the cache


def _contract(a: Array, b: Array) -> Array:
    """`a @ b.T`. With no transpose to see, XLA keeps both in the layout that suits the product."""
    return lax.dot_general(a, b, (([a.ndim - 1], [1]), ([], [])))


def _when_batched(rule: Callable[..., Array]) -> Callable[[Callable[..., Array]], Any]:
    """Give a function its own form under vmap. Its derivatives are those of the plain form."""

    def decorate(plain: Callable[..., Array]) -> Any:
        batching = custom_vmap(plain)
        batching.def_vmap(lambda size, batched, *arrays: (rule(size, batched, *arrays), True))
        both = jax.custom_jvp(lambda *arrays: batching(*arrays))
        both.defjvp(partial(jax.jvp, plain))
        return both

    return decorate


def in_turn(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """For LAPACK's routines, which under vmap take one matrix at a time.

    Given a batch, they wait for threads of XLA's pool. Programs that run side by side can hold
    every one of those, and then wait for ever.
    """
    return _when_batched(lambda size, batched, matrices: lax.map(f, matrices))(f)


def _projections(size: int, batched: list[bool], columns: Array, values: Array) -> Array:
    return jax.vmap(_contract, [0 if b else None for b in batched[::-1]])(values, columns)


@_when_batched(_projections)
def _project(columns: Array, values: Array) -> Array:
    """For one model, this beats XLA's matrix-vector product."""
    return (columns * values).sum(axis=1)


def project(columns: Array, values: Array) -> Array:
    """`X' r`, from `columns = X'`."""
    return columns @ values if namespace(columns, values) is np else _project(columns, values)


def _gram(columns: Array, weights: Array) -> Array:
    """`X' W X`, from `columns = X'`."""
    return _contract(columns * weights, columns)


def _grams(size: int, batched: list[bool], columns: Array, weights: Array) -> Array:
    """On a shared design, one product with the table of column pairs serves every model."""
    p = columns.shape[-2]
    if batched[0] or p > 2 * _NARROW or size < 4:
        return jax.vmap(_gram, [0 if b else None for b in batched])(columns, weights)
    i, j, pair = pairs(p)
    return (weights @ (columns[i] * columns[j]).T)[:, pair]


gram = _when_batched(_grams)(_gram)


def pairs(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unordered pairs `(i, j)`, and a square table of each one's position among them."""
    i, j = np.triu_indices(count)
    position = np.zeros((count, count), int)
    position[i, j] = position[j, i] = np.arange(len(i))
    return i, j, position


def total(values: Array) -> Array:
    """A sum over rows, as a product with ones, which XLA runs several times faster on a CPU."""
    if not isinstance(values, jax.Array):
        return values.sum()
    return values @ lax.optimization_barrier(jnp.ones(values.shape[-1], values.dtype))


def moments(y: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and variance."""
    total = weights.sum()
    total = total + (total == 0)
    mean = y @ weights / total
    return mean, (y - mean) ** 2 @ weights / total


def masked_inverse(matrix: Array, mask: Array) -> Array:
    """The inverse of the rows and columns under `mask`, with zeros elsewhere."""
    xp = namespace(matrix)
    if xp is np and mask.all():
        return inverse(matrix)
    if xp is np:  # in place, for the sake of matrices with thousands of columns
        result = matrix.copy()
        result[~mask] = result[:, ~mask] = 0
        result[~mask, ~mask] = 1
        result = inverse(result)
        result[~mask] = result[:, ~mask] = 0
        return result
    both = mask[:, None] & mask
    return xp.where(both, inverse(xp.where(both, matrix, xp.eye(len(mask), dtype=matrix.dtype))), 0)


def masked_logdet(matrix: Array, mask: Array) -> Array:
    """Of the rows and columns under `mask`. NaN unless they are positive definite."""
    xp = namespace(matrix, mask)
    matrix = xp.where(mask[:, None] & mask, matrix, xp.eye(len(mask), dtype=matrix.dtype))
    return 2 * xp.log(cholesky(matrix).diagonal()).sum()


def cholesky(matrix: Array) -> Array:
    """The lower factor, which is NaN unless the matrix is positive definite."""
    if isinstance(matrix, jax.Array):
        return in_turn(jnp.linalg.cholesky)(matrix)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def standard_errors(L: Array, covariance: Array) -> Array:
    """The roots of the diagonal of `L C L'`, even where their squares would overflow."""
    xp = namespace(L, covariance)
    if xp is np and covariance.ndim == 2 and L.size > 10**6 and np.count_nonzero(L) < L.size / 50:
        mixed = np.count_nonzero(L, axis=1) > 1  # the others only pick out a variance
        errors = abs(L.sum(axis=1)) * np.sqrt(covariance.diagonal()[(L != 0).argmax(axis=1)])
        errors[mixed] = [standard_errors(row[None], covariance)[0] for row in L[mixed]]
        return errors
    scale = abs(L).max(axis=1)
    L = L / xp.where(scale > 0, scale, 1)[:, None]
    return scale * xp.sqrt(xp.where(scale > 0, ((L @ covariance) * L).sum(axis=-1), 1))


def inverse(matrix: Array) -> Array:
    """The inverse of a symmetric matrix, with NaN on its diagonal if not positive definite."""
    if not isinstance(matrix, jax.Array):
        return _host_inverse(matrix)
    if len(matrix) <= _NARROW:
        return _small_inverse(matrix)
    return _cholesky_inverse(matrix)


@in_turn
def _cholesky_inverse(matrix: Array) -> Array:
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), identity)


def _host_inverse(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) <= 4 * _NARROW:  # small enough that importing SciPy's routines would not pay
        try:
            root = np.linalg.inv(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:
            return np.full_like(matrix, np.nan)
        return root.T @ root
    if 2 * len(levels := _diagonal_block(matrix)) > len(matrix):
        return _inverse_around(matrix, levels)
    factor, failed = scipy.linalg.lapack.dpotrf(matrix.T)
    lower = scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0].T
    for j in range(len(lower)):
        lower[j, j:] = np.nan if failed else lower[j:, j]
    return lower


def _diagonal_block(matrix: np.ndarray) -> np.ndarray:
    """Columns that have nothing in common with each other, as the levels of one factor do not."""
    linked = matrix != 0
    np.fill_diagonal(linked, False)
    free, chosen = matrix.diagonal() > 0, []
    for j in np.argsort(np.count_nonzero(linked, axis=1), kind="stable").tolist():
        if free[j]:
            chosen.append(j)
            free &= ~linked[j]
    return np.array(chosen, int)


def _inverse_around(matrix: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """By the Schur complement of a diagonal block, which leaves only a small matrix to invert."""
    rest, pivots = np.delete(np.arange(len(matrix)), levels), matrix.diagonal()[levels]
    lift = np.zeros((len(rest), len(matrix)))
    lift[:, levels], lift[:, rest] = -matrix[np.ix_(rest, levels)] / pivots, np.eye(len(rest))
    result = lift.T @ (_host_inverse(lift @ matrix[rest].T) @ lift)
    result[levels, levels] += 1 / pivots
    return result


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


def _eliminate_each(size: int, batched: list[bool], matrices: Array) -> Array:
    """With the batch axis last, each elimination step is a vector operation over the models."""
    return jnp.moveaxis(_eliminate(jnp.moveaxis(matrices, 0, -1)), -1, 0)


_small_inverse = _when_batched(_eliminate_each)(_eliminate)


def unsigned(matrix: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """With its eigenvalues made positive, in units of `scale`. What is not finite stays so."""
    units = np.outer(scale, scale)
    if not np.isfinite(matrix / units).all():
        return matrix
    values, vectors = np.linalg.eigh(matrix / units)
    return units * (vectors * (abs(values) + 1e-15) @ vectors.T)
