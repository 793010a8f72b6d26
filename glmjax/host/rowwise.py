"""JAX functions of single rows, applied to arrays in host memory."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.model import Anchor, Model
from glmjax.host.runtime import in_parallel, stage
from glmjax.numerics.compiling import program

T = TypeVar("T")


@program
def _by_row(model: Model, arrays: Array, others: Any, f: Callable[..., Any]) -> Any:
    rows = iter(arrays)
    return f(
        model.with_limits(arrays), *(next(rows) if other == () else other[0] for other in others)
    )


def by_row(f: Callable[..., T], model: Model, *arrays: Array) -> T:
    """`f(model, *arrays)` in float64, for a JAX function that works row by row.

    Rows go in chunks of one of three sizes, so `f`, which must be defined once and not anew for
    each call, is compiled at most three times for a model. Scalars and None are passed as they are.
    """
    others = [() if np.ndim(a) else (a if a is None else np.float64(a),) for a in arrays]
    vectors = [array for array in arrays if np.ndim(array)]
    n = len(vectors[0])
    size = 1024 if n <= 3072 else 8192 * (1 if n <= 2**13 else 4)

    def chunk(first: int) -> Any:
        count = min(size, n - first)
        staged = stage("by_row", [v[first : first + count] for v in vectors], len(vectors), size, 1)
        return jax.tree.map(lambda values: values[:count], _by_row(model, staged, others, f=f))

    if n <= size:
        return jax.tree.map(np.array, chunk(0))
    parts = in_parallel(chunk, range(0, n, size))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


@program
def _anchor(model: Model, mean: Array, variance: Array) -> Anchor:
    return model.with_limits(mean).anchor(mean, variance)


def anchor(model: Model, mean: Array, variance: Array) -> Anchor:
    return _anchor(model, np.float64(mean), np.float64(variance))


@program
def _over_rows(
    model: Model, coef: Array, columns: Array, *rest: Array, f: Callable[..., Array]
) -> Array:
    return f(model, coef, Columns(columns), *rest)


def over_rows(
    f: Callable[..., Array], model: Model, coef: np.ndarray, X: np.ndarray, *arrays: np.ndarray
) -> np.ndarray:
    """`by_row` for `f(model, coef, design, *arrays)`, whose result has the rows on its last axis.

    Here they come first, as they do in `X` and `arrays`.
    """
    size = 1024 if len(X) <= 2**13 or coef.size > 100 else 8192

    def chunk(first: int) -> np.ndarray:
        parts = [values[first : first + size] for values in (X, *arrays)]
        staged = [np.zeros((*part.shape[1:], size)) for part in parts]
        for buffer, part in zip(staged, parts, strict=True):
            buffer[..., : len(part)] = part.T
        return np.moveaxis(_over_rows(model, coef, *staged, f=f), -1, 0)[: len(parts[0])]

    return np.concatenate(list(in_parallel(chunk, range(0, len(X) or 1, size))))
