"""Every model of a batch equals its single fit, whatever its neighbours are."""

import _thread
import io
import itertools
import signal
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import glmjax as gj
from glmjax.fitting import chunks as batch
from glmjax.numerics import threads as runtime
from tests.cases import assert_close, quietly

N = 48
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": rng.normal(size=N), "g": np.tile(list("abc"), N // 3), "t": rng.uniform(1, 3, N)}
)
LEVEL = DATA.g.to_numpy()[:, None]


def counts(columns=30):
    """Overdispersed counts, with hard and invalid responses among them."""
    Y = 1.0 * np.random.default_rng(1).negative_binomial(3, 0.4, (N, columns))
    Y[:, 0], Y[:, 1], Y[3, 2], Y[:, 3] = 0, np.nan, -1, 3 + (np.arange(N) % 2)
    Y[:, 4:9] *= LEVEL != "b"
    Y[:, 9:13] *= LEVEL != "a"
    Y[::5, 13], Y[:, 14:15] = np.nan, np.where(LEVEL == "c", np.nan, Y[:, 14:15])
    return Y


def assert_equals_single(results, name, single):
    try:
        want = quietly(single)
    except gj.InputError:
        assert results.status[name] == gj.Status.INVALID
        assert results.coef.loc[name].isna().all()
        return
    terms = list(want.terms) if len(want.terms) < len(results.terms) else slice(None)
    if terms == slice(None):
        assert results.status[name] == want.status
    coef, se = results.coef.loc[name][terms], results.se.loc[name][terms]
    assert_close([*coef, *se], [*want.coef, *want.se], 1e-7, floor=[*want.se.fillna(1), *want.se])
    np.testing.assert_array_equal(
        np.isinf(coef) * np.sign(coef.to_numpy()),
        np.isinf(want.coef) * np.sign(want.coef.to_numpy()),
    )


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("poisson", None),
        ("quasipoisson", "sqrt"),
        ("negative_binomial", None),
        ("poisson", gj.Link(inverse=jax.nn.softplus)),
    ],
)
def test_many_responses(family, link):
    Y = counts()
    with pytest.warns(gj.FitWarning, match="30 models.*2 invalid"):
        results = gj.glm_many("~ x + g", DATA, family, link, responses=Y)
    for j in results:
        assert_equals_single(
            results, j, lambda j=j: gj.glm("y ~ x + g", DATA.assign(y=Y[:, j]), family, link)
        )
    assert_close(results[20].coef, results.coef.loc[20], 1e-7, floor=0.1)
    assert results.tidy().loc[(20, "x"), "upper"] == pytest.approx(
        results[20].conf_int().upper["x"]
    )


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_likelihood_ratio_tests_find_a_response_that_is_off_in_one_condition(family):
    Y = counts()
    results = quietly(gj.glm_many, "~ x + g", DATA, family, responses=Y)
    table = results.test("g")
    for j in (3, 5, 10, 13, 14, 20):
        full, null = (
            quietly(gj.glm, f, DATA.assign(y=Y[:, j]), family) for f in ("y ~ x + g", "y ~ x")
        )
        assert table.statistic[j] == pytest.approx(2 * (full.loglik - null.loglik), abs=1e-8)
        assert table.df[j] == full.rank - null.rank
    assert max(results.p_value.loc[5, "g[T.b]"], table.fdr[5]) < 1e-6
    assert table.p_value[:3].isna().all()
    np.testing.assert_allclose(table.fdr[3:], stats.false_discovery_control(table.p_value[3:]))


def test_sparse_responses_and_options_by_cell():
    Y, E = counts()[:, 15:], np.random.default_rng(2).uniform(1, 2, (N, 15))
    E[0, 1] = np.nan
    data = DATA.assign(x=DATA.x.where(DATA.index != 7) + 1e6)
    results = gj.glm_many(
        "~ x + g", data, "poisson", responses=sparse.csr_array(Y), exposure=E, offset="t"
    )
    for j in results:
        options = {"exposure": E[:, j], "offset": "t"}
        assert_equals_single(
            results,
            j,
            lambda j=j, o=options: gj.glm("y ~ x + g", data.assign(y=Y[:, j]), "poisson", **o),
        )


