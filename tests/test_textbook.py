"""Published figures for a cohort: 7 of 750 non-smokers and 12 of 250 smokers get cancer."""

import numpy as np
import pandas as pd
import pytest

import glmjax as gj

TABLE = pd.DataFrame({"smoker": [0, 0, 1, 1], "cancer": [0, 1, 0, 1], "n": [743, 7, 238, 12]})
FORMS = {
    "rows": (TABLE.loc[TABLE.index.repeat(TABLE.n)], {}),
    "frequencies": (TABLE, {"freq_weights": "n"}),
    "trials": ({"smoker": [0, 1], "cancer": [7, 12], "n": [750, 250]}, {"trials": "n"}),
}
# Intercept and its error, smoker and its error, the statistic, and the 95% interval.
FIGURES = {
    ("gaussian", "identity"): [0.009, 0.005, 0.039, 0.010, 3.904, 0.019, 0.058],
    ("binomial", "identity"): [0.009, 0.004, 0.039, 0.014, 2.768, 0.011, 0.066],
    ("binomial", "probit"): [-2.352, 0.140, 0.688, 0.195, 3.531, 0.306, 1.069],
    ("binomial", "logit"): [-4.665, 0.380, 1.677, 0.481, 3.485, 0.734, 2.621],
    ("binomial", "log"): [-4.674, 0.376, 1.638, 0.470, 3.485, 0.717, 2.559],
}


@pytest.mark.parametrize(
    ("model", "form"),
    [(m, f) for m in FIGURES for f in FORMS if (m[0], f) != ("gaussian", "trials")],
)
def test_published_figures(model, form):
    data, options = FORMS[form]
    fit = gj.glm("cancer ~ smoker", data, *model, **options)
    baseline, effect = (row for _, row in fit.tidy().iterrows())
    got = [
        *baseline[["estimate", "se"]],
        *effect[["estimate", "se", "statistic", "lower", "upper"]],
    ]
    np.testing.assert_allclose(got, FIGURES[model], atol=5e-4)


@pytest.mark.parametrize(
    ("link", "name", "figures"),
    [("logit", "odds ratio", [5.35, 2.08, 13.75]), ("log", "risk ratio", [5.14, 2.05, 12.92])],
)
def test_ratios_go_by_their_names(link, name, figures):
    fit = gj.glm("cancer ~ smoker", TABLE, "binomial", link, freq_weights="n")
    effect = fit.tidy(exponentiate=True).loc["smoker"]
    assert [round(effect[column], 2) for column in ("estimate", "lower", "upper")] == figures
    assert effect.measure == name
    assert name.capitalize() in str(fit)
