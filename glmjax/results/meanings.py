"""What each coefficient compares, worked out from the formula's layout."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glmjax.data import Encoder
from glmjax.data.joint import JointEncoder
from glmjax.estimation.estimate import Estimate
from glmjax.inference import terms
from glmjax.inference.terms import name_of

if TYPE_CHECKING:
    from glmjax.data.formula.design import Block
    from glmjax.data.formula.encoder import FormulaEncoder
    from glmjax.data.formula.factors import Factor


class Role(Enum):
    BASELINE = auto()  # the level of the response itself
    EFFECT = auto()  # of one change
    INTERACTION = auto()  # how much one change alters the effect of another
    PART = auto()  # of a curve or a coding, whose column cannot change alone
    THRESHOLD = auto()  # between two ordered classes


_BASES = ("poly", "bs", "ns", "cr", "cs", "cc")


class Meaning(NamedTuple):
    role: Role
    changes: tuple[str, ...] = ()  # "each unit of age", "race 2 against 1"
    conditions: tuple[str, ...] = ()  # "smoke = 0": it holds there, and not overall
    variables: tuple[str, ...] = ()

    @property
    def is_readable(self) -> bool:
        """Whether the coefficient is a level or a comparison, and so may be shown as a ratio."""
        return self.role not in (Role.PART, Role.THRESHOLD)


def meanings(estimate: Estimate) -> list[Meaning]:
    """One for each coefficient that is shown."""
    encoder = estimate.data.encoder
    if not isinstance(encoder, JointEncoder):
        return list(compress(_meanings(encoder, terms.intercept_of(estimate)), encoder.parametric))
    found: list[Meaning] = []
    for name, own, slots in encoder.parts:
        count = slots.stop - slots.start
        constant = Role.THRESHOLD if encoder.ordered and name else Role.BASELINE
        found += (
            _meanings(own, None)[len(own.terms) - count :] if own else [Meaning(constant)] * count
        )
    return list(compress(found, encoder.parametric))


def unreadable(estimate: Estimate) -> list[str]:
    """The terms that no table shows as ratios."""
    pairs = zip(estimate.encoder.shown, meanings(estimate), strict=True)
    return [term for term, meaning in pairs if not meaning.is_readable]


def _meanings(encoder: Encoder, intercept: str | None) -> list[Meaning]:
    if (formula := terms.formula_of(encoder)) is None:
        effects = {t: Meaning(Role.EFFECT, (f"each unit of {t}",), (), (t,)) for t in encoder.terms}
        return [Meaning(Role.BASELINE) if t == intercept else effects[t] for t in encoder.terms]
    used = {text for block in formula.blocks for text in block.term.factors}
    uses = Counter(name for text in used for name in formula.factors[text].expression.variables)
    inside = terms.containing(encoder)

    def of_block(block: "Block") -> Iterator[Meaning]:
        partners = [text for added in inside[block.term.name].values() for text in added]
        rest = [_at_rest(formula.factors[text]) for text in dict.fromkeys(partners)]
        factors = [formula.factors[text] for text in block.codings]
        variables = tuple({name: 0 for f in factors for name in f.expression.variables})
        tangled = block.term.scale != 1 or any(uses[name] > 1 for name in variables)
        for names in block.columns():
            if not factors:
                yield Meaning(Role.BASELINE)
            elif tangled or not all(map(reads_alone, factors, block.codings.values())):
                yield Meaning(Role.PART, variables=variables)
            else:
                yield _compose(formula, block, names, rest)._replace(variables=variables)

    return [meaning for block in formula.blocks if block.width for meaning in of_block(block)]


def _compose(
    formula: "FormulaEncoder", block: "Block", names: tuple[str, ...], rest: list[str]
) -> Meaning:
    """A column's meaning from its factors'. A level with no reference only says where it holds."""
    changes, conditions = [], []
    for (text, coding), name in zip(block.codings.items(), names, strict=True):
        factor = formula.factors[text]
        if factor.levels is None:
            changes.append(f"each unit of {text}")
            continue
        level = factor.levels[int(coding[name])]
        if coding is factor.full:
            conditions.append(f"{name_of(factor)} = {level}")
        else:
            changes.append(f"{name_of(factor)} {level} against {factor.reference_first[0]}")
    role = (Role.BASELINE, Role.EFFECT, Role.INTERACTION)[min(len(changes), 2)]
    return Meaning(role, tuple(changes), (*conditions, *rest))


def reads_alone(factor: "Factor", coding: dict[str, int | np.ndarray]) -> bool:
    """Whether a column is one number, or indicates one level."""
    if factor.levels is None:
        return len(factor.full) == 1 and factor.expression.function not in _BASES
    return all(isinstance(source, int) for source in coding.values())


def _has_reference(factor: "Factor") -> bool:
    return bool(factor.levels and factor.reduced and reads_alone(factor, factor.reduced))


def _at_rest(factor: "Factor") -> str:
    """Where a factor's columns are zero."""
    if _has_reference(factor):
        return f"{name_of(factor)} = {factor.reference_first[0]}"
    return f"the average {name_of(factor)}" if factor.levels else f"{factor.expression.text} = 0"


class Reference(NamedTuple):
    position: int  # of the first coefficient that is measured against it
    term: str  # spelt as those coefficients are
    description: str


def references(estimate: Estimate) -> list[Reference]:
    """The level that each factor's main effects are measured against."""
    encoder = estimate.data.encoder
    if not isinstance(encoder, JointEncoder):
        return _references(encoder)
    return [
        Reference(
            int(encoder.parametric[: slots.stop - len(own.terms) + position].sum()),
            f"{name}:" * bool(name) + term,
            words,
        )
        for name, own, slots in encoder.parts
        if own
        for position, term, words in _references(own)
    ]


def _references(encoder: Encoder) -> list[Reference]:
    if (formula := terms.formula_of(encoder)) is None:
        return []
    found = []
    for block in formula.blocks:
        if len(block.term.factors) == 1:
            factor = formula.factors[text := block.term.factors[0]]
            if _has_reference(factor) and block.codings.get(text) is factor.reduced:
                term = f"{text}[T.{factor.reference_first[0]}]"
                found.append(Reference(formula.groups[block.term.name][0], term, _at_rest(factor)))
    return found
