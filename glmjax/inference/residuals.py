"""Residuals and influence. Each value is that of one observation, whatever its row's frequency.

The functions of a `part` take the rows of one batch, and put those on the last axis.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import scipy

from glmjax.catalogue import choose
from glmjax.core.dependence import Need
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.grouped.integrated import Integrated
from glmjax.inference.distributions import fitted_outcomes, fitted_predictors, law
from glmjax.inference.mixtures import marginal_law
from glmjax.inference.rows import (
    Leverages,
    Working,
    exact_rows,
    law_precisions,
    precisions,
    predictors_of,
    require_interior,
    working,
)
from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.control import Array
from glmjax.numerics.search import climb
from glmjax.refusals import Refusal


def residuals(estimate: Estimate, kind: str, seed: int | None = None) -> np.ndarray:
    """By row, and for some kinds then by class."""
    estimate.shared.require(Need.MEANS)
    if choose("kind", kind, [*_PLAIN, *_STANDARDIZED, "quantile"]) == "quantile":
        return _quantile(estimate, np.random.default_rng(seed or 0))
    if seed is not None:
        raise InputError('Only kind="quantile" draws random numbers. Leave out `seed`.')
    if kind in _PLAIN:
        return _map(estimate, _PLAIN[kind])
    _require_leverage(estimate)
    plain, dispersion = _STANDARDIZED[kind], estimate.dispersion
    return _map(estimate, lambda part: plain(part) / _spread(part, Leverages.of(part), dispersion))


def influence(estimate: Estimate) -> dict[str, np.ndarray]:
    """NaN in separated rows, where the limit depends on the path taken to it."""
    _require_leverage(estimate)
    dispersion = estimate.dispersion

    def of_part(part: Estimate) -> np.ndarray:
        rows = working(part) if part.family.exponential else None
        leverages, pearson = Leverages.of(part, rows), pearson_of(part, rows, strict=False)
        size = pearson if pearson.ndim == 1 else np.linalg.norm(pearson, axis=0)
        pull = leverages.inflated(1)  # one step toward the fit without the row
        hat, distance, standardized = values = np.empty((3, len(size)))
        leverages.diagonal.sum(axis=0, out=hat)
        np.einsum("jn,jkn,kn->n", pull, leverages.covariance, pull, out=distance)
        rank = hat @ part.counts if part.shared.marginal else part.kept.sum() + part.shared.rank
        distance /= dispersion * rank
        np.divide(size, _spread(part, leverages, dispersion), out=standardized)
        values[:, np.flatnonzero(exact_rows(part))] = np.nan
        return values

    names = "leverage", "cooks_distance", "standardized_pearson"
    return dict(zip(names, _map(estimate, of_part).T, strict=True))


def pearson_chi2(estimate: Estimate) -> float:
    return float(estimate.fold(lambda part: np.sum(pearson_of(part) ** 2 @ part.counts)))


def _require_leverage(estimate: Estimate) -> None:
    if estimate.penalty:
        raise Refusal.PENALIZED_ERRORS.error()
    require_interior(estimate, "Leverage")


def _map(estimate: Estimate, f: Callable[[Estimate], np.ndarray]) -> np.ndarray:
    return estimate.map(np.errstate(divide="ignore", invalid="ignore")(lambda part: f(part).T))


def _observed(part: Estimate) -> np.ndarray:
    """The response, or each class's indicator."""
    y, classes = part.block.y, part.family.classes
    return y == np.arange(classes)[:, None] if classes else y


def _response(part: Estimate) -> np.ndarray:
    return _observed(part) - fitted_outcomes(part)["response"]


def _along_predictor(model: Model, observed: Array, *predictors: Array) -> Array:
    """The change in `eta` that moves the mean to the response, to first order. With classes, it
    is the least-squares change in Pearson's metric."""
    eta, further = model.family.arranged(predictors)

    def mean(eta: Array) -> Array:
        return model.family.at(further).outcomes(eta, model.link)["response"]

    mu, rise = mean(eta), partial_slope(mean, 0)(eta)
    if mu.ndim == 1:
        return (observed - mu) / rise
    rise = (rise / jnp.sqrt(mu)).reshape(-1, *mu.shape).T
    gap = ((observed - mu) / jnp.sqrt(mu)).T[..., None]
    return jnp.linalg.solve(rise.mT @ rise, rise.mT @ gap).T.reshape(eta.shape)


