import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax.fitting import chunks as batch
from glmjax.numerics import threads as runtime
from glmjax.numerics.sizes import sizes
from tests.cases import assert_close, quietly, read

METHODS = ("percentile", "basic", "studentized", "bca")
TABLE = {"smoker": [0, 0, 1, 1], "cancer": [0, 1, 0, 1], "n": [650, 100, 190, 60]}


@pytest.fixture(scope="module")
def births():
    return gj.glm("low ~ lwt + smoke", read("birthwt"), "binomial")


def test_agrees_with_rs_boot(births):
    want = json.loads(Path(__file__).with_name("boot.json").read_text())
    boot = births.bootstrap(40_000)
    assert_close(boot.se, want["se"], 0.02)
    for method in METHODS:  # a limit's Monte Carlo error is 0.02 standard errors
        assert (
            abs(boot.conf_int(method=method) - np.array(want[method])).div(boot.se, axis=0) < 0.08
        ).all(axis=None)


def test_intervals_cover_at_their_level():
    rng, covered = np.random.default_rng(0), []
    for seed in range(200):
        x = rng.normal(size=150)
        y = rng.poisson(
            np.exp(1 + 0.3 * x) * rng.gamma(4, 1 / 4, 150)
        )  # the model's variance is wrong
        boot = gj.glm(np.c_[np.ones(150), x], y, "poisson").bootstrap(199, seed)
        limits = [boot.conf_int(0.9, method).iloc[1] for method in METHODS]
        covered.append([lower < 0.3 < upper for lower, upper in limits])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.06)


@pytest.mark.parametrize(
    ("name", "formula", "link", "rare"),
    [
        ("birthwt", "low ~ lwt + I(ht * (race == 3))", "logit", "SEPARATED"),
        ("data/logbin-start.csv", "y ~ age + arm", "log", "BOUNDARY"),
    ],
)
def test_each_replicate_is_the_fit_to_its_rows(name, formula, link, rare):
    data = read(name)
    boot = gj.glm(formula, data, "binomial", link).bootstrap(40, seed=3)
    assert gj.Status[rare] in set(boot.status)
    for i in range(40):
        counts = boot._resamples.scheme.draw(i)[1]
        want = quietly(gj.glm, formula, data, "binomial", link, freq_weights=counts)
        assert boot.status[i] == want.status
        assert_close(boot.replicates.loc[i], want.coef, 1e-7, floor=want.se.fillna(1))


def test_a_seed_fixes_the_replicates_whatever_the_chunks_and_threads(births, monkeypatch):
    want = births.bootstrap(100, seed=7).replicates
    pd.testing.assert_frame_equal(births.bootstrap(100, seed=7).replicates, want, check_exact=True)
    assert not np.allclose(births.bootstrap(100, seed=8).replicates, want)
    monkeypatch.setattr(batch, "sizes", lambda: sizes()._replace(chunk_cells=2000))
    monkeypatch.setattr(batch, "in_parallel", map)
    assert runtime.in_parallel is not map
    np.testing.assert_allclose(births.bootstrap(60, seed=7).replicates, want[:60], rtol=1e-12)


@pytest.mark.parametrize("kind", ["rows", "bayesian", "parametric"])
def test_frequency_weights_resample_individuals(kind):
    fit = gj.glm("cancer ~ smoker", TABLE, "binomial", "log", freq_weights="n")
    boot = fit.bootstrap(2000, kind=kind)
    assert_close(boot.se, fit.se, 0.07)
    assert_close(boot.conf_int(method="bca"), fit.conf_int(method="profile"), 0.3, floor=0.1)


def test_with_trials_rows_are_resampled_unless_individuals_are_asked_for():
    few = gj.glm(
        "cancer ~ smoker", {"smoker": [0, 1], "cancer": [100, 60]}, "binomial", trials=[750, 250]
    )
    with pytest.raises(gj.InputError, match='kind="individuals"'):
        few.bootstrap(100)
    assert_close(few.bootstrap(2000, kind="individuals").se, few.se, 0.07)
    rng = np.random.default_rng(0)
    fit = gj.glm("y ~ 1", {"y": rng.binomial(100, rng.beta(3, 3, 80))}, "binomial", trials=100)
    assert_close(fit.bootstrap(2000).se, fit.with_cov("HC0").se, 0.07)


def test_a_clustered_fit_resamples_its_clusters():
    data = read("epil")
    fit = gj.glm("np.log(y + 1) ~ trt", data, cluster="subject")
    boot = fit.bootstrap(2000)
    assert_close(boot.se, fit.se, 0.07)
    assert "59 clusters" in str(boot)
    named = gj.glm("np.log(y + 1) ~ trt", data).bootstrap(2000, cluster="subject")
    pd.testing.assert_frame_equal(named.replicates, boot.replicates)
    assert_close(fit.bootstrap(2000, strata="trt").se, fit.se, 0.07)


def test_strata_keep_their_sizes():
    fit = gj.glm("low ~ 1", read("birthwt"), "binomial")
    assert fit.bootstrap(50, strata="low").se.iloc[0] < 1e-12


def test_a_statistic_is_any_jax_function(births):
    plain, ratio = (
        births.bootstrap(999),
        births.bootstrap(999, statistic=lambda b: {"odds": jnp.exp(b[2])}),
    )
    for method in ("percentile", "bca"):
        assert_close(
            ratio.conf_int(method=method).loc["odds"],
            np.exp(plain.conf_int(method=method).loc["smoke"]),
            0.02,
        )
    assert ratio.conf_int(method="studentized").lower["odds"] < ratio.estimate["odds"]
    with pytest.raises(gj.InputError, match="JAX function"):
        births.bootstrap(10, statistic=lambda b: np.exp(b))


def test_separated_replicates_are_infinite_and_too_many_failures_leave_no_interval():
    data = {"y": [*[0, 1] * 20, 0, *[1] * 11, 0, 1], "g": list("a" * 40 + "b" * 12 + "cc")}
    boot = gj.glm("y ~ g", data, "binomial").bootstrap(400)
    with pytest.warns(gj.FitWarning, match="more than one tail"):
        limits, text = boot.conf_int(), str(boot)
    assert (np.isfinite(limits.lower["g[T.b]"]), limits.upper["g[T.b]"]) == (True, np.inf)
    assert limits.loc["g[T.c]"].isna().all()
    assert np.isfinite(boot.se).all()
    assert all(words in text for words in ("separated", "Infinite", "finite ones"))
