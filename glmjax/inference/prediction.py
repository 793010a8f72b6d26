"""What a fit predicts. Each outcome is a function of a row's predictors, differentiated there."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from glmjax.core.dependence import Need
from glmjax.core.link import POSITIVE, REAL, Interval
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.designs.stacked import runs_of
from glmjax.diagnosis.recession import class_margins
from glmjax.estimation.estimate import Estimate
from glmjax.inference import distributions, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.mixtures import marginal_law
from glmjax.inference.predictors import Predictors
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array

_OVERFLOW = 700  # a predictor whose exponential is no longer finite

# Of a model and vectors by row, for `by_row`. It gives a row for each class, or else one row.
OfRows = Callable[..., Array]


@cache
def outcome(name: str) -> OfRows:
    """Of the predictors: `"link"`, or one of the family's `outcomes`."""

    def of(model: Model, *predictors: Array) -> Array:
        eta, further = model.family.arranged(predictors)
        outcomes = model.family.at(further).outcomes(eta, model.link)
        return jnp.atleast_2d(eta if name == "link" else outcomes[name])

    return of


def along(f: OfRows, model: Model, at: Sequence[Array], direction: Sequence[Array]) -> Array:
    """The derivative of `f`, which vanishes where a predictor has reached an infinite limit."""
    rate = jax.jvp(lambda *values: f(model, *values), tuple(at), tuple(direction))[1]
    far = reduce(jnp.logical_or, (abs(own) > _OVERFLOW for own in at))
    return jnp.where(jnp.isinf(at[0]) | (far & jnp.isnan(rate)), 0, rate)


@cache
def slopes_of(f: OfRows) -> OfRows:
    """Its derivatives, by outcome, argument and row."""

    def slopes(model: Model, *at: Array) -> Array:
        units = jnp.eye(len(at))[..., None] + jnp.zeros_like(at[0])
        return jax.vmap(lambda unit: along(f, model, at, list(unit)), out_axes=1)(units)

    return slopes


