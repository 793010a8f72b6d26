"""JAX functions of a model, applied to arrays that are traced or in host memory."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.core.link import BuiltinLink
from glmjax.core.model import Model
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.staging import stage
from glmjax.numerics.threads import in_parallel

T = TypeVar("T")


@program
def _evaluate(model: Model, *arguments: Any, f: Callable[..., Any]) -> Any:
    return f(model.with_limits(np.float64(0)), *arguments)


def evaluate(f: Callable[..., T], model: Model, *arguments: Any) -> T:
    """`f(model, *arguments)`. On the host it is compiled for their shapes, so `f` must be defined
    once and not anew for each call."""
    traced = namespace(*jax.tree.leaves(arguments)) is not np
    return f(model, *arguments) if traced else _evaluate(model, *arguments, f=f)


def limits_of(model: Model) -> np.ndarray:
    """`Model.limits`, on the host."""
    built_in = isinstance(model.link, BuiltinLink)
    return np.array(model.limits if built_in else evaluate(_limits, model))


def _limits(model: Model) -> Any:
    return model.limits


@program
def _by_row(model: Model, staged: Array, scalars: Any, f: Callable[..., Any], shapes: Any) -> Any:
    arrays, first = [], 0
    for scalar, shape in zip(scalars, shapes, strict=True):
        count = 0 if shape is None else int(np.prod(shape))
        arrays.append(staged[first : first + count].reshape(*shape, -1) if count else scalar)
        first += count
    return f(model.with_limits(staged), *arrays)


def by_row(f: Callable[..., T], model: Model, *arrays: Array) -> T:
    """`evaluate`, for a function that works row by row, with the rows on the last axis.

    They go in chunks of one of three sizes, so `f` is compiled at most three times for a model.
    Scalars and None are passed as they are.
    """
    if namespace(*arrays) is not np:
        return f(model, *arrays)
    shapes = tuple(a.shape[:-1] if np.ndim(a) else None for a in arrays)
    scalars = [None if a is None or np.ndim(a) else np.float64(a) for a in arrays]
    n = next(a.shape[-1] for a in arrays if np.ndim(a))
    vectors = [v for a in arrays if np.ndim(a) for v in ([a] if a.ndim == 1 else a.reshape(-1, n))]
    size = 1024 if n <= 3072 or len(vectors) > 32 else 8192 * (1 if n <= 2**13 else 4)

    def chunk(first: int) -> Any:
        count = min(size, n - first)
        staged = stage("by_row", [v[first : first + count] for v in vectors], len(vectors), size, 1)
        results = _by_row(model, staged, scalars, f=f, shapes=shapes)
        return jax.tree.map(lambda values: values[..., :count], results)

    if n <= size:
        return jax.tree.map(np.array, chunk(0))
    parts = in_parallel(chunk, range(0, n, size))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1), *parts)


def working_terms(model: Model, eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's mean, score and expected curvature, for `by_row`."""
    _, score, curvature = model.terms(eta, y, True)
    return model.link.inverse(eta), score, curvature
