"""Control flow that runs both on NumPy arrays and under a JAX trace.

The solver's step and the handling of hard cases are written once, against these functions.
`gj.fit` traces them; `gj.glm` runs them on the host, where they need no compilation.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array: TypeAlias = Any  # a NumPy or JAX array, or a scalar
T = TypeVar("T")
U = TypeVar("U")


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any argument is a JAX array, and `numpy` otherwise."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def epsilon(array: Array) -> float:
    return float(np.finfo(array.dtype).eps)


def without_gradient(tree: T) -> T:
    return jax.tree.map(lambda x: lax.stop_gradient(x) if isinstance(x, jax.Array) else x, tree)


def each(f: Callable[[Array], Array], arrays: Array) -> Array:
    """`f` along the first axis."""
    return jax.vmap(f)(arrays) if isinstance(arrays, jax.Array) else np.array(list(map(f, arrays)))


def select(condition: Array, if_true: T, if_false: T) -> T:
    """One of two pytrees, both already computed."""
    if isinstance(condition, jax.Array):
        return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
    return if_true if condition else if_false


def when(condition: Array, update: Callable[[T], T], state: T) -> T:
    """`update(state)` if the condition holds, and `state` otherwise."""
    if isinstance(condition, jax.Array):
        return lax.cond(condition, update, lambda same: same, state)
    return update(state) if condition else state


def when_any(condition: Array, update: Callable[[T], T], state: T) -> T:
    """`when`, which under vmap skips the update if no member of the batch needs it."""
    if not isinstance(condition, jax.Array):
        return when(condition, update, state)
    return select(condition, when(_any_member(condition), update, state), state)


@jax.custom_batching.custom_vmap
def _any_member(condition: Array) -> Array:
    return condition


_any_member.def_vmap(lambda size, batched, conditions: (_any_member(conditions.any()), False))


def repeat(unfinished: Callable[[T], Array], update: Callable[[T], T], state: T) -> T:
    """Apply `update` for as long as `unfinished(state)` holds."""
    if namespace(*jax.tree.leaves(state)) is jnp:
        return lax.while_loop(unfinished, update, state)
    while unfinished(state):
        state = update(state)
    return state


def until(
    finished: Callable[[T], Array], update: Callable[[T], tuple[T, U]], state: T
) -> tuple[T, U]:
    """Apply `update` once, and again until `finished`. With the rest of what it last returned."""
    if namespace(*jax.tree.leaves(state)) is np:
        state, rest = update(state)
        return repeat(lambda pair: not finished(pair[0]), lambda p: update(p[0]), (state, rest))
    traced: Any = jax.jit(update)  # once, for both the shapes and the loop
    state = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.result_type(leaf)), state)
    blank = jax.tree.map(jnp.zeros_like, traced.eval_shape(state)[1])
    return lax.while_loop(
        lambda loop: loop[0] | ~finished(loop[1][0]),
        lambda loop: (False, traced(loop[1][0])),
        (True, (state, blank)),
    )[1]


def add_up(f: Callable[[Array], T], count: Array, xp: Any) -> T:
    """The sum of `f(k)` for `k` below a count, which may be traced."""

    def added(k: Array, sums: T) -> T:
        return jax.tree.map(operator.add, sums, f(k))

    if xp is np:
        return reduce(lambda sums, k: added(k, sums), range(1, count), f(0))
    f = jax.jit(f)
    return lax.fori_loop(
        0 * count, count, added, jax.tree.map(jnp.zeros_like, f.eval_shape(jnp.asarray(count)))
    )


def rarely(update: Callable[[Any], T]) -> Callable[[Array, Any, T], T]:
    """Make `(needed, inputs, default) -> update(inputs) if needed else default`, cheap under vmap.

    A batched `cond` runs both branches for every member. This visits only the members that need
    it, one at a time, so a hard model costs its neighbours neither time nor memory.
    """

    @jax.custom_batching.custom_vmap
    def gated(needed: Array, inputs: Any, default: T) -> T:
        return lax.cond(needed, lambda: update(inputs), lambda: default)

    @gated.def_vmap
    def _(size: int, batched: Any, *arguments: Any) -> tuple[T, Any]:
        def member(index: Array) -> T:
            pick = lambda is_batched, leaf: leaf[index] if is_batched else leaf  # noqa: E731
            return gated(*jax.tree.map(pick, tuple(batched), arguments))

        def spread(is_batched: bool, leaf: Array) -> Array:
            return leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))

        default = jax.tree.map(spread, batched[2], arguments[2])
        result = lax.cond(
            jnp.any(arguments[0]), lambda: lax.map(member, jnp.arange(size)), lambda: default
        )
        return result, jax.tree.map(lambda _: True, result)

    return gated
