"""One name or Python expression in a formula, ready to run."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, as_series, first_non_number, is_numeric, quoted, show
from glmjax.data.formula import tracing
from glmjax.data.formula.learning import LEARNERS, OutOfRange, Sample, Unsuited
from glmjax.data.formula.smooths import SMOOTHS
from glmjax.data.formula.transforms import TRANSFORMS, widen
from glmjax.data.ledger import Ledger
from glmjax.errors import InputError

FACTORS = ("C", "factor")

# A `learning.Fitted` that is first told which call asks.
Teacher = Callable[[str, Any, Callable[[Sample], Sample]], Sample]

_STAND_INS = {
    **dict.fromkeys([*LEARNERS, *FACTORS, "I", "offset", "_countable", "_widen"], tracing.by_table),
    **dict.fromkeys(["cbind", "exp10", "log", *SMOOTHS], tracing.rowwise),
}


class NotYetLearnt(Exception):
    """A teacher's way to stop an evaluation."""


def counting(counts: np.ndarray | None) -> Teacher:
    """Teaches from the rows at hand, each of which stands for `counts` rows."""
    return lambda _, x, __: Sample.of(x, counts)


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

    @property
    def spelt(self) -> str:
        """As the caller would write it inside another expression."""
        return self.text if self.code else quoted(self.text)

    @cached_property
    def reach(self) -> tracing.Reach:
        if self.code is None:
            return tracing.Reach.OWN_ROW
        if self.learns_by_itself:
            return tracing.Reach.UNKNOWN
        columns = {alias: tracing.StandIn() for alias in self.aliases}
        names = {**TRANSFORMS, **_STAND_INS, **self.constants, **columns}
        return tracing.reach(partial(eval, self.code, names))

    @property
    def learns_by_itself(self) -> bool:
        """Whether it calls a stateful transform of the caller's, which heeds no teacher."""
        return self._program[1]

    @cached_property
    def _program(self) -> tuple[ast.Expression, bool]:
        """The code, in which each stateful transform is given its state, and the above."""
        tree, names = ast.parse(self.code or "None", mode="eval"), {**TRANSFORMS, **self.constants}
        calls = [
            (node, ast.unparse(node), function)
            for node in ast.walk(tree)
            if isinstance(node, ast.Call)
            and hasattr(function := look_up(node.func, names), "__is_stateful_transform__")
        ]
        for node, call, _ in calls:
            node.keywords.append(
                ast.keyword(None, ast.parse(f"_memory({call!r})", mode="eval").body)
            )
        foreign = any(function not in (LEARNERS | SMOOTHS).values() for *_, function in calls)
        return ast.fix_missing_locations(tree), foreign

    def evaluate(
        self, columns: Mapping[str, Column], rows: Ledger, teacher: Teacher | None = None
    ) -> Any:
        """The value on `columns`, which hold the rows that are still in."""
        if self.code is None:
            return columns[self.text]

        def memory(call: str) -> dict[str, Any]:
            fitted = partial(teacher or counting(None), call)
            return {"_state": self.state.setdefault(call, {}), "_context": fitted}

        inputs = {alias: self._series(columns[name]) for alias, name in self.aliases.items()}
        try:
            with np.errstate(all="ignore"):
                names = {**TRANSFORMS, **self.constants, **inputs, "_memory": memory}
                return eval(compile(self._program[0], "<formula>", "eval"), names)
        except NotYetLearnt:
            raise
        except OutOfRange as error:
            where = f"`{self.text}` meets {error.value} in row {rows.label(error.row)}"
            raise InputError(f"{where}, {error.reason}") from None
        except Unsuited as error:
            raise InputError(f"`{self.text}` {error}") from None
        except Exception as error:
            raise InputError(
                f"`{self.text}` could not be evaluated ({type(error).__name__}: {error})."
                f"{self._text_hint(columns, rows)}"
            ) from error

    def _series(self, column: Column) -> pd.Series:
        """Numbers become float64, so that powers cannot overflow, unless they are to be levels."""
        if column.dtype.kind in "iuf":
            column = widen(column, whole=self.function in FACTORS)
        if isinstance(column, np.ndarray):
            column = column.view()
            column.flags.writeable = False  # `np.log(x, z)` would overwrite the caller's z
        return as_series(column)

    def _text_hint(self, columns: Mapping[str, Column], rows: Ledger) -> str:
        for name in self.variables:
            if not is_numeric(columns[name]) and self.function not in FACTORS:
                row = first_non_number(columns[name])
                value = f"{show(columns[name][row])} in row {rows.label(row)}"
                return f" `{name}` is not numeric (it has {value}): convert it if it should be."
        return ""


def look_up(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """What a name such as `np.exp` refers to, or None."""
    match node:
        case ast.Name(name):
            return names.get(name)
        case ast.Attribute(owner, name):
            return getattr(look_up(owner, names), name, None)
    return None
