"""pandas' indexes, columns and tables of numbers, as kinds of value."""

from typing import Any

import numpy as np
import pandas as pd

from glmjax.interchange.values import KINDS, Kinds


def _index_parts(index: pd.Index) -> list[Any]:
    if isinstance(index, pd.CategoricalIndex):
        return [index.codes, index.categories, index.name, index.ordered]
    numbers = isinstance(index.dtype, np.dtype) and index.dtype.kind in "bif"
    return [index.to_numpy() if numbers else index.tolist(), str(index.dtype), index.name]


def _index(values: Any, kind: Any, name: Any, ordered: bool | None = None) -> pd.Index:
    if ordered is not None:
        return pd.CategoricalIndex(pd.Categorical.from_codes(values, kind, ordered), name=name)
    return pd.Index(values, kind, name=name, tupleize_cols=False)


def _column(values: pd.Index) -> pd.Series:
    return pd.Series(values, dtype=values.dtype)


TABLES: Kinds = {
    "levels": (
        pd.MultiIndex,
        lambda x: [x.get_level_values(k) for k in range(x.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": (pd.Index, _index_parts, _index),
    "column": (pd.Series, lambda x: [pd.Index(x, x.dtype)], _column),
    "numbers": (pd.DataFrame, lambda x: [x.to_numpy(), x.index, x.columns], pd.DataFrame),
    **KINDS,
}
