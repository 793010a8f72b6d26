"""The order of a categorical column's levels, when it comes in pieces or from Arrow."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype, union_categoricals

from glmjax.errors import InputError


def join(pieces: Sequence[pd.Categorical], name: str) -> pd.Categorical:
    """Its levels are in the one order that all the pieces imply, or else sorted."""
    whole = union_categoricals(pieces, ignore_order=True)
    ordered = all(piece.ordered for piece in pieces)
    if all(piece.categories.equals(whole.categories) for piece in pieces):
        return whole.as_ordered() if ordered else whole
    order = _implied_order([piece.categories.tolist() for piece in pieces])
    if order is None and ordered:
        raise _order_lost(name)
    return _sorted(whole) if order is None else whole.reorder_categories(order, ordered)


def _implied_order(orders: Sequence[Sequence[Any]]) -> list[Any] | None:
    graph: TopologicalSorter[Any] = TopologicalSorter({k: () for own in orders for k in own})
    steps = {step for own in orders for step in pairwise(own)}
    for earlier, later in steps:
        graph.add(later, earlier)
    try:
        order = list(graph.static_order())
    except CycleError:
        return None
    return order if steps.issuperset(pairwise(order)) else None


def from_dictionary(column: Any, name: str) -> pd.Categorical:
    """Arrow's dictionary type, in its own order. Numbers are sorted unless it is ordered."""
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    whole = join([_from_chunk(chunk) for chunk in chunks], name)
    return _sorted(whole) if whole.categories.dtype.kind in "iuf" and not whole.ordered else whole


def as_written(table: Any, names: Sequence[str]) -> Iterator[Any]:
    """An Arrow table's columns, with the categories that pandas or polars noted in writing it."""
    import pyarrow.types as types

    written = (table.schema.pandas_metadata or {}).get("columns", ())
    noted = {own["name"]: own["metadata"] for own in written if own["pandas_type"] == "categorical"}
    for name in names:
        column, marks = table[name], table.schema.field(name).metadata or ()
        coded = types.is_dictionary(column.type)
        if coded and any(mark.startswith(b"_PL_CATEGORICAL") for mark in marks):
            column = _sorted(from_dictionary(column, name))
        elif name in noted and not coded:  # Parquet keeps neither numbers so, nor partitions
            column = _sorted(from_dictionary(column.dictionary_encode(), name))
            if noted[name]["ordered"] and is_string_dtype(column.categories):
                raise _order_lost(name)
        yield column


def _sorted(labels: pd.Categorical) -> pd.Categorical:
    return labels.reorder_categories(labels.categories.sort_values())


def _from_chunk(chunk: Any) -> pd.Categorical:
    """A dictionary may hold a null, or one value twice."""
    codes, levels = pd.factorize(chunk.dictionary.to_pandas())
    positions = chunk.indices.cast("int64").fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], levels, chunk.type.ordered)


def _order_lost(name: str) -> InputError:
    return InputError(
        f"`{name}` is an ordered category, but its files or pieces do not settle the order. Store "
        "it with all its levels in every file, or as text."
    )
