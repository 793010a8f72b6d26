"""The designs that a batch's models have in common, as one set of coordinates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.core.family import Family
from glmjax.core.start import by_coefficient
from glmjax.data import Dataset
from glmjax.fitting.chunks import SharedDesign, share


class Shared(NamedTuple):
    family: Family
    parts: list[Any]  # a `SharedDesign` for each formula, or None for a constant

    @classmethod
    def of(
        cls, family: Family, data: Dataset, dropped: np.ndarray, rows: np.ndarray | None = None
    ) -> "Shared":
        """`dropped` masks the columns of `data.X`."""
        columns = data.encoder.columns
        return cls(family, [at and share(data.X[:, at], dropped[at], rows) for at in columns])

    @property
    def main(self) -> SharedDesign:
        return self.parts[0]

    @property
    def designs(self) -> list[Any]:
        return [own and own.design for own in self.parts]

    def by_coefficient(self, f: Callable[[SharedDesign], np.ndarray]) -> np.ndarray:
        return by_coefficient(self.family, [own and f(own) for own in self.parts])

    @property
    def to_coef(self) -> np.ndarray | None:
        if all(own.to_coef is None for own in self.parts if own):
            return None
        runs = self.family.runs([own and own.matrix for own in self.parts], np.ones((1, 1)))
        return scipy.linalg.block_diag(*runs[: len(runs) - self.family.nuisance])
