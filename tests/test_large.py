"""Coded factors, sparse matrices, files and several processes all give the dense answer."""

import json
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from scipy import sparse

import glmjax as gj
from glmjax.api import files
from glmjax.data import sources, split
from glmjax.data.formula import coded
from glmjax.estimation.counts import Marked
from glmjax.interchange.processes import pack, unpack
from tests.cases import assert_close, quietly


def policies(n, seed=0):
    """Sorted by region, so the last region appears only at the end."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "region": np.sort(rng.choice([f"r{i:02}" for i in range(70)], n)),
            "make": rng.integers(0, 12, n),
            "fleet": rng.choice(["no", "yes"], n),
            "age": np.where(rng.random(n) < 0.01, np.nan, rng.uniform(18, 80, n)),
            "when": 1.7e12 + np.arange(n) * 1e3,
            "years": rng.uniform(0.5, 2, n),
            "w": rng.choice([0, 1, 2], n, p=[0.02, 0.5, 0.48]),
            "agent": rng.integers(0, 40, n),
        }
    )
    data["claims"] = rng.negative_binomial(4, 4 / (4 + data.years * np.exp(data.make / 20)))
    return data.assign(any=np.where(data.claims > 0, "claim", "clean"))


DATA = policies(16_000)


def assert_same(got, want, new=DATA[::500]):
    assert (got.terms, got.status, got.nobs, got.aliased) == (
        want.terms,
        want.status,
        want.nobs,
        want.aliased,
    )
    assert_close(got.coef, want.coef, 1e-9, floor=want.se.fillna(1))
    assert_close(got.se, want.se, 1e-9)
    assert_close(
        *([f.deviance, f.null_deviance, f.loglik, f.dispersion] for f in (got, want)), 1e-9
    )
    assert_close(got.predict(new), want.predict(new), 1e-9)


def coded_and_dense(monkeypatch, *model, **options):
    got = quietly(gj.glm, *model, **options)
    assert isinstance(got._estimate.data.X, split.Split)
    with monkeypatch.context() as patch:
        patch.setattr(coded, "is_worth_splitting", lambda *_: False)
        return got, quietly(gj.glm, *model, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "claims ~ region + C(make) * age + when",
        "claims ~ 0 + region:fleet",
        "claims ~ region + I(region < 'r09') + C(make)",
    ],
)
def test_coded_factors_give_the_dense_answer(formula, monkeypatch):
    got, want = coded_and_dense(
        monkeypatch, formula, DATA, "poisson", exposure="years", weights="w"
    )
    assert_same(got, want)
    assert_same(got.with_cov(cluster="agent"), want.with_cov(cluster="agent"))
    assert_close(got.with_cov("HC3").se, want.with_cov("HC3").se, 1e-7)
    assert_close(got.predict_interval(DATA[:5]), want.predict_interval(DATA[:5]), 1e-7)


def test_what_follows_a_coded_fit(monkeypatch):
    got, want = coded_and_dense(monkeypatch, "any ~ region + age + fleet", DATA, "binomial")
    assert_close(got.anova().statistic, want.anova().statistic, 1e-7)
    assert_close(got.slope("age"), want.slope("age"), 1e-7)
    assert_close(got.contrast("region", "r01", "r02"), want.contrast("region", "r01", "r02"), 1e-7)
    assert_close(got.bootstrap(4).replicates, want.bootstrap(4).replicates, 1e-7, floor=0.01)
    assert str(got) == str(want)


@pytest.mark.parametrize(
    ("level", "response", "model"),
    [
        ("r00", "claims", ["poisson"]),
        ("r00", "claims", ["negative_binomial"]),
        ("r00", "I(claims > 0)", ["binomial", "cloglog"]),
        ("r33", "I(claims > 0)", ["binomial"]),
    ],
)
def test_coded_factors_give_the_dense_diagnosis(level, response, model, monkeypatch):
    data = DATA.assign(claims=DATA.claims.where(DATA.region != level, 0))
    got, want = coded_and_dense(monkeypatch, f"{response} ~ region + age", data, *model)
    assert (got.infinite, got.separated_rows) == (want.infinite, want.separated_rows)
    assert got.separated_rows == data.dropna().index[data.dropna().region == level].tolist()
    assert_same(got, want)


def test_a_sparse_matrix_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [np.ones((20_000, 1)), sparse.random_array((20_000, 60), density=0.03, rng=rng)]
    ).todok()
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.3, 61)))
    X[5, 7] = np.nan
    got, want = gj.glm(X, y, "poisson"), gj.glm(X.toarray(), y, "poisson")
    assert isinstance(got._estimate.data.X, split.Split)
    assert_same(got, want, X.tocsr())


def test_a_sparse_matrix_takes_a_penalty():
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 300), density=0.05, rng=rng, format="csr")
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.3, 300)))
    got, want = (gj.glm_path(M, y, "poisson", n_lambdas=6, cv=2) for M in (X, X.toarray()))
    assert isinstance(got._first.data.X, split.Split)
    assert_close(got.coef, want.coef, 1e-6, floor=1)
    assert_close(got.cv, want.cv, 1e-6)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Files of unequal sizes, read in small batches."""
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 20_000)
    for i, rows in enumerate((slice(0, 1), slice(1, 3000), slice(3000, None))):
        DATA[rows].to_parquet(tmp_path / f"part{i}.parquet", index=False)
    return tmp_path


