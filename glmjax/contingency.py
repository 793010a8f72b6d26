"""Risks, their difference and their ratios, straight from a two-by-two table."""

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

_MEASURES = ("exposed risk", "unexposed risk", "risk difference", "risk ratio", "odds ratio")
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
    return TwoByTwo(counts.iloc[rows, columns].copy())


def _read_counts(table: Any) -> pd.DataFrame:
    try:
        by_row = isinstance(table, dict)
        counts = pd.DataFrame.from_dict(table, "index") if by_row else pd.DataFrame(table)
        counts = counts.astype(float)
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
    for group, row in counts.iterrows():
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
            pd.Index(_MEASURES, name="measure"),
        )
        table.loc["risk ratio":] = np.exp(table.loc["risk ratio":])
        return table.assign(p_value=[np.nan, np.nan, *p_values])

    def summary(self, level: float = 0.95, method: str | None = None) -> Summary:
        """The table that `print` shows."""
        counts, table = self._counts, self.tidy(level, method)
        cases, totals = counts.to_numpy()[:, 0], counts.to_numpy().sum(axis=1)
        heading = [f"Case: {_name(counts.columns, 0)}"] + [
            f"{group} ({_name(counts.index, i)}): {cases[i]:,.0f} of {totals[i]:,.0f}"
            for i, group in enumerate(("Exposed", "Unexposed"))
        ]
        columns: dict[str, Sequence[str]] = {
            "Estimate": [number(value, 3) or "undefined" for value in table["estimate"]],
            f"Lower {100 * level:g}%": [number(value, 3) for value in table["lower"]],
            f"Upper {100 * level:g}%": [number(value, 3) for value in table["upper"]],
            "p": [probability(value) for value in table["p_value"]],
        }
        labels = [measure.capitalize() for measure in _MEASURES]
        return Summary("Two-by-two table", heading, labels, columns, [self._note(method)])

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


def _name(labels: pd.Index, position: int) -> str:
    return f"{labels.name} = {labels[position]}" if labels.name else str(labels[position])
