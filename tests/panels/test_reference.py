"""Absorbed effects, GEE and conditional logistic regression against fixest, geepack and clogit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.grouped import factors, panel, subsets
from tests.cases import assert_close, quietly, read, reference, row_options


def fitted(case, *keys):
    """On shuffled rows."""
    rows = read(case["data"]).sample(frac=1, random_state=0)
    rows = rows.astype({"livch": "category"}) if "livch" in rows else rows
    options = row_options(case) | {key: case[key] for key in keys if key in case}
    fit = quietly(gj.glm, case["formula"], rows, case["family"], case["link"], **options)
    want = case["expected"]
    assert fit.terms == tuple(case["terms"])
    assert_close(fit.coef, want["coef"], 1e-6, want["se"])
    return fit, want


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    loaded = gj.load(folder / "fit.json")
    assert str(loaded) == str(fit)
    return loaded


@pytest.mark.parametrize("case", reference("absorbed"))
def test_absorbed(case, tmp_path):
    fit, want = fitted(case, "absorb", "cluster")
    assert_close(fit.se, want["se_cluster"]["adjusted"], 1e-6)
    assert_close(fit.with_cov().se, want["se"], 1e-6)
    assert_close([fit.deviance, fit.dispersion], [want["deviance"], want["dispersion"]], 1e-6)
    assert (fit.nobs, fit.df_resid) == (want["n_used"], want["df_residual"])
    assert list(fit.n_clusters) == want["n_clusters"]
    if len(fit.n_clusters) == 1:
        raw = fit.with_cov("HC0", case["cluster"]).se * np.sqrt(1 - 1 / fit.n_clusters[0])
        assert_close(raw, want["se_cluster"]["HC0"], 1e-6)
    assert_allclose(fit.predict()[want["index"]], want["fitted"], 1e-6)
    for own in (fit, reloaded(fit, tmp_path)):
        assert [*map(len, own.absorbed.values())] == want["n_levels"]
        assert_allclose(own.predict(read(case["data"]))[want["index"]], want["fitted"], 1e-6)


@pytest.mark.parametrize("case", reference("gee", kind="gee"))
def test_gee(case, tmp_path):
    fit, want = fitted(case, "cluster", "correlation", "time")
    assert_close(fit.with_cov("HC0").se * np.sqrt(1 - 1 / want["n_clusters"]), want["se"], 1e-6)
    assert_close(fit.with_cov("model").se, want["se_model"], 1e-6)
    for own in (fit, reloaded(fit, tmp_path)):
        assert_close(own.dispersion, want["dispersion"], 1e-6)
        assert_close(own.correlation, want.get("working_correlation", want.get("alpha", 0)), 1e-6)


@pytest.mark.parametrize("case", reference("conditional"))
def test_conditional(case, tmp_path):
    fit, want = fitted(case, "strata")
    for own in (fit, reloaded(fit, tmp_path)):
        assert_close(own.se, want["se"], 1e-6)
        assert_allclose([own.loglik, -own.null_deviance / 2], [want["loglik"], want["null_loglik"]])
        assert own.nobs == want["n_informative_rows"]


def test_the_routes_for_many_rows_give_the_same(monkeypatch):
    for module, size in ((factors, "_THREADED_ROWS"), (panel, "_MANY"), (subsets, "_SMALL_CELLS")):
        monkeypatch.setattr(module, size, 0)
    for topic, data, key in (
        ("absorbed", "fatalities", "absorb"),
        ("conditional", "toenail", "strata"),
    ):
        fit, want = fitted(reference(topic, data=data)[0].values[0], key)
        assert_close(fit.se, want["se"], 1e-6)
