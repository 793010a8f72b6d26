"""The distribution of a response whose main predictor has an unknown normal effect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.law import Law
from glmjax.estimation.estimate import Estimate
from glmjax.families.averaged import normal_nodes
from glmjax.inference.distributions import law, outcomes_at, within_limits

_HALVINGS = 44


def marginal_law(
    estimate: Estimate, predictors: Sequence[np.ndarray], spread: np.ndarray, precision: np.ndarray
) -> Any:
    """`spread` is the effect's standard deviation. It has a `Law`'s `split` and `quantile`."""
    eta, *further = predictors
    if estimate.model.linear:
        precision = 1 / (1 / precision + spread**2 / estimate.dispersion)
        return law(estimate, outcomes_at(estimate, predictors), precision)

    def at(node: float) -> Law:
        moved = within_limits(estimate, eta + node * spread)
        return law(estimate, outcomes_at(estimate, [moved, *further]), precision)

    (below, _), (_, variance), (above, _) = (at(node).moments() for node in (-0.5, 0, 0.5))
    steepness = np.nanquantile(abs(above - below) / np.sqrt(variance + 1e-300), 0.99)
    nodes, weights = normal_nodes(np.clip(0.7 / (steepness + 1e-9), 0.05, 0.5), 5.5)
    lattice = 1 / precision if estimate.family.exponential else 1.0
    return _Mixture(
        [*map(at, nodes)], weights, lattice * (not estimate.family.estimates_dispersion)
    )


class _Mixture(NamedTuple):
    laws: Sequence[Law]
    weights: np.ndarray
    lattice: Any  # the gap between the values, if they are discrete

    def split(self, y: np.ndarray) -> Any:
        return sum(
            w * np.array(own.split(y)) for own, w in zip(self.laws, self.weights, strict=True)
        )

    def quantile(self, p: float) -> np.ndarray:
        low, high = np.sort([self.laws[end].quantile(p) for end in (0, -1)], axis=0)
        step = self.lattice * bool(self.laws[0].split(self.laws[0].quantile(0.5))[1].all())
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            middle = np.floor(middle / step + 1e-9) * step if np.all(step) else middle
            enough = self.split(middle)[2] <= 1 - p
            low, high = np.where(enough, low, middle + step), np.where(enough, middle, high)
            if np.all(low >= high - step / 2):
                break
        return high
