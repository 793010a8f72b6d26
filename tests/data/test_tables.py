"""One table gives one answer, however it is ordered, labelled, typed and stored."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.api import files
from glmjax.data import queries, sources

N = 240
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.integers(-64, 64, N) / 32,
        "a": rng.integers(0, 2, N),
        "b": rng.integers(0, 2, N),
        "k": rng.integers(0, 30, N),
        "n": rng.integers(0, 4, N),
        "dose": rng.choice([0.5, 1, 2], N),
        "site": rng.choice(["east", "north", "west"], N),
        "clinic": rng.integers(0, 12, N),
        "seen": pd.Timestamp("2026-01-05", tz="Asia/Tokyo")
        + pd.to_timedelta(rng.integers(0, 48, N), "h"),
    }
)
DATA["y"] = rng.poisson(np.exp(DATA.x / 2))
DATA.loc[[3, 50], "x"] = np.nan
FORMULA = "y ~ ns(x, 2) + I(a + b) + C(abs(k - 15) > 5) + dose + site + I(seen.dt.hour**7 / 1e9)"
TYPES = {
    "x": ["float64", "float32", "Float64"],
    "a": ["int64", "bool", "boolean", "uint8"],
    "b": ["bool", "int8"],
    "k": ["int64", "uint8", "int8", "UInt16", "float32"],
    "n": ["int64", "uint8", "float32"],
    "y": ["int64", "uint8", "float32"],
    "site": ["object", "string", "category"],
    "clinic": ["int64", "uint8", "category", "str"],
}


def one_file(data, folder):
    data.to_parquet(folder / "data.parquet")
    return folder / "data.parquet"


def a_file_for_each_site(data, folder):
    for i, (_, part) in enumerate(data.groupby("site", sort=False, observed=True)):
        part.astype({"site": str}).astype({"site": "category"}).to_parquet(folder / f"{i}.parquet")
    return folder


def partitioned_by_pandas(data, folder):
    data.to_parquet(folder, partition_cols=["dose", "a"])
    return folder


def partitioned_by_polars(data, folder):
    pl.from_pandas(data).write_parquet(folder, partition_by=["dose", "a"])
    return folder


def shuffling(data, folder=None):
    """As a join or a group_by may, it gives its rows in a new order each time."""
    rng = np.random.default_rng(1)
    return (
        pl.from_pandas(data)
        .lazy()
        .map_batches(
            lambda rows: rows[rng.permutation(len(rows))],
            projection_pushdown=False,
            slice_pushdown=False,
        )
    )


STORES = {
    "pandas": lambda data, _: data,
    "dict": lambda data, _: dict(data.items()),
    "arrow": lambda data, _: pa.Table.from_pandas(data),
    "pandas-arrow": lambda data, _: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda data, _: pl.from_pandas(data),
    "polars-arrow": lambda data, _: pl.from_pandas(data).to_arrow(),
    "lazy": shuffling,
    "file": one_file,
    "files": a_file_for_each_site,
    "partitioned-by-pandas": partitioned_by_pandas,
    "partitioned-by-polars": partitioned_by_polars,
}


def results(data):
    fit = gj.glm(FORMULA, data, "poisson", freq_weights="n")
    many = gj.glm_many("~ x + site", data, "poisson", responses=["y", "k"])
    numbers = [
        *(fit.coef, [fit.deviance, fit.nobs], fit.predict(DATA[5:10])),
        fit.with_cov("HC0", cluster="clinic").se,
        np.sort(fit.predict(DATA if isinstance(data, Path) else data).dropna()),
        many.coef.to_numpy().ravel(),
    ]
    return fit.terms, np.concatenate(numbers)


@pytest.fixture(scope="module")
def expected():
    return results(DATA)


@pytest.mark.parametrize("store", STORES)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    index=st.sampled_from(["kept", "reset", "text", "repeated"]),
    types=st.fixed_dictionaries({name: st.sampled_from(own) for name, own in TYPES.items()}),
)
def test_no_order_index_library_file_or_type_changes_a_result(expected, store, seed, index, types):
    data = DATA.sample(frac=1, random_state=seed).astype(types)
    labels = {"reset": range(N), "text": [f"r{i}" for i in data.index], "repeated": data.index // 7}
    with tempfile.TemporaryDirectory() as folder:
        stored = STORES[store](data.set_axis(labels.get(index, data.index)), Path(folder))
        terms, numbers = results(stored)
    assert terms == expected[0]
    assert_allclose(numbers, expected[1], rtol=1e-7)


@pytest.mark.parametrize("store", ["files", "partitioned-by-polars", "lazy"])
def test_batches_agree_too(expected, store, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(queries, "WHOLE_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_ROWS", 50)
    fit = gj.glm(FORMULA, STORES[store](DATA[::-1], tmp_path), "poisson", freq_weights="n")
    assert fit.terms == expected[0]
    assert_allclose(fit.coef, expected[1][: len(fit.terms)], rtol=1e-7)


def test_a_query_runs_once():
    run = mock.Mock(side_effect=lambda rows: rows)
    lazy = pl.from_pandas(DATA).lazy().map_batches(run, projection_pushdown=False)
    gj.glm("y ~ x", lazy, "poisson").with_cov("HC0", cluster="clinic")
    assert run.call_count == 1


def test_a_query_too_large_to_keep_is_matched_to_its_first_reading(expected, monkeypatch):
    monkeypatch.setattr(queries, "WHOLE_CELLS", 0)
    assert_allclose(results(shuffling(DATA))[1], expected[1], rtol=1e-7)


@pytest.mark.parametrize("cells", [0, 10**9])
def test_a_large_query_whose_rows_change_is_refused(monkeypatch, cells):
    monkeypatch.setattr(queries, "WHOLE_CELLS", 0)
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", cells)
    sampled = shuffling(DATA).head(200)
    with pytest.raises(gj.InputError, match=r"other rows when it ran again.*\.collect\(\)"):
        gj.glm("y ~ x", sampled, "poisson").with_cov("HC0", cluster="clinic")
    assert (
        gj.glm("y ~ x", sampled.collect(), "poisson")
        .with_cov("HC0", cluster="clinic")
        .se.notna()
        .all()
    )


def test_new_rows_are_read_once():
    fit = gj.glm("x ~ dose", DATA, weights="k")
    got, want = (fit.predict_interval(new, "prediction") for new in (shuffling(DATA), DATA))
    assert_allclose(np.sort(got.upper), np.sort(want.upper))


def test_a_table_that_has_changed_gives_no_further_column(tmp_path):
    arrays = {name: DATA[name].to_numpy(copy=True) for name in ("y", "k", "clinic")}
    fits = [gj.glm("y ~ k", data, "poisson") for data in (arrays, one_file(DATA, tmp_path))]
    one_file(DATA[::-1], tmp_path)
    for values in arrays.values():
        values[:] = values[::-1]
    for fit in fits:
        with pytest.raises(gj.InputError, match="has changed since the fit"):
            fit.with_cov("HC0", cluster="clinic")
        assert fit.with_cov("HC0", cluster=DATA.clinic.to_numpy()).se.notna().all()


def test_a_table_that_is_changed_in_place_keeps_its_reading():
    want = gj.glm("y ~ k", DATA, "poisson").with_cov("HC0", cluster="clinic").se
    frame, other = DATA.copy(), pl.from_pandas(DATA)
    fits = [gj.glm("y ~ k", data, "poisson") for data in (frame, other)]
    frame["clinic"] = frame.clinic.to_numpy()[::-1]
    other.replace_column(other.get_column_index("clinic"), other["clinic"].reverse())
    for fit in fits:
        assert_allclose(fit.with_cov("HC0", cluster="clinic").se, want)


@pytest.mark.parametrize(
    "cells", [DATA[["y"]], DATA.y, {"y": DATA.y}, DATA.y.sort_values(), ["y"], "y"]
)
def test_responses_and_candidates_are_matched_by_label(cells):
    data = DATA.sort_values("dose")
    many = gj.glm_many("~ x + site", data, "poisson", responses=cells)
    assert_allclose(many.coef.iloc[0], gj.glm("y ~ x + site", DATA, "poisson").coef, rtol=1e-6)
    scan = gj.glm_scan("k ~ 1", data, candidates=cells)
    assert_allclose(scan.coef.iloc[0], gj.glm("k ~ y", DATA).coef, rtol=1e-6)


@pytest.mark.parametrize("labels", [DATA.index + 1, DATA.index // 2, DATA.index.astype(str)])
def test_labels_that_do_not_match_are_refused(labels):
    relabelled = DATA.set_axis(labels)
    for data, responses in [(DATA, relabelled[["y"]]), (relabelled, DATA[["y"]])]:
        with pytest.raises(gj.InputError, match=r"labelled differently.*to_numpy"):
            gj.glm_many("~ x + site", data, "poisson", responses=responses)
        assert len(gj.glm_many("~ x + site", data, "poisson", responses=responses.to_numpy()).coef)


def test_a_dot_leaves_out_every_column_with_another_role():
    data = DATA[["k", "y", "dose"]]
    for cells in (["y", "k"], data[["y", "k"]], {"y": data.y, "k": data.k}):
        assert list(gj.glm_many("~ .", data, responses=cells).coef) == ["Intercept", "dose"]
    assert list(gj.glm_many(data, responses=["y"]).coef) == ["k", "dose"]
    assert list(gj.glm_scan("y ~ .", data, candidates=["k"]).coef) == [
        *("Intercept", "dose", "candidate")
    ]
    assert list(gj.glm("y ~ . + offset(log(dose))", data, "poisson").terms) == ["Intercept", "k"]


def test_a_column_that_only_shares_its_name_with_a_response_stays():
    fits = gj.glm_many("~ .", DATA[["k"]], responses={"k": DATA.y})
    assert list(fits.coef) == ["Intercept", "k"]


ILL = pd.Categorical(np.where(DATA.y > 0, "ill", "well"), ["well", "ill"], ordered=True)


@pytest.mark.parametrize("store", ["arrow", "pandas-arrow", "file", "partitioned-by-pandas"])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_category_keeps_its_order(store, ordered, tmp_path):
    data = DATA.assign(outcome=ILL if ordered else ILL.as_unordered())
    assert gj.glm("outcome ~ x", STORES[store](data, tmp_path), "binomial").coef["x"] > 0


@pytest.mark.parametrize("cells", [0, 10**9])
def test_files_that_each_hold_some_levels(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", cells)
    monkeypatch.setattr(sources, "BATCH_ROWS", 20)
    data = DATA.assign(outcome=ILL)
    for i, label in enumerate(["ill", "well"]):
        part = data[data.outcome == label]
        part = part.assign(outcome=part.outcome.cat.remove_unused_categories())
        part.to_parquet(tmp_path / f"{i}.parquet")
    with pytest.raises(gj.InputError, match="do not settle the order"):
        gj.glm("outcome ~ x", tmp_path, "binomial")
    data[data.outcome == "well"].to_parquet(tmp_path / "1.parquet")
    assert gj.glm("outcome ~ x", tmp_path, "binomial").coef["x"] > 0


def test_a_polars_categorical_is_sorted_in_a_file_too(tmp_path):
    data = pl.DataFrame({"g": list("cabcab"), "y": range(6)}).cast({"g": pl.Categorical})
    data.write_parquet(tmp_path / "data.parquet")
    assert list(gj.glm("y ~ g", tmp_path).terms) == ["Intercept", "g[T.b]", "g[T.c]"]


def test_wide_integers_are_numbers_and_exact_labels():
    wide = pl.from_pandas(DATA).with_columns(
        pl.col("k").cast(pl.Int128), pl.col("clinic").cast(pl.Int128) + 2**100
    )
    got, want = (gj.glm("y ~ k", own, "poisson", cluster="clinic") for own in (wide, DATA))
    assert_allclose([got.coef, got.se], [want.coef, want.se])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
def test_the_type_of_cells_changes_nothing(dtype):
    def results(cells):
        many = gj.glm_many(
            "~ dose", DATA, "poisson", responses=cells, exposure=cells[::-1], size_factors=True
        )
        scan = gj.glm_scan("y ~ 1", DATA, "poisson", candidates=cells)
        return [many.coef, many.se, scan.coef]

    cells = np.random.default_rng(0).integers(1, 127, (N, 10))
    assert_allclose(results(cells.astype(dtype)), results(1.0 * cells), rtol=1e-9)


def test_only_folders_below_the_given_one_are_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = DATA[["y", "k"]].assign(code=np.where(DATA.a, "07", "7"))
    data.to_parquet("run=1", partition_cols=["code"])
    assert_allclose(*(gj.glm("y ~ . - code + C(code)", own).coef for own in ("run=1", data)))


def test_responses_may_be_wide_integers_decimals_or_booleans_with_gaps():
    plain = pl.from_pandas(DATA).with_columns(a=pl.when(pl.col("n") > 0).then("a"))
    typed = plain.cast({"k": pl.Int128, "y": pl.Decimal(10, 2), "a": pl.Boolean})
    fits = (gj.glm_many("~ dose", own, responses=["k", "y", "a"]) for own in (typed, plain))
    assert_allclose(*(own.coef for own in fits))
