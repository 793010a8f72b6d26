"""An estimate's rows in memory, with their designs and predictors."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from glmjax.core.block import Block
from glmjax.core.rows import Problem
from glmjax.core.rowwise import limits_of
from glmjax.data.encoder import Encoded
from glmjax.data.tables import hold
from glmjax.designs.dense import Dense
from glmjax.designs.sparse import design_of
from glmjax.diagnosis.task import rebase
from glmjax.errors import InputError
from glmjax.estimation.posing import pose, rows_of
from glmjax.estimation.solved import Solved
from glmjax.numerics.control import Array


def total_of(first: Array, second: Array) -> Array:
    """Of two offsets, either of which may be None."""
    return second if first is None else first if second is None else first + second


class Predicted(Solved):
    @property
    def problem(self) -> Problem:
        """On the designs' own columns."""
        self._require_unchanged()
        return pose(self.model, self.data, self.penalty, self.stream)

    def _require_rows(self) -> None:
        if self.stream is not None:
            raise TypeError("The rows of a stream are reached through `fold` or `map`.")

    def _require_unchanged(self) -> None:
        witness = vars(self).get("_witness")
        if witness is not None and not np.allclose(self._predictor(), witness, 1e-12, 1e-12):
            raise InputError(
                "X was changed after the fit, which keeps a reference to a large X and no copy. "
                "Fit again, or pass X.copy()."
            )

    @cached_property
    def block(self) -> Block:
        """On the designs' own columns, with arrays for weights and offset."""
        self._require_rows()
        block, columns = rows_of(self.data).first, self.shared.columns
        design = block.design if columns is None else Dense(columns)
        return block._replace(design=design, offset=self.offset).complete()

    @cached_property
    def offset(self) -> np.ndarray | None:
        """With the effects of the rows' groups, so that all else is conditional on those."""
        return total_of(self.data.offset, self.shared.shift)

    @cached_property
    def uncentred(self) -> Self:
        """The same fit on the design's own columns, in which other values can be put."""
        if self.shared.columns is None:
            return self
        shared = self.shared.uncentred(self.finite_coef)
        return replace(self, solution=self.solution._replace(shared=shared))

    def encode(self, new: Any, **options: Any) -> Encoded:
        """`Encoder.encode`, with the effects of the new rows' groups in the offset."""
        encoded = self.encoder.encode(new := hold(new), **options)
        X, shift = self.shared.place(encoded.X, new)
        return encoded._replace(X=X, offset=total_of(encoded.offset, shift))

    @cached_property
    def conditioned(self) -> Block:
        """The same on the solution's basis."""
        return self.on_basis(self.block)

    def on_basis(self, block: Block) -> Block:
        """A block of these rows or of new ones, on the solution's basis. A saved model with several
        predictors has only `finite_coef` and `to_coef`."""
        basis = self.solution.basis
        return block if basis is None else rebase(block, self.solution.bases or [basis])

    def design(self, raw: bool = False) -> Dense:
        """The main design on the solution's basis, or if `raw`, every formula's own columns."""
        self._require_unchanged()
        whole = self.block.design if len(self.block.designs) == 1 else design_of(self.data.X)
        return whole if raw else self.conditioned.design

    @property
    def predictors(self) -> list[np.ndarray]:
        """Of the finite fit, as `Family.predictors` gives them."""
        return self.family.predictors(self.conditioned, self.solution.params)

    def _predictor(self) -> np.ndarray:
        eta = self.family.products(self.conditioned, self.solution.params)[0]
        return eta if self.offset is None else eta + self.offset

    @cached_property
    def finite_eta(self) -> np.ndarray:
        """The main predictor of the finite fit. If it is the only one, it means nothing in a
        separated row."""
        return self._predictor()

    @cached_property
    def separated(self) -> np.ndarray:
        return self._flags(self.solution.separated, len(self.block.y))

    @cached_property
    def boundary(self) -> np.ndarray:
        return self._flags(self.solution.boundary, len(self.block.y))

    @cached_property
    def limits(self) -> np.ndarray:
        """The predictor at the family's lowest and highest mean."""
        return limits_of(self.model)

    @cached_property
    def eta(self) -> np.ndarray:
        """The linear predictor: infinite in separated rows, and on its limit in boundary rows."""
        exact = self.separated | self.boundary
        if not exact.any():
            return self.finite_eta
        at_low = self.block.y == self.model.family.means[0]
        return np.where(exact, np.where(at_low, *self.limits), self.finite_eta)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many observations each row stands for."""
        frequencies = self.data.freq_weights
        return np.broadcast_to(1.0, self.block.y.shape) if frequencies is None else frequencies
