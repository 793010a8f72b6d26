"""The members of a result that are plain facts about the fit."""

import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.status import Status
from glmjax.data.options import cluster_codes
from glmjax.estimation.estimate import Estimate
from glmjax.inference import wald
from glmjax.inference.averaged import averaged
from glmjax.inference.constants import constants
from glmjax.inference.covariance import Covariance
from glmjax.inference.terms import design_columns
from glmjax.results.table import FittedTable
from glmjax.storage import envelope
from glmjax.storage.fits import Fit, fit_to_json
from glmjax.storage.heading import heading_to_json


@lru_cache(64)
def term_index(terms: tuple[str, ...]) -> pd.Index:
    return pd.Index(terms, name="term")


@dataclass(frozen=True, eq=False, repr=False)
class Base:
    _covariance: Covariance
    _origin: FittedTable = field(default_factory=FittedTable)

    @property
    def _estimate(self) -> Estimate:
        return self._covariance.estimate

    @cached_property
    def _averaged(self) -> Covariance:
        """Of the fit whose outcomes effects and means take: averaged over any random effects."""
        covariance, estimate = self._covariance, self._estimate
        return averaged(covariance) if estimate.shared.marginal else covariance

    def _by_term(self, values: np.ndarray, name: str) -> pd.Series:
        """From a value for each of the `terms`, or for the smooths' coefficients too."""
        shown = self._estimate.encoder.parametric
        values = values[shown] if len(values) == len(shown) else values.copy()
        return pd.Series(values, term_index(self.terms).view(), name=name, copy=False)

    def _clusters(self, cluster: Any) -> tuple[np.ndarray, ...]:
        """Codes by row: of these clusters, or else of the fit's own."""
        estimate = self._estimate
        if estimate.stream is None:
            return self._origin.clusters(estimate.data, cluster) or self._covariance.blocks
        if cluster is not None:
            estimate = self._origin.grouped(estimate, cluster)
        elif not self._covariance.clusters:
            return ()

        def labels(part: Estimate) -> pd.DataFrame:
            assert part.data.groups
            codes, own = part.data.groups
            return own.take(codes).to_frame(index=False)

        return tuple(cluster_codes(own.array, str(k)) for k, own in estimate.map(labels).items())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its rows, for `gj.load`.

        It raises `InputError`, and writes nothing, if the formula could not be loaded again.
        """
        envelope.write(self._to_json(), path)

    def _to_json(self) -> dict[str, Any]:
        estimate = self._estimate
        head = heading_to_json(estimate.model, estimate.data, self._origin.names)
        return head | fit_to_json(self._to_keep())

    def _to_keep(self) -> Fit:
        return Fit(self._covariance, {})

    # The model

    @property
    def family(self) -> Family:
        """The response's distribution."""
        return self._estimate.model.family

    @property
    def link(self) -> Link:
        """The function that takes a mean to the linear predictor."""
        return self._estimate.model.link

    @property
    def formula(self) -> str | None:
        """That of the mean, or None for a fit to a matrix."""
        encoder = self._estimate.encoder
        return getattr(encoder, "main", encoder).formula

    def model_matrix(self, new: Any = None) -> pd.DataFrame:
        """The design of the rows used, or of `new`, with any further formula's columns last."""
        encoder = self._estimate.encoder
        names = [f"{part}:" * bool(part) + term for part, _, term in design_columns(encoder)]

        def of_part(part: Estimate) -> pd.DataFrame:
            part.design()  # which refuses an X that has been changed
            return pd.DataFrame(np.array(part.data.X), part.data.index, names, copy=False)

        if new is None:
            return self._estimate.map(of_part)
        X, _, index = encoder.encode(new, **dict.fromkeys(encoder.offset_sources, 1.0))
        return pd.DataFrame(X, index, names, copy=True)

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names. Those of smooths are left out, here and in every table."""
        return self._estimate.encoder.shown

    # Coefficients

    @property
    def coef(self) -> pd.Series:
        """NaN for aliased and undetermined terms, and infinite for those that separation forces."""
        return self._by_term(self._estimate.coef, "coef")

    @property
    def se(self) -> pd.Series:
        """Standard errors by term, from `cov`. NaN where they do not exist."""
        return self._by_term(self._covariance.se, "se")

    @property
    def statistic(self) -> pd.Series:
        """Wald's z, or t if the dispersion is estimated."""
        return self._by_term(wald.statistic(self._estimate.coef, self._covariance.se), "statistic")

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each term's t test, which are infinite for a normal one."""
        return self._by_term(self._covariance.coef_df, "df")

    @property
    def p_value(self) -> pd.Series:
        """Two-sided, of the test that a coefficient is zero. It agrees with `conf_int`."""
        return self._by_term(wald.p_value(self.statistic.to_numpy(), self.df.to_numpy()), "p_value")

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance: the model's, or robust or clustered if asked for."""
        shown = np.ix_(*[self._estimate.encoder.parametric] * 2)
        return pd.DataFrame(self._covariance.matrix[shown], list(self.terms), list(self.terms))

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """The number of clusters in each clustering of the standard errors."""
        return self._covariance.n_clusters

    # The fit as a whole

    @property
    def status(self) -> Status:
        """How the fit ended."""
        return self._estimate.status

    @property
    def converged(self) -> bool:
        """Whether the estimates are a maximum. Under separation there is none."""
        return self.status < Status.SEPARATED

    @property
    def iterations(self) -> int:
        """The solver's passes over the rows."""
        return int(self._estimate.solution.sweeps)

    @property
    def nobs(self) -> float:
        """The rows used, each counted as often as its frequency weight says."""
        return self._estimate.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased; with a penalty, the effective number."""
        return self._estimate.rank

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, `nobs - rank`."""
        return self._estimate.df_resid

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over `df_resid`, or 1 if the family fixes it. If it is a parameter of
        the likelihood, its estimate, or NaN if it has a formula."""
        if "dispersion" in self.family.parts:
            return self._constants.get("dispersion", (np.nan,))[0]
        return self._estimate.dispersion

    @property
    def power(self) -> float | None:
        """The Tweedie family's, unless it has a formula: the variance goes as `mu ** power`."""
        return self._constants.get("power", (vars(self.family).get("power"),))[0]

    @property
    def power_se(self) -> float | None:
        """The standard error of `power`, if that was estimated."""
        return self._constants.get("power", (None, None))[1]

    @property
    def _constants(self) -> dict[str, tuple[float, float]]:
        return constants(self._covariance)

    @property
    def theta(self) -> float | None:
        """The negative binomial's: its variance is `mu + mu ** 2 / theta`."""
        return self._estimate.theta

    @property
    def theta_se(self) -> float | None:
        """The standard error of `theta`, if that was estimated and has no formula."""
        if self.family.joint:
            return None if self.theta is None else self._constants.get("theta", (None, None))[1]
        return self._covariance.theta_se

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from a perfect fit, at unit dispersion."""
        return float(self._estimate.totals.deviance)

    @property
    def null_deviance(self) -> float:
        """With the same offset, weights and theta. Without an intercept, of the offset alone."""
        return self._estimate.null_deviance

    @property
    def loglik(self) -> float:
        """With all constants, as R gives it. NaN for the quasi families."""
        return self._estimate.loglik

    @property
    def _n_parameters(self) -> float:
        family, shared = self.family, self._estimate.shared
        further = family.estimates_dispersion + family.nuisance
        return self.rank + further + shared.rank + shared.parameters

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion or theta counts as a parameter."""
        return 2 * self._n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion: `aic` with `log(nobs)` in place of 2 for each parameter."""
        return float(np.log(self.nobs)) * self._n_parameters - 2 * self.loglik

    # What was unusual

    def _terms_where(self, mask: np.ndarray) -> list[str]:
        return [self._estimate.encoder.terms[j] for j in np.flatnonzero(mask)]

    @property
    def aliased(self) -> list[str]:
        """The terms left out because they are combinations of earlier ones."""
        return self._terms_where(self._estimate.aliased)

    @property
    def infinite(self) -> dict[str, int]:
        """The terms that separation sends to infinity, with their signs."""
        return {term: int(np.sign(value)) for term, value in self.coef.items() if np.isinf(value)}

    @property
    def undetermined(self) -> list[str]:
        """The terms that separation leaves with neither a value nor a sign."""
        return self._terms_where(self._estimate.diverging & np.isnan(self._estimate.coef))

    @property
    def boundary_rows(self) -> list[Any]:
        """The labels of the rows whose fitted mean sits on a limit."""
        return self._estimate.map(lambda part: part.data.index[part.boundary].to_series()).tolist()

    @property
    def separated_rows(self) -> list[Any]:
        """The labels of the rows that are fitted perfectly in the limit."""
        return self._estimate.map(lambda part: part.data.index[part.separated].to_series()).tolist()
