"""The layout of a design's columns, and filling them in."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glmjax.data.formula.factors import ID_REMEDY, Coding, Factor, Values, column
from glmjax.data.formula.parsing import Term
from glmjax.data.formula.penalised import codings_of
from glmjax.data.ledger import Ledger
from glmjax.data.memory import allocate
from glmjax.errors import InputError
from glmjax.numerics.threads import in_parallel

_WORTH_THREADS = 2**17  # rows

# The factors of a product, each with whether it takes its reduced coding.
_Product = dict[str, bool]


class Block(NamedTuple):
    """All products of one column from each coding. The first coding varies fastest."""

    term: Term
    codings: dict[str, Coding]

    @property
    def width(self) -> int:
        return math.prod(map(len, self.codings.values()))

    def columns(self) -> Iterator[tuple[str, ...]]:
        """For each column, its name in each coding."""
        return (names[::-1] for names in itertools.product(*reversed(self.codings.values())))


def lay_out(terms: Iterable[Term], factors: Mapping[str, Factor]) -> tuple[Block, ...]:
    """Code each term so that it spans only what the earlier terms do not, as formulaic does."""
    blocks = []
    spanned: set[frozenset[tuple[str, bool]]] = set()
    for term in terms:
        if term.smooth:
            blocks.append(Block(term, codings_of(term.name, {f: factors[f] for f in term.factors})))
            continue
        pieces = [p for p in _pieces(term, factors) if frozenset(p.items()) not in spanned]
        spanned.update(frozenset(piece.items()) for piece in pieces)
        for product in _merge(pieces):
            codings = {
                name: (factors[name].reduced or {}) if reduced else factors[name].full
                for name, reduced in product.items()
            }
            blocks.append(Block(term, codings))
    return tuple(blocks)


def _pieces(term: Term, factors: Mapping[str, Factor]) -> Iterator[_Product]:
    """A term's span in disjoint pieces: a full coding is the reduced one plus a constant."""
    choices = [
        [[(name, False)]] if factors[name].reduced is None else [[(name, True)], []]
        for name in term.factors
    ]
    return (dict(itertools.chain(*choice)) for choice in itertools.product(*choices))


def _merge(pieces: Iterable[_Product]) -> list[_Product]:
    """Rejoin `a` and `a` times a reduced coding, into `a` times the full coding."""
    merged: list[_Product] = []
    for piece in sorted(pieces, key=len):
        for other in merged:
            extra = dict(piece.items() - other.items())
            if len(piece) == len(other) + 1 and list(extra.values()) == [True]:
                rest = [product for product in merged if product is not other]
                merged = _merge([*rest, piece | dict.fromkeys(extra, False)])
                break
        else:
            merged.append(piece)
    return merged


def name_columns(blocks: Iterable[Block]) -> tuple[tuple[str, ...], dict[str, tuple[int, ...]]]:
    """The columns' names, and the columns of each term that has any."""
    names: list[str] = []
    groups: dict[str, tuple[int, ...]] = {}
    for block in blocks:
        start = len(names)
        names += (":".join(parts) or "Intercept" for parts in block.columns())
        if block.width:
            groups[block.term.name] = (*groups.get(block.term.name, ()), *range(start, len(names)))
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"Two columns of the design are named `{name}`. Rename the data's.")
    return tuple(names), groups


def fill(blocks: Sequence[Block], values: Mapping[str, Values], rows: Ledger) -> np.ndarray:
    """The design, written one column at a time into its final place."""
    if not blocks:
        return np.empty((len(rows), 0))
    widest = max(blocks, key=lambda block: block.width)
    cause = f"`{widest.term.name}` gives {widest.width:,} of the columns. {ID_REMEDY}"
    X = allocate(len(rows), sum(block.width for block in blocks), cause, len(blocks))
    layout = [(block, names) for block in blocks for names in block.columns()]

    def write(j: int) -> None:
        target, (block, names) = X[:, j], layout[j]
        parts: list[np.ndarray | float] = [
            column(values[factor], coding[name])
            for (factor, coding), name in zip(block.codings.items(), names, strict=True)
        ]
        if block.term.scale != 1 or not parts:
            parts.append(block.term.scale)
        target[:] = parts[0]
        if len(parts) > 1:
            with np.errstate(all="ignore"):
                for part in parts[1:]:
                    target *= part
            remedy = "The product overflows: rescale its variables."
            rows.require(np.isfinite(target), target, ":".join(names), remedy)

    each = in_parallel if len(X) > _WORTH_THREADS else map
    list(each(write, range(len(layout))))
    return X
