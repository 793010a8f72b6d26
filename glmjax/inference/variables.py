"""How the design and the offset change when one variable of the data does."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import Encoder
from glmjax.data.columns import show, show_some
from glmjax.errors import InputError
from glmjax.host.estimate import Estimate
from glmjax.inference import terms
from glmjax.inference.words import listing, rows_named


def require_variable(encoder: Encoder, name: str) -> None:
    if name not in encoder.variables:
        raise InputError(
            f"`{name}` is not a variable of the model. Name the data's column, without any "
            f"transform: the model has {listing(encoder.variables or ['none'], 12)}."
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
        if not self.columns:
            raise InputError(f"`{self.name}` has no coefficient, so the model gives it no effect.")
        if self.estimate.diverging[self.columns].any():
            raise InputError(
                f"Separation leaves a coefficient of `{self.name}` without a finite estimate, so "
                'its effect has no standard error. Fit with method="firth".'
            )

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
            offset_sources={k: v for k, v in formula.offset_sources.items() if v == self.name},
            factors=factors,
            blocks=blocks,
            offsets=offsets,
            unrepeatable=tuple(text for text in formula.unrepeatable if text in needed),
        )

    @cached_property
    def columns(self) -> list[int]:
        if self._encoder is None:
            return list(self.estimate.data.encoder.groups[self.name])
        return [j for columns in self._encoder.groups.values() for j in columns]

    @cached_property
    def _observed(self) -> Any:
        data = self.estimate.data
        return data.X[:, self.columns[0]] if data.frame is None else data.frame[self.name].array

    def _at(self, values: Any) -> np.ndarray:
        """The variable's columns and offset if it had these values."""
        frame = self.estimate.data.frame
        parts = np.zeros((len(self.estimate.data.y), len(self.columns) + 1), order="F")
        if frame is None:
            parts[:, 0] = values
            return parts
        table = frame[list(self._encoder.variables)].assign(**{self.name: values})
        parts[:, :-1], offset, _ = self._encoder.encode(table)
        if offset is not None:
            parts[:, -1] = offset
        return parts

    @cached_property
    def _as_fitted(self) -> np.ndarray:
        return self._at(self._observed)

    def change_to(self, value: Any) -> np.ndarray:
        """The change from setting the variable to `value` in every row."""
        text = isinstance(value, str) and self._encoder is None
        if np.ndim(value) or pd.isna(value) or text:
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
        """The change for each unit of the variable, from a cubic through four nearby values."""
        if self._levels:
            raise InputError(
                f"`{self.name}` enters the model as a factor, so it has no slope. Use "
                f"`contrast({self.name!r}, reference, level)`."
            )
        encoder = self._encoder
        if encoder is None or (self._factors == {self.name} and not encoder.offset_sources):
            return self._estimable(self._at(1.0) - self._at(0.0), "alone")
        x = np.asarray(self._observed, float)[:, None]
        nodes = a, b, c, d = _stencil(x)
        points = pairwise((node, self._at(node[:, 0])) for node in nodes)
        chords = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in points]
        self._require_smooth(*chords)
        early, late = (chords[1] - chords[0]) / (c - a), (chords[2] - chords[1]) / (d - b)
        u, v, w = x - a, x - b, x - c
        slope = chords[0] + early * (u + v) + (late - early) * ((u * v + (u + v) * w) / (d - a))
        return self._estimable(slope, "alone")

    def _require_smooth(self, before: np.ndarray, at: np.ndarray, after: np.ndarray) -> None:
        """Refuse a row whose three slopes disagree, and far exceed those of the rows that agree."""
        steepest = np.maximum(np.maximum(abs(before), abs(at)), abs(after))
        rough = abs(before - 2 * at + after) > 0.01 * steepest
        jumps = (rough & (steepest > 4 * (steepest * ~rough).max(axis=0))).any(axis=1)
        if jumps.any():
            raise InputError(
                f"The model jumps or is vertical in `{self.name}` at "
                f"{rows_named(self.estimate.data.index[jumps])}, so it has no slope there. Use "
                "`contrast` between two values."
            )

    def _estimable(self, change: np.ndarray, how: str) -> np.ndarray:
        estimate = self.estimate
        if estimate.aliased.any():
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


def _stencil(x: np.ndarray) -> list[np.ndarray]:
    """Four values around each of `x` and within its range, where every transform is defined.

    They close in toward zero, as a logarithm needs, unless `x` takes both signs.
    """
    low, high = x.min(), x.max()
    if low == high:
        return [x + k * 1e-3 * (abs(low) or 1) for k in range(4)]
    spread = min(x.std(), (high - low) / 4)
    least = spread / 10 if low < 0 < high else min(abs(x[x != 0]).min(), spread)
    step = 1e-3 * np.clip(abs(x), least, spread)
    first = np.clip(x - 1.5 * step, low, high - 3 * step)
    return [np.minimum(first + k * step, high) for k in range(4)]
