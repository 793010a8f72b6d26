"""The designs of further linear predictors, and the blocks of information between two designs.

Each has a design's `width`, `times`, `project` and `gram`. A predictor is one number, a number for
each row, or a vector for each row, with shape (m, n).
"""

from typing import Any, NamedTuple

from glmjax.numerics.control import Array, each, namespace
from glmjax.numerics.linalg import pairs, project, total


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
    """Several predictors on one design."""

    design: Any
    copies: int

    @property
    def width(self) -> int:
        return self.copies * self.design.width

    def times(self, coef: Array) -> Array:
        return each(self.design.times, coef.reshape(self.copies, -1))

    def project(self, values: Array) -> Array:
        return each(self.design.project, values).ravel()

    def gram(self, weights: Array) -> Array:
        i, j, pair = pairs(self.copies)
        blocks = each(self.design.gram, weights[i, j])
        return blocks[pair].transpose(0, 2, 1, 3).reshape(self.width, self.width)


class Thresholds(NamedTuple):
    """The cut below each row's class and the cut above it. An end class has zero for one."""

    classes: Array
    width: int

    @property
    def indicators(self) -> Array:
        """Of shape (2, width, n)."""
        xp = namespace(self.classes)
        cuts = xp.arange(self.width, dtype=self.classes.dtype)[:, None]
        return xp.stack([self.classes == cuts + 1, self.classes == cuts]).astype(cuts.dtype)

    def times(self, coef: Array) -> Array:
        xp = namespace(coef, self.classes)
        cuts, index = xp.pad(coef, 1), self.classes.astype(int)
        return xp.stack([cuts[index], cuts[index + 1]])

    def project(self, values: Array) -> Array:
        return sum(map(project, self.indicators, values))

    def gram(self, weights: Array) -> Array:
        xp = namespace(weights)
        beside = project(self.indicators[0], weights[0, 1])[:-1]
        own = self.project(xp.stack([weights[0, 0], weights[1, 1]]))
        return xp.diag(own) + xp.diag(beside, 1) + xp.diag(beside, -1)


def cross(first: Any, second: Any, weights: Array) -> Array:
    """`A' W B`."""
    if isinstance(second, Constant):
        return first.project(weights)[:, None]
    if isinstance(first, Constant):
        return second.project(weights)[None]
    if isinstance(second, Thresholds):
        below, above = second.indicators * weights[:, None]
        return each(first.project, below + above).T
    return first.cross(second, weights)
