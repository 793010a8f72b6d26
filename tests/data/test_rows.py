"""Which rows are used, and that everything stays aligned with them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from glmjax.data import from_arrays, from_formula
from glmjax.errors import InputError


def test_options_and_clusters_stay_aligned_after_drops(table):
    data = from_formula(
        "y ~ x",
        table(
            y=[None, 1, 2, 3, 4, 5, 6, 7],
            x=[None, None, 2, 3, 4, 5, 6, 7],
            w=[1, 1, 2, 0, 4, 5, 6, 7],
            firm=["z", "z", "a", "q", None, "b", "a", "b"],
            unused=[None] * 7 + [1],
        ),
        context={},
        weights="w",
        offset=np.arange(8),
        cluster=["firm", [9, 9, 5, 9, 9, 5, 6, 6]],
    )
    for values in (data.y, data.X[:, 1], data.weights, data.offset, data.positions, data.index):
        assert list(values) == [2, 5, 6, 7]
    assert_array_equal(data.clusters, [[0, 1, 0, 1], [0, 0, 1, 1]])
    assert data.dropped == {"missing y": 1, "missing x": 1, "missing firm": 1, "zero weight": 1}
    assert data.n_input == 8
    assert list(data.frame) == ["y", "x", "w", "firm"]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from([np.nan, 0.0, 1.0, 2.0, 3.0])] * 4), max_size=12))
def test_formulas_and_arrays_keep_the_rows_that_pandas_would(rows):
    frame = pd.DataFrame([*rows, (1.0,) * 4], columns=list("yxwn")).rename(index="row{}".format)
    expected = frame.dropna().query("w > 0 and n > 0")
    for data in (
        from_formula("y ~ 0 + x", frame, context={}, freq_weights="w", trials="n"),
        from_arrays(frame[["x", "n"]], frame.y, freq_weights=frame.w, trials="n"),
    ):
        assert_array_equal(np.c_[data.y, data.X, data.freq_weights, data.trials], expected)
        assert data.index.equals(expected.index)
        assert sum(data.dropped.values()) == len(frame) - len(expected)


@pytest.mark.parametrize("option", ["weights", "freq_weights", "trials"])
@pytest.mark.parametrize("wild", [np.inf, -1.0, 0.0])
def test_weightless_rows_may_hold_anything(option, wild):
    x, y = np.array([1, wild, np.e**2]), [0, np.inf, 1]
    options = {option: [2, 0, 2], "exposure": [1, wild, 1]}
    data = from_formula("y ~ center(log(x))", {"y": y, "x": x}, context={}, **options)
    assert_allclose(data.X[:, 1], [-1, 1])
    assert_array_equal(from_arrays(x, y, **options).X, [[1], [np.e**2]])


def test_a_weightless_row_gives_a_level_and_no_mean():
    columns = {"x": [None, 0, 2, 10], "g": list("zabc"), "w": [1, 1, 1, 0]}
    data = from_formula("~ center(x) + g", columns, context={}, weights="w")
    assert data.X.tolist() == [[1, -1, 0, 0], [1, 1, 1, 0]]


@pytest.mark.parametrize(
    "cluster",
    [
        [list("aabb"), [1, 2, 1, 2]],
        np.array([[7, 1], [7, 2], [8, 1], [8, 2]]),
        pd.DataFrame({"u": list("aabb"), "v": [1, 2, 1, 2]}),
        {"u": list("aabb"), "v": [1, 2, 1, 2]},
    ],
)
def test_ways_to_give_two_clusters(cluster):
    data = from_arrays(np.ones(4), np.ones(4), cluster=cluster)
    assert_array_equal(data.clusters, [[0, 0, 1, 1], [0, 1, 0, 1]])


def test_a_series_in_another_order_is_refused():
    frame = pd.DataFrame({"y": [1.0, 2, 3], "x": [3.0, 1, 2]}, index=list("abc"))
    turned = frame.x[::-1]
    for attempt in (
        lambda: from_formula("y ~ x", frame, context={}, weights=turned),
        lambda: from_formula("y ~ z", frame, context={"z": turned}),
        lambda: from_formula("y ~ x", {"y": frame.y, "x": turned}, context={}),
        lambda: from_arrays(frame, turned),
        lambda: from_arrays(np.ones(3), frame.y, cluster=turned),
    ):
        with pytest.raises(InputError, match=r"index .* row 'c' in place of 'a'.*reindex"):
            attempt()


@pytest.mark.parametrize("kind", [dict, lambda columns: pd.DataFrame(columns, copy=False)])
def test_later_changes_by_the_caller_do_not_reach_the_dataset(kind):
    columns = {name: np.array([1.0, 2, 3]) for name in "yxzwo"}
    formula = "y ~ x + log(z) + offset(o)"
    first = from_formula(formula, kind(columns), context={}, weights="w")
    second = from_arrays(np.ones(3), columns["y"], weights=columns["w"], offset=columns["o"])
    for values in columns.values():
        values[:] = -1
    for data in (first, second):
        assert_array_equal([data.y, data.weights, data.offset], [[1, 2, 3]] * 3)
    assert_array_equal(first.frame.T, [[1, 2, 3]] * 5)


@pytest.mark.parametrize("rows", [np.array([1, 2]), np.array([False, True, True])])
def test_take(rows):
    frame = pd.DataFrame({"y": [np.nan, 1, 2, 3], "g": list("aabc")}, index=list("pqrs"))
    data = from_formula("y ~ g", frame, context={}, weights="y", cluster="g")
    part = data.take(rows)
    assert part.encoder is data.encoder
    assert_array_equal([part.y, part.weights, part.positions, part.frame.y], [[2, 3]] * 4)
    assert_array_equal(part.X, data.X[1:])
    assert (list(part.index), part.clusters[0].tolist()) == (["r", "s"], [0, 1])
