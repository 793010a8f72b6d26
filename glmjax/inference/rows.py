"""What each fitted row contributes: its mean, score, weight and leverage."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.dependence import Need
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row, working_terms
from glmjax.designs.stacked import Stacked
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.remedies import safe_link
from glmjax.inference.words import marked_rows
from glmjax.numerics.control import Array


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


def law_precisions(estimate: Estimate) -> np.ndarray:
    """Those that set a response's variance, as a survey's weights do not."""
    data = estimate.data
    if data.sample is None:
        return precisions(estimate)
    return np.ones(len(data.y)) if data.trials is None else data.trials


def exact_rows(estimate: Estimate) -> np.ndarray:
    """The rows whose mean is their response, at an end of its range."""
    return estimate.boundary if estimate.family.joint else estimate.separated | estimate.boundary


@np.errstate(invalid="ignore")
def working(estimate: Estimate) -> Working:
    estimate.shared.require(Need.MEANS)
    data, y = estimate.data, estimate.block.y
    mu, score, weight = by_row(working_terms, estimate.fixed_model, estimate.finite_eta, y)
    if data.weights is not None or data.trials is not None:
        score *= precisions(estimate)
        weight *= precisions(estimate)
    exact = np.flatnonzero(exact_rows(estimate))
    mu[exact], score[exact], weight[exact] = y[exact], 0, 0
    return Working(mu, score, weight)


class Derivatives(NamedTuple):
    """Of one observation's log-likelihood in its `k` predictors, at unit dispersion."""

    score: np.ndarray  # (k, rows)
    information: np.ndarray  # (k, k, rows): expected in an exponential family, and else observed


def predictors_of(estimate: Estimate) -> list[Array]:
    """Without those of nuisance parameters."""
    return estimate.predictors if estimate.family.joint else [estimate.finite_eta]


def designs_of(estimate: Estimate) -> Stacked:
    """Of those predictors, on the basis."""
    if not estimate.family.joint:
        linear = estimate.shared.linear
        return Stacked([linear.design if linear else estimate.design()], [slice(0, estimate.width)])
    return Stacked.of(estimate.family.designs(estimate.conditioned), len(estimate.block.y))


def derivatives_at(model: Model, y: Array, *predictors: Array) -> Derivatives:
    values = [own + jnp.zeros_like(y) for own in predictors]
    ends = np.cumsum([own.size // y.size for own in values])

    def loglik(stacked: Array) -> Array:
        eta, *further = map(jnp.reshape, jnp.split(stacked, ends[:-1]), map(jnp.shape, values))
        return model.at(further).loglik(eta, y).sum()

    score, bend = jax.linearize(jax.grad(loglik), jnp.vstack(values))
    return Derivatives(score, -jax.vmap(bend)(jnp.eye(len(score))[..., None] + jnp.zeros_like(y)))


@np.errstate(invalid="ignore")
def derivatives(estimate: Estimate, rows: Working | None = None) -> Derivatives:
    """`rows` are the `working` ones, if the caller has them."""
    if linear := estimate.shared.linear:
        score = linear.residuals / estimate.counts
        return Derivatives(score[None], np.ones((1, 1, len(score))))
    if estimate.family.exponential:
        _, score, weight = rows or working(estimate)
        return Derivatives(score[None], weight[None, None])
    both = by_row(derivatives_at, estimate.model, estimate.block.y, *predictors_of(estimate))
    exact = exact_rows(estimate)
    return Derivatives(*(np.where(exact, 0, own * precisions(estimate)) for own in both))


class Leverages(NamedTuple):
    """A row's leverage is the matrix `W Q`: its information, times its predictors' covariance."""

    rows: Derivatives
    covariance: np.ndarray  # (k, k, rows), at unit dispersion
    diagonal: np.ndarray  # (k, rows). With one predictor, the hat values.

    @classmethod
    def of(cls, estimate: Estimate, rows: Working | None = None) -> "Leverages":
        estimate.shared.require(Need.LEVERAGE)
        spreads = estimate.shared.spreads()
        if estimate.shared.marginal:  # a row's own derivatives are those at its group's modes
            data = replace(estimate.data, offset=estimate.offset)
            estimate = Estimate(estimate.model, data, estimate.solution._replace(shared=None))
        own = derivatives(estimate, rows)
        covariance = designs_of(estimate).quadratic(estimate.expected_inverse)
        covariance[0, 0] += spreads
        return cls(own, covariance, _rounded(np.einsum("jkn,kjn->jn", own.information, covariance)))

    @np.errstate(divide="ignore", invalid="ignore")
    def inflated(self, power: float) -> np.ndarray:
        """`(1 - W Q) ** -power` times the score. It is NaN where a leverage reaches 1."""
        score, information = self.rows
        if len(score) == 1:
            left = 1 - self.diagonal
            left[left <= 0] = np.nan
            return np.divide(score, left if power == 1 else left**power, out=left)
        # With Q = L L', the matrix L' W L is symmetric, and has the same eigenvalues.
        sizes, axes = np.linalg.eigh(self.covariance.T)
        L = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
        hat, axes = np.linalg.eigh(L.mT @ information.T @ L)
        L, hat = L @ axes, _rounded(hat)
        gain = np.where(abs(hat) > 1e-100, np.expm1(-power * np.log1p(-hat)) / hat, power)
        gain = np.where(hat < 1, gain, np.nan)[..., None]
        return score + (information.T @ L @ (gain * (L.mT @ score.T[..., None])))[..., 0].T


def _rounded(leverages: np.ndarray) -> np.ndarray:
    """Within rounding of 1, a leverage is 1."""
    leverages[(leverages > 1 - 1e-10) & (leverages < 1 + 1e-10)] = 1
    return leverages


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
