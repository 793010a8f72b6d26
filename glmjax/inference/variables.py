"""How the design and the offset change when one variable of the data does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data import Dataset, Encoder
from glmjax.data.columns import show, show_some
from glmjax.designs.dense import Dense
from glmjax.designs.sparse import design_of
from glmjax.errors import InputError
from glmjax.inference import terms
from glmjax.inference.duals import Dual
from glmjax.inference.population import offset_parts
from glmjax.inference.words import listing

_IN_OFFSET: dict[str, Callable[[Any], Any]] = {"offset": np.positive, "exposure": np.log}
_Columns = tuple[list[Any], np.ndarray]  # designs, each after its columns of a formula; an offset


def variables_of(encoder: Encoder) -> list[str]:
    """The columns that a model's predictions depend on."""
    return list(dict.fromkeys([*encoder.variables, *filter(None, encoder.offset_sources.values())]))


def require_variable(encoder: Encoder, name: str) -> None:
    if name not in (variables := variables_of(encoder)):
        raise InputError(
            f"`{name}` is not a variable of the model. Name the data's column, without any "
            f"transform: the model has {listing(variables or ['none'], 12)}."
        )


class Change(NamedTuple):
    """What becomes of some rows' designs and offset."""

    pieces: list[tuple[int, np.ndarray, Dense]]  # a predictor, its coefficients, and their columns
    offset: np.ndarray

    def shifts(self, coef: np.ndarray, count: int) -> list[np.ndarray]:
        """Of each of `count` predictors."""
        shifts = [self.offset] + [np.zeros_like(self.offset)] * (count - 1)
        for predictor, slots, design in self.pieces:
            shifts[predictor] = shifts[predictor] + design.times(coef[slots])
        return shifts


def changes_of(data: Dataset, name: str, settings: Sequence[Any]) -> list[Change]:
    """From setting a variable to each of `settings`, or without any, for each unit of it."""
    require_variable(data.encoder, name)
    parts = terms.parts_of(data.encoder)
    used = {own: 0 for _, own, _ in parts if own and name in variables_of(own)}
    variables = [Variable(data, encoder, name) for encoder in used]

    def change(how: Callable[[Variable], _Columns]) -> Change:
        by_formula = {variable.encoder: how(variable) for variable in variables}
        pieces = [
            (predictor, np.add(columns, slots.stop - len(own.terms)), design_of(X))
            for predictor, (_, own, slots) in enumerate(parts)
            if own in by_formula
            for columns, X in by_formula[own][0]
            if len(columns)
        ]
        return Change(pieces, reduce(np.add, (offset for _, offset in by_formula.values())))

    ways: list[Any] = [partial(Variable.change_to, value=value) for value in settings]
    return [change(how) for how in ways or [Variable.derivative]]


