"""Some of a fit's rows, held together."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from glmjax.numerics.control import Array, namespace


class Mark(IntEnum):
    """What the diagnosis found of a row."""

    ORDINARY = 0
    SEPARATED = 1
    ON_BOUNDARY = 2


class Block(NamedTuple):
    """Rows of weight zero count nowhere, whatever they hold."""

    design: Any
    y: Array  # with trials, a proportion
    weights: Array = None  # precisions times trials times frequencies
    offset: Array = None
    leverage: Array = None  # Firth and Jeffreys fits: hat values over weights, times dispersion
    marks: Array = None
    counts: Array = None  # the frequencies among the weights, which a dispersion's likelihood needs
    # A design, or None for a constant, for each of the family's further parameters. Or empty.
    further: tuple[Any, ...] = ()

    @property
    def designs(self) -> tuple[Any, ...]:
        """Of each formula."""
        return self.design, *self.further

    def with_designs(self, designs: Any) -> "Block":
        design, *further = designs
        return self._replace(design=design, further=tuple(further))

    def predictor(self, coef: Array) -> Array:
        eta = self.design.times(coef)
        return eta if self.offset is None else eta + self.offset

    def subset(self, rows: Any) -> "Block":
        """`rows` is any index of the vectors, and of the designs' `subset`."""
        designs = (own and own.subset(rows) for own in self.designs)
        return self.map_vectors(lambda values: rows_of(values, rows)).with_designs(designs)

    def map_vectors(self, f: Callable[[Array], Array]) -> "Block":
        vectors = zip(self._fields[1:-1], self[1:-1], strict=True)
        return self._replace(**{name: f(values) for name, values in vectors if values is not None})

    def sample(self, count: int) -> "Block":
        """One row from each of `count` equal stretches, since data are often sorted or periodic."""
        shares = np.arange(count) + np.random.default_rng(0).random(count)
        return self.subset((shares * (len(self.y) / count)).astype(int))

    def complete(self) -> "Block":
        """With arrays for the weights and offset that it leaves out. They are views."""
        xp, y = namespace(self.y), self.y
        one, zero = (xp.broadcast_to(y.dtype.type(value), y.shape) for value in (1, 0))
        return self._replace(
            weights=one if self.weights is None else self.weights,
            offset=zero if self.offset is None else self.offset,
        )

    def without(self, rows: Array, mark: Mark) -> "Block":
        """With these rows marked, and out of the fit."""
        xp = namespace(self.y)
        marks = xp.where(rows, xp.int8(mark), self.marks)
        return self._replace(weights=xp.where(rows, 0, self.weights), marks=marks)


class Run(NamedTuple):
    """An index of consecutive rows whose start may be traced."""

    first: Array
    size: int


def rows_of(values: Array, rows: Any) -> Array:
    """`values[..., rows]`, where `rows` may be a `Run`."""
    if isinstance(rows, Run):
        return lax.dynamic_slice_in_dim(values, *rows, axis=-1)
    return values[..., rows]
