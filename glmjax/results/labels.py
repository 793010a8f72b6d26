"""Coefficients' names as a person would write them: `race: Black` for `C(race)[T.Black]`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from glmjax.data import Encoder
from glmjax.inference import terms
from glmjax.results.meanings import reads_alone


class Label(NamedTuple):
    part: str  # the class or the further parameter, if it is not of the main predictor
    variables: tuple[str, ...]  # that the column is a product of
    levels: tuple[str | None, ...] = (None,)  # None for a number

    @property
    def factors(self) -> list[tuple[str, str]]:
        """The variables that have a level, with it."""
        pairs = zip(self.variables, self.levels, strict=True)
        return [(name, level) for name, level in pairs if level is not None]

    @property
    def text(self) -> str:
        """Without the part."""
        pairs = zip(self.variables, self.levels, strict=True)
        words = [name if level is None else f"{name}: {level}" for name, level in pairs]
        return " & ".join(words)

    def __str__(self) -> str:
        return f"{self.part}:" * bool(self.part) + self.text


def describe(encoder: Encoder) -> dict[str, Label]:
    """By term, in order, and then for each factor's reference level."""
    found: dict[str, Label] = {}
    for part, own, slots in terms.parts_of(encoder):
        prefix, named = f"{part}:" * bool(part), dict(_of_formula(own)) if own else {}
        found |= {prefix + name: label._replace(part=part) for name, label in named.items()}
        for term in encoder.terms[slots]:
            plain = Label(part * term.startswith(prefix), (term.removeprefix(prefix),))
            found.setdefault(term, plain)
    return {term: found[term] for term in encoder.terms} | found


def _of_formula(encoder: Encoder) -> Iterator[tuple[str, Label]]:
    """Of the columns that indicate a level."""
    if (formula := terms.formula_of(encoder)) is None:
        return
    for block in formula.blocks:
        pairs = [(formula.factors[text], coding) for text, coding in block.codings.items()]
        coded = [factor.levels is not None and reads_alone(factor, own) for factor, own in pairs]
        for names in block.columns() if any(coded) else ():
            words = [
                (terms.name_of(factor), str(factor.levels[int(coding[name])]))
                if is_level and factor.levels
                else (name, None)
                for (factor, coding), name, is_level in zip(pairs, names, coded, strict=True)
            ]
            yield ":".join(names), Label("", *zip(*words, strict=True))
        if coded == [True] and (factor := pairs[0][0]).reduced is pairs[0][1]:
            level = str(factor.reference_first[0])
            yield (
                f"{factor.expression.text}[T.{level}]",
                Label("", (terms.name_of(factor),), (level,)),
            )


def relabel(names: Iterable[str], encoder: Encoder) -> list[str]:
    """A name stays if it is not a term's, or if its label would be another's too."""
    labels = {term: str(label) for term, label in describe(encoder).items()}
    uses = Counter(labels.values())
    return [labels[name] if uses[labels.get(name, "")] == 1 else name for name in names]


def labels_of(encoder: Encoder) -> dict[str, str]:
    return dict(zip(encoder.shown, relabel(encoder.shown, encoder), strict=True))
