"""Robust errors, penalties, sparse designs, empty levels and saving, in a batch as in one fit."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import glmjax as gj
from glmjax.data import cells
from glmjax.many.batch import Batch
from tests.cases import assert_close
from tests.many.test_batches import DATA, N, assert_equals_single, counts

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")
TABLE = DATA.assign(c=np.arange(N) // 5, d=np.arange(N) % 7, f=1 + np.arange(N) % 2)


@pytest.fixture
def singly(monkeypatch):
    """The models that were fitted one at a time."""
    members = []
    for own in (Batch.fit_alone, Batch._make_robust):

        def noting(batch, member, *more, method=own):
            members.append(member)
            return method(batch, member, *more)

        monkeypatch.setattr(Batch, own.__name__, noting)
    return members


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {"cov": "HC1", "freq_weights": "f"}),
        ("poisson", {"cov": "HC3", "freq_weights": "f", "weights": "t"}),
        ("poisson", {"cov": "HC1", "cluster": "c"}),
        ("poisson", {"cluster": ["c", "d"]}),
        ("poisson", {"cluster": "c", "freq_weights": "f", "weights": "t"}),
        ("negative_binomial", {"cluster": "c"}),
    ],
)
def test_robust_errors(family, options, singly):
    Y = counts()
    fits = gj.glm_many("~ x + g", TABLE, family, responses=Y, **options)
    assert len({*singly} & {*range(15, 30)}) < (8 if options.get("cluster") == ["c", "d"] else 1)
    for j in (5, 6, 11, 13, 20, 21):
        want = gj.glm("y ~ x + g", TABLE.assign(y=Y[:, j]), family, **options)
        assert_close(fits.se.loc[j], want.se, 1e-6)
        assert_close(fits.p_value.loc[j], want.p_value, 1e-5)
        if j > 12 and want.se.notna().all():
            for term, row in want.anova().iterrows():
                got = fits.test(term).loc[j]
                assert_close([got.statistic, got.p_value], [row.statistic, row.p_value], 1e-5)


def test_robust_errors_of_scans_and_groups(singly):
    table = TABLE.assign(y=counts()[:, 20])
    candidates = np.random.default_rng(0).normal(size=(N, 3))
    fits = gj.glm_scan("y ~ x", table, "poisson", candidates=candidates, cluster="c")
    want = gj.glm("y ~ x + z", table.assign(z=candidates[:, 1]), "poisson", cluster="c")
    assert_close([fits.se.loc[1], fits.df.loc[1]], [want.se, want.df], 1e-6)
    parts = [
        TABLE[: 30 + j % 9].assign(y=y, k=j)
        for j in range(200)
        for y in [counts()[: 30 + j % 9, 15 + j % 15]]
    ]
    options = {"cov": "HC2", "freq_weights": "f"}
    fits = gj.glm_by("y ~ x", pd.concat(parts), "poisson", by="k", **options)
    assert_close(fits.se.loc[7], gj.glm("y ~ x", parts[7], "poisson", **options).se, 1e-6)
    assert not singly


@pytest.mark.parametrize("formula", ["g + h + x", "C(h, contr.sum) + x"])
def test_empty_levels_need_no_search(formula, singly):
    rng = np.random.default_rng(0)
    table = TABLE.assign(h=np.repeat(list("pqrstu"), N // 6))
    Y = 1.0 + rng.poisson(3, (N, 30))
    for j in range(30):
        Y[table.h.isin(rng.choice(list("pqrstu"), 2)), j] = 0
        Y[(table.g == "abc"[j % 3]) & (j > 20) & ("g" in formula), j] = 0
    Y[7, ::4] = np.nan
    fits = gj.glm_many(f"~ {formula}", table, "quasipoisson", responses=Y)
    assert not singly
    for j in fits:
        want = gj.glm(f"y ~ {formula}", table.assign(y=Y[:, j]), "quasipoisson")
        assert_equals_single(fits, j, lambda want=want: want)
    assert_close(fits.p_value.loc[29], want.p_value, 1e-5)


@pytest.mark.parametrize(
    ("family", "formulas"),
    [
        ("multinomial", None),
        ("ordinal", None),
        (gj.families.zero_inflated("poisson"), {"zero": "~ t"}),
    ],
)
def test_several_predictors_are_fitted_in_chunks(family, formulas, singly, monkeypatch):
    monkeypatch.setattr("glmjax.many.batch.WORTH_COMPILING", 0)
    monkeypatch.setattr("glmjax.many.groups.WORTH_COMPILING", 0)
    rng, table = np.random.default_rng(0), pd.concat([TABLE] * 5, ignore_index=True)
    Y = rng.poisson(3, (5 * N, 4)) * (rng.random((5 * N, 4)) < 0.6)
    Y, Z = Y if formulas else Y % 3, rng.normal(size=Y.shape)
    long = pd.concat(table.assign(y=Y[:, j], k=j) for j in range(4))
    model = {"family": family, "formulas": formulas}
    for fits in (
        gj.glm_many("~ x + d", table, responses=Y, **model),
        gj.glm_by("y ~ x + d", long, by="k", **model),
    ):
        for j in fits:
            assert_equals_single(
                fits, j, lambda j=j: gj.glm("y ~ x + d", long[long.k == j], **model)
            )
    base = "y ~ 1" if family == "ordinal" else "y ~ x"
    fits = gj.glm_scan(base, table.assign(y=Y[:, 0]), candidates=Z, **model)
    rows = table.assign(y=Y[:, 0], candidate=Z[:, 2])
    assert_equals_single(fits, 2, lambda: gj.glm(f"{base} + candidate", rows, **model))
    assert len(singly) < 4


def test_a_family_with_several_maxima_finds_those_of_its_single_fits():
    cauchy = gj.Family(lambda y, mu: -jnp.log1p((y - mu) ** 2))
    Y, table = 3 * np.random.default_rng(0).standard_cauchy((14, 20)), TABLE[:14]
    singles = [gj.glm("y ~ x", table.assign(y=y), cauchy).coef for y in Y.T]
    assert_close(gj.glm_many("~ x", table, cauchy, responses=Y).coef, singles, 1e-6, floor=1)


@pytest.mark.parametrize("options", [{"penalty": gj.Penalty(0.05)}, {"bounds": (0, 0.1)}])
def test_penalties(options, tmp_path):
    Y = counts()[:, [2, 20, 21]]
    fits = gj.glm_many("~ x + g", TABLE, "poisson", responses=Y, **options)
    want = gj.glm("y ~ x + g", TABLE.assign(y=Y[:, 1]), "poisson", **options)
    fits.save(tmp_path / "fits.json")
    for own in (fits, gj.load(tmp_path / "fits.json")):
        assert own.status[0] == gj.Status.INVALID
        assert_close([own.coef.loc[1], own[1].coef], [want.coef] * 2, 1e-9, floor=0.1)
        assert list(own.tidy()) == ["estimate", "status"]
        with pytest.raises(gj.InputError, match="penalised"):
            own.test("x")


def test_a_wide_sparse_design_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.hstack([np.ones((8000, 1)), sparse.random_array((8000, 140), density=0.01, rng=rng)])
    Y = rng.poisson(2, (8000, 2))
    fits = gj.glm_many(X, family="poisson", responses=Y)
    assert not isinstance(fits._batch.data.X, np.ndarray)
    assert_close(fits.se.loc[1], gj.glm(X.toarray(), Y[:, 1], "poisson").se, 1e-7)
    scan = gj.glm_scan(X, Y[:, 0], "poisson", candidates=Y[:, 1:])
    assert_close(scan.se.loc[0], gj.glm(np.c_[X.toarray(), Y[:, 1]], Y[:, 0], "poisson").se, 1e-7)


def test_a_model_with_a_shrunk_theta_has_the_numbers_of_its_batch(tmp_path):
    fits = gj.glm_many("~ x + g", TABLE, "negative_binomial", responses=counts(), shrink=True)
    fits[20].save(tmp_path / "one.json")
    for one in (fits[20], gj.load(tmp_path / "one.json")):
        columns = ["estimate", "se", "p_value", "lower", "upper"]
        assert_close(one.tidy()[columns], fits.tidy(method="wald").loc[20][columns], 1e-6)
    assert_close(fits[20].anova().p_value["g"], fits.test("g").p_value[20], 1e-6)
    assert_close(fits[5].p_value, fits.p_value.loc[5], 1e-6)


def test_later_changes_to_the_responses_change_nothing(monkeypatch):
    Y = counts()[:, 15:].copy()
    fits = gj.glm_many("~ x + g", TABLE, "poisson", responses=Y)
    monkeypatch.setattr(cells, "_COPIED_BYTES", 0)
    large = gj.glm_many("~ x + g", TABLE, "poisson", responses=Y)
    want = large.test("g")
    Y[:] = Y[::-1]
    pd.testing.assert_frame_equal(fits.test("g"), want)
    with pytest.raises(gj.InputError, match="was changed"):
        large[0]


@pytest.mark.parametrize(
    ("family", "options", "whole"),
    [("poisson", {}, 100), ("negative_binomial", {}, 0), ("poisson", {"cluster": "c"}, 0)],
)
def test_a_saved_batch(family, options, whole, tmp_path, monkeypatch):
    monkeypatch.setattr("glmjax.results.many._SAVED_WHOLE", whole)
    Y = pd.DataFrame(counts()[:, [2, 5, *range(15, 30)]]).add_prefix("gene")
    fits = gj.glm_many("~ x + g", TABLE, family, responses=Y, **options)
    tested = fits.test("g")
    fits.save(path := tmp_path / "fits.json")
    gj.load(path).save(path)
    loaded = gj.load(path)
    assert str(loaded) == str(fits)
    pd.testing.assert_frame_equal(loaded.tidy(), fits.tidy())
    pd.testing.assert_frame_equal(loaded.test("g"), tested)
    for name in ("gene1", "gene9"):
        got, want = loaded[name], fits[name]
        assert_close(got.predict(TABLE), want.predict(TABLE), 1e-6, floor=1)
        assert_close([got.se, got.p_value], [want.se, want.p_value], 1e-5)
        assert "Intercept" in str(got)
    if not options:
        assert_close(got.predict_interval(TABLE), want.predict_interval(TABLE), 1e-6)
    with pytest.raises(gj.InputError, match="no result to save"):
        loaded["gene0"]
    with pytest.raises(gj.InputError, match="before `save`"):
        loaded.test("x")
