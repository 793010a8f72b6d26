"""Absorbed effects give what a column for every level gives, or a refusal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.grouped import factors
from tests.cases import quietly, read


def panel(seed=0, n=240):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {name: rng.integers(size, size=n) for name, size in {"g": 12, "h": 5}.items()}
    )
    rows["x"], rows["z"] = rng.normal(size=n) + rows.g / 6, rng.normal(size=n)
    rows["arm"], rows["w"] = rng.choice(["a", "b", "c"], n), rng.integers(1, 4, n)
    rows["site"], rows["t"] = rng.integers(40, size=n), np.arange(n)
    eta = 0.4 * rows.x + rng.normal(0, 0.5, 12)[rows.g] + 0.1 * rows.h - 0.5
    return rows.assign(
        y=rng.poisson(np.exp(eta + rng.normal(0, 0.5, n))),
        ill=1 * (rng.logistic(size=n) < eta),
        cost=rng.gamma(5, np.exp(eta) / 5),
    )


def both(formula, rows, *family, absorb=("g", "h"), **options):
    response, terms = formula.split("~")
    dummies = f"{response} ~ {' + '.join(f'C({name})' for name in absorb)} + {terms}"
    return (
        quietly(gj.glm, formula, rows, *family, absorb=list(absorb), **options),
        quietly(gj.glm, dummies, rows, *family, **options),
    )


def assert_alike(fit, dummies, rtol=1e-7):
    for name in ("coef", "se", "df"):
        assert_allclose(getattr(fit, name), getattr(dummies, name)[list(fit.terms)], rtol)
    assert_allclose(fit.deviance, dummies.deviance, rtol, 1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x * arm", ["poisson"], {"freq_weights": "w"}),
        ("ill ~ x + arm", ["binomial"], {"cov": "HC3"}),
        ("cost ~ x + arm", ["gaussian"], {"weights": "w", "cov": "HC1"}),
        ("cost ~ x + arm", ["gamma"], {"cov": "HC0", "cluster": "site"}),
        ("y ~ x + arm", ["poisson"], {"cov": "HAC", "time": "t", "exposure": "w"}),
        ("y ~ x + arm", ["negative_binomial"], {}),
    ],
)
def test_every_answer_is_that_of_the_dummies(formula, family, options):
    fit, dummies = both(formula, rows := panel(), *family, **options)
    assert_alike(fit, dummies, 1e-6)
    for answer in (
        lambda own: [own.aic, own.null_deviance, own.df_resid, own.theta or 0],
        lambda own: own.anova().loc[["x", "arm"]],
        lambda own: own.predict(rows.assign(x=0.3, h=rows.h[::-1].to_numpy())),
        lambda own: own.influence(),
        lambda own: own.slope("x", scale="link"),
        lambda own: own.slope("x", by="arm"),
        lambda own: own.means("arm", scale="link").tidy(),
        lambda own: own.means("arm").versus(adjust="none").iloc[:, 2:],
        lambda own: own.contrast("arm", "a", "b", "ratio"),
    ):
        assert_allclose(answer(fit), answer(dummies), 2e-6, 1e-9)


def test_refits_find_the_effects_anew():
    fit, dummies = both("y ~ x + z", panel(), "poisson")
    for answer in (
        lambda own: own.overdispersion().p_value,
        lambda own: own.conf_int(method="profile").loc[["x", "z"]],
        lambda own: gj.compare(own.update(". ~ . - z"), own).statistic,
        lambda own: gj.compare(own.update(". ~ . - z"), own, "wald").statistic,
        lambda own: own.bootstrap(40, cluster="site").conf_int(0.8, "studentized").loc[["x", "z"]],
        lambda own: own.bootstrap(10, kind="parametric").se[["x", "z"]],
        lambda own: own.slope("x", method="bootstrap", n=10)["se"],
    ):
        assert_allclose(answer(fit), answer(dummies), 1e-6)


def test_the_effects_are_the_dummies_coefficients():
    fit, dummies = both("y ~ x", panel(), "poisson")
    coef = dummies.coef
    assert_allclose(fit.absorbed["g"], coef["Intercept"] + np.r_[0, coef.filter(like="C(g)")], 1e-7)
    assert_allclose(fit.absorbed["h"], np.r_[0, coef.filter(like="C(h)")], 1e-7)
    crossed = gj.glm("cost ~ x", rows := panel(), absorb="g:arm")
    cells = gj.glm("cost ~ x", rows, absorb=(rows.g.astype(str) + rows.arm).to_numpy())
    assert_allclose(crossed.predict(rows), cells.predict())
    assert crossed.absorbed["g:arm"].index[:2].tolist() == [(0, "a"), (0, "b")]


def test_a_survey_takes_absorbed_effects():
    fit, dummies = both("y ~ x", panel(), "poisson", survey=gj.Survey("w", cluster="t"))
    assert_allclose(fit.se["x"], dummies.se["x"])
    assert_allclose(fit.slope("x")["se"], dummies.slope("x")["se"])


def test_columns_that_the_effects_explain_are_aliased():
    rows = panel().assign(size=lambda d: np.sqrt(d.g) + d.h / 7, sum=lambda d: d.x + d.g**2)
    rows["year"] = 2000 + rows.z
    formula = "y ~ size + x + sum + year + I(year**2) + I(year**3)"
    with pytest.warns(gj.FitWarning, match="size and sum are combinations of .* absorbed effects"):
        gj.glm(formula, rows, "poisson", absorb=["g", "h"])
    fit, dummies = both(formula, rows, "poisson")
    assert_alike(fit, dummies, 1e-4)
    assert_allclose(fit.predict(rows), fit.predict(), 1e-5)
    assert fit.predict(rows.assign(size=1.0)).isna().any()
    with pytest.raises(gj.InputError, match="aliasing of size"):
        fit.slope("size")


def test_levels_that_never_vary_are_set_aside():
    rows = panel().assign(ill=lambda d: d.ill.where(d.g != 3, 0).where(d.g != 4, 1))
    fit = gj.glm("ill ~ x", rows, "binomial", absorb=["g", "h"], cluster="g")
    rest = gj.glm(
        "ill ~ x", rows.query("g not in (3, 4)"), "binomial", absorb=["g", "h"], cluster="g"
    )
    assert_allclose(fit.p_value, rest.p_value)
    assert fit.n_clusters == (10,)
    assert f"{rows.g.isin([3, 4]).sum()} in a level whose response" in " ".join(str(fit).split())
    with pytest.warns(gj.FitWarning, match="level of `g`, such as 99"):
        risks = fit.predict({"x": [0] * 4, "h": [0] * 4, "g": [3, 4, 99, None]})
    assert_allclose(risks, [0, 1, np.nan, np.nan])


@pytest.mark.parametrize(("response", "family"), [("y", "poisson"), ("ill", "binomial")])
def test_separation_by_a_column_and_the_effects_together(response, family):
    rows = panel()
    separated = (rows[response] == 0) & (rows.z > 1)
    rows["d"] = rows.g * 0.3 + rows.h + separated
    fit, dummies = both(f"{response} ~ x + d", rows, family, cluster="site", cov="HC0")
    assert fit.infinite == {"d": -1}
    assert fit.separated_rows == rows.index[separated].tolist()
    assert_alike(fit, dummies)
    assert_allclose(fit.predict(rows), dummies.predict(), 1e-7)


def test_separation_by_two_factors_alone():
    rows = panel()
    rows["h"] = np.where(rows.g < 4, 5, rows.h)
    rows.loc[:5, ["g", "h", "y"]] = 0  # the only rows that join the two blocks
    with pytest.warns(gj.FitWarning, match="the absorbed effects fit 6 rows"):
        fit = gj.glm("y ~ x", rows, "poisson", absorb=["g", "h"], cluster="site")
    rest = gj.glm("y ~ x", rows[6:], "poisson", absorb=["g", "h"], cluster="site")
    assert_alike(fit, rest)
    assert (fit.predict()[:6] == 0).all()
    assert rest.predict(rows[:6]).isna().all()


def test_complete_separation():
    rows = panel().assign(ill=lambda d: 1 * (d.x > d.groupby("g").x.transform("mean")))
    fit = quietly(gj.glm, "ill ~ x", rows, "binomial", absorb="g")
    assert (fit.infinite, len(fit.separated_rows)) == ({"x": 1}, len(rows))
    assert "Separation" in str(fit)


@pytest.mark.parametrize("most", [2500, 0])
def test_redundant_levels_are_not_counted(most, monkeypatch):
    monkeypatch.setattr(factors, "_MOST_DENSE", most)
    rows = panel().assign(region=lambda d: d.g // 4)
    assert_alike(*both("cost ~ x", rows, absorb=("h", "region", "g")))


def test_a_chain_of_barely_connected_levels():
    rng, n = np.random.default_rng(0), 1200
    rows = pd.DataFrame({"g": np.arange(n) // 8, "h": (np.arange(n) + 1) // 8})
    rows["x"] = rng.normal(size=n) + np.sin(rows.g / 9)
    assert_alike(*both("y ~ x", rows.assign(y=rows.x + rows.h + rng.normal(size=n))))


def test_the_summary_gives_the_size_of_the_incidental_bias():
    rng, g = np.random.default_rng(0), np.arange(3000) // 6
    rows = {"g": g, "x": (x := rng.normal(size=3000))}
    rows["y"] = 1 * (rng.logistic(size=3000) < x + rng.normal(size=500)[g])
    fit, exact = (gj.glm("y ~ x", rows, "binomial", **{key: "g"}) for key in ("absorb", "strata"))
    share = int(" ".join(str(fit).split()).split("% of their size is bias")[0][-2:])
    assert abs(share / 100 - (1 - exact.coef["x"] / fit.coef["x"])) < 0.04


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict_interval(), "interval for one row's prediction"),
        (lambda fit: fit.with_cov("HC2", "site"), "CR2 or CR3"),
        (lambda fit: fit.anova(test="score"), "score test"),
        (lambda fit: fit.predict({"x": [1.0]}), "level of `g`, which the new data lacks"),
        (
            lambda fit: gj.compare(fit, fit.update(". ~ . + z", absorb="h")),
            "differ in their groups",
        ),
        (lambda fit: fit.update(". ~ 1"), "Add a term"),
        (lambda fit: fit.update(penalty=gj.Penalty(1)), "takes no `penalty`"),
        (lambda fit: fit.update(method="firth"), "has no method"),
        (lambda fit: fit.update(family="ordinal"), "one predictor"),
        (lambda fit: fit.update(strata="h"), "takes no `strata`"),
        (lambda fit: fit.update(absorb=[]), "is empty"),
        (lambda fit: fit.update(absorb="gg"), "Did you mean `g`"),
        (
            lambda fit: fit.update("ill ~ .", family="binomial", absorb="t"),
            "varies within no level",
        ),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(gj.InputError, match=message):
        ask(gj.glm("y ~ x", panel(), "poisson", absorb="g"))


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.contrast("year", 1935, 1954),
        lambda fit: fit.slope("year"),
        lambda fit: fit.means("year"),
        lambda fit: fit.means("value", at={"value": [500], "year": 1940}),
    ],
)
def test_an_absorbed_column_cannot_be_set(ask):
    fit = gj.glm("invest ~ value + capital:year", read("grunfeld"), absorb=["firm", "year"])
    with pytest.raises(gj.InputError, match="`year` is absorbed"):
        ask(fit)