@dataclass(frozen=True)
class Variable:
    """A variable of one formula. Only the columns that it enters are ever built again."""

    data: Dataset
    encoder: Encoder
    name: str

    def __post_init__(self) -> None:
        if not (self.columns or self._options or self._encoder.offsets):
            raise InputError(f"`{self.name}` has no coefficient, so the model gives it no effect.")

    @property
    def _options(self) -> list[str]:
        """Those of `offset=` and `exposure=` that name the variable."""
        sources = self.encoder.offset_sources
        return [option for option, column in sources.items() if column == self.name]

    @cached_property
    def _factors(self) -> set[str]:
        """The formula's factors and offsets that use the variable."""
        formula = terms.formula_of(self.encoder)
        factors = formula.factors if formula else {}
        return {
            text for text, factor in factors.items() if self.name in factor.expression.variables
        }

    @property
    def _levels(self) -> tuple[Any, ...]:
        """Of the first categorical factor that uses the variable, if one does."""
        levels = self.encoder.levels
        return next((levels[text] for text in levels if text in self._factors), ())

    @cached_property
    def _encoder(self) -> Any:
        """The fit's encoder, cut down to the variable's part; None for a matrix."""
        if (formula := terms.formula_of(self.encoder)) is None:
            return None
        blocks = tuple(b for b in formula.blocks if b.width and self._factors & {*b.term.factors})
        offsets = tuple(text for text in formula.offsets if text in self._factors)
        needed = {*offsets, *(text for block in blocks for text in block.term.factors)}
        factors = {text: factor for text, factor in formula.factors.items() if text in needed}
        return replace(
            formula,
            groups={block.term.name: formula.groups[block.term.name] for block in blocks},
            variables=tuple({v: 0 for f in factors.values() for v in f.expression.variables}),
            offset_sources={},
            factors=factors,
            blocks=blocks,
            offsets=offsets,
            unrepeatable=tuple(text for text in formula.unrepeatable if text in needed),
        )

    @cached_property
    def columns(self) -> list[int]:
        if self._encoder is None:
            return list(self.encoder.groups.get(self.name, ()))
        return [j for columns in self._encoder.groups.values() for j in columns]

    @cached_property
    def _observed(self) -> Any:
        data = self.data
        if self.name not in self.encoder.variables:
            return data.exposure if "exposure" in self._options else offset_parts(data)["offset"]
        if self._encoder is None:
            return data.X[:, self.columns[0]]
        return self._table[self.name].array

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.data.columns(self._encoder.variables)

    def _at(self, values: Any) -> tuple[Any, np.ndarray]:
        """The variable's columns and its part of the offset, if it had these values."""
        n, offset = len(self.data.y), None
        if self._factors:
            table = self._table.assign(**{self.name: values})
            X, offset, _ = self._encoder.encode(table, compact=True)
        else:
            X = np.broadcast_to(np.reshape(values, (-1, 1)), (n, len(self.columns))).astype(float)
        options = (_IN_OFFSET[option](np.asarray(values, float)) for option in self._options)
        return X, sum(options, np.zeros(n) if offset is None else offset)

    @cached_property
    def _as_fitted(self) -> tuple[Any, np.ndarray]:
        return self._at(self._observed)

    def change_to(self, value: Any) -> _Columns:
        """The change from setting the variable to `value` in every row."""
        least = 0 if "exposure" in self._options else -np.inf
        is_number = isinstance(value, Real | np.bool_) and least < float(value) < np.inf
        needs_number = self._options or self._encoder is None
        if np.ndim(value) or pd.isna(value) or (needs_number and not is_number):
            raise InputError(f"{show(value)} is not a value that `{self.name}` can be set to.")
        values, dtype = value, self._observed.dtype
        if isinstance(dtype, pd.CategoricalDtype) and value in dtype.categories:
            code = dtype.categories.get_loc(value)
            values = pd.Categorical.from_codes(np.full(len(self._observed), code), dtype=dtype)
        as_fitted, own_offset = self._as_fitted
        try:
            X, offset = self._at(values)
        except InputError:
            if not self._levels:
                raise
            raise InputError(
                f"`{self.name}` set to {show(value)} gives a level that was not seen in fitting. "
                f"The levels are {show_some(self._levels)}."
            ) from None
        return [(self.columns, X - as_fitted)], offset - own_offset

    def derivative(self) -> _Columns:
        """The change for each unit of the variable."""
        if self._levels:
            raise InputError(
                f"`{self.name}` enters the model as a factor, so it has no slope. Use "
                f"`contrast({self.name!r}, reference, level)`."
            )
        designs: list[Any]
        if not self._factors:
            n = len(self.data.y)
            designs, offset = [(self.columns, np.ones((n, len(self.columns))))], np.zeros(n)
        else:
            from glmjax.inference.tangents import tangents  # formulaic is slow to import

            self._encoder.encode(self._table[:1])  # which refuses a factor that mixes the rows
            designs, offset = tangents(self._encoder, self._table, self.name)
        for option in self._options:
            offset += _IN_OFFSET[option](Dual.seed(np.asarray(self._observed, float))).tangent
        return designs, offset
