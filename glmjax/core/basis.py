"""Coordinates in which a design is well conditioned, and the columns that add nothing."""

from typing import NamedTuple

import numpy as np

from glmjax.numerics.control import Array, namespace


class Basis(NamedTuple):
    """The change of columns `Z = (X - centre) @ rotation`.

    The centre is subtracted before anything is multiplied, so timestamps keep their digits.
    """

    constant: Array  # X @ constant is the column of ones; zero if the design has none
    centre: Array
    rotation: Array

    @classmethod
    def of(cls, matrix: Array) -> "Basis":
        """With no centre."""
        zero = namespace(matrix).zeros(len(matrix), matrix.dtype)
        return cls(zero, zero, matrix)

    def apply(self, X: Array) -> Array:
        ones = X @ self.constant + ~self.constant.any()
        return (X - ones[:, None] * self.centre) @ self.rotation

    @property
    def matrix(self) -> Array:
        """Takes coefficients on `Z` to coefficients on `X`."""
        if isinstance(self.centre, np.ndarray) and not (self.centre.any() and self.constant.any()):
            return self.rotation
        return self.rotation - self.constant[:, None] * (self.centre @ self.rotation)

    @property
    def only_drops_columns(self) -> bool:
        """Of a NumPy basis. A design may then ignore it, as the caller masks those columns."""
        plain = np.count_nonzero(self.rotation) == np.count_nonzero(self.rotation.diagonal() == 1)
        return plain and not self.centre.any()

    def then(self, rotation: Array) -> "Basis":
        return self._replace(rotation=self.rotation @ rotation)


class Span(NamedTuple):
    """What a design's columns span on some of its rows."""

    basis: Basis  # orthonormal, unless the columns themselves are good enough
    standard: Basis  # only shifted and scaled
    kept: Array  # the columns that do not depend on those to their left
    null: Array  # for each other column, a combination that vanishes, with 1 for that column
    inverse_gram: Array  # of Z, on the kept columns
    reach: Array  # of Z: a typical large value in each column

    @property
    def is_plain(self) -> bool:
        """Of a NumPy span: whether the columns will do as they are."""
        return bool(self.kept.all()) and self.basis.only_drops_columns

    @property
    def dependent(self) -> Array:
        """The columns that take part in a vanishing combination."""
        return (self.null != 0).any(axis=1) | ~self.kept
