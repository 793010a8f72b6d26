"""The numbers of a batch."""

import numpy as np

from glmjax.core.model import Model
from glmjax.core.status import Status, theta_of
from glmjax.estimation.estimate import Estimate
from glmjax.fitting.batch import Outcome
from glmjax.grouped.integrated import Integrated
from glmjax.inference.covariance import Covariance
from glmjax.inference.smooths import Test, test
from glmjax.marginal import degrees
from glmjax.marginal.batch import Peaks
from glmjax.numerics.linalg import standard_errors

PENDING = -1


class Fits:
    """Every array has a row for each model. Threads fill in different rows."""

    def __init__(
        self,
        count: int,
        width: int,
        with_covariances: bool = False,
        effects: int = 0,
        layers: int = 0,
        smooths: int = 0,
    ) -> None:
        """With so many columns of random `effects`, and `layers` of `Summit.satterthwaite`."""
        self.factor = np.full((count, effects, effects), np.nan)
        self.smooths = np.full((count, smooths, len(Test._fields)), np.nan)
        self.satterthwaite = np.full((count, layers, width, width), np.nan)
        self.coef, self.se, self.own_df = np.full((3, count, width), np.nan)
        self.cov = np.full((count, *[width * with_covariances] * 2), np.nan)
        # Whether the errors may have to be robust, and whether they are: then df is by term.
        self.wanted, self.robust = np.zeros((2, count), bool)
        self.n_clusters = np.zeros((count, 2), int)
        self.dispersion, self.theta, self.misfit = np.full((3, count), np.nan)
        self.nobs, self.rank, self.df = np.full((3, count), np.nan)
        self.status = np.full(count, PENDING, np.int8)

    @property
    def pending(self) -> np.ndarray:
        return np.flatnonzero(self.status == PENDING)

    @property
    def ended(self) -> np.ndarray:
        """Which models have estimates."""
        return (self.status != PENDING) & (self.status < Status.NOT_CONVERGED)

    def record(
        self,
        members: np.ndarray,
        model: Model,
        outcome: Outcome,
        nobs: np.ndarray,
        rank: np.ndarray,
        known: np.ndarray,
        to_coef: np.ndarray | None,
    ) -> None:
        """Keep the models of a chunk that converged. `known` marks their estimated terms."""
        p, family = self.coef.shape[1], model.family
        coef, covariance = outcome.params[:, :p], outcome.covariance[:, :p, :p]
        df: np.ndarray | float = np.inf
        dispersion = np.ones(1)
        if family.estimates_dispersion:
            df = nobs - rank
            dispersion = outcome.pearson / np.where(df > 0, df, np.nan)
            covariance = covariance * dispersion[:, None, None]
        status = np.where(rank < p, Status.ALIASED, Status.CONVERGED)
        if family.nuisance:
            self.theta[members] = theta = theta_of(outcome.params[:, p:])
            status = np.where(np.isinf(theta), Status.BOUNDARY, status)
        self.coef[members] = np.where(known, coef if to_coef is None else coef @ to_coef.T, np.nan)
        self.record_errors(members, covariance, known, to_coef)
        self.dispersion[members], self.rank[members], self.df[members] = dispersion, rank, df
        self.misfit[members], self.nobs[members] = outcome.misfit, nobs
        self.status[members] = np.where(outcome.converged & (nobs >= rank), status, PENDING)

    def record_effects(self, members: np.ndarray, peaks: Peaks, to_coef: np.ndarray | None) -> None:
        """Complete the `record` of models with random effects."""
        self.factor[members], self.dispersion[members] = peaks.factor, peaks.dispersion
        singular = ~peaks.factor.any(axis=1).all(axis=1) & self.ended[members]
        self.status[members[singular]] = Status.BOUNDARY
        if peaks.satterthwaite is None:
            self.df[members] = np.inf
            return
        rows = np.eye(self.coef.shape[1]) if to_coef is None else to_coef
        self.own_df[members] = degrees.of_each(peaks.satterthwaite, rows)
        if self.satterthwaite.size:
            self.satterthwaite[members] = rows @ peaks.satterthwaite @ rows.T

    def record_errors(
        self, members: np.ndarray, cov: np.ndarray, known: np.ndarray, to_coef: np.ndarray | None
    ) -> None:
        se = np.sqrt(cov.diagonal(0, 1, 2)) if to_coef is None else standard_errors(to_coef, cov)
        self.se[members] = np.where(known, se, np.nan)
        if self.cov.size:
            self.cov[members] = cov if to_coef is None else to_coef @ cov @ to_coef.T

    def record_one(self, member: int, fitted: Estimate) -> None:
        self.status[member] = fitted.status
        if not (fitted.penalty or fitted.family.joint) and fitted.df_resid < 0:
            self.status[member] = Status.INVALID
        if self.status[member] >= Status.NOT_CONVERGED:
            return
        self.coef[member], self.theta[member] = fitted.coef, fitted.theta
        self.dispersion[member], self.nobs[member] = fitted.dispersion, fitted.nobs
        if fitted.penalty:
            return
        self.record_covariance(member, covariance := Covariance(fitted))
        self.rank[member], self.df[member] = fitted.rank, covariance.df
        if fitted.model.method == "ml" and not fitted.shared.smoothing:
            whole = len(fitted.nuisance) or fitted.shared.marginal
            self.misfit[member] = -2 * fitted.loglik if whole else fitted.totals.deviance
        if isinstance(shared := fitted.shared, Integrated) and self.factor.size:
            self.factor[member] = shared.factor
            if self.satterthwaite.size and shared.satterthwaite is not None:
                self.satterthwaite[member] = (
                    fitted.to_coef @ shared.satterthwaite @ fitted.to_coef.T
                )

    def record_covariance(self, member: int, covariance: Covariance) -> None:
        self.se[member], self.robust[member] = covariance.se, covariance.robust
        if covariance.robust or covariance.has_own_df:
            self.own_df[member] = covariance.coef_df
            self.n_clusters[member, : len(covariance.n_clusters)] = covariance.n_clusters
        if self.cov.size:
            self.cov[member] = covariance.matrix
        if self.smooths.size:
            self.smooths[member] = [
                test(covariance, s) for s in covariance.estimate.encoder.smooths
            ]

    def separate(self, members: np.ndarray, limits: np.ndarray, lost: np.ndarray | int) -> None:
        """Complete models that were fitted without their separated rows, which `lost` them rank.

        `limits` are the coefficients that are not finite, and any finite number elsewhere.
        """
        ended = self.ended[members]
        diverging = ~np.isfinite(limits) & ended[:, None]
        self.coef[members] = np.where(diverging, limits, self.coef[members])
        self.se[members] = np.where(diverging, np.nan, self.se[members])
        self.rank[members] += lost
        self.status[members[ended]] = Status.SEPARATED

    def separate_like(self, members: np.ndarray, template: Estimate) -> None:
        limits = np.where(template.diverging, template.coef, 0)
        self.separate(members, limits, template.rank - template.kept.sum())

    def forget_failures(self) -> None:
        failed = ~self.ended
        for values in (
            self.coef,
            self.se,
            self.dispersion,
            self.theta,
            self.misfit,
            self.rank,
            self.factor,
        ):
            values[failed] = np.nan
        self.robust[failed] = False
