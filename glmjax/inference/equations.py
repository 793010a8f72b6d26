"""Linear constraints on coefficients, read from equations, mappings or a matrix."""

import ast
import difflib
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmjax.errors import InputError
from glmjax.inference.words import listing

_NAME = re.compile(r"(?<![\w.])[^\W\d](?:: *|[\w.]| *& *|\([^()]*\)|\[[^\]]*\])*")


def read(constraints: Any, rhs: Any, labels: Mapping[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """`L` and `rhs` of the constraints `L @ coef = rhs`. Each term may go by its label."""
    terms, shown = list(labels), list(labels.values())
    spellings = (shown, [label.replace(": ", ":") for label in shown], terms)
    places = {name: j for names in spellings for j, name in enumerate(names)}
    if isinstance(constraints, pd.DataFrame):
        constraints = constraints.to_dict("records")
    elif isinstance(constraints, str | Mapping | pd.Series):
        constraints = [constraints]
    if isinstance(constraints, list | tuple) and constraints and isinstance(constraints[0], str):
        if rhs is not None:
            raise InputError("An equation holds its own right-hand side, so leave out `rhs`.")
        rows = _parse(", ".join(constraints), places, labels)
        constraints, rhs = rows[:, :-1], 0 - rows[:, -1]
    elif isinstance(constraints, list | tuple):
        constraints = [
            _by_term(row, places, labels) if hasattr(row, "keys") else row for row in constraints
        ]
    try:
        L = np.array(constraints, float, ndmin=2)
        rhs = np.broadcast_to(np.asarray(0 if rhs is None else rhs, float).ravel(), len(L))
        if L.size and L.shape[1:] == (len(terms),) and np.isfinite(L.sum() + rhs.sum()):
            return L, rhs
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"Give an equation such as 'a - b = 0', or rows of {len(terms)} finite multipliers (for "
        f"{listing(terms)}) and one `rhs` value for each row."
    )


def spell(row: np.ndarray, terms: Sequence[str]) -> str:
    """A row of multipliers as a sum of terms."""
    parts = (
        f"{'-' if value < 0 else '+'} {'' if abs(value) == 1 else f'{abs(value):g} * '}{term}"
        for value, term in zip(row, terms, strict=True)
        if value
    )
    return " ".join(parts).removeprefix("+ ")


def unknown_term(name: str, labels: Mapping[str, str]) -> InputError:
    """It suggests terms, or their labels, whichever the name is more like."""
    names = list(labels if "[" in name else labels.values())
    close = [own for term, own in zip(labels, names, strict=True) if term.startswith(f"{name}[")]
    close = close or [own for own in names if name.lower() in own.lower().split(": ")]
    lowered = {own.lower(): own for own in names}
    close = close or [lowered[own] for own in difflib.get_close_matches(name.lower(), lowered, 2)]
    hint = f"Did you mean {' or '.join(f'`{own}`' for own in close[:3])}? " if close else ""
    return InputError(f"`{name}` is not a coefficient. {hint}They are {listing(names, 12)}.")


def _by_term(
    row: Mapping[str, float], places: Mapping[str, int], labels: Mapping[str, str]
) -> list[float]:
    multipliers: list[float] = [0] * len(labels)
    for name, value in dict(row).items():
        if name not in places:
            raise unknown_term(str(name), labels)
        multipliers[places[name]] = value
    return multipliers


def _parse(text: str, places: Mapping[str, int], labels: Mapping[str, str]) -> np.ndarray:
    """For each equation, the multipliers and then the constant of a sum that is to be zero."""
    names, terms = "|".join(map(re.escape, sorted(places, key=len, reverse=True))), list(labels)
    known = re.compile(rf"(?<![\w.:])(`?)({names})\1(?![\w.\[(:])")
    code = known.sub(lambda match: f"_{places[match[2]]}", text)
    for match in _NAME.finditer(code):
        if not re.fullmatch(r"_\d+", match[0]):
            name = re.sub(r"\b_(\d+)\b", lambda inner: labels[terms[int(inner[1])]], match[0])
            raise unknown_term(name, labels)
    try:
        equations: Any = ast.parse(f"[{re.sub('=+', '==', code)}]", mode="eval").body
        return np.stack([row for one in equations.elts for row in _rows(one, len(terms))])
    except (SyntaxError, AttributeError, IndexError, ValueError):
        raise InputError(
            f"{text!r} is not a linear equation in the coefficients. Write it like "
            "'a - 2 * b = 0, c = 1', or use `delta` for a function that is not linear."
        ) from None


def _rows(equation: ast.expr, width: int) -> list[np.ndarray]:
    match equation:
        case ast.Compare(first, signs, rest) if all(isinstance(sign, ast.Eq) for sign in signs):
            return [a - b for a, b in pairwise(_linear(side, width) for side in (first, *rest))]
    return [_linear(equation, width)]


def _linear(node: ast.expr, width: int) -> np.ndarray:
    match node:
        case ast.Name(name):
            return np.eye(1, width + 1, int(name[1:]))[0]
        case ast.Constant(int(value) | float(value)):
            return np.eye(1, width + 1, width)[0] * value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _linear(operand, width) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operator, right):
            a, b = _linear(left, width), _linear(right, width)
            match operator:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult() if not (a[:-1].any() and b[:-1].any()):
                    return a * b[-1] if a[:-1].any() else a[-1] * b
                case ast.Div() if b[-1] and not b[:-1].any():
                    return a / b[-1]
    raise SyntaxError
