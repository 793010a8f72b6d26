"""One diagnosis, and the best maximum, whatever the family, the design and the source of rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import glmjax as gj
from glmjax.api import files
from glmjax.data import sources
from glmjax.data.formula import coded
from tests.cases import assert_close, quietly, read

HURDLE, ZINB = gj.families.hurdle("poisson"), gj.families.zero_inflated("negative_binomial")


def around_a_gap(gap, centre):
    x = np.r_[np.linspace(-1, -0.1, 10), -gap / 2, gap / 2, np.linspace(0.1, 1, 10)]
    counts = np.r_[np.zeros(11), np.resize([1, 3, 2], 11)]
    return pd.DataFrame({"x": centre + x, "y": 1 * (counts > 0), "counts": counts})


@pytest.mark.parametrize("centre", [0, 0.3])
@pytest.mark.parametrize(
    ("gap", "status"), [(2e-5, "SEPARATED"), (2e-7, "SEPARATED"), (-2e-7, "CONVERGED")]
)
def test_a_narrow_gap_or_overlap_is_told_alike(gap, status, centre, tmp_path, monkeypatch):
    rows = around_a_gap(gap, centre)
    rows.to_parquet(tmp_path / "rows.parquet")
    fits = [quietly(gj.glm, "y ~ x", rows, name) for name in ("binomial", "multinomial", "ordinal")]
    fits.append(quietly(gj.glm, "counts ~ 1", rows, HURDLE, formulas={"zero": "~ x"}))
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 10)
    fits.append(quietly(gj.glm, "y ~ x", tmp_path, "binomial"))
    assert [fit.status.name for fit in fits] == [status] * len(fits)
    slopes = [fit.coef.filter(like="x").iloc[0] for fit in fits]
    assert_close(slopes, [slopes[0]] * len(fits), 1e-6)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from(["binomial", "poisson", "multinomial"]))
def test_coded_and_dense_designs_have_one_diagnosis(seed, family):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"g": rng.choice(list("abcdef"), 30), "x": rng.integers(-2, 3, 30)})
    rows["y"] = rng.permutation(np.r_[0, 1, 2, rng.poisson(0.5, 27)]).clip(
        0, 1 + (family != "binomial")
    )
    want = quietly(gj.glm, "y ~ g + x", rows, family)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coded, "is_worth_splitting", lambda *_: True)
        got = quietly(gj.glm, "y ~ g + x", rows, family)
    assert (got.status, got.infinite, got.undetermined) == (
        want.status,
        want.infinite,
        want.undetermined,
    )
    assert got.separated_rows == want.separated_rows
    assert_close(got.loglik, want.loglik, 1e-8, floor=1)


def test_the_separated_levels_among_many_of_a_binary_response():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.arange(2400) % 120, "x": rng.normal(size=2400)})
    rows["y"] = np.select([rows.g % 40 == 0, rows.g == 7], [0, 1], rng.random(2400) < 0.5)
    fit = quietly(gj.glm, "y ~ C(g) + x", rows, "binomial")
    rest = rows[(rows.g % 40 != 0) & (rows.g != 7)]
    assert fit.separated_rows == rows.index.difference(rest.index).tolist()
    assert_close(fit.coef["x"], gj.glm("y ~ C(g) + x", rest, "binomial").coef["x"], 1e-9)


def test_a_zero_inflated_fit_finds_its_best_finite_maximum(float64):
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, 120))
    y = rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(0.5 + 0.5 * x)))
    y = y * (rng.random(120) > 1 / (1 + np.exp(1.5 - 0.8 * z)))
    fit = gj.glm("y ~ x", {"x": x, "y": y, "z": z}, ZINB, formulas={"zero": "~ z"})
    pure = gj.fit(np.c_[x**0, x], y, ZINB, further={"zero": np.c_[z**0, z]})
    assert fit.status == gj.Status.CONVERGED
    assert fit.loglik > -182.84  # the nearest maximum has -183.92
    assert_close(pure.coef, fit.coef, 1e-6)


def test_a_heavy_tailed_family_leaves_a_local_maximum():
    import jax

    y = np.r_[np.linspace(-0.5, 0.5, 6), np.linspace(19.5, 20.5, 4), 60]
    fit = gj.glm("y ~ 1", {"y": y}, gj.Family(lambda y, mu: jax.scipy.stats.cauchy.logpdf(y - mu)))
    best = optimize.minimize_scalar(
        lambda mu: -stats.cauchy.logpdf(y - mu).sum(), (-1, 0, 1), tol=1e-12
    )
    assert_close(fit.coef, [best.x], 1e-6)


def test_a_constant_formula_for_theta_is_the_same_model():
    papers = read("biochemists")
    plain, spelt = (
        gj.glm("art ~ ment + kid5", papers, "negative_binomial", formulas=formulas)
        for formulas in (None, {"theta": "~ 1"})
    )
    assert str(spelt) == str(plain)


@pytest.mark.parametrize("options", [{"penalty": gj.Penalty(0.01)}, {"method": "firth"}])
def test_a_good_start_saves_sweeps(options):
    model = "low ~ age + lwt + smoke", read("birthwt"), "binomial"
    cold = gj.glm(*model, **options)
    warm = gj.glm(*model, **options, start=cold.coef)
    assert_close(warm.coef, cold.coef, 1e-6, floor=0.01)
    assert warm.iterations < cold.iterations


def test_a_coded_level_whose_positive_counts_are_all_one_is_separated(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": list("abcdef") * 10, "x": rng.normal(size=60)})
    rows["y"] = np.minimum(rng.poisson(2, 60), np.where(rows.g == "f", 1, np.inf))
    monkeypatch.setattr(coded, "is_worth_splitting", lambda *_: True)
    fit = quietly(gj.glm, "y ~ g + x", rows, gj.families.hurdle())
    assert (fit.status, fit.infinite) == (gj.Status.SEPARATED, {"g[T.f]": -1})
    far = {"g": ["a"], "x": [-1e4 / fit.coef["x"]]}  # every positive count is a 1 there too
    assert_close(fit.predict(far), (rows.y > 0).mean(), 1e-9)
