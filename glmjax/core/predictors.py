"""The designs of further linear predictors, and the blocks of information between two designs.

Each has a design's `width`, `times`, `project` and `gram`. A predictor is one number, a number for
each row, or a vector for each row, with shape (m, n).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from glmjax.core.control import Array
from glmjax.core.linalg import gram, pairs, project, total


class Constant:
    """A column of ones, which is never formed. What depends only on it is computed once."""

    width = 1

    def times(self, coef: Array) -> Array:
        return coef[0]

    def project(self, values: Array) -> Array:
        return total(values)[None]

    def gram(self, weights: Array) -> Array:
        return total(weights)[None, None]


class Repeated(NamedTuple):
    """Several predictors on the same columns, held as `X'`."""

    columns: Array
    copies: int

    @property
    def width(self) -> int:
        return self.copies * len(self.columns)

    def times(self, coef: Array) -> Array:
        return coef.reshape(self.copies, -1) @ self.columns

    def project(self, values: Array) -> Array:
        return jax.vmap(project, (None, 0))(self.columns, values).ravel()

    def gram(self, weights: Array) -> Array:
        i, j, pair = pairs(self.copies)
        blocks = jax.vmap(gram, (None, 0))(self.columns, weights[i, j])
        return blocks[pair].transpose(0, 2, 1, 3).reshape(self.width, self.width)


class Thresholds(NamedTuple):
    """The cut below each row's class and the cut above it. An end class has zero for one."""

    classes: Array
    width: int

    @property
    def _marks(self) -> Array:
        cuts = jnp.arange(self.width, dtype=self.classes.dtype)[:, None]
        return jnp.stack([self.classes == cuts + 1, self.classes == cuts]).astype(cuts.dtype)

    def times(self, coef: Array) -> Array:
        """NaN unless the cuts are in order, which no row would notice around an empty class."""
        cuts, index = jnp.pad(coef, 1), self.classes.astype(int)
        return jnp.stack([cuts[index], cuts[index + 1]]) * jnp.where(
            jnp.all(jnp.diff(coef) > 0), 1, jnp.nan
        )

    def project(self, values: Array) -> Array:
        return sum(map(project, self._marks, values))

    def gram(self, weights: Array) -> Array:
        beside = project(self._marks[0], weights[0, 1])[:-1]
        own = self.project(jnp.stack([weights[0, 0], weights[1, 1]]))
        return jnp.diag(own) + jnp.diag(beside, 1) + jnp.diag(beside, -1)


def cross(first: Any, second: Any, weights: Array) -> Array:
    """`A' W B`."""
    if isinstance(second, Constant):
        return first.project(weights)[:, None]
    if isinstance(first, Constant):
        return second.project(weights)[None]
    return jax.vmap(lambda column: second.project(column * weights))(first.columns)
