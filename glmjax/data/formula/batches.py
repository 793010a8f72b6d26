"""A formula on a table that is read in batches.

One pass notes each batch's levels and moments, and keeps a sample with a row for every level. The
formula is learnt from that sample, with the whole table's moments, and then encodes any batch.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from glmjax.data.columns import as_series
from glmjax.data.dataset import Dataset
from glmjax.data.formula.build import build, extend, read_columns
from glmjax.data.formula.encoder import FormulaEncoder, select_finite
from glmjax.data.formula.factors import ID_REMEDY
from glmjax.data.formula.parsing import Parsed, parse
from glmjax.data.formula.scope import Scope
from glmjax.data.formula.values import Labels, evaluate, is_rowwise
from glmjax.data.memory import check_width
from glmjax.data.options import Options
from glmjax.data.rows import Rows
from glmjax.data.sources import Source
from glmjax.data.tables import read_table, unknown_name
from glmjax.errors import InputError


@dataclass
class Notes:
    """What one batch, or several, adds to the knowledge of the whole."""

    sample: list[dict[str, pd.Series]]
    levels: dict[str, dict[Any, None]]  # by expression
    states: dict[
        str, list[tuple[int, dict[str, Any]]]
    ]  # by expression: each batch's rows and state

    def __iadd__(self, other: "Notes") -> "Notes":
        self.sample += other.sample
        for text, levels in other.levels.items():
            self.levels.setdefault(text, {}).update(levels)
        for text, states in other.states.items():
            self.states.setdefault(text, []).extend(states)
        return self


def _parse(formula: str, source: Source, context: Mapping[str, Any], reserved: Any) -> Parsed:
    return parse(formula, Scope(dict.fromkeys(source.columns, ()), context), reserved)


def columns_used(
    formula: str, source: Source, context: Mapping[str, Any], options: Mapping[str, Any]
) -> list[str]:
    by_row = {key: value for key, value in options.items() if key not in ("levels", "missing")}
    named = Options(**by_row).names.values()
    expressions = _parse(formula, source, context, named).expressions
    return list(dict.fromkeys([*(name for e in expressions for name in e.variables), *named]))


class Reader:
    def __init__(
        self, formula: str, source: Source, context: Mapping[str, Any], options: dict[str, Any]
    ) -> None:
        self.formula, self.source, self.context = formula, source, context
        self._levels, self._missing = options.pop("levels"), options.pop("missing")
        cluster = options.pop("cluster")
        self.clusters = (
            [] if cluster is None else [cluster] if isinstance(cluster, str) else list(cluster[:3])
        )
        self._options = options
        self._claims: dict[str, dict[Any, int]] = {}  # the batch in which each level turned up
        for name, value in [*options.items(), *(("cluster", name) for name in self.clusters)]:
            if value is not None and not np.isscalar(value):
                raise InputError(f"With data read in batches, `{name}` must name a column.")
        self._parsed = _parse(formula, source, context, self.options().names.values())
        self._expressions = self._parsed.expressions
        self.names = columns_used(formula, source, context, {**options, "cluster": self.clusters})
        for name in self.names:
            if name not in source.columns:
                raise unknown_name(name, source.columns)

    def options(self) -> Options:
        return Options(by=self.clusters, **self._options)

    def batches(self) -> Iterator[tuple[int, Any]]:
        """Each batch, after the number of its first row."""
        first = 0
        for table in self.source.batches(self.names):
            yield first, table
            first += len(table)

    def note(self, first: int, table: Any, stride: int) -> Notes:
        """Keeps one row in `stride`, and one for each level that no earlier batch had."""
        columns, rows, _ = self._read(first, table, self.options())
        kept, notes = rows.select(np.arange(len(table))), Notes([], {}, {})
        chosen = np.random.default_rng(first).random(len(kept)) * stride < 1
        for expression in self._expressions if len(rows) else ():
            fresh = replace(expression, state={})
            own = select_finite(columns, expression.variables, rows)
            fresh.evaluate(own, rows)
            if fresh.state:
                notes.states[fresh.text] = [(len(rows), fresh.state)]
            elif isinstance(value := evaluate(fresh, own, rows), Labels):
                notes.levels[fresh.text] = dict.fromkeys(labels := value.distinct.tolist())
                claims = self._claims.setdefault(fresh.text, {})
                new = [claims.setdefault(label, first) >= first for label in labels]
                check_width(len(claims), f"`{fresh.text}` has too many levels. {ID_REMEDY}")
                where = np.empty(len(labels), int)
                where[value.codes] = np.arange(len(kept))
                chosen[where[new]] = True
        notes.sample.append({name: as_series(columns[name][kept[chosen]]) for name in self.names})
        return notes

    def learn(self, notes: Notes | None) -> Dataset:
        """The sample, whose encoder is that of the whole table."""
        if notes is None or not any(len(part[self.names[0]]) for part in notes.sample):
            raise InputError("The data has no complete rows. Check how it was read or filtered.")
        table = {name: _joined([part[name] for part in notes.sample]) for name in notes.sample[0]}
        states = {text: _merge(text, parts) for text, parts in notes.states.items()}
        sample = build(
            self.formula,
            table,
            self.context,
            self.options(),
            self._levels,
            "drop",
            True,
            None,
            states,
        )
        self._encoder = cast(FormulaEncoder, sample.encoder)
        for text in self._encoder.unrepeatable:
            raise _refusal(text)
        for text in states.keys() & self._encoder.levels:
            raise _refusal(text)
        if response := self._parsed.response:
            response.state.update(states.get(response.text, {}))
            columns, rows = read_table(table, response.variables)
            if not is_rowwise(response, evaluate(response, columns, rows), columns):
                raise _refusal(response.text)
        if sample.success is not None and self._levels is None:
            labels = notes.levels.get(sample.response, ())
            self._levels = sorted(labels, key=lambda label: str(label) == sample.success) or None
        return sample

    def encode(self, first: int, table: Any) -> tuple[Dataset | None, Mapping[str, int]]:
        """A batch's rows, if any are left, and how many were dropped for each reason."""
        options = self.options()
        columns, _, rows = self._read(first, table, options)
        data = (
            extend(self._parsed, self._encoder, columns, rows, options, self._levels)
            if len(rows)
            else None
        )
        return data, rows.dropped

    def _read(self, first: int, table: Any, options: Options) -> tuple[Any, Rows, Rows]:
        labels = pd.RangeIndex(first, first + len(table))
        return read_columns([self._parsed], table, {}, options, self._missing, labels)