def outcomes(
    estimate: Estimate, name: str, predictors: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """By outcome and row, and the rows that are NaN because the link gives no mean there.

    A predictor that passes a limit by rounding alone gives the limit.
    """
    model, eta = estimate.fixed_model, predictors[0]
    outside = np.zeros(len(eta), bool)
    if name == "link" and len(predictors) == 1:
        return eta[None].copy(), outside
    estimate.shared.require(Need.MEANS)
    values = by_row(outcome(name), model, *predictors)
    if name != "response" or not (model.bounded or np.isinf(eta).any()):
        return values, outside
    limits, rounding = estimate.limits, 1e-9 * estimate.reach
    outside = (eta < limits.min() - rounding) | (eta > limits.max() + rounding)
    outside |= np.isnan(values[0]) & np.isfinite(np.array(predictors)).all(axis=0)
    near = rounding / 1000 * bool(estimate.on_boundary.size)  # as the fit's own rows may be
    for limit, end, other in zip(limits, model.family.means, limits[::-1], strict=True):
        if np.isfinite(end):
            values[:, eta <= limit + near if limit < other else eta >= limit - near] = end
    return np.where(outside, np.nan, values), outside


@np.errstate(invalid="ignore")
def predict(rows: Predictors, name: str) -> tuple[np.ndarray, np.ndarray]:
    """`outcomes`, and NaN where a value is missing, or aliasing or separation leaves it open."""
    estimate = rows.estimate
    values, outside = outcomes(estimate, name, rows.values)
    if estimate.family.joint:
        values[:, np.isnan(rows.values[0])] = np.nan
    if estimate.family.joint and estimate.aliased.any():
        # A moved predictor need not matter: a count behind a closed hurdle does not.
        for drift in rows.drift(estimate.solution.null[:, estimate.aliased], 1e-9):
            size = abs(drift).max(axis=0)
            moved, _ = outcomes(estimate, name, list(rows.values + drift / (size + (size == 0))))
            values[~np.isclose(moved, values, 1e-9, 1e-9)] = np.nan
    if estimate.family.joint and estimate.solution.faces is not None:
        values[_left_open(rows, name)] = np.nan
    return values, outside


def _left_open(rows: Predictors, name: str) -> np.ndarray:
    """By outcome and row: whether it depends on which direction of separation is taken."""
    estimate, count = rows.estimate, len(rows.values)
    if estimate.family.categorical and name == "response":  # one lost margin rules a class out
        classes = map(rows.limits, class_margins(estimate.family, count))
        return np.array([np.isnan(own).any(axis=0) & ~(own < 0).any(axis=0) for own in classes])
    unknown, steps = np.isnan(rows.limits()), np.linspace(1, 2, count)[:, None]
    points = rows.values, *(list(np.where(unknown, at, rows.values)) for at in (steps / 4, steps))
    own, *others = (outcomes(estimate, name, at)[0] for at in points)
    return ~np.isclose(others, own, 1e-9, 1e-9).all(axis=0)


class Band(NamedTuple):
    """Each by outcome and row."""

    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@np.errstate(all="ignore")
def band(
    covariance: Covariance, rows: Predictors, name: str, values: np.ndarray, level: float
) -> Band:
    """Wald's interval around `values`, made on a scale that keeps it within the outcome's range.

    That is the link's scale if the outcome depends on a lone predictor.
    """
    rows.estimate.shared.require(Need.MEAN_ERRORS)
    model, lone = rows.estimate.fixed_model, not rows.estimate.family.joint
    slopes = None if lone else by_row(slopes_of(outcome(name)), model, *rows.values)
    known = np.isfinite(rows.values[0]) & ~np.isnan(values)
    se = _errors(covariance, rows, slopes, known)
    quantile = wald.quantile(level, _df(covariance, rows, slopes))
    if lone and name == "response":
        quantile = np.broadcast_to(quantile, se[0].shape)
        return Band(values, *np.atleast_2d(*by_row(carry_over, model, *rows.values, *se, quantile)))
    bounds, reach = model.family.ranges.get(name, REAL), quantile * se
    return Band(values, se, within(bounds, values, -reach), within(bounds, values, reach))


def _errors(covariance: Covariance, rows: Predictors, slopes: Array, known: Array) -> np.ndarray:
    variances = rows.variances(slopes, covariance.on_basis)
    if covariance.finding:
        variances[variances < rows.variances(slopes, covariance.floor)] = np.nan
    elif not covariance.robust:
        variances[variances < 0] = 0  # by rounding
    if (np.isnan(variances) & known).any():
        covariance.warn_of_missing_errors()
    variances[~known] = np.nan
    return np.sqrt(variances, out=variances)


def _df(covariance: Covariance, rows: Predictors, slopes: Array) -> Any:
    if slopes is None or not covariance.has_own_df:
        return covariance.df_of(rows.on_basis[0].design)
    runs = runs_of(slopes.shape[-1], rows.estimate.width)
    return np.block(
        [[covariance.df_of(rows.gradients(own, run)) for run in runs] for own in slopes]
    )


def within(bounds: Interval, values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """`values + reach`, on the logit scale between two bounds and on the log scale if positive."""
    low, width = bounds[0], bounds[1] - bounds[0]
    if width < np.inf:
        share = (values - low) / width
        logits = scipy.special.logit(share) + reach / (width * share * (1 - share))
        ends = low + width * scipy.special.expit(logits)
    elif bounds == POSITIVE:
        ends = values * np.exp(reach / values)
    else:
        return values + reach
    return np.where(np.isin(values, bounds), values, ends)


def carry_over(model: Model, eta: Array, se: Array, quantile: Array) -> tuple[Array, ...]:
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


def prediction_limits(
    covariance: Covariance, rows: Predictors, means: Band, precision: np.ndarray, level: float
) -> np.ndarray:
    """Limits for a new response, of shape (2, rows)."""
    estimate, mu, se = covariance.estimate, means.estimate[0], means.se[0]
    exponential = estimate.family.exponential  # in any other, the law is taken as known
    known = np.isfinite(se * precision if exponential else mu)
    own = {"response": mu} if exponential else distributions.outcomes_at(estimate, rows.values)
    own = {name: values[known] for name, values in own.items()}
    tail = scipy.special.ndtr(-wald.quantile(level, covariance.df if exponential else np.inf))
    limits = np.full((2, len(known)), np.nan)
    limits[:, known] = distributions.prediction_limits(
        estimate, own, precision[known], se[known], tail
    )
    if rows.spread is not None and (unknown := rows.spread > 0).any():
        spread = np.sqrt(rows.spread**2 + rows.variances(None, covariance.on_basis)[0])
        some = unknown & known
        mixed = marginal_law(
            estimate, [own[some] for own in rows.values], spread[some], precision[some]
        )
        limits[:, some] = mixed.quantile(tail), mixed.quantile(1 - tail)
    return limits
