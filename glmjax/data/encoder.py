"""What a fit remembers in order to turn new data into a design."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.split import Split
from glmjax.data.tables import column_names, is_table
from glmjax.errors import InputError


class Encoded(NamedTuple):
    """New data as a design: one row out for each row in, all NaN where a value is missing."""

    X: np.ndarray
    offset: np.ndarray | None
    index: pd.Index


class Smooth(NamedTuple):
    """Coefficients that are penalised together. A term that is `by` a factor has one a level."""

    name: str
    term: str
    columns: np.ndarray
    roughness: np.ndarray  # of those, under each of its penalties
    axes: Mapping[str, np.ndarray] = {}  # its variables' fitted ranges, unless it is of levels
    variables: tuple[str, ...] = ()  # the columns that those are made from
    state: Any = None  # of its transform
    functions: Any = None  # which of that transform's columns it has


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Turns new data into a design, as in fitting. It holds no training rows."""

    formula: str | None
    terms: tuple[str, ...]  # the design's column names
    groups: Mapping[str, tuple[int, ...]]  # formula term -> its columns
    variables: tuple[str, ...]  # the data columns that the right-hand side uses
    levels: Mapping[str, tuple[Any, ...]]  # factor -> its levels, the reference first
    offset_sources: Mapping[str, str | None]  # "offset", "exposure" -> column; None for an array

    @property
    def columns(self) -> tuple[slice | None, ...]:
        """Of the design, for each formula. None is a constant."""
        return (slice(None),)

    @property
    def smooths(self) -> tuple[Smooth, ...]:
        return ()

    @cached_property
    def parametric(self) -> np.ndarray:
        """Which coefficients belong to no smooth. A result shows only these."""
        mask = np.ones(len(self.terms), bool)
        for smooth in self.smooths:
            mask[smooth.columns] = False
        return mask

    @cached_property
    def shown(self) -> tuple[str, ...]:
        return tuple(compress(self.terms, self.parametric))

    def dropped_columns(self, dropped: np.ndarray) -> np.ndarray:
        """The design's columns that leave with these coefficients."""
        return dropped

    def encode(
        self, new: Any, *, offset: Any = None, exposure: Any = None, compact: bool = False
    ) -> Encoded:
        """The design and total offset of `new`.

        An offset or exposure that was named as a column in fitting is read from `new`, unless
        it is given here. One that was an array must be given here. With `compact`, a design
        that is mostly zeros comes as a `Split`.
        """
        options = Options(
            offset=self._source("offset", offset, new),
            exposure=self._source("exposure", exposure, new),
        )
        X, total, rows = self._encode_complete(new, options, compact)
        return Encoded(
            _spread(X, rows), None if total is None else _spread(total, rows), rows.index
        )

    def with_column(self, name: str) -> Self:
        """This encoder with one more term, which is a numeric column as it stands."""
        return replace(
            self,
            formula=self.formula and f"{self.formula} + {name}",
            terms=(*self.terms, name),
            groups={**self.groups, name: (len(self.terms),)},
            variables=(*self.variables, name),
        )

    @abstractmethod
    def _encode_complete(
        self, new: Any, options: Options, compact: bool
    ) -> tuple[np.ndarray, np.ndarray | None, Ledger]:
        """The design and total offset of the rows with no missing value, and which those are."""

    def _source(self, key: str, given: Any, new: Any) -> Any:
        if key not in self.offset_sources:
            if given is not None:
                raise InputError(f"The model was fitted without `{key}=`, so leave it out here.")
            return None
        if given is not None:
            return given
        column = self.offset_sources[key]
        if column is None:
            raise InputError(
                f"The model's {key} was given as an array. Pass `{key}=` for the new rows too."
            )
        if not is_table(new) or column not in column_names(new):
            raise InputError(
                f"The model's {key} is the column `{column}`, which the new data lacks. "
                f"Add the column, or pass `{key}=`."
            )
        return column


def _spread(values: Any, rows: Ledger) -> Any:
    """Put rows back in their places, with NaN for those that were dropped."""
    if rows.kept is None:
        return values
    if isinstance(values, Split):
        return values.spread(rows.kept, rows.n_input)
    spread = np.full((rows.n_input, *values.shape[1:]), np.nan)
    spread[rows.kept] = values
    return spread
