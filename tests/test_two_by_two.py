"""Two-by-two tables, against published figures and against the models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmjax as gj

LIMITS = ["estimate", "lower", "upper"]
COHORT = {"smoker": {"ill": 12, "well": 238}, "other": {"ill": 7, "well": 743}}
groups = st.tuples(st.integers(0, 30), st.integers(0, 30)).filter(any)


def of(counts):
    return gj.two_by_two(counts, exposed=0, case=0)


def test_published_figures():
    table = gj.two_by_two(COHORT, exposed="smoker", case="ill").tidy()[LIMITS].to_numpy()
    risks = [[0.048, 0.022, 0.074], [0.009, 0.002, 0.016], [0.039, 0.011, 0.066]]
    assert table[:3].round(3).tolist() == risks
    assert table[3:].round(2).tolist() == [[5.14, 2.05, 12.92], [5.35, 2.08, 13.75]]


@pytest.mark.parametrize(
    ("link", "measure"),
    [("identity", "risk difference"), ("log", "risk ratio"), ("logit", "odds ratio")],
)
def test_the_models_agree(link, measure):
    cohort = {"smoker": [1, 0], "cases": [12, 7], "people": [250, 750]}
    fit = gj.glm("cases ~ smoker", cohort, "binomial", link, trials="people")
    table = of([[12, 238], [7, 743]]).tidy(0.9)
    want = fit.tidy(link != "identity", level=0.9).loc["smoker", table.columns]
    assert_allclose(table.loc[measure], want.astype(float), rtol=1e-6)


def test_labels_and_not_positions_orient_the_table():
    smoker = pd.Series(np.repeat([1, 1, 0, 0], [12, 238, 7, 743]), name="smoker")
    cancer = pd.Series(np.repeat([True, False, True, False], [12, 238, 7, 743]), name="cancer")
    result = gj.two_by_two(pd.crosstab(smoker, cancer), exposed=1, case=True)
    assert result.tidy().equals(of([[12, 238], [7, 743]]).tidy())
    assert "Case: cancer = True\nExposed (smoker = 1): 12 of 250" in repr(result)
    assert "Unexposed (smoker = 0): 7 of 750" in result._repr_html_()


@pytest.mark.parametrize("counts", [[[12, 238], [7, 743]], [[0, 20], [6, 24]]])
def test_profile_limit_of_the_odds_ratio_solves_its_equation(counts):
    cases, totals = np.array(counts)[:, 0], np.sum(counts, axis=1)
    result = of(counts).tidy(method="profile").loc["odds ratio"]

    def deviance(intercept):
        risks = special.expit(intercept + np.log([result["upper"], 1]))
        best, here = (stats.binom.logpmf(cases, totals, p).sum() for p in (cases / totals, risks))
        return 2 * (best - here)

    assert_allclose(optimize.minimize_scalar(deviance).fun, stats.chi2.ppf(0.95, 1), rtol=1e-5)
    g_test = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    assert_allclose(result["p_value"], g_test.pvalue)


def test_a_zero_cell_gets_no_invented_count():
    result = of([[6, 24], [0, 20]])
    table = result.tidy()
    assert_allclose(table.loc["unexposed risk", LIMITS], [0, 0, 1 - np.exp(-3.8414588 / 40)])
    assert (table.loc["risk ratio":, ["estimate", "upper"]] == np.inf).all(axis=None)
    assert (table.loc["risk ratio":, "lower"] > 1).all()
    assert "A cell is zero" in repr(result)
    with pytest.raises(gj.InputError, match="zero cell"):
        result.tidy(method="wald")


def test_no_cases_at_all_leave_the_ratios_unknown():
    result = of([[0, 30], [0, 20]])
    assert_allclose(result.tidy().loc["risk ratio"], [np.nan, 0, np.inf, 1])
    assert "undefined" in repr(result)


def test_small_cells_are_noted_and_risks_stay_in_range():
    result = of([[1, 99], [50, 1]])
    assert "rough" in repr(result)
    table = result.tidy()
    assert (table.loc["exposed risk", "lower"], table.loc["unexposed risk", "upper"]) == (0, 1)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(groups, groups)
def test_swapping_the_groups_mirrors_every_comparison(first, second):
    table, swapped = (
        gj.two_by_two([first, second], exposed=row, case=0).tidy()[LIMITS].to_numpy()
        for row in (0, 1)
    )
    estimate, lower, upper = table.T
    assert np.all((lower < upper) & ~(estimate < lower) & ~(estimate > upper))
    mirrored = swapped[:, [0, 2, 1]]
    assert_allclose(table[2], -mirrored[2], atol=1e-9)
    with np.errstate(divide="ignore"):
        assert_allclose(table[3:], 1 / mirrored[3:], rtol=1e-6)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, 2, 3], [4, 5, 9]], r"shape \(2, 3\)"),
        ([[1, -2], [3, 4]], "Row 0 holds 1.0, -2.0"),
        ([[1, 2], [0.3, 0.7]], "whole numbers"),
        ([[1, 2], [np.nan, 4]], "Row 1 holds nan"),
        ([[1, 2], [0, 0]], "Row 1 is empty"),
        ([["a", "b"], ["c", "d"]], "four counts"),
        (COHORT, "rows are 'smoker', 'other'.*transpose"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(gj.InputError, match=message):
        of(table)
