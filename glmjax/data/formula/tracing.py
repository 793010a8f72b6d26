"""Whether an expression's value in a row comes from that row alone.

The expression is run on stand-ins for its columns, which follow it into the caller's functions.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

# These work row by row. Those of the first kind take further columns; the others take tables of
# values, so that a column among them is pooled.
_ACROSS_COLUMNS = """
    abs add around astype between clip column_stack copy div eq fillna ge gt isclose isna le lt mask
    mul ne nan_to_num notna pow round select sinc sub to_numpy where
"""
_BY_TABLE = "digitize interp isin map replace"
_POOLING = """
    amax amin argsort average bfill count cummax cummin cumprod cumsum diff ewm expanding ffill
    groupby max mean median min mode nanmax nanmean nanmedian nanmin nanpercentile nanquantile
    nanstd nansum nunique pct_change percentile prod ptp quantile rank roll rolling shift sort std
    sum unique value_counts var
"""


class Reach(Enum):
    OWN_ROW = "proved to use only the row itself"
    OTHER_ROWS = "seen to use other rows"
    UNKNOWN = "the stand-ins were not followed"


class _Lost(Exception):
    """Something was done that a stand-in cannot vouch for."""


class StandIn(NDArrayOperatorsMixin):
    def __init__(self, pooled: bool = False) -> None:
        self._pooled = pooled

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> "StandIn":
        if method != "__call__":
            return StandIn(pooled=True)
        if ufunc.signature or any(np.ndim(a) for a in args if not isinstance(a, StandIn)):
            raise _Lost
        result = rowwise(*args, **kwargs)
        for target in kwargs.get("out", ()):  # as in `x -= x.mean()`
            target._pooled = result._pooled
        return result

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> "StandIn":
        if function is np.where and len(args) == 1:
            raise _Lost
        return _follow(function.__name__)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "values":
            return self
        if name in ("dt", "str"):
            return _Accessor(getattr(pd.Series(["a"] if name == "str" else [_DAY]), name), self)
        if name.startswith("_"):
            raise AttributeError(name)
        follow = _follow(name)
        return lambda *args, **kwargs: follow(self, *args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise _Lost

    def __bool__(self) -> bool:
        raise _Lost


_DAY = pd.Timestamp(0)


class _Accessor:
    """`x.dt` or `x.str`, nearly all of whose members work row by row."""

    def __init__(self, real: Any, column: StandIn) -> None:
        self._real, self._column = real, column

    def __getattr__(self, name: str) -> Any:
        if name in ("cat", "freq", "get_dummies"):
            raise _Lost
        if callable(getattr(self._real, name)):
            return lambda *args, **kwargs: rowwise(self._column, *args, **kwargs)
        return self._column


def _follow(name: str) -> Callable[..., StandIn]:
    if name in _ACROSS_COLUMNS.split():
        return rowwise
    if name in _BY_TABLE.split():
        return by_table
    if name in _POOLING.split():
        return lambda *_, **__: StandIn(pooled=True)
    raise _Lost


def _among(value: Any) -> list[StandIn]:
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [found for part in parts for found in _among(part)]
    if callable(value) and not isinstance(value, type):  # it could do anything with its column
        raise _Lost
    return [value] if isinstance(value, StandIn) else []


def rowwise(*args: Any, **kwargs: Any) -> StandIn:
    """Stands for a function whose every argument is a setting, or is read row by row."""
    if kwargs.get("inplace") or kwargs.get("method"):
        raise _Lost
    return StandIn(any(part._pooled for part in _among([args, kwargs])))


def by_table(x: Any, *args: Any, **kwargs: Any) -> StandIn:
    """Stands for a function that reads only its first argument row by row."""
    return StandIn(rowwise(x, *args, **kwargs)._pooled or bool(_among([args, kwargs])))


def reach(run: Callable[[], Any]) -> Reach:
    """`run` evaluates an expression on stand-ins."""
    try:
        found = _among(run())
    except Exception:  # whatever the caller's functions make of a stand-in
        return Reach.UNKNOWN
    if any(part._pooled for part in found):
        return Reach.OTHER_ROWS
    return Reach.OWN_ROW if found else Reach.UNKNOWN
