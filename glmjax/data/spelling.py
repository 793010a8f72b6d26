"""A formula's text, cut at the signs that stand outside all its brackets."""

import re
from collections.abc import Iterator

KNOTS = "knots="  # among the caller's variables, which cannot have this name
_QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
_TOKEN = re.compile(rf"{_QUOTED}|[\w.]+|\s+|.")


def tokens(text: str) -> Iterator[tuple[str, bool, int]]:
    """Each with whether it is inside Python code, and inside how many brackets."""
    brackets: list[bool] = []
    last = ""
    for token in _TOKEN.findall(text):
        if token in ")]}" and brackets:
            brackets.pop()
        yield token, any(brackets), len(brackets)
        if token in "([{":
            brackets.append(token != "(" or bool(re.match(r"[\w\])]", last[-1:])))
        last = token


def cut(text: str, marks: str) -> list[tuple[str, str]]:
    """Each piece after its mark. The first piece is given the first mark."""
    pieces = [[marks[0]]]
    for token, _, depth in tokens(text):
        if not depth and token in list(marks):
            pieces.append([])
        pieces[-1].append(token)
    return [(mark, "".join(rest).strip()) for mark, *rest in pieces]


def may_smooth(text: str) -> bool:
    """Whether it calls a function with a smooth's name."""
    return bool(re.search(r"\b(s|te|ti)\(", text))


def has_bar(text: str) -> bool:
    """Whether it holds a random term's `|`, which one inside Python code is not."""
    return "|" in text and any(token == "|" and not code for token, code, _ in tokens(text))
