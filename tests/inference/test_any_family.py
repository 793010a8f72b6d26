"""Residuals, influence, sandwiches and model checks, for families of every kind."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as densities
from numpy.testing import assert_allclose
from scipy import stats

import glmjax as gj
from glmjax.refusals import Refusal, Refused
from tests.cases import quietly, read

ARTICLES = read("biochemists")[::3].assign(
    some=lambda d: 1 * (d.art > 0), grade=lambda d: d.art.clip(0, 2), lab=lambda d: d.index % 20
)
POISSON = gj.Family(lambda y, mu: y * jnp.log(mu) - mu, "log", support="counts")
BERNOULLI = gj.Family(densities.bernoulli.logpmf, "logit", support="binary")
NORMAL = gj.Family(densities.norm.logpdf, support="real", parameters={"sigma": "log"})
ZIP, HURDLE = gj.families.zero_inflated(), gj.families.hurdle()
KINDS = ("response", "working", "pearson", "deviance", "standardized", "standardized_pearson")


def fitted(response, family, data=ARTICLES, **options):
    return gj.glm(f"{response} ~ fem + ment", data, family, **options)


def assert_same_errors(got, want):
    for cov in ("HC0", "HC1", "HC2", "HC3"):
        assert_allclose(got.with_cov(cov).se[:3], want.with_cov(cov).se, 1e-6)


@pytest.mark.parametrize(
    ("response", "family", "name"), [("art", POISSON, "poisson"), ("some", BERNOULLI, "binomial")]
)
def test_a_log_likelihood_and_its_support_give_the_built_in_family(response, family, name):
    got, want = (fitted(response, own, freq_weights=1 + ARTICLES.kid5) for own in (family, name))
    for kind in (*KINDS, "quantile"):
        assert_allclose(got.residuals(kind), want.residuals(kind), 1e-6, 1e-7)
    assert_allclose(got.influence(), want.influence(), 1e-6)
    assert_allclose(got.pearson_chi2, want.pearson_chi2, 1e-7)
    assert_same_errors(got, want)
    assert_allclose(got.simulate(30).mean(axis=None), want.simulate(30).mean(axis=None), 0.04)
    band = got.predict_interval(kind="prediction")
    law = stats.poisson if name == "poisson" else stats.bernoulli
    assert_allclose(band[["lower", "upper"]].T, law.interval(0.95, band["estimate"]))


def test_further_parameters_reach_the_law_and_the_file(tmp_path):
    fit, plain = fitted("phd", NORMAL), fitted("phd", "gaussian")
    z = plain.residuals("response") / fit.predict(scale="sigma")
    for kind in ("pearson", "quantile", "deviance"):
        assert_allclose(fit.residuals(kind), z, 1e-6, 1e-6)
    assert_allclose(fit.vif(), plain.vif(), 1e-7)
    fit.save(path := tmp_path / "fit.json")
    band = gj.load(path, family=NORMAL).predict_interval(ARTICLES[:5], "prediction")
    want = stats.norm.interval(0.95, band["estimate"], np.exp(fit.coef["sigma:Intercept"]))
    assert_allclose(band[["lower", "upper"]].T, want, 1e-7)
    with pytest.raises(gj.InputError, match="support='real'"):
        gj.load(path, family=gj.Family(densities.norm.logpdf, parameters={"sigma": "log"}))


def test_the_support_checks_the_response_and_shows_separation():
    with pytest.raises(gj.InputError, match="must be a whole number"):
        fitted("phd", POISSON)
    with pytest.raises(gj.InputError, match="support is 'count'"):
        gj.Family(densities.poisson.logpmf, support="count")
    data = ARTICLES.assign(art=ARTICLES.art.where(ARTICLES.fem == "Men", 0))
    got, want = (quietly(fitted, "art", own, data) for own in (POISSON, "poisson"))
    assert got.infinite == want.infinite != {}
    for kind in ("pearson", "quantile"):
        assert_allclose(got.residuals(kind), want.residuals(kind), 1e-6, 1e-7)


def test_a_batch_checks_each_response_against_the_support():
    responses = np.c_[ARTICLES.art, ARTICLES.art.replace(1, 1.5)]
    fits = quietly(gj.glm_many, "~ ment", ARTICLES, POISSON, responses=responses)
    assert list(fits.status) == [gj.Status.CONVERGED, gj.Status.INVALID]


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_have_the_binomial_diagnostics(family):
    got, want = fitted("some", family), fitted("some", "binomial")
    assert_allclose(
        abs(got.influence()), abs(want.influence()), 0.02 if family == "ordinal" else 1e-6
    )
    assert_allclose(got.influence()["leverage"], want.influence()["leverage"], 1e-6)
    assert_allclose(got.pearson_chi2, want.pearson_chi2, 1e-7)
    assert_allclose(abs(got.residuals("deviance")), abs(want.residuals()), 1e-6)
    assert_allclose(np.ravel(got.residuals("working")), want.residuals("working"), 1e-6)
    assert_allclose(got.vif(), want.vif(), 1e-6)
    for cov in ("HC2", "HC3"):
        assert_allclose(*(np.sort(own.with_cov(cov).se) for own in (got, want)), 1e-6)


def test_a_hurdles_zeros_have_the_logistic_sandwich():
    got = fitted("art", HURDLE, formulas={"zero": "~ fem + ment"})
    for cov in ("HC0", "HC2", "HC3"):
        assert_allclose(got.with_cov(cov).se[3:], fitted("some", "binomial", cov=cov).se, 1e-6)


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("grade", "multinomial", {}),
        ("grade", "ordinal", {}),
        ("art", ZIP, {"formulas": {"zero": "~ kid5"}}),
        ("I(phd / 5)", "beta", {}),
    ],
)
def test_influence_is_one_step_toward_the_fit_without_the_row(response, family, options):
    fit = fitted(response, family, **options)
    table = fit.influence()
    assert_allclose(table["leverage"].sum(), len(fit.coef), 1e-7)
    row = table["cooks_distance"].nlargest(20).index[-1]
    move = fitted(response, family, ARTICLES.drop(row), **options).coef - fit.coef
    distance = move @ np.linalg.solve(fit.cov, move) / len(move)
    assert_allclose(table["cooks_distance"][row], distance, 0.2)  # one step is not the whole way
    total = np.trace(np.linalg.solve(fit.cov, fit.with_cov("HC3").cov))
    assert_allclose(table["cooks_distance"].sum() * len(fit.coef), total, 1e-7)
    for kind in KINDS:
        assert np.isfinite(fit.residuals(kind)).all(axis=None)
    if fit.classes:
        assert_allclose((fit.residuals("deviance") ** 2).sum(), fit.deviance, 1e-9)


def test_zero_inflated_residuals_follow_their_definitions():
    fit, y = fitted("art", ZIP), ARTICLES.art
    mu, zero = fit.predict(scale="count"), fit.predict(scale="zero")
    variance = (1 - zero) * mu * (1 + zero * mu)
    assert_allclose(fit.residuals("pearson"), (y - (1 - zero) * mu) / np.sqrt(variance), 1e-8)
    own = np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, mu))
    assert_allclose(fit.residuals("deviance") ** 2, 2 * (stats.poisson.logpmf(y, y) - own), 1e-8)


def test_overdispersion_of_any_counts():
    got, want = (fitted("art", own).overdispersion() for own in (POISSON, "poisson"))
    assert_allclose([got.df, got.statistic], [want.df, want.statistic], 1e-6)
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 300)

    def p_value(mu):
        y = rng.poisson(mu) * (rng.random(300) < 0.7)
        return gj.glm(np.c_[np.ones(300), x], y, ZIP).overdispersion().p_value

    assert stats.kstest([p_value(np.exp(1 + x)) for _ in range(40)], "uniform").pvalue > 0.01
    assert p_value(np.exp(1 + x) * rng.gamma(2, 0.5, 300)) < 0.001


@pytest.mark.parametrize(
    ("refusal", "response", "family", "ask"),
    [
        (Refusal.QUASI_LAW, "art", "quasipoisson", lambda fit: fit.simulate()),
        (Refusal.UNORDERED_QUANTILE, "grade", "multinomial", lambda fit: fit.residuals()),
        (Refusal.ONE_TRIAL, "grade", "ordinal", lambda fit: fit.overdispersion()),
        (Refusal.FREE_DISPERSION, "phd", NORMAL, lambda fit: fit.overdispersion()),
        (Refusal.NO_SUPPORT, "phd", gj.Family(densities.cauchy.logpdf), lambda fit: fit.simulate()),
        (
            *(Refusal.INFINITE_VARIANCE, "phd", gj.Family(densities.cauchy.logpdf, support="real")),
            lambda fit: fit.pearson_chi2,
        ),
    ],
)
def test_what_has_no_meaning_is_refused(refusal, response, family, ask):
    with pytest.raises(Refused) as caught:
        ask(fitted(response, family))
    assert caught.value.refusal is refusal


def test_a_penalised_fit_has_no_leverage_to_standardize_by():
    with pytest.raises(Refused, match="penalised"):
        fitted("art", "poisson", penalty=gj.Penalty(0.01)).residuals("standardized")


def test_a_sparse_design_gives_the_dense_numbers():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=16_000), "g": rng.integers(0, 70, 16_000)})
    data["y"] = rng.poisson(np.exp(1 + data.x / 3)) * (rng.random(16_000) < 0.7)
    dummies = pd.get_dummies(data.g, prefix="g", drop_first=True, dtype=float)
    got, want = (
        gj.glm(f"y ~ x + {terms}", data.join(dummies), ZIP, formulas={"zero": "~ x"}, cov="HC3")
        for terms in ("C(g)", "+".join(dummies))
    )
    assert got._estimate.block.design.compact
    assert_allclose(got.se, want.se, 1e-6)
    assert_allclose(got.influence(), want.influence(), 1e-5, 1e-9)


@pytest.mark.parametrize("family", ["negative_binomial", POISSON, ZIP])
def test_batches_give_the_numbers_of_rows_in_memory(family, tmp_path, monkeypatch):
    data = ARTICLES.reset_index(drop=True)
    data.loc[7, "ment"] = np.nan
    data.to_parquet(path := tmp_path / "articles.parquet", row_group_size=100)
    monkeypatch.setattr("glmjax.api.files.IN_MEMORY_CELLS", 0)
    monkeypatch.setattr("glmjax.data.sources.BATCH_ROWS", 100)
    got, want = fitted("art", family, path), fitted("art", family, data)
    for ask in (
        *(lambda fit, kind=kind: fit.residuals(kind) for kind in (*KINDS, "quantile")),
        lambda fit: fit.influence(),
        lambda fit: fit.simulate(3, seed=4),
        lambda fit: fit.with_cov("HC3").se,
        lambda fit: [fit.pearson_chi2, fit.theta or fit.overdispersion().statistic],
        lambda fit: fit.with_cov(cluster="lab").tidy()[["se", "p_value"]],
        lambda fit: fit.with_cov(cluster=["lab", data.kid5.to_numpy()]).se,
    ):
        pd.testing.assert_frame_equal(*(pd.DataFrame(ask(own)) for own in (got, want)), rtol=1e-6)
