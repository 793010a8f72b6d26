"""The result of `gj.glm_many`, `gj.glm_by` and `gj.glm_scan`."""

import difflib
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmjax.catalogue import choose
from glmjax.checks import check_response
from glmjax.core.status import Status, endings
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.fitting.batch import Plan
from glmjax.inference import anova, wald
from glmjax.inference.profile import has_objective
from glmjax.inference.significance import procedure
from glmjax.many.batch import Batch, Fits
from glmjax.many.joint import lacks_classes
from glmjax.numerics.threads import with_progress
from glmjax.results.diagnosis import announce
from glmjax.results.given import Given
from glmjax.results.report import describe_rows, title_of
from glmjax.results.result import Result
from glmjax.results.summary import Summary, number

_STATUSES = np.array(list(Status), object)


def false_discovery_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, among the p-values that exist."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    rates = np.full_like(p, np.nan)
    rates[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return rates


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Many fitted models. Tables have a row for each, and `results[name]` is its full result."""

    _batch: Batch
    _fits: Fits
    _given: Given
    _notes: Sequence[str] = ()
    _variance_df: np.ndarray | None = None  # what a shrunken dispersion's uncertainty is worth
    _score_test: bool = False
    _tests: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names, which all the models share."""
        return self._batch.terms

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._batch.names, pd.Index(self.terms, name="term"), copy=True)

    def _column(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._batch.names, name=name, copy=True)

    @property
    def _df(self) -> np.ndarray:
        return self._fits.df if self._variance_df is None else self._variance_df

    @property
    def coef(self) -> pd.DataFrame:
        """The estimates: models by terms."""
        return self._table(self._fits.coef)

    @property
    def se(self) -> pd.DataFrame:
        """Their standard errors, NaN where there are none."""
        return self._table(self._fits.se)

    @property
    def df(self) -> pd.DataFrame:
        """The degrees of freedom of their t tests, which are infinite for a normal one."""
        fits = self._fits
        return self._table(np.where(fits.robust[:, None], fits.robust_df, self._df[:, None]))

    @property
    def statistic(self) -> pd.DataFrame:
        """As in a single fit: Wald's, or with profile intervals the likelihood ratio's root."""
        return self._table(self._statistics)

    @property
    def p_value(self) -> pd.DataFrame:
        """Two-sided, of `statistic`."""
        return self._table(wald.p_value(self._statistics, self._known_df))

    @property
    def _known_df(self) -> np.ndarray:
        return self.df.fillna(np.inf).to_numpy()

    @cached_property
    def _profiled(self) -> np.ndarray:
        """The models whose single fits may have profile intervals."""
        model, fits = self._batch.model, self._fits
        hard = (fits.status == Status.SEPARATED) | (fits.status == Status.BOUNDARY) & model.bounded
        if model.method != "ml" and has_objective(model):
            hard = fits.status < Status.NOT_CONVERGED
        return hard & ~fits.robust & (not (self._score_test or model.family.joint))

    def _each(self, members: np.ndarray, values: np.ndarray, f: Callable[[Result], Any]) -> None:
        """Fill in `values` from the single fits under a mask, with NaN where one has no answer."""
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            for member in with_progress(np.flatnonzero(members).tolist(), members.sum(), " models"):
                values[member] = np.nan
                with suppress(InputError, ConvergenceError):
                    values[member] = f(self._result(member))

    @cached_property
    def _statistics(self) -> np.ndarray:
        coef, alone = self._fits.coef, self._profiled
        values = wald.statistic(coef, self._fits.se)
        if self._together and alone.any():
            for j, dropped in enumerate(np.eye(len(self.terms), dtype=bool)):
                values[alone, j] = (np.sign(coef[:, j]) * np.sqrt(self._ratio(dropped)[0]))[alone]
            alone = alone & (np.isnan(values) & ~np.isnan(coef)).any(axis=1)
        self._each(alone, values, lambda fit: fit.statistic)
        return np.where(np.isnan(coef), np.nan, values)

    @property
    def _together(self) -> bool:
        """Whether penalised tests can be found as a batch, whose penalty has a fixed scale."""
        model, census = self._batch.model, self._batch.census
        return model.method != "ml" and not (census.fractional or model.family.estimates_dispersion)

    @property
    def status(self) -> pd.Series:
        """How each fit ended."""
        return self._column(_STATUSES[self._fits.status], "status")

    @property
    def dispersion(self) -> pd.Series:
        """Each model's Pearson estimate, or 1 if the family fixes it."""
        return self._column(self._fits.dispersion, "dispersion")

    @property
    def theta(self) -> pd.Series:
        """The negative binomial's, if it was estimated. Infinite is the Poisson limit."""
        if self._batch.model.family.joint and self.terms[-1] == "theta:Intercept":
            return self._column(np.exp(self._fits.coef[:, -1]), "theta")
        return self._column(self._fits.theta, "theta")

    def tidy(
        self, exponentiate: bool = False, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """A row for each model and term, with its test and interval and the model's status.

        They are those of the single fits. Profile intervals, as for a Firth or separated fit, are
        found one model at a time, and `method="wald"` spares that.
        """
        coef, se, df = self._fits.coef, self._fits.se, self._known_df
        limits = np.stack(wald.interval(coef, se, level, df), axis=2)
        if method is None:
            statistic = self._statistics
            self._each(self._profiled, limits, lambda fit: fit.conf_int(level))
            limits[np.isnan(coef) & (self._fits.status != Status.SEPARATED)[:, None]] = np.nan
        else:
            choose("method", method, ("wald",))
            statistic = wald.statistic(coef, se)
        lower, upper = np.moveaxis(limits, 2, 0)
        with np.errstate(over="ignore"):
            coef, lower, upper = (
                np.exp([coef, lower, upper]) if exponentiate else (coef, lower, upper)
            )
        columns = {"estimate": coef, "se": se, "statistic": statistic}
        columns |= {"p_value": wald.p_value(statistic, df), "lower": lower, "upper": upper}
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
        table["status"] = np.repeat(_STATUSES[self._fits.status], len(self.terms))
        labels = self._batch.names.to_frame(index=False).rename(columns={0: "model"})
        labels = labels.merge(pd.DataFrame({"term": self.terms}), how="cross")
        return table.set_index(pd.MultiIndex.from_frame(labels))

    def test(self, term: str) -> pd.DataFrame:
        """Each model's test of a coefficient, or of all of a formula term's, after the others.

        It is the likelihood ratio, or Wald's test with robust errors, as in a single fit's `anova`.
        The columns are `estimate` (if the term has one coefficient), `statistic`, `df`, `p_value`
        and `fdr`, Benjamini and Hochberg's false discovery rate. An estimated dispersion makes it
        an F test, and a shrunken one gives it an F's p-value. A model that failed, or that says
        nothing of the term, has NaN and does not count toward the others' rates.
        """
        if term not in self._tests:
            columns = {
                **self._batch.encoder.groups,
                **{t: (j,) for j, t in enumerate(self.terms)},
            }
            dropped = np.isin(np.arange(len(self.terms)), columns[choose("term", term, columns)])
            self._tests[term] = self._test(dropped)
        return self._tests[term].copy()

    @cached_property
    def _full(self) -> Fits:
        return self._batch.fit(plan=Plan("cold", with_misfit=True), earlier=self._fits)

    @np.errstate(all="ignore")
    def _ratio(self, dropped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's likelihood-ratio statistic, and its degrees of freedom."""
        full, null = self._full, self._batch.fit(dropped, Plan("cold", with_misfit=True))
        statistic = np.maximum(null.misfit - full.misfit, 0) / full.dispersion
        df = full.rank - null.rank
        # No finite coefficient, and a perfect fit even without the term: all counts are zero.
        empty = ~np.isfinite(full.coef).any(axis=1) & (abs(null.misfit) < 1e-12)
        statistic[empty | ~(df > 0)] = np.nan
        return statistic, df

    @np.errstate(all="ignore")
    def _test(self, dropped: np.ndarray) -> pd.DataFrame:
        model, fits = self._batch.model, self._fits
        alone = fits.robust.copy()
        statistic, df = np.full((2, len(self)), np.nan)
        if self._score_test and dropped[-1]:
            statistic, df = self._statistics[:, -1] ** 2, np.ones(len(self))
        elif (model.method == "ml" or self._together) and has_objective(model) and not alone.all():
            statistic, df = self._ratio(dropped)
        if model.method != "ml":
            alone |= np.isnan(statistic) & (fits.status < Status.NOT_CONVERGED)
        p = scipy.special.chdtrc(df, statistic)
        p = np.where(np.isfinite(self._df), scipy.special.fdtrc(df, self._df, statistic / df), p)
        tests = np.column_stack([df, statistic / df**model.family.estimates_dispersion, p])
        self._each(
            alone, tests, lambda fit: anova.last(procedure(fit._covariance, None), dropped)[:3]
        )
        df, statistic, p = tests.T
        table = {"estimate": fits.coef[:, dropped][:, 0]} if dropped.sum() == 1 else {}
        table |= {"statistic": statistic, "df": df, "p_value": p, "fdr": false_discovery_rates(p)}
        return pd.DataFrame(table, self._batch.names)

    def __len__(self) -> int:
        return len(self._batch.names)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._batch.names)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._batch.names

    def __getitem__(self, name: Hashable) -> Result:
        """One model's ordinary result. For a model that failed, this raises the reason."""
        if name not in self:
            near = difflib.get_close_matches(str(name), map(str, self._batch.names[:100_000]))
            raise KeyError(
                f"No model is called {name!r}." + f" The nearest are {near}." * bool(near)
            )
        member = self._batch.names.get_loc(name)
        if not isinstance(member, int | np.integer):
            raise InputError(f"{name!r} names several models. Give each its own name.")
        return self._result(int(member))

    def _result(self, member: int) -> Result:
        name, model = self._batch.names[member], self._batch.model
        data = self._batch.dataset(member)
        check_response(model.family, data)
        if len(data.y) and data.classes and lacks_classes(model.family, data.y):
            raise InputError(
                f"The model {name!r} has an empty class. Merge classes, or fit it alone."
            )
        if self._fits.status[member] == Status.INVALID:
            raise InputError(
                f"The model {name!r} has no usable rows, or an infinite or negative input."
            )
        covariance = self._batch.covariance(announce(self._batch.fitted(member)))
        if covariance.finding:
            warnings.warn(covariance.finding, FitWarning, stacklevel=3)
        return Result(covariance, self._given)

    def summary(self) -> Summary:
        """How the models ended, and the spread of each coefficient among them."""
        finite = self.coef.where(np.isfinite(self._fits.coef))
        columns = {"Finite": [f"{count:,}" for count in finite.count()]}
        for name, level in (("5%", 0.05), ("Median", 0.5), ("95%", 0.95)):
            columns[name] = [number(value, 3) for value in finite.quantile(level)]
        batch, robust, notes = self._batch, self._fits.robust, list(self._notes)
        if robust.any():
            kind = batch.cov or ("CR2" if len(batch.data.clusters) == 1 else "HC0")
            kind = f"{'clustered' if batch.data.clusters else 'robust'} ({kind})"
            notes.append(f"Standard errors are {kind} in {robust.sum():,} of the models.")
        census = batch.census._replace(binary=bool(batch.data.classes or batch.binary().all()))
        heading = [
            batch.data.encoder.formula,
            describe_rows(census),
            endings(self._fits.status, "models"),
        ]
        return Summary(title_of(batch.model), [*filter(None, heading)], self.terms, columns, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