def _working(part: Estimate) -> np.ndarray:
    if part.family.exponential:  # the same, with all its digits in the tails
        return np.divide(*working(part)[1:])
    values = by_row(_along_predictor, part.model, _observed(part), *fitted_predictors(part))
    return np.where(exact_rows(part), np.nan, values)


@np.errstate(divide="ignore", invalid="ignore")
def pearson_of(part: Estimate, rows: Working | None = None, strict: bool = True) -> np.ndarray:
    """With classes, each is over the root of its probability, so that the squares sum to Pearson's
    statistic. An infinite variance is refused if `strict`, and otherwise gives NaN."""
    if part.family.exponential:
        rows = rows or working(part)
        values = np.copysign(rows.score / np.sqrt(rows.weight), part.block.y - rows.mu)
        values[(rows.score == 0) | (part.block.y == rows.mu)] = 0
        return values
    mean, variance = law(part, fitted_outcomes(part)).moments()
    if (infinite := np.isinf(variance)).any() and strict:
        raise Refusal.INFINITE_VARIANCE.error()
    gap = np.where(infinite, np.nan, _observed(part) - mean)
    values = gap * np.sqrt(precisions(part) / (mean if part.family.classes else variance))
    return np.where(exact_rows(part) | (gap == 0), 0, values)


def _misfit(model: Model, y: Array, eta: Array, *further: Array) -> tuple[Array, Array]:
    """With the response residual, unless there are classes."""
    family = model.family.at(further)
    gap = 1 + 0 * y if family.categorical else y - family.outcomes(eta, model.link)["response"]
    return family.misfit(y, eta, model.link), gap


def _negated_misfit(model: Model, y: Array, eta: Array, *further: Array) -> Array:
    family = model.family.at(further).saturated(y)
    return jnp.where(model.feasible(eta), -family.misfit(y, eta, model.link), jnp.nan)


def _deviance(part: Estimate) -> np.ndarray:
    """With several predictors, a row's misfit less the least that any mean would give it."""
    family, y, (eta, *further) = part.family, part.block.y, predictors_of(part)
    unit, gap = by_row(_misfit, part.fixed_model, y, eta, *further)
    if family.has_thresholds:  # the chance of a lower class, less that of a higher one
        gap = -(np.sign(y - np.arange(family.classes)[:, None]) * _response(part)).sum(axis=0)
    elif family.joint and not family.categorical:  # with classes, the least is zero

        def fit(eta: np.ndarray) -> np.ndarray:
            return by_row(_negated_misfit, part.model, y, eta, *further)

        unit += climb(fit, eta, 1 + abs(eta) / 1000)[1]
    unit[exact_rows(part) | (unit < 0)] = 0
    return np.copysign(np.sqrt(precisions(part) * unit), gap)


def _spread(part: Estimate, leverages: Leverages, dispersion: float) -> np.ndarray:
    """A residual's standard deviation, by the main predictor's own leverage. NaN if that is 1."""
    height = len(np.atleast_2d(part.finite_eta))
    left = 1 - (leverages.diagonal[0] if height == 1 else leverages.diagonal[:height].mean(axis=0))
    left[left <= 0] = np.nan
    left *= dispersion
    return np.sqrt(left, out=left)


def _quantile(estimate: Estimate, rng: np.random.Generator) -> np.ndarray:
    """Dunn and Smyth's, from whichever tail is smaller, so that outliers keep their digits."""
    rows = estimate.vectors
    if isinstance(shared := estimate.shared, Integrated):  # as if from endless simulations
        eta, *further = fitted_predictors(estimate)
        spread = np.sqrt(shared.variances([own.Z for own in shared.read(None)]).sum(axis=0))
        fitted = marginal_law(
            estimate, [eta - shared.shift, *further], spread, law_precisions(rows)
        )
    else:
        fitted = law(estimate, fitted_outcomes(estimate), law_precisions(rows))
    below, at, above = fitted.split(rows.block.y)
    share = rng.random(len(at))
    lower, upper = below + share * at, above + (1 - share) * at
    return np.copysign(scipy.special.ndtri(np.minimum(lower, upper)), lower - upper)


_PLAIN: dict[str, Callable[[Estimate], np.ndarray]] = {
    "response": _response,
    "working": _working,
    "pearson": pearson_of,
    "deviance": _deviance,
}
_STANDARDIZED = {"standardized": _deviance, "standardized_pearson": _PLAIN["pearson"]}
