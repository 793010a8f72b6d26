"""Generalized linear models on JAX."""

import gc as _gc
import sys as _sys
import typing as _typing
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from pathlib import Path as _Path

__version__ = "0.2.0"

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
    # Importing JAX and pandas makes a million objects and no garbage. One collection at the end
    # takes a tenth of a second, and spares one for each generation that they would pass through.
    collecting = _gc.isenabled()
    _gc.disable()
    try:
        return _import_module(f"{__name__}.{module}")
    finally:
        if collecting:
            _gc.collect(2 if _gc.get_count()[0] > 100_000 else 0)
            _gc.enable()


# The command imports the library when it first uses a name, so that its help need not wait.
if _Path(_sys.argv[0] if _sys.argv else "").stem not in ("glmjax", "-m"):
    _sys.modules[__name__].__all__  # noqa: B018
