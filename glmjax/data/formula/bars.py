"""The random terms of a formula, as lme4 writes them."""

import re
from itertools import accumulate
from typing import NamedTuple

from glmjax.data.spelling import cut, has_bar, tokens
from glmjax.errors import InputError

_COLUMN = re.compile(r"(?:(?:C|factor)\(\s*)?(?:`([^`]+)`|([\w.]+))(?:\s*\))?")
_HOW = "Add it in brackets of its own, as in `y ~ x + (1 + x | group)`."


class Bar(NamedTuple):
    side: str  # a formula for its columns
    keys: tuple[str, ...]  # the columns whose combinations are its levels
    correlated: bool


def split_bars(formula: str) -> tuple[str, list[Bar]]:
    """The formula without its random terms, and those, with `a/b` as `a` and `a:b`.

    >>> fixed, bars = split_bars("y ~ (x || a/b) + z")
    >>> fixed, [bar.keys for bar in bars]
    ('y ~ 1 + z', [('a',), ('a', 'b')])
    """
    if not has_bar(formula) or len(sides := cut(formula, "~")) != 2:
        return formula, []
    fixed, bars = ["1"], []
    for sign, text in cut(sides[1][1], "+-"):
        if not has_bar(text):
            fixed += [sign, text] if text else []
        elif sign == "-" or sum(not depth for *_, depth in tokens(text)) != 2 or text[0] != "(":
            raise InputError(
                f"`{text}` is not a random term. {_HOW} For matched sets pass `strata=`, for fixed "
                "effects with many levels `absorb=`, and for a two-part model `formulas=`."
            )
        else:
            bars += _bars_of(text)
    return f"{sides[0][1]} ~ {' '.join(fixed)}", bars


def _bars_of(text: str) -> list[Bar]:
    side, *rest = (piece for _, piece in cut(text[1:-1], "|"))
    *between, grouping = rest or [""]
    if not (side and grouping) or between not in ([], [""]) or has_bar(side + grouping):
        raise InputError(f"`{text}` needs terms, then `|` or `||`, and then a grouping. {_HOW}")
    steps = [
        tuple(_column(own, text) for _, own in cut(step, ":")) for _, step in cut(grouping, "/")
    ]
    return [Bar(f"~ {side}", keys, not between) for keys in accumulate(steps)]


def _column(spelt: str, text: str) -> str:
    if not (match := _COLUMN.fullmatch(spelt)):
        raise InputError(
            f"The grouping of `{text}` must be a column, or columns joined by `:` or `/`. For "
            "crossed groupings write `(1 | a) + (1 | b)`, and compute any other beforehand."
        )
    return match[1] or match[2]
