"""The table that a fit came from, for the columns that are named only afterwards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import Dataset
from glmjax.data.columns import Column, as_array, as_series, is_numeric, narrow
from glmjax.data.held import Held
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options, groups_of, split_clusters
from glmjax.data.tables import column_names, is_table, read_table
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.words import rows_named

_ROWS_COMPARED = 1000


@dataclass(frozen=True, eq=False)
class FittedTable:
    table: Any = None
    names: Mapping[str, str] = field(default_factory=dict)  # option -> the column that it named
    call: partial[Any] | None = None  # that made the fit, with every argument by name

    @classmethod
    def of(
        cls, table: Any, options: Mapping[str, Any], call: partial[Any] | None = None
    ) -> "FittedTable":
        """`table` is the one that the fit read, as `hold` gave it."""
        if not is_table(table):
            return cls(call=call)
        return cls(
            table, {key: name for key, name in options.items() if isinstance(name, str)}, call
        )

    def with_errors(self, given: Mapping[str, Any]) -> "FittedTable":
        """As if the call had asked for these. A GEE's clusters and times are its model's."""
        if self.call is None:
            return self
        own = ("cluster", "time") if self.call.keywords["correlation"] else ()
        return replace(
            self, call=partial(self.call, **{k: v for k, v in given.items() if k not in own})
        )

    def clusters(self, data: Dataset, cluster: Any) -> tuple[np.ndarray, ...]:
        """Codes for the fitted rows, from what `gj.glm` takes as `cluster`."""
        options, rows = Options(cluster=cluster), replace(data._rows, missing="drop")
        options.read(self._columns(data, options.names.values()), rows)
        _require_all(data, rows, "cluster")
        return options.clusters(rows)

    def grouped(self, estimate: Estimate, cluster: Any) -> Estimate:
        """A fit in batches, each of which has these clusters as its groups."""
        given = split_clusters(cluster)
        stream = reading(estimate, given, "cluster").stream
        assert stream is not None

        def with_groups(data: Dataset) -> Dataset:
            columns = [self.column(data, own, f"cluster {k + 1}") for k, own in enumerate(given)]
            keys = pd.DataFrame({own.name: own.array for own in columns})
            return replace(stream.alter(data), groups=groups_of(keys))

        return replace(estimate, stream=replace(stream, alter=with_groups))

    def column(self, data: Dataset, given: Any, option: str) -> pd.Series:
        """A column's values in the fitted rows, from its name or a value for each input row."""
        if isinstance(given, str) and data.frame is not None and given in data.encoder.variables:
            return data.frame[given].reset_index(drop=True)
        rows = replace(data._rows, missing="drop")
        name = given if isinstance(given, str) else option
        if data.batch is not None and name is not given and np.ndim(given):
            given = as_array(given, name)[data.first : data.first + rows.n_input]
        values = self._columns(data, [name])[name] if name is given else rows.align(given, name)
        rows.drop_missing(values, name)
        _require_all(data, rows, name)
        return as_series(rows.select(values)).rename(name)

    def columns(self, estimate: Estimate, given: Any, option: str) -> pd.Series:
        """`column`, in the rows of every batch."""
        estimate = reading(estimate, [given], option)
        return estimate.map(lambda part: self.column(part.data, given, option))

    def _columns(self, data: Dataset, names: Iterable[str]) -> dict[str, Column]:
        if not (names := list(names)):
            return {}
        if data.batch is not None:
            return read_table(data.batch, names)[0]
        if self.table is None:
            raise InputError(f"The fit has no table to find `{names[0]}` in. Pass the values.")
        columns, rows = read_table(self.table, names)
        if rows.n_input != data.n_input or _was_rearranged(self.table, data):
            raise InputError("The table has changed since the fit. Fit again, or pass the values.")
        return columns


def reading(estimate: Estimate, given: Sequence[Any], option: str) -> Estimate:
    """The estimate, with batches in which `FittedTable.column` can find each of these."""
    for own in given:
        if estimate.stream and np.ndim(own):
            source = estimate.stream.reader.source
            Ledger(source.n_rows, source.labels if isinstance(source, Held) else None).align(
                own, option
            )
    return estimate.reading([own for own in given if isinstance(own, str)])


def _was_rearranged(table: Any, data: Dataset) -> bool:
    """Arrays are not copied, so the caller may have sorted or shuffled them in place."""
    if data.frame is None or not isinstance(table, pd.DataFrame | Mapping):
        return False
    spread = slice(None, None, len(data.y) // _ROWS_COMPARED + 1)
    columns, _ = read_table(table, set(data.frame) & set(column_names(table)))
    return any(
        narrow(column[data.positions[spread]]).tolist() != data.frame[name].array[spread].tolist()
        for name, column in columns.items()
        if is_numeric(column)
    )


def _require_all(data: Dataset, rows: Ledger, name: str) -> None:
    if len(rows) < len(data.y):
        lost = data.index[~np.isin(data.positions, np.asarray(rows.kept))]
        raise InputError(
            f"`{name}` is missing in {rows_named(lost)}, which the fit used. Fill it in, or fit "
            "again without such rows."
        )
