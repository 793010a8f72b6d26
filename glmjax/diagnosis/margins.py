"""The margins of a family with several predictors, as a design with a row for each row's margin."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Family


class Margins(NamedTuple):
    """The first margin of every row comes first, and then the second."""

    family: Family
    block: Block

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self._of(np.vstack(self._predictors(coef))).ravel()

    def project(self, values: np.ndarray) -> np.ndarray:
        designs, n = self.family.designs(self.block), len(self.block.y)
        shapes = self.family.products(self.block, np.zeros(sum(own.width for own in designs)))
        heights = [len(np.atleast_2d(shape)) for shape in shapes]
        units = np.eye(sum(heights))[..., None] + np.zeros(n)
        pulls = np.array([(self._of(unit) * values.reshape(-1, n)).sum(axis=0) for unit in units])
        parts = zip(designs, np.split(pulls, np.cumsum(heights)[:-1]), shapes, strict=True)
        return np.concatenate(
            [d.project(pull if np.ndim(s) == 2 else pull[0]) for d, pull, s in parts]
        )

    def along(self, faces: np.ndarray, directions: np.ndarray) -> np.ndarray:
        side, rows = divmod(faces, len(self.block.y))
        few = self._replace(block=self.block.subset(rows))
        picks = side * len(rows) + np.arange(len(rows))
        moves = [few.times(direction)[picks] for direction in directions.T if len(rows)]
        return np.transpose(moves).reshape(len(rows), directions.shape[1])

    def _predictors(self, coef: np.ndarray) -> list[Any]:
        zero = np.zeros(len(self.block.y))
        return [values + zero for values in self.family.products(self.block, coef)]

    def _of(self, predictors: np.ndarray) -> np.ndarray:
        return self.family.margins(self.block.y, predictors)
