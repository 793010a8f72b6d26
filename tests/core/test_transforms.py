"""The promises that `gj.fit` makes about jit, vmap, grad, dtypes and compilation."""

import subprocess
import sys
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glmjax as gj
from tests.cases import assert_close, quietly

rng = np.random.default_rng(0)
X = np.column_stack([np.ones(60), rng.normal(size=60), np.arange(60) % 6 == 0])
RISK = 1.0 * (rng.random(60) < jax.nn.sigmoid(2 * X[:, 1]))
COUNTS = 1.0 * rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 1] / 2)))
WEIGHTS, OFFSET = rng.uniform(0.5, 2, 60), rng.normal(0, 0.05, 60)


@pytest.fixture
def compilations():
    names = []

    def listener(event, duration, fun_name="", **_):
        names.extend([fun_name] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield names
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_vmap_matches_single_fits_with_hard_cases_mixed_in(link, float64):
    rare = 1.0 * (np.arange(60) % 5 == 0)
    Y = np.stack([rare, RISK, RISK * (1 - X[:, 2]), 0 * RISK, RISK + 1, RISK * np.nan])
    fits = jax.vmap(lambda y: gj.fit(X, y, "binomial", link))(Y)
    assert fits.status[4:].tolist() == [gj.Status.INVALID] * 2
    assert np.isnan(fits.coef[4:]).all()
    for i in range(4):
        want = quietly(gj.glm, X, Y[i], "binomial", link)
        assert fits.status[i] == want.status
        assert_close([*fits.coef[i], *fits.se[i]], [*want.coef, *want.se], 1e-7, floor=1e-2)
        np.testing.assert_array_equal(np.isinf(fits.coef[i]), np.isinf(want.coef))


@pytest.mark.parametrize(
    ("family", "link", "y", "method", "status"),
    [
        ("poisson", "log", COUNTS, "ml", "CONVERGED"),
        ("binomial", "probit", RISK, "ml", "CONVERGED"),
        ("gamma", "log", COUNTS + 0.5, "ml", "CONVERGED"),
        ("negative_binomial", "log", COUNTS, "ml", "CONVERGED"),
        ("binomial", "log", RISK, "ml", "BOUNDARY"),
        ("binomial", "logit", RISK * (1 - X[:, 2]), "firth", "CONVERGED"),
    ],
)
def test_derivatives_match_finite_differences(family, link, y, method, status, float64):
    steps = np.random.default_rng(1).normal(size=(6, 60))
    inside = 0 if family == "binomial" else y > 0

    def outputs(t):
        options = {"weights": WEIGHTS + t * steps[3], "offset": OFFSET + t * steps[4]}
        fit = gj.fit(
            X + t * steps[:3].T, y + t * steps[5] * inside, family, link, method=method, **options
        )
        errors = fit.se if status == "CONVERGED" else fit.coef
        return jnp.hstack([fit.coef, errors, fit.deviance, fit.loglik]), fit.status

    @jax.jit  # one program, since each takes seconds to compile
    def both_ways(t):
        values, linear, ended = jax.linearize(outputs, t, has_aux=True)
        (reverse,) = jax.vmap(jax.linear_transpose(linear, t))(jnp.eye(len(values)))
        return values, linear(1.0), reverse, ended

    (low, *_), (_, forward, reverse, ended), (high, *_) = map(both_ways, (-1e-5, 0.0, 1e-5))
    assert ended == gj.Status[status]
    assert_close(forward, (high - low) / 2e-5, 1e-5, floor=1e-1)
    assert_close(reverse, forward, 1e-9, floor=1e-3)


def test_two_derivatives_in_a_links_parameter(float64):
    def loglik(shape):
        link = gj.Link(inverse=lambda eta: 1 - (1 + shape * jnp.exp(eta)) ** (-1 / shape))
        return gj.fit(X, RISK, "binomial", link).loglik

    first, second = jax.jit(lambda s: jax.jvp(jax.grad(loglik), (s,), (1.0,)))(0.7)
    low, middle, high = (loglik(jnp.array(0.7 + h)) for h in (-1e-3, 0, 1e-3))
    assert_close([first, second], [(high - low) / 2e-3, (high - 2 * middle + low) / 1e-6], 1e-4)


def test_a_separated_fit_has_no_derivative(float64):
    y = 1.0 * (X[:, 1] > 0)
    assert np.isnan(jax.grad(lambda w: gj.fit(X, y, "binomial", weights=w).deviance)(WEIGHTS)).any()


@pytest.mark.parametrize(
    ("family", "link", "y"),
    [
        ("binomial", "probit", RISK),
        ("binomial", "log", RISK),
        ("negative_binomial", None, COUNTS),
        ("binomial", None, RISK * (1 - X[:, 2])),
    ],
)
def test_float32_stays_float32_and_stops_in_good_time(family, link, y, float64):
    fit = gj.fit(X.astype(np.float32), y.astype(np.float32), family, link)
    want = quietly(gj.glm, X, y, family, link)
    chex.assert_type([fit.coef, fit.se, fit.cov, fit.deviance, fit.loglik], jnp.float32)
    assert (fit.status, fit.iterations < 16) == (want.status, True)
    assert_close([*fit.coef, *fit.se], [*want.coef, *want.se], 1e-3, floor=0.1)


def test_rows_of_zero_weight_may_hold_anything(float64):
    wild, weights = np.where(X[:, 2:] > 0, np.nan, X[:, :2]), 1 - X[:, 2]
    fit = gj.fit(wild, np.where(weights > 0, COUNTS, -np.inf), "quasipoisson", weights=weights)
    want = gj.glm(X[weights > 0, :2], COUNTS[weights > 0], "quasipoisson")
    assert_close([*fit.coef, *fit.se], [*want.coef, *want.se], 1e-8)


@pytest.mark.parametrize(
    "options", [{"weights": -WEIGHTS}, {"weights": 0 * WEIGHTS}, {"offset": OFFSET * np.inf}]
)
def test_bad_values_are_a_status(options):
    assert gj.fit(X, COUNTS, "poisson", **options).status == gj.Status.INVALID


def test_bad_shapes_are_an_error():
    with pytest.raises(gj.InputError, match=r"y has shape \(59,\)"):
        gj.fit(X, COUNTS[1:], "poisson")


@pytest.mark.parametrize("family", ["negative_binomial", "binomial"])
def test_the_core_lowers_for_cuda(family):
    fit = jax.jit(jax.vmap(partial(gj.fit, X, family=family, link="log")))
    assert "stablehlo.while" in fit.trace(RISK[None]).lower(lowering_platforms=("cuda",)).as_text()


def test_equal_functions_and_new_parameters_do_not_compile_again(compilations):
    def fit(power, scale):
        link = gj.Link(inverse=lambda eta: jnp.exp(eta * scale))
        return gj.glm(X, COUNTS, gj.families.tweedie(power), link).coef

    first = fit(1.5, np.array([1.0]))
    compilations.clear()
    assert_close(2 * fit(1.5, np.array([2.0])), first, 1e-9)
    assert not np.allclose(fit(1.2, np.array([1.0])), first)
    assert compilations == []


def test_a_link_follows_a_changed_variable_and_an_old_result_does_not():
    scale = 1.0
    link = gj.Link(inverse=lambda eta: jnp.exp(eta * scale))
    before = gj.glm(X, COUNTS, "poisson", link)
    scale = 1.0 + 1e-7
    after = gj.glm(X, COUNTS, "poisson", link)
    assert_close(after.coef * scale, before.coef, 1e-10)
    assert_close(before.predict(), after.predict(), 1e-10)


def test_using_glmjax_changes_no_setting_and_imports_nothing_heavy():
    script = (
        "import sys, jax; before = dict(jax.config.values); import glmjax as gj;"
        "str(gj.glm('y ~ x', {'x': [1, 2, 3], 'y': [1, 3, 4]}));"
        "assert before.items() <= jax.config.values.items();"
        "assert not {'optax', 'scipy.stats', 'scipy.optimize', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
