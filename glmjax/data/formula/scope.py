"""What the names in a formula refer to: a column, else the caller's variable, else a transform."""

import ast
import builtins
import copy
from collections.abc import Mapping
from functools import cached_property
from types import FunctionType
from typing import Any

from formulaic.utils.code import sanitize_variable_names

from glmjax.data.columns import is_vector
from glmjax.data.formula.expressions import FACTORS, Expression, look_up
from glmjax.data.formula.smooths import SMOOTHS
from glmjax.data.formula.transforms import TRANSFORMS, is_arithmetic
from glmjax.data.tables import column_names, read_table, unknown_name
from glmjax.errors import InputError

_METHODS = ("add", "sub", "mul", "div", "pow")  # of a Series
_PUBLIC = sorted(name for name in TRANSFORMS if not name.startswith("_"))


class Scope:
    """A table and the caller's variables. A variable with a value for each row acts as a column."""

    def __init__(self, data: Any, context: Mapping[str, Any]) -> None:
        self._data, self.context = data, context
        self.columns = dict.fromkeys(column_names(data))

    @cached_property
    def _n_rows(self) -> int:
        return len(read_table(self._data, ())[1])

    def has_rows(self, name: str) -> bool:
        """Whether `name` has a value for each row."""
        if name in self.columns:
            return True
        return is_vector(self.context.get(name)) and len(self.context[name]) == self._n_rows

    def require_column(self, name: str) -> None:
        """Refuse a name that is neither a column nor one of the caller's vectors."""
        if name not in self.columns and not is_vector(self.context.get(name)):
            raise unknown_name(name, list(self.columns))

    def resolve(self, text: str, is_name: bool) -> Expression:
        """The expression `text`, tied to its columns and to copies of the caller's variables."""
        if is_name:
            self.require_column(text)
            return Expression(text, None, {text: text})
        resolver = _Resolver(text, self)
        body = resolver.visit(resolver.tree).body
        if not resolver.aliases:
            raise InputError(
                f"`{text}` uses no column of the data, whose rows it must follow. "
                "Put its values in a column, and use that column's name."
            )
        function = ast.unparse(body.func) if isinstance(body, ast.Call) else None
        _Widener({**TRANSFORMS, **resolver.constants}, function in FACTORS).visit(resolver.tree)
        return Expression(text, ast.unparse(body), resolver.aliases, function, resolver.constants)


class _Resolver(ast.NodeTransformer):
    """Gives columns names of their own, so that a column called `offset` hides no function."""

    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope = text, scope
        self.quoted: dict[str, str] = {}
        self.aliases: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        code = sanitize_variable_names(text, {}, self.quoted, template="_quoted_{}")
        self.tree = ast.parse(code, mode="eval")
        self.local = set(map(_bound_name, ast.walk(self.tree)))

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        raise InputError(
            f"In `{self.text}`, `^` is Python's exclusive or. For a power, write `**`, "
            "as in `I(x**2)`."
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name("Q"), args=[ast.Constant(str(name))]):
                self.scope.require_column(name)
                return self._column(name)
            case ast.Call(func=ast.Name(name)):
                self._function(name)
                if name in SMOOTHS.keys() - self.constants and node is not self.tree.body:
                    raise InputError(f"`{self.text}` holds a smooth, which must be a whole term.")
            case _:
                node.func = self.visit(node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        match node:  # these are settings, even if they happen to be as long as the data
            case ast.keyword("knots" | "levels", ast.Name(name)) if name in self.scope.context:
                self._capture(name)
                return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = ast.unparse(node)  # R's column names have dots, as in `log(Solar.R)`
        return self._column(name) if name in self.scope.columns else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self.quoted.get(node.id, node.id)
        if name in self.local:
            return node
        if self.scope.has_rows(name):
            return self._column(name)
        if name in self.scope.context:
            self._capture(name)
        elif name in SMOOTHS or not _is_built_in(name):
            raise unknown_name(name, list(self.scope.columns))
        return node

    def _column(self, name: str) -> ast.Name:
        known = {column: alias for alias, column in self.aliases.items()}
        alias = known.get(name, f"_column{len(known)}")
        self.aliases[alias] = name
        return ast.Name(alias, ast.Load())

    def _function(self, name: str) -> None:
        if callable(self.scope.context.get(name)):
            self._capture(name)
        elif not _is_built_in(name):
            raise InputError(
                f"`{name}` in `{self.text}` is not a known function. Define it before fitting, "
                f"or use NumPy's, as in `np.sin(x)`. Built in: {', '.join(_PUBLIC)}."
            )

    def _capture(self, name: str) -> None:
        value = self.scope.context[name]
        if name not in TRANSFORMS or value is not TRANSFORMS[name]:
            self.constants[name] = _snapshot(value)


class _Widener(ast.NodeVisitor):
    """Makes arithmetic that of numbers. To NumPy, True + True is True, and exp(True) a float16."""

    def __init__(self, names: Mapping[str, Any], whole: bool) -> None:
        self.names, self.whole = names, whole

    def visit_BinOp(self, node: ast.BinOp) -> None:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr):
            node.left, node.right = self._widened(node.left), self._widened(node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> None:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = self._widened(node.operand)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        function = look_up(node.func, self.names)
        if is_arithmetic(function):
            node.args = [self._widened(argument) for argument in node.args]
        elif isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS and not function:
            node.func.value = self._widened(node.func.value)
        elif isinstance(function, FunctionType) and function not in TRANSFORMS.values():
            node.args = [self._countable(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = self._countable(keyword.value)

    def _countable(self, node: ast.expr) -> ast.expr:
        is_column = isinstance(node, ast.Name) and node.id.startswith("_column")
        return ast.Call(ast.Name("_countable"), [node], []) if is_column else node

    def _widened(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant | ast.Starred):
            return node
        return ast.Call(ast.Name("_widen"), [node, ast.Constant(True)][: 1 + self.whole], [])


def _is_built_in(name: str) -> bool:
    return name in TRANSFORMS or hasattr(builtins, name)


def _bound_name(node: ast.AST) -> str | None:
    """The name that `node` defines, in a lambda or a comprehension."""
    match node:
        case ast.arg(name) | ast.Name(name, ast.Store()):
            return name
    return None


def _snapshot(value: Any) -> Any:
    """A copy that the caller cannot change. Functions and modules are kept as they are."""
    try:
        return value if callable(value) else copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value
