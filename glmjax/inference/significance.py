"""Tests of nested models: which of them a fit allows, their statistics and their p-values."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy

from glmjax.catalogue import choose
from glmjax.core.dependence import Need
from glmjax.core.rows import Rows
from glmjax.diagnosis.rank import Weighted, span_of
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.covariance import Covariance
from glmjax.inference.profile import has_objective, penalized_rise
from glmjax.inference.rows import require_interior, require_variance, working

_NAMES = {"lr": "Likelihood-ratio", "wald": "Wald", "score": "Score"}


class Outcome(NamedTuple):
    df: float
    statistic: float
    p_value: float
    df_denominator: float = np.inf


class Procedure(NamedTuple):
    """A chi-square statistic, and the distribution that it is referred to."""

    covariance: Covariance
    statistic: str  # a key of _NAMES
    as_f: bool  # report it divided by its degrees of freedom

    @property
    def penalized(self) -> bool:
        return self.statistic == "lr" and self.covariance.estimate.model.method != "ml"

    @property
    def constrains(self) -> bool:
        """Whether it tests constraints on the larger fit, and has no use for a smaller one."""
        return self.statistic == "wald" or self.penalized

    @property
    def name(self) -> str:
        name = "Penalised likelihood-ratio" if self.penalized else _NAMES[self.statistic]
        return f"{name} {'F ' if self.as_f else ''}test"

    def chi2(self, constraints: np.ndarray, gaps: np.ndarray) -> float:
        """If it `constrains`: for rows on the basis, which the estimates miss by `gaps`."""
        estimate = self.covariance.estimate
        if self.penalized:
            return penalized_rise(estimate, constraints, gaps) / estimate.dispersion
        return wald(self.covariance, constraints, gaps)

    def judge(self, chi2: float, df: int, constraints: np.ndarray | None = None) -> Outcome:
        """With CR2 the `constraints` decide the distribution, which is Hotelling's."""
        covariance = self.covariance
        by_f = self.as_f or covariance.n_clusters or covariance.variance_df or covariance.pattern_df
        bottom = covariance.df if by_f else np.inf
        if not df:
            return Outcome(0, np.nan, np.nan, bottom)
        chi2 = np.maximum(chi2, 0)
        f = chi2 / df
        if covariance.corrected and constraints is not None:
            eta = covariance.joint_df(constraints)
            if (bottom := eta - df + 1) <= 0:
                warnings.warn(
                    f"The clusters hold too little to test {df} constraints at once, so the "
                    "p-value is NaN. Test fewer coefficients.",
                    FitWarning,
                    stacklevel=4,
                )
                bottom = np.nan
            f *= bottom / eta
        elif covariance.has_own_df and constraints is not None and self.as_f:
            bottom = covariance.joint_df(constraints)
        special = scipy.special
        p = special.chdtrc(df, chi2) if bottom == np.inf else special.fdtrc(df, bottom, f)
        return Outcome(df, float(f if self.as_f else chi2), float(p), bottom)


