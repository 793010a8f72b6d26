"""mgcv's fits by REML, taken to full convergence."""

import pandas as pd
import pytest

import glmjax as gj
from tests.cases import HERE, assert_close, reference, row_options


@pytest.mark.parametrize("case", reference("smooth"))
def test_reference(case):
    path = HERE / "reference/data" / f"{case['data']}.csv"
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])  # "N/A" is a level
    options = row_options(case) | {"knots": case.get("knots")}
    fit = gj.glm(case["formula"], table, case["family"], case["link"], **options)
    want, terms = case["expected"], case["terms"]
    of_edf, of_predictor = (0.05, 0.2) if case.get("loose") else (1e-3, 1e-3)

    band = fit.predict_interval(pd.DataFrame(case["new_data"]), scale="link")
    errors = want["linear_predictor_se"]
    assert_close((band["estimate"] - want["linear_predictor"]) / errors, [0] * 10, of_predictor, 1)
    assert_close(band["se"], errors, of_edf)
    assert_close(fit.coef[terms], want["coef"], 1e-3, want["se"])
    assert_close(fit.se[terms], want["se"], 1e-3)
    assert_close([fit.deviance, fit.dispersion], [want["deviance"], want["scale"]], 1e-3)
    if "theta" in want:
        assert_close(fit.theta, want["theta"], 1e-3)
    assert (fit.status, sorted(fit.terms)) == (gj.Status.CONVERGED, sorted(terms))
    assert_close(fit.smooths["edf"], [own["edf"] for own in want["smooths"]], of_edf)
    assert_close(fit.edf, want["edf_total"], of_edf)
    assert [edf == 1 for edf in fit.smooths["edf"]] == [own["edf"] == 1 for own in want["smooths"]]
