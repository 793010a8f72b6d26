"""A formula's smooth terms. Each is a product of factors: a basis, and whatever it is `by`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from glmjax.data.encoder import Smooth
from glmjax.data.formula.expressions import Expression
from glmjax.data.formula.factors import Coding, Factor
from glmjax.data.formula.scope import Scope
from glmjax.data.formula.smooths import SMOOTHS
from glmjax.data.spelling import KNOTS, cut
from glmjax.errors import InputError

if TYPE_CHECKING:
    from glmjax.data.formula.design import Block

_MOST_LEVELS = 1000
_SETTING = re.compile(r"(\w+)\s*=(?!=)\s*(.*)", re.DOTALL)
_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")


def is_smooth(expression: Expression) -> bool:
    """Unless the function is the caller's own."""
    return expression.function in SMOOTHS and expression.function not in expression.constants


def _read(text: str) -> tuple[str, list[str], dict[str, str]]:
    """A call's function, its variables and its settings, as they are spelt."""
    function, _, inside = text[:-1].partition("(")
    arguments = [own for _, own in cut(inside, ",")]
    settings = {found[1]: found[2] for own in arguments if (found := _SETTING.fullmatch(own))}
    return function, arguments[: len(arguments) - len(settings)], settings


def _bare(text: str) -> str:
    return found[1] or found[2] if (found := _NAME.fullmatch(text)) else text


def rough_width(text: str) -> int:
    """How many columns a smooth may have, before any row is read."""
    function, variables, settings = _read(text)
    sizes = [int(k) for k in re.findall(r"\b\d+\b", settings.get("k", ""))]
    if function == "s":
        sizes = sizes or [10 * 3 ** (len(variables) - 1)]
    elif len(sizes) < 2:
        sizes = (sizes or [5]) * len(variables)
    return math.prod(sizes) * (3 if "by" in settings else 1)


def factors_of(text: str, scope: Scope) -> dict[str, Expression]:
    function, variables, settings = _read(text)
    if (unknown := settings.keys() - {"k", "bs", "by", "knots"}) or not variables:
        fault = f"has no setting `{min(unknown)}`" if unknown else "needs a variable"
        raise InputError(f'`{text}` {fault}. Write it like `{function}(x, k=10, bs="cr", by=g)`.')

    def resolve(own: str) -> Expression:
        return scope.resolve(_bare(own), bool(_NAME.fullmatch(own)))

    by = [resolve(settings.pop("by"))] if settings.get("by", "None") != "None" else []
    settings.pop("by", None)
    if function == "s" and settings.get("bs", "").strip("'\"") == "re":
        alone = len(variables) == 1 and _NAME.fullmatch(variables[0])
        parts = [*map(resolve, [f"C({variables[0]})"] if alone else variables)]
        return {own.text: own for own in (*parts, *by)}

    def call(settings: Mapping[str, str]) -> str:
        return f"{function}({', '.join([*variables, *map('='.join, settings.items())])})"

    knots = [scope.context.get(KNOTS, {}).get(_bare(own)) for own in variables]
    given = {"knots": repr(knots if len(knots) > 1 else knots[0])} if any(knots) else {}
    basis = replace(scope.resolve(call(given | settings), False), text=call(settings))
    return {own.text: own for own in (basis, *by)}


def codings_of(name: str, factors: Mapping[str, Factor]) -> dict[str, Coding]:
    """A basis is centred, unless a number multiplies it. Every level has its own columns."""
    (first, basis), *others = factors.items()
    codings = {text: own.full for text, own in factors.items()}
    if is_smooth(basis.expression):
        centred = all(own.levels for _, own in others)
        if any(len(own.full) > 1 and not own.levels for _, own in others):
            raise InputError(f"`{name}` must be `by` one column, of numbers or of levels.")
        return codings | {first: basis.reduced} if centred and basis.reduced else codings
    if not any(own.levels for own in factors.values()):
        raise InputError(f"`{name}` needs a factor. Mark the grouping as one, with `C(g)`.")
    if (width := np.prod([len(own) for own in codings.values()])) > _MOST_LEVELS:
        raise InputError(
            f"`{name}` would have a column for each of {width:,} levels. Write it as a random "
            "effect, such as `(1 | g)`, which takes any number."
        )
    return codings


def smooths_of(blocks: Sequence["Block"], factors: Mapping[str, Factor]) -> tuple[Smooth, ...]:
    """Each is named without its settings, unless two would then have one name."""
    starts = np.cumsum([0, *(block.width for block in blocks)])
    pairs = zip(blocks, starts, strict=False)
    found = [own for b, start in pairs if b.term.smooth for own in _of_block(b, start, factors)]
    uses = Counter(own.name for own in found)
    return tuple(
        own._replace(name=own.term + own.name.rpartition(")")[2]) if uses[own.name] > 1 else own
        for own in found
    )


def _of_block(block: "Block", start: int, factors: Mapping[str, Factor]) -> Iterator[Smooth]:
    term, (first, *others) = block.term.name, block.codings
    function, variables, settings = _read(term)
    name = f"{function}({', '.join(variables)})"
    if not is_smooth(basis := factors[first].expression):
        name += f":{settings['by']}" if "by" in settings else ""
        yield Smooth(name, term, start + np.arange(block.width), np.ones((1, block.width)))
        return
    (state,) = (own for own in basis.state.values() if "roughness" in own)
    used = np.array([*block.codings[first].values()])
    for k, level in enumerate(product(*(block.codings[own] for own in others))):
        columns = start + k * len(used) + np.arange(len(used))
        axes = dict(zip(map(_bare, variables), state["range"], strict=True))
        label, roughness = ":".join([name, *level]), state["roughness"][:, used]
        yield Smooth(label, term, columns, roughness, axes, basis.variables, state, used)
