"""A formula's text, as a response, terms and offsets."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Token

from glmjax.data.columns import quoted
from glmjax.data.formula.bars import Bar, split_bars
from glmjax.data.formula.expressions import Expression
from glmjax.data.formula.penalised import factors_of, is_smooth
from glmjax.data.formula.scope import Scope
from glmjax.errors import InputError

_PARSER = DefaultFormulaParser()


class Term(NamedTuple):
    """A product of factors. The intercept has none."""

    name: str
    factors: tuple[str, ...]
    scale: float
    smooth: bool = False


class Parsed(NamedTuple):
    response: Expression | None
    terms: tuple[Term, ...]
    factors: dict[str, Expression]
    offsets: tuple[Expression, ...]
    random: tuple[tuple[Bar, "Parsed"], ...] = ()

    @property
    def expressions(self) -> list[Expression]:
        found = [*filter(None, [self.response]), *self.factors.values(), *self.offsets]
        for bar, side in self.random:
            found += [*side.expressions, *(Expression(key, None, {key: key}) for key in bar.keys)]
        return found

    @property
    def not_predictors(self) -> list[str]:
        """The columns of the response and the offsets."""
        parts = [*filter(None, [self.response]), *self.offsets]
        return [name for part in parts for name in part.variables]


def parse(formula: str, scope: Scope, reserved: Collection[str]) -> Parsed:
    """Parse `formula`, in which `.` means the columns with no other role, here or `reserved`."""
    fixed, bars = split_bars(formula)
    for key in (keys := [key for bar in bars for key in bar.keys]):
        scope.require_column(key)
    try:
        response, products = _expand(fixed, scope, [*reserved, *keys])
    except (FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).split("\n")[0]
        raise InputError(
            f"The formula {formula!r} has a syntax error: {reason.rstrip('.')}. Write it like "
            "`y ~ x + log(z)`, with backticks around a name that has spaces or signs."
        ) from None
    terms: list[Term] = []
    factors: dict[str, Expression] = {}
    offsets: list[Expression] = []
    for product in sorted(products, key=lambda term: term.degree):
        literals = [f for f in product.factors if f.eval_method is Factor.EvalMethod.LITERAL]
        parts = {
            f.expr: scope.resolve(f.expr, f.eval_method is Factor.EvalMethod.LOOKUP)
            for f in product.factors
            if f not in literals
        }
        name = ":".join(f.expr for f in product.factors) if parts else "Intercept"
        if any(map(is_smooth, parts.values())):
            if len(product.factors) > 1:
                raise InputError(
                    f"`{name}` multiplies a smooth. For a curve at each level, write "
                    "`g + s(x, by=g)`, and for a surface `te(x, z)`."
                )
            parts = factors_of(name, scope)
            terms.append(Term(name, tuple(parts), 1, smooth=True))
            factors.update(parts)
        elif not any(part.function == "offset" for part in parts.values()):
            terms.append(Term(name, tuple(parts), math.prod(float(f.expr) for f in literals)))
            factors.update(parts)
        elif len(product.factors) == 1:
            offsets.extend(parts.values())
        else:
            raise InputError(f"`{name}` multiplies an offset. Add the offset as a term by itself.")
    terms.sort(key=lambda term: term.smooth)
    parsed = Parsed(response, tuple(terms), factors, tuple(offsets))
    taken = [*reserved, *keys, *parsed.not_predictors]
    return parsed._replace(random=tuple((bar, parse(bar.side, scope, taken)) for bar in bars))


def _expand(formula: str, scope: Scope, reserved: Collection[str]) -> tuple[Expression | None, Any]:
    """The response, and formulaic's terms for the right-hand side."""
    notes: dict[str, Any] = {}
    tokens = _PARSER.get_tokens_from_formula(formula, context=notes)
    tree = _PARSER.get_ast_from_tokens(tokens, context=notes)
    if not isinstance(tree, ASTNode) or tree.operator.symbol != "~":
        raise InputError(f"The formula {formula!r} needs a `~`, as in `y ~ x`.")
    *left, right = tree.args
    response = _response(left[0], scope) if left else None
    taken = {*reserved, *(response.variables if response else ())}
    for node in _walk(right):
        _refuse_traps(node, scope)
        if isinstance(node, Token) and node.token.startswith("offset("):
            taken.update(scope.resolve(node.token, node.kind is Token.Kind.NAME).variables)
    notes["__formulaic_variables_available__"] = [c for c in scope.columns if c not in taken]
    return response, _PARSER.get_terms_from_ast(right, context=notes).root


def _response(node: Any, scope: Scope) -> Expression:
    if not isinstance(node, Token) or node.kind not in (Token.Kind.NAME, Token.Kind.PYTHON):
        raise InputError(
            "The left of `~` must be one response. Put arithmetic inside `I()`, as in "
            "`I(k / n) ~ x`, or write `cbind(successes, failures) ~ x`."
        )
    return scope.resolve(node.token, node.kind is Token.Kind.NAME)


def _walk(node: Any) -> Iterator[Any]:
    yield node
    for child in getattr(node, "args", ()):
        yield from _walk(child)


def _refuse_traps(node: Any, scope: Scope) -> None:
    """Refuse what formulaic would accept with a meaning that the caller did not intend."""
    if isinstance(node, Token):
        # This catches a misspelt name that is subtracted, and so never evaluated.
        if node.kind is Token.Kind.NAME:
            scope.require_column(node.token)
    elif node.operator.symbol == "~":
        raise InputError("A formula has one `~`. Join the terms on its right with `+`.")
    elif node.operator.symbol in ("^", "**"):
        base, power = node.args
        if isinstance(base, Token):
            spelt = quoted(base.token) if base.kind is Token.Kind.NAME else base
            raise InputError(
                f"In a formula, `{base}{node.operator.symbol}{power}` crosses `{base}` with "
                f"itself, which is just `{base}`. For a power, write `I({spelt}**{power})`."
            )
