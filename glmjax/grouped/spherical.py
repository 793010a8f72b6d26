"""Random terms as one design, on columns whose origin and scale do not matter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmjax.data.random import RandomRows, slots_of
from glmjax.designs.effects import Effects, nest_of
from glmjax.designs.grouping import Grouping
from glmjax.errors import InputError
from glmjax.numerics.control import Array

MOST_CROSSED = 15_000  # effects outside the largest nest, which make a dense matrix


class Spherical(NamedTuple):
    effects: Effects
    entries: list[tuple[int, int]]  # of the factor `L`
    to_terms: np.ndarray  # takes the design's effects to those of the terms' own columns, in order
    places: np.ndarray  # of those columns in the design

    @classmethod
    def of(cls, terms: Sequence[RandomRows]) -> "Spherical":
        roots, slots = [_root(own) for own in terms], slots_of([own.term for own in terms])
        columns = [np.linalg.inv(root) @ own.Z.T for root, own in zip(roots, terms, strict=True)]
        effects, places = design_of(terms, columns)
        entries = [
            (int(places[slot][i]), int(places[slot][j]))
            for own, slot in zip(terms, slots, strict=True)
            for i, j in np.transpose(np.tril_indices(own.Z.shape[1]))
            if i == j or own.term.correlated
        ]
        to_terms = np.zeros((len(places),) * 2)
        for root, slot in zip(roots, slots, strict=True):
            to_terms[slot, places[slot]] = np.linalg.inv(root).T
        return cls(effects, entries, to_terms, places)

    def in_terms(self, factor: np.ndarray) -> np.ndarray:
        """`L`, for the terms' own columns."""
        return self.to_terms @ factor[..., self.places]

    def by_term(self, effects: np.ndarray) -> list[Array]:
        """For each of the terms' own columns, its levels' effects."""
        parts = self.effects.split(effects)
        return [sum(own[j] * parts[j] for j in np.flatnonzero(own)) for own in self.to_terms]


def design_of(
    terms: Sequence[RandomRows], columns: Sequence[np.ndarray]
) -> tuple[Effects, np.ndarray]:
    """With these columns for each term, and where each of them is in the design."""
    named = {own.term.name: Grouping(own.codes, own.term.count) for own in terms}
    order, parents = nest_of(groupings := list(named.values()))
    ranks = [order.index(list(named).index(own.term.name)) for own in terms]
    owners = np.repeat(ranks, list(map(len, columns)))
    crossed = sum(groupings[order[owner]].count for owner in owners if owner > len(parents))
    if crossed > MOST_CROSSED:
        raise InputError(
            f"Besides the largest grouping, those crossed with it have {crossed:,} effects, and "
            f"the most is {MOST_CROSSED:,}. Merge their rare levels, or pass them as `absorb=`."
        )
    sort = np.argsort(owners, kind="stable")
    ordered = [groupings[k] for k in order]
    return Effects(
        np.vstack(columns)[sort], ordered, owners[sort].tolist(), parents
    ), sort.argsort()


def _root(rows: RandomRows) -> np.ndarray:
    """Of the columns' mean products. Only correlated effects may be mixed."""
    Z, term = rows.Z, rows.term
    sizes = np.sqrt(np.einsum("ij,ij->j", Z, Z))
    triangle = np.linalg.qr(Z, mode="r") if len(sizes) > 1 else sizes[None]
    for name in np.array(term.side.terms)[abs(triangle.diagonal()) <= 1e-10 * sizes][:1]:
        raise InputError(
            f"In the random term for `{term.name}`, `{name}` is a combination of the earlier "
            "columns, so it has no variance of its own. Leave it out."
        )
    return (triangle.T if term.correlated else np.diag(sizes)) / np.sqrt(len(Z))