def _joined(parts: list[pd.Series]) -> pd.Series:
    """Batches may differ in their categories, and processes in their types of number."""
    parts = [part for part in parts if len(part)]
    if not all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.concat(parts, ignore_index=True)
    numeric = parts[0].cat.categories.dtype.kind in "iuf" and not parts[0].cat.ordered
    if all(part.cat.categories.equals(parts[0].cat.categories) for part in parts):
        return pd.concat(parts, ignore_index=True)
    return pd.Series(union_categoricals(parts, sort_categories=numeric, ignore_order=True))


def _merge(text: str, parts: Sequence[tuple[int, dict[str, Any]]]) -> dict[str, Any]:
    """The state of an expression on all rows: that of every batch, or else pooled moments."""
    counts, merged = np.array([count for count, _ in parts]), {}
    for call, first in parts[0][1].items():
        states = [state[call] for _, state in parts]
        if all(repr(state) == repr(first) for state in states):
            merged[call] = first
            continue
        nested = any(other in call and other != call for other in parts[0][1])
        if nested or first.keys() != {"ddof", "center", "scale"}:
            raise _refusal(text)
        centres, scales = (
            np.array([s[key] for s in states], float).ravel() for key in ("center", "scale")
        )
        pooled = {**first}
        if first["center"] is not None:
            pooled["center"] = counts @ centres / counts.sum()
        if first["scale"] is not None and not _has_fixed_scale(call):
            within = np.nan_to_num(scales) ** 2 @ (counts - first["ddof"])
            between = counts @ np.nan_to_num(centres - (pooled["center"] or 0)) ** 2
            pooled["scale"] = np.sqrt((within + between) / (counts.sum() - first["ddof"]))
        merged[call] = pooled
    return merged


def _has_fixed_scale(call: str) -> bool:
    """Whether the caller wrote the number to divide by, as in `scale(x, scale=10)`."""
    node: Any = ast.parse(call, mode="eval").body
    given = [*node.args[2:3], *(own.value for own in node.keywords if own.arg == "scale")]
    return any(ast.unparse(value) != "True" for value in given)


def _refusal(text: str) -> InputError:
    return InputError(
        f"`{text}` depends on all the rows at once, which are read in batches. `center` and "
        "`scale` work. Give a spline its knots and bounds, use raw powers, or compute the column "
        "beforehand."
    )
