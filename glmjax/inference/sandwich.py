"""Robust and clustered covariances, which use the scores' own spread in place of the model's."""

from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.options import cluster_codes
from glmjax.errors import InputError
from glmjax.host.design import Dense
from glmjax.host.estimate import Estimate
from glmjax.host.estimate import estimate as refit
from glmjax.host.joint_estimate import JointEstimate
from glmjax.host.streamed import StreamedEstimate
from glmjax.inference.joint import outcomes
from glmjax.inference.rows import Working, leverage, require_interior, working
from glmjax.inference.words import rows_named


def meat(
    estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, float]:
    """The variance of the total score, on the basis, and the dispersion that the scores suggest."""
    _require_spread(estimate)
    streamed = isinstance(estimate, StreamedEstimate)

    def of_part(part: Estimate) -> tuple[Any, float, float]:
        rows, counts = working(part), part.counts
        squares = np.einsum("i,i,i->i", counts, rows.score, rows.score)
        sums = squares.sum(), np.einsum("i,i->", counts, rows.weight)
        if clusters:
            return 0 if streamed else _clustered(
                part.design(), counts * rows.score, clusters
            ), *sums
        if kind in ("HC2", "HC3"):
            squares /= _shrinkage(part, rows, kind) ** (1 if kind == "HC2" else 2)
        return part.design().gram(squares), *sums

    total, squares, information = (
        _joint(estimate, kind, clusters)
        if isinstance(estimate, JointEstimate)
        else estimate.fold(of_part)
    )
    if clusters and streamed:
        cells = _cell_scores(estimate).to_numpy()
        total = _clustered(Dense(cells), np.ones(len(cells)), clusters)
    dispersion = squares / information
    if kind == "HC1":
        df = estimate.df_dispersion
        total *= (df + estimate.kept.sum() - bool(clusters)) / df
    return total, dispersion


def _joint(estimate: JointEstimate, kind: str, clusters: tuple[np.ndarray, ...]) -> tuple[Any, ...]:
    if kind in ("HC2", "HC3"):
        raise InputError(f'{kind} needs leverages, which take one predictor. Use cov="HC1".')
    design, weights = Dense(outcomes.scores(estimate)), estimate.problem.weights
    if clusters:
        return _clustered(design, weights, clusters), 1.0, 1.0
    return design.gram(weights**2 / estimate.counts), 1.0, 1.0


def _cell_scores(estimate: Estimate) -> pd.DataFrame:
    """The total score of each combination of clusters, from a fit in batches."""

    def of_part(part: Estimate) -> list[pd.DataFrame]:
        assert part.data.groups is not None
        codes, labels = part.data.groups
        return [
            pd.DataFrame(part.design().sum_by(part.counts * working(part).score, codes), labels)
        ]

    def summed(parts: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(parts).groupby(level=parts[0].index.names, observed=True).sum()

    def merge(parts: list[pd.DataFrame], more: list[pd.DataFrame]) -> list[pd.DataFrame]:
        """Summing only when the rest outgrow the first keeps the time linear in the rows."""
        parts = parts + more
        return [summed(parts)] if sum(map(len, parts)) > 2 * len(parts[0]) else parts

    if "_cell_scores" not in vars(estimate):
        vars(estimate)["_cell_scores"] = summed(estimate.fold(of_part, merge))
    return vars(estimate)["_cell_scores"]


def streamed_clusters(estimate: StreamedEstimate) -> tuple[np.ndarray, ...]:
    """For a fit in batches, cluster codes by combination of clusters rather than by row."""
    labels = _cell_scores(estimate).index.to_frame()
    return tuple(cluster_codes(column.array, name) for name, column in labels.items())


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
    if (
        estimate.census.rows - estimate.separation.size * (not estimate.model.family.joint)
        <= estimate.kept.sum()
        or estimate.df_dispersion <= 0
    ):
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
