"""The result of `gj.glm_many`, `gj.glm_by` and `gj.glm_scan`."""

import copy
import difflib
import os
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
from glmjax.inference.smooths import Test
from glmjax.interchange.arrays import array_to_json
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import value_to_json
from glmjax.many.batch import Batch, lacks_classes, require_levels
from glmjax.many.fits import Fits
from glmjax.marginal import degrees
from glmjax.numerics.threads import with_progress
from glmjax.refusals import Refusal
from glmjax.results.diagnosis import announce, require_penalized
from glmjax.results.labels import relabel
from glmjax.results.penalized import NoCovariance
from glmjax.results.random import by_model
from glmjax.results.report import describe_rows, title_of
from glmjax.results.result import Result
from glmjax.results.smooths import find
from glmjax.results.summary import Summary, Table, number
from glmjax.results.table import FittedTable
from glmjax.storage import envelope
from glmjax.storage.batches import Loaded, batch_to_json, is_ordinary
from glmjax.storage.heading import heading_to_json

_STATUSES = np.array(list(Status), object)
_MISFITS = Plan("cold", with_misfit=True)
_SAVED_WHOLE = 100  # models, up to which a file keeps all that a single fit's does
_COVARIANCE_CELLS = 2**23
_SPREAD = {"5%": 0.05, "Median": 0.5, "95%": 0.95}


