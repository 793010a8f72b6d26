"""The design `Z` of random effects, in which a row has one entry for each of a few columns."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from glmjax.designs.crossing import Crossing, crossings
from glmjax.designs.grouping import Grouping
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.functions import Node


class Effects(Node):
    """Each column has an effect for each level of its grouping. A vector of effects holds those of
    one column after another, on its last axis.

    The first groupings are a nest, from the finest up, and the others are crossed with it.
    """

    leaves = ("columns", "groupings", "parents")

    def __init__(
        self,
        columns: Array,
        groupings: Sequence[Grouping],
        owners: Sequence[int],
        parents: Sequence[Grouping] = (),
    ) -> None:
        """`owners` has each column's grouping, in order. `parents` links those of the nest."""
        self.columns, self.groupings, self.owners = columns, tuple(groupings), tuple(owners)
        self.parents = tuple(parents)
        self.crossings: tuple[Crossing, ...] = ()
        if self.nested < len(owners):
            places = Grouping(self.places.ravel(), self.size - self.slots[self.nested].start)
            self.crossings = crossings([groupings[0], *parents], places)

    @property
    def nested(self) -> int:
        """How many columns the nest has."""
        return sum(owner <= len(self.parents) for owner in self.owners)

    @property
    def by_column(self) -> list[Grouping]:
        return [self.groupings[owner] for owner in self.owners]

    @property
    def slots(self) -> list[slice]:
        ends = accumulate((own.count for own in self.by_column), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def size(self) -> int:
        return self.slots[-1].stop

    @property
    def places(self) -> np.ndarray:
        """For each crossed column, the rows' effects among the crossed ones."""
        pairs = list(zip(self.by_column, self.slots, strict=True))[self.nested :]
        return np.array([own.codes + slot.start - pairs[0][1].start for own, slot in pairs])

    def split(self, effects: Array) -> list[Array]:
        return [effects[..., slot] for slot in self.slots]

    def spread(self, effects: Array) -> list[Array]:
        """For each column, every row's effect."""
        return [own.spread(v) for own, v in zip(self.by_column, self.split(effects), strict=True)]

    def times(self, effects: Array) -> Array:
        first, *others = (z * v for z, v in zip(self.columns, self.spread(effects), strict=True))
        return sum(others, first)

    def project(self, values: Array) -> Array:
        sums = [own.sum(z * values) for own, z in zip(self.by_column, self.columns, strict=True)]
        return namespace(*sums).concatenate(sums, axis=-1)

    def mixed(self, matrix: Array, effects: Array) -> Array:
        """Each level's effects times a matrix, which links no columns of different groupings."""
        parts, owners = self.split(effects), self.owners
        mixed = [
            sum(matrix[i, j] * part for j, part in enumerate(parts) if owners[j] == owner)
            for i, owner in enumerate(owners)
        ]
        return namespace(*mixed).concatenate(mixed, axis=-1)

    def pairs(self, first: Array, second: Array, entries: Sequence[tuple[int, int]]) -> Array:
        """For some entries of such a matrix, the sum of `first[i] * second[j]`."""
        a, b = self.split(first), self.split(second)
        return namespace(first, second).stack([(a[i] * b[j]).sum() for i, j in entries])


def nest_of(groupings: Sequence[Grouping]) -> tuple[list[int], list[Grouping]]:
    """An order for `Effects`, with the most levels first, and the nest's `parents`."""
    finest, *others = sorted(range(len(groupings)), key=lambda k: -groupings[k].count)
    nest, parents = [finest], []
    for k in others:
        if link := groupings[nest[-1]].within(groupings[k]):
            nest.append(k)
            parents.append(link)
    return nest + [k for k in others if k not in nest], parents
