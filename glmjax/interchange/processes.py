"""Several processes that work on one fit, joined by `jax.distributed`.

Their messages are JSON: arrays, plain values, tables, and glmjax's own records of those.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax import errors
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import Kinds, value_from_json, value_to_json
from glmjax.numerics.sizes import power_of_two

T = TypeVar("T")


def alone(work: Callable[[], T]) -> list[T]:
    return [work()]


def together(work: Callable[[], T]) -> list[T]:
    """Every process's result of `work`, in order. If it raises in one, it raises in all."""
    from jax.experimental.multihost_utils import process_allgather

    failure = None
    try:
        message = pack(work())
    except Exception as error:
        message = pack(failure := error)
    longest = power_of_two(int(process_allgather(np.array([len(message)])).max()))
    messages = process_allgather(np.frombuffer(message.ljust(longest), np.uint8))
    results = [unpack(own.tobytes()) for own in messages.reshape(jax.process_count(), -1)]
    for index, result in [(jax.process_index(), failure), *enumerate(results)]:
        if isinstance(result, Exception):
            result.add_note(f"This was in process {index}, whose rows count from 0.")
            raise result
    return results


def pack(value: Any) -> bytes:
    return json.dumps(value_to_json(value, _KINDS)).encode()


def unpack(message: bytes) -> Any:
    return value_from_json(json.loads(message), _KINDS)


def _is_record(kind: Any) -> bool:
    plain = is_dataclass(kind) or hasattr(kind, "_fields")
    return plain and kind.__module__.startswith("glmjax.")


class _Records(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return _is_record(type(value))


def _record_parts(record: Any) -> list[Any]:
    fields = record._asdict() if hasattr(record, "_asdict") else vars(record)
    return [type(record).__module__, type(record).__name__, fields]


def _record(module: str, name: str, fields: dict[str, Any]) -> Any:
    if not _is_record(kind := vars(sys.modules[module])[name]):
        raise TypeError(f"{module}.{name} is not one of glmjax's records")
    return kind(**fields)


def _error_parts(error: Exception) -> list[str]:
    own = (kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    name = next(own, "")
    return [name, str(error) if name else f"{type(error).__name__}: {error}"]


def _error(name: str, message: str) -> Exception:
    kinds = errors.InputError, errors.ConvergenceError
    return {kind.__name__: kind for kind in kinds}.get(name, RuntimeError)(message)


_KINDS: Kinds = {
    "record": (_Records("Record", (), {}), _record_parts, _record),
    "error": (Exception, _error_parts, _error),
    "device": (jax.Array, lambda x: [np.asarray(x)], np.asarray),
    **TABLES,
}
