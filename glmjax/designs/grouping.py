"""Items in groups: the sums within them, and the way back."""

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.numerics.control import Array, namespace
from glmjax.numerics.functions import Node

_FEW = 64  # groups, up to which XLA multiplies by indicators faster than it scatters


class Grouping(Node):
    """Each item's group, as a code below `count`. Values have the items on their last axis."""

    leaves = ("codes",)

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.count = codes, count

    def sum(self, values: Array) -> Array:
        if namespace(values, self.codes) is np:
            if values.ndim > 1:
                return np.array([self.sum(own) for own in values]).reshape(len(values), -1)
            return np.bincount(self.codes, values, self.count)
        if self.count <= _FEW:
            return values @ jax.nn.one_hot(self.codes, self.count, dtype=values.dtype)
        sums = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), self.codes, self.count)
        return jnp.moveaxis(sums, 0, -1)

    def spread(self, values: Array) -> Array:
        """Each item's group's value."""
        return namespace(values, self.codes).take(values, self.codes, axis=-1, mode="clip")

    @property
    def members(self) -> np.ndarray:
        """An item of each group."""
        members = np.zeros(self.count, np.intp)
        members[self.codes] = np.arange(len(self.codes))
        return members

    def within(self, other: "Grouping") -> "Grouping | None":
        """These groups as items of another grouping's, if they are nested in them."""
        parents = Grouping(other.codes[self.members], other.count)
        return parents if np.array_equal(self.spread(parents.codes), other.codes) else None
