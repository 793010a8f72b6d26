"""The linear predictors of some rows, each a design times its own run of a fit's parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.basis import Basis
from glmjax.designs.dense import Dense
from glmjax.designs.stacked import Stacked, bilinear
from glmjax.diagnosis import recession
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.posing import designs_of

_NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their rounding
_MIXTURES = 4


class Predictor(NamedTuple):
    design: Dense
    slots: slice

    def covariances(self, other: "Predictor", matrix: np.ndarray) -> np.ndarray:
        """Of the two predictors in each row, given that of the parameters."""
        return bilinear(self.design, matrix[self.slots, other.slots], other.design)


@dataclass(frozen=True, eq=False)
class Predictors:
    """Of new rows, or without `new` of the rows that an estimate has in memory."""

    estimate: Estimate
    new: Any = None  # their design
    offset: np.ndarray | None = None
    centred: bool = True  # against any thresholds, which moves no outcome and keeps its digits
    # Of the known random effects in the offset: how they fall as each parameter rises, and their
    # variance with those held. And the standard deviation of the unknown ones.
    effects: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None
    spread: np.ndarray | None = None

    @classmethod
    def fitted(cls, estimate: Estimate, centred: bool = True) -> "Predictors":
        return cls(estimate, None, estimate.offset, centred)

    @property
    def is_new(self) -> bool:
        return self.new is not None

    @cached_property
    def _stacked(self) -> Stacked:
        estimate = self.estimate
        if not self.is_new:
            estimate.design()  # which refuses an X that has been changed
        designs = designs_of(estimate.encoder, self.new) if self.is_new else estimate.block.designs
        return Stacked.by_run(estimate.family, designs)

    @cached_property
    def raw(self) -> list[Predictor]:
        """As functions of the coefficients."""
        return list(map(Predictor, *self._stacked))

    @cached_property
    def on_basis(self) -> list[Predictor]:
        """As functions of the solution's parameters, whose covariance is well conditioned."""
        estimate, basis, rebased = self.estimate, self.estimate.solution.basis, {}
        if basis is None:
            return self.raw
        if not self.is_new and len(self.raw) == 1:
            return [self.raw[0]._replace(design=estimate.design())]

        def moved(design: Dense, slots: slice) -> Predictor:
            if id(design) not in rebased:
                own = basis.constant[slots], basis.centre[slots], basis.rotation[slots, slots]
                rebased[id(design)] = design.rebased(Basis(*own))
            return Predictor(rebased[id(design)], slots)

        (design, slots), *further = (moved(*own) for own in self.raw)
        if self.centred and estimate.family.has_thresholds:  # whose rows hold the centre
            centre = basis.rotation[-1, slots]
            design = design.rebased(Basis(0 * centre, centre, np.eye(len(centre))))
        return [Predictor(design, slots), *further]

    def at(self, params: np.ndarray) -> list[np.ndarray]:
        """With the offset, for parameters on the basis."""
        eta, *further = (design.times(params[slots]) for design, slots in self.on_basis)
        return [eta if self.offset is None else eta + self.offset, *further]

    @cached_property
    @np.errstate(invalid="ignore")
    def values(self) -> list[np.ndarray]:
        """Several predictors stay finite, far along any direction of separation. A lone one goes
        to its limit, and is NaN where the fit leaves it open."""
        estimate, solution = self.estimate, self.estimate.solution
        if not (self.is_new or estimate.family.joint):
            return [estimate.eta]
        values = self.at(solution.params)
        if estimate.kept.all() or estimate.family.joint:
            return values
        (eta,) = values
        if solution.faces is not None:
            eta += self.limits()[0]
        elif estimate.diverging.any():  # as saved in version 1, which knows only one direction
            (away,) = self.drift(solution.direction[:, None])[0]
            eta[self.drift(solution.flats).any(axis=(0, 1))] = np.nan
            eta[away != 0] = np.inf * away[away != 0]
        eta[self.drift(solution.null[:, estimate.aliased]).any(axis=(0, 1))] = np.nan
        return values

    def limits(self, margins: np.ndarray | None = None) -> np.ndarray:
        """What separation adds to each predictor, or to these combinations of them, by row: zero,
        an infinity, or NaN where the directions that prove it disagree."""
        margins = np.eye(len(self.raw)) if margins is None else margins
        return recession.limits(self.estimate.solution, self._stacked, margins)

    @np.errstate(invalid="ignore")
    def drift(self, changes: np.ndarray, rounding: float = _NOTICEABLE) -> np.ndarray:
        """What changes of the coefficients do beyond rounding, by change, predictor and row."""
        if changes.shape[1] > _MIXTURES:  # a row that any of them moves is moved by a mixture
            shares = np.random.default_rng(0).uniform(1, 2, (changes.shape[1], _MIXTURES))
            changes = changes / np.abs(changes).max(axis=0) @ shares
        moves = np.array([design.X @ changes[slots] for design, slots in self.raw])
        terms = np.array([abs(design.X) @ abs(changes[slots]) for design, slots in self.raw])
        if self.estimate.family.has_thresholds:  # which move as one, against the main predictor
            moves, terms = moves - moves[-1], terms + terms[-1]
        noise = rounding * terms + 1e-12 * np.nanmax(terms, axis=(0, 1), initial=0)
        return np.where(abs(moves) > noise, moves, 0).transpose(2, 0, 1)

    def variances(self, slopes: np.ndarray | None, matrix: np.ndarray) -> np.ndarray:
        """By outcome and row, from `slopes` by outcome, predictor and row, and the parameters'
        covariance. Without slopes, of the first predictor."""
        each, total = self.on_basis, 0
        if self.effects:
            lift, own = self.effects()
            slopes = np.ones((1, 1, len(own))) if slopes is None else slopes
            each = [*each, Predictor(Dense(lift), slice(0, lift.shape[1]))]
            slopes, total = np.hstack([slopes, -slopes[:, :1]]), slopes[:, 0] ** 2 * own
        if slopes is None:
            return each[0].covariances(each[0], matrix)[None]
        for j, k in combinations_with_replacement(np.flatnonzero(slopes.any(axis=(0, 2))), 2):
            both = slopes[:, j] * slopes[:, k] * each[j].covariances(each[k], matrix)
            total = total + (1 if j == k else 2) * both
        return total + 0 * slopes[:, 0]

    def gradients(self, slopes: Sequence[np.ndarray], rows: slice) -> np.ndarray:
        """Of one outcome in a few rows, in the parameters on the basis."""
        pairs = zip(self.on_basis, slopes, strict=True)
        return np.hstack([slope[rows, None] * own.design.take(rows) for own, slope in pairs])
