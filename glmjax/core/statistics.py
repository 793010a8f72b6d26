"""Deviance, Pearson's statistic and the whole log-likelihood, by R's conventions."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from glmjax.core.block import Run, rows_of
from glmjax.core.model import Model
from glmjax.numerics.control import Array, epsilon, namespace
from glmjax.numerics.linalg import total
from glmjax.numerics.special import weighted


class Fitted(NamedTuple):
    """Rows with their fitted predictors."""

    eta: Array
    y: Array
    weights: Array  # precisions times trials times frequencies
    counts: Array  # frequencies
    trials: Array
    exact: Array  # separated and boundary rows, whose mean is their response

    def subset(self, rows: Run) -> "Fitted":
        return Fitted._make(rows_of(values, rows) for values in self)


class Totals(NamedTuple):
    deviance: Array
    pearson: Array  # zero unless the family estimates its dispersion from it
    peak: Array  # the log-likelihood of the saturated model
    size: Array  # what the deviance is divided by for the log-likelihood's dispersion


def totals(model: Model, rows: Fitted, dispersion: Array) -> Totals:
    """Sums over a block of rows. The peak is taken at `dispersion`, and skipped if that is zero."""
    family, y, weights = model.family, rows.y, rows.weights
    dispersion = jnp.asarray(dispersion, y.dtype)
    inexact = jnp.where(rows.exact, 0, weights)
    deviance = total(weighted(inexact, family.misfit(y, rows.eta, model.link)))

    pearson = jnp.zeros_like(deviance)
    if family.estimates_dispersion:
        _, score, curvature = model.terms(rows.eta, y, True)
        # No residual is known to better than rounding, which would otherwise pass for an effect.
        rounding = curvature * (4 * epsilon(y) * (abs(rows.eta) + model.link.dimensionless)) ** 2
        pearson = total(
            weighted(inexact, score**2 / jnp.where(curvature > 0, curvature, 1) + rounding)
        )

    def peak() -> Array:
        if not family.weights_divide_dispersion:
            return total(weighted(weights, family.peak(y, rows.trials, dispersion)))
        counts = jnp.where(weights > 0, rows.counts, 0)
        precision = jnp.where(weights > 0, weights, 1) / jnp.where(weights > 0, counts, 1)
        return total(weighted(counts, family.peak(y, rows.trials, dispersion / precision)))

    size = total(rows.counts * (weights > 0) if family.weights_divide_dispersion else weights)
    if not family.estimates_dispersion:
        return Totals(deviance, pearson, peak(), size)
    return Totals(deviance, pearson, lax.cond(dispersion > 0, peak, lambda: pearson * 0), size)


def log_likelihood(model: Model, first: Totals, totals_at: Callable[[Array], Totals]) -> Array:
    """The log-likelihood. An estimated dispersion is taken to be the one the deviance implies."""
    family, xp = model.family, namespace(first.deviance)
    if not family.has_likelihood:
        return xp.full_like(first.deviance, xp.nan)
    if not family.estimates_dispersion:
        return first.peak - first.deviance / 2
    loglik = totals_at(first.deviance / first.size).peak - first.size / 2
    return xp.where(first.deviance > 0, loglik, xp.inf)
