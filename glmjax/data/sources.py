"""Tables that say where their rows are, rather than holding them."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pandas as pd

from glmjax.data.files import Files, open_files
from glmjax.data.held import Held
from glmjax.data.queries import Query

BATCH_CELLS, BATCH_ROWS = 2**21, 2**17

# Each has `columns`, `n_rows`, `read` and `batches`, and gives the same rows every time or raises.
Source: TypeAlias = Files | Query | Held


def is_source(data: Any) -> bool:
    """Whether `data` is a path, a list of paths, a pyarrow dataset or a polars LazyFrame."""
    kind = type(data)
    if kind.__module__.startswith("pyarrow"):
        return hasattr(kind, "get_fragments")
    lazy = kind.__module__.startswith("polars") and hasattr(kind, "collect")
    paths = data if isinstance(data, list | tuple) else [data]
    return lazy or (bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths))


def open_source(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    return Query(data.lazy()) if type(data).__module__.startswith("polars") else open_files(data)


def labels_of(source: Source) -> pd.Index:
    return source.labels if isinstance(source, Held) else pd.RangeIndex(source.n_rows)


def in_batches(source: Source, names: Sequence[str], further: int = 0) -> Iterator[Any]:
    """These columns, as tables of about `BATCH_CELLS` cells with the `further` columns to come."""
    return source.batches(names, min(BATCH_CELLS // (len(names) + further) + 1, BATCH_ROWS))
