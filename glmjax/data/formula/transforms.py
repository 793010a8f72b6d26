"""The functions that a formula may call: formulaic's, and those that R users expect."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms

from glmjax.data.formula.learning import LEARNERS
from glmjax.data.formula.smooths import SMOOTHS


@dataclass(frozen=True)
class C:
    """Marks values as the levels of a factor. It takes the arguments of formulaic's `C`."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None
    spans_intercept: bool = True


def factor(data: Any, levels: Iterable[Any] | None = None) -> C:
    """R's `factor`."""
    return C(data, levels=levels)


def cbind(*columns: Any) -> np.ndarray:
    """R's `cbind`."""
    return np.column_stack(np.broadcast_arrays(*columns))


def log(x: Any, base: Any = None) -> Any:
    """R's `log`."""
    logs = np.log(widen(x))
    return logs if base is None else logs / np.log(widen(base))


def widen(x: Any, whole: bool = False) -> Any:
    """Numbers and truth values as float64. With `whole`, those that have no fraction as int64."""
    dtype = getattr(x, "dtype", None)
    if dtype is None or dtype.kind not in "biuf":
        return x
    exact = whole and dtype.kind != "f"
    if dtype == np.float64 or (
        exact and dtype.itemsize == 8 and np.asarray(x).max(initial=0) >= 2**63
    ):
        return x
    return x.astype(np.int64 if exact else np.float64)


def is_arithmetic(function: Any) -> bool:
    """Whether `function` is one of NumPy's that gives numbers."""
    return isinstance(function, np.ufunc) and any(own.endswith("->d") for own in function.types)


class _Truths(pd.Series):
    """Booleans that are numbers in arithmetic."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        plain = (pd.Series(own) if isinstance(own, _Truths) else own for own in args)
        return getattr(ufunc, method)(
            *(map(widen, plain) if is_arithmetic(ufunc) else plain), **kwargs
        )

    def __add__(self, other: Any) -> Any:
        return widen(self) + widen(other)

    def __sub__(self, other: Any) -> Any:
        return widen(self) - widen(other)

    def __rsub__(self, other: Any) -> Any:
        return widen(other) - widen(self)

    def __neg__(self) -> Any:
        return -widen(self)

    __radd__ = __iadd__ = __add__
    __isub__ = __sub__


def countable(x: Any) -> Any:
    """An argument for the caller's function, in which a column of booleans adds up."""
    return _Truths(x) if isinstance(x, pd.Series) and x.dtype == bool else x


TRANSFORMS: dict[str, Any] = {
    # `hashed` brings its own encoder, and `lag` leaves its first row empty.
    **{name: f for name, f in transforms.TRANSFORMS.items() if name not in ("hashed", "lag")},
    **LEARNERS,
    **SMOOTHS,
    "_countable": countable,
    "_widen": widen,
    "C": C,
    "cbind": cbind,
    "exp10": lambda x: 10.0 ** widen(x),  # formulaic's is x ** 10
    "factor": factor,
    "log": log,
    "log1p": np.log1p,
    "offset": transforms.identity,
    "sqrt": np.sqrt,
}
