"""Linear predictors and means at new rows, with their intervals."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy

from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.designs.dense import Dense
from glmjax.designs.sparse import design_of
from glmjax.estimation.estimate import Estimate
from glmjax.inference import wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.distributions import distribution, variance
from glmjax.numerics.calculus import expand, slope
from glmjax.numerics.control import Array

_NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their rounding
_MIXTURES = 4
_OVERFLOW = 700  # a predictor whose exponential is no longer finite


def on_basis(estimate: Estimate, X: np.ndarray) -> Dense:
    """New rows of the design, in the coordinates of the estimate's parameters and covariance."""
    basis = estimate.solution.basis
    return design_of(X) if basis is None else design_of(X).rebased(basis)


@np.errstate(invalid="ignore")
def linear_predictor(estimate: Estimate, X: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """NaN where the fit does not determine it, and infinite along a direction of separation."""
    solution = estimate.solution
    eta = on_basis(estimate, X).times(solution.params[: estimate.width])
    eta = eta if offset is None else eta + offset
    if estimate.kept.all():
        return eta

    def moved_by(changes: np.ndarray) -> np.ndarray:
        if changes.shape[1] > _MIXTURES:  # a row that any of them moves is moved by a mixture
            shares = np.random.default_rng(0).uniform(1, 2, (changes.shape[1], _MIXTURES))
            changes = changes / np.abs(changes).max(axis=0) @ shares
        terms = abs(X) @ np.abs(changes)
        noise = _NOTICEABLE * terms + 1e-12 * np.nanmax(terms, axis=0, initial=0)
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
    rounding = 1e-9 * estimate.reach
    outside = (eta < limits.min() - rounding) | (eta > limits.max() + rounding)
    for limit, end, other in zip(limits, ends, limits[::-1], strict=True):
        if np.isfinite(end):
            mu[eta <= limit if limit < other else eta >= limit] = end
    return np.where(outside, np.nan, mu), outside


def _link_slopes(model: Model, eta: Array) -> tuple[Array, Array]:
    return expand(model.link.inverse, eta)[1:]


def slopes(estimate: Estimate, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean's first and second derivatives in `eta`, which vanish where that is infinite."""
    first, second = by_row(_link_slopes, estimate.model, eta)
    flat = np.isinf(eta) | (np.isnan(first) & (abs(eta) > _OVERFLOW))
    first[flat] = second[flat] = 0
    return first, second


class Band(NamedTuple):
    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@np.errstate(invalid="ignore")
def link_errors(covariance: Covariance, design: Dense, eta: np.ndarray) -> np.ndarray:
    """Standard errors of the predictor `eta` of the rows of `design`, which is on the basis."""
    variances, finite = design.quadratic(covariance.on_basis), np.isfinite(eta)
    if covariance.finding:
        variances[variances < design.quadratic(covariance.floor)] = np.nan
    se = np.sqrt(variances, out=variances)
    if (np.isnan(se) & finite).any():
        covariance.warn_of_missing_errors()
    se[~finite] = np.nan
    return se


def _carry_over(model: Model, eta: Array, se: Array, quantile: Array) -> tuple[Array, ...]:
    """The mean's standard error, and the ends of the predictor's interval as means."""
    mu, rise = model.link.inverse(eta), slope(model.link.inverse, eta)
    first, last = model.limits
    reach = quantile * se * jnp.where((rise < 0) | ((rise == 0) & (first > last)), -1, 1)
    ends = []
    for side, bound in zip((-1, 1), model.family.means, strict=True):
        end = eta + side * reach
        value = model.link.inverse(
            jnp.clip(end, jnp.minimum(first, last), jnp.maximum(first, last))
        )
        # An end on the wrong side of the mean has passed a pole, as the inverse link has at zero.
        beyond = side * (value - mu) < -1e-9 * abs(mu)
        beyond |= jnp.isfinite(bound) & ~model.feasible(end) & (se > 0)
        ends.append(jnp.where(beyond, bound, value))
    return abs(rise) * se, *ends


def mean_band(
    covariance: Covariance, eta: np.ndarray, se: np.ndarray, mu: np.ndarray, quantile: Any
) -> Band:
    """Wald's interval for the predictor, cut at the link's limits and carried over to `mu`."""
    quantile = np.broadcast_to(quantile, len(eta))
    if (unknown := np.isnan(mu)).any():
        se = np.where(unknown, np.nan, se)
    return Band(mu, *by_row(_carry_over, covariance.estimate.model, eta, se, quantile))


def prediction_limits(
    covariance: Covariance, means: Band, precision: np.ndarray, level: float
) -> np.ndarray:
    """Limits for a new response, of shape (2, rows).

    They are the family's quantiles, at the lower precision that adds the fitted mean's variance to
    the response's own, and at the tail area that turns a normal quantile into Student's. For the
    Gaussian family that is the exact interval.
    """
    estimate, known = covariance.estimate, np.isfinite(means.se * precision)
    mu, se, precision = means.estimate[known], means.se[known], precision[known]
    own = variance(estimate, mu)
    lowered = precision / (1 + precision * se**2 / np.where(own > 0, own, 1))
    if estimate.model.family.takes_trials:
        lowered = np.maximum(np.round(lowered), 1)
    widened = distribution(estimate, mu, lowered)
    ends = np.array(widened.limits(scipy.special.ndtr(-wald.quantile(level, covariance.df))))
    if not estimate.model.family.estimates_dispersion:
        ends = np.round(ends * precision) / precision
    limits = np.full((2, len(known)), np.nan)
    limits[:, known] = np.clip(ends, *estimate.model.family.means)
    return limits
