"""One name or Python expression in a formula, ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.stateful_transforms import stateful_eval

from glmjax.data.columns import Column, as_series, first_non_number, is_numeric, show
from glmjax.data.formula.transforms import TRANSFORMS, OutOfRange
from glmjax.data.rows import Rows
from glmjax.errors import InputError


@dataclass(frozen=True, eq=False)
class Expression:
    text: str  # as formulaic spells it
    code: str | None  # as Python runs it; None for a bare name
    aliases: Mapping[str, str]  # name in the code -> column
    function: str | None = None  # the outermost call
    constants: Mapping[str, Any] = field(default_factory=dict)  # the caller's, as at fitting
    state: dict[str, Any] = field(default_factory=dict)  # means, knots: set by the first evaluation

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that it uses."""
        return tuple(dict.fromkeys(self.aliases.values()))

    def evaluate(self, columns: Mapping[str, Column], rows: Rows) -> Any:
        """The value on `columns`, which hold the rows that are still in."""
        if self.code is None:
            return columns[self.text]
        inputs = {alias: self._series(columns[name]) for alias, name in self.aliases.items()}
        try:
            with np.errstate(all="ignore"):
                names = {**TRANSFORMS, **self.constants, **inputs}
                return stateful_eval(self.code, names, None, self.state, None)
        except OutOfRange as error:
            where = f"`{self.text}` meets {error.value} in row {rows.label(error.row)}"
            raise InputError(f"{where}, {error.reason}") from None
        except Exception as error:
            raise InputError(
                f"`{self.text}` could not be evaluated ({type(error).__name__}: {error})."
                f"{self._text_hint(columns, rows)}"
            ) from error

    def _series(self, column: Column) -> pd.Series:
        """Numbers become float64, so that powers cannot overflow, unless they are to be levels."""
        if column.dtype.kind in "iuf" and self.function not in ("C", "factor"):
            column = column.astype(np.float64, copy=False)
        if isinstance(column, np.ndarray):
            column = column.view()
            column.flags.writeable = False  # `np.log(x, z)` would overwrite the caller's z
        return as_series(column)

    def _text_hint(self, columns: Mapping[str, Column], rows: Rows) -> str:
        for name in self.variables:
            if not is_numeric(columns[name]) and self.function not in ("C", "factor"):
                row = first_non_number(columns[name])
                value = f"{show(columns[name][row])} in row {rows.label(row)}"
                return f" `{name}` is not numeric (it has {value}): convert it if it should be."
        return ""
