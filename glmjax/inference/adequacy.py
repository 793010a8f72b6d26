"""Checks of a model as a whole: collinearity, overdispersion and the share that it explains."""

import numpy as np
import scipy

from glmjax.checks import require_one_predictor
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.families.exponential import Poisson
from glmjax.inference import residuals, terms
from glmjax.inference.rows import exact_rows, precisions, require_interior, working
from glmjax.inference.significance import Outcome
from glmjax.inference.words import listing


def variance_inflation(estimate: Estimate) -> dict[str, tuple[int, float]]:
    """Each term's number of columns, and Fox and Monette's generalised inflation factor."""
    require_one_predictor(estimate.model.family, "Variance inflation")
    require_interior(estimate, "Variance inflation")
    if (lost := ~np.isfinite(estimate.coef)).any():
        names = listing(np.array(estimate.data.encoder.terms)[lost].tolist())
        raise InputError(
            f"Variance inflation is infinite, because aliasing or separation leaves {names} with "
            "no estimate. Drop or merge such terms first."
        )
    root = estimate.to_coef @ np.linalg.cholesky(estimate.expected_inverse)

    def log_volume(columns: np.ndarray) -> float:
        """Of the covariance of these coefficients, from its root, which keeps more digits."""
        return 2 * np.log(abs(np.linalg.qr(root[columns].T).R.diagonal())).sum()

    groups = terms.groups_of(estimate)
    slopes = np.any([np.zeros(estimate.width, bool), *groups.values()], axis=0)
    whole = log_volume(slopes)
    return {
        term: (own.sum(), np.exp(log_volume(own) + log_volume(slopes & ~own) - whole))
        for term, own in groups.items()
    }


def overdispersion(estimate: Estimate) -> tuple[Outcome, float]:
    """The one-sided test that the dispersion is 1, and Pearson's estimate of it.

    Pearson's statistic is not chi-square when counts are small. So each of its terms loses the part
    that is linear in the residual, as in Farrington's test, which leaves a known variance. The sum
    is then scaled to a chi-square with the same two moments.
    """
    family, used = estimate.model.family, ~exact_rows(estimate)
    if not (family.takes_trials or isinstance(family, Poisson)) or len(estimate.nuisance):
        raise InputError(
            f"The {family.name} family has no fixed dispersion to exceed. The test is for "
            "binomial and Poisson fits, and for the negative binomial with a given theta."
        )
    bend = -1 if family.takes_trials else 1 / (estimate.theta or np.inf)  # V = mu + bend mu ** 2
    rows, df = working(estimate), estimate.df_dispersion
    counts, precision, mu = estimate.counts[used], precisions(estimate)[used], rows.mu[used]
    spread = counts @ (1 + bend / precision) / max(counts.sum(), 1)
    if df <= 0:
        raise InputError("A saturated fit cannot show overdispersion. Use fewer terms.")
    if spread <= 1e-9:
        raise InputError(
            "A yes/no response cannot show overdispersion. Group the rows into counts, and give "
            "their totals as `trials=`."
        )
    pearson = residuals.residuals(estimate, "pearson")[used]
    variance, gap = mu * (1 + bend * mu), estimate.block.y[used] - mu
    linear = np.divide(gap * (1 + 2 * bend * mu), variance, -np.ones_like(mu), where=variance > 0)
    excess = counts @ (pearson**2 - linear - 1)
    statistic = max((excess + df) / spread + estimate.kept.sum(), 0)
    outcome = Outcome(df / spread, statistic, scipy.special.chdtrc(df / spread, statistic))
    return outcome, float(counts @ pearson**2 / df)


@np.errstate(all="ignore")
def pseudo_r2(estimate: Estimate) -> dict[str, float]:
    """All but the first need a likelihood with no dispersion to estimate, and are NaN otherwise."""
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
