"""What the steps need of an information matrix, in whatever form suits the design."""

from typing import Protocol

from glmjax.numerics.control import Array


class Curvature(Protocol):
    """It includes a penalty's own. Newton's step takes a plain matrix instead."""

    def diagonal(self) -> Array: ...

    def __matmul__(self, vectors: Array) -> Array: ...

    def solve(self, free: Array, values: Array) -> Array:
        """On the `free` rows and columns, with zeros elsewhere. NaN unless positive definite."""
