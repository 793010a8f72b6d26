"""Generalized linear models on JAX."""

# The library is imported when a name is first used, so the command's help need not wait for it.

import gc as _gc
import typing as _typing
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from glmjax._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> _typing.Any:
        if name.isidentifier() and (name == "__all__" or not name.startswith("_")):
            if _find_spec(f"{__name__}.{name}"):
                return _import(name)
            public = _import("_public")
            globals().update({key: getattr(public, key) for key in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})


def _import(module: str) -> _typing.Any:
    # Importing JAX and pandas makes a million objects and no garbage, and collecting meanwhile
    # would add a tenth of a second to every script.
    collecting = _gc.isenabled()
    _gc.disable()
    try:
        return _import_module(f"{__name__}.{module}")
    finally:
        if collecting:
            _gc.enable()
