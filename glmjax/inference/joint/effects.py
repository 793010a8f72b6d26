"""Average slopes and contrasts of the mean, through every predictor that a variable enters."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.solution import Solution
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.effects import choose_scale, contrast_of
from glmjax.inference.joint.outcomes import ByRow, outcome, over_rows, runs, with_jacobian
from glmjax.inference.population import Population
from glmjax.inference.variables import Variable, require_variable, variables_of
from glmjax.numerics.control import Array


def _slope(
    model: Model, coef: Array, design: Block, offset: Array, change: Block, shift: Array
) -> Array:
    return jax.jvp(partial(outcome("response"), model, coef), (design, offset), (change, shift))[1]


class _Averaging:
    """Averages by group and then by class, in one vector. It acts as an `Effect` does."""

    is_ratio = False

    def __init__(self, population: Population, name: str) -> None:
        self.population, self.name = population, name
        self.estimate = population.estimate
        require_variable(self.estimate.encoder, name)

    def change(self, how: Any) -> tuple[np.ndarray, np.ndarray]:
        """In the design and in the offset, where `how` takes a `Variable` to its change."""
        estimate, encoder = self.estimate, self.estimate.encoder
        X, n = np.asarray(estimate.data.X), len(estimate.data.y)
        change, shift = np.zeros_like(X), np.zeros(n)
        owners = (encoder.main, *encoder.further.values())
        for own, at in zip(owners, estimate.encoder.columns, strict=True):
            if own and at and self.name in variables_of(own):
                skipped = encoder.skipped * (own is encoder.main)
                data = replace(estimate.data, X=X[:, at], encoder=own)
                alone = _Alone(estimate.model, data, Solution(None, None, 0))
                moved = how(variable := Variable(alone, self.name))
                change[:, [j + at.start - skipped for j in variable.columns]] = moved[:, :-1]
                shift += moved[:, -1]
        return change, shift

    def average(self, f: ByRow, coef: np.ndarray, shares: np.ndarray, *arrays: np.ndarray) -> Any:
        groups = self.population.groups
        sums = np.zeros((groups.max() + 1, 1))
        for run in runs(self.estimate, len(shares)):
            values = over_rows(f, self.estimate, coef, *(array[run] for array in arrays))
            own = Dense(values.reshape(len(values), -1)).sum_by(shares[run], groups[run])
            sums = sums + np.pad(own, ((0, len(sums) - len(own)), (0, 0)))
        return sums.reshape(-1, *values.shape[2:])

    def expanded(self, f: ByRow, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef, shares = self.estimate.finite_coef, self.population.shares()
        both = self.average(with_jacobian(f), coef, shares, *arrays)
        return both[:, 0], both[:, 1:]

    def on_basis(self, gradients: np.ndarray) -> np.ndarray:
        estimate = self.estimate
        if not estimate.kept.all():
            null = estimate.solution.null[:, ~estimate.kept]
            size = abs(gradients / estimate.column_sizes).max() * (
                abs(null.T) @ estimate.column_sizes
            )
            if (abs(gradients @ null) > 1e-6 * size).any():
                raise InputError(
                    f"The data do not determine the effect of `{self.name}`, because of aliasing "
                    "or separation. Drop or merge the terms that have no finite estimate."
                )
        return gradients @ estimate.to_coef

    def replicated(self, params: np.ndarray, weights: np.ndarray | None) -> tuple[Any, Any]:
        """A bootstrap replicate's coefficients, and each row's share in it."""
        return self.estimate.to_coef @ params, self.population.shares(weights)


class _Alone(Estimate):
    """One formula's columns, as a `Variable` takes them."""

    @property
    def width(self) -> int:
        return len(self.data.encoder.terms)


class Slope(_Averaging):
    def __init__(self, population: Population, name: str) -> None:
        super().__init__(population, name)
        estimate = self.estimate
        self.arrays = (
            np.asarray(estimate.data.X),
            estimate.block.offset,
            *self.change(Variable.derivative),
        )

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = self.expanded(_slope, *self.arrays)
        return values, self.on_basis(gradients)

    def replicate(self, params: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return self.average(_slope, *self.replicated(params, weights), *self.arrays)


class Contrast(_Averaging):
    def __init__(
        self, population: Population, name: str, settings: tuple[Any, Any], scale: str
    ) -> None:
        super().__init__(population, name)
        estimate = self.estimate
        self.scale, self.is_ratio = choose_scale(scale, estimate), scale != "difference"
        changes = (self.change(lambda own, to=to: own.change_to(to)) for to in settings)
        self.worlds = [
            (np.asarray(estimate.data.X) + X, estimate.block.offset + s) for X, s in changes
        ]
        self.standardized = [self.expanded(outcome("response"), *world) for world in self.worlds]

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = contrast_of(self.standardized, self.scale)
        return values, self.on_basis(gradients)

    def replicate(self, params: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        point = self.replicated(params, weights)
        first, second = (self.average(outcome("response"), *point, *w) for w in self.worlds)
        return self.scale.transform(second) - self.scale.transform(first)
