"""Average effects against predictions, by group and by the bootstrap."""

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from tests.cases import assert_close, quietly


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("bs(z, df=5)", {}),
        ("ns(z, 3) * g", {}),
        ("log(z) + offset(log(z))", {}),
        ("z", {"exposure": "z"}),
        ("scale(z):x + np.maximum(z - 2.5, 0)", {}),
    ],
)
def test_a_slope_is_the_derivative_of_the_predictions(people, terms, options):
    fit, z = gj.glm(f"count ~ {terms}", people, "poisson", **options), people["z"]
    low, high = (z - 1e-7).clip(z.min()), (z + 1e-7).clip(None, z.max())
    rise = (fit.predict(people.assign(z=high)) - fit.predict(people.assign(z=low))) / (high - low)
    assert_close(fit.slope("z", by="g")["estimate"], rise.groupby(people["g"]).mean(), 1e-4, 1)


def test_groups_average_to_the_whole(people):
    fit = gj.glm("yes ~ x * g", people.astype({"g": "category"}), "binomial")
    parts = fit.contrast("g", "c", "a", by=["day", "site"])
    rise = fit.predict(people.assign(g="a")) - fit.predict(people.assign(g="c"))
    want = rise.groupby([people["day"], people["site"]]).mean()
    pd.testing.assert_series_equal(parts["estimate"], want, check_names=False)
    assert_close(fit.contrast("g", "c", "a")["estimate"], [rise.mean()], 1e-12)


@pytest.mark.parametrize("link", ["logit", "log", "identity", "probit"])
def test_every_link_gives_the_textbook_cohort(link):
    cohort = {"smoker": ["no", "yes"], "cases": [7, 12], "people": [750, 250]}
    fit = gj.glm("cases ~ smoker", cohort, "binomial", link, trials="people")
    for scale, digits, want in (
        ("difference", 3, [0.039, 0.011, 0.066]),
        ("ratio", 2, [5.14, 2.05, 12.92]),
        ("odds_ratio", 2, [5.35, 2.08, 13.75]),
    ):
        got = fit.contrast("smoker", "no", "yes", scale).iloc[0]
        assert got[["estimate", "lower", "upper"]].round(digits).tolist() == want


def test_the_bootstrap_of_a_ratio_is_that_of_its_coefficient(people):
    fit = gj.glm("count ~ x + z", people, "poisson", cluster="site")
    got = fit.contrast("x", 0, 1, "ratio", method="bootstrap", n=99, seed=3)
    want = np.exp(fit.bootstrap(99, seed=3, cluster="site").conf_int().loc[["x"]])
    assert_close(got[["lower", "upper"]], want, 1e-3)
    assert got["p_value"].item() == 0.02


def test_the_bootstrap_agrees_with_the_delta_method(people):
    fit = gj.glm("yes ~ x + z", people, "binomial", freq_weights="f")
    delta, drawn = fit.slope("x", by="g"), fit.slope("x", by="g", method="bootstrap", n=300)
    assert_close(drawn["estimate"], delta["estimate"], 1e-12)
    assert_close(drawn["se"], delta["se"], 0.15)


def test_a_boundary_fit_has_effects_with_bootstrap_errors():
    table = {
        "x": np.repeat([0, 1, 2, 3], 10),
        "y": np.arange(40) % 10 < np.repeat([2, 4, 9, 10], 10),
    }
    fit = quietly(gj.glm, "y ~ x", table, "binomial", "log")
    with pytest.warns(gj.FitWarning, match="on its limit. Use the bootstrap"):
        assert fit.slope("x")["se"].isna().all()
    assert fit.slope("x", method="bootstrap", n=20)["se"].item() > 0
    with pytest.raises(
        gj.InputError, match=r"outside .* 40 rows .* logit link, and use `contrast`"
    ):
        fit.contrast("x", 0, 4)


def test_a_group_with_its_own_terms_has_the_effects_of_its_own_fit(people):
    whole = gj.glm("count ~ log(z) * g", people, "poisson", cov="HC0")
    alone = gj.glm("count ~ log(z)", people.query("g == 'b'"), "poisson", cov="HC0")
    assert_close(whole.slope("z", by="g").loc[["b"]], alone.slope("z"), 1e-6)
    got = whole.contrast("z", 1, 2, "ratio", by="g").loc[["b"]]
    assert_close(got, alone.contrast("z", 1, 2, "ratio"), 1e-6)
