"""R's nested tests, analyses of deviance, linear hypotheses and average effects."""

import numpy as np
import pytest

import glmjax as gj
from tests.cases import assert_close, assert_p_values, fit_case, reference

TESTS = ("lr", "wald", "score", "f")


def assert_matches(got, want):
    assert_close(got.statistic, want["statistic"], 1e-7)
    assert_p_values(np.ravel(got.p_value), np.ravel(want["p"]))


@pytest.mark.parametrize("case", reference("inference", kind="nested"))
def test_nested(case):
    small, large, want = fit_case(case, case["null_formula"]), fit_case(case), case["expected"]
    for test in want.keys() & TESTS:
        got = gj.compare(small, large, test)
        assert got.df == want["df"]
        assert_matches(got, want[test])


@pytest.mark.parametrize("case", reference("inference", kind="anova"))
def test_anova(case):
    fit = fit_case(case)
    for type in (1, 2, 3):
        want = case["expected"][f"type{type}"]
        for test in want.keys() & TESTS:
            got = fit.anova(type, test)
            assert (got.index.tolist(), got["df"].tolist()) == (want["term"], want["df"])
            assert_matches(got, want[test])


@pytest.mark.parametrize("case", reference("inference", kind="hypothesis"))
def test_hypothesis(case):
    fit, want, rows, rhs = fit_case(case), case["expected"], case["constraints"], case["rhs"]
    matrix = [[row.get(term, 0) for term in fit.terms] for row in rows]
    sums = [" + ".join(f"{value} * {term}" for term, value in row.items()) for row in rows]
    text = ", ".join(f"{left} = {right}" for left, right in zip(sums, rhs, strict=True))
    for form in ((rows, rhs), (matrix, rhs), (text,)):
        got = fit.hypothesis(*form, test="wald")
        assert got.df == want["df"]
        assert_close([got.estimate, got.se], [want["estimate"], want["se"]], 1e-7)
        assert_matches(got, want["wald"])
    assert_matches(fit.with_cov("HC0").hypothesis(text, test="wald"), want["wald_HC0"])
    if "f" in want:
        assert_matches(fit.hypothesis(text), want["f"])


@pytest.mark.parametrize(("cov", "se"), [("model", "se"), ("HC0", "se_HC0")])
@pytest.mark.parametrize("case", reference("effects"))
def test_effects(case, cov, se):
    fit = fit_case(case, cov=cov)

    def check(estimate, error, want):
        assert_close(np.ravel([estimate, error]), [want["estimate"], want[se]], 1e-6)

    for want in case["expected"]["slopes"]:
        got = fit.slope(want["variable"])
        check(got["estimate"], got["se"], want)
    for want in case["expected"]["contrasts"]:
        name, settings = want["variable"], (want["reference"], want["level"])
        for scale in ("difference", "ratio"):
            got = fit.contrast(name, *settings, scale)
            check(got["estimate"], got["se"], want[scale])
        reach = np.log(got["upper"] / got["estimate"]), np.log(got["estimate"] / got["lower"])
        quantile = ((fit.conf_int()["upper"] - fit.coef) / fit.se).iloc[0]
        assert_close(np.ravel(reach), [quantile * want["log_ratio"][se]] * 2, 1e-6)
        means = fit.means(name, at={name: settings}).tidy()
        for mean, key in zip(means.itertuples(), ("mean_reference", "mean_level"), strict=True):
            check(mean.estimate, mean.se, want[key])
