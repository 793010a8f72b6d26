"""Adjusted means against emmeans, and against predictions that are averaged the long way."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.api import files
from glmjax.data import sources
from glmjax.inference import multiplicity
from tests.cases import assert_close, fit_case, quietly, read, reference


@pytest.mark.parametrize("case", reference("means"))
def test_as_emmeans(case):
    fit, groups = fit_case(case), case["expected"]["groups"]
    options = {"by": case.get("by"), "at": case.get("at"), "average": "grid"}
    means = {s: fit.means(case["factor"], scale=s, **options) for s in ("link", "response")}

    def check(got, part, name):
        want = np.concatenate([group[part][name] for group in groups])
        assert_close(got, want, 1e-6, 0 if name.startswith("p_") else 1e-9)

    for scale, own in means.items():
        for name, column in own.tidy().items():
            check(column, scale, name)
    for adjust in ("none", "holm", "tukey"):
        pairs = means["link"].pairs(adjust)
        check(pairs["p_value"], "pairs", f"p_{adjust}")
    for name in ("first", "second"):
        assert pairs[name].tolist() == [v for group in groups for v in group["pairs"][name]]
    for name, key in {
        "estimate": "estimate",
        "se": "se",
        "lower": "tukey_lower",
        "upper": "tukey_upper",
    }.items():
        check(pairs[name], "pairs", key)
    check(means["response"].pairs()["estimate"], "pairs", "response_difference")
    check(means["response"].pairs()["se"], "pairs", "response_difference_se")


def long_way(fit, table, weights=None):
    """Each class's average prediction in a table's rows."""
    return np.average(np.reshape(fit.predict(table), (len(table), -1)), 0, weights)


MODELS = {
    "products": ("low ~ race * C(smoke) + race:log(lwt) + I(age * smoke)", "binomial", {}),
    "two blocks": ("low ~ age:race:C(smoke) + ns(lwt, 3)", "binomial", {"weights": "lwt"}),
    "sums": ("low ~ C(race, contr.sum) * scale(age) + smoke + offset(smoke / 2)", "binomial", {}),
    "classes": ("C(ftv > 0) ~ race + age + smoke", "multinomial", {}),
}


@pytest.mark.parametrize("model", MODELS)
def test_over_rows_they_are_average_predictions(births, model):
    formula, family, options = MODELS[model]
    births = births.assign(visits=births["ftv"].clip(upper=2))
    fit = gj.glm(formula.replace("C(ftv > 0)", "visits"), births, family, **options)
    means = fit.means("race", by="ui", at={"smoke": [0, 1], "age": 25})
    want = [
        long_way(fit, rows.assign(race=race, smoke=smoke, age=25), rows.get(options.get("weights")))
        for (_, rows), smoke, race in itertools.product(
            births.groupby("ui"), (0, 1), sorted({*births["race"]})
        )
    ]
    table = means.tidy()
    assert table.index.names[:3] == ["ui", "smoke", "race"]
    assert_allclose(table["estimate"], np.ravel(want))
    assert (
        (table["lower"] > 0) & (table["lower"] < table["estimate"]) & (table["upper"] < 1)
    ).all()
    pair = fit.means("smoke").pairs(ratio=True).drop(columns=["first", "second"])
    assert_allclose(pair, fit.contrast("smoke", 1, 0, "ratio")[pair.columns])
    step = fit.contrast("age", 25 - 1e-4, 25 + 1e-4, "link")[["estimate", "se"]] / 2e-4
    assert_allclose(fit.slope("age", scale="link")[["estimate", "se"]], step, 1e-6)


def test_errors_are_the_delta_method_s(fit, births):
    robust = fit.with_cov(cluster="age")
    X = robust.model_matrix(births.assign(race="Other")).to_numpy()
    want = robust.delta(lambda b: (X @ b).mean())
    assert_allclose(robust.means("race", scale="link").tidy().loc[["Other"]], want)
    risks = scipy.special.expit(X @ fit.coef)
    gradient = risks * (1 - risks) @ X / len(X)
    assert_allclose(
        robust.means("race").tidy()["se"]["Other"] ** 2, gradient @ robust.cov @ gradient
    )


def test_a_grid_has_further_predictors_and_rates():
    papers = read("biochemists")
    family, zero = gj.families.hurdle("poisson"), {"zero": "~ mar + ment"}
    fit = gj.glm("art ~ fem * mar + kid5", papers, family, formulas=zero, exposure="phd")
    cells = pd.DataFrame({"fem": "Men", "mar": ["Married", "Single"], "phd": 1.0})
    cells = cells.assign(**papers[["kid5", "ment"]].mean())
    count = np.exp(fit.predict(cells, "link").mean())
    positive = scipy.special.expit(scipy.special.logit(fit.predict(cells, "zero")).mean())
    table = fit.means("fem", average="grid").tidy()
    assert table.columns.name == "art per unit of phd"
    assert_allclose(table["estimate"]["Men"], positive * count / -np.expm1(-count))


@pytest.mark.parametrize("average", ["rows", "grid"])
def test_an_exposure_is_the_same_however_it_is_given(average):
    ships = read("ships").query("service > 0")
    fits = [
        gj.glm("incidents ~ type + C(year)", ships, "poisson", exposure="service"),
        gj.glm(
            "incidents ~ type + C(year)", ships, "poisson", exposure=ships["service"].to_numpy()
        ),
        gj.glm("incidents ~ type + C(year) + offset(log(service))", ships, "poisson"),
    ]
    for options in ({}, {"per": "row"}, {"scale": "link"}):
        first, *others = (fit.means("type", average=average, **options).tidy() for fit in fits)
        for other in others:
            assert_allclose(other, first)
    rate, count = (
        fits[2].means("type", average="grid", at=at).tidy() for at in ({}, {"service": 50})
    )
    assert_allclose(count, 50 * rate)


def test_a_grid_of_many_factors_is_not_laid_out():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"g{k}": rng.choice([*"abcdef"], 600) for k in range(20)})
    fit = gj.glm("y ~ .", table.assign(y=rng.normal(size=600)))
    want = fit.coef["Intercept"] + fit.coef[6:].sum() / 6
    assert_allclose(fit.means("g0", average="grid").tidy()["estimate"]["a"], want)


def test_batches_give_the_same(fit, births, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 300)
    births.to_parquet(tmp_path / "births.parquet")
    streamed = fit.update(data=tmp_path / "births.parquet")
    assert streamed._estimate.fold(lambda part: 1) > 1
    for options in ({"by": "ui"}, {"scale": "link"}, {"by": "smoke", "average": "grid"}):
        got, want = (own.means("race", **options).tidy() for own in (streamed, fit))
        pd.testing.assert_frame_equal(got, want)


def test_an_odds_ratio_curve(births):
    fit = gj.glm("low ~ ns(lwt, 3) + race", births, "binomial")
    means = fit.means("lwt", at={"lwt": np.linspace(90, 200, 12)}, scale="link")
    curve = means.versus(125, "none", ratio=True)
    X = fit.model_matrix({"lwt": [125, 200], "race": "White"}).to_numpy()
    want = np.exp(fit.delta(lambda b: (X[1] - X[0]) @ b))[["estimate", "lower", "upper"]]
    assert_allclose(curve[want.columns][-1:], want)
    band = means.versus(125)
    reach = (band["upper"] - band["estimate"]) / band["se"]
    assert 2.2 < reach.min() <= reach.max() < np.sqrt(scipy.special.chdtri(3, 0.05))  # Scheffe's


def test_dunnett_s_test():
    breaks = read("warpbreaks")[4:]
    got = gj.glm("breaks ~ tension", breaks).means("tension").versus("L")
    samples = [breaks.query(f"tension == '{level}'")["breaks"] for level in "HML"]
    want = scipy.stats.dunnett(*samples[:2], control=samples[2], rng=0)
    assert_allclose(got["p_value"], want.pvalue, atol=2e-4)
    assert_allclose(got[["lower", "upper"]].T, want.confidence_interval(), 5e-3)


@pytest.mark.parametrize(("means", "df"), [(3, 1.0), (5, 12.0), (8, np.inf)])
def test_both_tails_agree_on_all_pairs(means, df):
    first, second = np.triu_indices(means, 1)
    L = np.eye(means)[first] - np.eye(means)[second]
    sizes, dfs = np.array([0.5, 2, 3, 6, 12]), np.full(5, df)
    tukey = multiplicity.tukey(sizes, dfs, 0.95, means)
    assert_allclose(multiplicity.dunnett(sizes, dfs, 0.95, L @ L.T), tukey, 2e-3)
    assert_allclose(
        tukey[1][:3], scipy.stats.studentized_range.sf(2**0.5 * sizes[:3], means, df), 1e-6
    )


def test_effects_are_compared_between_groups(births):
    fit = gj.glm("low ~ race * age", births, "binomial")
    pairs = fit.slope("age", scale="link", by="race", pairs="none")
    assert pairs[["first", "second"]][:1].to_numpy().tolist() == [["Black", "Other"]]
    assert_allclose(pairs["p_value"][:2], fit.p_value[4:])
    ratios = fit.contrast("age", 20, 30, "ratio", by="race")["estimate"]
    compared = fit.contrast("age", 20, 30, "ratio", by="race", pairs="holm")["estimate"]
    assert_allclose(compared[0], ratios["Black"] / ratios["Other"])


@pytest.mark.parametrize("average", ["rows", "grid"])
def test_an_empty_cell_leaves_only_its_own_means_open(average):
    table = read("warpbreaks").query("wool == 'A' or tension != 'M'")
    means = quietly(gj.glm, "breaks ~ wool * tension", table).means("tension", average=average)
    with pytest.warns(gj.FitWarning, match="because of the aliasing of wool"):
        assert means.tidy().isna().all(axis=1).tolist() == [False, False, True]
    pairs = quietly(means.pairs)
    assert pairs["p_value"].isna().tolist() == [False, True, True]
    assert pairs["p_value"][0] == quietly(means.pairs, "none")["p_value"][0]


def test_a_survey_s_means_have_its_weights_and_degrees_of_freedom():
    people = read("nhanes").dropna()
    design = gj.Survey(weights="WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")
    fit = gj.glm("HI_CHOL ~ C(race) + agecat", people, "binomial", survey=design)
    means = fit.means("race")
    assert_allclose(
        means.tidy()["estimate"][2], long_way(fit, people.assign(race=2), people["WTMEC2YR"])
    )
    pairs = means.pairs("none")
    assert_allclose(
        pairs["p_value"], 2 * scipy.stats.t.sf(abs(pairs["estimate"] / pairs["se"]), 12)
    )


def test_a_penalised_fit_has_only_estimates(fit, births):
    shrunk = fit.update(penalty=gj.Penalty(0.01))
    means = shrunk.means("race")
    assert_allclose(means.tidy().loc["White"], long_way(shrunk, births.assign(race="White")))
    assert means.pairs().columns.tolist() == ["first", "second", "estimate"]
    assert "race: White" in str(means)


REFUSED = {
    "`bwt` is not a variable": lambda fit: fit.means("race", at={"bwt": 1}),
    r"more than 20 values. Choose some": lambda fit: fit.means("lwt"),
    "'Green' gives a level that was not seen": lambda fit: fit.means("race").versus("Green"),
    "`by` must be other": lambda fit: fit.means("race", by="race"),
    "`ui` is not a variable": lambda fit: fit.means("race", by="ui", average="grid"),
    "takes no `weights`": lambda fit: fit.means("race", weights="lwt", average="grid"),
    "gives no value": lambda fit: fit.means("race", at={"age": []}),
    "nan is not a value": lambda fit: fit.means("race", at={"age": np.nan}, average="grid"),
    "Unknown adjust 'dunnett'": lambda fit: fit.means("race").pairs("dunnett"),
    "nothing to compare": lambda fit: fit.means("race", at={"race": "White"}).pairs(),
    "level is 95": lambda fit: fit.means("race").tidy(95),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(fit, message):
    with pytest.raises(gj.InputError, match=message):
        REFUSED[message](fit)


def test_dunnett_s_tail_for_many_equal_groups():
    sizes, z = np.array([1, 2.5, 3.5, 5]), np.linspace(-9, 9, 601)[:, None]  # the control's error
    inside = scipy.special.ndtr(2**0.5 * sizes - z) - scipy.special.ndtr(-(2**0.5) * sizes - z)
    want = np.trapezoid(scipy.stats.norm.pdf(z) * (1 - inside**40), z, axis=0)
    got = multiplicity.dunnett(sizes, np.full(4, np.inf), 0.95, 1 + np.eye(40))[1]
    assert_allclose(got, want, 3e-3)