@pytest.mark.parametrize(
    ("opener", "formula", "family", "options"),
    [
        (
            str,
            "claims ~ region + scale(age) + center(when)",
            "poisson",
            {"exposure": "years", "freq_weights": "w"},
        ),
        (
            ds.dataset,
            "any ~ C(make) + when + I(2 * when)",
            "binomial",
            {"cluster": ["agent", "region"]},
        ),
        (
            pl.scan_parquet,
            "years ~ fleet * age",
            "gamma",
            {"cov": "HC3", "information": "observed"},
        ),
        (str, "claims ~ C(make) + offset(log(years))", "negative_binomial", {"cluster": "agent"}),
    ],
)
def test_batches_give_the_in_memory_answer(folder, opener, formula, family, options):
    got, want = (
        quietly(gj.glm, formula, data, family, **options) for data in (opener(folder), DATA)
    )
    assert_same(got, want)
    assert str(got) == str(want)
    assert_close(got.predict(), want.predict(), 1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("I(make % 3 + (when > when0)) ~ fleet + scale(age)", "multinomial", {}),
        ("I(np.minimum(claims, 3)) ~ fleet + scale(age)", "ordinal", {"weights": "w"}),
        (
            "claims ~ scale(age) + make",
            "negative_binomial",
            {"formulas": {"theta": "~ scale(age) + fleet"}, "exposure": "years"},
        ),
        ("any ~ fleet + age", "binomial", {"method": "firth", "weights": "years"}),
        ("claims ~ fleet + age", "poisson", {"start": [1, 0, 0]}),
        ("I(claims * (make > 2)) ~ I(make + 1)", "poisson", {"link": "identity"}),
        ("claims ~ C(make) + age", "poisson", {"penalty": gj.Penalty(0.01)}),
        ("claims ~ make + age", "poisson", {"bounds": (0, 0.02)}),
        ("I(make % 3) ~ fleet + age", "multinomial", {"penalty": gj.Penalty(0.001)}),
    ],
)
def test_batches_take_any_family_and_way_of_fitting(folder, formula, family, options):
    formula = formula.replace("when0", str(DATA.when.iloc[-600]))  # a class that turns up late
    got, want = (quietly(gj.glm, formula, data, family, **options) for data in (folder, DATA))
    assert got._estimate.stream
    assert (got.terms, got.status) == (want.terms, want.status)
    assert_close(got.coef, want.coef, 1e-7, floor=0.01)
    assert_close(got.se, want.se, 1e-7)
    assert_close(*([f.deviance, f.null_deviance, f.rank] for f in (got, want)), 1e-7)
    assert str(got) == str(want)


def test_messages_between_processes_keep_their_types():
    table = DATA[:5].assign(
        day=pd.date_range("2024", periods=5, tz="Asia/Tokyo"),
        size=pd.Categorical([3, 1, 3, 2, 1], [3, 2, 1], ordered=True),
        small=np.arange(5, dtype=np.uint8),
    )
    for _, column in table.items():
        pd.testing.assert_series_equal(unpack(pack(column)), column)
    scores = pd.DataFrame(np.eye(5), pd.MultiIndex.from_frame(table[["size", "region"]]))
    pd.testing.assert_frame_equal(unpack(pack(scores)), scores)
    assert unpack(pack(marked := Marked(1, ("a",), (0.0,)))).first == marked.first
    assert repr(unpack(pack(gj.InputError("why")))) == "InputError('why')"
    assert repr(unpack(pack(OSError("why")))) == "RuntimeError('OSError: why')"
    with pytest.raises(TypeError, match="not one of glmjax's"):
        unpack(b'{"record": ["fractions", "Fraction", {"dict": []}]}')


@pytest.mark.parametrize("levels", [["r33"], ["r00", "r69"]])
def test_batches_give_the_in_memory_diagnosis(folder, levels):
    data = DATA.assign(claims=DATA.claims.where(~DATA.region.isin(levels), 0))
    data.to_parquet(path := folder / "separated.parquet")
    formula = "claims ~ region + age + I(region < 'r09')"
    got, want = (quietly(gj.glm, formula, rows, "quasipoisson") for rows in (path, data))
    assert_same(got, want)
    assert (got.infinite, got.undetermined) == (want.infinite, want.undetermined)
    assert got.summary().notes[-2:] == want.summary().notes[-2:]
    assert_close(got.anova(), want.anova(), 1e-7)


