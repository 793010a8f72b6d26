"""What is learnt about each factor of a formula, and the columns that it gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from glmjax.data.columns import Column, in_order, show, show_some
from glmjax.data.formula.expressions import Expression
from glmjax.data.formula.transforms import C
from glmjax.data.formula.values import Labels, Numbers, evaluate, evaluate_numbers
from glmjax.data.ledger import Ledger
from glmjax.data.memory import check_width
from glmjax.errors import InputError

# A numeric factor's columns, or a categorical one's codes.
Values = list[np.ndarray] | np.ndarray

# Column name -> which numeric column it is, which level it indicates, or its value at each level.
Coding = dict[str, int | np.ndarray]

ID_REMEDY = "If it is an ID, leave it out or pass it as `cluster=`; otherwise merge rare levels."
_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£]?\s*")

_BAND = re.compile(r"\d+(\+|[-\u2013]\d+)?")  # as in 0, 1, 2, 3+


@dataclass(frozen=True, eq=False)
class Factor:
    expression: Expression
    levels: tuple[Any, ...] | None  # None for numbers
    full: Coding
    reduced: Coding | None  # for use beside an intercept; None if `full` does not span one

    @property
    def reference_first(self) -> tuple[Any, ...]:
        """The levels, led by the one that has no column of its own."""
        coded = {source for source in (self.reduced or {}).values() if isinstance(source, int)}
        ranked = sorted(enumerate(self.levels or ()), key=lambda pair: pair[0] in coded)
        return tuple(level for _, level in ranked)

    def values(self, columns: Mapping[str, Column], rows: Ledger) -> Values:
        """The factor's values on new data."""
        text = self.expression.text
        if self.levels is None:
            return list(evaluate_numbers(self.expression, columns, rows).columns.values())
        value = evaluate(self.expression, columns, rows)
        if isinstance(value, Numbers):
            codes, distinct = pd.factorize(value.columns[text])
            value = Labels(codes, distinct, None)
        return _codes(value, self.levels, text, rows, "was not seen in fitting")


def column(values: Values, source: int | np.ndarray) -> np.ndarray:
    """One entry of a coding, in every row."""
    if isinstance(source, np.ndarray):
        return source[values]
    return values[source] if isinstance(values, list) else values == source


def subset(values: Values, rows: np.ndarray) -> Values:
    """A factor's values in some of the rows."""
    return [part[rows] for part in values] if isinstance(values, list) else values[rows]


def learn(expression: Expression, value: Numbers | Labels, rows: Ledger) -> tuple[Factor, Values]:
    """A factor's levels and codings, and its values on the data that they were learnt from."""
    if isinstance(value, Numbers):
        full: Coding = {name: j for j, name in enumerate(value.columns)}
        reduced = {name: j for name, j in full.items() if name != value.redundant}
        factor = Factor(expression, None, full, reduced if value.redundant else None)
        return factor, list(value.columns.values())
    text, marked = expression.text, value.marked or C(None)
    if value.marked is None and not isinstance(value.distinct, pd.Categorical):
        _refuse_numbers_as_text(value, expression, rows)
    check_width(len(value.distinct), f"`{text}` has {len(value.distinct):,} levels. {ID_REMEDY}")
    levels = in_order(value.distinct)
    if marked.levels is not None:
        seen = set(levels)
        levels = [level for level in dict.fromkeys(marked.levels) if level in seen]
    codes = _codes(value, tuple(levels), text, rows, "is not among its `levels`")
    try:
        contrasts = _contrasts(marked.contrasts)
        full = _coding(contrasts, levels, text, reduced=False)
        spans = marked.spans_intercept
        reduced_or_none = _coding(contrasts, levels, text, reduced=True) if spans else None
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The contrasts of `{text}` do not suit its levels, {show_some(levels)}: {error}"
        ) from error
    return Factor(expression, tuple(levels), full, reduced_or_none), codes


def _codes(
    value: Labels, levels: tuple[Any, ...], text: str, rows: Ledger, fault: str
) -> np.ndarray:
    known = {level: code for code, level in enumerate(levels)}
    recode = np.array([known.get(label, -1) for label in value.distinct.tolist()], np.int32)
    if (recode < 0).any():
        stranger = recode.argmin()
        raise InputError(
            f"`{text}` has the level {show(value.distinct[stranger])} in row "
            f"{rows.label((value.codes == stranger).argmax())}, which {fault}. "
            f"Use one of {show_some(levels)}, or leave the row out."
        )
    return recode[value.codes]


def _contrasts(given: Any) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    given = given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def _coding(contrasts: Contrasts, levels: list[Any], text: str, reduced: bool) -> Coding:
    if reduced and len(levels) == 1:
        return {}
    fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
    template = contrasts.get_factor_format(levels, reduced_rank=reduced)
    names = [template.format(name=text, field=field) for field in fields]
    if len(set(names)) < len(names):
        raise ValueError("two levels are spelt alike; give the column one type")
    if isinstance(contrasts, TreatmentContrasts):  # indicators need no levels-by-levels matrix
        codes = {level: code for code, level in enumerate(levels)}
        return {name: codes[field] for name, field in zip(names, fields, strict=True)}
    matrix = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=reduced), np.float64)
    return dict(zip(names, matrix.T, strict=True))


def _refuse_numbers_as_text(value: Labels, expression: Expression, rows: Ledger) -> None:
    """Refuse text if most of its distinct values look like numbers."""
    sample = [str(label) for label in value.distinct[:1000].tolist()]
    if 2 * sum(bool(_NUMBER.fullmatch(label)) for label in sample) <= len(sample):
        return
    if (
        len(sample) <= 20
        and all(map(_BAND.fullmatch, sample))
        and not all(map(str.isdigit, sample))
    ):
        return
    text, spelt = expression.text, pd.Series(np.asarray(value.distinct, dtype=object)).astype(str)
    culprit = int((~spelt.str.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")).argmax())
    raise InputError(
        f"`{text}` holds numbers stored as text, such as {show(value.distinct[culprit])} in row "
        f"{rows.label((value.codes == culprit).argmax())}. Convert it with `pd.to_numeric`, or "
        f"write `C({expression.spelt})` if the values are labels."
    )
