"""The encoder of a formula: learning it from data, and applying it to new data."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from glmjax.data.columns import Column, narrow
from glmjax.data.encoder import Encoder, Smooth
from glmjax.data.formula import factors
from glmjax.data.formula.coded import fill_compactly
from glmjax.data.formula.design import Block, fill
from glmjax.data.formula.expressions import Expression, counting
from glmjax.data.formula.factors import Factor, Values
from glmjax.data.formula.parsing import Parsed, Term
from glmjax.data.formula.penalised import smooths_of
from glmjax.data.formula.tracing import Reach
from glmjax.data.formula.values import evaluate, evaluate_numbers, is_rowwise
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.tables import read_table
from glmjax.errors import InputError


@dataclass(frozen=True, eq=False)
class FormulaEncoder(Encoder):
    factors: Mapping[str, Factor]  # with the offsets
    blocks: tuple[Block, ...]
    offsets: tuple[str, ...]
    unrepeatable: tuple[str, ...]  # factors whose value in a row depends on the other rows

    @cached_property
    def smooths(self) -> tuple[Smooth, ...]:
        return smooths_of(self.blocks, self.factors)

    def with_column(self, name: str) -> Self:
        factor = Factor(Expression(name, None, {name: name}), None, {name: 0}, None)
        return replace(
            super().with_column(name),
            factors={**self.factors, name: factor},
            blocks=(*self.blocks, Block(Term(name, (name,), 1), {name: factor.full})),
        )

    def _encode_complete(
        self, new: Any, options: Options, compact: bool
    ) -> tuple[np.ndarray, np.ndarray | None, Ledger]:
        for text in self.unrepeatable:
            raise _unrepeatable(text)
        columns, rows = read_table(new, (*self.variables, *options.names.values()))
        for name in self.variables:
            rows.drop_missing(columns[name], name)
        options.read(columns, rows)
        if not len(rows):
            has_offset = self.offsets or self.offset_sources
            return np.empty((0, len(self.terms))), np.empty(0) if has_offset else None, rows
        X, offset = self.design(columns, rows, compact)
        for text, factor in self.factors.items():
            if (own := factor.expression).reach is not Reach.OWN_ROW and not is_rowwise(
                own, select_finite(columns, own.variables, rows), rows
            ):
                raise _unrepeatable(text)
        return X, options.total_offset(rows, offset), rows

    def design(self, columns: Mapping[str, Column], rows: Ledger, compact: bool) -> tuple[Any, Any]:
        """Of the rows that are still in, and the formula's own offset."""
        used = select_finite(columns, self.variables, rows)
        values = {name: factor.values(used, rows) for name, factor in self.factors.items()}
        X = (fill_compactly if compact else fill)(self.blocks, values, rows)
        return X, sum_offsets(self.offsets, values)


def _unrepeatable(text: str) -> InputError:
    return InputError(
        f"`{text}` depends on the other rows, so it would mean something else on new data. Refit "
        "with a transform that remembers the fitted data, such as `center(x)` or `scale(x)`, or "
        "compute the column beforehand."
    )


class Learnt(NamedTuple):
    factors: dict[str, Factor]
    values: dict[str, Values]
    unrepeatable: tuple[str, ...]


def learn(
    parsed: Parsed, columns: Mapping[str, Column], rows: Ledger, counts: np.ndarray | None
) -> Learnt:
    """Evaluate the right-hand side for the first time, which fixes its levels, means and knots.

    Toward means and knots, each row counts `counts` times.
    """
    learnt, values, unrepeatable = {}, {}, []
    for expression in (*parsed.factors.values(), *parsed.offsets):
        text, fresh = expression.text, replace(expression, state=deepcopy(expression.state))
        read = evaluate_numbers if expression in parsed.offsets else evaluate
        value = read(fresh, columns, rows, counting(counts))
        learnt[text], values[text] = factors.learn(fresh, value, rows)
        if not is_rowwise(fresh, columns, rows):
            unrepeatable.append(text)
    return Learnt(learnt, values, tuple(unrepeatable))


def select_finite(
    columns: Mapping[str, Column], names: Iterable[str], rows: Ledger
) -> dict[str, Column]:
    """These columns in the rows that are still in, which may hold no infinity."""
    selected = {name: narrow(rows.select(columns[name])) for name in names}
    for name, column in selected.items():
        if column.dtype.kind == "f":
            rows.require_finite(column, name)
    return selected


def sum_offsets(offsets: Iterable[str], values: Mapping[str, Values]) -> np.ndarray | None:
    """The sum of a formula's `offset()` terms, as a new array."""
    parts = [column for text in offsets for column in values[text]]
    return np.array(parts, np.float64).sum(axis=0) if parts else None
