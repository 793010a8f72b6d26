"""Derivatives, inverses and monotone branches of elementwise functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from glmjax.numerics.control import Array, epsilon

Elementwise = Callable[[Array], Array]

_ANCHORS = np.array([0.5, -0.5, 0.05, -0.05, 2.0, -2.0, 20.0, -20.0, 1e-3, -1e-3, 1e3, -1e3])
_DISTANCES = np.append(0.0, 2.0 ** np.arange(-10, 30.5, 0.5))


def slope(f: Elementwise, x: Array) -> Array:
    return jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


def expand(f: Elementwise, x: Array) -> tuple[Array, Array, Array]:
    """The value of `f` at `x`, and its first and second derivatives."""
    one = jnp.ones_like(x)
    (value, first), (_, second) = jax.jvp(lambda x: jax.jvp(f, (x,), (one,)), (x,), (one,))
    return value, first, second


def partial_slope(f: Callable[..., Array], k: int) -> Callable[..., Array]:
    """The derivative of a function of rows in its `k`-th argument.

    If that is a vector for each row, of shape (m, n), the result gains a leading axis of m.
    """

    def derivative(*values: Array) -> Array:
        def along(change: Array) -> Array:
            return jax.jvp(lambda v: f(*values[:k], v, *values[k + 1 :]), (x,), (change,))[1]

        x = values[k]
        if jnp.ndim(x) < 2:
            return along(jnp.ones_like(x))
        return jax.vmap(lambda unit: along(unit[:, None] + 0 * x))(jnp.eye(len(x), dtype=x.dtype))

    return derivative


def bisect(holds: Elementwise, inside: Array, outside: Array) -> Array:
    """The last float from `inside` toward `outside` at which `holds` is true.

    It halves the count of floats between the two, so it is exact at every scale.
    """
    integer = jnp.dtype(f"int{inside.dtype.itemsize * 8}")

    def rank(x: Array) -> Array:
        return jnp.sign(x).astype(integer) * lax.bitcast_convert_type(jnp.abs(x), integer)

    def value(k: Array) -> Array:
        return jnp.sign(k).astype(inside.dtype) * lax.bitcast_convert_type(abs(k), inside.dtype)

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        a, b = ends
        middle = (a >> 1) + (b >> 1) + (a & b & 1)
        good = holds(value(middle))
        return jnp.where(good, middle, a), jnp.where(good, b, middle)

    return value(lax.fori_loop(0, integer.itemsize * 8, halve, (rank(inside), rank(outside)))[0])


def branch(f: Elementwise, low: float, high: float, dtype: jnp.dtype) -> Array:
    """The ends of the interval on which `f` is monotone and within `[low, high]`.

    The end with the lower value of `f` comes first. An end that `f` only approaches is infinite.
    Of several such intervals, the one that holds 0.5 is preferred.
    """
    anchors = jnp.asarray(_ANCHORS, dtype)
    values, slopes = f(anchors), slope(f, anchors)
    best = jnp.argmax((values > low) & (values < high) & (abs(slopes) > 0))
    anchor, direction = anchors[best], jnp.sign(slopes[best])

    def on_branch(x: Array) -> Array:
        value = f(x)
        turned = (slope(f, x) * direction < 0) | (
            (value - values[best]) * (x - anchor) * direction < 0
        )
        return (value >= low) & (value <= high) & ~turned

    outward = direction * jnp.array([-1, 1], dtype)
    grid = anchor + outward[:, None] * jnp.asarray(_DISTANCES, dtype)
    good = on_branch(grid)
    first_bad, side = jnp.argmin(good, axis=1), jnp.arange(2)
    ends = bisect(on_branch, grid[side, first_bad - 1], grid[side, first_bad])
    # Overflow or rounding noise far out on an asymptote is not an end.
    flat = abs(f(ends) - f(0.95 * ends + 0.05 * anchor)) < 100 * epsilon(ends) * abs(f(ends))
    ends = jnp.where(abs(ends) < jnp.finfo(dtype).tiny ** 0.25, jnp.copysign(0, anchor), ends)
    return lax.stop_gradient(jnp.where(good.all(axis=1) | flat, outward * jnp.inf, ends))


def invert(f: Elementwise, target: Array, ends: Array) -> Array:
    """The `x` between `ends` (see `branch`) at which `f(x) = target`, or NaN if there is none."""
    largest = jnp.finfo(target.dtype).max ** 0.9
    low, high = (jnp.broadcast_to(end, target.shape) for end in jnp.clip(ends, -largest, largest))

    def solve(residual: Elementwise, _: Array) -> Array:
        def short(x: Array) -> Array:
            """Far out, `f` may overflow on the way to a small value, so there the side decides."""
            value = residual(x)
            lost = jnp.isnan(value) | (jnp.isinf(value) & (abs(x) > largest**0.1))
            return jnp.where(lost, (x < 0) ^ (low > high), value <= 0)

        beyond = (~short(low) & (residual(low) > 0)) | (short(high) & (residual(high) < 0))
        return jnp.where(beyond, jnp.nan, bisect(short, low, high))

    def divide(linear: Elementwise, y: Array) -> Array:
        return y / linear(jnp.ones_like(y))

    root = lax.custom_root(lambda x: f(x) - target, low, solve, divide)
    return jnp.where(jnp.isnan(target), jnp.nan, root)
