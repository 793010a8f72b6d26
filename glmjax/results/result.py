"""The result of `gj.glm`. Its methods label what the functions of a fit compute."""

import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.errors import FitWarning, InputError
from glmjax.inference import wald
from glmjax.inference.covariance import check_series, covariance_of
from glmjax.inference.patterns import NeweyWest
from glmjax.inference.profile import has_objective, profile_limits, signed_roots
from glmjax.inference.streamed import Cells
from glmjax.results import penalized
from glmjax.results.diagnostics import Diagnostics
from glmjax.results.effects import Effects
from glmjax.results.grouped import Grouped
from glmjax.results.hypotheses import Hypotheses
from glmjax.results.interpretation import interpret
from glmjax.results.measures import with_measures
from glmjax.results.penalized import NoCovariance
from glmjax.results.predictions import Predictions
from glmjax.results.report import summarize
from glmjax.results.smooths import Smooths
from glmjax.results.summary import Summary
from glmjax.results.updating import refit
from glmjax.storage.fits import Fit

# The members that rest on a covariance.
_OF_ERRORS = {"conf_int", "with_cov", "interpret", "anova", "hypothesis", "delta"}
_OF_ERRORS |= {"influence", "vif", "overdispersion", "proportional_odds"}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Hypotheses, Effects, Predictions, Diagnostics, Grouped, Smooths):
    """A fitted model. It is immutable, and its costly parts are computed when first asked for.

    With several predictors, `coef` holds each one's coefficients, such as `zero:age`; the errors
    are from the joint observed information, and the deviance is `-2 * loglik`. With a penalty or
    bounds, `rank` is the effective number of coefficients, `se` is NaN, and tests are absent.
    """

    # What the profile likelihood has given: limits by their level, and under None the statistics.
    _profiles: dict[float | None, np.ndarray] = field(default_factory=dict)

    if not TYPE_CHECKING:  # which would then let any name pass

        def __getattribute__(self, name: str) -> Any:
            if name in _OF_ERRORS and isinstance(self._covariance, NoCovariance):
                raise penalized.Absent(self._covariance.refusal)
            return super().__getattribute__(name)

    @property
    def strength(self) -> float:
        """The penalty's lambda."""
        return float(own.penalty.strength) if (own := self._estimate.penalty) else 0.0

    @property
    def statistic(self) -> pd.Series:
        """Wald's z or t. With profile intervals, the signed root of the likelihood-ratio test's."""
        return self._by_term(self._statistics(None), "statistic")

    def _statistics(self, method: str | None) -> np.ndarray:
        if not self._by_profile(method):
            return wald.statistic(self._estimate.coef, self._covariance.se)
        if None not in self._profiles:
            self._profiles[None] = signed_roots(self._estimate)
        return self._profiles[None]

    def _to_keep(self) -> Fit:
        """With the profile limits and tests that it shows, found while there are rows."""
        if not self._estimate.penalty and self._interval_method == "profile":
            self.summary()
        if self._profiles and not self._covariance.robust:
            self._statistics("profile")
        return Fit(self._covariance, self._profiles)

    def with_cov(
        self,
        cov: str | None = None,
        cluster: Any = None,
        *,
        time: Any = None,
        lags: int | None = None,
    ) -> "Result":
        """The same fit with other standard errors, as if `gj.glm` had been given these options.

        `cluster` and `time` may name any column of the fitted table. Earlier clusters are not kept.
        """
        estimate, cells, series = self._estimate, None, None
        check_series(cov, time is not None, lags)
        if cov == "HAC":
            times = None if time is None else self._origin.columns(estimate, time, "time").array
            series = NeweyWest.of(estimate, times, lags)
        clusters: tuple[np.ndarray, ...] = ()
        if cluster is not None and estimate.stream:
            cells = Cells.of(estimate := self._origin.grouped(estimate, cluster))
            clusters = cells.codes
        elif cluster is not None:
            clusters = self._origin.clusters(estimate.data, cluster)
        information = self._covariance.information
        covariance = covariance_of(estimate, cov, clusters, information, cells, series)
        if covariance.finding:
            warnings.warn(covariance.finding, FitWarning, stacklevel=2)
        given = {"cov": cov, "cluster": cluster, "time": time, "lags": lags}
        return replace(self, _covariance=covariance, _origin=self._origin.with_errors(given))

    def update(self, formula: str | None = None, **changes: Any) -> "Result":
        """Fit again, with another formula, or with other arguments of `gj.glm`, such as `data`.

        In the formula, `.` is what stood on that side of `~`, as in `". ~ . + smoker - age"`. The
        same goes for each of `formulas`.
        """
        return refit(self._origin, self._estimate.encoder, formula, changes)

    def conf_int(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Intervals for the coefficients, in the columns `lower` and `upper`.

        `method` is `"wald"` or `"profile"`. The default is Wald's, but the profile likelihood's for
        boundary fits, for separated ones that are dense and in memory, and for Firth and Jeffreys
        fits that have one, unless the errors are robust.
        """
        estimate, covariance = self._estimate, self._covariance
        if self._by_profile(method):
            if level not in self._profiles:
                self._profiles[level] = profile_limits(estimate, level, covariance.df)
            lower, upper = self._profiles[level]
        else:
            lower, upper = wald.interval(estimate.coef, covariance.se, level, covariance.coef_df)
        return pd.DataFrame({"lower": self._by_term(lower, ""), "upper": self._by_term(upper, "")})

    def _by_profile(self, method: str | None) -> bool:
        if choose("method", method or self._interval_method, ("wald", "profile")) == "wald":
            return False
        if self._covariance.robust:
            raise InputError(
                "A profile interval rests on the likelihood, and would ignore this fit's robust "
                f'errors. Use method="wald" or the bootstrap{self._covariance.way_back}.'
            )
        return True

    @property
    def _interval_method(self) -> str:
        estimate, model = self._estimate, self._estimate.model
        penalised = model.method != "ml" and has_objective(model)
        no_wald = estimate.on_boundary.size or estimate.profiles_separation
        return "profile" if (penalised or no_wald) and not self._covariance.robust else "wald"

    def tidy(
        self,
        exponentiate: bool = False,
        level: float = 0.95,
        reference: bool = False,
        method: str | None = None,
    ) -> pd.DataFrame:
        """By term: `estimate`, `se`, `statistic`, `p_value`, `lower`, `upper` and `measure`.

        With `exponentiate`, the estimate and its limits are ratios, and `se` stays on the log
        scale. With `reference`, each factor's reference level has a row too. `method` is
        that of `conf_int`, and the tests follow it. A penalised fit has only the `estimate`.
        """
        if self._estimate.penalty:
            return (np.exp(self.coef) if exponentiate else self.coef).to_frame("estimate")
        estimate, limits = self._estimate, self.conf_int(level, method)
        table = pd.DataFrame({"estimate": self.coef, "se": self.se})
        table["statistic"] = statistics = self._statistics(method)[estimate.encoder.parametric]
        by_ratio = estimate.shared.marginal and self._by_profile(method)
        table["p_value"] = wald.p_value(statistics, np.inf if by_ratio else self.df.to_numpy())
        table[["lower", "upper"]] = limits
        return with_measures(table, estimate, exponentiate, reference)

    def interpret(self, level: float = 0.95) -> str:
        """What each coefficient means, in a line of plain words."""
        return interpret(self._estimate, self.tidy(level=level), level)

    def summary(self, level: float = 0.95, reference: bool = False) -> Summary:
        """The table that `print(fit)` shows; with `reference`, a row for reference levels."""
        if self._estimate.penalty:
            return penalized.summarize(self)
        return summarize(self, level, reference)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
