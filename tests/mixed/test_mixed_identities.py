"""Mixed fits against dense algebra, plain integrals, and the same model written another way."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmjax as gj

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")

TERMS = ["(1 | g)", "(x | g)", "(x || g)", "(f | a)", "(x | a/g)", "(1 | a/g) + (x | h)"]


def effects_of(fit, table):
    """The dense design of the random effects, and their covariance."""
    columns = pd.get_dummies(table["f"], "f[T", ".").add_suffix("]").assign(Intercept=1, x=table.x)
    designs, blocks = [], []
    for name, own in fit.random.items():
        levels = pd.get_dummies(table.groupby(name.split(":")).ngroup()).to_numpy(float)
        Z = columns[own.sd.index].to_numpy(float)
        designs.append((levels[:, :, None] * Z[:, None]).reshape(len(Z), -1))
        blocks += [own.cov] * levels.shape[1]
    return np.hstack(designs), scipy.linalg.block_diag(*blocks)


@settings(max_examples=25)
@given(st.sampled_from(TERMS), st.integers(0, 999), st.booleans())
def test_a_linear_fit_is_generalised_least_squares_at_a_maximum(table, terms, seed, reml):
    rows = table.sample(120, random_state=seed)
    fit = gj.glm(f"y ~ x + {terms}", rows, weights="w", reml=reml)
    (Z, G), X, y = effects_of(fit, rows), np.c_[np.ones(120), rows.x], rows.y.to_numpy()

    def dense(scale=1.0, noise=1.0):
        inverse = np.linalg.inv(scale * Z @ G @ Z.T + np.diag(noise * fit.dispersion / rows.w))
        cov = np.linalg.inv(X.T @ inverse @ X)
        gaps = y - X @ (coef := cov @ X.T @ inverse @ y)
        volume = np.linalg.slogdet(inverse / (2 * np.pi))[1]
        volume += reml * np.linalg.slogdet(2 * np.pi * cov)[1]
        return (volume - gaps @ inverse @ gaps) / 2, coef, cov, inverse @ gaps, inverse

    loglik, coef, cov, pull, inverse = dense()
    assert_allclose(fit.loglik, loglik, 1e-8)
    assert_allclose(np.c_[fit.coef, fit.cov], np.c_[coef, cov], 1e-4, 1e-6)
    assert all(dense(k)[0] < loglik + 1e-8 and dense(1, k)[0] < loglik for k in (0.99, 1.01))
    modes, sd = np.hstack([[np.ravel(r.modes), np.ravel(r.modes_sd)] for r in fit.random.values()])
    assert_allclose(modes, G @ Z.T @ pull, atol=1e-5)
    assert_allclose(sd**2, np.diag(G - G @ Z.T @ inverse @ Z @ G), atol=1e-6)


def test_quadrature_is_the_integral(table):
    fit = gj.glm("count ~ x + (1 | g)", table, "poisson")
    nodes = np.linspace(-8, 8, 2001)
    means = np.exp(
        fit.predict(scale="link", random="zero").to_numpy()[:, None]
        + nodes * fit.random["g"].sd.item()
    )
    rows = scipy.stats.poisson.pmf(table[["count"]], means)
    groups = rows.reshape(24, 10, -1).prod(axis=1) @ scipy.stats.norm.pdf(nodes) * 16 / 2000
    assert_allclose(fit.loglik, np.log(groups).sum(), 1e-7)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_frequency_weight_repeats_a_row_in_any_order(table, response, family):
    formula = f"{response} ~ x + (x | g) + (1 | h)"
    weighted = gj.glm(formula, table, family, freq_weights="w")
    repeated = gj.glm(formula, table.loc[table.index.repeat(table.w)][::-1], family)
    assert_allclose(weighted.tidy()[["estimate", "se"]], repeated.tidy()[["estimate", "se"]], 1e-4)
    assert_allclose(weighted.loglik, repeated.loglik, 1e-8)


def test_units_change_only_the_constant_of_the_restricted_likelihood(table):
    fit = gj.glm("y ~ x + (x | g)", table)
    moved = gj.glm("y ~ x + (x | g)", table.assign(x=1e6 * table.x + 1e11))
    assert_allclose(moved.predict(), fit.predict(), atol=1e-5)
    assert_allclose(moved.loglik, fit.loglik - np.log(1e6), 1e-8)
    small = gj.glm("y ~ x + (1 | g)", table)
    by_ml = 2 * (fit.update(reml=False).loglik - small.update(reml=False).loglik)
    assert_allclose(gj.compare(small, moved).statistic, by_ml, 1e-6)
    assert_allclose(gj.compare(small, fit).statistic, 2 * (fit.loglik - small.loglik))


def test_a_grouping_is_known_by_its_rows_and_not_its_name(table):
    small, large = gj.glm("y ~ x + (1 | g)", table), gj.glm("y ~ x + (1 | a/g)", table)
    assert gj.compare(small, large).df == 1
    with pytest.raises(gj.InputError, match="not nested"):
        gj.compare(small, gj.glm("y ~ x + f + (1 | g)", table.assign(g=table.h)))


def test_profile_limits_do_not_depend_on_the_origin(table):
    near, far = (gj.glm("y ~ x + (1 | g)", table.assign(y=table.y + k)) for k in (0, 1e9))
    assert_allclose(far.variance_components(), near.variance_components(), 1e-3)


@pytest.mark.parametrize("terms", ["x", "x + I(2 * x)", "I(x + 1e5)"])
def test_the_population_has_the_lognormal_mean(table, terms):
    fit = gj.glm(f"count ~ {terms} + (1 | g)", table, "poisson")
    means = fit.predict(random="zero") * np.exp(fit.random["g"].sd.item() ** 2 / 2)
    assert_allclose(fit.predict(table.assign(g=99)), means, 1e-7)
    assert_allclose(fit.slope("x")["estimate"], fit.coef.iloc[1] * means.mean(), 1e-6)


@pytest.mark.parametrize("family", ["negative_binomial", "zero_inflated"])
def test_effects_that_explain_all_the_spread_leave_the_poisson_fit(table, family, tmp_path):
    counts = np.round(np.exp(np.sin(table.g) * 1.5 + 0.3 * table.x))
    rows, new = table.assign(count=counts), table[:3].assign(g=[0, 0, 99])
    family = gj.families.zero_inflated("negative_binomial") if "zero" in family else family
    fit, poisson = (gj.glm("count ~ x + (1 | g)", rows, own) for own in (family, "poisson"))
    assert fit.status == gj.Status.BOUNDARY
    fit.save(tmp_path / "fit.json")
    for own in fit, gj.load(tmp_path / "fit.json"):
        assert_allclose(own.predict_interval(new), poisson.predict_interval(new), 1e-3)
        assert_allclose(*(f.predict_interval(new[2:], "prediction") for f in (own, poisson)), 1e-3)


def test_one_level_keeps_its_excess_zeros_however_the_factor_is_coded(table):
    counts = np.ceil(np.exp(np.sin(table.g) * 1.5 + 0.3 * table.x))
    rows = table.assign(count=counts * ((table.f != "b") | (table.w > 1)))
    mixed, apart = (
        gj.glm("count ~ x + (1 | g)", rows, gj.families.zero_inflated(), formulas={"zero": zero})
        for zero in ("~ f", "~ 0 + f")
    )
    assert np.isfinite(apart.coef[2:]).tolist() == [False, True, False]
    assert_allclose(mixed.se[:2], apart.se[:2], 1e-4)
    assert_allclose(mixed.predict_interval(rows[:9]), apart.predict_interval(rows[:9]), 1e-4)


def test_a_saved_model_predicts_for_known_new_and_missing_groups(table, tmp_path):
    dated = table.assign(g=pd.Timestamp("2020") + pd.to_timedelta(table.g, "D"))
    fit = gj.glm("count ~ x + (x | a/g)", dated, "poisson")
    fit.save(tmp_path / "fit.json")
    new = dated[:4].assign(a=[0, 99, 1, None])
    found = gj.load(tmp_path / "fit.json").predict_interval(new)
    assert_allclose(found, fit.predict_interval(new))
    want = fit.predict()[0], fit.predict(random="average")[1], np.nan
    assert_allclose(found["estimate"][[0, 1, 3]], want)


def test_pooling_and_tables_take_the_mean_of_the_variances(table):
    fits = [gj.glm("y ~ x + (1 | g)", table.assign(y=k * table.y)) for k in (1, 7)]
    sd, pooled = 5 * fits[0].random["g"].sd.item(), gj.pool(fits)
    assert f"{sd:.3f}" in str(pooled)
    cells = gj.table(pooled, labels={"g": "Clinic"}).to_frame().iloc[:, 0]
    assert cells[["Clinic: sd(Intercept)", "Levels of Clinic"]].tolist() == [f"{sd:.2f}", "24"]
