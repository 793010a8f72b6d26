"""Identities of fits with smooths, in every route to them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.api import files
from glmjax.grouped import hierarchical
from glmjax.inference.smooths import weighted_tail
from glmjax.marginal.likelihood import likelihood
from glmjax.marginal.modes import at_mode
from tests.cases import quietly, read
from tests.smooths.conftest import simulated

MGCV = json.loads(Path(__file__).with_name("reference.json").read_text("utf-8"))
ZEROS = {"family": gj.families.zero_inflated(), "formulas": {"zero": "~ s(z, k=5)"}}


@pytest.mark.parametrize("name", MGCV)
def test_other_bases_and_the_tests_are_mgcvs(name):
    case = MGCV[name]
    rows = read(case["data"])
    fit = gj.glm(case["formula"], rows, case["family"], knots=case["knots"])
    band = fit.predict_interval(rows.iloc[[0, 19, 49]], scale="link")
    assert_allclose(band[["estimate", "se"]], np.c_[case["link"], case["se"]], 1e-5)
    assert_allclose(fit.smooths["edf"], case["edf"], 1e-5)
    assert_allclose(fit.smooths["p_value"], case["p_value"], 1e-3, 2e-6)  # as Davies's method has
    if case["aic"] != "NA":  # whose correction in mgcv depends on the order of the columns
        assert fit.aic == pytest.approx(case["aic"], abs=1.2)


@pytest.mark.parametrize("df", [3, 40, np.inf])
@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_equal_weights_give_the_usual_tails(count, df):
    for p in (0.99, 0.5, 0.01, 1e-12):
        point = scipy.special.chdtri(count, p)
        want = p if df == np.inf else scipy.special.fdtrc(count, df, point / count)
        assert weighted_tail(2 * point, np.full(count, 2.0), df) == pytest.approx(want, 1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("size ~ te(x, z, k=4)", {"family": "gamma", "link": "log"}),
        ("count ~ s(x, k=5) + (1 + w | site)", {"family": "poisson"}),
        ("some ~ s(x, k=5)", ZEROS),
    ],
)
def test_the_gradient_is_that_of_the_likelihood(rows, monkeypatch, formula, options):
    seen, search = [], hierarchical.search
    monkeypatch.setattr(hierarchical, "search", lambda *own: seen.append(own) or search(*own))
    quietly(gj.glm, formula, rows, **options)
    h, x, _ = seen[0]

    def at(x):
        return likelihood(h, at_mode(h, x, np.zeros(h.effects.size if h.effects else 0), 1e-20))

    steps = 1e-5 * np.diag(h.units(x))[h.free]
    slopes = [(at(x + step).value - at(x - step).value) / (2 * step.sum()) for step in steps]
    assert_allclose(at(x).gradient[h.free], slopes, 1e-5, 1e-6)


def test_a_straight_smooth_is_the_plain_term(rows):
    fit, plain = (gj.glm(f"y ~ w + s(x) + {term}", rows) for term in ("s(z)", "z"))
    far = rows.assign(z=10 * rows.z - 5)
    assert fit.smooths.loc["s(z)", "edf"] == 1
    assert_allclose(fit.predict_interval(far), plain.predict_interval(far), 1e-6)
    assert_allclose(fit.smooths.loc["s(z)", "p_value"], plain.p_value["z"], 1e-5)
    assert_allclose([fit.aic, fit.se["w"]], [plain.aic, plain.se["w"]], 1e-7)


@pytest.mark.parametrize("basis", ["tp", "cr", "ps"])
def test_it_goes_straight_on_and_has_no_units(rows, basis):
    fit = gj.glm(formula := f"y ~ s(x, bs='{basis}')", rows)
    beyond = fit.predict({"x": [1.1, 2.1, 3.1]})
    assert_allclose(np.diff(beyond), fit.smooth("x", [1.5] * 2, derivative=True)["estimate"], 1e-7)
    moved = gj.glm(formula, rows.assign(x=1e9 + 1e6 * rows.x, y=1e-8 * rows.y))
    assert_allclose(1e8 * moved.predict(), fit.predict(), atol=1e-5)


def test_levels_as_a_smooth_are_a_random_intercept(rows):
    for family, response in [("gaussian", "y"), ("poisson", "count")]:
        terms = ("s(site, bs='re')", "(1 | site)")
        a, b = (gj.glm(f"{response} ~ w + s(x) + {own}", rows, family) for own in terms)
        assert_allclose(a.predict(), b.predict(), 1e-5, 1e-6)
        assert_allclose(a.smooths["edf"].iloc[0], b.smooths["edf"], 1e-5)
        assert_allclose(a.se, b.se, 1e-4)


def test_frequencies_repeat_rows(rows):
    counts = np.arange(len(rows)) % 3
    a = gj.glm(formula := "y ~ g + te(x, z)", rows, freq_weights=counts)
    b = gj.glm(formula, rows.loc[rows.index.repeat(counts)])
    assert_allclose(np.r_[a.coef, a.se, a.edf, a.aic], np.r_[b.coef, b.se, b.edf, b.aic], 1e-6)


def test_two_classes_are_a_binomial_model(rows):
    families = ("binomial", "multinomial", "ordinal")
    a, *others = (gj.glm("yes ~ w + s(x)", rows, family) for family in families)
    for other in others:  # an ordinal model's threshold is not integrated out
        assert_allclose(other.smooths["edf"], a.smooths["edf"], 0.01)
        assert_allclose(other.coef.filter(regex="w$"), a.coef["w"], 0.01)


def test_separation_and_aliasing_are_diagnosed(rows):
    table = rows.assign(none=(rows["count"] == 0) & (rows.w < -1), twin=2 * rows.w)
    with pytest.warns(gj.FitWarning):
        fit = gj.glm(
            "count ~ w + twin + none + s(x, knots=[0, .2, .5, .8, 1], bs='cr')", table, "poisson"
        )
    rest = gj.glm(
        "count ~ w + s(x, knots=[0, .2, .5, .8, 1], bs='cr')", table[~table.none], "poisson"
    )
    assert (fit.aliased, list(fit.infinite.values())) == (["twin"], [-1])
    assert_allclose([fit.coef["w"], fit.se["w"]], [rest.coef["w"], rest.se["w"]], 1e-5)
    assert_allclose(fit.smooths["edf"], rest.smooths["edf"], 1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ g + s(x, k=20) + s(z, by=w)", {}), ("count ~ s(x, by=g, k=15)", {"family": "poisson"})],
)
def test_many_rows_give_one_fit_by_every_route(monkeypatch, formula, options):
    table = simulated(12_000).set_axis(np.arange(12_000)[::-1] * 2)
    table.loc[10, "x"], options = np.nan, options | {"weights": 1 + np.arange(12_000) % 3}
    quick = gj.glm(formula, table, **options)
    with monkeypatch.context() as patch:
        patch.setattr(hierarchical, "is_doubtful", lambda h: True)
        patch.setattr(hierarchical, "RUN", len(table))
        patient = gj.glm(formula, table, **options)
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 2**17)
    monkeypatch.setattr("glmjax.data.sources.BATCH_ROWS", 5000)
    streamed = gj.glm(formula, table, **options)
    table["x"] = 0.0
    assert quick.iterations < 3 < patient.iterations
    assert len(streamed._estimate.stream.fold(lambda batch: [0], list.__add__)) == 3
    for fit in (quick, streamed):
        assert_allclose(
            fit.smooths[["edf", "statistic"]], patient.smooths[["edf", "statistic"]], 1e-4
        )
        assert_allclose(fit.se, patient.se, 1e-4)
        pd.testing.assert_series_equal(
            fit.residuals(), patient.residuals(), atol=1e-3, check_index_type=False
        )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_bands_cover(family):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        x = rng.random(1000)
        eta = 1.5 * np.sin(2 * np.pi * x) + 0.5
        draws = rng.normal(eta), 1 * (rng.logistic(size=1000) < eta), rng.poisson(np.exp(eta))
        y = draws[["gaussian", "binomial", "poisson"].index(family)]
        fit = gj.glm("y ~ s(x, bs='cr')", {"x": x, "y": y}, family)
        band = fit.predict_interval(scale="link")
        covered.append((band["lower"] < eta) & (eta < band["upper"]))
    assert 0.93 < np.mean(covered) < 0.985  # of which 0.015 is the simulation's error


def test_a_variable_or_function_called_s_is_the_callers(rows):
    def s(x):
        return x**2

    table = rows.assign(s=rows.z, te=rows.w)
    fit = gj.glm("y ~ s + log(s) + te + s(x)", table)
    assert fit.terms == ("Intercept", "s", "log(s)", "te", "s(x)")
    assert fit.smooths.empty


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ s(grade)", {}, "only 3 distinct values.*Set k=3"),
        ("y ~ s(yes)", {}, "Use it as a plain term"),
        ("y ~ s(g)", {}, "needs numbers"),
        ("y ~ s(x, 5)", {}, "need their names"),
        ("y ~ s(x, df=5)", {}, "no setting `df`"),
        ("y ~ s(x, k=2.5)", {}, "whole number"),
        ("y ~ s(x, bs='ad')", {}, '"tp", "cr"'),
        ("y ~ s(x, z, bs='cr')", {}, "Use `te`"),
        ("y ~ te(x, z, k=[4, 4, 4])", {}, "each of its 2"),
        ("y ~ s(log(w))", {}, "row"),
        ("y ~ s(x):g", {}, "by=g"),
        ("y ~ I(2 * s(x))", {}, "whole term"),
        ("y ~ (s(x) | site)", {}, "random slope"),
        ("y ~ s(x, z, bs='re')", {}, "needs a factor"),
        ("y ~ s(C(x), C(site), bs='re')", {}, r"\(1 \| g\)"),
        ("y ~ s(x)", {"knots": {"z": [0, 1]}}, "no smooth uses"),
        ("y ~ s(x)", {"knots": [0, 1]}, "by variable"),
        ("y ~ s(x, bs='cc')", {"knots": {"x": [0, 0.5]}}, "must enclose"),
        ("y ~ s(x, bs='cr', k=4)", {"knots": {"x": [0, 0.5, 1]}}, "k=4 and 3 knots"),
        ("y ~ s(x)", {"reml": False}, "by REML"),
        ("y ~ s(x)", {"penalty": gj.Penalty(1)}, "smooths takes no `penalty`"),
        ("y ~ s(x)", {"absorb": "site"}, "take no `absorb`"),
        ("y ~ s(x)", {"cluster": "site", "cov": "HC2"}, "CR2"),
    ],
)
def test_bad_input_is_explained(rows, formula, options, words):
    with pytest.raises(gj.InputError, match=words):
        gj.glm(formula, rows, **options)


def test_a_path_refuses_smooths(rows):
    with pytest.raises(gj.InputError, match="no smooths"):
        gj.glm_path("y ~ w + s(x)", rows)


def test_a_smooth_may_explain_every_excess_zero(rows):
    table = rows.assign(count=np.random.default_rng(0).poisson(np.exp(2 * np.sin(6 * rows.x))))
    with pytest.warns(gj.FitWarning, match="Boundary"):
        fit = gj.glm("count ~ s(x)", table, ZEROS["family"])
    assert fit.infinite == {"zero:Intercept": -1}
    assert_allclose(fit.predict(), gj.glm("count ~ s(x)", table, "poisson").predict(), 1e-4)


def test_a_model_may_be_one_smooth(rows):
    fit = gj.glm("y ~ 0 + s(x, bs='cc')", rows)
    assert fit.tidy().empty
    assert "s(x)" in str(fit)
