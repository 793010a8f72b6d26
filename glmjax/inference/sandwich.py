"""Robust and clustered covariances, which use the scores' own spread in place of the model's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.estimate import estimate as refit
from glmjax.inference.clusters import Rows
from glmjax.inference.joint import outcomes
from glmjax.inference.rows import Leverages, Working, working
from glmjax.inference.words import rows_named
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array


def counted(estimate: Estimate) -> np.ndarray:
    """The rows that bear on the finite coefficients. With several predictors, any row may."""
    return ~estimate.separated | estimate.model.family.joint


def meat(
    estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...], cells: np.ndarray | None
) -> np.ndarray:
    """The variance of the total score, on the basis, by any kind but CR2 and CR3.

    If `cells` is given, `clusters` group those sums of scores, and not the rows.
    """
    if cells is not None:
        ones = np.ones(len(cells))
        total = _clustered(Dense(cells), ones, clusters, ones > 0)
    else:
        total = estimate.fold(partial(_sums, kind=kind, clusters=clusters))
    if kind == "HC1":
        df = estimate.df_dispersion
        total *= (df + estimate.kept.sum() - bool(clusters)) / df
    return total


def _sums(estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...]) -> np.ndarray:
    counts, corrected = estimate.counts, kind in ("HC2", "HC3")
    if estimate.family.joint:
        if corrected:
            raise InputError(f'{kind} needs leverages, which take one predictor. Use cov="HC1".')
        design, scores = Dense(outcomes.scores(estimate)), estimate.block.weights / counts
    else:
        design, scores = estimate.design(), (rows := working(estimate)).score
    if clusters:
        return _clustered(design, counts * scores, clusters, counted(estimate))
    squares = counts * scores**2
    if corrected:
        squares /= _shrinkage(estimate, rows, kind) ** (1 if kind == "HC2" else 2)
    return design.gram(squares)


def _clustered(
    design: Dense, scores: np.ndarray, clusters: tuple[np.ndarray, ...], rows: np.ndarray
) -> np.ndarray:
    def one_way(codes: np.ndarray) -> np.ndarray:
        sums, count = design.sum_by(scores, codes), count_of(codes[rows])
        return sums.T @ sums * (count / (count - 1))

    if len(clusters) == 1:
        return one_way(clusters[0])
    first, second = clusters
    cells = pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0]
    return one_way(first) + one_way(second) - one_way(cells)


def count_of(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _shrinkage(estimate: Estimate, rows: Working, kind: str) -> np.ndarray:
    """The share of each row's variance that is left in its residual."""
    shares = 1 - Leverages.of(estimate).diagonal[0]
    if not shares.all():
        raise InputError(
            f"{kind} divides by one minus the leverage, and the leverage is 1 in "
            f"{rows_named(estimate.data.index[shares == 0])}. Merge the levels that have one row, "
            'or use cov="HC1".'
        )
    return shares


def suggested_dispersion(estimate: Estimate) -> float:
    """What the scores' spread says that the inverse information should be multiplied by."""

    def sums(part: Estimate) -> tuple[Any, Any]:
        rows = working(part)
        return np.einsum("i,i,i", part.counts, rows.score, rows.score), part.counts @ rows.weight

    if estimate.model.family.joint:
        return float(estimate.block.weights.mean())
    return float(np.divide(*estimate.fold(sums)))


def _working_variance(model: Model, eta: Array, weight: Array) -> Array:
    return slope(model.link.inverse, eta) ** 2 / weight


@np.errstate(all="ignore")
def whitened_rows(estimate: Estimate, codes: np.ndarray) -> tuple[Rows, partial[np.ndarray]]:
    """The rows as CR2 takes them, and a function that gives their information.

    The working variances are the fitted ones of one observation or trial, if the family states
    them. Where a likelihood curves upward, the size of its curvature stands for the information.
    """
    counts, variances = estimate.counts, np.ones(len(codes))
    if estimate.family.joint:
        X, residuals = outcomes.whitened(estimate)
        if estimate.family.classes:
            shares = outcomes.predict(estimate, "response", estimate.data.X, estimate.block.offset)
            variances = np.fmax(1 - (shares**2).sum(axis=1), 1e-10)
        variances = variances * counts / estimate.block.weights
        codes, variances = (values.repeat(len(X) // len(counts)) for values in (codes, variances))
        design, roots = Dense(X), np.ones(len(X))
    else:
        design, (_, score, weight) = estimate.design(), working(estimate)
        if estimate.model.family.exponential:
            each = weight if estimate.data.trials is None else weight / estimate.data.trials
            variances = by_row(_working_variance, estimate.model, estimate.finite_eta, each)
        roots = np.sqrt(counts * np.maximum(abs(weight), 1e-12 * score**2))
        residuals = counts * score / roots
    at = np.flatnonzero((roots > 0) & (variances > 0) & (variances < np.inf))

    def take(positions: np.ndarray) -> np.ndarray:
        own = positions if len(at) == len(codes) else at[positions]
        table = np.empty((len(own), design.width + 1))
        np.multiply(design.take(own), roots[own, None], out=table[:, :-1])
        table[:, -1] = residuals[own]
        return table

    return Rows(codes[at], variances[at], take), partial(design.gram, roots**2)


def objection(estimate: Estimate) -> str | None:
    """Why the fit's residuals say nothing of the coefficients' uncertainty, if they do not."""
    exact = 0 if estimate.model.family.joint else estimate.separation.size
    if estimate.census.rows - exact <= estimate.kept.sum() or estimate.df_dispersion <= 0:
        return (
            "The model is saturated: it fits every row exactly, so robust standard errors would be "
            'zero. Use cov="model", or give the individual observations, with `freq_weights=` for '
            "repeats."
        )
    model = estimate.model
    penalised = model.method != "ml" and model.may_separate
    if penalised and refit(model.replace(method="ml"), estimate.data).separated.any():
        return (
            "The data are separated, so some residuals are near zero and robust standard errors "
            'would be far too small. Use cov="model" and the profile intervals.'
        )
    return None
