"""Named columns from a pandas, polars or Arrow table, or from a dict."""

import difflib
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import pandas as pd

from glmjax.data.columns import Column, is_foreign, show_some
from glmjax.data.rows import Rows
from glmjax.errors import InputError


def is_table(data: Any) -> bool:
    """Whether `data` has named columns."""
    if isinstance(data, pd.DataFrame | Mapping):
        return True
    return is_foreign(data) and hasattr(type(data), "columns")


def column_names(data: Any) -> list[str]:
    """The names of a table's columns, as text. A lazy table is not run."""
    if not is_table(data):
        raise InputError(
            "The data must be a pandas, polars or Arrow table, or a dict of columns, "
            f"not {type(data).__name__}."
        )
    if not is_foreign(data):
        return [str(name) for name in data]
    if hasattr(data, "column_names"):
        return data.column_names
    return data.collect_schema().names()


def read_table(
    data: Any, wanted: Iterable[str], missing: str = "drop"
) -> tuple[dict[str, Column], Rows]:
    """The `wanted` columns, which may share the caller's memory, and a ledger of the rows."""
    names, wanted = column_names(data), list(dict.fromkeys(wanted))
    for name in wanted:
        if name not in names:
            raise unknown_name(name, names)
        if names.count(name) > 1:
            raise InputError(f"The data has duplicate columns named `{name}`. Rename or drop one.")
    if is_foreign(data):
        found, rows = _read_foreign(data, wanted, names), None
    else:
        keys = dict(zip(names, data, strict=True))
        found = {name: data[keys[name]] for name in wanted}
        rows = Rows(len(data), data.index, missing) if isinstance(data, pd.DataFrame) else None
    if rows is None:
        others = data.values() if isinstance(data, Mapping) else ()
        rows = Rows(_length([*found.values(), *others]), None, missing)
    return {name: rows.align(found[name], name) for name in wanted}, rows


def _read_foreign(data: Any, wanted: list[str], names: list[str]) -> dict[str, Any]:
    needed = wanted or names[:1]  # any column gives the number of rows
    table = data.select(needed)
    table = table.collect() if hasattr(table, "collect") else table
    return {name: table[name] for name in needed}


def _length(columns: Iterable[Any]) -> int:
    """The length of the first column that has one. Scalars alone make one row."""
    for values in columns:
        if isinstance(values, Sized) and not isinstance(values, str) and getattr(values, "ndim", 1):
            return len(values)
    return 1


def unknown_name(name: str, columns: Sequence[str], others: Iterable[str] = ()) -> InputError:
    """The error for a name that is not defined, with the nearest among `columns` and `others`."""
    known = {candidate.lower(): candidate for candidate in (*others, *columns)}
    nearest = [f"`{known[match]}`" for match in difflib.get_close_matches(name.lower(), known)]
    if nearest:
        return InputError(f"`{name}` is not in the data. Did you mean {' or '.join(nearest)}?")
    return InputError(f"`{name}` is not in the data, whose columns are {show_some(columns)}.")
