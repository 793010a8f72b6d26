"""Numbers and arrays as strict JSON, which has no NaN or infinity."""

import base64
import math
from typing import Any

import numpy as np

_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
_READABLE = 1024  # the entries up to which an array is a list of numbers
_HALVED = 256  # the width beyond which a symmetric matrix keeps only its lower triangle


def number_to_json(value: Any) -> float | int | str | None:
    """A number as it is, or else "nan", "inf" or "-inf"."""
    if value is None:
        return None
    value = np.asarray(value).item()
    return value if math.isfinite(value) else str(value)


def number_from_json(data: Any) -> Any:
    if data is None or isinstance(data, int):
        return data
    return float(data)


def array_to_json(array: Any, symmetric: bool = False) -> dict[str, Any] | None:
    """Its shape and entries, without the zeros if most are, as in an identity matrix.

    A `symmetric` matrix is one whose two triangles differ by rounding alone.
    """
    if array is None:
        return None
    array = np.asarray(array)
    array = array.astype(_DTYPES[array.dtype.kind], copy=False)
    head = {"dtype": array.dtype.name, "shape": list(array.shape)}
    if 4 * np.count_nonzero(array) <= array.size:
        at = np.flatnonzero(array)
        return head | {"at": _pack(at.astype(np.int64)), "values": _pack(array.ravel()[at])}
    if symmetric and len(array) > _HALVED:
        return head | {"lower": _pack(array[np.tri(len(array), dtype=bool)])}
    return head | {"values": _pack(array.ravel())}


def array_from_json(data: Any, shape: tuple[int, ...] | None = None) -> Any:
    """The array, which must have the `shape`, if that is given."""
    if data is None:
        return None
    if data["dtype"] not in _DTYPES.values() or shape not in (None, tuple(data["shape"])):
        raise ValueError(f"an array of {data['dtype']} with shape {data['shape']} is out of place")
    dtype, shape = np.dtype(data["dtype"]), tuple(data["shape"])
    if "at" in data:
        array = np.zeros(shape, dtype)
        array.ravel()[_unpack(data["at"], np.dtype(np.int64))] = _unpack(data["values"], dtype)
    elif "lower" in data:
        array, lower = np.empty(shape, dtype), np.tri(shape[0], dtype=bool)
        array[lower] = array.T[lower] = _unpack(data["lower"], dtype)
    else:
        array = _unpack(data["values"], dtype).reshape(shape)
    return array


def _pack(entries: np.ndarray) -> list[Any] | str:
    if len(entries) <= _READABLE:
        return [number_to_json(entry) for entry in entries]
    little_endian = entries.astype(entries.dtype.newbyteorder("<"), copy=False)
    return base64.b64encode(little_endian.tobytes()).decode("ascii")


def _unpack(data: list[Any] | str, dtype: np.dtype) -> np.ndarray:
    if isinstance(data, str):
        raw = base64.b64decode(data, validate=True)
        return np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype)
    return np.array([number_from_json(entry) for entry in data], dtype)
