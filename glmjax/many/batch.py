"""What every kind of batch does: fit its models in chunks, then its hard ones one by one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from glmjax.core.model import Model
from glmjax.core.status import Status, theta_of
from glmjax.data import Dataset, Encoder
from glmjax.errors import InputError
from glmjax.estimation.counts import Census
from glmjax.estimation.estimate import Estimate, estimate
from glmjax.fitting.batch import Outcome, Plan
from glmjax.fitting.fit import Route
from glmjax.inference.covariance import Covariance, covariance_of, for_fitting, takes_counts
from glmjax.interchange.processes import together
from glmjax.many import joint
from glmjax.numerics.linalg import standard_errors
from glmjax.numerics.threads import with_progress

PENDING = -1
_COLD = Plan("cold")


class Fits:
    """The numbers of a batch, a row for each model. Threads fill in different rows."""

    def __init__(self, count: int, width: int) -> None:
        self.coef, self.se, self.robust_df = np.full((3, count, width), np.nan)
        self.robust = np.zeros(count, bool)  # then the degrees of freedom are by term
        self.dispersion, self.theta, self.misfit, self.rank, self.df = np.full((5, count), np.nan)
        self.status = np.full(count, PENDING, np.int8)

    @property
    def pending(self) -> np.ndarray:
        return np.flatnonzero(self.status == PENDING)

    def record(
        self,
        members: np.ndarray,
        model: Model,
        outcome: Outcome,
        nobs: np.ndarray | float,
        known: np.ndarray,
        to_coef: np.ndarray | None = None,
    ) -> None:
        """Keep the models of a chunk that converged. `known` marks their estimated terms."""
        p, family = self.coef.shape[1], model.family
        coef, covariance = outcome.params[:, :p], outcome.covariance[:, :p, :p]
        rank = known.sum(axis=-1)
        df, dispersion = np.inf, np.ones(1)
        if family.estimates_dispersion:
            df = nobs - rank
            dispersion = outcome.pearson / np.where(df > 0, df, np.nan)
        if to_coef is None:
            se = np.sqrt(covariance.diagonal(0, 1, 2))
        else:
            coef, se = coef @ to_coef.T, standard_errors(to_coef, covariance)
        status = np.where(rank < p, Status.ALIASED, Status.CONVERGED)
        if family.nuisance:
            self.theta[members] = theta = theta_of(outcome.params[:, p:])
            status = np.where(np.isinf(theta), Status.BOUNDARY, status)
        self.coef[members] = np.where(known, coef, np.nan)
        self.se[members] = np.where(known, se * np.sqrt(dispersion)[:, None], np.nan)
        self.dispersion[members], self.rank[members], self.df[members] = dispersion, rank, df
        self.misfit[members] = outcome.misfit
        self.status[members] = np.where(outcome.converged & (nobs >= rank), status, PENDING)

    def record_one(self, member: int, fitted: Estimate) -> None:
        self.status[member] = fitted.status if fitted.df_resid >= 0 else Status.INVALID
        if self.status[member] < Status.NOT_CONVERGED:
            covariance = Covariance(fitted)
            self.coef[member], self.se[member] = fitted.coef, covariance.se
            self.dispersion[member], self.df[member] = fitted.dispersion, covariance.df
            self.rank[member], self.theta[member] = fitted.rank, fitted.theta
            if fitted.model.method == "ml":
                self.misfit[member] = (
                    -2 * fitted.loglik if len(fitted.nuisance) else fitted.totals.deviance
                )

    def forget(self, members: np.ndarray) -> None:
        for values in (self.coef, self.se, self.dispersion, self.theta, self.misfit, self.rank):
            values[members] = np.nan


@dataclass(frozen=True, eq=False)
class Batch(ABC):
    """Models that differ in their data. `dropped` always marks the terms to hold at zero."""

    model: Model
    data: Dataset
    names: pd.Index
    distributed: bool = field(default=False, kw_only=True)  # each process fits a share
    cov: str | None = field(default=None, kw_only=True)

    @property
    def terms(self) -> tuple[str, ...]:
        return self.encoder.terms

    @property
    def encoder(self) -> Encoder:
        return self.data.encoder

    @abstractmethod
    def dataset(self, member: int) -> Dataset:
        """One model's own rows."""

    def binary(self) -> np.ndarray:
        """The models that have no response above 1."""
        return np.full(len(self.names), self.data.y.max() <= 1)

    @cached_property
    def census(self) -> Census:
        """Of the rows of all the models."""
        return Census.of(self.data)

    def has_offset(self) -> bool:
        return self.data.offset is not None

    def fitted(self, member: int, route: Route = Route.USUAL) -> Estimate:
        """One model, as `gj.glm` fits it."""
        model = self.model_of(member)
        return estimate(model, for_fitting(model, self.dataset(member), self.cov), route=route)

    def covariance(self, fitted: Estimate) -> Covariance:
        return covariance_of(fitted, self.cov, fitted.data.clusters)

    def may_be_robust(self) -> np.ndarray:
        """The models whose errors are not the solver's, and perhaps a few more."""
        if self.cov or self.data.clusters:
            return np.full(len(self.names), self.cov != "model")
        if self.data.classes:
            return np.full(len(self.names), self.census.fractional)
        if self.census.fractional or (takes_counts(self.model) and not self.has_offset()):
            return self.binary()
        return np.zeros(len(self.names), bool)

    def _make_robust(self, fits: Fits) -> None:
        """Robust errors take each model's own rows, so they are found one model at a time."""
        ended = (fits.status != PENDING) & (fits.status < Status.NOT_CONVERGED)
        members = np.flatnonzero(self.may_be_robust() & ended).tolist()
        for member in with_progress(members, len(members), " robust errors"):
            known, fitted = ~np.isnan(fits.coef[member]), self.fitted(member, Route.OFTEN)
            try:
                covariance = self.covariance(fitted)
                se, df, robust = covariance.se, covariance.coef_df, covariance.robust
            except InputError:  # `results[name]` gives the reason
                (se, df), robust = np.full((2, len(known)), np.nan), True
            if robust or self.model.method != "ml":
                fits.coef[member], fits.se[member] = (
                    np.where(known, v, np.nan) for v in (fitted.coef, se)
                )
                fits.robust[member], fits.robust_df[member] = robust, df

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        """Record every model that the quick solver can fit, and mark those with invalid data.

        This way suits any batch, and is taken with several predictors. Each kind has a faster one.
        """
        joint.fit_together(self, fits, dropped, plan)

    def model_of(self, member: int) -> Model:
        return self.model

    def fit_alone(
        self, member: int, fits: Fits, dropped: np.ndarray, route: Route = Route.USUAL
    ) -> Estimate:
        data, dropped = self.dataset(member), self.encoder.dropped_columns(dropped)
        fitted = estimate(
            self.model_of(member),
            replace(data, X=data.X * ~dropped) if dropped.any() else data,
            route=route,
        )
        fits.record_one(member, fitted)
        return fitted

    @np.errstate(all="ignore")
    def fit(
        self,
        dropped: np.ndarray | None = None,
        plan: Plan = _COLD,
        earlier: Fits | None = None,
        with_errors: bool = False,
    ) -> Fits:
        """`earlier` fits of the same models spare the hard ones a second diagnosis."""
        dropped = np.zeros(len(self.terms), bool) if dropped is None else dropped
        fits = Fits(len(self.names), len(self.terms))

        def fit_share(own: np.ndarray | slice) -> dict[str, np.ndarray]:
            self._fit_pending(fits, dropped, plan, earlier)
            if with_errors:
                self._make_robust(fits)
            return {name: values[own] for name, values in vars(fits).items()}

        if not self.distributed:
            fit_share(slice(None))
            return fits
        shares = np.array_split(np.arange(len(self.names)), jax.process_count())
        own = shares[jax.process_index()]
        fits.status[:], fits.status[own] = Status.INVALID, PENDING  # the rest are others' work
        for share, part in zip(shares, together(lambda: fit_share(own)), strict=True):
            for name, values in part.items():
                getattr(fits, name)[share] = values
        return fits

    def _fit_pending(
        self, fits: Fits, dropped: np.ndarray, plan: Plan, earlier: Fits | None
    ) -> None:
        kind = Batch if self.model.family.joint else type(self)
        kind.fit_together(self, fits, dropped, plan)
        fits.forget(np.flatnonzero((fits.status == PENDING) | (fits.status == Status.INVALID)))
        if earlier is not None:
            known = fits.pending[np.isfinite(earlier.misfit[fits.pending])]
            for name, values in vars(fits).items():
                values[known] = getattr(earlier, name)[known]
        kind.fit_hard(self, fits, dropped, plan)

    def fit_hard(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        pending = fits.pending
        for member in with_progress(pending, len(pending), " hard models"):
            self.fit_alone(member, fits, dropped)


def with_nuisance(model: Model, free: np.ndarray, value: bool | np.ndarray = True) -> np.ndarray:
    """A mask of coefficients, followed by `value` for the family's estimated parameters."""
    extra = np.full((*free.shape[:-1], model.family.nuisance), value)
    return np.concatenate([free, extra], axis=-1)


def inherit_separation(fits: Fits, members: np.ndarray, template: Estimate) -> None:
    """Complete models that separate as `template` does, and were fitted on the rows it leaves."""
    members = members[(fits.status[members] != PENDING) & (fits.status[members] != Status.INVALID)]
    diverging = np.flatnonzero(template.diverging)
    fits.coef[np.ix_(members, diverging)] = template.coef[diverging]
    fits.se[np.ix_(members, diverging)] = np.nan
    fits.rank[members] += template.rank - template.kept.sum()
    fits.status[members] = Status.SEPARATED
