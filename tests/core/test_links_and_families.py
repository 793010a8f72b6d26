"""Built-in and custom links and families, against SciPy, textbook formulas and each other."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import glmjax as gj
from glmjax.catalogue import build_model
from glmjax.families.tweedie_density import tweedie_peak
from glmjax.numerics.special import rising_excess
from tests import oracle
from tests.cases import assert_close, quietly, read

ONE_LINERS = {
    "logit": lambda eta: 1 / (1 + jnp.exp(-eta)),
    "probit": jax.scipy.stats.norm.cdf,
    "cloglog": lambda eta: 1 - jnp.exp(-jnp.exp(eta)),
}
BIRTHS = "low ~ age + lwt + C(race) + smoke"


@pytest.mark.parametrize("name", oracle.LINKS)
def test_scores_and_weights_match_the_textbook(name, float64):
    eta = np.array([-3, -0.7, -0.01]) if name == "log" else np.array([0.02, 0.3, 0.5])
    eta, y = eta + name.startswith("inverse"), np.array([0, 0.25, 1])
    model = build_model("binomial", name, "ml", np.float64)
    rows = jax.jit(lambda: model.terms(eta, y, True))()
    np.testing.assert_allclose(rows[1:], oracle.row_scores("binomial", name, eta, y), rtol=1e-11)
    np.testing.assert_allclose(model.link.forward(model.link.inverse(eta)), eta, rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ONE_LINERS)
@pytest.mark.parametrize("custom", [False, True])
def test_a_well_fitted_row_stays_finite_far_out(name, dtype, custom):
    with jax.enable_x64(dtype == np.float64):
        link = gj.Link(inverse=ONE_LINERS[name]) if custom else name
        model, eta = (
            build_model("binomial", link, "ml", dtype),
            np.linspace(-40, 40, 801, dtype=dtype),
        )
        rows = jax.jit(lambda fisher: model.terms(eta, (eta > 0).astype(dtype), fisher))
        for values in (*rows(False), *rows(True)):
            assert np.isfinite(values).all()
            assert abs(values[abs(eta) > 30]).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("probit", gj.Link(inverse=ONE_LINERS["probit"])),
        ("cloglog", gj.Link(forward=lambda mu: jnp.log(-jnp.log1p(-mu)))),
        ("logit", gj.Link(inverse=lambda eta: jnp.exp(eta) / (1 + jnp.exp(eta)))),
        ("log", gj.Link(inverse=jnp.exp)),
        ("identity", gj.Link(forward=lambda mu: mu)),
    ],
)
@pytest.mark.parametrize(
    ("formula", "data"),
    [
        (BIRTHS, "birthwt"),
        ("HG ~ NV + PI + EH", "endometrial"),
        ("y ~ .", "data/logbin-boundary.csv"),
    ],
)
def test_a_one_line_link_reproduces_the_built_in(name, link, formula, data):
    got, want = (
        quietly(gj.glm, formula, read(data), "binomial", chosen) for chosen in (link, name)
    )
    assert (got.status, got.boundary_rows) == (want.status, want.boundary_rows)
    assert_close(got.coef, want.coef, 1e-7, floor=want.se.fillna(1))
    assert_close(got.se, want.se, 1e-7)
    assert_close(got.predict(read(data)), want.predict(), 1e-7, floor=1e-3)


@pytest.mark.parametrize(
    ("family", "name", "link", "sign"),
    [
        ("poisson", "sqrt", gj.Link(inverse=lambda eta: eta**2), 1),
        ("poisson", "sqrt", gj.links.power(0.5), 1),
        ("gamma", "inverse", gj.Link(inverse=lambda eta: -1 / eta), -1),
        ("gamma", "inverse", gj.Link(forward=lambda mu: 1 / mu), 1),
    ],
)
def test_a_link_with_two_branches_keeps_to_the_right_one(family, name, link, sign):
    got, want = (
        gj.glm("breaks ~ wool + tension", read("warpbreaks"), family, k) for k in (link, name)
    )
    assert_close(sign * got.coef, want.coef, 1e-8)
    assert_close(got.se, want.se, 1e-8)


def test_a_custom_family_uses_the_observed_information():
    family = gj.Family(loglik=lambda y, mu: jax.scipy.stats.poisson.logpmf(y, mu), link="sqrt")
    got = gj.glm("art ~ ment + kid5", read("biochemists"), family)
    want = gj.glm(
        "art ~ ment + kid5", read("biochemists"), "poisson", "sqrt", information="observed"
    )
    assert_close([*got.coef, *got.se], [*want.coef, *want.se], 1e-8)
    assert_close(*([f.loglik, f.deviance, f.null_deviance] for f in (got, want)), 1e-9)


def test_a_custom_family_need_not_be_concave():
    family = gj.Family(lambda y, mu: jax.scipy.stats.t.logpdf(y - mu, df=2))
    data = read("swiss")
    fit = gj.glm("Fertility ~ Education", data, family)
    residuals = data.Fertility - fit.predict()
    np.testing.assert_allclose(
        residuals / (2 + residuals**2) @ np.c_[np.ones(47), data.Education], 0, atol=1e-9
    )


def test_a_function_that_jax_cannot_trace_is_explained():
    with pytest.raises(gj.InputError, match=r"jax\.numpy in place of numpy"):
        gj.glm(BIRTHS, read("birthwt"), "binomial", gj.Link(inverse=special.expit))


@settings(max_examples=50)
@given(st.integers(0, 300), st.floats(-30, 6))
def test_rising_excess_is_a_sum_of_logs(y, log_alpha):
    alpha = np.exp(log_alpha)
    with jax.enable_x64(True):
        got = jax.jit(rising_excess)(float(y), alpha)
    want = np.log1p(np.arange(y) * alpha).sum() - y * np.log1p((y + 8) * alpha) + y
    assert got == pytest.approx(want, rel=1e-12, abs=1e-11)


def test_theta_survives_huge_counts():
    x = np.arange(30) / 30
    shape = np.exp(0.6 * np.sin(60 * x) + x)
    fits = [
        gj.glm("y ~ x", {"x": x, "y": np.round(size * shape)}, "negative_binomial")
        for size in (1e9, 1e14)
    ]
    single = gj.fit(np.c_[np.ones(30), x], np.round(1e6 * shape), "negative_binomial")
    assert fits[1].theta == pytest.approx(fits[0].theta, rel=1e-7)
    assert single.theta == pytest.approx(fits[0].theta, rel=1e-3)


def test_the_higher_of_two_maxima_in_theta_is_found():
    tight = {"y": [500, 510, 490, 505, 495, 0, 0, 0, 1, 12], "g": [0] * 5 + [1] * 5}
    fit = quietly(gj.glm, "y ~ g", tight, "negative_binomial")
    assert fit.loglik >= gj.glm("y ~ g", tight, "poisson").loglik - 1e-9
    loose = {
        "y": [1, 0, 1, 0, 1, 219, 0, 1, 0, 0, 1, 237],
        "g": [0] * 6 + [1] * 6,
        "e": [1, 1, 1, 1, 1, 100] * 2,
    }
    batch = gj.glm_many("~ g", loose, "negative_binomial", responses=["y"], exposure="e")
    assert [batch.theta["y"], batch["y"].theta] == pytest.approx([1.835] * 2, abs=1e-3)  # as MASS


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95, 2.1, 2.5, 4])
@pytest.mark.parametrize("dispersion", [1e-5, 0.3, 3])
def test_the_tweedie_density_has_the_right_moments(power, dispersion, float64):
    family, model = gj.families.tweedie(power), build_model("gaussian", "log", "ml", float)
    log_y = np.linspace(-0.05, 0.05, 2001) if dispersion < 1e-3 else np.linspace(-130, 7, 13701)
    y, unit = np.exp(log_y), model.link.mean(jnp.zeros(1))
    peak = jax.jit(tweedie_peak)(y, power, dispersion)
    density = np.nan_to_num(np.exp(peak - family.deviance(y, unit) / (2 * dispersion)))
    mean, square = (integrate.trapezoid(density * y ** (k + 1), log_y) for k in (1, 2))
    assert (mean, square - 1) == pytest.approx((1, dispersion), rel=1e-6)


@pytest.mark.parametrize(("power", "name"), [(2, "gamma"), (3, "inverse_gaussian")])
def test_tweedie_likelihood_meets_its_special_cases(power, name):
    got, want = (
        gj.glm("Volume ~ Girth", read("trees"), f, "log")
        for f in (gj.families.tweedie(power), name)
    )
    assert got.loglik == pytest.approx(want.loglik, rel=1e-10)


def test_tweedie_likelihood_is_the_compound_poisson_sum():
    data = read("creditcard")
    fit = gj.glm("expenditure ~ income", data, gj.families.tweedie(1.5))
    y, mu, dispersion = (
        data.expenditure.to_numpy(),
        fit.predict().to_numpy(),
        fit.deviance / fit.nobs,
    )
    rate, claims = 2 * np.sqrt(mu) / dispersion, np.arange(1, 200)[:, None]
    terms = stats.poisson.logpmf(claims, rate) + stats.gamma.logpdf(y, claims, scale=mu / rate)
    assert fit.loglik == pytest.approx(
        np.where(y > 0, special.logsumexp(terms, 0), -rate).sum(), rel=1e-11
    )


def test_a_link_that_overflows_far_out_is_still_inverted(float64):
    link = gj.Link(lambda eta: (eta + (eta**2 + 4) ** 0.5) / 2)
    mu = np.array([1e-3, 0.7, 50])
    np.testing.assert_allclose(link.forward(mu, (0, np.inf)), mu - 1 / mu, 1e-9)
