"""Robust and clustered covariances, which use the scores' own spread in place of the model's."""

import numpy as np
import pandas as pd

from glmjax.errors import InputError
from glmjax.host.estimate import Estimate
from glmjax.host.estimate import estimate as refit
from glmjax.inference.rows import Working, leverage, require_interior, working
from glmjax.inference.words import rows_named


def meat(
    estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, float]:
    """The variance of the total score, on the basis, and the dispersion that the scores suggest."""
    _require_spread(estimate)
    rows, counts = working(estimate), estimate.counts
    squares = np.einsum("i,i,i->i", counts, rows.score, rows.score)
    dispersion = squares.sum() / np.einsum("i,i->", counts, rows.weight)
    if clusters:
        total = _clustered(estimate, counts * rows.score, clusters)
    elif kind in ("HC2", "HC3"):
        shrinkage = _shrinkage(estimate, rows, kind)
        total = estimate.design().gram(squares / (shrinkage if kind == "HC2" else shrinkage**2))
    else:
        total = estimate.design().gram(squares)
    if kind == "HC1":
        df = estimate.df_dispersion
        total *= (df + estimate.kept.sum() - bool(clusters)) / df
    return total, dispersion


def _clustered(
    estimate: Estimate, scores: np.ndarray, clusters: tuple[np.ndarray, ...]
) -> np.ndarray:
    design = estimate.design()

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
    if (~estimate.separated).sum() <= estimate.kept.sum() or estimate.df_dispersion <= 0:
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
