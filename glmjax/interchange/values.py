"""Levels, constants and the state of transforms as JSON, with their types.

What JSON has no form for becomes an object with one key, which names the type.
"""

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from glmjax.interchange.arrays import array_from_json, array_to_json


class Unstorable(TypeError):
    """A value has no form as data. The message is its type's name."""


# For each name: the type, a value's parts, and the value from its parts. Subclasses come first.
Kinds = dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]]
KINDS: Kinds = {
    "float": (float, lambda x: [str(x)], float),
    "tuple": (tuple, list, lambda *items: items),
    "set": (set | frozenset, lambda x: sorted(x, key=repr), lambda *items: set(items)),
    "dict": (dict, lambda x: [list(pair) for pair in x.items()], lambda *pairs: dict(pairs)),
    "range": (range, lambda x: [x.start, x.stop, x.step], range),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "timestamp": (pd.Timestamp, lambda x: [x.isoformat()], pd.Timestamp),
    "datetime": (dt.datetime, lambda x: [x.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "duration": (pd.Timedelta, lambda x: [x.value], pd.Timedelta),
    "timedelta": (dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "datetime64": (np.datetime64, lambda x: [str(x)], np.datetime64),
    "timedelta64": (
        np.timedelta64,
        lambda x: [x.astype(np.int64), np.datetime_data(x.dtype)[0]],
        np.timedelta64,
    ),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "labels": (np.ndarray, np.ndarray.tolist, lambda *items: np.array(items, object)),
}


def value_to_json(value: Any, kinds: Kinds = KINDS) -> Any:
    """
    >>> value_to_json([1, "a", (2.0, math.inf), dt.date(2024, 5, 1)])
    [1, 'a', {'tuple': [2.0, {'float': ['inf']}]}, {'date': ['2024-05-01']}]
    """
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [value_to_json(item, kinds) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": array_to_json(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OU":
        raise Unstorable(f"array of {value.dtype}")
    for name, (kind, parts, _) in kinds.items():
        if isinstance(value, kind):
            return {name: value_to_json(parts(value), kinds)}
    raise Unstorable(type(value).__name__)


def value_from_json(data: Any, kinds: Kinds = KINDS) -> Any:
    if isinstance(data, list):
        return [value_from_json(item, kinds) for item in data]
    if not isinstance(data, dict):
        return data
    [(name, parts)] = data.items()
    return (
        array_from_json(parts)
        if name == "array"
        else kinds[name][2](*value_from_json(parts, kinds))
    )
