"""Compiling: once on a machine, and with a bound on what a process keeps.

`jax.jit` keeps every program for as long as its function lives. Each takes memory mappings, and a
process that runs out of them crashes. So here each program has a function of its own, which is
dropped when it has gone unused for longest.
"""

import inspect
import os
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from functools import partial, wraps
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.numerics import cache
from glmjax.numerics.sizes import sizes

T = TypeVar("T")

MOST_OPERATIONS = 100_000  # in all the programs kept. Five may take a mapping, of Linux's 65,530.
_UNDER_A_TRANSFORM = 10_000  # what a program counts for if JAX compiles it, out of sight


@contextmanager
def usual_settings() -> Iterator[None]:
    """What this library's code expects of JAX, whatever the caller asks of their own."""
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision(sizes().precision),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
    ):
        yield


@contextmanager
def float64() -> Iterator[None]:
    """For JAX code that the labelled layer runs directly."""
    with jax.enable_x64(True), usual_settings():
        yield


def jit(function: Callable[..., T]) -> Callable[..., T]:
    """As `jax.jit`, where the arguments passed by keyword are the static ones."""

    @wraps(function)
    def call(*arguments: Any, **static: Any) -> T:
        leaves, structure = jax.tree.flatten(arguments)
        key = (function, structure, *static.items(), *map(_kind, leaves))
        key += (jax.config.jax_enable_x64, jax.config.jax_default_device)
        if (found := _kept.get(key)) is None:
            found = _kept.add(key, _Program(partial(function, **static), structure, key))
        return found(leaves)

    return call


def program(function: Callable[..., T]) -> Callable[..., T]:
    """`jit` for the host: in float64 whatever the caller's settings are, and with NumPy out."""
    compiled = jit(function)

    @wraps(function)
    def call(*arguments: Any, **static: Any) -> T:
        with jax.enable_x64(True), jax.transfer_guard("allow"):
            return jax.tree.map(lambda leaf: np.asarray(leaf)[()], compiled(*arguments, **static))

    return call


def _kind(leaf: Any) -> Any:
    """What compilation depends on."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.shape, leaf.dtype
    if isinstance(leaf, jax.core.Tracer):
        return jax.typeof(leaf), jax.core.Tracer
    return (jax.typeof(leaf), leaf.sharding) if isinstance(leaf, jax.Array) else type(leaf)


class _Program:
    """A function, for arguments of one structure and kind."""

    def __init__(self, function: Callable[..., Any], structure: Any, key: tuple[Any, ...]) -> None:
        @wraps(function.func)  # type: ignore[attr-defined]
        def flat(*leaves: Any) -> Any:
            with usual_settings():
                return function(*jax.tree.unflatten(structure, leaves))

        self._flat, self._key, self._lock = flat, key, threading.Lock()
        self._traceable = jax.jit(flat)
        self._compiled: Any = None
        self.operations = 0

    def __call__(self, leaves: list[Any]) -> Any:
        if self._compiled is not None:
            return self._compiled(*leaves)
        spread = not jax.sharding.get_abstract_mesh().empty
        if spread or jax.config.jax_disable_jit or not all(map(_is_plain, leaves)):
            self.operations = _UNDER_A_TRANSFORM
            return self._traceable(*leaves)
        with self._lock:  # threads that want the same program wait for the first
            if self._compiled is None:
                self._compiled, self.operations = self._load_or_compile(leaves)
        return self._compiled(*leaves)

    def _load_or_compile(self, leaves: list[Any]) -> tuple[Any, int]:
        from jax.experimental import serialize_executable

        name, device = _name(self._key), _device_of(leaves)
        parts: Any
        if name and (stored := cache.read(name)):
            with suppress(Exception):  # a program that this process cannot load is compiled anew
                *parts, operations = pickle.loads(stored)
                if b"lapack_" in stored:  # JAX finds those routines only when it lowers one
                    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
                loaded = serialize_executable.deserialize_and_load(
                    *parts, backend=device.client, execution_devices=[device]
                )  # type: ignore[misc]
                return loaded, operations
        options = sizes().compiler_options
        with usual_settings():
            lowered = jax.jit(self._flat, compiler_options=options).lower(*leaves)
            compiled = lowered.compile()
        operations = (compiled.as_text() or "").count(" = ")
        # What came out of JAX's own cache would be written without its machine code.
        if name and cache.folder() and not jax.config.jax_compilation_cache_dir:
            with suppress(Exception):  # as when it calls back into Python
                parts = serialize_executable.serialize(compiled)
                cache.write(name, pickle.dumps((*parts, operations)))
        return compiled, operations


def _is_plain(leaf: Any) -> bool:
    """Whether it has a value, on the host or on one device."""
    if isinstance(leaf, jax.core.Tracer):
        return False
    return not isinstance(leaf, jax.Array) or len(leaf.sharding.device_set) == 1


def _device_of(leaves: list[Any]) -> Any:
    placed = (leaf.device for leaf in leaves if isinstance(leaf, jax.Array) and leaf.committed)
    device = next(placed, None) or jax.config.jax_default_device
    return device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]


class _Kept:
    """The programs that were used last."""

    def __init__(self) -> None:
        self._programs: OrderedDict[Any, _Program] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Any) -> _Program | None:
        with self._lock:
            if found := self._programs.get(key):
                self._programs.move_to_end(found._key)
            return found

    def add(self, key: Any, new: _Program) -> _Program:
        with self._lock:
            total = sum(kept.operations for kept in self._programs.values())
            while total > MOST_OPERATIONS:
                total -= self._programs.popitem(last=False)[1].operations
            return self._programs.setdefault(key, new)


_kept = _Kept()


class Unnameable(Exception):
    """Something has no description that would tell it from another in a later process."""


def _name(key: tuple[Any, ...]) -> str | None:
    """Everything that decides a program but the source and the processor, if it can be told."""
    device, versions = jax.local_devices()[0], (jax.__version__, jax.lib.__version__)
    settings = {k: v for k, v in jax.config.values.items() if "cache" not in k}
    context = versions, device.device_kind, device.client.platform_version, device.id
    with suppress(Unnameable):
        return repr((describe(key), context, settings, os.environ.get("XLA_FLAGS"), sizes()))
    return None


def describe(thing: Any) -> Any:
    """Plain values that are the same in every process."""
    match thing:
        case None | str() | bytes() | int() | float() | np.dtype() | np.generic() | Enum():
            return repr(thing)
        case tuple() | list():
            return [describe(part) for part in thing]
        case dict():
            return describe(list(thing.items()))
        case jax.tree_util.PyTreeDef():
            return describe([thing.node_data(), thing.children()])
        case partial():
            return describe([thing.func, thing.args, thing.keywords])
        case jax.Device() | jax.sharding.Sharding() | jax.core.ShapedArray():
            return repr(thing)
    if hasattr(thing, "description") and not isinstance(thing, type):
        return describe(thing.description)
    module = getattr(thing, "__module__", None) or ""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
    versioned = module.partition(".")[0] in ("glmjax", "jax", "numpy", "builtins")
    if not (versioned and name) or inspect.ismethod(thing):
        raise Unnameable
    code, cells = getattr(thing, "__code__", None), getattr(thing, "__closure__", None) or ()
    return module, name, code and code.co_firstlineno, describe([c.cell_contents for c in cells])
