"""The law that a log-likelihood and its support give, against SciPy's formulas."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as densities
from numpy.testing import assert_allclose
from scipy import stats

import glmjax as gj
from glmjax.core.law import Known
from glmjax.numerics.compiling import float64

PLACES, SIZES = np.array([-3e6, -1, 0, 0.3, 50]), np.array([1e-3, 0.4, 3, 700, 2e7])
SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


def gamma(shape):
    return lambda y, mu: densities.gamma.logpdf(y, shape, scale=mu / shape)


CASES = {
    "normal": ("real", lambda y, mu: -(((y - mu) / 0.01) ** 2) / 2, stats.norm, (PLACES, 0.01)),
    "off centre": ("real", lambda y, mu: -((y - mu - 900) ** 2) / 2, stats.norm, (PLACES + 900, 1)),
    "laplace": ("real", lambda y, mu: -abs(y - mu) / 1e4, stats.laplace, (PLACES, 1e4)),
    "student": ("real", lambda y, mu: densities.t.logpdf(y - mu, 2.5), stats.t, (2.5, PLACES)),
    "cauchy": ("real", lambda y, mu: -jnp.log1p((y - mu) ** 2), stats.cauchy, (PLACES,)),
    "skewed": ("positive", gamma(0.1), stats.gamma, (0.1, 0, SIZES * 10)),
    "narrow": ("positive", gamma(1e4), stats.gamma, (1e4, 0, SIZES / 1e4)),
    "lognormal": (
        "positive",
        lambda y, mu: -(jnp.log(y / mu) ** 2) / 8,
        *(stats.lognorm, (2, 0, SIZES)),
    ),
    "beta": (
        "unit",
        lambda y, mu: densities.beta.logpdf(y, 8 * mu, 8 * (1 - mu)),
        *(stats.beta, (8 * SHARES, 8 * (1 - SHARES))),
    ),
    "poisson": ("counts", densities.poisson.logpmf, stats.poisson, (SIZES,)),
    "kernel": ("counts", lambda y, mu: y * jnp.log(mu) - mu, stats.poisson, (SIZES,)),
    "negbin": (
        "counts",
        lambda y, mu: densities.nbinom.logpmf(y, 0.3, 0.3 / (0.3 + mu)),
        *(stats.nbinom, (0.3, 0.3 / (0.3 + SIZES))),
    ),
    "binary": ("binary", densities.bernoulli.logpmf, stats.bernoulli, (SHARES,)),
}


def law_of(loglik, support, mu):
    with float64():
        family = gj.Family(loglik, support=support).traced(np.float64)
    return family.law({"response": mu}, np.ones_like(mu))


@pytest.mark.parametrize(("support", "loglik", "formulas", "parameters"), CASES.values(), ids=CASES)
def test_sums_and_integrals_match_the_formulas(support, loglik, formulas, parameters):
    mu = {"real": PLACES, "unit": SHARES, "binary": SHARES}.get(support, SIZES)
    got = law_of(loglik, support, mu)
    want = Known(formulas, parameters, 1 if support in ("counts", "binary") else None)
    if formulas is stats.cauchy:
        assert np.isinf(got.moments()[1]).all()
    else:
        assert_allclose(got.moments(), want.moments(), 1e-6, 1e-9)
    for p in (0.0001, 0.31, 0.975):
        y = want.quantile(p)
        assert_allclose(got.quantile(p), y, 1e-6)
        assert_allclose(got.split(y), want.split(y), 1e-5)
    rng = np.random.default_rng(0)
    below, at, _ = want.split(got.draw(rng, 400))
    assert stats.kstest((below + at * rng.random(at.shape)).ravel(), "uniform").pvalue > 0.001


def test_a_far_tail_keeps_its_digits():
    mu, y = np.array([2.0, 900]), np.array([150.0, 200])
    got = law_of(densities.poisson.logpmf, "counts", mu).split(y)
    assert_allclose(got, Known(stats.poisson, (mu,), 1).split(y), 1e-6)


def test_a_spike_at_zero_and_a_distant_bell_are_both_found():
    def loglik(y, mu):
        return jnp.logaddexp(jnp.where(y == 0, 0, -jnp.inf), densities.poisson.logpmf(y, mu))

    assert_allclose(law_of(loglik, "counts", SIZES).moments()[0], SIZES / 2, 1e-6)


@pytest.mark.parametrize(
    ("support", "loglik"),
    [("positive", lambda y, mu: -3 * (y / mu + jnp.log(mu))), ("counts", gamma(2))],
)
def test_what_is_no_distribution_on_its_support_is_refused(support, loglik):
    with pytest.raises(gj.InputError, match="total probability changes"):
        law_of(loglik, support, SIZES).moments()
