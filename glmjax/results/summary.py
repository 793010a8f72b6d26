"""A table with a heading and notes, as text and as HTML."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_WIDTH = 80


def number(value: float, digits: int = 4) -> str:
    """`value` to `digits` significant figures, without an exponent unless it is extreme."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else f"{value:+}"
    if value == 0:
        return "0"
    magnitude = int(np.floor(np.log10(abs(float(f"{value:.{digits}g}")))))
    if not -4 <= magnitude < 9:
        return f"{value:.{digits - 2}e}"
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


def ratios(values: Sequence[float] | np.ndarray) -> list[str]:
    """A ratio and its limits, with the decimals that it takes to tell them from 1."""
    reach = np.fmax.reduce(abs(np.asarray(values) - 1))
    if not 1e-14 < reach < 0.1:
        return [number(value, 3) for value in values]
    decimals = 1 - int(np.floor(np.log10(reach)))
    return ["" if np.isnan(value) else f"{value:.{decimals}f}" for value in values]


def probability(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _align_points(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up."""
    tails = [len(cell) - cell.find(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _justify(cells: Sequence[str], side: str) -> list[str]:
    width = max(map(len, cells))
    return [f"{cell:{side}{width}}" for cell in cells]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Table(NamedTuple):
    corner: str
    labels: Sequence[str]
    columns: Mapping[str, Sequence[str]]

    def lines(self) -> list[str]:
        """With a rule under the header and another at the end."""
        table = [_justify([self.corner, *map(printable, self.labels)], "<")]
        table += [_justify([name, *_align_points(v)], ">") for name, v in self.columns.items()]
        header, *body = ("  ".join(row) for row in zip(*table, strict=True))
        return [header, rule := "-" * len(header), *body, rule]

    def html(self) -> str:
        left, right = "text-align:left", "text-align:right;padding-left:1em"
        rows = (
            f"<tr>{_tags('th', [label], left)}{_tags('td', cells, right)}</tr>"
            for label, *cells in zip(self.labels, *self.columns.values(), strict=True)
        )
        return (
            '<table style="margin:0.6em 0;font-variant-numeric:tabular-nums">'
            f"<thead><tr>{_tags('th', [self.corner, *self.columns], right)}</tr></thead>"
            f"<tbody>{''.join(rows)}</tbody></table>"
        )


def _tags(tag: str, texts: Sequence[str], style: str) -> str:
    return "".join(f'<{tag} style="{style}">{html.escape(text)}</{tag}>' for text in texts)


@dataclass(frozen=True)
class Summary:
    """Prints as aligned text, and shows as a table in a notebook."""

    title: str
    """The first line."""
    heading: Sequence[str]
    """The lines under the title."""
    labels: Sequence[str]
    """The rows' names."""
    columns: Mapping[str, Sequence[str]]
    """Each column's formatted cells, by its name."""
    notes: Sequence[str]
    """The paragraphs under the table."""
    further: Sequence[Table] = ()
    """Tables that follow the first, of random effects and smooths."""

    @property
    def _tables(self) -> list[Table]:
        return [Table("", self.labels, self.columns), *self.further]

    def __repr__(self) -> str:
        body = [line for table in self._tables for line in ("", *table.lines())]

        def wrap(texts: Sequence[str]) -> list[str]:
            width = max(len(body[1]), _WIDTH)
            return [textwrap.fill(printable(t), width, subsequent_indent="  ") for t in texts]

        lines = [self.title, *wrap(self.heading), *body, *wrap(self.notes)]
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">'
            f"{_tags('div', [self.title], 'font-weight:bold')}{_tags('div', self.heading, '')}"
            f"{''.join(table.html() for table in self._tables)}"
            f"{_tags('div', self.notes, 'font-size:90%;margin-top:0.2em')}</div>"
        )
