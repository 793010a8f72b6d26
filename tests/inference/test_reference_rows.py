"""R's residuals, hat values, fitted errors and sandwich covariances."""

import numpy as np
import pytest

from tests.cases import assert_close, fit_case, reference

RESIDUALS = {
    "response": "resid_response",
    "working": "resid_working",
    "pearson": "resid_pearson",
    "deviance": "resid_deviance",
    "standardized": "resid_std_deviance",
    "standardized_pearson": "resid_std_pearson",
}


@pytest.mark.parametrize("case", reference("core"))
def test_rows(case):
    fit, want = fit_case(case), case["expected"]["rows"]
    assert_close(fit.pearson_chi2, case["expected"]["pearson_chi2"], 1e-7)
    for kind, name in RESIDUALS.items():
        assert_close(fit.residuals(kind)[:5], want[name], 1e-7, floor=1e-3)
    influence = fit.influence()[:5]
    assert influence.index.tolist() == want["index"]
    assert_close(influence["leverage"], want["hat"], 1e-7)
    assert_close(influence["cooks_distance"], want["cooks_distance"], 1e-7)
    for scale, name in (("response", "fitted"), ("link", "linear_predictor")):
        band = fit.predict_interval(scale=scale)[:5]
        assert_close(band[["estimate", "se"]].T, [want[name], want[f"{name}_se"]], 1e-7)
        assert band["estimate"].between(band["lower"], band["upper"], "neither").all()


@pytest.mark.parametrize("case", reference("robust"))
def test_robust(case):
    want, cluster = case["expected"], case.get("cluster")
    for information, errors in (("expected", want["se"]), ("observed", want["se_observed_bread"])):
        plain = fit_case(case, information=information)
        for name in errors.keys() - ({"HC0"} if cluster else set()):
            fit = fit_case(case, cov=name[:3], cluster=cluster, information=information)
            assert_close(fit.se, errors[name], 1e-7)
            assert_close(plain.with_cov(name[:3], cluster).cov, fit.cov, 1e-12)
    fit, counts = fit_case(case, cov="HC0", cluster=cluster), want.get("n_clusters", [])
    assert list(fit.n_clusters) == counts
    if len(counts) < 2:
        unadjusted = fit.cov * (1 - 1 / counts[0] if counts else 1)
        assert_close(unadjusted, want["cov_HC0"], 1e-7, floor=np.outer(fit.se, fit.se))
