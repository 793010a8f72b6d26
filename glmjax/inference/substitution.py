"""The part of a formula that some variables enter, with other values in their place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data import Dataset
from glmjax.data.columns import show, show_some
from glmjax.data.formula.coded import fill_compactly
from glmjax.data.formula.design import Block
from glmjax.data.formula.encoder import FormulaEncoder, select_finite
from glmjax.data.formula.factors import Values, column
from glmjax.data.ledger import Ledger
from glmjax.data.tables import read_table
from glmjax.designs.dense import Dense
from glmjax.designs.sparse import design_of
from glmjax.errors import InputError
from glmjax.inference import terms
from glmjax.inference.tangents import tangents
from glmjax.inference.variables import Change, Piece


@dataclass(frozen=True)
class Substitution:
    """A term is a product of factors. Those that use only the variables become numbers, and those
    that use none of them are found once, so a setting seldom builds a column."""

    formula: FormulaEncoder  # cut down to the terms and offsets that the variables enter
    data: Dataset
    names: frozenset[str]

    @classmethod
    def of(cls, formula: FormulaEncoder, data: Dataset, names: Iterable[str]) -> "Substitution":
        names, every = frozenset(names), formula.factors.items()
        moved = {text for text, factor in every if names & {*factor.expression.variables}}
        blocks = tuple(b for b in formula.blocks if b.width and moved & {*b.term.factors})
        offsets = tuple(text for text in formula.offsets if text in moved)
        needed = {*offsets, *(text for block in blocks for text in block.term.factors)}
        factors = {text: factor for text, factor in every if text in needed}
        part = replace(
            formula,
            groups={block.term.name: formula.groups[block.term.name] for block in blocks},
            variables=tuple({v: 0 for f in factors.values() for v in f.expression.variables}),
            offset_sources={},
            factors=factors,
            blocks=blocks,
            offsets=offsets,
            unrepeatable=tuple(text for text in formula.unrepeatable if text in needed),
        )
        return cls(part, data, names)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.array([j for own in self.formula.groups.values() for j in own], int)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.data.columns(self.formula.variables)

    def _uses(self, text: str) -> set[str]:
        return {*self.formula.factors[text].expression.variables}

    def _values(self, texts: Iterable[str], table: pd.DataFrame) -> dict[str, Values]:
        if not (texts := list(texts)):
            return {}
        names = {name for text in texts for name in self._uses(text)}
        columns, rows = read_table(table, names)
        columns = select_finite(columns, names, rows)
        return {text: self.formula.factors[text].values(columns, rows) for text in texts}

    @cached_property
    def offset(self) -> Any:
        """As fitted."""
        return sum(map(sum, self._values(self.formula.offsets, self._table).values()))

    def at(self, settings: pd.DataFrame) -> Iterator[Change]:
        """The columns and the offset, with every row given each row of `settings` in turn."""
        factors, blocks = self.formula.factors, terms.blocks_of(self.formula)
        free = self._values((t for t in factors if not self._uses(t) & self.names), self._table)
        fixed = self._checked([t for t in factors if self._uses(t) <= self.names], settings)
        mixed = [text for text in factors if text not in free and text not in fixed]
        layouts = [_lay_out(block, fixed, len(settings)) for block, _ in blocks]
        designs: list[Dense | None] = [None] * len(blocks)
        for i in range(len(settings)):
            values = free
            if mixed:
                everywhere = {
                    v: own.array.take([i]).repeat(len(self._table)) for v, own in settings.items()
                }
                values = free | self._values(mixed, self._table.assign(**everywhere))
            for k, (rest, _, _) in enumerate(layouts):
                if rest.codings and (not i or {*mixed} & {*rest.codings}):
                    rows = Ledger(len(self._table), self._table.index)
                    designs[k] = design_of(fill_compactly([rest], values, rows))
            pieces = [
                Piece(0, columns, design, sources, multiples[:, i])
                for (_, columns), design, (_, sources, multiples) in zip(
                    blocks, designs, layouts, strict=True
                )
            ]
            offsets = (
                np.sum(fixed[t], 0)[i] if t in fixed else np.sum(values[t], 0)
                for t in self.formula.offsets
            )
            yield Change(pieces, sum(offsets))

    def _checked(self, texts: list[str], settings: pd.DataFrame) -> dict[str, Values]:
        """The values of these factors, which must not depend on the other rows."""
        if self.formula.unrepeatable:
            self.formula.encode(self._table[:1])
        try:
            return self._values(texts, settings)
        except InputError:
            if len(settings) > 1:
                for i in range(len(settings)):
                    self._checked(texts, settings[i : i + 1])
            if not (levels := self._levels):
                raise
            name = next(name for name in settings if name in self.formula.variables)
            raise InputError(
                f"`{name}` set to {show(settings[name].iloc[0])} gives a level that was not seen "
                f"in fitting. The levels are {show_some(levels)}."
            ) from None

    @property
    def _levels(self) -> tuple[Any, ...]:
        """Of the first categorical factor that uses a variable, if one does."""
        levels = self.formula.levels
        used = (text for text in self.formula.factors if self._uses(text) & self.names)
        return next((levels[text] for text in used if text in levels), ())

    def derivative(self) -> Change:
        """For each unit of the one variable."""
        (name,) = self.names
        if self._levels:
            raise InputError(
                f"`{name}` enters the model as a factor, so it has no slope. Use "
                f"`contrast({name!r}, reference, level)`."
            )
        if not self.formula.factors:
            return Change([], 0.0)
        self.formula.encode(self._table[:1])  # which refuses a factor that mixes the rows
        designs, offset = tangents(self.formula, self._table, name)
        return Change([Piece(0, at, design_of(X), np.arange(len(at))) for at, X in designs], offset)


def _lay_out(
    block: Block, fixed: dict[str, Values], count: int
) -> tuple[Block, np.ndarray, np.ndarray]:
    """The block without the `fixed` factors. Then for each of the whole block's columns: the one
    of those that it is a multiple of, and the multiple in each of `count` settings."""
    sizes = [len(coding) for coding in block.codings.values()]
    places = np.unravel_index(np.arange(block.width), sizes or 1, order="F")
    sources, stride, multiples = np.zeros(block.width, int), 1, np.ones((block.width, count))
    for (text, coding), at in zip(block.codings.items(), places, strict=False):
        if text in fixed:
            multiples *= np.array([column(fixed[text], source) for source in coding.values()])[at]
        else:
            sources, stride = sources + stride * at, stride * len(coding)
    rest = {text: coding for text, coding in block.codings.items() if text not in fixed}
    return Block(block.term._replace(scale=1), rest), sources, multiples * block.term.scale