@pytest.mark.parametrize("term", ["I(age - age.mean())", "I(np.asarray(age).argsort())"])
def test_a_term_that_looks_at_other_rows_is_refused(folder, term):
    with pytest.raises(gj.InputError, match="read in batches"):
        gj.glm(f"claims ~ {term}", folder, "poisson")
    with pytest.raises(gj.InputError, match="read in batches"):
        gj.glm("I(claims / claims.max()) ~ age", folder)


def test_a_small_file_is_simply_read(tmp_path):
    DATA.to_parquet(tmp_path / "all.parquet")
    got, want = (
        gj.glm("claims ~ bs(age, df=5)", data, "poisson")
        for data in (tmp_path / "all.parquet", DATA)
    )
    assert_close(got.residuals(), want.residuals(), 1e-12)


@pytest.mark.parametrize("batched", [False, True])
def test_files_as_pandas_writes_them(tmp_path, monkeypatch, batched):
    """Equal halves of an even ramp have equal spreads, and each half has its own types."""
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0 if batched else 10**9)
    monkeypatch.setattr(sources, "BATCH_CELLS", 1000)
    data = DATA.loc[:999, ["years", "fleet", "agent"]].assign(t=np.arange(1000.0))
    data = data.assign(size=pd.Categorical(3 - DATA.make[:1000] % 3)).set_index(data.t.rename("id"))
    data[:500].astype({"fleet": "category"}).to_parquet(tmp_path / "a.parquet")
    data[500:].astype({"agent": float}).to_parquet(tmp_path / "b.parquet")
    got, want = (gj.glm("scale(years) ~ . - t + scale(t)", rows) for rows in (tmp_path, data))
    assert_same(got, want, data)


def test_a_bad_file_is_named(folder):
    DATA.drop(columns="age").to_parquet(folder / "part3.parquet", index=False)
    with pytest.raises(gj.InputError, match=r"`age` is absent in .*part3\.parquet"):
        gj.glm("claims ~ age", folder)
    (folder / "part3.parquet").write_bytes((folder / "part2.parquet").read_bytes()[:-100])
    with pytest.raises(gj.InputError, match=r"part3\.parquet could not be read"):
        gj.glm("claims ~ age", folder)


WORKER = """
import json, os, sys
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
address, index, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize(
    address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate",
    heartbeat_timeout_seconds=10, shutdown_timeout_seconds=5,
)
import glmjax as gj
own = [f"{folder}/part{i}.parquet" for i in ([0, 1], [2])[index]]
formula = "claims ~ region + scale(age)"
fits = [gj.glm(formula, data, "poisson", cluster="agent") for data in (own, folder)]
ordinal = gj.glm("make ~ fleet + poly(age, 2)", own, "ordinal").coef.tolist()
counts = np.arange(60).reshape(6, 10) % 7 + 1
many = gj.glm_many("~ x", {"x": range(6)}, "poisson", responses=counts, distributed=True)
rows = jax.NamedSharding(jax.make_mesh((4,), ("rows",)), jax.P("rows"))
X, y = (jax.make_array_from_process_local_data(rows, v[index:8:2]) for v in (counts.T, counts[5]))
sharded = gj.fit(X[:, :2], y, "poisson").coef.tolist()
numbers = [[*fit.coef, *fit.se, fit.loglik] for fit in fits]
print(json.dumps([*numbers, ordinal, list(many.coef.x), sharded]), flush=True)
if index:
    os._exit(9)
gj.glm("claims ~ age", own, "poisson")
"""


def test_two_processes_share_a_fit_and_one_outlives_the_other_only_to_fail(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = ([sys.executable, "-c", WORKER, address, str(i), str(folder)] for i in (0, 1))
    workers = [
        subprocess.Popen(c, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for c in commands
    ]
    try:
        outputs = [worker.communicate(timeout=180) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    want = gj.glm("claims ~ region + scale(age)", DATA, "poisson", cluster="agent")
    counts = np.arange(60).reshape(6, 10) % 7 + 1
    many = gj.glm_many("~ x", {"x": range(6)}, "poisson", responses=counts)
    for output, errors in outputs:
        lines = [line for line in output.splitlines() if line.startswith("[[")]
        assert lines, errors
        *fits, ordinal, slopes, sharded = json.loads(lines[0])
        assert_close(ordinal, gj.glm("make ~ fleet + poly(age, 2)", DATA, "ordinal").coef, 1e-7)
        assert_close(fits, [[*want.coef, *want.se, want.loglik]] * 2, 1e-9, floor=0.01)
        assert_close(slopes, many.coef.x, 1e-9, floor=0.01)
        assert_close(sharded, gj.glm(counts.T[:8, :2], counts[5, :8], "poisson").coef, 1e-4)
    assert workers[0].returncode != 0
