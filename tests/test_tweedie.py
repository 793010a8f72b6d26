"""The Tweedie family with its power estimated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmjax as gj

rng = np.random.default_rng(3)
X = rng.uniform(-1, 1, 400)
MU = np.exp(0.5 + X)


def claims(power, dispersion):
    count = rng.poisson(MU ** (2 - power) / (dispersion * (2 - power)))
    y = rng.gamma(count * (2 - power) / (power - 1), dispersion * (power - 1) * MU ** (power - 1))
    return pd.DataFrame({"x": X, "y": y})


def loglik(y, mu, dispersion, power):
    """The Poisson mixture of gamma densities, term by term."""
    rate, k = mu ** (2 - power) / (dispersion * (2 - power)), np.arange(1, 80)[:, None]
    shape, scale = k * (2 - power) / (power - 1), dispersion * (power - 1) * mu ** (power - 1)
    terms = stats.poisson.logpmf(k, rate) + stats.gamma.logpdf(y + (y == 0), shape, 0, scale)
    return np.where(y == 0, -rate, special.logsumexp(terms, axis=0)).sum()


@pytest.mark.parametrize(("power", "dispersion"), [(1.15, 1), (1.5, 2), (1.8, 1.5)])
def test_the_power_maximises_the_profile_over_fixed_powers(power, dispersion):
    data = claims(power, dispersion)
    fit, y = gj.glm("y ~ x", data, "tweedie"), data.y.to_numpy()

    def profile(power):
        mu = gj.glm("y ~ x", data, gj.families.tweedie(power)).predict().to_numpy()
        return optimize.minimize_scalar(
            lambda phi: -loglik(y, mu, phi, power), (0.9 * fit.dispersion, fit.dispersion)
        )

    left, best, right = (profile(fit.power + step) for step in (-1e-3, 0, 1e-3))
    assert_allclose([fit.loglik, fit.dispersion], [-best.fun, best.x], 1e-6)
    curvature = (left.fun + right.fun - 2 * best.fun) / 1e-6
    assert abs(right.fun - left.fun) / 2e-3 / curvature < 1e-5
    assert_allclose(fit.power_se, curvature**-0.5, 1e-3)
    assert abs(fit.power - power) < 3 * fit.power_se
    fixed = gj.glm("y ~ x", data, gj.families.tweedie(fit.power))
    assert_allclose(fit.coef[:2], fixed.coef, 1e-7)
    assert (fixed.power, fixed.power_se) == (fit.power, None)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.01


def test_the_power_is_reported_and_saved(tmp_path):
    fit = gj.glm("y ~ x", claims(1.5, 2), gj.families.tweedie())
    assert f"power {fit.power:.5g} (SE" in " ".join(str(fit).split())
    fit.save(tmp_path / "fit.json")
    again = gj.load(tmp_path / "fit.json")
    assert (again.power, again.power_se, again.dispersion) == (
        fit.power,
        fit.power_se,
        fit.dispersion,
    )


def test_amounts_without_zeros_may_reach_the_gamma_family():
    data = pd.DataFrame({"x": X, "y": rng.wald(MU, 3)})
    with pytest.warns(gj.FitWarning, match="the power goes to 2"):
        fit = gj.glm("y ~ x", data, "tweedie")
    assert fit.power == pytest.approx(2, abs=2e-4)
    assert_allclose(fit.coef[:2], gj.glm("y ~ x", data, "gamma", "log").coef, 1e-4)


def test_a_power_above_two_has_a_law():
    data = pd.DataFrame({"x": X, "y": rng.wald(MU, 3)})[:10]
    near, wald = (gj.glm("y ~ x", data, gj.families.tweedie(p)) for p in (3 - 1e-7, 3))
    assert_allclose(near.residuals("quantile"), wald.residuals("quantile"), atol=1e-5)
