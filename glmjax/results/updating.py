"""A fit made again, with its formula or its other arguments changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from glmjax.catalogue import choose
from glmjax.data import Encoder
from glmjax.data.spelling import cut, has_bar, tokens
from glmjax.errors import InputError
from glmjax.inference.terms import formula_of
from glmjax.inference.words import listing
from glmjax.results.table import FittedTable


def refit(origin: FittedTable, encoder: Any, formula: Any, changes: Mapping[str, Any]) -> Any:
    if origin.call is None:
        raise InputError(
            "A model that was loaded, or taken from a batch or a path, does not keep the call "
            "that made it. Fit it with gj.glm."
        )
    before = origin.call.keywords
    changes = {choose("argument", name, before): value for name, value in changes.items()}
    if formula is not None:
        if not (isinstance(formula, str) and isinstance(before["formula"], str)):
            raise InputError(
                "`update` changes a formula, given as text like '. ~ . + x'. For another matrix, "
                "call gj.glm."
            )
        changes["formula"] = updated(before["formula"], formula, getattr(encoder, "main", encoder))
    if isinstance(further := changes.get("formulas"), Mapping):
        old, encoders = before["formulas"] or {}, getattr(encoder, "further", {})
        changes["formulas"] = dict(old) | {
            part: updated(old.get(part, "~ 1"), str(new), encoders.get(part))
            for part, new in further.items()
        }
    return origin.call(**{"start": None, **changes})


class _Term(NamedTuple):
    """What stands between two of a formula's outermost signs, such as `a * b` or `(1 + x | g)`."""

    sign: str
    text: str

    @property
    def is_random(self) -> bool:
        return has_bar(self.text)

    @property
    def is_crossable(self) -> bool:
        return not (self.is_random or self.text in ("0", "1") or self.text.startswith("offset("))

    @property
    def products(self) -> set[frozenset[str]]:
        """The terms that it expands to."""
        return {frozenset(["".join(self.text.split())])} if self.is_random else _expand(self.text)


def updated(old: str, new: str, encoder: Encoder | None = None) -> str:
    """`new`, with each `.` replaced from `old`, which keeps its spelling.

    >>> updated("y ~ a * b + s(x) + (1 + x | g)", "log(.) ~ . - a:b - s(x) + z")
    'log(y) ~ a * b + (1 + x | g) - a:b + z'
    """
    (response, before), (left, right) = _sides(old), _sides(new)
    if encoder and (formula := formula_of(encoder)):  # whose own `.` meant the table's columns
        bare = [f.expression.spelt for f in formula.factors.values() if f.expression.code is None]
        every = " + ".join(bare)
        before = _filled(before, every if before == "." else f"({every})")
    terms: list[_Term] = []
    for term in _split(right):
        for own in _substituted(term, _split(before)):
            terms = _without(terms, own) if own.sign == "-" == term.sign else _with(terms, own)
    left = "".join(response if token == "." else token for token, *_ in tokens(left or "."))
    return f"{left} ~ {_joined(terms) or 1}".strip()


def _sides(formula: str) -> tuple[str, str]:
    sides = [text for _, text in cut(formula, "~")]
    if len(sides) != 2 or not sides[1]:
        raise InputError(f"The formula {formula!r} needs one `~`, as in '. ~ . + x'.")
    return sides[0], sides[1]


def _split(side: str) -> list[_Term]:
    first, *rest = map(_Term._make, cut(side, "+-"))
    if not all(term.text for term in rest):
        raise InputError(f"A term is missing after a sign in {side!r}.")
    return [first, *rest] if first.text else rest


def _joined(terms: list[_Term]) -> str:
    return " ".join(f"{sign} {text}" for sign, text in terms).removeprefix("+ ")


def _filled(text: str, dot: str) -> str:
    return "".join(dot if token == "." and not code else token for token, code, _ in tokens(text))


def _substituted(term: _Term, before: list[_Term]) -> list[_Term]:
    """In `. * x`, an intercept, an offset or a random effect is kept, and is not crossed."""
    if term == ("+", "."):
        return before
    crossed = _joined([own for own in before if own.is_crossable]) or "1"
    if (text := _filled(term.text, f"({crossed})")) == term.text:
        return [term]
    return [term._replace(text=text), *(own for own in before if not own.is_crossable)]


def _expand(side: str) -> set[frozenset[str]]:
    from formulaic.errors import FormulaicError  # formulaic is slow to import
    from formulaic.parser import DefaultFormulaParser

    try:
        terms = DefaultFormulaParser(include_intercept=False).get_terms(side).root
    except (FormulaicError, SyntaxError):
        raise InputError(f"{side!r} is not a term of a formula. Check its brackets.") from None
    return {frozenset(factor.expr for factor in term.factors) for term in terms}


def _present(terms: list[_Term]) -> set[frozenset[str]]:
    found: set[frozenset[str]] = set()
    for term in terms:
        found = found | term.products if term.sign == "+" else found - term.products
    return found


def _with(terms: list[_Term], term: _Term) -> list[_Term]:
    if term in terms and all(own.sign == "+" for own in terms):
        return terms
    return [term] if terms == [("+", "1")] and term.sign == "+" else [*terms, term]


def _without(terms: list[_Term], term: _Term) -> list[_Term]:
    if term.text in ("0", "1"):
        return [*terms, term]
    if not (unwanted := term.products) & _present(terms):
        known = listing([f"`{own.text}`" for own in terms if own.sign == "+"] or ["none"], 12)
        raise InputError(f"`{term.text}` is not in the model, whose terms are {known}.")
    rest = [own for own in terms if own.text in ("0", "1") or not own.products <= unwanted]
    return [*rest, term] if unwanted & _present(rest) else rest
