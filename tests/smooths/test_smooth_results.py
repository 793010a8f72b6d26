"""What a fit with smooths shows, draws and saves, alone and in batches."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import glmjax as gj
from glmjax import plots
from glmjax.cli.app import app

FORMULA = "y ~ s(x) + g + s(z) + w"
TERMS = ["Intercept", "g[T.b]", "g[T.c]", "w"]


@pytest.fixture(scope="module")
def fit(rows):
    return gj.glm(FORMULA, rows)


def test_tables_show_the_parametric_terms(fit):
    tables = fit.coef, fit.p_value, fit.cov, fit.conf_int(), fit.tidy(), fit.bootstrap(3).se
    assert all(list(own.index) == TERMS for own in (*tables, gj.pool([fit, fit]).tidy()))
    assert "[1]" not in f"{fit}{fit.interpret()}{gj.table({'Smooth': fit})}"
    assert "Adjusted for s(x) and s(z)." in str(gj.table({"Smooth": fit}))
    assert "s(z): a straight line" in fit.interpret()
    tests = fit.anova()["p_value"]
    assert_allclose(tests[["w", "s(x)", "s(z)"]], [fit.p_value["w"], *fit.smooths["p_value"]])
    assert_allclose(fit.hypothesis([0, 0, 0, 1]).p_value, fit.p_value["w"])
    assert_allclose(fit.delta(lambda b: b[-1])["se"], fit.se["w"])
    assert_allclose(fit.influence()["leverage"].sum(), fit.edf)


def test_the_terms_add_up_and_effects_follow_them(fit, rows):
    parts = [fit.smooth(name, rows)["estimate"] for name in ("s(x)", "s(z)")]
    assert_allclose(fit.model_matrix()[TERMS] @ fit.coef + sum(parts), fit.predict(), atol=1e-10)
    assert_allclose(np.mean(parts, axis=1), 0, atol=1e-12)
    slopes = fit.smooth("x", rows.x, derivative=True)["estimate"]
    ahead, behind = (fit.predict(rows.assign(x=rows.x + step)) for step in (1e-4, -1e-4))
    assert_allclose(slopes, (ahead - behind) / 2e-4, atol=1e-5)
    assert_allclose(fit.slope("x")["estimate"], slopes.mean(), 1e-7)
    ends = fit.smooth("x", [0.2, 0.7])["estimate"]
    assert_allclose(fit.contrast("x", 0.2, 0.7)["estimate"], ends[1] - ends[0])


def test_a_simultaneous_band_holds_whole_curves(fit):
    band, narrow = (
        fit.smooth("s(x)", derivative=True, simultaneous=True),
        fit.smooth("s(x)", derivative=True),
    )
    assert ((band["upper"] - band["estimate"]) / band["se"]).between(2.6, 3.3).all()
    assert (band["lower"] < narrow["lower"]).all()
    line = (fit.smooth("s(z)", derivative=True, simultaneous=flag) for flag in (True, False))
    assert_allclose(*(own["upper"] for own in line), 0.01)  # one slope, however many points


def test_a_small_basis_is_noticed(rows):
    wavy = rows.assign(y=rows.y + 2 * np.sin(25 * rows.x))
    small, large = (gj.glm(f"y ~ s(x, k={k}) + s(z)", wavy).check_k() for k in (5, 30))
    assert small.loc["s(x)", "p_value"] < 1e-6
    assert min(small.loc["s(z)", "p_value"], large["p_value"].min()) > 0.05
    assert "Nearly all of the basis is in use in s(x)" in str(gj.glm("y ~ s(x, k=4)", rows))


def test_a_sandwich_keeps_the_allowance_for_bias(fit):
    robust = fit.with_cov("HC1")
    assert_allclose(robust.smooth("x")["se"], fit.smooth("x")["se"], 0.3)
    assert robust.with_cov(cluster="site").se["Intercept"] > 1.5 * fit.se["Intercept"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g + s(x, by=g, bs='cc') + s(z, w) + s(site, bs='re')", {"knots": {"x": [0, 1]}}),
        ("count ~ ti(x, z) + s(x) + (1 | site)", {"family": "poisson"}),
        ("some ~ s(x)", {"family": gj.families.zero_inflated(), "formulas": {"zero": "~ s(z)"}}),
    ],
)
def test_a_saved_model_is_the_same(rows, tmp_path, formula, options):
    (fit := gj.glm(formula, rows, **options)).save(path := tmp_path / "model.json")
    loaded, name = gj.load(path), fit.smooths.index[0]
    assert str(loaded) == str(fit)
    assert_allclose(loaded.predict_interval(rows[:5]), fit.predict_interval(rows[:5]), 1e-9)
    assert_allclose(loaded.smooth(name), fit.smooth(name), 1e-9, 1e-12)


def test_plots(rows):
    plt.switch_backend("Agg")
    fit = gj.glm("y ~ g + s(x, by=g) + te(z, w)", rows)
    lines = plots.smooth(fit, "s(x)").lines
    assert_allclose(lines[-1].get_ydata(), fit.smooth("s(x):g[c]")["estimate"])
    assert len(lines) == 4
    assert plots.smooth(fit, "te(z, w)", derivative="w").get_ylabel() == "w"
    with pytest.raises(gj.InputError, match="does not name one smooth"):
        plots.smooth(fit)
    plt.close("all")


def test_batches_are_the_single_fits(rows, tmp_path):
    formula, counts = "~ g + s(x, bs='cc')", rows[["count", "some", "grade"]]
    options = {"family": "poisson", "knots": {"x": [0, 1]}}
    fits = gj.glm_many(formula, rows, responses=counts, **options)
    for name in counts:
        one = gj.glm(name + formula, rows, **options)
        assert_allclose(fits.smooths.loc[name], one.smooths, 1e-5)
        assert_allclose(fits.tidy().loc[name].iloc[:, :6], one.tidy().iloc[:, :6], 1e-5)
        assert_allclose(fits.test("g").loc[name, "p_value"], one.anova().loc["g", "p_value"], 1e-5)
    assert list(fits.test("s(x)")) == ["edf", "df", "statistic", "p_value", "fdr"]
    fits.save(path := tmp_path / "batch.json")
    pd.testing.assert_frame_equal(gj.load(path).smooths, fits.smooths)
    assert "s(x)" in str(gj.load(path))

    groups = gj.glm_by("y ~ s(x)", rows, by="g")
    assert_allclose(groups.smooths.loc["b"], groups["b"].smooths)
    scan = gj.glm_scan("y ~ s(x)", rows, candidates=rows[["w", "z"]])
    assert_allclose(scan.se.loc["z", "candidate"], gj.glm("y ~ z + s(x)", rows).se["z"], 1e-6)


def test_the_command(fit, rows, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout

    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    model, picture = tmp_path / "model.json", tmp_path / "fit.png"
    text = run("fit", data, FORMULA, "--format", "json", "--save", model, "--plot", picture)
    assert_allclose([own["edf"] for own in json.loads(text)["smooths"]], fit.smooths["edf"], 1e-6)
    assert picture.stat().st_size
    assert len(run("predict", model, data).splitlines()) == 1 + len(rows)
    assert "s(x):g[b]" in run("fit", data, "y ~ g + s(x, by=g) + s(site, bs='re')")
