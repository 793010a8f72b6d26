"""Families with several predictors, against R's answers and against identities."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.special import gammaln
from scipy import special, stats

import glmjax as gj
from glmjax.numerics.special import stirling_error
from tests.cases import assert_close, quietly, read, reference

ARTICLES, WOMEN, PETROL = read("biochemists"), read("womenlf"), read("petrol")
ZIP, HURDLE = gj.families.zero_inflated("poisson"), gj.families.hurdle("poisson")


def fit_beyond(case):
    kind, options = case["kind"], {key: case[key] for key in ("weights", "levels") if key in case}
    family = getattr(gj.families, kind)(case["family"]) if "family" in case else kind
    formulas = {p: case[f"{p}_formula"] for p in ("zero", "precision") if f"{p}_formula" in case}
    model = case["formula"], read(case["data"]), family, case.get("link")
    return gj.glm(*model, formulas=formulas or None, **options)


@pytest.mark.parametrize("case", reference("beyond"))
def test_reference(case, tmp_path):
    fit, want = fit_beyond(case), case["expected"]
    coef, se = (
        np.concatenate([np.ravel(want.get(key, [])) for key in keys])
        for keys in (
            ("coef", "thresholds", "zero_coef", "precision_coef"),
            ("se", "thresholds_se", "zero_se", "precision_se"),
        )
    )
    if "theta" in want:
        coef, se = np.append(coef, np.log(want["theta"])), np.append(se, want["log_theta_se"])
        assert_close(fit.theta, want["theta"], 1e-6)
    assert [term.split(":")[-1] for term in fit.terms[: len(case["terms"])]] == case["terms"]
    assert_close(fit.coef, coef, 1e-6, floor=se)
    assert_close(fit.se, se, 1e-6)
    assert_close([fit.loglik, fit.aic], [want["loglik"], want["aic"]], 1e-9)
    assert_close(fit.predict()[:5], want.get("fitted") or want["probabilities"], 1e-6)

    fit.save(tmp_path / "fit.json")
    loaded, new = gj.load(tmp_path / "fit.json"), read(case["data"])
    assert (str(loaded), loaded.interpret()) == (str(fit), fit.interpret())
    assert loaded.predict(new).equals(fit.predict())


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_are_logistic_regression_in_every_result(family):
    data = ARTICLES.assign(y=1 * (ARTICLES.art > 0), lab=ARTICLES.index // 9)
    got, want = (gj.glm("y ~ fem + ment", data, f, cluster="lab") for f in (family, "binomial"))
    order, signs = ([0, 1, 2], 1) if family == "multinomial" else ([2, 0, 1], [-1, 1, 1])
    assert_close(got.coef.iloc[order] * signs, want.coef, 1e-9)
    assert_close(got.se.iloc[order], want.se, 1e-8)
    assert_close(
        got.predict_interval(data[:3]).xs(1, level="class"), want.predict_interval(data[:3]), 1e-7
    )
    assert_close(got.slope("ment")[1:], want.slope("ment"), 1e-7)
    effect = {
        "variable": "fem",
        "reference": "Men",
        "value": "Women",
        "scale": "ratio",
        "by": "mar",
    }
    assert_close(got.contrast(**effect).xs(1, level="class"), want.contrast(**effect), 1e-7)
    assert_close(got.anova(), want.anova(), 1e-7)
    assert_close(*(f.slope("ment", method="bootstrap", n=30)[-1:] for f in (got, want)), 1e-6)
    got, want = got.with_cov("HC1"), want.with_cov("HC1")
    assert_close(got.se.iloc[order], want.se, 1e-8)
    got, want = got.with_cov(), want.with_cov()
    assert_close(got.anova(), want.anova(), 1e-7)
    assert_close(got.null_deviance, want.null_deviance, 1e-9)
    limits = got.conf_int(method="profile").iloc[order[1:]]
    assert_close(limits, want.conf_int(method="profile")[1:], 1e-6)


def test_a_formula_for_theta_gives_each_group_its_own():
    formulas = {"theta": "~ 0 + fem"}
    both = gj.glm("art ~ 0 + fem", ARTICLES, "negative_binomial", formulas=formulas)
    each = [gj.glm("art ~ 1", rows, "negative_binomial") for _, rows in ARTICLES.groupby("fem")]
    assert_close(np.exp(both.coef[2:]), [fit.theta for fit in each], 1e-7)
    assert_close(both.loglik, sum(fit.loglik for fit in each), 1e-10)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_a_gaussian_with_a_formula_for_its_spread(unit):
    family = gj.Family(jax.scipy.stats.norm.logpdf, parameters={"sigma": "log"})
    data = ARTICLES.assign(y=unit * (100 + ARTICLES.ment))
    fit, groups = (
        gj.glm("y ~ 0 + fem", data, family, formulas={"sigma": "~ fem"}),
        data.groupby("fem").y,
    )
    assert_close(fit.coef[:2], groups.mean(), 1e-10)
    assert_close(fit.se[:2], groups.sem(ddof=0), 1e-8)
    assert_close(fit.predict({"fem": ["Men", "Women"]}, "sigma"), groups.std(ddof=0), 1e-8)


def test_student_t_regression(tmp_path):
    def student(y, mu, sigma, df):
        return jax.scipy.stats.t.logpdf(y, df, mu, sigma)

    family, rng = (
        gj.Family(student, parameters={"sigma": "log", "df": "log"}),
        np.random.default_rng(0),
    )
    y = 50 + 3 * rng.standard_t(3, 500)
    fit = gj.glm("y ~ 1", {"y": y}, family)
    df, mu, sigma = stats.t.fit(y, 3, loc=50, scale=3)
    assert_close([fit.coef.iloc[0], *np.exp(fit.coef[1:])], [mu, sigma, df], 1e-4)
    fit.save(tmp_path / "t.json")
    assert str(gj.load(tmp_path / "t.json", family=family)) == str(fit)

    with pytest.warns(gj.FitWarning, match="df reaches an end"):
        light = gj.glm("y ~ 1", {"y": (y := rng.random(500))}, family)
    assert (light.status, light.infinite) == (gj.Status.BOUNDARY, {"df:Intercept": 1})
    assert_close(light.coef.iloc[0], y.mean(), 1e-6)


def test_a_formula_that_loses_its_digits_still_reaches_its_limit():
    def counts(y, mu, theta):  # which is mostly rounding once theta passes 1e8
        ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        return ways + theta * jnp.log(theta / (theta + mu)) + y * jnp.log(mu / (theta + mu))

    family, rng = (
        gj.Family(counts, link="log", parameters={"theta": "log"}),
        np.random.default_rng(0),
    )
    for rows, trials in [(30, 10), (30, 2000), (200, 3), (2000, 40)]:
        data = {"x": (x := rng.normal(size=rows)), "y": rng.binomial(trials, special.expit(x / 5))}
        with pytest.warns(gj.FitWarning, match="theta reaches an end"):
            got, want = (gj.glm("y ~ x", data, own) for own in (family, "poisson"))
        assert (got.status, got.infinite) == (gj.Status.BOUNDARY, {"theta:Intercept": 1})
        assert_close(
            [*got.coef[:2], *got.se[:2], got.loglik], [*want.coef, *want.se, want.loglik], 1e-5
        )


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_separated_classes_have_the_profile_of_logistic_regression(family):
    got, want = (
        quietly(gj.glm, "HG ~ NV + PI + EH", read("endometrial"), own).tidy(method="profile")
        for own in (family, "binomial")
    )
    rows, columns = (
        slice(1, 4) if family == "multinomial" else slice(3),
        ["lower", "upper", "p_value"],
    )
    assert_close(got[columns][rows], want[columns][1:], 1e-5)


def test_a_profile_lets_a_vanished_inflation_return():
    y, family = np.repeat([0, 1, 2, 3], [3, 5, 3, 1]), gj.families.zero_inflated()
    fit = quietly(gj.glm, "y ~ 1", {"y": y}, family)
    (low, high), (never, most) = fit.conf_int(method="profile").to_numpy()

    def loglik(eta, logit):
        share = special.expit(logit)
        return np.log(share * (y == 0) + (1 - share) * stats.poisson.pmf(y, np.exp(eta))).sum()

    grid = np.linspace(-40, 3, 4301)
    best = [max(loglik(eta, logit) for logit in grid[::4]) for eta in (low, high)]
    best.append(max(loglik(eta, most) for eta in grid[3900:4150]))
    assert (fit.infinite, never) == ({"zero:Intercept": -1}, -np.inf)
    assert_close(2 * (fit.loglik - np.array(best)), [stats.chi2.isf(0.05, 1)] * 3, 1e-3)


def test_no_inflation_is_the_poisson_fit():
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=400)), "y": rng.binomial(6, special.expit(x / 2 - 1))}
    want = gj.glm("y ~ x", data, "poisson")
    for count, limits in (("poisson", {}), ("negative_binomial", {"theta:Intercept": 1})):
        with pytest.warns(gj.FitWarning, match="structural zero goes to 0"):
            got = gj.glm("y ~ x", data, gj.families.zero_inflated(count))
        assert (got.status, got.infinite) == (gj.Status.BOUNDARY, {"zero:Intercept": -1} | limits)
        assert_close(got.tidy().iloc[:2, :3], want.tidy().iloc[:, :3], 1e-8)
        assert_close(got.loglik, want.loglik, 1e-10)
        assert_close(got.predict(), want.predict(), 1e-8)
    assert_close(got.slope("x"), want.slope("x"), 1e-6)


def test_a_class_that_a_level_never_has_is_separation():
    data = WOMEN[(WOMEN.partic != "parttime") | (WOMEN.children == "absent")]
    with pytest.warns(gj.FitWarning, match="Separation"):
        fit = gj.glm("partic ~ children", data, "multinomial")
    assert (fit.status, fit.infinite) == (gj.Status.SEPARATED, {"parttime:children[T.present]": -1})
    shares = pd.crosstab(data.children, data.partic, normalize="index")
    assert_close(fit.predict({"children": shares.index}), shares, 1e-9, floor=1)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_complete_separation(family):
    data = {"x": np.arange(30.0), "z": np.arange(30) % 2, "y": np.arange(30) // 10}
    fit = quietly(gj.glm, "y ~ x + z", data, family)
    assert fit.status == gj.Status.SEPARATED
    assert fit.infinite["x" if family == "ordinal" else "2:x"] == 1
    assert list(fit.predict(scale="class")) == list(data["y"])


def test_timestamps_and_aliased_columns():
    data = WOMEN.assign(t=1.7e12 + 1e3 * WOMEN.hincome, twice=2 * WOMEN.hincome)
    for family in ("multinomial", "ordinal"):
        got, want = (
            quietly(
                gj.glm,
                f"partic ~ {terms}",
                data,
                family,
                levels=["not.work", "parttime", "fulltime"],
            )
            for terms in ("t + children + twice", "hincome + children")
        )
        assert {term.split(":")[-1] for term in got.aliased} == {"twice"}
        assert_close(got.loglik, want.loglik, 1e-10)
        assert_close(got.predict_interval(data[:4]), want.predict_interval(data[:4]), 1e-6)
        assert got.predict(data[:1].assign(twice=0.5)).isna().all(axis=None)


@pytest.mark.parametrize(
    ("message", "formula", "data", "family", "options"),
    [
        ("is empty", "partic ~ 1", WOMEN, "multinomial", {"levels": [*set(WOMEN.partic), "other"]}),
        ("order of the labels", "partic ~ 1", WOMEN, "ordinal", {}),
        ("distribution function", "art ~ 1", ARTICLES, "ordinal", {"link": "log"}),
        ("no offset", "partic ~ 1", WOMEN, "multinomial", {"offset": "hincome"}),
        ("is 0 in row 0.*quasibinomial", "I(art / 20) ~ 1", ARTICLES, "beta", {}),
        ("whole number", "I(art / 2) ~ 1", ARTICLES, ZIP, {}),
        ("Did you mean 'zero'", "art ~ 1", ARTICLES, ZIP, {"formulas": {"zeros": "~ fem"}}),
        ("one formula", "art ~ 1", ARTICLES, "poisson", {"formulas": {"zero": "~ fem"}}),
        ("no response", "art ~ 1", ARTICLES, ZIP, {"formulas": {"zero": "art ~ fem"}}),
    ],
)
def test_refusals(message, formula, data, family, options):
    with pytest.raises(gj.InputError, match=message):
        gj.glm(formula, data, family, **options)


def test_a_row_that_any_formula_misses_is_dropped_from_all():
    data = ARTICLES.assign(kid5=ARTICLES.kid5.mask(ARTICLES.index % 7 == 0))
    got, want = (
        gj.glm("art ~ ment", d, ZIP, formulas={"zero": "~ kid5"}) for d in (data, data.dropna())
    )
    assert got.coef.equals(want.coef)
    assert got.predict(data).isna().equals(data.kid5.isna().rename("art"))
    small = gj.glm("art ~ ment", data.dropna(), ZIP)
    assert_close(gj.compare(small, got).statistic, got.anova().statistic["zero:kid5"], 1e-7)


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("art ~ ment", ARTICLES, ZIP),
        ("art ~ ment", ARTICLES, HURDLE),
        ("share ~ EP", PETROL, "beta"),
    ],
)
def test_draws_follow_the_fitted_distribution(formula, data, family):
    fit = gj.glm(formula, data, family)
    draws = fit.simulate(300 if len(data) < 100 else 20)
    assert_close(draws.mean(axis=None), fit.predict().mean(), 0.03)
    limits = fit.predict_interval(kind="prediction", level=0.8)
    assert (
        0.78
        < (draws.ge(limits.lower, axis=0) & draws.le(limits.upper, axis=0)).mean(axis=None)
        < 0.97
    )
    again = gj.glm(formula, data.assign(**{formula.split()[0]: draws[0]}), family)
    assert stats.kstest(again.residuals(), "norm").pvalue > 0.01
    assert_close(fit.bootstrap(100, kind="parametric").se, fit.se, 0.35)


def test_batches_match_single_fits():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "g": np.arange(60) % 2})
    counts = 1.0 * rng.poisson(4, (60, 210)) * (rng.random((60, 210)) < 0.7)
    counts[:, 0], counts[:5, 1], counts[0, 2], counts[:, 3] = 0, np.nan, -1, counts[:, 3] + 1
    options = {"family": ZIP, "formulas": {"zero": "~ g"}}
    many = quietly(gj.glm_many, "~ x", data, responses=counts, **options)
    assert list(many.status[2:4]) == [gj.Status.INVALID, gj.Status.BOUNDARY]
    for j in (1, 3, 100):
        alone = quietly(gj.glm, "y ~ x", data.assign(y=counts[:, j]), **options)
        assert_close([many.coef.loc[j], many.se.loc[j]], [alone.coef, alone.se], 1e-6)
        assert_close(many.test("x").statistic[j], alone.anova().statistic["x"], 1e-6)

    data["y"] = counts[:, 100]
    scan = gj.glm_scan("y ~ 1", data, candidates=data[["x"]], **options)
    assert_close(scan.coef.loc["x"], alone.coef, 1e-8)
    assert_close(scan.test("candidate").statistic["x"], alone.anova().statistic["x"], 1e-6)
    groups = gj.glm_by("y ~ x", pd.concat([data.assign(k=k) for k in "ab"]), by="k", **options)
    assert_close(groups["b"].coef, groups.coef.loc["a"], 1e-9)
    grades = gj.glm_many("~ x", data, "ordinal", responses=counts[:, 4:6].clip(0, 4) // 2)
    assert_close(
        grades.coef.loc[0],
        gj.glm("I(y // 2) ~ x", data.assign(y=counts[:, 4].clip(0, 4)), "ordinal").coef,
        1e-8,
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["multinomial", "ordinal"]))
def test_frequencies_repeat_rows_and_probabilities_add_up(seed, family):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=12), "y": rng.permutation(12) % 3, "n": rng.integers(1, 4, 12)}
    )
    weighted = quietly(gj.glm, "y ~ x", data, family, freq_weights="n")
    repeated = quietly(gj.glm, "y ~ x", data.loc[data.index.repeat(data.n)], family)
    assert_close(weighted.coef, repeated.coef, 1e-8, floor=1)
    assert_close(weighted.bic, repeated.bic, 1e-9)
    assert_close(weighted.predict().sum(axis=1), np.ones(12), 1e-12)


def test_stirlings_error_and_its_derivatives(float64):
    x = np.geomspace(1e-6, 50, 40)
    want = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    assert_close(stirling_error(jnp.asarray(x)), want, 1e-13, floor=1)
    bend = jax.vmap(jax.grad(jax.grad(stirling_error)))(x)
    assert_close(bend, special.polygamma(1, x) - 1 / x - 0.5 / x**2, 1e-9)


def test_shares_near_zero_follow_the_gamma_fit():
    y = np.random.default_rng(0).gamma(5, 1e-10, 300)
    fit, (shape, _, scale) = gj.glm("y ~ 1", {"y": y}, "beta"), stats.gamma.fit(y, floc=0)
    assert_close(np.exp(fit.coef), [shape * scale, 1 / scale], 1e-6)


def test_a_hurdle_whose_theta_vanishes_is_the_logarithmic_series():
    y = np.repeat([0, 1, 2, 3, 40], [50, 60, 5, 2, 2])
    with pytest.warns(gj.FitWarning, match="logarithmic series"):
        fit = gj.glm("y ~ 1", {"y": y}, gj.families.hurdle("negative_binomial"))
    assert fit.status == gj.Status.BOUNDARY
    assert_close(fit.predict()[:1], [y.mean()], 1e-7)


def test_an_ordinal_group_with_a_gap_in_its_classes_is_invalid():
    data = {"k": list("aaaaaabbbb"), "y": [0, 1, 2, 0, 1, 2, 0, 2, 0, 2]}
    fits = quietly(gj.glm_by, "y ~ 1", data, "ordinal", by="k")
    assert list(fits.status) == [gj.Status.CONVERGED, gj.Status.INVALID]
    with pytest.raises(gj.InputError, match="empty class"):
        fits["b"]


def test_the_pure_fit_and_its_derivative(float64):
    X, y = np.c_[np.ones(len(ARTICLES)), ARTICLES.ment], 1.0 * ARTICLES.art.to_numpy()
    want = gj.glm("art ~ ment", ARTICLES, ZIP, formulas={"zero": "~ ment"})

    def tilted(t):
        return gj.fit(X, y, ZIP, weights=1 + t * X[:, 1], further={"zero": X})

    got = tilted(0.0)
    assert_close([got.coef, got.se], [want.coef, want.se], 1e-8)
    assert_close(got.loglik, want.loglik, 1e-11)
    slope = (tilted(1e-6).coef - tilted(-1e-6).coef) / 2e-6
    assert_close(jax.grad(lambda t: tilted(t).coef[2])(0.0), slope[2], 1e-6)


def test_the_pure_fit_of_classes_keeps_float32_and_fails_alone():
    X, y = ARTICLES[["ment"]].to_numpy(np.float32), ARTICLES.art.clip(0, 2).to_numpy(np.float32)
    fits = jax.vmap(lambda y: gj.fit(X, y, "ordinal", classes=3))(np.array([y, y + 1]))
    assert (fits.coef.dtype, list(fits.status)) == (np.float32, [0, gj.Status.INVALID])
    assert_close(fits.coef[0], gj.glm(X, y, "ordinal").coef, 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_classes_that_are_wholly_separated(seed):
    X = 3 * np.random.RandomState(seed).uniform(size=(20, 3))
    y = X[:, 0].astype(int)
    fit = quietly(gj.glm, np.c_[np.ones(20), X], y, "multinomial")
    assert fit.status == gj.Status.SEPARATED
    assert_close(fit.predict(), np.eye(3)[y], 1e-8, floor=1)


def test_one_separated_class_leaves_the_fit_of_the_others():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    X = np.c_[np.ones(150), X - X.mean()]
    others = gj.glm(X[y > 0], y[y > 0] - 1, "binomial")
    assert_close(quietly(gj.glm, X, y, "multinomial").deviance, others.deviance, 1e-8)


def test_a_batch_of_classes_may_have_more_coefficients_than_rows():
    rows = pd.DataFrame({"x": [0.0, 1, 2], "y": [0, 1, 2], "group": "a"})
    fits = quietly(gj.glm_by, "y ~ x", rows, "multinomial", by="group")
    assert fits.status["a"] == gj.Status.SEPARATED
    pd.testing.assert_series_equal(
        fits.coef.loc["a"], quietly(gj.glm, "y ~ x", rows, "multinomial").coef, check_names=False
    )
