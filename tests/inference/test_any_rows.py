"""Predictions, effects, resamples and profiles do not depend on how the rows are held."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax import classification, plots
from glmjax.api import files
from glmjax.data import sources
from glmjax.data.formula import coded
from glmjax.data.split import Split
from tests.cases import assert_close, quietly

RNG, N = np.random.default_rng(0), 900
DATA = pd.DataFrame(
    {
        "g": np.sort(RNG.choice(list("abc"), N)),
        "x": np.where(RNG.random(N) < 0.02, np.nan, RNG.uniform(1, 3, N)),
        "z": RNG.normal(size=N),
        "zone": RNG.integers(0, 12, N),
        "site": np.sort(RNG.integers(0, 3, N)),
        "t": RNG.uniform(0.5, 2, N),
    }
)
DATA["y"] = RNG.poisson(DATA.t * np.exp(1 + 0.3 * DATA.z)) * (RNG.random(N) < 0.8)
DATA["any"], DATA["grade"] = 1 * (DATA.y > 2), np.digitize(DATA.y, [1, 4])
COUNTS = "y ~ g * log(x) + z"
ZERO_INFLATED = gj.families.zero_inflated()


def assert_same(got, want, tolerance=1e-7):
    assert got.index.equals(want.index)
    assert_close(got.to_numpy(), want.to_numpy(), tolerance, floor=1e-2)


@pytest.fixture
def both(tmp_path, monkeypatch):
    """The fit in batches, and the fit in memory."""
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 1500)

    def fit(formula, *model, data=DATA, **options):
        data.to_parquet(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")
        fits = [quietly(gj.glm, formula, own, *model, **options) for own in (path, data)]
        assert fits[0]._estimate.fold(lambda part: 1) > 1
        return fits

    return fit


@pytest.fixture
def sparse_and_dense(monkeypatch):
    def fit(formula, *model, **options):
        dense = gj.glm(formula, DATA, *model, **options)
        monkeypatch.setattr(coded, "is_worth_splitting", lambda rows, columns, _: columns > 5)
        sparse = gj.glm(formula, DATA, *model, **options)
        assert isinstance(sparse._estimate.data.X, Split)
        return sparse, dense

    return fit


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.predict_interval(),
        lambda fit: fit.predict_interval(kind="prediction"),
        lambda fit: fit.slope("x"),
        lambda fit: fit.slope("t"),
        lambda fit: fit.slope("x", by=["site", "g"], weights=DATA.zone),
        lambda fit: fit.contrast("g", "a", "c", "ratio", by="site", per="row"),
        lambda fit: fit.contrast("z", 0, 1, by="site", method="bootstrap", n=3, level=0.2),
        lambda fit: fit.bootstrap(3, cluster="zone").replicates,
        lambda fit: fit.bootstrap(3, kind="bayesian", strata="site").replicates,
        lambda fit: fit.bootstrap(3, kind="parametric").replicates,
        lambda fit: fit.anova(test="score"),
        lambda fit: fit.with_cov(cluster="zone").predict_interval(),
        lambda fit: fit.with_cov(cluster="zone").bootstrap(3).replicates,
    ],
)
def test_batches_give_the_answer_in_memory(both, ask):
    assert_same(*map(ask, both(COUNTS, "poisson", exposure="t")))


def test_batches_do_so_with_several_predictors(both):
    fits = both("y ~ g + z", ZERO_INFLATED, formulas={"zero": "~ x"})
    for ask in (
        lambda fit: fit.predict_interval(scale="zero"),
        lambda fit: fit.slope("x", by="site"),
        lambda fit: fit.bootstrap(2).replicates,
    ):
        assert_same(*map(ask, fits), 1e-6)
    smaller = both("y ~ z", ZERO_INFLATED, formulas={"zero": "~ x"})
    assert_close(
        *(gj.compare(*pair, "wald").statistic for pair in zip(smaller, fits, strict=True)), 1e-6
    )


def test_batches_studentize_and_profile(both):
    fits = both("t ~ z", "gamma", "log")
    assert_same(*(fit.bootstrap(4).conf_int(0.2, "studentized") for fit in fits))
    assert_same(*(fit.conf_int(method="profile") for fit in fits))


def test_batches_name_their_boundary_rows_and_profile_them(both):
    data = DATA.assign(any=DATA["any"] | (DATA.site == 2), last=1 * (DATA.site == 2))
    got, want = both("any ~ last", "binomial", "log", data=data)
    assert got.boundary_rows == want.boundary_rows == data.index[data.site == 2].tolist()
    assert_same(got.conf_int(), want.conf_int(), 1e-6)


def test_batches_keep_the_order_of_categories(both):
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "a", "b"]))
    assert_same(*(fit.slope("x", by="g") for fit in both(COUNTS, "poisson", data=data)))


def test_batches_profile_a_firth_fit(both):
    assert_same(
        *(fit.tidy().iloc[:, :-1] for fit in both("any ~ z", "binomial", method="firth")), 1e-6
    )


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_fits_are_compared_however_each_holds_its_rows(both, test):
    smaller, larger = both("y ~ log(2 * x)", "poisson"), both(COUNTS, "poisson")
    found = [gj.compare(small, large, test).statistic for small in smaller for large in larger]
    assert_close(found, [found[-1]] * 4, 1e-8)
    with pytest.raises(gj.InputError, match="cannot reproduce t of"):
        gj.compare(both("y ~ log(x) + t", "poisson")[0], larger[0], test)


def test_batches_name_their_separated_rows_and_are_plotted(both):
    got, want = both("any ~ g + z", "binomial", data=DATA.assign(any=DATA["any"] * (DATA.g < "c")))
    assert got.separated_rows == want.separated_rows == DATA.index[DATA.g == "c"].tolist()
    assert_same(got.predict(), want.predict())
    assert_same(
        *(quietly(fit.slope, "z", method="bootstrap", n=3, level=0.2) for fit in (got, want))
    )
    assert classification.roc(got).auc == pytest.approx(classification.roc(want).auc)
    for draw in (lambda fit: plots.curve(fit, "z"), plots.residuals):
        assert_close(*(draw(fit).lines[-1].get_xydata() for fit in (got, want)), 1e-7, floor=1e-2)
    plt.close("all")


@pytest.mark.parametrize(
    ("response", "family", "formulas"),
    [("y", "poisson", None), ("y", ZERO_INFLATED, {"zero": "~ z"}), ("grade", "multinomial", None)],
)
def test_a_sparse_design_stays_sparse(sparse_and_dense, response, family, formulas, monkeypatch):
    got, want = sparse_and_dense(f"{response} ~ C(zone):z + x", family, formulas=formulas)
    asks = (
        lambda fit: fit.predict_interval(DATA),
        lambda fit: fit.slope("z", by="g"),
        lambda fit: fit.contrast("zone", 0, 5),
    )
    answers = [ask(want) for ask in asks]
    assert_same(*(fit.bootstrap(2).replicates for fit in (got, want)), 1e-6)
    monkeypatch.setattr(Split, "__array__", None)
    for ask, answer in zip(asks, answers, strict=True):
        assert_same(ask(got), answer, 1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_wald_comparison_with_several_predictors_tests_the_added_terms(family):
    small, large = (gj.glm(f"grade ~ {terms}", DATA, family) for terms in ("t", "t + z"))
    want = large.anova(test="wald").loc["z", "statistic"]
    assert gj.compare(small, large, "wald").statistic == pytest.approx(want, 1e-8)


def test_a_penalised_fit_has_point_effects_and_resamples_with_its_penalty():
    options = {"family": "poisson", "penalty": gj.Penalty(0.05)}
    fit = gj.glm("y ~ t + z", DATA, **options)
    assert isinstance(fit, gj.Result)
    assert not hasattr(fit, "conf_int")
    slope = fit.slope("z")
    assert list(slope) == ["estimate"]
    assert_close(slope["estimate"], [fit.coef["z"] * fit.predict().mean()], 1e-10)
    assert_close((fit.residuals() ** 2).sum(), fit.deviance, 1e-10)
    boot = fit.bootstrap(2)
    again = gj.glm("y ~ t + z", DATA, freq_weights=boot._resamples.scheme.draw(1)[1], **options)
    assert_close(boot.replicates.iloc[1], again.coef, 1e-7)


@pytest.mark.parametrize(
    ("response", "family", "formulas"),
    [
        ("y", ZERO_INFLATED, {"zero": "~ z"}),
        ("grade", "multinomial", None),
        ("grade", "ordinal", None),
    ],
)
def test_a_path_with_several_predictors_ends_at_the_plain_fit(response, family, formulas):
    model = f"{response} ~ t + z", DATA, family
    path = gj.glm_path(*model, formulas=formulas, lambdas=[10, 0.01, 1e-10])
    fit, plain = path.at(1e-10), gj.glm(*model, formulas=formulas)
    assert path.n_nonzero.iloc[0] == 0
    assert_same(fit.predict(DATA), plain.predict(DATA), 1e-5)
    assert_same(fit.slope("z", by="g"), plain.slope("z", by="g")[["estimate"]], 1e-5)
    assert list(fit.summary().labels) == list(plain.terms)
    assert len(plots.path(path).get_legend().texts) == path.n_nonzero.iloc[-1]
    plots.curve(fit, "z")
    plt.close("all")
