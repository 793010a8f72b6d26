"""Robust and clustered covariances, which use the scores' own spread in place of the model's."""

from typing import Any

import numpy as np
import pandas as pd

from glmjax.errors import InputError
from glmjax.host.design import Dense
from glmjax.host.estimate import Estimate
from glmjax.host.estimate import estimate as refit
from glmjax.host.joint_estimate import JointEstimate
from glmjax.inference.joint import outcomes
from glmjax.inference.rows import Working, leverage, require_interior, working
from glmjax.inference.words import rows_named


def meat(
    estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...], cells: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The variance of the total score, on the basis, and the dispersion that the scores suggest.

    If `cells` is given, `clusters` group those sums of scores, and not the rows.
    """
    _require_spread(estimate)
    if isinstance(estimate, JointEstimate):
        total, dispersion = _joint(estimate, kind, clusters), 1.0
    elif cells is not None:
        total, dispersion = (
            _clustered(Dense(cells), np.ones(len(cells)), clusters),
            estimate.dispersion,
        )
    else:
        total, squares, information = estimate.fold(lambda part: _sums(part, kind, clusters))
        dispersion = squares / information
    if kind == "HC1":
        df = estimate.df_dispersion
        total *= (df + estimate.kept.sum() - bool(clusters)) / df
    return total, dispersion


def _sums(estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...]) -> tuple[Any, ...]:
    """The meat, the sum of the rows' squared scores, and that of their information."""
    rows, counts = working(estimate), estimate.counts
    squares = np.einsum("i,i,i->i", counts, rows.score, rows.score)
    sums = squares.sum(), np.einsum("i,i->", counts, rows.weight)
    if clusters:
        return _clustered(estimate.design(), counts * rows.score, clusters), *sums
    if kind in ("HC2", "HC3"):
        squares /= _shrinkage(estimate, rows, kind) ** (1 if kind == "HC2" else 2)
    return estimate.design().gram(squares), *sums


def _joint(estimate: JointEstimate, kind: str, clusters: tuple[np.ndarray, ...]) -> np.ndarray:
    if kind in ("HC2", "HC3"):
        raise InputError(f'{kind} needs leverages, which take one predictor. Use cov="HC1".')
    design, weights = Dense(outcomes.scores(estimate)), estimate.problem.weights
    if clusters:
        return _clustered(design, weights, clusters)
    return design.gram(weights**2 / estimate.counts)


def _clustered(design: Dense, scores: np.ndarray, clusters: tuple[np.ndarray, ...]) -> np.ndarray:
    def one_way(codes: np.ndarray) -> np.ndarray:
        sums = design.sum_by(scores, codes)
        return sums.T @ sums * (len(sums) / (len(sums) - 1))

    if len(clusters) == 1:
        return one_way(clusters[0])
    first, second = clusters
    cells = pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0]
    return one_way(first) + one_way(second) - one_way(cells)


def _shrinkage(estimate: Estimate, rows: Working, kind: str) -> np.ndarray:
    """The share of each row's variance that is left in its residual."""
    shares = 1 - leverage(estimate, rows)
    if not shares.all():
        raise InputError(
            f"{kind} divides by one minus the leverage, and the leverage is 1 in "
            f"{rows_named(estimate.data.index[shares == 0])}. Merge the levels that have one row, "
            'or use cov="HC1".'
        )
    return shares


def _require_spread(estimate: Estimate) -> None:
    """Refuse the fits whose residuals say nothing of the coefficients' uncertainty."""
    require_interior(estimate, "A robust covariance")
    exact = 0 if estimate.model.family.joint else estimate.separation.size
    if estimate.census.rows - exact <= estimate.kept.sum() or estimate.df_dispersion <= 0:
        raise InputError(
            "The model is saturated: it fits every row exactly, so robust standard errors would be "
            'zero. Use cov="model", or give the individual observations, with `freq_weights=` for '
            "repeats."
        )
    model = estimate.model
    penalised = model.method != "ml" and model.may_separate
    if penalised and refit(model.replace(method="ml"), estimate.data).separated.any():
        raise InputError(
            "The data are separated, so some residuals are near zero and robust standard errors "
            'would be far too small. Use cov="model" and the profile intervals.'
        )
