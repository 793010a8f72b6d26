"""R's fully converged answers on public data, and NIST's certified regressions."""

import numpy as np
import pytest
from scipy import stats

import glmjax as gj
from tests.cases import assert_close, assert_p_values, fit_case, reference


@pytest.mark.parametrize("case", reference("core"))
def test_core(case):
    fit, want = fit_case(case), case["expected"]
    assert list(fit.terms) == case["terms"]
    assert (fit.nobs, fit.rank, fit.df_resid) == (want["n_used"], want["rank"], want["df_residual"])
    assert_close(fit.coef, want["coef"], 1e-7, floor=want["se"])
    assert_close(fit.se, want["se"], 1e-7)
    assert_close(fit.statistic, want["statistic"], 1e-7)
    assert_p_values(fit.p_value, want["p"])
    kept = fit.se.dropna()
    cov = fit.cov.loc[kept.index, kept.index]
    assert_close(cov, np.reshape(want["cov"], cov.shape), 1e-7, floor=np.outer(kept, kept))
    assert_close(fit.dispersion, want["dispersion"], 1e-7)
    for name in ("deviance", "null_deviance"):
        assert_close(getattr(fit, name), want[name], 1e-9)
    if case["family"] != "tweedie":  # R has no Tweedie likelihood
        for name in ("loglik", "aic", "bic"):
            assert_close(getattr(fit, name), want[name], 1e-9)
    assert_close(fit_case(case, information="observed").se, want["se_observed"], 1e-7)
    assert_close(fit.predict()[:5], want["rows"]["fitted"], 1e-7)
    assert_close(fit.predict(scale="link")[:5], want["rows"]["linear_predictor"], 1e-7)
    if "theta_se" in want:
        joint = fit_case(case, information="joint")
        assert_close([fit.theta, fit.theta_se], [want["theta"], want["theta_se"]], 1e-7)
        assert_close([*joint.se, joint.theta_se], [*want["se_joint"], want["theta_se_joint"]], 1e-7)


@pytest.mark.parametrize("case", reference("core"))
def test_fisher_scoring_reaches_the_same_answer(case):
    fit, want = fit_case(case, solver="fisher"), case["expected"]
    assert_close(fit.coef, want["coef"], 1e-7, floor=want["se"])
    assert_close(fit.se, want["se"], 1e-7)


@pytest.mark.parametrize("case", reference("certified"))
def test_certified(case):
    fit, want = fit_case(case), case["expected"]
    assert fit.status == gj.Status.CONVERGED
    assert_close(fit.coef, want["coef"], 10 ** (2 - want["r_qr_digits"]))
    if want["residual_sd"]:
        assert_close(fit.se, want["se"], 1e-7)


@pytest.mark.parametrize("case", reference("firth"))
def test_bias_reduction(case):
    fit = fit_case(case, method={"AS_mean": "firth", "MPL_Jeffreys": "jeffreys"}[case["type"]])
    want = case["expected"]
    assert_close(fit.coef, want["coef"], 1e-7, floor=want["se"])
    assert_close(fit.se, want["se"], 1e-7)
    assert (fit_case(case).status == gj.Status.SEPARATED) == case["separated"]


@pytest.mark.parametrize("case", reference("inference", kind="profile"))
def test_profile_intervals(case):
    fit = fit_case(case)
    reach = stats.norm.isf((1 - case["level"]) / 2)  # R's, even with an estimated dispersion
    limits = fit.conf_int(1 - 2 * stats.t.sf(reach, fit.df.iloc[0]), "profile")
    assert_close(limits.T, [case["expected"]["lower"], case["expected"]["upper"]], 1e-6)
