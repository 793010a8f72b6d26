"""Risks, their difference and their ratios, straight from two-by-two tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmjax.catalogue import choose
from glmjax.data.columns import show, show_some
from glmjax.errors import InputError
from glmjax.inference import wald
from glmjax.results.summary import Summary, number, probability
from glmjax.results.verdict import Verdict

_MEASURES = pd.Index(
    ["exposed risk", "unexposed risk", "risk difference", "risk ratio", "odds ratio"],
    name="measure",
)
_COLUMNS = pd.Index(["estimate", "lower", "upper", "p_value"])
_FEW = 5  # a cell below this makes Wald's intervals rough


def two_by_two(table: Any, *, exposed: Any, case: Any) -> "TwoByTwo":
    """Compare the risk of an outcome in two groups.

    Args:
        table: Four counts, with a row for each group and a column for each outcome, and no
            totals: a DataFrame such as `pd.crosstab(group, outcome)`, a dict of rows, or an
            array, whose labels are its positions.
        exposed: The label of the row that is compared with the other.
        case: The label of the column that counts the outcome of interest.

    >>> cohort = {"smoker": {"ill": 12, "well": 238}, "other": {"ill": 7, "well": 743}}
    >>> risks = two_by_two(cohort, exposed="smoker", case="ill").tidy()
    >>> risks.loc["risk ratio", ["estimate", "lower", "upper"]].round(2).tolist()
    [5.14, 2.05, 12.92]
    """
    counts = _read_counts(table)
    rows = _first(exposed, counts.index, "exposed", "row")
    columns = _first(case, counts.columns, "case", "column")
    return TwoByTwo(counts.take(rows).take(columns, axis=1))


def _as_frame(table: Any) -> pd.DataFrame:
    by_row = isinstance(table, dict)
    return (pd.DataFrame.from_dict(table, "index") if by_row else pd.DataFrame(table)).astype(float)


def _read_counts(table: Any) -> pd.DataFrame:
    try:
        counts = _as_frame(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            "The table must hold four counts. From one row for each person, make it with "
            "`pd.crosstab(group, outcome)`."
        ) from error
    if counts.shape != (2, 2):
        raise InputError(
            f"The table has shape {counts.shape}. It needs two groups and two outcomes, with any "
            "zero counts and without totals, as from `pd.crosstab(group, outcome)`."
        )
    for group, row in zip(counts.index, counts.to_numpy(), strict=True):
        if not all(count >= 0 and count.is_integer() for count in row):
            raise InputError(
                f"Row {show(group)} holds {show_some(row.tolist())}. "
                "Counts must be whole numbers, and not negative."
            )
        if not row.sum():
            raise InputError(f"Row {show(group)} is empty, so that group has no risk to compare.")
    return counts


def _first(label: Any, labels: pd.Index, argument: str, axis: str) -> list[int]:
    """The order of the two `labels` that puts `label` first."""
    if labels.tolist().count(label) != 1:
        raise InputError(
            f"`{argument}={show(label)}` must name one {axis} of the table, whose {axis}s are "
            f"{show_some(labels)}. Rows are groups and columns are outcomes: transpose the table "
            "if it is the other way round."
        )
    return [0, 1] if labels.tolist()[0] == label else [1, 0]


@np.errstate(divide="ignore", invalid="ignore")
def _measures(exposed: np.ndarray, unexposed: np.ndarray) -> np.ndarray:
    """The five measures of two risks, the ratios as logarithms."""
    contrasts = (
        link(exposed) - link(unexposed) for link in (np.asarray, np.log, scipy.special.logit)
    )
    return np.array([exposed, unexposed, *contrasts])


def _deviance(cases: np.ndarray, others: np.ndarray, risk: np.ndarray) -> np.ndarray:
    n = cases + others
    return 2 * (
        scipy.special.rel_entr(cases, n * risk) + scipy.special.rel_entr(others, n * (1 - risk))
    )


def _wald(cases: np.ndarray, others: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """The measures' lower and upper limits, and the three comparisons' p-values."""
    n = cases + others
    estimate, variance = _measures(*cases / n), cases * others / n**3
    se = np.sqrt([*variance, sum(variance), sum(1 / cases - 1 / n), sum(1 / cases + 1 / others)])
    lower, upper = wald.interval(estimate, se, level, np.inf)
    lower = np.maximum(lower, [0, 0, -1, -np.inf, -np.inf])
    upper = np.minimum(upper, [1, 1, 1, np.inf, np.inf])
    return lower, upper, wald.p_value(estimate[2:] / se[2:], np.inf)


def _profile(cases: np.ndarray, others: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """As `_wald`, from the likelihood ratio.

    A measure's limits are its extremes over the pairs of risks whose deviance is the chi-squared
    quantile. Those pairs come from sharing the quantile between the two groups in every way.
    """
    angles = np.linspace(0, np.pi / 2, 2001)[:, None]
    allowed = (wald.quantile(level) * np.hstack([np.cos(angles), np.sin(angles)])) ** 2

    def towards(ends: np.ndarray) -> np.ndarray:
        inside, outside = cases / (cases + others), ends
        for _ in range(60):
            middle = (inside + outside) / 2
            fits = _deviance(cases, others, middle) <= allowed
            inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
        return _measures(*inside.T)

    extremes = np.hstack([towards(np.array([0, 1])), towards(np.array([1, 0]))])
    pooled = cases.sum() / (cases + others).sum()
    p_value = scipy.special.chdtrc(1, max(_deviance(cases, others, pooled).sum(), 0))
    return np.nanmin(extremes, axis=1), np.nanmax(extremes, axis=1), np.full(3, p_value)


def _conditional(counts: np.ndarray, level: float) -> list[float]:
    """The odds ratio and its limits, given the table's margins.

    SciPy's `odds_ratio` gives the same, but takes minutes on a million people.
    """
    (a, b), (c, d), tail = *counts, wald.tail_area(level)
    reach = 50 + round(20 * counts.min() ** 0.5)  # past which tables have no weight
    moves = np.arange(-min(a, d, reach), min(b, c, reach) + 1)
    logs = -scipy.special.gammaln(1 + counts.reshape(4, 1) + np.outer([1, -1, -1, 1], moves)).sum(
        axis=0
    )
    centre = np.log(counts.ravel() + 0.5) @ [1, -1, -1, 1]
    spread = 10 * np.sqrt((1 / (counts + 0.5)).sum()) + 30 / (1 + counts.min())

    def root(values: np.ndarray) -> float:
        """The odds ratio at which their expectation is zero."""

        def expected(log: float) -> float:
            return (np.exp((own := logs + log * moves) - own.max()) * values).sum()

        return np.exp(scipy.optimize.brentq(expected, centre - spread, centre + spread, xtol=1e-11))

    low, high = min(a, d) == 0, min(b, c) == 0
    return [
        np.nan if low and high else 0 if low else np.inf if high else root(moves),
        0 if low else root((moves >= 0) - tail),
        np.inf if high else root((moves <= 0) - tail),
    ]


@dataclass(frozen=True, eq=False, repr=False)
class TwoByTwo:
    """The result of `gj.two_by_two`."""

    _counts: pd.DataFrame  # the exposed row and the cases' column come first

    @property
    def _has_zero(self) -> bool:
        return not self._counts.to_numpy().all()

    def tidy(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """`estimate`, `lower`, `upper` and `p_value` of both risks and of three comparisons.

        `method` is `"wald"`, the default, or `"profile"`, the default if a cell is zero. Nothing is
        added to a zero cell, so a ratio can be 0, infinite, or NaN for 0 / 0.
        """
        method = method or ("profile" if self._has_zero else "wald")
        if choose("method", method, ("wald", "profile")) == "wald" and self._has_zero:
            raise InputError('With a zero cell, Wald\'s intervals fail. Use method="profile".')
        cases, others = self._counts.to_numpy().T
        lower, upper, p_values = (_wald if method == "wald" else _profile)(cases, others, level)
        table = pd.DataFrame(
            {"estimate": _measures(*cases / (cases + others)), "lower": lower, "upper": upper},
            _MEASURES.view(),
        )
        table.loc["risk ratio":] = np.exp(table.loc["risk ratio":])
        return table.assign(p_value=[np.nan, np.nan, *p_values])

    def fisher(self, level: float = 0.95) -> pd.Series:
        """Fisher's exact test: the conditional odds ratio as the `estimate`, its exact limits
        `lower` and `upper`, and the two-sided `p_value`."""
        counts = self._counts.to_numpy()
        values = *_conditional(counts, level), scipy.stats.fisher_exact(counts).pvalue
        return pd.Series(values, _COLUMNS.view(), name="odds ratio")

    def summary(self, level: float = 0.95, method: str | None = None) -> Summary:
        """The table that `print` shows."""
        counts, table = self._counts, self.tidy(level, method)
        cases, totals = counts.to_numpy()[:, 0], counts.to_numpy().sum(axis=1)
        heading = [f"Case: {_name(counts.columns, 0)}"] + [
            f"{group} ({_name(counts.index, i)}): {cases[i]:,.0f} of {totals[i]:,.0f}"
            for i, group in enumerate(("Exposed", "Unexposed"))
        ]
        return _summary("Two-by-two table", heading, table, level, [self._note(method)])

    def _note(self, method: str | None) -> str:
        if self._has_zero:
            return "A cell is zero, so intervals and tests come from the likelihood ratio."
        if method == "profile":
            return "Intervals and tests come from the likelihood ratio."
        if self._counts.to_numpy().min() < _FEW:
            return f'Wald\'s intervals are rough with a cell below {_FEW}: see method="profile".'
        return "Intervals and tests are Wald's, on the log scale for ratios."

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _summary(
    title: str, heading: list[str], table: pd.DataFrame, level: float, notes: list[str]
) -> Summary:
    columns: dict[str, Sequence[str]] = {
        "Estimate": [number(value, 3) or "undefined" for value in table["estimate"]],
        f"Lower {100 * level:g}%": [number(value, 3) for value in table["lower"]],
        f"Upper {100 * level:g}%": [number(value, 3) for value in table["upper"]],
        "p": [probability(value) for value in table["p_value"]],
    }
    return Summary(title, heading, [name.capitalize() for name in table.index], columns, notes)


def _name(labels: pd.Index, position: int) -> str:
    return f"{labels.name} = {labels[position]}" if labels.name else str(labels[position])


def mantel_haenszel(tables: Any, *, exposed: Any, case: Any) -> "MantelHaenszel":
    """Compare the risk of an outcome in two groups, within strata.

    Args:
        tables: A table of counts for each stratum, as `two_by_two` takes it: a dict of them, an
            array of shape (strata, 2, 2), or `pd.crosstab([stratum, group], outcome)`.
        exposed: The label of the group that is compared with the other.
        case: The label of the column that counts the outcome of interest.

    >>> by_age = [[[4, 5], [5, 103]], [[10, 3], [5, 43]]]
    >>> common = mantel_haenszel(by_age, exposed=0, case=0).tidy()
    >>> common.loc["odds ratio", ["estimate", "lower", "upper"]].round(1).tolist()
    [23.0, 7.5, 70.9]
    """
    counts, groups, outcomes = _read_strata(tables)
    rows, columns = (
        _first(exposed, groups, "exposed", "row"),
        _first(case, outcomes, "case", "column"),
    )
    counts = counts[:, rows][:, :, columns]
    if not (both := counts.sum(axis=2).all(axis=1)).any():
        raise InputError("No stratum holds both groups, so none compares them. Merge strata.")
    return MantelHaenszel(counts[both], len(counts), groups[rows], outcomes[columns])


def _read_strata(tables: Any) -> tuple[np.ndarray, pd.Index, pd.Index]:
    """The counts by stratum, group and outcome, and the labels of the last two."""
    groups = outcomes = pd.RangeIndex(2)
    try:
        if isinstance(tables, dict):
            tables = pd.concat(map(_as_frame, tables.values()), keys=range(len(tables))).fillna(0)
        if isinstance(tables, pd.DataFrame):
            *outer, inner = tables.index.codes
            strata = np.unique(
                np.ravel_multi_index(outer, tables.index.levshape[:-1]), return_inverse=True
            )[1]
            used, rows = np.unique(inner, return_inverse=True)
            groups, outcomes = tables.index.levels[-1][used], tables.columns
            counts = np.zeros((strata.max() + 1, len(groups), len(outcomes)))
            np.add.at(counts, (strata, rows), tables.to_numpy(float))
        else:
            counts = np.array(tables, float)
    except (AttributeError, TypeError, ValueError):
        counts = np.zeros(0)
    if counts.shape[1:] != (2, 2):
        raise InputError(
            "Each stratum needs a table of two groups and two outcomes, without totals. From one "
            "row for each person, make them with `pd.crosstab([stratum, group], outcome)`."
        )
    if not (whole := np.isfinite(counts) & (counts >= 0) & (counts == counts.round())).all():
        raise InputError(
            f"A count is {counts[~whole][0]:g}. Counts must be whole numbers, and not negative."
        )
    return counts, groups, outcomes


@dataclass(frozen=True, eq=False, repr=False)
class MantelHaenszel:
    """The result of `gj.mantel_haenszel`."""

    _counts: np.ndarray  # of the strata that hold both groups, with the exposed cases first
    _strata: int
    _groups: pd.Index
    _outcomes: pd.Index

    @np.errstate(divide="ignore", invalid="ignore")
    def _common(self) -> tuple[np.ndarray, np.ndarray]:
        """The difference and the two ratios' logarithms, and their variances: those of Sato, of
        Greenland and Robins, and of Robins, Breslow and Greenland, which hold for sparse strata."""
        a, b, c, d = self._counts.reshape(-1, 4).T
        n1, n0, n = a + b, c + d, a + b + c + d
        weight, up, down = (np.sum(own / n) for own in (n1 * n0, a * n0, c * n1))
        difference, ad, bc = (up - down) / weight, a * d / n, b * c / n
        skew = np.sum((n1**2 * c - n0**2 * a + n1 * n0 * (n0 - n1) / 2) / n**2)
        variances = [
            (difference * skew + np.sum(ad + bc) / 2) / weight**2,
            np.sum((n1 * n0 * (a + c) - a * c * n) / n**2) / (up * down),
            (ad / ad.sum() + bc / bc.sum()) @ (((a + d) / ad.sum() + (b + c) / bc.sum()) / n) / 2,
        ]
        return np.r_[difference, np.log([up / down, ad.sum() / bc.sum()])], np.array(variances)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """`estimate`, `lower` and `upper` of the common risk difference, risk ratio and odds
        ratio, each with the `p_value` of `test`. A ratio of 0 or infinity has NaN limits."""
        values, variances = self._common()
        with np.errstate(invalid="ignore"):
            table = np.array([values, *wald.interval(values, np.sqrt(variances), level, np.inf)]).T
        table[1:, 1:][~np.isfinite(values[1:])] = np.nan
        table = np.c_[np.r_[table[:1].clip(-1, 1), np.exp(table[1:])], [self.test().p_value] * 3]
        return pd.DataFrame(table, _MEASURES[2:], _COLUMNS.view())

    @np.errstate(divide="ignore", invalid="ignore")
    def test(self, correction: bool = False) -> Verdict:
        """Cochran, Mantel and Haenszel's test of no association in any stratum. R's default has
        the `correction` for continuity."""
        a, b, c, d = self._counts.reshape(-1, 4).T
        n = a + b + c + d
        excess = abs(np.sum((a * d - b * c) / n))
        variance = np.sum((a + b) * (c + d) * (a + c) * (b + d) / (n**2 * (n - 1)))
        statistic = (excess - 0.5 * (correction and excess >= 0.5)) ** 2 / variance
        return Verdict(
            "Cochran-Mantel-Haenszel test", 1, statistic, scipy.special.chdtrc(1, statistic)
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def homogeneity(self) -> Verdict:
        """Breslow and Day's test that the strata share one odds ratio, with Tarone's correction.
        It needs strata that are not sparse."""
        a, b, c, d = self._counts[self._counts.sum(axis=1).all(axis=1)].reshape(-1, 4).T
        ratio = np.exp(self._common()[0][2])
        # Moving this many from a and d to b and c gives a stratum the common odds ratio.
        gap, slope = a * d - ratio * b * c, a + d + ratio * (b + c)
        excess = 2 * gap / (slope + np.sqrt(slope**2 - 4 * (1 - ratio) * gap))
        variances = 1 / np.reciprocal([a - excess, b + excess, c + excess, d - excess]).sum(axis=0)
        statistic = np.sum(excess**2 / variances) - excess.sum() ** 2 / variances.sum()
        statistic, df = (statistic, len(a) - 1) if len(a) > 1 else (np.nan, 0)
        return Verdict(
            "Breslow-Day test of one odds ratio", df, statistic, scipy.special.chdtrc(df, statistic)
        )

    def summary(self, level: float = 0.95) -> Summary:
        """The table that `print` shows."""
        unused = self._strata - len(self._counts)
        heading = [
            f"Case: {_name(self._outcomes, 0)}",
            f"Exposed: {_name(self._groups, 0)}, against {_name(self._groups, 1)}",
            f"{self._counts.sum():,.0f} people in {len(self._counts):,} strata"
            + f"; {unused:,} more strata lack a group" * bool(unused),
        ]
        tests = [f"{own}." for own in (self.test(), self.homogeneity()) if own.p_value >= 0]
        return _summary("Mantel-Haenszel estimates", heading, self.tidy(level), level, tests)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