def procedure(covariance: Covariance, test: str | None, wald_only: bool = False) -> Procedure:
    """The test asked for. By default the likelihood ratio where it is valid, and else Wald's,
    as an F test if a dispersion is estimated or the errors are CR2 or a survey's."""
    estimate, model = covariance.estimate, covariance.estimate.model
    by_wald = wald_only or covariance.robust or not has_objective(model)
    by_wald |= Need.LIKELIHOOD in estimate.shared.refusals
    default = "wald" if by_wald or covariance.has_own_df else "lr"
    as_f = model.family.estimates_dispersion and covariance.df < np.inf
    as_f = as_f or covariance.corrected or bool(covariance.pattern_df)
    choices = ("wald", "f") if wald_only else (*_NAMES, "f")
    test = choose("test", "f" if test == "F" else test or ("f" if as_f else default), choices)
    if test in ("lr", "score"):
        estimate.shared.require(Need.LIKELIHOOD)
    if test == "score" and estimate.solution.shared:
        raise InputError(f'A score test takes the rows one at a time. Use test="{default}".')
    if (by_wald and test == "lr") or (test == "score" and (by_wald or model.method != "ml")):
        reason = (
            f'would ignore this fit\'s robust errors. Use test="wald"{covariance.way_back}'
            if covariance.robust
            else f'does not hold for method={model.method!r}. Use test="{default}"'
        )
        raise InputError(f"A {_NAMES[test].lower()} test rests on the likelihood, and {reason}.")
    if test == "score" and model.family.joint:
        raise InputError('A score test needs the expected information. Use test="lr" or "wald".')
    if test == "f" and covariance.df == np.inf and estimate.shared.marginal:
        raise InputError(
            f"Only a Gaussian model with random effects has F tests. Use test={default!r}."
        )
    if test == "f" and covariance.df == np.inf:
        raise InputError(
            f"An F test needs an estimated dispersion, and the {model.family.name} "
            f"family fixes it. Use test={default!r}, or a quasi family."
        )
    if not estimate.dispersion > 0:
        raise InputError("The model fits every row exactly, so no test has a scale. Drop a term.")
    return Procedure(covariance, default if test == "f" else test, test == "f")


def likelihood_ratio(small: Estimate, large: Estimate, dispersion: float) -> float:
    """An estimated theta takes its best value in each model."""
    if len(large.nuisance) or large.shared.marginal:
        return 2 * (large.loglik - small.loglik)
    return float(small.totals.deviance - large.totals.deviance) / dispersion


def score(small: Estimate, large: Estimate, columns: np.ndarray) -> float:
    """Rao's statistic for going from `small` to these columns of `large`, at its dispersion."""
    require_variance(small, "A score test")
    require_interior(small, "A score test")
    scores, weights = small.map(lambda part: np.transpose(part.counts * working(part)[1:])).T
    if not (top := large.fold(lambda part: weights[large.place_of(part.data)].max(), max)):
        return 0.0

    def weighted(values: np.ndarray) -> Rows:
        return large.rows_of(
            lambda part: Weighted(part.design(raw=True), values[large.place_of(part.data)])
        )

    span = span_of(weighted(weights / top), columns)
    total = weighted(scores).fold(lambda own: own.design.rebased(span.basis).project(own.weights))
    return float(total @ span.inverse_gram @ total / (top * large.dispersion))


def wald(covariance: Covariance, constraints: np.ndarray, gaps: np.ndarray) -> float:
    """For rows of constraints on the basis's parameters, which the estimates miss by `gaps`.

    The constraints are made orthonormal first, since those on an ill-conditioned design's own
    coefficients are nearly parallel.
    """
    estimate, kept = covariance.estimate, covariance.estimate.kept
    require_interior(estimate, "A Wald test")
    if not len(gaps):
        return 0.0
    root = np.linalg.cholesky(covariance.bread[np.ix_(kept, kept)])
    whitened = constraints[:, kept] @ root
    Q, R = np.linalg.qr(whitened.T)
    if len(R) < len(gaps) or (abs(R.diagonal()) <= 1e-12 * abs(whitened).max(axis=1)).any():
        raise InputError(
            "One of the constraints is empty, or repeats or contradicts the others. Leave it out."
        )
    rows = np.linalg.solve(root.T, Q).T
    spread, floor = (
        rows @ matrix[np.ix_(kept, kept)] @ rows.T
        for matrix in (covariance.on_basis, covariance.floor)
    )
    variances, axes = np.linalg.eigh(spread)
    if variances[0] <= floor[0, 0]:
        raise InputError(_why_singular(covariance, len(gaps)))
    return float(((np.linalg.solve(R.T, gaps) @ axes) ** 2 / variances).sum())


def _why_singular(covariance: Covariance, count: int) -> str:
    if covariance.n_clusters and count > covariance.df:
        return (
            f"{min(covariance.n_clusters)} clusters cannot test {count} constraints at once: the "
            f"most is {covariance.df}. Test fewer coefficients."
        )
    return f"The test has no statistic: a variance is {covariance.fault}"
