"""Robust and clustered covariances, which use the scores' own spread in place of the model's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.designs.dense import Dense
from glmjax.designs.stacked import Stacked
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.estimate import estimate as refit
from glmjax.inference.clusters import WholeClusters, crossed
from glmjax.inference.distributions import fitted_outcomes
from glmjax.inference.rows import Leverages, derivatives, designs_of, precisions
from glmjax.inference.words import rows_named
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array


class Scores(NamedTuple):
    """Each row's score, on the basis. Every sandwich is made of sums of these."""

    designs: Stacked
    values: np.ndarray  # of one observation, by predictor and row
    counts: np.ndarray  # of observations

    @classmethod
    def of(cls, estimate: Estimate, designs: Stacked | None = None) -> "Scores":
        return cls(designs or designs_of(estimate), derivatives(estimate).score, estimate.counts)

    def by(self, codes: np.ndarray) -> np.ndarray:
        """The total of each group of rows."""
        return self.designs.sum_by(self.counts * self.values, codes)

    def squares(self, factors: Array = 1.0) -> np.ndarray:
        """The sum of each observation's product with itself, times its row's factor."""
        weights = self.counts * factors
        return self.designs.gram(lambda j, k: weights * self.values[j] * self.values[k])


def counted(estimate: Estimate) -> np.ndarray:
    """The rows that bear on the finite coefficients. With several predictors, any row may."""
    return ~estimate.separated | estimate.model.family.joint


def meat(
    estimate: Estimate,
    kind: str,
    clusters: tuple[np.ndarray, ...],
    cells: np.ndarray | None,
    designs: Stacked | None = None,
) -> np.ndarray:
    """The variance of the total score, on the basis, by any kind but CR2 and CR3.

    If `cells` is given, `clusters` group those sums of scores, and not the rows. `designs` stand
    for those of a fit in memory.
    """
    if cells is not None:
        ones = np.ones(len(cells))
        total = clustered(partial(Dense(cells).sum_by, ones), clusters, ones > 0)
    else:
        total = estimate.fold(partial(_sums, kind=kind, clusters=clusters, designs=designs))
    if kind == "HC1":
        shared, count = estimate.shared, estimate.df_dispersion + estimate.kept.sum()
        df = estimate.df_dispersion + shared.rank - shared.rank_outside(clusters)
        total *= (count + shared.rank - bool(clusters)) / df
    return total


def _sums(
    estimate: Estimate, kind: str, clusters: tuple[np.ndarray, ...], designs: Stacked | None
) -> np.ndarray:
    if kind in ("HC2", "HC3"):
        corrected = _corrected(estimate, kind)
        return Scores(designs or designs_of(estimate), corrected, estimate.counts).squares()
    scores, alike = Scores.of(estimate, designs), kind == estimate.shared.clustered == "HC1"
    return (
        clustered(scores.by, clusters, counted(estimate), alike) if clusters else scores.squares()
    )


def clustered(
    sum_by: Callable[[np.ndarray], np.ndarray],
    clusters: tuple[np.ndarray, ...],
    rows: np.ndarray,
    alike: bool = False,
) -> np.ndarray:
    """If `alike`, two clusterings share the factor of the one with fewer clusters, as in fixest."""

    def one_way(codes: np.ndarray) -> np.ndarray:
        sums = sum_by(codes)
        count = min(count_of(own[rows]) for own in (clusters if alike else [codes]))
        return sums.T @ sums * (count / (count - 1))

    if len(clusters) == 1:
        return one_way(clusters[0])
    return sum(map(one_way, clusters)) - one_way(crossed(*clusters))


def count_of(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _corrected(estimate: Estimate, kind: str) -> np.ndarray:
    """The scores, grown by as much as each row's leverage has shrunk them."""
    scores = Leverages.of(estimate).inflated(0.5 if kind == "HC2" else 1)
    if (alone := np.isnan(scores).any(axis=0)).any():
        raise InputError(
            f"{kind} divides by one minus the leverage, and the leverage is 1 in "
            f"{rows_named(estimate.data.index[alone])}. Merge the levels that have one row, "
            'or use cov="HC1".'
        )
    return scores


def suggested_dispersion(estimate: Estimate) -> float:
    """What the scores' spread says that the inverse information should be multiplied by."""

    def sums(part: Estimate) -> tuple[Any, Any]:
        score, information = derivatives(part)
        squares = np.einsum("n,jn,jn", part.counts, score, score)
        return squares, np.einsum("n,jjn", part.counts, information)

    return float(np.divide(*estimate.fold(sums)))


def _working_variance(model: Model, eta: Array, weight: Array) -> Array:
    return slope(model.link.inverse, eta) ** 2 / weight


def _working_variances(estimate: Estimate, weight: np.ndarray) -> np.ndarray:
    """The fitted ones of one observation or trial, if the family has a formula for them."""
    family, trials = estimate.family, estimate.data.trials
    if (linear := estimate.shared.linear) and linear.variances is not None:
        return linear.variances * (1 if trials is None else trials)
    if family.exponential:
        each = weight if trials is None else weight / trials
        return by_row(_working_variance, estimate.model, estimate.finite_eta, each)
    variances = 1 / precisions(estimate) if family.joint else np.ones(len(weight))
    if family.classes:
        variances *= np.fmax(1 - (fitted_outcomes(estimate)["response"] ** 2).sum(axis=0), 1e-10)
    return variances


@np.errstate(all="ignore")
def whitened_rows(
    estimate: Estimate, codes: np.ndarray
) -> tuple[WholeClusters, Callable[[], np.ndarray]]:
    """The rows as CR2 takes them, and a function that gives their information.

    A row gives one for each axis of its information. Where a likelihood curves upward, the size of
    its curvature stands for that.
    """
    designs, (score, information) = designs_of(estimate), derivatives(estimate)
    variances, height = _working_variances(estimate, information[0, 0]), len(score)
    sizes, axes = information[0], None
    if height > 1:
        sizes, axes = (own.T for own in np.linalg.eigh(information.T))
        score = np.einsum("akn,kn->an", axes, score)
    roots = np.sqrt(estimate.counts * np.maximum(abs(sizes), 1e-12 * score**2))
    loadings = roots[:, None] if axes is None else roots[:, None] * axes
    # Clusters gather rows from all over, so a row's loadings and residual lie side by side.
    packed = np.stack([*loadings.swapaxes(0, 1), estimate.counts * score / roots], axis=-1)
    packed = packed.reshape(-1, height + 1)
    used = ((roots > 0) & (variances > 0) & (variances < np.inf)).ravel()
    at = None if height == 1 and used.all() else np.flatnonzero(used)

    def gram() -> np.ndarray:
        return designs.gram(lambda j, k: np.einsum("an,an->n", loadings[:, j], loadings[:, k]))

    rows = slice(None) if at is None else at % len(codes)
    return WholeClusters(codes[rows], variances[rows], partial(_take, designs, packed, at)), gram


def _take(designs: Stacked, packed: np.ndarray, at: Any, positions: np.ndarray) -> np.ndarray:
    positions = positions if at is None else at[positions]
    own, table = packed.take(positions, axis=0), np.empty((len(positions), designs.width + 1))
    designs.combine(positions % len(designs.designs[0].X), own[:, :-1].T, table[:, :-1])
    table[:, -1] = own[:, -1]
    return table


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
    if penalised and refit(model.replace(method="ml"), estimate.data).separation.size:
        return (
            "The data are separated, so some residuals are near zero and robust standard errors "
            'would be far too small. Use cov="model" and the profile intervals.'
        )
    return None
