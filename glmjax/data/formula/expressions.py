"""One name or Python expression in a formula: what it refers to, and its value."""

import ast
import builtins
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from glmjax.data.columns import Column, first_non_number, is_numeric, show
from glmjax.data.formula.transforms import TRANSFORMS, OutOfRange
from glmjax.data.rows import Rows
from glmjax.data.tables import unknown_name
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
        return pd.Series(column, dtype=object if column.dtype == object else None, copy=False)

    def _text_hint(self, columns: Mapping[str, Column], rows: Rows) -> str:
        for name in self.variables:
            if not is_numeric(columns[name]) and self.function not in ("C", "factor"):
                row = first_non_number(columns[name])
                value = f"{show(columns[name][row])} in row {rows.label(row)}"
                return f" `{name}` is not numeric (it has {value}): convert it if it should be."
        return ""


def resolve(
    text: str, is_name: bool, columns: Sequence[str], context: Mapping[str, Any]
) -> Expression:
    """Tie each name in `text` to a column, else to the caller's variable, else to a transform."""
    if is_name:
        if text not in columns:
            raise unknown_name(text, columns)
        return Expression(text, None, {text: text})
    quoted: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(text, {}, quoted, template="_q_{}"), mode="eval")
    resolver = _Resolver(text, tree, quoted, columns, context)
    body = resolver.visit(tree).body
    if not resolver.aliases:
        raise InputError(
            f"`{text}` uses no column of the data, so it cannot follow the rows. "
            "Put its values in a column, and use that column's name."
        )
    function = ast.unparse(body.func) if isinstance(body, ast.Call) else None
    return Expression(text, ast.unparse(body), resolver.aliases, function, resolver.constants)


class _Resolver(ast.NodeTransformer):
    """Gives columns names of their own, so that a column called `offset` hides no function."""

    def __init__(
        self,
        text: str,
        tree: ast.AST,
        quoted: Mapping[str, str],
        columns: Sequence[str],
        context: Mapping[str, Any],
    ) -> None:
        self.text, self.quoted, self.columns, self.context = text, quoted, columns, context
        self.local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self.aliases: dict[str, str] = {}
        self.constants: dict[str, Any] = {}

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        raise InputError(
            f"In `{self.text}`, `^` is Python's exclusive or. For a power, write `**`, "
            "as in `I(x**2)`."
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name("Q"), args=[ast.Constant(str(name))]):
                return self._column(name)
            case ast.Call(func=ast.Name(name)):
                self._function(name)
            case _:
                node.func = self.visit(node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self.quoted.get(node.id, node.id)
        if name in self.local:
            return node
        if name in self.columns:
            return self._column(name)
        if name in self.context:
            self._capture(name)
        elif name not in TRANSFORMS and not hasattr(builtins, name):
            raise unknown_name(name, self.columns)
        return node

    def _column(self, name: str) -> ast.Name:
        if name not in self.columns:
            raise unknown_name(name, self.columns)
        known = {column: alias for alias, column in self.aliases.items()}
        alias = known.get(name, f"_column{len(known)}")
        self.aliases[alias] = name
        return ast.Name(alias, ast.Load())

    def _function(self, name: str) -> None:
        if name in self.context and callable(self.context[name]):
            self._capture(name)
        elif name not in TRANSFORMS and not hasattr(builtins, name):
            raise InputError(
                f"`{name}` in `{self.text}` is not a known function. Define it before fitting, "
                f"or use NumPy's, as in `np.sin(x)`. Built in: {', '.join(sorted(TRANSFORMS))}."
            )

    def _capture(self, name: str) -> None:
        value = self.context[name]
        if name not in TRANSFORMS or value is not TRANSFORMS[name]:
            self.constants[name] = _snapshot(value)


def _snapshot(value: Any) -> Any:
    """A copy that the caller cannot change. Functions and modules are kept as they are."""
    try:
        return value if callable(value) else copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value
