"""A formula on a table that is read in batches.

A pass notes each batch's levels and what its transforms need, and keeps a sample with a row for
every level. A transform of a transform takes a further pass. The formula is learnt from the sample,
with the whole table's means and knots, and then encodes any batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import categories
from glmjax.data.columns import Column, as_series
from glmjax.data.dataset import Dataset
from glmjax.data.formula.build import build, extend, parse_all, read_columns
from glmjax.data.formula.encoder import select_finite
from glmjax.data.formula.expressions import Expression, NotYetLearnt, Teacher
from glmjax.data.formula.factors import ID_REMEDY
from glmjax.data.formula.learning import Sample
from glmjax.data.formula.parsing import Parsed
from glmjax.data.formula.penalised import rough_width
from glmjax.data.formula.scope import Scope
from glmjax.data.formula.tracing import Reach
from glmjax.data.formula.values import Labels, evaluate, is_rowwise
from glmjax.data.held import Held
from glmjax.data.ledger import Ledger
from glmjax.data.memory import check_width
from glmjax.data.options import Options
from glmjax.data.response import MOST_CLASSES, Classes
from glmjax.data.sources import Source, in_batches
from glmjax.data.tables import unknown_name
from glmjax.errors import InputError


@dataclass
class Notes:
    """What one batch, or several, adds to the knowledge of the whole."""

    sample: list[dict[str, pd.Series]] = field(default_factory=list)
    levels: dict[str, dict[Any, None]] = field(default_factory=dict)  # by expression
    lessons: dict[tuple[str, str], list[Sample]] = field(default_factory=dict)  # and by call

    def __iadd__(self, other: "Notes") -> "Notes":
        self.sample += other.sample
        for text, levels in other.levels.items():
            self.levels.setdefault(text, {}).update(levels)
        for call, parts in other.lessons.items():
            self.lessons.setdefault(call, []).extend(parts)
        return self


def _parse(
    formula: str, further: Any, source: Source, context: Mapping[str, Any], reserved: Any
) -> list[Parsed]:
    return parse_all(formula, further, Scope(dict.fromkeys(source.columns, ()), context), reserved)


def _distinct_expressions(formulas: list[Parsed]) -> list[Expression]:
    """One that several formulas share learns once, in the first of them."""
    return list({e.text: e for own in reversed(formulas) for e in own.expressions}.values())


def columns_used(
    formula: str, source: Source, context: Mapping[str, Any], options: Mapping[str, Any]
) -> list[str]:
    others = "levels", "missing", "further"
    named = Options(
        **{key: own for key, own in options.items() if key not in others}
    ).names.values()
    formulas = _parse(formula, options["further"], source, context, named)
    expressions = _distinct_expressions(formulas)
    return list(dict.fromkeys([*(name for e in expressions for name in e.variables), *named]))


class Reader:
    def __init__(
        self, formula: str, source: Source, context: Mapping[str, Any], options: dict[str, Any]
    ) -> None:
        self.formula, self.source, self.context = formula, source, context
        self._levels, self._missing = options.pop("levels"), options.pop("missing")
        cluster, self._further = options.pop("cluster"), options.pop("further")
        self.clusters = (
            [] if cluster is None else [cluster] if isinstance(cluster, str) else list(cluster[:3])
        )
        self._options = options
        self._claims: dict[Any, dict[Any, int]] = {}  # the batch in which each level turned up
        for name, value in [*options.items(), *(("cluster", name) for name in self.clusters)]:
            if value is not None and not np.isscalar(value):
                raise InputError(f"With data read in batches, `{name}` must name a column.")
        reserved = self.options().names.values()
        self._formulas = _parse(formula, self._further, source, context, reserved)
        terms = (term for own in self._formulas for term in own.terms if term.smooth)
        self.bases = sum(rough_width(term.name) for term in terms)  # the columns of smooths
        self._expressions = _distinct_expressions(self._formulas)
        for own in self._expressions:
            if own.learns_by_itself or own.reach is Reach.OTHER_ROWS:
                raise _refusal(own.text)
        others = {"cluster": self.clusters, "further": self._further}
        self.names = columns_used(formula, source, context, options | others)
        for name in self.names:
            if name not in source.columns:
                raise unknown_name(name, source.columns)

    def options(self) -> Options:
        return Options(by=self.clusters, **self._options)

    def with_columns(self, names: Sequence[str]) -> "Reader":
        """A reader whose batches hold these too."""
        for name in set(names) - set(self.source.columns):
            raise unknown_name(name, self.source.columns)
        wider = copy(self)
        wider.names = list(dict.fromkeys([*self.names, *names]))
        return wider

    def batches(self) -> Iterator[tuple[int, Any]]:
        """Each batch, after the number of its first row."""
        first = 0
        for table in in_batches(self.source, self.names, self.bases):
            yield first, table
            first += len(table)

    def learn(
        self, fold: Callable[[Callable[[int, Any], Notes]], Notes | None], stride: int
    ) -> Dataset:
        """A sample of about one row in `stride`, whose encoder is that of the whole table.

        `fold` makes one pass, and adds up the batches' notes.
        """
        while True:
            self._claims.clear()
            notes = fold(partial(self._note, stride=stride))
            if notes is None or not any(len(part[self.names[0]]) for part in notes.sample):
                raise _no_rows()
            parts = notes.sample
            table = {name: _joined([part[name] for part in parts], name) for name in self.names}
            columns, _, rows = read_columns(self._formulas, table, {}, self.options(), "drop")
            if not len(rows):
                raise _no_rows()
            unfinished = [self._teach(own, notes, columns, rows) for own in self._expressions]
            if not any(unfinished):
                break
        for own in self._expressions:
            if not is_rowwise(own, select_finite(columns, own.variables, rows), rows):
                raise _refusal(own.text)
        states = {own.text: own.state for own in self._expressions}
        options, levels = self.options(), self._levels
        sample = build(
            self.formula, table, self.context, options, levels, "drop", True, self._further, states
        )
        self._sample = sample
        if isinstance(levels, Classes):
            self._levels = Classes(sample.classes, levels.ordered, whole=False)
        elif sample.success is not None and self._levels is None:
            labels = notes.levels.get(sample.response, ())
            self._levels = sorted(labels, key=lambda label: str(label) == sample.success) or None
        return sample

    def _note(self, first: int, table: Any, stride: int) -> Notes:
        """Keeps one row in `stride`, and one for each level that no earlier batch had."""
        columns, complete, rows = self._read(first, table, options := self.options())
        notes, positions, chosen = Notes(), np.arange(len(table)), np.zeros(len(table), bool)
        chosen[rows.select(positions)] = np.random.default_rng(first).random(len(rows)) * stride < 1

        def take_note(text: str, call: str, x: Any, needed: Callable[[Sample], Sample]) -> Sample:
            notes.lessons[text, call] = [
                needed(Sample.of(x, options.numbers("freq_weights", rows)))
            ]
            raise NotYetLearnt

        def levels(expression: Expression, among: Ledger, teacher: Teacher) -> dict[Any, None]:
            own = replace(expression, state=deepcopy(expression.state))
            value = evaluate(own, select_finite(columns, own.variables, among), among, teacher)
            if expression is self._formulas[0].response and isinstance(self._levels, Classes):
                value = _as_classes(value)
            if not isinstance(value, Labels):
                return {}
            chosen[among.select(positions)[self._claim(own.text, among is rows, value, first)]] = (
                True
            )
            return dict.fromkeys(value.distinct.tolist())

        for own in self._expressions if len(rows) else ():
            with suppress(NotYetLearnt):
                notes.levels[own.text] = levels(own, rows, partial(take_note, own.text))
        factors = {own.text for parsed in self._formulas for own in parsed.factors.values()}
        for own in (
            (own for own in self._expressions if own.text in factors)
            if len(rows) < len(complete)
            else ()
        ):
            with suppress(NotYetLearnt, InputError):  # as in memory, weightless rows give levels
                levels(own, complete, _not_yet)
        notes.sample.append({name: as_series(columns[name][chosen]) for name in self.names})
        return notes

    def _claim(self, text: str, weighty: bool, value: Labels, first: int) -> np.ndarray:
        """A row for each level that no earlier batch had."""
        claims = self._claims.setdefault((text, weighty), {})
        new = [claims.setdefault(label, first) >= first for label in value.distinct.tolist()]
        check_width(len(claims), f"`{text}` has too many levels. {ID_REMEDY}")
        where = np.empty(len(new), int)
        where[value.codes] = np.arange(len(value.codes))
        return where[new]

    def _teach(
        self, expression: Expression, notes: Notes, columns: Mapping[str, Column], rows: Ledger
    ) -> bool:
        """Set the state that a pass gathered. True if another is needed, for more or for levels."""
        if not any(text == expression.text for text, _ in notes.lessons):
            return False

        def recall(call: str, *_: Any) -> Sample:
            if (expression.text, call) not in notes.lessons:
                raise NotYetLearnt
            return Sample.join(notes.lessons.pop((expression.text, call)))

        try:
            used = select_finite(columns, expression.variables, rows)
            return isinstance(evaluate(expression, used, rows, recall), Labels)
        except NotYetLearnt:
            return True

    def encode(self, first: int, table: Any) -> tuple[Dataset | None, Mapping[str, int]]:
        """A batch's rows, if any are left, and how many were dropped for each reason."""
        options = self.options()
        columns, _, rows = self._read(first, table, options)
        data = (
            extend(self._formulas[0], self._sample, columns, rows, options, self._levels)
            if len(rows)
            else None
        )
        return data and replace(data, batch=table, first=first), rows.dropped

    def _read(self, first: int, table: Any, options: Options) -> tuple[Any, Ledger, Ledger]:
        labels = pd.RangeIndex(first, first + len(table))
        labels = self.source.labels[labels] if isinstance(self.source, Held) else labels
        return read_columns(self._formulas, table, {}, options, self._missing, labels)


def _as_classes(value: Any) -> Labels:
    """Numbers too may be classes. One more than the limit is enough for a refusal."""
    if isinstance(value, Labels):
        return value
    codes, distinct = pd.factorize(next(iter(value.columns.values())))
    return Labels(np.minimum(codes, MOST_CLASSES), distinct[: MOST_CLASSES + 1], None)


def _not_yet(*_: Any) -> Sample:
    raise NotYetLearnt


def _joined(parts: list[pd.Series], name: str) -> pd.Series:
    """Batches may differ in their categories, and processes in their types of number."""
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        pieces = [part.array for part in parts if len(part.cat.categories)]
        if len({piece.categories.dtype for piece in pieces}) == 1:
            return pd.Series(categories.join(pieces, name))
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def _no_rows() -> InputError:
    return InputError("The data has no complete rows with weight. Check how it was filtered.")


def _refusal(text: str) -> InputError:
    return InputError(
        f"`{text}` depends on all the rows at once, which are read in batches. Use `center`, "
        "`scale`, `poly` or a spline, or compute the column beforehand."
    )
