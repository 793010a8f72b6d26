"""Draws, quantile residuals and prediction intervals against each other and known answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmjax as gj
from glmjax.inference.distributions import sampler
from tests.cases import assert_close, quietly, read

N = 3000
rng = np.random.default_rng(5)
X, W = rng.uniform(-1, 1, N), rng.integers(1, 5, N)
MU = np.exp(1 + X)
CASES = {
    "gaussian": ("gaussian", "log", rng.normal(MU, 2 / np.sqrt(W)), {"weights": "w"}),
    "gamma": ("gamma", "log", rng.gamma(2 * W, MU / (2 * W)), {"weights": "w"}),
    "wald": ("inverse_gaussian", "log", rng.wald(MU, 5 * W), {"weights": "w"}),
    "rate": ("poisson", "log", rng.poisson(W * MU) / W, {"weights": "w"}),
    "negbin": ("negative_binomial", "log", rng.negative_binomial(2, 2 / (2 + MU)), {}),
    "trials": ("binomial", "logit", rng.binomial(9 * W, MU / (1 + MU)), {"trials": "n"}),
    "tweedie": (gj.families.tweedie(1.5), "log", rng.gamma(rng.poisson(MU**0.5), MU**0.5), {}),
}


@pytest.mark.parametrize(("family", "link", "y", "options"), CASES.values(), ids=CASES)
def test_a_true_model_is_calibrated(family, link, y, options):
    table = pd.DataFrame({"x": X, "y": y, "w": W, "n": 9 * W})
    fit = gj.glm("y ~ x", table, family, link, **options)
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01

    draws = fit.simulate(20, seed=1)
    assert stats.ks_2samp(draws.to_numpy().ravel(), y).pvalue > 0.01
    assert_close(draws.var(axis=None), y.var(), 0.1)
    assert_close(sampler(fit._estimate)(np.random.default_rng(1)), fit.simulate(seed=1)[0], 1e-12)

    band = fit.predict_interval(table[:400], "prediction", level=0.8)
    future = draws[:400].to_numpy().T / (9 * W[:400] if "trials" in options else 1)
    lower, upper = band["lower"].to_numpy(), band["upper"].to_numpy()
    assert ((lower <= future) & (future <= upper)).mean() > 0.785
    assert ((lower < future) & (future < upper)).mean() < 0.815


def test_the_gaussian_prediction_interval_is_exact():
    fit = gj.glm("mpg ~ wt", read("mtcars"))
    band = fit.predict_interval({"wt": [3, None]}, "prediction")
    assert_close(band, [[21.25171, 14.92987, 27.57355], [np.nan] * 3], 1e-6)  # R's predict.lm


def test_a_prediction_interval_allows_for_an_uncertain_mean():
    fit = gj.glm("y ~ 1", {"y": [10_000]}, "poisson")
    band = fit.predict_interval(kind="prediction").iloc[0]
    assert_close(band["upper"] - band["lower"], 2 * 1.96 * np.sqrt(20_000), 0.01)


def test_a_far_outlier_has_a_finite_quantile_residual():
    fit = gj.glm("y ~ 1", {"y": [2] * 200 + [60]}, "poisson")
    assert 15 < fit.residuals("quantile").iloc[-1] < 18


def test_intervals_stay_in_range():
    table = {"x": [0, 1, 2, 3], "k": [1, 3, 7, 8], "n": [10] * 4}
    fit = gj.glm("k ~ x", table, "binomial", "identity", trials="n")
    with pytest.warns(gj.FitWarning, match="NaN in row 2"):
        band = fit.predict_interval({"x": [0, 3.3, 9]})
    assert (band["lower"][0], band["upper"][1]) == (0, 1)
    assert band.loc[2].isna().all()
    for family in ("gamma", "gaussian"):  # the inverse link falls, and has a pole
        band = gj.glm("k ~ x", table, family, "inverse").predict_interval({"x": [3.7]}).iloc[0]
        assert 0 < band["lower"] < band["estimate"] < band["upper"] == np.inf


def test_a_row_that_aliasing_leaves_open_has_no_interval(people):
    table = people.assign(twice=2 * people["x"])
    new = {"x": [1, 1], "twice": [2, 3]}
    got = quietly(gj.glm, "count ~ x + twice", table, "poisson").predict_interval(new)
    want = gj.glm("count ~ x", table, "poisson").predict_interval(new)
    assert_close(got, [want.loc[0], [np.nan] * 4], 1e-8)


@pytest.mark.parametrize(("family", "mean"), [("poisson", 0.3), ("poisson", 30), ("binomial", 0.2)])
def test_the_overdispersion_test_holds_its_level(family, mean):
    rng, design = np.random.default_rng(2), np.column_stack([np.ones(150), X[:150]])
    mu, options = mean * np.exp(X[:150]), {"trials": 3} if family == "binomial" else {}

    def p_value(mu):
        y = rng.binomial(3, np.minimum(mu, 1)) if options else rng.poisson(mu)
        return gj.glm(design, y, family, **options).overdispersion().p_value

    assert stats.kstest([p_value(mu) for _ in range(200)], "uniform").pvalue > 0.01
    assert p_value(mu * rng.gamma(0.3, 1 / 0.3, 150)) < 0.01


def test_pseudo_r2_counts_weights_at_any_scale(people):
    repeated = gj.glm("yes ~ x", people, "binomial", freq_weights="f").pseudo_r2()
    for weights in (people["f"], people["f"] / 7):
        fit = gj.glm("yes ~ x", people, "binomial", weights=weights)
        assert_close(fit.pseudo_r2(), repeated, 1e-9)


def test_pseudo_r2_follows_the_definitions(people):
    fit, null = (gj.glm(f"count ~ {x}", people, "poisson") for x in ("x", "1"))
    cox_snell = 1 - np.exp(2 * (null.loglik - fit.loglik) / 120)
    want = [1 - fit.loglik / null.loglik, cox_snell, cox_snell / (1 - np.exp(null.loglik / 60))]
    assert_close(fit.pseudo_r2()[["mcfadden", "cox_snell", "nagelkerke"]], want, 1e-9)
    r2 = people["amount"].corr(people["x"]) ** 2
    assert_close(gj.glm("amount ~ x", people).pseudo_r2(), [r2, *[np.nan] * 3], 1e-9)


def test_variance_inflation_is_that_of_regressing_a_term_on_the_rest():
    cars = read("mtcars")
    table = gj.glm("mpg ~ wt + hp + C(cyl)", cars).vif()
    explained = gj.glm("wt ~ hp + C(cyl)", cars).pseudo_r2()["deviance"]
    assert_close(table["vif"]["wt"], 1 / (1 - explained), 1e-9)
    R = np.corrcoef([cars["wt"], cars["hp"], cars["cyl"] == 6, cars["cyl"] == 8])
    want = np.linalg.det(R[:2, :2]) * np.linalg.det(R[2:, 2:]) / np.linalg.det(R)
    assert_close(table.loc["C(cyl)"], [2, want, want**0.25], 1e-9)
