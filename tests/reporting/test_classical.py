"""Fisher's and Mantel and Haenszel's tests, and the test of proportional odds."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.api import files
from glmjax.data import sources
from tests.cases import read


def test_fisher_s_test_is_r_s(births, from_r):
    table = gj.two_by_two(pd.crosstab(births["smoke"], births["low"]), exposed=1, case=1)
    assert_allclose(table.fisher(), from_r["fisher"], 1e-4)  # R's roots have few digits


@pytest.mark.parametrize("counts", [[[0, 9], [4, 2]], [[3, 0], [0, 3]], [[300, 2], [9000, 700]]])
def test_exact_limits_are_scipy_s(counts):
    got, want = (
        gj.two_by_two(counts, exposed=0, case=0).fisher(0.99),
        scipy.stats.contingency.odds_ratio(counts),
    )
    assert_allclose(got[:3], [want.statistic, *want.confidence_interval(0.99)], 1e-7)


def test_exact_limits_approach_wald_s():
    table = gj.two_by_two([[120_000, 380_000], [119_000, 381_000]], exposed=0, case=0)
    assert_allclose(table.fisher()[:3], table.tidy().loc["odds ratio"][:3], 1e-4)


def test_mantel_haenszel_is_r_s_however_the_strata_come(births, from_r):
    stacked, want = (
        pd.crosstab([births["race"], births["smoke"]], births["low"]),
        from_r["mantel_haenszel"],
    )
    by_name = {race: stacked.loc[race] for race in {*births["race"]}}
    by_name["no smokers"] = {0: {0: 5, 1: 2}}
    for tables in (stacked, by_name, stacked.to_numpy().reshape(3, 2, 2)):
        got = gj.mantel_haenszel(tables, exposed=1, case=1)
        assert_allclose(got.tidy().loc["odds ratio"], want["odds_ratio"], 1e-9)
    assert_allclose(got.test(correction=True).statistic, want["corrected"])
    assert_allclose(got.homogeneity().statistic, 3.125007783)  # from statsmodels' StratifiedTable
    assert "1 more strata lack a group" in str(gj.mantel_haenszel(by_name, exposed=1, case=1))


def test_copies_of_one_stratum_give_wald_s_intervals():
    counts = np.array([[12, 238], [7, 743]])
    want = gj.two_by_two(3 * counts, exposed=0, case=0).tidy().iloc[2:, :3]
    assert_allclose(gj.mantel_haenszel([counts] * 3, exposed=0, case=0).tidy().iloc[:, :3], want)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([[1, 2], [3, 4]], "Each stratum needs a table"),
        (pd.DataFrame([[1, 2], [3, 4]]), "Each stratum needs a table"),
        ([[[1, -2], [3, 4]]], "A count is -2"),
        ([[[1, 2], [0, 0]]], "No stratum holds both"),
    ],
)
def test_strata_that_cannot_be_used(tables, message):
    with pytest.raises(gj.InputError, match=message):
        gj.mantel_haenszel(tables, exposed=0, case=0)


@pytest.fixture(scope="module")
def homes():
    table = read("housing")
    return table.assign(Sat=pd.Categorical(table["Sat"], ["Low", "Medium", "High"], ordered=True))


def test_proportional_odds_by_the_wider_model_s_own_score(homes):
    fit = gj.glm("Sat ~ Infl + Type + Cont", homes, "ordinal", freq_weights="Freq")
    X, y, counts = fit.model_matrix().to_numpy(), homes["Sat"].cat.codes, homes["Freq"].to_numpy()

    def shares(theta):  # six slopes, two thresholds, and how the second's slopes differ
        below = theta[6:8, None] - X @ theta[:6] - np.outer([0, 1], X @ theta[8:])
        return np.diff(1 / (1 + np.exp(-below)), axis=0, prepend=0, append=1)

    at = np.r_[fit.coef, np.zeros(6)]
    slopes = np.array([shares(at + 1e-20j * unit).imag * 1e20 for unit in np.eye(14)])
    scores = (slopes / shares(at))[:, y, range(len(y))]
    information = np.einsum("ikn,jkn,kn->ij", slopes, slopes, counts / shares(at))
    table = fit.proportional_odds()
    for term, columns in {"All terms": range(8, 14), "Infl": [8, 9], "Cont": [13]}.items():
        used = [*range(8), *columns]
        score = scores[used] @ counts
        want = len(columns), score @ np.linalg.solve(information[np.ix_(used, used)], score)
        assert_allclose(table.loc[term][:2], want, 1e-6)

    efficient = scores[8:] - information[8:, :8] @ np.linalg.solve(information[:8, :8], scores[:8])
    total = efficient @ counts
    want = total @ np.linalg.solve(efficient * counts @ efficient.T, total)
    assert_allclose(fit.with_cov("HC0").proportional_odds()["statistic"].iloc[0], want, 1e-6)


def test_proportional_odds_follows_clusters_wherever_the_rows_are(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    once = pd.DataFrame({"x": rng.normal(size=200), "z": rng.random(200), "id": range(200)})
    once["y"] = np.digitize(once["x"] + rng.logistic(size=200) * np.exp(once["x"] / 2), [-1, 1])
    single = gj.glm("y ~ x + z", once, "ordinal", cluster="id")
    want = single.proportional_odds()
    assert want["p_value"]["x"] < 0.01 < want["p_value"]["z"]

    (thrice := pd.concat([once] * 3)).to_parquet(tmp_path / "rows.parquet")
    surveyed = single.update(data=thrice, cluster=None, survey=gj.Survey(cluster="id"))
    assert_allclose(surveyed.proportional_odds()["statistic"], want["statistic"], 1e-6)
    moved = single.update(". ~ I(x + 1e6) + z", data=thrice)
    assert_allclose(moved.proportional_odds(), want, 1e-6)
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 900)
    assert_allclose(single.update(data=tmp_path / "rows.parquet").proportional_odds(), want, 1e-6)


def test_only_an_ordinal_fit_has_the_test(fit):
    with pytest.raises(gj.InputError, match="Only an ordinal fit"):
        fit.proportional_odds()
