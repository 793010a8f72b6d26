"""What an expression in a saved formula may use. It is checked before anything runs."""

import ast
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.formula.expressions import Expression
from glmjax.data.formula.transforms import TRANSFORMS

_NUMPY = """
    array asarray clip column_stack digitize e float32 float64 inf int32 int64 interp isclose isin
    nan nan_to_num pi polyval round select sinc where
"""
_UFUNCS = [name for name, member in vars(np).items() if isinstance(member, np.ufunc)]

MODULES: dict[ModuleType, frozenset[str]] = {
    np: frozenset([*_NUMPY.split(), *_UFUNCS]),
    pd: frozenset(["Timedelta", "Timestamp", "cut", "isna", "notna", "to_datetime", "to_numeric"]),
}

_BUILTINS = frozenset(["abs", "bool", "float", "int", "list", "pow", "range", "round", "str"])
_METHODS = """
    abs astype between clip fillna isin isna map mask notna pow replace round to_numpy values where
    str contains endswith len lower slice startswith strip upper
    dt date day day_name dayofweek dayofyear days hour minute month month_name quarter
    total_seconds weekday year
    SAS custom diff helmert poly sum treatment
"""
_ATTRIBUTES = frozenset(_METHODS.split())  # the last row is of `contr`
_SYNTAX = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


class Forbidden(Exception):
    """An expression uses more than is allowed. The message is the part at fault."""


def vet(expression: Expression) -> None:
    """Raise `Forbidden` unless the expression has only columns, data and allowed functions."""
    if expression.code is None:
        return
    tree = ast.parse(expression.code, mode="eval")
    # formulaic rewrites backticks before it parses, and would run other code than is checked here.
    if "`" in expression.code:
        raise Forbidden("a backtick inside text")
    if any(name.startswith("__") for name in (*expression.constants, *expression.aliases)):
        raise Forbidden("a name that starts with two underscores")
    names = {**TRANSFORMS, **expression.constants, **dict.fromkeys(expression.aliases)}
    _check(tree.body, names)


def _check(node: ast.AST, names: Mapping[str, Any]) -> None:
    match node:
        case ast.Attribute(ast.Name(name), member) if isinstance(names.get(name), ModuleType):
            if member in MODULES.get(names[name], ()):
                return
            allowed = False
        case ast.Attribute(_, member):
            allowed = member in _ATTRIBUTES
        case ast.Name(name):
            allowed = (
                not isinstance(names[name], ModuleType) if name in names else name in _BUILTINS
            )
        case ast.Call(ast.Name(name)) if hasattr(names.get(name), "__is_stateful_transform__"):
            # formulaic pastes the text of such a call between quotes, and evaluates that.
            allowed = not {'"', "\\"} & set(ast.unparse(node))
        case ast.Call(function):
            allowed = isinstance(function, ast.Attribute | ast.Name)
        case ast.keyword(name):
            allowed = name is not None and not name.startswith("_")
        case _:
            allowed = isinstance(node, _SYNTAX)
    if not allowed:
        raise Forbidden(f".{node.attr}" if isinstance(node, ast.Attribute) else ast.unparse(node))
    for child in ast.iter_child_nodes(node):
        _check(child, names)
