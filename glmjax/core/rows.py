"""What a fit needs of its rows, wherever they lie: a sum over blocks, and a change to each."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import jax
import numpy as np

from glmjax.core.block import Block
from glmjax.core.dependence import Dependence
from glmjax.core.family import Moments
from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.sweep import Sums, Trial
from glmjax.numerics.control import Array
from glmjax.numerics.functions import Node

T = TypeVar("T")


def add(first: T, second: T) -> T:
    return jax.tree.map(operator.add, first, second)


class Rows(Protocol):
    """A collection of `Block`s, or of whatever `map` has made of them."""

    @property
    def first(self) -> Any:
        """One that is at hand. It shows the others' shapes, and has a row for every level."""

    def __len__(self) -> int:
        """The number of rows."""

    def map(self, f: Callable[[Any], Any]) -> Self: ...

    def fold(self, f: Callable[[Any], T], merge: Callable[[T, T], T] = add) -> T: ...

    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        """The fold of `core.sweep.sweep`, done in the way that is fastest here."""

    def sample(self, width: int) -> Self | None:
        """Far fewer rows, whose fit of so many parameters is a good start. None if too few."""

    @property
    def costly_information(self) -> bool:
        """Whether a sweep takes much less time without the information."""


class Whole(Node):
    """Rows that are one block. The kinds differ in how they sweep it."""

    leaves: ClassVar[tuple[str, ...]] = ("first",)
    costly_information = False

    def __init__(self, first: Any) -> None:
        self.first = first

    def __len__(self) -> int:
        return len(self.first.y)

    def map(self, f: Callable[[Any], Any]) -> Self:
        return self.replace(first=f(self.first))

    def fold(self, f: Callable[[Any], T], merge: Callable[[T, T], T] = add) -> T:
        return f(self.first)

    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        raise NotImplementedError

    def sample(self, width: int) -> Self | None:
        return None


class Problem(NamedTuple):
    """All that a fit depends on."""

    model: Model
    rows: Rows
    penalty: Shrinkage | None = None
    nobs: Array = None  # for a dispersion that the fit needs; by default, the rows in use
    dependence: Dependence | None = None

    def sweep(self, trial: Trial, with_information: bool = True) -> Sums:
        return self.rows.sweep(self.model, trial, with_information)

    def map(self, f: Callable[[Block], Block]) -> "Problem":
        return self._replace(rows=self.rows.map(f))


def moments_of(rows: Rows) -> Moments:
    def of_block(block: Block) -> Moments:
        total = len(block.y) if block.weights is None else block.weights.sum()

        def average(values: Array) -> Array:
            weighted = values if block.weights is None else values * block.weights
            return weighted.sum() / (total + (total == 0))

        mean = average(block.y)
        shift = 0 * mean if block.offset is None else average(block.offset)
        return Moments(mean, average((block.y - mean) ** 2), shift, total + 0 * mean)

    def pooled(a: Moments, b: Moments) -> Moments:
        share, gap = b.weight / (a.weight + b.weight or 1), b.mean - a.mean
        mean, within, shift = (x + share * (y - x) for x, y in zip(a[:3], b[:3], strict=True))
        return Moments(mean, within + share * (1 - share) * gap**2, shift, a.weight + b.weight)

    return rows.fold(of_block, pooled)


def extent_of(rows: Rows, design_and_mask: Callable[[Any], tuple[Any, Array]]) -> Array:
    """`Design.extent`, over all the blocks."""
    return rows.fold(
        lambda block: (pair := design_and_mask(block))[0].extent(pair[1]),
        lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    )
