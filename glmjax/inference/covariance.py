"""The covariance of the coefficients, and the distribution that tests built on it follow."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from glmjax.catalogue import choose
from glmjax.core.dependence import Need
from glmjax.core.link import POSITIVE
from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.groupings import is_nested
from glmjax.designs.dense import Dense
from glmjax.designs.stacked import Stacked
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.counts import Census
from glmjax.estimation.estimate import Estimate
from glmjax.inference import sandwich, streamed
from glmjax.inference.patterns import NeweyWest, Pattern, Sampling
from glmjax.inference.rows import derivatives, require_interior
from glmjax.inference.satterthwaite import Satterthwaite
from glmjax.inference.streamed import Cells
from glmjax.inference.words import listing
from glmjax.marginal import degrees
from glmjax.numerics.linalg import inverse, standard_errors

INFORMATION = ("expected", "observed", "joint")
_PLAIN = ("model", "HC0", "HC1", "HC2", "HC3")
KINDS = (*_PLAIN, "HAC", "survey")
_MOST_WORK, _MOST_PASSES = 2e11, 32  # for CR2 to be the default: about a minute's operations


def check_options(
    cov: str | None, clustered: bool, information: str = "expected", single: bool = False
) -> None:
    """Refuse what no fit could honour, before any is made. Only a `single` fit has a `time`."""
    choose("information", information, INFORMATION)
    if cov is not None:
        choose("cov", cov, [*_PLAIN, *["HAC"] * single])
    if clustered and cov in ("model", "HAC"):
        raise InputError(f'cov="{cov}" has no use for clusters. Leave out `cov` or `cluster`.')
    if (clustered or cov not in (None, "model")) and information == "joint":
        raise InputError('Robust errors hold theta fixed. Use information="observed" with them.')


def check_series(cov: str | None, timed: bool, lags: int | None) -> None:
    if cov != "HAC" and (timed or lags is not None):
        name = "time" if timed else "lags"
        raise InputError(f'`{name}` is for Newey-West errors. Add cov="HAC", or leave it out.')


def takes_counts(model: Model) -> bool:
    return model.family.exponential and model.family.means == POSITIVE


def misspecified(estimate: Estimate) -> str | None:
    """Why the model's own variance cannot be the response's, if the data alone show that."""
    if estimate.census.sampled:
        return "the weights are taken for sampling weights"
    if takes_counts(estimate.model) and estimate.yes_or_no:
        return "a 0/1 response varies less than a count"
    return None


def for_fitting(
    model: Model, data: Dataset, cov: str | None, census: Census | None = None
) -> Dataset:
    """Sampling weights have no scale. Against a Firth or Jeffreys penalty, they get a mean of 1."""
    if model.method == "ml" or cov == "model" or not (census := census or Census.of(data)).sampled:
        return data
    if data.weights is None:
        return data
    return replace(data, weights=data.weights / (census.total_weight / census.nobs))


def covariance_of(
    estimate: Estimate,
    cov: str | None = None,
    clusters: tuple[np.ndarray, ...] = (),
    information: str = "expected",
    cells: Cells | None = None,
    series: NeweyWest | None = None,
) -> "Covariance":
    """The covariance that was asked for, or else the one that suits the fit."""
    check_options(cov, bool(clusters), information, series is not None)
    pattern: Pattern | None = series
    if estimate.census.surveyed:
        if cov or clusters:
            raise InputError(
                "A survey's design sets its errors. For others, fit again with another gj.Survey."
            )
        check_options("HC0", False, information)
        cov, pattern = "survey", Sampling.of(estimate)
    if estimate.solution.shared and cov != "model":
        cov, clusters = _for_dependent_rows(estimate, cov, clusters)
    covariance = Covariance(estimate, information, cov or "HC0", clusters, cells, pattern=pattern)
    if cov is None and not clusters:
        if (reason := misspecified(estimate)) and not sandwich.objection(estimate):
            return replace(covariance, reason=reason)
        return replace(covariance, kind="model")
    if covariance.robust:
        require_interior(estimate, "A robust covariance")
        if objection := sandwich.objection(estimate):
            raise InputError(objection)
    if min(covariance.n_clusters, default=2) < 2:
        raise InputError(
            "Clustered errors need at least two clusters with rows that are not separated. Leave "
            "out `cluster`."
        )
    if len(clusters) == 2 and cov in ("HC2", "HC3"):
        raise InputError(f'With two clusterings, cov is "HC0" (the default) or "HC1", not {cov!r}.')
    if cov is None and len(clusters) == 1 and _affords_cr2(covariance):
        return replace(covariance, kind="HC2")
    return covariance


def _for_dependent_rows(
    estimate: Estimate, cov: str | None, clusters: tuple[np.ndarray, ...]
) -> tuple[str | None, tuple[np.ndarray, ...]]:
    """A sandwich takes the fit's own groups for its clusters, or larger ones."""
    shared = estimate.shared
    if cov or clusters or misspecified(estimate):
        shared.require(Need.SANDWICH)
    if Need.LIKELIHOOD in shared.refusals:
        clusters = clusters or estimate.data.clusters
    if shared.units is not None and (cov or clusters or misspecified(estimate)):
        if cov == "HAC" or not all(is_nested(shared.units, own) for own in clusters):
            raise InputError(
                "The fit takes the rows of each of its groups together, so its errors must too. "
                "Cluster on those groups, or on larger ones."
            )
        clusters = clusters or (shared.units,)
    if clusters and cov in ("HC2", "HC3"):
        shared.require(Need.CR2)
    return cov or (shared.clustered if clusters else None), clusters


