"""How the design and the offset change when some variables of the data do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data import Dataset, Encoder
from glmjax.data.columns import show, show_some
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.inference import terms
from glmjax.inference.duals import Dual
from glmjax.inference.population import offset_parts
from glmjax.inference.words import listing

if TYPE_CHECKING:  # formulaic is slow to import
    from glmjax.inference.substitution import Substitution

IN_OFFSET: dict[str, Callable[[Any], Any]] = {"offset": np.positive, "exposure": np.log}

Setting = Mapping[str, Any]  # a value for each of some variables


def variables_of(encoder: Encoder) -> list[str]:
    """The columns that a model's predictions depend on."""
    return list(dict.fromkeys([*encoder.variables, *filter(None, encoder.offset_sources.values())]))


def require_variable(encoder: Encoder, name: str) -> None:
    if name not in (variables := variables_of(encoder)):
        raise InputError(
            f"`{name}` is not a variable of the model. Name the data's column, without any "
            f"transform: the model has {listing(variables or ['none'], 12)}."
        )


def option_values(data: Dataset, option: str) -> Any:
    """Of `offset=` or `exposure=`, in the rows used."""
    return data.exposure if option == "exposure" else offset_parts(data)["offset"]


def observed(data: Dataset, name: str) -> pd.Series:
    """A variable, in the rows used."""
    encoder = data.encoder
    if name not in encoder.variables:
        option = "exposure" if encoder.offset_sources.get("exposure") == name else "offset"
        return pd.Series(option_values(data, option), copy=False)
    if encoder.formula is None:
        return pd.Series(data.X[:, encoder.variables.index(name)], copy=False)
    return (data.columns([name]) if data.frame is None else data.frame)[name]


