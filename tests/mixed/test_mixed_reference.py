"""lme4's, glmmTMB's and ordinal's fits, taken to full convergence."""

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from tests.cases import HERE, assert_close, quietly, reference, row_options


def fit_of(case):
    path = HERE / "reference/data" / f"{case['data']}.csv"
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])  # "N/A" is a level
    family, options = case["family"], row_options(case) | {"levels": case.get("levels")}
    if "zero_formula" in case:
        family, options["formulas"] = gj.families.zero_inflated(), {"zero": case["zero_formula"]}
    if case["family"] == "gaussian":
        options["reml"] = case["method"] == "reml"
    else:
        options["quadrature"] = case.get("points", 1)
    return quietly(gj.glm, case["formula"], table, family, case["link"], **options)


@pytest.mark.parametrize("case", reference("mixed"))
def test_reference(case):
    fit, want, terms = fit_of(case), case["expected"], case["terms"]
    assert fit.status == (gj.Status.BOUNDARY if case.get("singular") else gj.Status.CONVERGED)
    assert_close([fit.loglik, fit.aic], [want["loglik"], want["aic"]], 1e-8)
    assert_close(fit.coef[terms], want["coef"], 1e-5, want["se"])
    assert_close(fit.se[terms], want["se"], 1e-4)
    assert_close(fit.df[terms], want.get("df_satterthwaite", [np.inf] * len(terms)), 1e-4)
    for name in want.keys() & {"dispersion", "theta"}:
        assert_close(getattr(fit, name), want[name], 1e-4)
    for coef, se in [("zero_coef", "zero_se"), ("thresholds", "thresholds_se")]:
        if coef in want:
            assert_close(fit.coef[len(terms) :], want[coef], 1e-5, want[se])
            assert_close(fit.se[len(terms) :], want[se], 1e-4)
    if want.get("fitted"):
        assert_close(fit.predict()[:5], want["fitted"], 1e-4)

    largest = max(max(block["sd"]) for block in want["random"])
    for block in want["random"]:
        effects, names = fit.random[block["group"]], block["terms"]
        assert_close(effects.sd[names], block["sd"], 1e-4, largest)
        assert [str(level) for level in effects.modes.index[:5]] == block["levels"]
        assert_close(effects.modes[names][:5], block["modes"], 1e-4, block["modes_sd"])
        assert_close(effects.modes_sd[names][:5], block["modes_sd"], 1e-4)
        if block.get("correlation"):
            assert_close(effects.correlation, block["correlation"], 1e-4, 1)
