"""One column of any library, as a NumPy array or a pandas extension array with no index."""

from collections.abc import Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from glmjax.data.categories import from_dictionary
from glmjax.errors import InputError

Column: TypeAlias = np.ndarray | ExtensionArray

_DATES = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}


def is_foreign(data: Any) -> bool:
    """Whether `data` belongs to polars or Arrow, which are read through narwhals."""
    return any(
        cls.__module__.startswith(("polars", "pyarrow", "narwhals")) for cls in type(data).__mro__
    )


def as_array(values: Any, name: str) -> Column:
    """`values` in its own shape, sharing memory where it can. Masked entries become missing."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, ExtensionArray):
        if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered"):
            return from_dictionary(values.__arrow_array__(), name)
        is_float = values.dtype.kind == "f"
        return values.to_numpy(np.float64, na_value=np.nan) if is_float else values
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return values.data
        fillable = values.data if values.dtype.kind == "f" else values.data.astype(object)
        return np.where(values.mask, np.nan, fillable)
    if is_foreign(values) and not hasattr(values, "columns"):
        return _from_foreign(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"`{name}` is ragged. Give every row the same length.") from error
    # NumPy would spell a NaN among text as "nan".
    return np.asarray(values, dtype=object) if array.dtype.kind in "SU" else array


def _from_foreign(values: Any, name: str) -> Column:
    import narwhals as nw

    if type(values).__module__.startswith("pyarrow"):
        import pyarrow as pa

        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        if pa.types.is_dictionary(values.type):
            return from_dictionary(values, name)
    series = nw.from_native(values, series_only=True)
    if series.dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
        return np.array(series.to_list(), object)
    if isinstance(series.dtype, nw.Datetime) and (zone := series.dtype.time_zone):
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array
    if series.dtype == nw.Date:  # pandas has no unit of days
        return series.to_numpy().astype("datetime64[s]")
    if series.dtype == nw.String and series.implementation.is_pyarrow():
        return pd.array(series.to_native(), "string[pyarrow]")  # which makes no Python strings
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        return pd.Categorical(series.to_numpy())
    if series.dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()


def as_series(column: Column, index: pd.Index | None = None) -> pd.Series:
    """`column` as a Series, with no copy and no guess at a better type."""
    return pd.Series(column, index, column.dtype, copy=False)


def is_vector(values: Any) -> bool:
    """Whether `values` is a list or an array, as against a scalar, a table or a function."""
    if isinstance(values, str | Mapping | type) or hasattr(values, "columns"):
        return False
    return isinstance(values, Sized) and getattr(values, "ndim", 1) != 0


def is_missing(column: Column) -> np.ndarray:
    """Where `column` holds None, NaN, NaT or NA."""
    return np.isnan(column) if column.dtype.kind == "f" else np.asarray(pd.isna(column))


def is_numeric(column: Column) -> bool:
    """Whether `column` has a boolean, integer or floating type."""
    return column.dtype.kind in "biuf"


def narrow(column: Column) -> Column:
    """A column with no missing values, in a NumPy type if it holds only numbers or booleans."""
    if is_numeric(column):
        return np.asarray(column)
    if isinstance(column, pd.Categorical):
        return column
    match infer_dtype(column):
        case "boolean":
            return np.asarray(column, bool)
        case "integer":
            numbers = pd.to_numeric(np.asarray(column))
            return numbers if is_numeric(numbers) else np.asarray(column, np.float64)
        case "floating" | "mixed-integer-float" | "decimal":
            return np.asarray(column, np.float64)
    return column


def refuse_unusable(column: Column, name: str) -> None:
    """Refuse the types that are neither numbers nor labels."""
    if column.dtype.kind in "Mm" or infer_dtype(column) in _DATES:
        raise InputError(
            f"`{name}` holds dates or times. Convert it to a number, such as `(t - start).dt.days` "
            "with one fixed `start` for all data, or write `C(t)` for a level for each."
        )
    if column.dtype.kind == "c":
        raise InputError(f"`{name}` is complex. Use its real part or its modulus.")


def factorize(column: Column, name: str) -> tuple[np.ndarray, Column]:
    """Codes, and the distinct values in order of appearance. A missing value's code is -1."""
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"`{name}` holds nested values. Give each row one label.") from error


def in_order(labels: Column) -> list[Any]:
    """Distinct labels in a categorical's own order, or else sorted."""
    if isinstance(labels, pd.Categorical):
        return labels.sort_values().tolist()
    try:
        return sorted(labels.tolist())
    except TypeError:
        return sorted(labels.tolist(), key=lambda label: (isinstance(label, str), str(label)))


def first_non_number(column: Column) -> int:
    """The position of the value that best shows why `column` is not numeric."""
    values = np.asarray(column, dtype=object)
    unreadable = pd.isna(pd.to_numeric(values, errors="coerce")) & ~pd.isna(values)
    return int(unreadable.argmax())


def show(value: Any) -> str:
    """A value as the caller would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    return repr(str(value)) if isinstance(value, str) else str(value)


def quoted(name: str) -> str:
    """A column's name as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def show_some(values: Any) -> str:
    """The first few of `values`, for a message."""
    return ", ".join(map(show, values[:6])) + (", ..." if len(values) > 6 else "")