def table_of(data: Dataset, settings: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Columns of values that variables can be set to, with the types that they were fitted in."""
    sources, columns = data.encoder.offset_sources, {}
    for name, values in settings.items():
        least = 0 if sources.get("exposure") == name else -np.inf
        needs_number = name in sources.values() or data.encoder.formula is None
        for value in values:
            is_number = isinstance(value, Real | np.bool_) and least < float(value) < np.inf
            if np.ndim(value) or pd.isna(value) or (needs_number and not is_number):
                raise InputError(f"{show(value)} is not a value that `{name}` can be set to.")
        dtype = None if needs_number else observed(data, name).dtype
        known = isinstance(dtype, pd.CategoricalDtype) and {*values} <= {*dtype.categories}
        columns[name] = pd.Categorical(values, dtype=dtype) if known else values
        _require_levels(data.encoder, name, values)
    return pd.DataFrame(columns)


def _require_levels(encoder: Encoder, name: str, values: Sequence[Any]) -> None:
    levels = terms.levels_of(encoder, name)
    if levels and (unseen := [value for value in values if value not in levels]):
        raise InputError(
            f"`{name}` set to {show(unseen[0])} gives a level that was not seen in fitting. "
            f"The levels are {show_some(levels)}."
        )


class Piece(NamedTuple):
    """Some columns of a predictor, each a multiple of one column of a design."""

    predictor: int
    slots: np.ndarray  # of their coefficients
    design: Dense | None  # None for a column of ones
    sources: np.ndarray
    multiples: Any = 1.0

    def times(self, coef: np.ndarray) -> Any:
        own = np.bincount(self.sources, self.multiples * coef[self.slots])
        return own[0] if self.design is None else self.design.times(own)


class Change(NamedTuple):
    """What is added to some rows' designs and offset."""

    pieces: list[Piece]
    offset: Any

    def shifts(self, coef: np.ndarray, count: int) -> list[Any]:
        """Of each of `count` predictors: a number, or one for each row."""
        shifts = [self.offset] + [0.0] * (count - 1)
        for piece in self.pieces:
            shifts[piece.predictor] = shifts[piece.predictor] + piece.times(coef)
        return shifts


@dataclass(frozen=True)
class Variables:
    """Some variables of a model. Only the columns that they enter are ever built again."""

    data: Dataset
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        for name in self.names:
            require_variable(self.data.encoder, name)
        has_offset = self._options or any(own.formula.offsets for own in self._formulas.values())
        if not (self.entered.any() or has_offset):
            raise InputError(
                f"`{self.names[0]}` has no coefficient, so the model gives it no effect."
            )

    @cached_property
    def _options(self) -> dict[str, str]:
        """Those of `offset=` and `exposure=` that name one of the variables."""
        sources = self.data.encoder.offset_sources.items()
        return {option: name for option, name in sources if name and name in self.names}

    @cached_property
    def _formulas(self) -> "dict[Encoder, Substitution]":
        if not (formulas := terms.formulas_of(self.data.encoder)):
            return {}
        from glmjax.inference.substitution import Substitution

        used = (own for own in formulas if {*self.names} & {*own.variables})
        return {own: Substitution.of(own, self.data, self.names) for own in used}

    def _placed(self, pieces: Mapping[Encoder, Sequence[Piece]]) -> list[Piece]:
        """From each formula's, whose slots are its own columns."""
        return [
            piece._replace(predictor=predictor, slots=piece.slots + slots.stop - len(own.terms))
            for predictor, (_, own, slots) in enumerate(terms.parts_of(self.data.encoder))
            if own
            for piece in pieces.get(own, ())
        ]

    def _in_matrix(self, values: Setting) -> dict[Encoder, list[Piece]]:
        """Without a formula, a variable is a column."""
        main = getattr(self.data.encoder, "main", self.data.encoder)
        names = [name for name in self.names if main.formula is None and name in main.groups]
        only = np.zeros(1, int)
        return {main: [Piece(0, np.array(main.groups[v]), None, only, values[v]) for v in names]}

    @cached_property
    def entered(self) -> np.ndarray:
        """A mask of the coefficients whose columns depend on the variables."""
        pieces = self._in_matrix(dict.fromkeys(self.names, 1.0))
        for encoder, own in self._formulas.items():
            pieces[encoder] = [Piece(0, own.columns, None, own.columns)]
        mask = np.zeros(len(self.data.encoder.terms), bool)
        for piece in self._placed(pieces):
            mask[piece.slots] = True
        return mask

    @cached_property
    def offset(self) -> Any:
        """Their part of it, as fitted."""
        given = {name: observed(self.data, name).to_numpy(float) for name in self._options.values()}
        return self._in_options(given) + sum(own.offset for own in self._formulas.values())

    def _in_options(self, values: Setting) -> Any:
        return sum(IN_OFFSET[option](1.0 * values[name]) for option, name in self._options.items())

    def set_to(self, settings: Sequence[Setting]) -> Iterator[Change]:
        """For each, what takes the place of the `entered` columns and of their `offset`."""
        table = table_of(self.data, {name: [own[name] for own in settings] for name in self.names})
        by_formula = {encoder: own.at(table) for encoder, own in self._formulas.items()}
        for setting in settings:
            changes = {encoder: next(own) for encoder, own in by_formula.items()}
            yield self._joined(changes, setting, self._in_options(setting))

    def derivative(self) -> Change:
        """The change for each unit of the one variable."""
        (name,) = self.names
        changes = {encoder: own.derivative() for encoder, own in self._formulas.items()}
        seeds = (Dual.seed(observed(self.data, name).to_numpy(float)) for _ in self._options)
        rates = (
            IN_OFFSET[option](x).tangent for option, x in zip(self._options, seeds, strict=True)
        )
        return self._joined(changes, {name: 1.0}, sum(rates))

    def _joined(self, changes: Mapping[Encoder, Change], values: Setting, offset: Any) -> Change:
        pieces = self._in_matrix(values) | {key: own.pieces for key, own in changes.items()}
        return Change(self._placed(pieces), sum((own.offset for own in changes.values()), offset))
