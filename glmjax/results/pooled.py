"""`gj.pool`: one analysis from the fits to several imputed data sets."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import jax
import numpy as np
import pandas as pd

from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import equations, pooled_tests, rubin, terms, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.expansions import Evidence
from glmjax.inference.significance import Outcome
from glmjax.inference.words import listing
from glmjax.refusals import Refusal
from glmjax.results import random, report, smooths
from glmjax.results.averaging import Averaging
from glmjax.results.comparison import by_name
from glmjax.results.labels import labels_of
from glmjax.results.measures import with_measures
from glmjax.results.result import Result
from glmjax.results.summary import Summary
from glmjax.results.verdict import Verdict

_TEST = "Pooled Wald F test"


def pool(fits: Iterable[Result], df: float | None = None) -> "Pooled":
    """Combine one model's fits to imputed data sets by Rubin's rules.

    Each fit brings its own covariance, so robust, clustered and survey errors carry over. Degrees
    of freedom are Barnard and Rubin's, which stay below those that complete data would have.

    Args:
        fits: Two or more results of `gj.glm`, with the same terms.
        df: The degrees of freedom of complete data, for fits whose own tests are normal. The
            default is the observations less the coefficients, as in R's mice. For a table of
            aggregated counts, give `np.inf`.

    >>> import glmjax as gj
    >>> fits = [gj.glm("y ~ 1", {"y": [1, 2, 3, guess]}) for guess in (2, 4, 6)]
    >>> pool(fits).tidy()[["estimate", "se"]].round(3).values.tolist()
    [[2.5, 0.957]]
    """
    members = tuple(by_name([*fits] if isinstance(fits, Iterator) else fits, Result).values())
    if len(members) < 2:
        raise InputError("Pooling needs the fits to two or more imputed data sets, in a list.")
    if not (df is None or (isinstance(df, Real) and df > 0)):
        raise InputError(f"df is {df!r}. Give a positive number, or np.inf.")
    if any(fit._estimate.penalty for fit in members):
        raise Refusal.PENALIZED_ERRORS.error()
    first, *others = map(_identity, members)
    for k, other in enumerate(others, 2):
        for key in (key for key in first if first[key] != other[key]):
            raise InputError(
                f"Fits 1 and {k} differ in their {key}: {first[key]}, against {other[key]}. Fit "
                "one model to every imputation, and merge any level that some of them lack."
            )
    census, fit = members[0]._estimate.census, members[0]
    spare = fit.df_resid + (census.trials or census.nobs) - census.nobs
    pooled = Pooled(members, df or (spare if spare > 0 else np.inf))
    for finding in pooled._findings:
        warnings.warn(finding, FitWarning, stacklevel=2)
    return pooled


def _identity(fit: Result) -> dict[str, Any]:
    data, shared = fit._estimate.data, fit._estimate.shared
    return {
        "models": report.title_of(fit._estimate.model),
        "responses": data.response + f" = {data.success}" * bool(data.success),
        "classes": fit.classes,
        "terms": ", ".join(fit.terms),
        "random terms": random.spreads([fit._estimate]).index.tolist(),
        "smooths": [own.name for own in data.encoder.smooths],
        "treatment of groups": shared.title.split(" by ")[0] or "none",  # whatever the method
        "levels": {text: levels[:1] for text, levels in data.encoder.levels.items()},
        "kinds of standard error": fit._covariance.kind,
    }


def _learnt(estimate: Estimate) -> dict[str, list[Any]]:
    """The knots, means and so on of each factor."""
    factors = (pair for own in terms.formulas_of(estimate.encoder) for pair in own.factors.items())
    return {text: jax.tree.leaves(factor.expression.state) for text, factor in factors}


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Averaging):
    """The result of `gj.pool`. Its effects and means are found in each fit, and then pooled."""

    fits: tuple[Result, ...]
    """One for each imputation."""
    _most_df: float

    @property
    def _members(self) -> tuple[Result, ...]:
        return self.fits

    def _evidence(self, covariances: Sequence[Covariance] = ()) -> Evidence:
        return Evidence(covariances or [fit._covariance for fit in self.fits], self._most_df)

    @property
    def _estimate(self) -> Estimate:
        """The first, for the names and meanings that all share."""
        return self.fits[0]._estimate

    @cached_property
    def _coefficients(self) -> rubin.Estimates:
        parts = [rubin.Estimates(fit.coef.array, fit.se.array, fit.df.array) for fit in self.fits]
        return rubin.pool(parts, self._most_df)

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self.fits[0].terms

    @property
    def formula(self) -> str | None:
        """That of the mean, or None for fits to matrices."""
        return self.fits[0].formula

    @property
    def nobs(self) -> float:
        """The fits' average."""
        return float(np.mean([fit.nobs for fit in self.fits]))

    @property
    def coef(self) -> pd.Series:
        """The fits' average."""
        return self.fits[0]._by_term(self._coefficients.values, "coef")

    @property
    def se(self) -> pd.Series:
        """From the variance within the imputations and that between them."""
        return self.fits[0]._by_term(self._coefficients.se, "se")

    @property
    def df(self) -> pd.Series:
        """Barnard and Rubin's degrees of freedom, by term."""
        return self.fits[0]._by_term(self._coefficients.df, "df")

    @property
    def statistic(self) -> pd.Series:
        """Wald's t."""
        return self.tidy()["statistic"]

    @property
    def p_value(self) -> pd.Series:
        """Two-sided, of the test that a coefficient is zero."""
        return self.tidy()["p_value"]

    @property
    @np.errstate(invalid="ignore")
    def cov(self) -> pd.DataFrame:
        """The coefficients' total covariance."""
        parts = [fit.coef.to_numpy() for fit in self.fits], [fit.cov for fit in self.fits]
        return pd.DataFrame(np.add(*rubin.variances(*parts)), list(self.terms), list(self.terms))

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals for the coefficients, in the columns `lower` and `upper`."""
        return self.tidy(level=level)[["lower", "upper"]]

    def tidy(
        self, exponentiate: bool = False, level: float = 0.95, reference: bool = False
    ) -> pd.DataFrame:
        """As `Result.tidy`, with `df`, and `fmi` for the fraction of missing information."""
        values, se, df, missing = self._coefficients
        statistics, (lower, upper) = (
            wald.statistic(values, se),
            wald.interval(values, se, level, df),
        )
        columns = {"estimate": self.coef, "se": se, "statistic": statistics}
        columns |= {"p_value": wald.p_value(statistics, df), "lower": lower, "upper": upper}
        table = pd.DataFrame(columns | {"df": df, "fmi": missing})
        return with_measures(table, self._estimate, exponentiate, reference)

    def anova(self, type: int = 2) -> pd.DataFrame:
        """Wald's F test of each term, known as D1: `df`, `statistic`, `p_value` and
        `df_denominator`. `type` is as in `Result.anova`. Smooths follow, as in `smooths`."""
        rows = pooled_tests.anova(self._evidence(), type)
        table = pd.DataFrame(list(rows.values()), list(rows), list(Outcome._fields))
        return table.rename_axis(index="term", columns=_TEST)

    def hypothesis(self, constraints: Any, rhs: Any = None) -> Verdict:
        """The same test of linear constraints together, given as for `Result.hypothesis`."""
        L, rhs = equations.read(constraints, rhs, labels_of(self._estimate.encoder))
        outcome, found = pooled_tests.hypothesis(self._evidence(), L, rhs)
        labels = [equations.spell(row, self.terms) for row in L]
        return Verdict(
            _TEST, *outcome, pd.Series(found.values, labels), pd.Series(found.se, labels)
        )

    @cached_property
    def _findings(self) -> list[str]:
        found, (first, *others) = [], (_learnt(fit._estimate) for fit in self.fits)
        if lost := list(self.se.index[self.se.isna()]):
            count = sum(fit.se.isna().any() for fit in self.fits)
            found.append(
                f"No pooled standard error for {listing(lost)}: {count} of the fits have none. "
                "Their summaries say why."
            )
        moved = [
            f"`{text}`"
            for text, state in first.items()
            if not all(all(map(np.array_equal, state, other.get(text, ()))) for other in others)
        ]
        if moved:
            found.append(
                f"Each imputation has its own knots or scaling for {listing(moved)}, so those "
                "coefficients do not mean quite the same in each. Give them in the formula, as in "
                "`ns(x, knots=[...], lower_bound=..., upper_bound=...)` or `I((x - 50) / 10)`. "
                "Effects and means are not affected."
            )
        return found

    def summary(self, level: float = 0.95, reference: bool = False) -> Summary:
        """The table that `print` shows; with `reference`, a row for reference levels."""
        first, table = self.fits[0], self.tidy(level=level, reference=reference)
        most = table["fmi"].max()
        notes = [
            *self._group_notes,
            *report.describe_evidence(self._evidence().covariances),
            f"The largest fraction of missing information is {most:.2f}." * bool(most >= 0),
            report.conventions(first, "wald", "wald"),
        ]
        summary = report.assemble(first, table, level, "t", self.df, notes, self._findings)
        further = [smooths.show(self.smooths, "F")] if self._estimate.encoder.smooths else []
        if random.terms_of(self._estimate):
            spreads = random.pooled([fit._estimate for fit in self.fits])
            further.append(random.summarize(self._estimate, spreads))
        return replace(summary, further=further)

    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth: the fits' average `edf`, and their tests pooled as an F, known as D2."""
        tests = pooled_tests.of_smooths(self._evidence())
        table = pd.DataFrame([*tests.values()], pd.Index(tests, name="smooth"), Outcome._fields)
        table.insert(0, "edf", np.mean([fit.smooths["edf"] for fit in self.fits], axis=0))
        return table

    @property
    def _group_notes(self) -> list[str]:
        """They hold one fit's numbers, such as the bias of its absorbed effects."""
        shared = self._estimate.shared
        return [] if shared.marginal else [f"First imputation. {note}" for note in shared.notes()]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
