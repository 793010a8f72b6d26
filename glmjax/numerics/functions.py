"""Users' functions as data, so that compilation is keyed on what they compute.

Keyed on the function object, three identical lambdas would compile three times, and a function
that reads a global would keep its old result after the global changed.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.errors import InputError
from glmjax.numerics.compiling import Unnameable, usual_settings
from glmjax.numerics.control import Array


class Node:
    """A pytree whose `leaves` attributes are its children; its other attributes are static."""

    leaves: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        static = vars(self).copy()
        return [static.pop(name) for name in self.leaves], tuple(sorted(static.items()))

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], children: Any) -> Self:
        node = object.__new__(cls)
        vars(node).update(static, **dict(zip(cls.leaves, children, strict=True)))
        return node

    def replace(self, **changes: Any) -> Self:
        node = copy.copy(self)
        vars(node).update(changes)
        return node


@dataclass(frozen=True)
class _Code:
    key: tuple[Any, ...]
    jaxpr: Any = field(compare=False)

    @property
    def description(self) -> Any:
        """For the cache on disk. A printed program leaves out the rules that give its derivatives,
        which the user may have changed since, so those are traced too."""
        if "callback" in self.key[0]:
            raise Unnameable
        if "custom_" not in self.key[0]:
            return self.key

        def value(captured: list[Array], scalars: Array) -> Array:
            return jax.core.eval_jaxpr(self.jaxpr, captured, *scalars)[0]

        captured = [np.zeros(var.aval.shape, var.aval.dtype) for var in self.jaxpr.constvars]
        scalars = np.zeros(len(self.jaxpr.invars), self.jaxpr.invars[0].aval.dtype)
        second = jax.make_jaxpr(jax.jacfwd(jax.jacfwd(value, 1), 1))(captured, scalars)
        constants = (np.asarray(constant).tobytes() for constant in second.consts)
        return *self.key, str(second), *_embedded(second.jaxpr), *constants


class Program(Node):
    """A function of scalars as it behaves now, applied elementwise. Captured arrays are leaves."""

    leaves = ("captured",)

    def __init__(self, function: Callable[..., Array], arity: int, dtype: Any) -> None:
        def fresh(*scalars: Array) -> Array:  # a new object, which JAX has no cached trace of
            return jnp.asarray(function(*scalars), dtype).reshape(())

        try:
            with usual_settings():
                closed = jax.make_jaxpr(fresh)(*[jax.ShapeDtypeStruct((), dtype)] * arity)
        except TypeError as error:
            raise InputError(
                f"A link or family function must take {arity} number(s) and return one, using "
                "jax.numpy in place of numpy, scipy or math, and jnp.where in place of `if`. "
                f"Tracing it gave: {str(error).splitlines()[0]}"
            ) from error
        self.captured = [c.copy() if isinstance(c, np.ndarray) else c for c in closed.consts]
        self.code = _Code((str(closed.jaxpr), *_embedded(closed.jaxpr)), closed.jaxpr)

    def __call__(self, *arrays: Array) -> Array:
        def scalar(*scalars: Array) -> Array:
            return jax.core.eval_jaxpr(self.code.jaxpr, self.captured, *scalars)[0]

        return jnp.vectorize(scalar)(*arrays)


def _embedded(jaxpr: Any) -> Iterator[bytes]:
    """The constants inside a program, which its printed form rounds or leaves out."""
    atoms = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
    yield from (np.asarray(atom.val).tobytes() for atom in atoms if hasattr(atom, "val"))
    for equation in jaxpr.eqns:
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from (np.asarray(const).tobytes() for const in getattr(inner, "consts", ()))
                yield from _embedded(inner)
