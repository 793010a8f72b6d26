"""The score test that an ordinal model's terms have the same coefficients at every threshold."""

import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np
import scipy

from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.designs.stacked import Stacked
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import sandwich, terms
from glmjax.inference.covariance import Covariance
from glmjax.inference.predictors import Predictors
from glmjax.inference.rows import precisions
from glmjax.inference.significance import Outcome
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array

OVERALL = "All terms"


def tests(covariance: Covariance, clusters: tuple[np.ndarray, ...]) -> dict[str, Outcome]:
    """Of all terms together, and of each alone. In the wider model, each threshold has its own
    constant and its own coefficients, in a run."""
    estimate, count = covariance.estimate, covariance.estimate.family.classes - 1
    _require_testable(estimate)
    score, information = estimate.fold(_sums)
    spread = _meat(covariance, clusters, score) if covariance.robust else information
    kept = estimate.kept[:-count]
    to_basis = np.zeros((1 + len(kept), len(kept)))  # from each column to its place in a run
    to_basis[1:][np.ix_(kept, kept)] = np.linalg.inv(
        estimate.to_coef[:-count, :-count][np.ix_(kept, kept)]
    )
    run = np.eye(1 + len(kept))
    fitted = np.c_[
        np.kron(np.eye(count), run[:, :1]), np.kron(np.ones((count, 1)), run[:, 1:][:, kept])
    ]
    explained = fitted @ np.linalg.solve(fitted.T @ information @ fitted, fitted.T @ information)

    def test(columns: np.ndarray) -> Outcome:
        apart = np.kron(np.eye(count)[:, 1:], np.linalg.qr(to_basis[:, columns]).Q)
        apart -= explained @ apart
        return _judge(covariance, apart.T @ score, apart.T @ spread @ apart)

    groups = {term: own[:-count] & kept for term, own in terms.groups_of(estimate).items()}
    return {term: test(own) for term, own in {OVERALL: kept, **groups}.items() if own.any()}


def _require_testable(estimate: Estimate) -> None:
    family = estimate.family
    if (
        not family.has_thresholds
        or family.classes < 3
        or not estimate.kept[: 1 - family.classes].any()
    ):
        raise InputError(
            "Only an ordinal fit with a term and three or more classes has odds that could fail "
            'to be proportional. Fit one with family="ordinal".'
        )
    if estimate.diverging.any():
        raise InputError("A separated fit has no score test. Merge rare classes or levels.")
    if estimate.data.dependence is not None:
        raise InputError(
            "This test takes the rows' likelihoods one by one. Fit without the groups' effects, "
            "and give the groups as `cluster=`."
        )


def _at_thresholds(model: Model, y: Array, eta: Array, *cuts: Array) -> tuple[Array, ...]:
    """A row's score in each threshold, and the two bands of its expected information."""
    at = jnp.stack(cuts) - eta
    mean, rise = model.link.mean(at), slope(model.link.inverse, at)
    under = jnp.pad(mean.mu, ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0)))
    over = jnp.pad(jnp.exp(mean.log1m), ((1, 1), (0, 0)), constant_values=((1, 0), (0, 0)))
    shares = jnp.where(under[:-1] > 0.5, -jnp.diff(over, axis=0), jnp.diff(under, axis=0))
    shares = jnp.maximum(shares, 1e-300)  # of the classes, each from its nearer tail
    below, above = rise / shares[:-1], rise / shares[1:]
    k = jnp.arange(len(cuts), dtype=y.dtype)[:, None]
    score = jnp.where(y == k, below, 0) - jnp.where(y == k + 1, above, 0)
    return score, rise * (below + above), rise[1:] * above[:-1]


def _rows(part: Estimate) -> tuple[sandwich.Scores, np.ndarray, np.ndarray]:
    rows = Predictors.fitted(part)
    score, own, beside = by_row(_at_thresholds, part.model, part.block.y, *rows.values)
    design = rows.on_basis[0].design.with_constant()
    runs = [slice(k * design.width, (k + 1) * design.width) for k in range(len(score))]
    designs = Stacked([design] * len(runs), runs)
    return sandwich.Scores(designs, score * precisions(part), part.counts), own, beside


def _sums(part: Estimate) -> tuple[np.ndarray, np.ndarray]:
    (scores, own, beside), weights = _rows(part), part.block.weights
    design, runs = scores.designs.designs[0], scores.designs.slots
    information = scipy.linalg.block_diag(*map(design.gram, weights * own))
    for first, second, shared in zip(runs, runs[1:], weights * beside, strict=False):
        information[first, second] = information[second, first] = -design.gram(shared)
    return design.project(scores.counts * scores.values).ravel(), information


def _meat(
    covariance: Covariance, clusters: tuple[np.ndarray, ...], score: np.ndarray
) -> np.ndarray:
    estimate = covariance.estimate
    if covariance.pattern:
        return covariance.pattern.meat(_rows(estimate)[0])
    if not clusters:
        return estimate.fold(lambda part: _rows(part)[0].squares())

    def of_part(codes: np.ndarray, part: Estimate) -> np.ndarray:
        sums = _rows(part)[0].by(codes[estimate.place_of(part.data)])
        return np.pad(sums, ((0, codes.max() + 1 - len(sums)), (0, 0)))

    everyone = np.ones(len(clusters[0]), bool)
    squares = sandwich.clustered(
        lambda codes: estimate.fold(partial(of_part, codes)), clusters, everyone
    )
    return squares - np.outer(score, score) / (max(covariance.n_clusters) - 1)  # about their mean


def _judge(covariance: Covariance, score: np.ndarray, variance: np.ndarray) -> Outcome:
    """A variance from a few clusters makes the statistic Hotelling's."""
    df, units = len(score), covariance.df
    if not (units >= df and np.linalg.eigvalsh(variance)[0] > 1e-12 * variance.trace()):
        warnings.warn(
            f"The data hold too little to test {df} differences at once, so a p-value is NaN.",
            FitWarning,
            stacklevel=5,
        )
        return Outcome(df, np.nan, np.nan)
    chi2, bottom = float(score @ np.linalg.solve(variance, score)), units - df + 1
    if np.isinf(units):
        return Outcome(df, chi2, scipy.special.chdtrc(df, chi2))
    return Outcome(df, chi2, scipy.special.fdtrc(df, bottom, chi2 * bottom / (units * df)), bottom)
