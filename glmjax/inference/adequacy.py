"""Checks of a model as a whole: collinearity, overdispersion and the share that it explains."""

from typing import Any

import numpy as np
import scipy
from jax.tree_util import Partial

from glmjax.core.model import Model
from glmjax.core.quadrature import Numerical
from glmjax.core.rowwise import by_row
from glmjax.core.support import SUPPORTS
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.grouped.integrated import Integrated
from glmjax.inference import residuals, terms
from glmjax.inference.distributions import fitted_outcomes, fitted_predictors, law
from glmjax.inference.rows import derivatives_at, exact_rows, precisions, require_interior, working
from glmjax.inference.significance import Outcome
from glmjax.inference.words import listing
from glmjax.numerics.control import Array
from glmjax.refusals import Refusal


def variance_inflation(estimate: Estimate) -> dict[str, tuple[int, float]]:
    """Each term's number of columns, and Fox and Monette's generalised inflation factor, which sets
    it against the other terms of its own formula."""
    require_interior(estimate, "Variance inflation")
    groups, kept = terms.groups_of(estimate), estimate.kept
    slopes = np.any([np.zeros(estimate.width, bool), *groups.values()], axis=0)
    if ((lost := ~np.isfinite(estimate.coef)) & slopes).any():
        names = listing(np.array(estimate.data.encoder.terms)[lost].tolist())
        raise InputError(
            f"Variance inflation is infinite, because aliasing or separation leaves {names} with "
            "no estimate. Drop or merge such terms first."
        )
    covariance = estimate.expected_inverse[np.ix_(kept, kept)]
    root = estimate.to_coef[:, kept] @ np.linalg.cholesky(covariance)

    def log_volume(columns: np.ndarray) -> float:
        """Of the covariance of these coefficients, from its root, which keeps more digits."""
        return 2 * np.log(abs(np.linalg.qr(root[columns].T).R.diagonal())).sum()

    parts = terms.parts_of(estimate.encoder)
    formulas = np.repeat(
        [id(p.encoder) for p in parts], [p.slots.stop - p.slots.start for p in parts]
    )
    volumes = {key: log_volume(slopes & (formulas == key)) for key in set(formulas[slopes])}

    def factor(own: np.ndarray) -> float:
        key = formulas[own.argmax()]
        return np.exp(
            log_volume(own) + log_volume(slopes & (formulas == key) & ~own) - volumes[key]
        )

    return {term: (own.sum(), factor(own)) for term, own in groups.items()}


def overdispersion(estimate: Estimate) -> tuple[Outcome, float]:
    """The one-sided test that the dispersion is 1, and Pearson's estimate of it.

    Pearson's statistic is not chi-square when counts are small. So each of its terms loses the part
    that is linear in the row's scores, as in Farrington's test, which leaves a known variance. The
    sum is then scaled to a chi-square with the same two moments.
    """
    family, df = estimate.family, estimate.df_dispersion
    if family.categorical or family.support == "binary":
        raise Refusal.ONE_TRIAL.error()
    if not family.fixes_variance:
        raise Refusal.FREE_DISPERSION.error()
    if estimate.census.surveyed:
        raise InputError("A survey's errors assume no variance, so there is none to test.")
    if df <= 0:
        raise InputError("A saturated fit cannot show overdispersion. Use fewer terms.")

    def sums(part: Estimate) -> np.ndarray:
        rows = working(part) if family.exponential else None
        squares, counts = residuals.pearson_of(part, rows) ** 2, part.counts * ~exact_rows(part)
        own = _quadratic_excess(part, rows.mu, squares) if rows else _summed_excess(part)
        return np.array([counts.sum(), *(counts @ values for values in (squares, *own))])

    count, pearson, excess, variance = estimate.fold(sums)
    if (spread := variance / (2 * max(count, 1))) <= 1e-9:
        raise Refusal.ONE_TRIAL.error()
    statistic = max((excess + df) / spread + estimate.kept.sum() + estimate.shared.rank, 0)
    outcome = Outcome(df / spread, statistic, scipy.special.chdtrc(df / spread, statistic))
    return outcome, float(pearson / df)


def _quadratic_excess(part: Estimate, mu: Array, squares: Array) -> tuple[Array, Array]:
    """Each row's term and its variance, where that of the response is `mu + alpha mu ** 2`."""
    alpha = part.family.alpha
    variance, gap = mu * (1 + alpha * mu), part.block.y - mu
    linear = np.divide(gap * (1 + 2 * alpha * mu), variance, -np.ones_like(mu), where=variance > 0)
    return squares - linear - 1, 2 * (1 + alpha / precisions(part))


def _log_density(model: Model, y: Array, _: Array, eta: Array, *further: Array) -> Array:
    family = model.family.at(further)
    return -family.misfit(y, eta, model.link) / 2 if family.joint else model.loglik(eta, y)


def _summed_excess(part: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The same for any counts, by sums over them."""
    outcomes, predictors = fitted_outcomes(part), np.array(fitted_predictors(part))
    mean, variance = law(part, outcomes).moments()

    def parts(rows: Any, y: np.ndarray) -> np.ndarray:
        scores = by_row(derivatives_at, part.model, y, *predictors[:, rows]).score
        return np.vstack([(y - mean[rows]) ** 2 / variance[rows] - 1, scores])

    def products(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((own := parts(rows, y)) * own[:, None]).reshape(-1, len(y))

    size, parameters = 1 + len(predictors), [outcomes.get("count", mean), *predictors]
    counts = Numerical(Partial(_log_density, part.model), SUPPORTS["counts"], np.array(parameters))
    moments = np.nan_to_num(counts.expect(products, size**2)).T.reshape(-1, size, size)
    slopes = np.linalg.pinv(moments[:, 1:, 1:], hermitian=True) @ moments[:, 1:, :1]
    weights = np.c_[np.ones(len(mean)), -slopes[..., 0]].T * precisions(part)
    with np.errstate(all="ignore"):  # in a separated row
        excess = (weights * parts(slice(None), part.block.y)).sum(axis=0)
    return np.nan_to_num(excess), np.einsum("jn,njk,kn->n", weights, moments, weights)


@np.errstate(all="ignore")
def pseudo_r2(estimate: Estimate) -> dict[str, float]:
    """All but the first need a likelihood with no dispersion to estimate, and are NaN otherwise."""
    if isinstance(shared := estimate.shared, Integrated):  # Nakagawa and Schielzeth's
        own = np.cov(estimate.finite_eta - estimate.block.offset, aweights=estimate.counts)
        explained = np.array([own, own + shared.sizes[0].sum()])
        shares = explained / (explained[1] + shared.residual_variance)
        return dict(zip(("marginal", "conditional"), shares.tolist(), strict=True))
    null = np.nan_to_num(estimate.null_deviance, nan=np.nan, posinf=np.nan)
    gain, census = null - estimate.totals.deviance, estimate.census
    as_trials = estimate.model.family.takes_trials and not census.binary  # of a proportion
    n = census.nobs if as_trials else census.total_weight or census.nobs
    fixed = not estimate.model.family.estimates_dispersion
    null_misfit = gain - 2 * estimate.loglik if fixed else np.nan
    cox_snell = -np.expm1(-gain / n) if fixed else np.nan
    return {
        "deviance": gain / null,
        "mcfadden": gain / null_misfit,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -np.expm1(-null_misfit / n),
    }
