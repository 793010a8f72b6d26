"""Named columns from a pandas, polars or Arrow table, or from a dict."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from glmjax.data.categories import as_written
from glmjax.data.columns import Column, is_foreign, is_vector, show_some
from glmjax.data.ledger import Ledger
from glmjax.data.sources import Source, is_source, open_source
from glmjax.errors import InputError


def is_table(data: Any) -> bool:
    """Whether `data` has named columns."""
    if isinstance(data, pd.DataFrame | Mapping):
        return not hasattr(data, "tocsr")  # SciPy's dictionary of keys is a matrix
    return isinstance(data, Source) or (is_foreign(data) and hasattr(type(data), "columns"))


def hold(data: Any) -> Any:
    """`data` as a table whose rows stay in one order, however often its columns are read.

    No column is copied. What is not a table is returned as it is.
    """
    if not is_table(data):
        return data
    if is_source(data):
        return open_source(data)
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if is_foreign(data):
        data = data.collect() if hasattr(data, "collect") else data
        return data.clone() if hasattr(data, "clone") else data
    return dict(data) if isinstance(data, dict) else data


def column_names(data: Any) -> list[str]:
    """The names of a table's columns, as text. A lazy table is not run."""
    if not is_table(data):
        raise InputError(
            "The data must be a pandas, polars or Arrow table, or a dict of columns, "
            f"not {type(data).__name__}."
        )
    if isinstance(data, Source):
        return data.columns
    if not is_foreign(data):
        return [str(name) for name in data]
    if hasattr(data, "column_names"):
        return data.column_names
    return data.collect_schema().names()


def read_table(
    data: Any, wanted: Iterable[str], missing: str = "drop"
) -> tuple[dict[str, Column], Ledger]:
    """The `wanted` columns, which may share the caller's memory, and a ledger of the rows."""
    names, wanted = column_names(data), list(dict.fromkeys(wanted))
    counts = Counter(names)
    for name in wanted:
        if not counts[name]:
            raise unknown_name(name, names)
        if counts[name] > 1:
            raise InputError(f"The data has duplicate columns named `{name}`. Rename or drop one.")
    if is_foreign(data) or isinstance(data, Source):
        found = _read_foreign(data, wanted or names[:1])  # any column gives the number of rows
        rows = Ledger(_length(found.values()), None, missing)
    else:
        keys = dict(zip(names, data, strict=True))
        found = {name: data[keys[name]] for name in wanted}
        if isinstance(data, pd.DataFrame):
            rows = Ledger(len(data), data.index, missing)
        else:
            rows = Ledger(_length(chain(found.values(), data.values())), None, missing)
    return {name: rows.align(found[name], name) for name in wanted}, rows


def _read_foreign(data: Any, names: list[str]) -> dict[str, Any]:
    table = data.read(names) if isinstance(data, Source) else data.select(names)
    table = table.collect() if hasattr(table, "collect") else table
    is_arrow = type(table).__module__.startswith("pyarrow")
    columns = as_written(table, names) if is_arrow else (table[name] for name in names)
    return dict(zip(names, columns, strict=True))


def _length(columns: Iterable[Any]) -> int:
    """The length of the first column that has one. Scalars alone make one row."""
    return next((len(values) for values in columns if is_vector(values)), 1)


def unknown_name(name: str, columns: Sequence[str]) -> InputError:
    """The error for a name that is not defined, with the nearest among `columns`."""
    known = {candidate.lower(): candidate for candidate in columns}
    nearest = [f"`{known[match]}`" for match in difflib.get_close_matches(name.lower(), known)]
    if nearest:
        return InputError(f"`{name}` is not in the data. Did you mean {' or '.join(nearest)}?")
    return InputError(f"`{name}` is not in the data, whose columns are: {show_some(columns)}")
