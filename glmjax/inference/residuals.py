"""Residuals and influence. Each value is that of one observation, whatever its row's frequency."""

import numpy as np
import scipy

from glmjax.catalogue import choose
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.distributions import Distribution, distribution
from glmjax.inference.rows import (
    Working,
    exact_rows,
    leverage,
    precisions,
    require_variance,
    working,
)
from glmjax.numerics.control import Array

KINDS = (
    "response",
    "working",
    "pearson",
    "deviance",
    "standardized",
    "standardized_pearson",
    "quantile",
)


def seed_for(kind: str, seed: int | None) -> int:
    if seed is not None and choose("kind", kind, KINDS) != "quantile":
        raise InputError('Only kind="quantile" draws random numbers. Leave out `seed`.')
    return seed or 0


@np.errstate(divide="ignore", invalid="ignore")
def residuals(estimate: Estimate, kind: str, seed: int = 0) -> np.ndarray:
    rows = working(estimate)
    match choose("kind", kind, KINDS):
        case "response":
            return estimate.block.y - rows.mu
        case "working":
            require_variance(estimate, "A working residual")
            return rows.score / rows.weight
        case "pearson":
            return pearson(estimate, rows)
        case "deviance":
            return _deviance(estimate, rows)
        case "standardized":
            return _deviance(estimate, rows) / _spread(estimate, leverage(estimate, rows))
        case "standardized_pearson":
            return pearson(estimate, rows) / _spread(estimate, leverage(estimate, rows))
    fitted = distribution(estimate, rows.mu, precisions(estimate))
    return quantile(fitted, estimate.block.y, np.random.default_rng(seed))


@np.errstate(divide="ignore", invalid="ignore")
def influence(estimate: Estimate) -> dict[str, np.ndarray]:
    """NaN in separated rows, where the limit depends on the path taken to it."""
    require_variance(estimate, "Influence")
    rows = working(estimate)
    hat = leverage(estimate, rows)
    hat[estimate.separated] = np.nan
    standardized = pearson(estimate, rows) / _spread(estimate, hat)
    return {
        "leverage": hat,
        "cooks_distance": standardized**2 * hat / ((1 - hat) * estimate.kept.sum()),
        "standardized_pearson": standardized,
    }


@np.errstate(divide="ignore", invalid="ignore")
def pearson(estimate: Estimate, rows: Working) -> np.ndarray:
    require_variance(estimate, "A Pearson residual")
    values = np.copysign(rows.score / np.sqrt(rows.weight), estimate.block.y - rows.mu)
    values[(rows.score == 0) | (estimate.block.y == rows.mu)] = 0
    return values


def pearson_chi2(estimate: Estimate) -> float:
    require_variance(estimate, "Pearson's statistic")
    return float(estimate.counts @ pearson(estimate, working(estimate)) ** 2)


def _unit_deviance(model: Model, eta: Array, y: Array) -> Array:
    return model.family.deviance(y, model.link.mean(eta))


def _deviance(estimate: Estimate, rows: Working) -> np.ndarray:
    y = estimate.block.y
    unit = by_row(_unit_deviance, estimate.fixed_model, estimate.finite_eta, y)
    unit[exact_rows(estimate) | (unit < 0)] = 0
    return np.copysign(np.sqrt(precisions(estimate) * unit), y - rows.mu)


def _spread(estimate: Estimate, hat: np.ndarray) -> np.ndarray:
    """A residual's standard deviation. A row of leverage 1 has no residual to standardize."""
    spread = np.sqrt(estimate.dispersion * (1 - hat))
    spread[hat == 1] = np.nan
    return spread


def quantile(fitted: Distribution, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dunn and Smyth's, from whichever tail is smaller, so that outliers keep their digits."""
    below, at, above = fitted.split(y)
    share = rng.random(len(at))
    lower, upper = below + share * at, above + (1 - share) * at
    return np.copysign(scipy.special.ndtri(np.minimum(lower, upper)), lower - upper)
