"""Predictions of separated fits, against linear programs over every separating direction."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import glmjax as gj
from glmjax.api import files
from glmjax.diagnosis import recession
from tests.cases import assert_close, quietly

NAN = np.nan


def limits(X, y, new):
    """Of a complete separation: 0 or 1 if every direction that fits all rows agrees, else NaN."""
    faces = -X * (2 * y - 1)[:, None]

    def least(row):
        found = linprog(row, faces, -np.ones(len(X)), bounds=(None, None))
        return found.fun if found.status == 0 else -np.inf

    return np.array([1 if least(row) > 0 else 0 if least(-row) > 0 else NAN for row in new])


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return gj.load(tmp_path / "fit.json")


@pytest.mark.parametrize(("rows", "width"), [(12, 2), (30, 3), (200, 6), (9, 8)])
def test_a_new_row_is_at_a_limit_only_if_every_direction_agrees(rows, width, tmp_path):
    rng = np.random.default_rng(rows)
    X, new = (np.c_[np.ones(n), rng.normal(size=(n, width - 1))] for n in (rows, 80))
    y = 1.0 * (X[:, 1:].sum(axis=1) > 0)
    new[:40, 1] -= 0.9 * new[:40, 1:].sum(axis=1)
    fit, want = quietly(gj.glm, X, y, "binomial"), limits(X, y, new)
    assert np.isnan(want).any()
    for got in (fit, reloaded(fit, tmp_path)):
        np.testing.assert_array_equal(got.predict(new), want)
        np.testing.assert_array_equal(got.predict(X), y)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e9, 60), (0, 1e-9)])
def test_the_gap_does_not_depend_on_the_units(origin, unit):
    table = {"x": origin + unit * np.array([1, 2, 3, 7, 8, 9]), "y": [0, 0, 0, 1, 1, 1]}
    new = {"x": origin + unit * np.array([-5, 2.5, 3, 3.1, 5, 6.9, 7, 50, NAN])}
    fit = quietly(gj.glm, "y ~ x", table, "binomial")
    np.testing.assert_array_equal(fit.predict(new), [0, 0, 0, NAN, NAN, NAN, 1, 1, NAN])
    assert quietly(fit.predict_interval, new)[3:6].isna().all(axis=None)


def test_levels_that_run_off_in_opposite_ways_leave_their_meeting_open(tmp_path):
    table = {"a": [0, 0, 0, 1, 1, 0], "b": [0, 0, 0, 0, 0, 1], "y": [0, 1, 1, 1, 1, 0]}
    new = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]}
    batch = quietly(gj.glm_many, "~ a + b", table, "binomial", responses=["y"])
    for fit in (quietly(gj.glm, "y ~ a + b", table, "binomial"), reloaded(batch, tmp_path)["y"]):
        np.testing.assert_allclose(fit.predict(new), [2 / 3, 1, 0, NAN])


def test_a_file_read_in_batches_has_the_same_gap(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table, new = (pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"]) for n in (3000, 40))
    table = table[abs(table["a"] - table["b"]) > 0.5].eval("y = 1 * (a > b)")
    table.to_parquet(path := tmp_path / "rows.parquet", row_group_size=500)
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(recession, "_KEPT_CELLS", 100)
    fit = quietly(gj.glm, "y ~ a + b", path, "binomial")
    X, others = (np.c_[np.ones(len(own)), own[["a", "b"]]] for own in (table, new))
    np.testing.assert_array_equal(fit.predict(new), limits(X, table["y"].to_numpy(), others))
    assert len(fit._estimate.solution.faces) < 60


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_gap_leaves_open_only_the_classes_beside_it(family, tmp_path):
    table = {"x": [1, 2, 3, 6, 7, 8, 11, 12, 13], "y": np.repeat([0, 1, 2], 3)}
    fit, new = quietly(gj.glm, "y ~ x", table, family), {"x": [0, 3, 4, 6.5, 10, 20]}
    want = [[1, 0, 0], [1, 0, 0], [NAN, NAN, 0], [0, 1, 0], [0, NAN, NAN], [0, 0, 1]]
    for got in (fit, reloaded(fit, tmp_path)):
        np.testing.assert_allclose(got.predict(new), want, atol=1e-8)
        assert got.predict(new, "class").isna().tolist() == np.isnan(want).any(axis=1).tolist()
    np.testing.assert_allclose(fit.predict(), np.eye(3)[table["y"]], atol=1e-8)


def test_a_gap_in_a_hurdle_leaves_the_counts_known(tmp_path):
    table = {"x": [1, 2, 3, 7, 8, 9], "y": [0, 0, 0, 2, 1, 4]}
    fit = quietly(gj.glm, "y ~ 1", table, gj.families.hurdle(), formulas={"zero": "~ x"})
    for got in (fit, reloaded(fit, tmp_path)):
        new = {"x": [2, 5, 8]}
        np.testing.assert_allclose(got.predict(new), [0, NAN, 7 / 3], atol=1e-8)
        np.testing.assert_allclose(got.predict(new, "zero"), [0, NAN, 1], atol=1e-8)
        assert_close(got.predict(new, "count"), [fit.predict(scale="count")[0]] * 3, 1e-12)