def test_labelled_responses_are_matched_to_the_rows_by_label():
    data = DATA.set_axis([f"s{i}" for i in range(N)])
    Y = pd.DataFrame(counts()[:, 20:23], data.index, ["u", "v", "w"])
    straight, shuffled = (
        gj.glm_many("~ x", data, "poisson", responses=y).coef for y in (Y, Y[::-1])
    )
    pd.testing.assert_frame_equal(straight, shuffled)
    with pytest.raises(gj.InputError, match="transposed"):
        gj.glm_many("~ x", data, "poisson", responses=Y.T)
    with pytest.raises(gj.InputError, match="labelled differently"):
        gj.glm_many("~ x", data, "poisson", responses=Y.rename(str.upper))


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_groups_of_very_unequal_sizes_that_lack_levels(family):
    rng = np.random.default_rng(3)
    store = rng.permutation(np.repeat(np.arange(260), [6000, 1, 300, *rng.integers(6, 40, 257)]))
    data = pd.DataFrame(
        {"store": store, "x": rng.normal(size=len(store)), "g": rng.choice(list("abc"), len(store))}
    )
    data["y"], data["w"] = 1.0 * (rng.random(len(store)) < 0.4), rng.integers(1, 3, len(store))
    data.loc[store == 5, "g"] = data.g.replace("c", "b")
    data.loc[store == 6, "g"] = data.g.replace("a", "b")
    data.loc[store == 7, "y"] *= np.nan
    results = quietly(gj.glm_by, "y ~ x + g", data, family, by="store", freq_weights="w")
    assert 7 not in results
    for name, rows in itertools.islice(data.dropna().groupby("store"), 70):
        if (rows.g == "a").any() and len(rows) > 1:
            assert_equals_single(
                results, name, lambda rows=rows: gj.glm("y ~ x + g", rows, family, freq_weights="w")
            )
    assert np.isnan(results.coef.loc[5, "g[T.c]"])
    assert results.coef.loc[6].drop("x").isna().all()  # nothing can be compared with level a
    assert results.test("x").statistic[2] == pytest.approx(results[2].anova().statistic["x"])


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(4)
    people = pd.DataFrame(
        {"age": rng.normal(50, 9, 300), "case": rng.random(300) < 0.3, "rare": np.arange(300) < 4}
    )
    people.loc[people.rare, "case"] = False
    G = rng.binomial(2, 0.3, (300, 20)).astype(np.int8)
    G[:, 0], G[:, 1], G[::7, 2], G[:, 3] = 0, people.case & (people.index < 30), -1, -1
    return people, G


@pytest.mark.parametrize(
    ("formula", "method"),
    [("case ~ age", "ml"), ("case ~ age + rare", "ml"), ("case ~ age", "firth")],
)
def test_scan_uses_each_candidates_complete_rows(study, formula, method):
    people, G = study
    results = quietly(
        gj.glm_scan, formula, people, "binomial", candidates=G, missing_value=-1, method=method
    )
    table = results.test("candidate")
    for j in range(8):
        rows = people.assign(candidate=np.where(G[:, j] < 0, np.nan, G[:, j]))
        assert_equals_single(
            results,
            j,
            lambda rows=rows: gj.glm(f"{formula} + candidate", rows, "binomial", method=method),
        )
        if j in (1, 2, 5) and method == "ml":
            null = quietly(gj.glm, formula, rows.dropna(), "binomial")
            assert table.statistic[j] == pytest.approx(
                null.deviance - quietly(results.__getitem__, j).deviance
            )
    assert table.p_value[[0, 3]].isna().all()
    if method == "firth":  # the penalised test and the profile interval are two views of one curve
        assert results[1].conf_int(1 - table.p_value[1]).lower["candidate"] == pytest.approx(
            0, abs=1e-5
        )


@pytest.mark.parametrize("columns", [slice(4, None), slice(2, None)])
def test_the_score_scan_is_raos_test(study, columns):
    people, G = study
    G = np.ma.masked_less(G[:, columns], 0)
    results = quietly(gj.glm_scan, "case ~ age", people, "binomial", candidates=G, test="score")
    rows = people.assign(g=G[:, 0].astype(float).filled(np.nan)).dropna()
    want = gj.compare(
        *(gj.glm(f, rows, "binomial") for f in ("case ~ age", "case ~ age + g")), test="score"
    )
    assert results.test("candidate").statistic[0] == pytest.approx(want.statistic, rel=1e-7)


def test_a_candidate_missing_in_the_separated_rows_does_not_inherit_their_separation():
    data = {"g": list("aaaabbbbcc"), "y": [0, 1, 0, 1, 1, 0, 1, 0, 0, 0]}
    candidates = {"v": [0, 1, 2, 0, 1, 1, 0, 2, np.nan, np.nan]}
    results = quietly(gj.glm_scan, "y ~ g", data, "binomial", candidates=candidates)
    assert results.status["v"] == gj.Status.ALIASED
    assert np.isnan(results.coef.loc["v", "g[T.c]"])


def test_bias_reduction_in_a_batch_counts_frequency_weights_as_rows():
    data = pd.DataFrame({"x": range(6), "y": [1, 3, 2, 7, 4, 12], "f": [5, 1, 4, 2, 3, 5]})
    model = {"family": "gamma", "link": "log", "method": "firth"}
    results = gj.glm_many("~ x", data, responses=["y"], freq_weights="f", **model)
    repeated = gj.glm("y ~ x", data.loc[data.index.repeat(data.f)], **model)
    assert_close(results.coef.loc["y"], repeated.coef, 1e-7)


