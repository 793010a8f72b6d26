"""What each fitted row contributes: its mean, score, weight and leverage."""

from typing import NamedTuple

import numpy as np

from glmjax.core.rowwise import by_row, working_terms
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.remedies import safe_link
from glmjax.inference.words import marked_rows


class Working(NamedTuple):
    """The terms of one observation in each row, so without its frequency, at unit dispersion.

    Separated and boundary rows have their response as their mean, and no score or weight.
    """

    mu: np.ndarray
    score: np.ndarray  # the log-likelihood's derivative in the linear predictor
    weight: np.ndarray  # the expected information about the linear predictor


def precisions(estimate: Estimate) -> np.ndarray:
    """Of one observation in each row: its weight times its trials."""
    weights = estimate.block.weights
    return weights if estimate.data.freq_weights is None else weights / estimate.counts


def exact_rows(estimate: Estimate) -> np.ndarray:
    """The rows whose mean is their response, at an end of its range."""
    return estimate.separated | estimate.boundary


@np.errstate(invalid="ignore")
def working(estimate: Estimate) -> Working:
    data, y = estimate.data, estimate.block.y
    mu, score, weight = by_row(working_terms, estimate.fixed_model, estimate.finite_eta, y)
    if data.weights is not None or data.trials is not None:
        score *= precisions(estimate)
        weight *= precisions(estimate)
    exact = np.flatnonzero(exact_rows(estimate))
    mu[exact], score[exact], weight[exact] = y[exact], 0, 0
    return Working(mu, score, weight)


def leverage(estimate: Estimate, rows: Working) -> np.ndarray:
    """The hat value of one observation in each row. Within rounding of 1, it is 1."""
    require_variance(estimate, "Leverage")
    require_interior(estimate, "Leverage")
    values = rows.weight * estimate.design().quadratic(estimate.expected_inverse)
    values[values > 1 - 1e-10] = 1
    return values


def require_variance(estimate: Estimate, subject: str) -> None:
    if not estimate.model.family.exponential:
        raise InputError(
            f"{subject} needs the response's variance as a function of its mean, which the "
            f"{estimate.model.family.name} family does not state. Use an exponential family."
        )


def require_interior(estimate: Estimate, subject: str) -> None:
    if estimate.on_boundary.size:
        raise InputError(
            f"{subject} needs the information, which does not exist on a boundary: the fitted mean "
            f"is on its limit in {marked_rows(estimate.on_boundary)}. Use the "
            f"{safe_link(estimate.model.family)} link, which has no limits."
        )
