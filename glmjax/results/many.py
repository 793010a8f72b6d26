"""The result of `gj.glm_many`, `gj.glm_by` and `gj.glm_scan`."""

import difflib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from glmjax.catalogue import choose
from glmjax.checks import check_response
from glmjax.core.batch import Plan
from glmjax.core.status import Status, endings
from glmjax.errors import InputError
from glmjax.host.estimate import estimate
from glmjax.inference import wald
from glmjax.inference.covariance import Covariance
from glmjax.many.batch import Batch, Fits
from glmjax.many.joint import lacks_classes
from glmjax.results.diagnosis import announce
from glmjax.results.given import Given
from glmjax.results.joint import result_of
from glmjax.results.report import title_of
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
    def statistic(self) -> pd.DataFrame:
        """Wald's: `coef / se`."""
        return self._table(wald.statistic(self._fits.coef, self._fits.se))

    @property
    def p_value(self) -> pd.DataFrame:
        """Wald's. `test` is safer: it also finds a response that is zero in one condition."""
        return self._table(wald.p_value(self.statistic.to_numpy(), self._by_model(self._df)))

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

    @staticmethod
    def _by_model(df: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(df), np.inf, df)[:, None]

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row for each model and term, with Wald tests and intervals and the model's status."""
        coef, se = self._fits.coef, self._fits.se
        lower, upper = wald.interval(coef, se, level, self._by_model(self._df))
        with np.errstate(over="ignore"):
            coef, lower, upper = (
                np.exp([coef, lower, upper]) if exponentiate else (coef, lower, upper)
            )
        columns = {"estimate": coef, "se": se, "statistic": self.statistic, "p_value": self.p_value}
        columns |= {"lower": lower, "upper": upper}
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
        table["status"] = np.repeat(_STATUSES[self._fits.status], len(self.terms))
        labels = self._batch.names.to_frame(index=False).rename(columns={0: "model"})
        labels = labels.merge(pd.DataFrame({"term": self.terms}), how="cross")
        return table.set_index(pd.MultiIndex.from_frame(labels))

    def test(self, term: str) -> pd.DataFrame:
        """Each model's likelihood-ratio test of a coefficient, or of all of a formula term's.

        The columns are `estimate` (if the term has one coefficient), `statistic`, `df`, `p_value`
        and `fdr`, Benjamini and Hochberg's false discovery rate. Where a dispersion is estimated or
        shrunk, p-values come from the F distribution. A model that failed, or that says nothing of
        the term, has NaN and does not count toward the others' rates.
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
    def _test(self, dropped: np.ndarray) -> pd.DataFrame:
        model, fits = self._batch.model, self._fits
        if self._score_test and dropped[-1]:
            statistic, df = self.statistic.to_numpy()[:, -1] ** 2, np.ones(len(self))
        elif model.method == "firth" and not model.canonical:
            raise InputError(
                'With this link Firth\'s method has no likelihood to test. Use method="jeffreys".'
            )
        else:
            full, null = self._full, self._batch.fit(dropped, Plan("cold", with_misfit=True))
            statistic = np.maximum(null.misfit - full.misfit, 0) / full.dispersion
            df = full.rank - null.rank
            # No finite coefficient, and a perfect fit even without the term: all counts are zero.
            empty = ~np.isfinite(full.coef).any(axis=1) & (abs(null.misfit) < 1e-12)
            statistic[empty | ~(df > 0)] = np.nan
        p = scipy.special.chdtrc(df, statistic)
        p = np.where(np.isfinite(self._df), scipy.special.fdtrc(df, self._df, statistic / df), p)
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
        model, data = self._batch.model_of(int(member)), self._batch.dataset(int(member))
        check_response(model.family, data)
        if len(data.y) and data.classes and lacks_classes(model.family, data.y):
            raise InputError(
                f"The model {name!r} has an empty class. Merge classes, or fit it alone."
            )
        if self._fits.status[member] == Status.INVALID:
            raise InputError(
                f"The model {name!r} has no usable rows, or an infinite or negative input."
            )
        return result_of(Covariance(announce(estimate(model, data))), self._given)

    def summary(self) -> Summary:
        """How the models ended, and the spread of each coefficient among them."""
        finite = self.coef.where(np.isfinite(self._fits.coef))
        columns = {"Finite": [f"{count:,}" for count in finite.count()]}
        for name, level in (("5%", 0.05), ("Median", 0.5), ("95%", 0.95)):
            columns[name] = [number(value, 3) for value in finite.quantile(level)]
        heading = [self._batch.data.encoder.formula, endings(self._fits.status, "models")]
        return Summary(
            title_of(self._batch.model),
            list(filter(None, heading)),
            self.terms,
            columns,
            self._notes,
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
