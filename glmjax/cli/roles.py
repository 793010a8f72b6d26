"""What a formula expects of each column, which decides how its text is read."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum

from glmjax.data.formula.expressions import Expression


class Role(IntEnum):
    """If a column has several, the last applies."""

    ANY = 0  # numbers or labels, and refused if it is in doubt
    LABELS = 1  # numbers if they all are, and otherwise labels
    TEXT = 2  # as written


def roles_in(expressions: Iterable[Expression]) -> dict[str, Role]:
    """For every column that the expressions use."""
    roles: dict[str, Role] = {}
    for expression in expressions:
        as_text = {expression.aliases.get(alias) for alias in _used_as_text(expression)}
        usual = Role.LABELS if expression.code and factor_column(expression) else Role.ANY
        for name in expression.variables:
            roles[name] = max(roles.get(name, usual), Role.TEXT if name in as_text else usual)
    return roles


def with_roles(roles: Mapping[str, Role], names: Iterable[str], role: Role) -> dict[str, Role]:
    """`roles`, and `role` for those of `names` that have none."""
    return {**dict.fromkeys(names, role), **roles}


def factor_column(expression: Expression) -> str | None:
    """The column whose own values are the levels, as in `site` and `C(site)`."""
    if expression.code is None:
        return expression.text
    match ast.parse(expression.code, mode="eval").body:
        case ast.Call(ast.Name("C" | "factor"), [ast.Name(alias), *_]):
            return expression.aliases.get(alias)
    return None


def _used_as_text(expression: Expression) -> Iterator[str]:
    """The names in `code == "7"`, `code.isin(["7"])` and `code.str`."""
    for node in ast.walk(ast.parse(expression.code or "None", mode="eval")):
        match node:
            case ast.Attribute(ast.Name(alias), "str"):
                yield alias
            case ast.Compare(left, _, others) if any(map(_is_text, (left, *others))):
                yield from (part.id for part in (left, *others) if isinstance(part, ast.Name))
            case ast.Call(ast.Attribute(ast.Name(alias), "isin" | "map"), [keys]) if _is_text(keys):
                yield alias


def _is_text(node: ast.AST | None) -> bool:
    match node:
        case ast.Constant(str()):
            return True
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(items):
            return any(map(_is_text, items))
    return False
