"""The result of `gj.glm`. Its methods label what the functions of a fit compute."""

import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.status import Status
from glmjax.errors import FitWarning, InputError
from glmjax.host.estimate import Estimate
from glmjax.inference import prediction, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.profile import profile_limits
from glmjax.results.diagnosis import rows_named
from glmjax.results.measures import measure_of
from glmjax.results.report import summarize
from glmjax.results.summary import Summary


@lru_cache(64)
def term_index(terms: tuple[str, ...]) -> pd.Index:
    return pd.Index(terms, name="term")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A fitted model. It is immutable, and its costly parts are computed when first asked for."""

    _covariance: Covariance
    _profiles: dict[float, np.ndarray] = field(default_factory=dict)

    @property
    def _estimate(self) -> Estimate:
        return self._covariance.estimate

    def _by_term(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values.copy(), term_index(self.terms).view(), name=name, copy=False)

    # The model

    @property
    def family(self) -> Family:
        return self._estimate.model.family

    @property
    def link(self) -> Link:
        return self._estimate.model.link

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self._estimate.data.encoder.terms

    # Coefficients

    @property
    def coef(self) -> pd.Series:
        """NaN for aliased and undetermined terms, and infinite for those that separation forces."""
        return self._by_term(self._estimate.coef, "coef")

    @property
    def se(self) -> pd.Series:
        return self._by_term(self._covariance.se, "se")

    @property
    def statistic(self) -> pd.Series:
        """Wald's z, or t if the dispersion is estimated."""
        return self._by_term(wald.statistic(self._estimate.coef, self._covariance.se), "statistic")

    @property
    def p_value(self) -> pd.Series:
        return self._by_term(
            wald.p_value(self.statistic.to_numpy(), self._covariance.df), "p_value"
        )

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._covariance.matrix, list(self.terms), list(self.terms), copy=True)

    def conf_int(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Intervals for the coefficients, in the columns `lower` and `upper`.

        `method` is `"wald"` or `"profile"`. The default is Wald's, but the profile likelihood's for
        boundary and separated fits, and for Firth and Jeffreys fits that have one.
        """
        estimate, covariance = self._estimate, self._covariance
        if choose("method", method or self._interval_method, ("wald", "profile")) == "wald":
            lower, upper = wald.interval(estimate.coef, covariance.se, level, covariance.df)
        else:
            if level not in self._profiles:
                self._profiles[level] = profile_limits(estimate, level)
            lower, upper = self._profiles[level]
        return pd.DataFrame({"lower": lower, "upper": upper}, term_index(self.terms).view())

    @property
    def _interval_method(self) -> str:
        estimate, model = self._estimate, self._estimate.model
        penalised = model.method == "jeffreys" or (model.method == "firth" and model.canonical)
        no_wald = estimate.boundary.any() or estimate.separated.any()
        return "profile" if penalised or no_wald else "wald"

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row for each term: `estimate`, `se`, `statistic`, `p_value`, `lower`, `upper`, `measure`.

        With `exponentiate`, the estimate and its limits are ratios, and `se` stays on the log scale.
        """
        measure = measure_of(self._estimate)
        table = pd.concat(
            [
                self.coef.rename("estimate"),
                self.se,
                self.statistic,
                self.p_value,
                self.conf_int(level),
            ],
            axis=1,
        )
        names = [measure.baseline if t == "Intercept" else measure.effect for t in self.terms]
        if exponentiate:
            with np.errstate(over="ignore"):
                table[["estimate", "lower", "upper"]] = np.exp(
                    table[["estimate", "lower", "upper"]]
                )
        if exponentiate != measure.is_ratio:
            names = [f"exp({name})" if exponentiate else f"log {name}" for name in names]
        return table.assign(measure=names)

    # The fit as a whole

    @property
    def status(self) -> Status:
        return self._estimate.status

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
        return self._estimate.rank

    @property
    def df_resid(self) -> float:
        return self._estimate.df_resid

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over `df_resid`, or 1 if the family fixes it."""
        return self._estimate.dispersion

    @property
    def theta(self) -> float | None:
        """The negative binomial's: its variance is `mu + mu ** 2 / theta`."""
        return self._estimate.theta

    @property
    def theta_se(self) -> float | None:
        return self._covariance.theta_se

    @property
    def deviance(self) -> float:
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
    def _n_parameters(self) -> int:
        return self.rank + self.family.estimates_dispersion + self.family.n_extra

    @property
    def aic(self) -> float:
        return 2 * self._n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._n_parameters - 2 * self.loglik

    # What was unusual

    def _terms_where(self, mask: np.ndarray) -> list[str]:
        return [self.terms[j] for j in np.flatnonzero(mask)]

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
        return self._estimate.data.index[self._estimate.boundary].tolist()

    @property
    def separated_rows(self) -> list[Any]:
        """The labels of the rows that are fitted perfectly in the limit."""
        return self._estimate.data.index[self._estimate.separated].tolist()

    # Prediction

    def predict(
        self, new: Any = None, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> pd.Series:
        """The mean (`scale="response"`) or linear predictor (`"link"`) of each row of `new`.

        Without `new`, of each row used in the fit. A row gives NaN if it has a missing value, if
        aliasing leaves it undetermined, or if its mean would be outside the family's range.
        An offset or exposure that the fit took as an array must be given again.
        """
        estimate = self._estimate
        if new is None:
            if offset is not None or exposure is not None:
                raise InputError("An offset or exposure needs `new`, the rows that it belongs to.")
            eta, index = estimate.eta.copy(), estimate.data.index
        else:
            X, total, index = estimate.data.encoder.encode(new, offset=offset, exposure=exposure)
            eta = prediction.linear_predictor(estimate, X, total)
        if choose("scale", scale, ("response", "link")) == "link":
            return pd.Series(eta, index, name="link", copy=False)
        mu, outside = prediction.mean(estimate, eta)
        if outside.any():
            warnings.warn(
                f"The prediction is NaN in {rows_named(index[outside])}: there the "
                f"{self.link.name} link gives a mean outside the {self.family.name} family's range. "
                "The family's default link avoids this.",
                FitWarning,
                stacklevel=2,
            )
        return pd.Series(mu, index, name=estimate.data.response, copy=False)

    # Display

    def summary(self, level: float = 0.95) -> Summary:
        """The table that `print(fit)` shows."""
        return summarize(self, level)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