def _affords_cr2(covariance: "Covariance") -> bool:
    estimate, (codes,), (count,) = covariance.estimate, covariance.clusters, covariance.n_clusters
    p = shared = estimate.width
    if covariance.cells is not None and streamed.count_passes(estimate, count) > _MOST_PASSES:
        return False
    if count * p**2 > _MOST_WORK / 8:
        return False
    correcting = 0.0
    if covariance.cells is None and not isinstance(estimate.data.X, np.ndarray):
        used = estimate.design(raw=True).sum_by(np.ones(len(codes)), codes) != 0
        sizes, widths = np.bincount(codes), used.sum(axis=1)
        correcting = 8.0 * (sizes * widths) @ np.minimum(sizes, widths)
        if count <= p < 2 * count:  # a cluster's own fixed effect costs next to nothing
            shared = int(np.count_nonzero(used.sum(axis=0) > 1))
    return correcting + count * p * shared * min(count, shared) <= _MOST_WORK


@dataclass(frozen=True, eq=False)
class Covariance:
    """A way of measuring an estimate's uncertainty.

    `information` is `"expected"` or `"observed"`, both with theta held fixed, or `"joint"`, the
    observed information of the coefficients and theta together. `kind` is one of `KINDS`, and
    `clusters` holds up to two arrays of codes from zero.
    """

    estimate: Estimate
    information: str = "expected"
    kind: str = "model"
    clusters: tuple[np.ndarray, ...] = ()
    cells: Cells | None = None  # for a fit in batches, what the codes belong to
    reason: str | None = None  # why the errors are robust, if nobody asked for that
    variance_df: float | None = None  # what a shrunken theta's uncertainty is worth
    pattern: Pattern | None = None  # of a survey or a time series

    @cached_property
    def description(self) -> str | None:
        return self.pattern.description if self.pattern else None

    @cached_property
    def pattern_df(self) -> float | None:
        return self.pattern.df if self.pattern else None

    @property
    def blocks(self) -> tuple[np.ndarray, ...]:
        """The clusters that a bootstrap keeps whole, by default."""
        if self.pattern:
            return self.pattern.blocks
        units = self.estimate.shared.units
        return self.clusters or (() if units is None else (units,))

    @property
    def way_back(self) -> str:
        """To the likelihood's own tests, as the end of a list of remedies."""
        return ', or `fit.with_cov("model")`' * (
            self.kind != "survey" and Need.LIKELIHOOD not in self.estimate.shared.refusals
        )

    @property
    def robust(self) -> bool:
        return self.kind != "model"

    @property
    def corrected(self) -> bool:
        """Whether it is CR2 or CR3, which give each combination its own degrees of freedom."""
        return bool(self.n_clusters) and self.kind in ("HC2", "HC3")

    @property
    def has_own_df(self) -> bool:
        """Whether each combination has its own degrees of freedom."""
        return self.corrected if self.robust else self.estimate.shared.has_own_df

    @cached_property
    def n_clusters(self) -> tuple[int, ...]:
        """Those that are wholly separated say nothing of the finite coefficients."""
        whole = self.cells is not None or not (self.clusters and self.estimate.separation.size)
        rows = slice(None) if whole else sandwich.counted(self.estimate)
        return tuple(sandwich.count_of(codes[rows]) for codes in self.clusters)

    @cached_property
    def bread(self) -> np.ndarray:
        """The inverse information on the estimate's basis, at unit dispersion."""
        estimate = self.estimate
        if self.information == "expected" or estimate.model.canonical:
            return estimate.expected_inverse
        if (
            self.information == "joint"
            and len(estimate.nuisance)
            and np.isfinite(estimate.theta or 0)
        ):
            return self._joint[: estimate.width, : estimate.width]
        return estimate.observed_inverse

    @cached_property
    def _joint(self) -> np.ndarray:
        estimate = self.estimate
        unused = np.pad(~estimate.kept, (0, len(estimate.nuisance)))
        used = np.outer(~unused, ~unused)
        return used * inverse(used * estimate.observed_information + np.diag(unused))

    @cached_property
    def satterthwaite(self) -> Satterthwaite | None:
        """None only for a saved model that was too wide to keep it."""
        estimate, kept = self.estimate, self.estimate.kept
        if self.cells is None:
            rows, gram = sandwich.whitened_rows(estimate, self.clusters[0])
            information, passes = gram(), partial(iter, [rows])
        else:
            passes = partial(streamed.whole_clusters, estimate, self.cells.labels)
            information = estimate.fold(lambda part: sandwich.whitened_rows(part, part.data.y)[1]())
        root = np.zeros((estimate.width, kept.sum()))
        root[kept] = np.linalg.cholesky(information[np.ix_(kept, kept)])
        return Satterthwaite(root, self.n_clusters[0], self.kind, passes)

    def _whitened(self, gradients: np.ndarray) -> np.ndarray:
        assert self.satterthwaite
        return np.nan_to_num(gradients) @ (self.bread @ self.satterthwaite.root)

    @cached_property
    def _meat(self) -> tuple[np.ndarray, np.ndarray | None]:
        """With the coefficients' degrees of freedom, if they came in the same pass."""
        if self.corrected and self.satterthwaite:
            return self.satterthwaite.meat_and_df(self._whitened(self.estimate.to_coef))
        if self.pattern:
            return self.pattern.meat(sandwich.Scores.of(self.estimate)), None
        scores = None if self.cells is None else self.cells.scores
        return sandwich.meat(self.estimate, self.kind, self.clusters, scores), None

    @cached_property
    def on_basis(self) -> np.ndarray:
        """The covariance on the estimate's basis. It is NaN if a mean sits on a limit."""
        if self.estimate.on_boundary.size:
            return self.bread * np.nan
        if self.robust:
            return self.bread @ self._meat[0] @ self.bread + self._smoothing_bias
        return self.bread * self.estimate.dispersion

    @property
    def _smoothing_bias(self) -> Any:
        """Its expected square, which the Bayesian covariance holds and a sandwich does not."""
        found = self.estimate.shared.smoothing
        return found.shrinkage @ self.bread * self.estimate.dispersion if found else 0

    @property
    def df(self) -> float:
        """Degrees of freedom of the t distribution of a Wald statistic; infinite for the normal.

        If the covariance is `corrected`, they are only an upper bound: see `df_of`.
        """
        if self.pattern_df:
            return self.pattern_df
        if self.n_clusters:
            return min(self.n_clusters) - 1
        if self.variance_df and not self.robust:
            return self.variance_df
        if (estimate := self.estimate).shared.df is not None:
            return estimate.shared.df
        return estimate.df_dispersion if estimate.model.family.estimates_dispersion else np.inf

    def df_of(self, gradients: np.ndarray | Dense) -> Any:
        """Of each row of derivatives in the basis's parameters, or one number for all of them."""
        if not self.has_own_df:
            return self.df
        design = Dense(gradients) if isinstance(gradients, np.ndarray) else gradients
        step = 2**22 // design.width
        runs = (design.take(slice(i, i + step)) for i in range(0, len(design.X) or 1, step))
        df = np.concatenate([self._own_df(run) for run in runs])
        return np.where((df > 0) & (df < np.inf), df, self.df)  # one with no variance has none

    def _own_df(self, gradients: np.ndarray) -> np.ndarray:
        if not self.robust:
            return self.estimate.shared.df_of(np.nan_to_num(gradients))
        if self.satterthwaite:
            return self.satterthwaite.df(self._whitened(gradients))
        shares = abs(gradients @ np.linalg.pinv(self.estimate.to_coef)) * np.nan_to_num(self.se)
        involved = shares > 1e-8 * shares.max(axis=1, keepdims=True)
        if involved.any(axis=0).sum() > 1:
            warnings.warn(
                "This saved model was too wide to keep its clusters, so a combination takes the "
                "smallest degrees of freedom of its terms. Fit it again for the exact ones.",
                FitWarning,
                stacklevel=2,
            )
        return np.where(involved, self.coef_df, np.inf).min(axis=1)

    def joint_df(self, constraints: np.ndarray) -> float:
        """The degrees of freedom of the covariance of several combinations together."""
        if self.has_own_df and not self.robust:
            axes = np.linalg.eigh(constraints @ self.on_basis @ constraints.T)[1]
            return float(degrees.combined(self.df_of(axes.T @ constraints)))
        if not self.corrected or self.satterthwaite is None or len(constraints) == 1:
            return float(np.min(self.df_of(constraints)))
        return self.satterthwaite.joint_df(self._whitened(constraints))

    @cached_property
    def coef_df(self) -> np.ndarray:
        if not self.has_own_df:
            return np.full(self.estimate.width, float(self.df))
        known = self._meat[1] if self.robust else None
        df = self.df_of(self.estimate.to_coef) if known is None else known
        return np.where(np.isnan(self.se), np.nan, df)

    @cached_property
    @np.errstate(invalid="ignore")
    def negligible(self) -> float:
        """The multiple of the bread that is the `floor`."""
        return 1e-12 * sandwich.suggested_dispersion(self.estimate) if self.robust else 0.0

    @property
    def floor(self) -> np.ndarray:
        """A covariance so small that a robust variance below it is the rounding error of zero."""
        return self.bread * self.negligible

    @np.errstate(invalid="ignore")
    def _errors(self, gradients: np.ndarray) -> np.ndarray:
        errors = standard_errors(gradients, self.on_basis)
        if self.robust:
            errors[errors <= standard_errors(gradients, self.floor)] = np.nan
        return errors

    def among(self, gradients: np.ndarray, pulls: np.ndarray | None = None) -> np.ndarray:
        """The covariance of quantities with these derivatives: in the basis's parameters, and in
        any effects that were fitted with them."""
        estimate = self.estimate
        if pulls is None or (loadings := estimate.shared.loadings(pulls)) is None:
            return gradients @ self.on_basis @ gradients.T
        design = Dense(estimate.design().along(slice(None), self.bread @ gradients.T) + loadings.T)
        if not self.robust:
            weights = estimate.counts * derivatives(estimate).information[0, 0]
            return design.gram(weights) * estimate.dispersion
        designs = Stacked([design], [slice(0, design.width)])
        if self.pattern:
            return self.pattern.meat(sandwich.Scores.of(estimate, designs))
        return sandwich.meat(estimate, self.kind, self.clusters, None, designs)

    @np.errstate(invalid="ignore")
    def errors(self, gradients: np.ndarray, pulls: np.ndarray | None = None) -> np.ndarray:
        """Delta-method standard errors, for rows of derivatives as `among` takes them."""
        moved = gradients[:, self.estimate.kept].any(axis=1)
        errors = np.where(moved, self._errors(gradients), 0)
        if pulls is not None and self.estimate.shared.columns is not None:
            own = np.flatnonzero(pulls.any(axis=1))
            for some in np.split(own, range(8, len(own), 8)) if len(own) else ():
                errors[some] = np.sqrt(self.among(gradients[some], pulls[some]).diagonal())
        if np.isnan(errors).any():
            self.warn_of_missing_errors()
        return errors

    def warn_of_missing_errors(self) -> None:
        if self.estimate.on_boundary.size:
            reason = "they do not exist when a fitted mean is on its limit. Use the bootstrap."
        elif self.robust:
            reason = f"the variance is {self.fault}"
        else:
            reason = "the fit leaves no degrees of freedom for the dispersion."
        warnings.warn(f"Some standard errors are NaN: {reason}", FitWarning, stacklevel=2)

    @property
    def fault(self) -> str:
        """What can be wrong with a robust variance."""
        if len(self.n_clusters) == 2:
            return (
                "negative or zero, as a two-way clustered variance can be. Cluster one way, on "
                "the grouping with fewer clusters."
            )
        if self.kind == "survey":
            return "zero, because the sampling units that bear on it do not vary, or are a census."
        unit = "cluster" if self.n_clusters else "row"
        return f"zero, because the model fits each {unit} that bears on it exactly."

    @property
    def finding(self) -> str | None:
        """A sentence on the coefficients whose robust variance is not positive, if any is not."""
        estimate = self.estimate
        if not self.robust or estimate.on_boundary.size:
            return None
        if self.kind == "survey" and np.isnan(self.df):
            return (
                "No tests or intervals: the survey has too few sampling units beyond its strata "
                f"for {estimate.kept.sum()} coefficients. Use fewer terms."
            )
        if not (lost := np.isnan(self.se) & np.isfinite(estimate.coef)).any():
            return None
        terms = listing([estimate.data.encoder.terms[j] for j in np.flatnonzero(lost)])
        return f"No standard error for {terms}: the variance is {self.fault}"

    @cached_property
    def se(self) -> np.ndarray:
        estimate = self.estimate
        if estimate.solution.basis is None and not self.robust:
            return np.sqrt(self.on_basis.diagonal())
        errors = self._errors(estimate.to_coef)
        return np.where(estimate.aliased | estimate.diverging, np.nan, errors)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The covariance of the coefficients, NaN for those that have no finite estimate."""
        basis, known = self.estimate.solution.basis, ~np.isnan(self.se)
        with np.errstate(over="ignore"):
            matrix = (
                self.on_basis if basis is None else basis.matrix @ self.on_basis @ basis.matrix.T
            )
        return np.where(np.outer(known, known), matrix, np.nan)

    @cached_property
    def theta_se(self) -> float | None:
        """The standard error of an estimated theta. Unless `"joint"`, it holds the means fixed."""
        estimate = self.estimate
        if not len(estimate.nuisance):
            return None
        if np.isinf(estimate.theta or 0):
            return np.nan
        whole = self._joint if self.information == "joint" else estimate.solution.covariance
        variance = whole[-1, -1]
        u = estimate.nuisance[0]  # theta = sinh(u) ** -2
        return float(np.sqrt(variance) * abs(2 * np.cosh(u) / np.sinh(u) ** 3))
