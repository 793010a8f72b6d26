"""Linear predictors and means at new rows."""

import numpy as np

from glmjax.core.control import Array
from glmjax.core.model import Model
from glmjax.host.design import Dense
from glmjax.host.engine import by_row
from glmjax.host.estimate import Estimate

_NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their rounding


def on_basis(estimate: Estimate, X: np.ndarray) -> Dense:
    """New rows of the design, in the coordinates of the estimate's parameters and covariance."""
    basis = estimate.solution.basis
    return Dense(X) if basis is None else Dense(X).rebased(basis)


@np.errstate(invalid="ignore")
def linear_predictor(estimate: Estimate, X: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """NaN where the fit does not determine it, and infinite along a direction of separation."""
    solution = estimate.solution
    eta = on_basis(estimate, X).times(solution.params[: estimate.width])
    eta = eta if offset is None else eta + offset
    if estimate.kept.all():
        return eta

    def moved_by(changes: np.ndarray) -> np.ndarray:
        size = np.nanmax(np.abs(X), axis=0, initial=0) @ np.abs(changes)
        noise = _NOTICEABLE * (np.abs(X) @ np.abs(changes)) + 1e-12 * size
        return (np.abs(X @ changes) > noise).any(axis=1)

    eta[moved_by(solution.null[:, ~estimate.kept])] = np.nan
    receding = moved_by(solution.direction[:, None]) & ~moved_by(solution.null[:, estimate.aliased])
    eta[receding] = np.inf * (X[receding] @ solution.direction)
    return eta


def _inverse_link(model: Model, eta: Array) -> Array:
    return model.link.inverse(eta)


def mean(estimate: Estimate, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means, and the rows that are NaN because `eta` lies beyond what the family allows.

    A predictor that passes a limit by rounding alone gives the limit.
    """
    model = estimate.model
    mu, outside = by_row(_inverse_link, model, eta), np.zeros(len(eta), bool)
    if not model.bounded and not np.isinf(eta).any():
        return mu, outside
    limits, ends = estimate.limits, model.family.means
    rounding = 1e-9 * np.abs(estimate.finite_eta - estimate.problem.offset).max()
    outside = (eta < limits.min() - rounding) | (eta > limits.max() + rounding)
    for limit, end, other in zip(limits, ends, limits[::-1], strict=True):
        if np.isfinite(end):
            mu[eta <= limit if limit < other else eta >= limit] = end
    return np.where(outside, np.nan, mu), outside
