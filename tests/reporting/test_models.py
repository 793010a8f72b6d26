"""Names, updates and comparisons of whole models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.results.updating import updated
from tests.cases import read


def test_a_summary_reads_and_its_names_can_be_typed(fit):
    labels = fit.summary(reference=True).labels
    assert {"race: Black", "race: White", "smoke: 1", "race: White & smoke: 1"} <= set(labels)
    assert "race[T.White]" in fit.terms
    want = fit.hypothesis("race[T.Other] = race[T.White], race[T.White]:C(smoke)[T.1] = 0")
    for spelt in (
        "race: Other = race:White, race: White & smoke: 1 = 0",
        [{"race: Other": 1, "race[T.White]": -1}, {"race: White & smoke: 1": 1}],
    ):
        assert fit.hypothesis(spelt).statistic == pytest.approx(want.statistic)


@pytest.mark.parametrize("name", ["race: Whit", "White", "raceWhite", "race: white"])
def test_the_nearest_name_is_suggested(fit, name):
    with pytest.raises(
        gj.InputError, match=f"`{name}` is not a coefficient. Did you mean `race: W"
    ):
        fit.hypothesis(f"{name} = 0")


def test_a_level_may_hold_signs():
    fit = gj.glm("Claims ~ Group + Age", read("insurance"), "poisson")
    got = fit.hypothesis("Group: <1l - Group: 1.5-2l = Age: 30-35")
    coef = fit.coef
    assert_allclose(
        got.estimate, coef["Group[T.<1l]"] - coef["Group[T.1.5-2l]"] - coef["Age[T.30-35]"]
    )


def test_labels_that_would_clash_stay_terms(births):
    table = births.assign(**{"race: White": births["age"]})
    labels = gj.glm("low ~ race + `race: White`", table, "binomial").summary().labels
    assert labels == ["Intercept", "race: Other", "race[T.White]", "race: White"]


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a + (1 + x | g)", ". ~ . + s(x, k=5)", "y ~ a + (1 + x | g) + s(x, k=5)"),
        ("y ~ s(x, k=5) + a + (1 + x | g)", ".~.-s(x,k=5)-(1+x|g)+(1|g)", "y ~ a + (1|g)"),
        ("y ~ a + b - 1 + (1 | g)", "~ . * z", "y ~ (a + b) * z - 1 + (1 | g)"),
        ("y ~ a + `b-c` + offset(t)", "log(.) ~ .^2", "log(y) ~ (a + `b-c`)^2 + offset(t)"),
        ("y ~ a + b + a:b + I(x - 1.)", "z ~ . - b:a", "z ~ a + b + I(x - 1.)"),
        ("y ~ a * b", ". ~ . - a:b", "y ~ a * b - a:b"),
        ("y ~ I((a > 0) | (b > 0))", ". ~ .:z", "y ~ (I((a > 0) | (b > 0))):z"),
        ("y ~ x - 1 + 1", ". ~ . + z", "y ~ x - 1 + 1 + z"),
        ("y ~ 1", ". ~ . + x + x", "y ~ x"),
        ("y ~ x", ". ~ . - x", "y ~ 1"),
    ],
)
def test_formulas_are_updated_term_by_term(old, change, new):
    assert updated(old, change) == new


def test_an_update_is_the_fit_that_it_spells(births):
    def halved(x):
        return x / 2

    first = gj.glm("low ~ race + age", births, "binomial", start=[0, 0, 0, 0])
    got = first.with_cov("HC1", "ftv").update(". ~ . - age + halved(lwt)", data=births[:150])
    want = gj.glm("low ~ race + halved(lwt)", births[:150], "binomial", cov="HC1", cluster="ftv")
    assert got.formula == want.formula == "low ~ race + halved(lwt)"
    pd.testing.assert_frame_equal(got.tidy(), want.tidy())
    everything = gj.glm("low ~ .", births[["low", "age", "smoke"]], "binomial")
    assert everything.update("smoke ~ . - smoke").terms == ("Intercept", "age")


def test_updates_that_cannot_be_made(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for message, call in {
        "`lwt` is not in the model": lambda: fit.update(". ~ . - lwt"),
        "needs one `~`": lambda: fit.update("+ ht"),
        "Did you mean 'weights'": lambda: fit.update(weight="age"),
        "does not keep the call": lambda: gj.load(tmp_path / "fit.json").update(". ~ . + ht"),
    }.items():
        with pytest.raises(gj.InputError, match=message):
            call()


def test_the_model_matrix_gives_the_predictor(fit, births):
    X = fit.model_matrix()
    assert_allclose(X @ fit.coef, fit.predict(scale="link"))
    pd.testing.assert_frame_equal(fit.model_matrix(births[5:9]), X[5:9])


def test_a_table_of_models(fit, births):
    fits = {
        "crude": fit.update(". ~ race"),
        "adjusted": fit,
        "other": fit.update(". ~ ht + ui + ptl + ftv + lwt + I(lwt**2) + smoke + race"),
    }
    table, test = gj.compare(fits), gj.compare(fits["crude"], fit)
    assert_allclose(table["aic"], [own.aic for own in fits.values()])
    assert_allclose(table["weight"], (odds := np.exp(-table["aic"] / 2)) / odds.sum())
    assert_allclose(table["p_value"], [np.nan, test.p_value, np.nan])
    assert_allclose(gj.compare(*fits.values()), table)
    by_wald = gj.compare(fits["crude"], fit, "wald").statistic
    assert gj.compare(fits, test="wald")["statistic"]["adjusted"] == by_wald
    respelt = fit.update(". ~ C(race)")
    assert gj.compare(respelt, fit, test="wald").statistic == pytest.approx(by_wald)


def test_models_of_other_rows_or_units_are_not_tabulated(births):
    gaps = births.assign(
        age=births["age"].mask(births.index == 0), lwt=births["lwt"].mask(births.index == 1)
    )
    none, age, weight = (gj.glm(f"low ~ {x}", gaps, "binomial") for x in (1, "age", "lwt"))
    for message, fits in {
        "different rows: 189 and 188": [none, age],
        "dropped rows differ": [age, weight],
        "a probability and the other a density": [none, none.update(family="gaussian")],
    }.items():
        with pytest.raises(gj.InputError, match=message):
            gj.compare(fits)
