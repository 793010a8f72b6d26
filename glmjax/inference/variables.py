"""How the design and the offset change when one variable of the data does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import Encoder
from glmjax.data.columns import show, show_some
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import terms
from glmjax.inference.duals import Dual
from glmjax.inference.population import offset_parts
from glmjax.inference.remedies import for_separation
from glmjax.inference.words import listing

_IN_OFFSET: dict[str, Callable[[Any], Any]] = {"offset": np.positive, "exposure": np.log}


def variables_of(encoder: Encoder) -> list[str]:
    """The columns that a model's predictions depend on."""
    return list(dict.fromkeys([*encoder.variables, *filter(None, encoder.offset_sources.values())]))


def require_variable(encoder: Encoder, name: str) -> None:
    if name not in (variables := variables_of(encoder)):
        raise InputError(
            f"`{name}` is not a variable of the model. Name the data's column, without any "
            f"transform: the model has {listing(variables or ['none'], 12)}."
        )


@dataclass(frozen=True)
class Variable:
    """A variable of the model. Only the columns that it enters are ever built again.

    Its changes have a column for each of those, and a last one for the offset.
    """

    estimate: Estimate
    name: str

    def __post_init__(self) -> None:
        require_variable(self.estimate.data.encoder, self.name)
        if not (self.columns or self._options or self._encoder.offsets):
            raise InputError(f"`{self.name}` has no coefficient, so the model gives it no effect.")
        if self.estimate.diverging[self.columns].any():
            raise InputError(
                f"Separation leaves a coefficient of `{self.name}` without a finite estimate, so "
                f"its effect has no standard error: {for_separation(self.estimate.model)}."
            )

    @property
    def _options(self) -> list[str]:
        """Those of `offset=` and `exposure=` that name the variable."""
        sources = self.estimate.data.encoder.offset_sources
        return [option for option, column in sources.items() if column == self.name]

    @cached_property
    def _factors(self) -> set[str]:
        """The formula's factors and offsets that use the variable."""
        formula = terms.formula_of(self.estimate.data.encoder)
        factors = formula.factors if formula else {}
        return {
            text for text, factor in factors.items() if self.name in factor.expression.variables
        }

    @property
    def _levels(self) -> tuple[Any, ...]:
        """Of the first categorical factor that uses the variable, if one does."""
        levels = self.estimate.data.encoder.levels
        return next((levels[text] for text in levels if text in self._factors), ())

    @cached_property
    def _encoder(self) -> Any:
        """The fit's encoder, cut down to the variable's part; None for a matrix."""
        if (formula := terms.formula_of(self.estimate.data.encoder)) is None:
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
            return list(self.estimate.data.encoder.groups.get(self.name, ()))
        return [j for columns in self._encoder.groups.values() for j in columns]

    @cached_property
    def _observed(self) -> Any:
        data = self.estimate.data
        if self.name in data.encoder.variables:
            return data.X[:, self.columns[0]] if data.frame is None else data.frame[self.name].array
        return data.exposure if "exposure" in self._options else offset_parts(data)["offset"]

    @property
    def _table(self) -> pd.DataFrame:
        frame: Any = self.estimate.data.frame
        return frame[list(self._encoder.variables)]

    def _at(self, values: Any) -> np.ndarray:
        """The variable's columns and its part of the offset, if it had these values."""
        parts = np.zeros((len(self.estimate.data.y), len(self.columns) + 1), order="F")
        if self._factors:
            parts[:, :-1], offset, _ = self._encoder.encode(
                self._table.assign(**{self.name: values})
            )
            parts[:, -1] = 0 if offset is None else offset
        elif self.columns:
            parts[:, 0] = values
        for option in self._options:
            parts[:, -1] += _IN_OFFSET[option](np.asarray(values, float))
        return parts

    @cached_property
    def _as_fitted(self) -> np.ndarray:
        return self._at(self._observed)

    def change_to(self, value: Any) -> np.ndarray:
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
        as_fitted = self._as_fitted
        try:
            change = self._at(values) - as_fitted
        except InputError:
            if not self._levels:
                raise
            raise InputError(
                f"`{self.name}` set to {show(value)} gives a level that was not seen in fitting. "
                f"The levels are {show_some(self._levels)}."
            ) from None
        return self._estimable(change, f"at {show(value)}")

    def derivative(self) -> np.ndarray:
        """The change for each unit of the variable."""
        if self._levels:
            raise InputError(
                f"`{self.name}` enters the model as a factor, so it has no slope. Use "
                f"`contrast({self.name!r}, reference, level)`."
            )
        if not self._factors:
            slopes = np.zeros((len(self._observed), len(self.columns) + 1), order="F")
            slopes[:, :-1] = 1
        else:
            from glmjax.inference.tangents import tangents  # formulaic is slow to import

            self._encoder.encode(self._table[:1])  # which refuses a factor that mixes the rows
            slopes = tangents(self._encoder, self._table, self.name)
        for option in self._options:
            slopes[:, -1] += _IN_OFFSET[option](
                Dual.seed(np.asarray(self._observed, float))
            ).tangent
        return self._estimable(slopes, "alone")

    def _estimable(self, change: np.ndarray, how: str) -> np.ndarray:
        estimate = self.estimate
        if estimate.aliased.any() and self.columns:
            sizes = estimate.column_sizes
            null, scaled = terms.aliases(estimate, sizes), change[:, :-1] / sizes[self.columns]
            lost = abs(scaled @ null[self.columns]).max(axis=0) > 1e-7 * abs(scaled).max()
            if lost.any():
                names = np.array(estimate.data.encoder.terms)[estimate.aliased][lost].tolist()
                raise InputError(
                    f"The data do not determine the effect of `{self.name}` {how}, because of the "
                    f"aliasing of {listing(names)}. Drop or merge the terms that overlap."
                )
        return change