def false_discovery_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, among the p-values that exist."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    rates = np.full_like(p, np.nan)
    rates[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return rates


@np.errstate(all="ignore")
def _ratio(full: Fits, null: Fits) -> tuple[np.ndarray, np.ndarray]:
    """Each model's likelihood-ratio statistic, and its degrees of freedom."""
    statistic = np.maximum(null.misfit - full.misfit, 0) / (
        1 if full.factor.size else full.dispersion
    )
    df = full.rank - null.rank
    # No finite coefficient, and a perfect fit even without the term: all counts are zero.
    empty = ~np.isfinite(full.coef).any(axis=1) & (abs(null.misfit) < 1e-12)
    statistic[empty | ~(df > 0)] = np.nan
    return statistic, df


def _by_satterthwaite(fits: Fits, members: np.ndarray, tested: np.ndarray) -> tuple[Any, Any]:
    """Wald's chi-squares for linear mixed models, and their denominators' degrees of freedom."""
    matrices = fits.satterthwaite[members][:, :, tested][..., tested]
    variances, axes = np.linalg.eigh(matrices[:, 0])
    squares = np.square(fits.coef[members][:, None, tested] @ axes)[:, 0] / variances
    return squares.sum(axis=1), degrees.combined(degrees.of_each(matrices, axes.mT))


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Many fitted models. Tables have a row for each, and `results[name]` is its full result."""

    _batch: Batch
    _fits: Fits
    _origin: FittedTable
    _notes: Sequence[str] = ()
    _score_test: bool = False
    _tests: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names, which all the models share."""
        return self._batch.encoder.shown

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        values = values[:, self._batch.encoder.parametric]
        return pd.DataFrame(values, self._batch.names, pd.Index(self.terms, name="term"))

    def _column(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._batch.names, name=name, copy=True)

    @property
    def _df(self) -> np.ndarray:
        return self._fits.df if self._batch.variance_df is None else self._batch.variance_df

    @property
    def _has_own_df(self) -> np.ndarray:
        return self._fits.robust | (self._batch.model.linear and bool(self._fits.factor.size))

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
        return self._table(self._all_df)

    @property
    def _all_df(self) -> np.ndarray:
        return np.where(self._has_own_df[:, None], self._fits.own_df, self._df[:, None])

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
        return np.nan_to_num(self._all_df, nan=np.inf, posinf=np.inf)

    @cached_property
    def _profiled(self) -> np.ndarray:
        """The models whose single fits may have profile intervals."""
        model, fits = self._batch.model, self._fits
        hard = (fits.status == Status.SEPARATED) | (fits.status == Status.BOUNDARY) & model.bounded
        if model.method != "ml" and has_objective(model):
            hard = fits.status < Status.NOT_CONVERGED
        return (
            hard
            & ~fits.robust
            & (
                not (
                    self._score_test
                    or model.family.joint
                    or self._batch.penalty
                    or self._batch.is_dependent
                )
            )
        )

    def _singles(self, members: np.ndarray, f: Callable[[Result], Any]) -> list[tuple[int, Any]]:
        """`f` of the single fits under a mask, but for those that have no answer."""
        found = []
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            for member in with_progress(np.flatnonzero(members).tolist(), members.sum(), " models"):
                with suppress(InputError, ConvergenceError):
                    found.append((member, f(self._result(member))))
        return found

    def _each(self, members: np.ndarray, values: np.ndarray, f: Callable[[Result], Any]) -> None:
        values[members] = np.nan
        for member, value in self._singles(members, f):
            values[member] = value

    @cached_property
    def _statistics(self) -> np.ndarray:
        fits, family, alone = self._fits, self._batch.model.family, self._profiled
        coef, values = fits.coef, wald.statistic(fits.coef, fits.se)
        values[alone] = np.nan
        if self._together and not family.nuisance:  # a profile holds theta, which a test estimates
            self._fill_roots(values, alone[:, None] & ~np.isnan(coef))
            alone = alone & (np.isnan(values) & ~np.isnan(coef)).any(axis=1)
        self._each(alone, values, lambda fit: fit.statistic)
        if self._together and not (self._score_test or fits.smooths.size):
            self._fill_roots(values, np.isinf(coef) & np.isnan(values) & ~fits.robust[:, None])
        return np.where(np.isnan(coef), np.nan, values)

    def _fill_roots(self, values: np.ndarray, wanted: np.ndarray) -> None:
        """The signed roots of likelihood ratios, under a mask of models by terms."""
        if not wanted.any():
            return
        full = self._batch.fit(None, _MISFITS, self._fits, only=wanted.any(axis=1))
        for j in np.flatnonzero(wanted.any(axis=0)):
            with suppress(InputError):  # one class's coefficient cannot be dropped alone
                null = self._batch.fit(np.arange(len(self.terms)) == j, _MISFITS, only=wanted[:, j])
                roots = np.sign(self._fits.coef[:, j]) * np.sqrt(_ratio(full, null)[0])
                values[wanted[:, j], j] = roots[wanted[:, j]]

    @property
    def _together(self) -> bool:
        """Whether tests can be found as a batch, in which Firth's penalty has a fixed scale."""
        model, census = self._batch.model, self._batch.census
        return model.method == "ml" or not (census.fractional or model.family.estimates_dispersion)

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

    @property
    def variance_components(self) -> pd.DataFrame:
        """The standard deviations and correlations of each model's random effects."""
        return by_model(self._batch.random_terms, self._fits.factor, self._batch.names)

    @property
    def smooths(self) -> pd.DataFrame:
        """A row for each model and smooth, as in a single fit's table."""
        names = [own.name for own in self._batch.encoder.smooths]
        values = self._fits.smooths.reshape(-1, len(Test._fields))
        return pd.DataFrame(values, self._by_model("smooth", names), Test._fields, copy=True)

    def _by_model(self, name: str, labels: Sequence[str]) -> pd.MultiIndex:
        models = self._batch.names.to_frame(index=False).rename(columns={0: "model"})
        return pd.MultiIndex.from_frame(models.merge(pd.DataFrame({name: labels}), how="cross"))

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
        columns = {"estimate": coef} if self._batch.penalty else columns
        shown = self._batch.encoder.parametric
        table = pd.DataFrame({name: np.ravel(own[:, shown]) for name, own in columns.items()})
        table["status"] = np.repeat(_STATUSES[self._fits.status], len(self.terms))
        return table.set_index(self._by_model("term", self.terms))

    def test(self, term: str) -> pd.DataFrame:
        """Each model's test of a coefficient, or of all of a formula term's, after the others.

        It is the likelihood ratio, or Wald's test with robust errors, as in a single fit's `anova`.
        The columns are `estimate` (if the term has one coefficient), `statistic`, `df`, `p_value`
        and `fdr`, Benjamini and Hochberg's false discovery rate. An estimated dispersion makes it
        an F test, and a shrunken one gives it an F's p-value. A model that failed, or that says
        nothing of the term, has NaN and does not count toward the others' rates. A smooth has the
        test of `smooths`, with its `edf`.
        """
        if self._batch.penalty:
            raise Refusal.PENALIZED_ERRORS.error()
        every = self._batch.encoder.smooths
        if any(term in (own.name, own.term) for own in every):
            table = self.smooths.xs(find(every, term).name, level="smooth")
            return table.assign(fdr=false_discovery_rates(table["p_value"].to_numpy()))
        if term not in self._tests:
            terms = self._batch.terms
            columns = {
                **self._batch.encoder.groups,
                **{own.name: () for own in every},
                **{t: (j,) for j, t in enumerate(terms) if t in self.terms},
            }
            dropped = np.isin(np.arange(len(terms)), columns[choose("term", term, columns)])
            self._tests[term] = self._test(dropped)
        return self._tests[term].copy()

    @cached_property
    def _full(self) -> Fits:
        return self._batch.fit(None, _MISFITS, self._fits)

    @cached_property
    def _covariances(self) -> np.ndarray:
        """Found again when needed, since they outweigh all the rest. Empty if they are too many."""
        if self._fits.cov.size or len(self) * len(self._batch.terms) ** 2 > _COVARIANCE_CELLS:
            return self._fits.cov
        plan, everyone = Plan("cold", score_test=self._score_test), np.ones(len(self), bool)
        return self._batch.fit(
            None, plan, only=everyone, with_errors=True, with_covariances=True
        ).cov

    def _wald(self, dropped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The models whose robust test follows from the tables, and the tests' chi-squares."""
        fits = self._fits
        z, plain = (fits.coef / fits.se)[:, dropped], fits.robust | bool(fits.smooths.size)
        plain &= fits.rank == len(dropped)
        if dropped.sum() == 1:
            return plain, z[:, 0] ** 2
        corrected = fits.n_clusters.any() and self._batch.robust_kind in ("HC2", "HC3")
        if corrected or not plain.any() or not self._covariances.size:
            return plain & False, z[:, 0]
        se = fits.se[:, dropped]
        correlations = self._covariances[:, dropped][:, :, dropped] / se[:, None] / se[..., None]
        variances, axes = np.linalg.eigh(np.nan_to_num(correlations, posinf=0, neginf=0))
        clear = (variances[:, 0] > 1e-7) | np.isnan(z).any(axis=1)
        return plain & clear, ((z[:, None] @ axes)[:, 0] ** 2 / variances).sum(axis=1)

    @np.errstate(all="ignore")
    def _test(self, dropped: np.ndarray) -> pd.DataFrame:
        model, fits = self._batch.model, self._fits
        if isinstance(self._batch, Loaded):
            raise InputError("A saved batch keeps only the tests made before `save`. Fit it again.")
        by_wald = self._has_own_df | bool(fits.smooths.size)
        alone = by_wald & fits.ended
        statistic, df = np.full((2, len(self)), np.nan)
        if self._score_test and dropped[-1]:
            statistic, df = self._statistics[:, -1] ** 2, np.ones(len(self))
        elif self._together and has_objective(model) and not by_wald.all():
            statistic, df = _ratio(self._full, self._batch.fit(dropped, _MISFITS))
        if model.method != "ml":
            alone |= np.isnan(statistic) & fits.ended
        plain, chi2 = self._wald(dropped)
        statistic[plain], df[plain] = (
            chi2[plain],
            np.where(np.isnan(chi2), np.nan, dropped.sum())[plain],
        )
        bottom = np.where(plain & self._has_own_df, fits.own_df[:, dropped.argmax()], self._df)
        if fits.satterthwaite.size:
            mixed = fits.ended & ~fits.robust & (fits.rank == len(dropped))
            statistic[mixed], bottom[mixed] = _by_satterthwaite(fits, mixed, dropped)
            df[mixed], plain = dropped.sum(), plain | mixed
        alone &= ~plain
        p = scipy.special.chdtrc(df, statistic)
        p = np.where(np.isfinite(bottom), scipy.special.fdtrc(df, bottom, statistic / df), p)
        as_f = model.family.estimates_dispersion and (model.linear or not fits.factor.size)
        tests = np.column_stack([df, statistic / df**as_f, p])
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
        if isinstance(self._batch, Loaded):
            return self._loaded(self._batch, member)
        data = self._batch.dataset(member)
        check_response(model.family, data)
        require_levels(model, data)
        if len(data.y) and data.classes and lacks_classes(model.family, data.y):
            raise InputError(
                f"The model {name!r} has an empty class. Merge classes, or fit it alone."
            )
        if self._fits.status[member] == Status.INVALID:
            raise InputError(
                f"The model {name!r} has no usable rows, or an infinite or negative input."
            )
        fitted = self._batch.fitted(member)
        if fitted.penalty:
            return Result(NoCovariance(require_penalized(fitted)), self._origin)
        covariance = self._batch.covariance(member, announce(fitted))
        if covariance.finding:
            warnings.warn(covariance.finding, FitWarning, stacklevel=3)
        return Result(covariance, self._origin)

    def _loaded(self, batch: Loaded, member: int) -> Result:
        if member not in batch.whole and not is_ordinary(batch, self._fits)[member]:
            raise InputError(
                f"The model {batch.names[member]!r} had no result to save. Fit the batch again, "
                "and `results[name]` gives the reason."
            )
        covariance, profiles = batch.saved(member)
        covariance = NoCovariance(covariance.estimate) if batch.penalty else covariance
        return Result(covariance, self._origin, profiles)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tables, the tests made so far and the models as JSON, for `gj.load`."""
        batch, fits = self._batch, copy.copy(self._fits)
        data = copy.copy(batch.data)
        vars(data)["encoder"] = batch.encoder
        body = heading_to_json(batch.model, data, self._origin.names)
        ordinary = is_ordinary(batch, fits) & ~(fits.robust & np.isnan(fits.se).any(axis=1))
        whole = fits.ended & ~(ordinary & (ordinary.cumsum() > 1) & (len(self) > _SAVED_WHOLE))
        models = dict(self._singles(whole, Result._to_keep))
        if len(self) > _SAVED_WHOLE and not batch.penalty and not isinstance(batch, Loaded):
            fits.cov = self._covariances
        body |= {
            "batch": batch_to_json(batch, fits, models),
            "statistics": array_to_json(self._statistics),
            "tests": {
                term: value_to_json(own.reset_index(drop=True), TABLES)
                for term, own in self._tests.items()
            },
            "notes": list(self._notes),
            "score_test": self._score_test,
        }
        envelope.write(body, path)

    def summary(self) -> Summary:
        """How the models ended, and the spread of each coefficient among them."""
        finite = self.coef.where(np.isfinite(self.coef))
        columns = {"Finite": [f"{count:,}" for count in finite.count()]}
        for name, level in _SPREAD.items():
            columns[name] = [number(value, 3) for value in finite.quantile(level)]
        batch, robust, notes = self._batch, self._fits.robust, list(self._notes)
        if robust.any():
            kind = batch.cov or batch.robust_kind.replace("HC2", "CR2")
            kind = f"{'clustered' if self._fits.n_clusters.any() else 'robust'} ({kind})"
            notes.append(f"Standard errors are {kind} in {robust.sum():,} of the models.")
        census = batch.census._replace(binary=batch.single_outcomes)
        heading = [
            batch.encoder.formula,
            describe_rows(census),
            endings(self._fits.status, "models"),
        ]
        labels, further = relabel(self.terms, batch.encoder), []
        if self._fits.smooths.size:
            edf = self.smooths["edf"].groupby(level="smooth", sort=False)
            spread = {name: [f"{v:.2f}" for v in edf.quantile(at)] for name, at in _SPREAD.items()}
            further = [Table("Smooth's edf", list(edf.size().index), spread)]
        lines = [line for line in heading if line]
        title = title_of(batch.model) + ", random effects" * bool(batch.random_terms)
        return Summary(title, lines, labels, columns, notes, further)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