def test_a_model_from_a_batch_finds_its_clusters_in_the_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=120), "y": rng.poisson(3, 120), "ward": rng.integers(12, size=120)}
    ).assign(site=["a", "b"] * 60)
    for member, rows in [
        (gj.glm_by("y ~ x", table, "poisson", by="site")["b"], table[1::2]),
        (gj.glm_many("~ x", table, "poisson", responses=["y"])["y"], table),
        (gj.glm_scan("y ~ 1", table, "poisson", candidates=["x"])["x"], table),
    ]:
        alone = gj.glm("y ~ x", rows, "poisson", cluster="ward")
        assert_close(member.with_cov(cluster="ward").se.to_numpy(), alone.se.to_numpy(), 1e-8)


def test_groups_may_be_labelled_by_tuples():
    data = DATA.assign(key=[(g, 1) for g in DATA.g])
    results = gj.glm_by("t ~ x", data, by="key")
    assert_close(results["b", 1].coef, gj.glm("t ~ x", data[data.g == "b"]).coef, 1e-7)


def test_a_code_for_missing_genotypes_is_not_taken_for_a_value(study):
    with pytest.raises(gj.InputError, match="missing_value=-1"):
        gj.glm_scan("case ~ age", study[0], "binomial", candidates=study[1])


def test_a_custom_family_works_in_every_batch():
    scale = jnp.array([2.0, 1.0])
    family = gj.Family(lambda y, mu: jax.scipy.stats.t.logpdf(y, scale[0] + 5, mu, scale[0]))
    Y = counts()[:, 20:24]
    want = gj.glm("y ~ x", DATA.assign(y=Y[:, 0]), family)
    stacked = pd.concat([DATA.assign(y=Y[:, 0], k=k) for k in range(200)])
    for results in (
        gj.glm_many("~ x", DATA, family, responses=Y),
        gj.glm_scan("y ~ 1", DATA.assign(y=Y[:, 0]), family, candidates=DATA[["x", "t"]]),
        gj.glm_by("y ~ x", stacked, family, by="k"),
    ):
        assert_close([*results.coef.iloc[0], *results.se.iloc[0]], [*want.coef, *want.se], 1e-7)
    assert 0.5 < want.bootstrap(100).se["x"] / want.se["x"] < 2


def test_rna_seq_p_values_hold_their_level_at_three_against_three():
    rng = np.random.default_rng(5)
    mean, depth = np.exp(rng.normal(4, 1.8, 6000)), np.array([0.5, 1, 2, 1.5, 0.7, 1.2])
    theta = 1 / ((0.05 + 2 / mean) * np.exp(rng.normal(0, 0.6, 6000)))
    mu = np.outer(depth, mean)
    mu[3:, :300] *= 4.0 ** rng.choice([-1, 1], 300)
    Y = rng.negative_binomial(theta, theta / (theta + mu))
    samples = {"treated": [0, 0, 0, 1, 1, 1]}
    results = quietly(
        gj.glm_many, "~ treated", samples, "negative_binomial", responses=Y, size_factors=True
    )
    table = results.test("treated")
    assert 0.035 < (table.p_value[300:] < 0.05).mean() < 0.06
    assert (table.p_value[300:] < 0.001).mean() < 0.0025
    assert (table.fdr[:300] < 0.1).mean() > 0.3
    assert_close(results[400].coef, results.coef.loc[400], 1e-7, floor=0.1)


def test_slow_work_shows_progress_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(runtime, "_PATIENCE", 0)
    for terminal in (True, False):
        screen = io.StringIO()
        screen.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", screen)
        assert list(runtime.with_progress(range(5), 5, " models")) == list(range(5))
        assert ("models" in screen.getvalue()) == terminal


def test_an_interrupt_stops_the_chunks_that_have_not_begun(request):
    ignored = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a background job
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, ignored))
    begun = []

    def work(members):
        begun.append(members)
        if members[0] == 20:
            _thread.interrupt_main()
        np.sort(rng.random(100_000))

    with pytest.raises(KeyboardInterrupt):
        batch.each(list(np.arange(5000)[:, None]), work)
    batch.each([np.zeros(1), np.zeros(1)], lambda _: None)  # waits for whatever is still queued
    assert len(begun) < 500


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
def test_a_gpu_gives_the_cpus_answers():
    X, Y = np.c_[np.ones(N), DATA.x], counts()[:, 20:]
    results = gj.glm_many(X, family="poisson", responses=Y)
    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(True):
        want = jax.vmap(lambda y: gj.fit(X, y, "poisson"))(Y.T)
    assert_close(results.coef, want.coef, 1e-7, floor=want.se)
