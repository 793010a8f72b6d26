"""Average effects against predictions, by group and by the bootstrap."""

import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy  # noqa: F401 (a formula uses it)

import glmjax as gj
from glmjax.inference import tangents
from tests.cases import assert_close, quietly


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("bs(z, df=5)", {}),
        ("ns(z, 3) * g", {}),
        ("log(z) + offset(log(z))", {}),
        ("z", {"exposure": "z"}),
        ("x", {"exposure": "z"}),
        ("x", {"offset": "z", "exposure": "w"}),
        ("x + offset(sqrt(z))", {}),
        ("scale(z):x + np.maximum(z - 2.5, 0)", {}),
        ("poly(log(z), 4) + center(z):I(z * x)", {}),
        ("cr(z, df=4, constraints='center') + np.where(z > 2, z**2, 4):x", {}),
        ("0 + bs(z, df=5, degree=1, include_intercept=True):g", {}),
        ("cc(z, df=4, lower_bound=1.5, upper_bound=3, constraints='center')", {}),
        ("np.interp(z, [1, 2, 4], [0, 3, 4]) + z.pow(3)", {}),
    ],
)
def test_a_slope_is_the_derivative_of_the_predictions(people, terms, options):
    fit, z = gj.glm(f"count ~ {terms}", people, "poisson", **options), people["z"]
    low, high = (z - 1e-7).clip(z.min()), (z + 1e-7).clip(None, z.max())
    rise = (fit.predict(people.assign(z=high)) - fit.predict(people.assign(z=low))) / (high - low)
    assert_close(
        fit.slope("z", by="g", per="row")["estimate"], rise.groupby(people["g"]).mean(), 1e-4, 1
    )


@pytest.mark.parametrize(
    "term",
    [
        "exp(-z**2 / w)",
        "abs(z - 2)",
        "scipy.special.expit(scale(z))",
        "poly(z, 5)",
        "bs(log(z), df=7, degree=4)",
        "ns(z, 4)",
        "cr(z, df=4, constraints='center')",
        "cc(z, df=4, constraints='center')",
        "np.clip(center(z), -1, 1)",
    ],
)
def test_a_formula_is_differentiated_without_differences(people, term, monkeypatch):
    fit = gj.glm(f"amount ~ {term}", people)
    with monkeypatch.context() as patch:
        patch.delattr(tangents, "_by_differences")
        exact = fit.slope("z")
    monkeypatch.setattr(tangents.Dual, "seed", lambda x: None)
    assert_close(exact, fit.slope("z"), 1e-5, 1)


def test_a_slope_is_exact_beside_a_kink():
    x = np.array([0, 1, 2 - 1e-9, 2, 2 + 1e-9, 3, 4])
    fit = gj.glm("y ~ np.maximum(x - 2, 0)", {"x": x, "y": 3 * np.maximum(x - 2, 0)})
    assert_close(fit.slope("x", by=np.arange(7))["estimate"], [0, 0, 0, 1.5, 3, 3, 3], 1e-12, 1)


def test_a_users_own_function_has_a_slope(people):
    def squash(values):
        return np.array([math.tanh(value) for value in values])

    own, known = gj.glm("amount ~ squash(x) * z", people), gj.glm("amount ~ np.tanh(x) * z", people)
    assert_close(own.slope("x"), known.slope("x"), 1e-7)


@pytest.mark.parametrize(
    ("formula", "family"), [("yes ~ x * g", "binomial"), ("f ~ x * g", "ordinal")]
)
def test_weights_count_in_an_average_as_repeated_rows_do(people, formula, family):
    weighted = gj.glm(formula, people, family, weights="tries")
    repeated = gj.glm(formula, people.loc[people.index.repeat(people["tries"])], family)
    assert_close(weighted.slope("x", by="g"), repeated.slope("x", by="g"), 1e-6)
    assert_close(weighted.contrast("g", "a", "b"), repeated.contrast("g", "a", "b"), 1e-6)


def test_an_average_can_be_over_other_people(people):
    fit = gj.glm("yes ~ x * g", people, "binomial", weights="tries")
    rise = fit.predict(people.assign(x=1)) - fit.predict(people.assign(x=0))
    assert_close(fit.contrast("x", 0, 1, weights=1)["estimate"], [rise.mean()], 1e-12)
    got = fit.contrast("x", 0, 1, weights=people["g"] == "b")["estimate"]
    assert_close(got, [rise[people["g"] == "b"].mean()], 1e-12)


def test_a_replicate_is_averaged_with_its_weights_and_exposure(people):
    """A saturated model's average rate is the crude one, in every replicate."""
    fit = gj.glm("count ~ yes", people, "poisson", weights="w", exposure="z")
    got = fit.contrast("yes", 0, 1, method="bootstrap", n=40)["se"]
    rates = fit.bootstrap(40, statistic=lambda b: jnp.exp(b[0] + b[1]) - jnp.exp(b[0]))
    assert_close(got, rates.se, 1e-9)


ZERO_INFLATED = gj.families.zero_inflated("poisson")


@pytest.mark.parametrize("family", ["poisson", ZERO_INFLATED], ids=["poisson", "zero-inflated"])
@pytest.mark.parametrize(
    ("terms", "options"),
    [("", {"exposure": "z"}), ("+ offset(log(z))", {}), ("", {"exposure": "z", "offset": "w"})],
)
def test_an_effect_with_an_exposure_is_a_rate(people, family, terms, options):
    fit = gj.glm(f"count ~ x {terms}", people, family, weights="f", **options)
    rise = people["f"] @ (fit.predict(people.assign(x=1)) - fit.predict(people.assign(x=0)))
    for per, total, unit in (
        (None, people["f"] @ people["z"], "count per unit of z"),
        ("row", people["f"].sum(), "count per row"),
    ):
        table = fit.contrast("x", 0, 1, per=per)
        assert_close(table["estimate"], [rise / total], 1e-10)
        assert unit in str(table)


def test_a_model_from_a_batch_knows_its_own_exposure(people):
    cells = {"responses": people[["count", "wins"]], "exposure": people[["w", "z"]].to_numpy()}
    got = gj.glm_many("~ x", people, "poisson", **cells)["wins"]
    assert_close(
        got.slope("x"), gj.glm("wins ~ x", people, "poisson", exposure="z").slope("x"), 1e-7
    )


def test_a_plain_offset_gives_rates_on_request(people):
    plain = gj.glm("count ~ x", people, "poisson", offset=np.log(people["z"]))
    rates = gj.glm("count ~ x", people, "poisson", exposure="z")
    assert_close(plain.slope("x", per="exposure"), rates.slope("x"), 1e-9)
    assert_close(plain.slope("x"), rates.slope("x", per="row"), 1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("count ~ x", "poisson", {"exposure": "z"}),
        ("count ~ x + offset(w)", "poisson", {"offset": "z", "exposure": "f"}),
        ("count ~ x", ZERO_INFLATED, {"exposure": "z"}),
        ("count ~ x", ZERO_INFLATED, {"formulas": {"zero": "~ log(z)"}}),
        ("count ~ x", ZERO_INFLATED, {"formulas": {"zero": "~ log(z)"}, "exposure": "z"}),
    ],
)
def test_a_contrast_takes_every_route_to_the_mean(people, formula, family, options):
    fit = gj.glm(formula, people, family, **options)
    rise = fit.predict(people.assign(z=3)) - fit.predict(people.assign(z=2))
    assert_close(fit.contrast("z", 2, 3, per="row")["estimate"], [rise.mean()], 1e-10)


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
