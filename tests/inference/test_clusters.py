"""CR2 and CR3: against R, against their definition in matrices of rows by rows, and by level."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import glmjax as gj
from glmjax.api import files
from glmjax.inference import satterthwaite, streamed
from tests.cases import assert_close, assert_p_values, fit_case, quietly, reference

UNEQUAL = [10, 10, 15, 15, 20, 30, 40, 60, 100, 200]


def clinics(sizes, seed=0):
    rng, clinic = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x, z = rng.normal(size=(2, len(clinic)))
    treated = 1.0 * (clinic % 3 == 0)
    eta = 0.6 * x + 0.3 * treated + 0.3 * rng.normal(size=len(sizes))[clinic]
    columns = {"clinic": clinic, "x": x, "z": z, "treated": treated, "w": 1 + rng.random(len(x))}
    columns |= {"count": rng.poisson(np.exp(1 + eta)), "amount": eta + rng.normal(size=len(x))}
    columns |= {"yes": 1 * (rng.logistic(size=len(x)) < eta), "arm": rng.choice([*"abc"], len(x))}
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


class Definition:
    """Pustejovsky and Tipton's formulas, for a canonical link."""

    def __init__(self, fit, table, cov="HC2", weights=1.0):
        X, mu = np.asarray(fit._estimate.data.X), fit.predict().to_numpy()
        unit = {"gaussian": mu**0, "poisson": mu, "binomial": mu * (1 - mu)}[fit.family.name]
        v, D = unit / weights, X * unit[:, None]
        bread = np.linalg.inv(D.T @ (D / v[:, None]))
        self.spread, self.loadings = np.diag(v) - D @ bread @ D.T, []
        for rows in table.groupby("clinic").indices.values():
            own, root = self.spread[np.ix_(rows, rows)], np.sqrt(np.outer(v[rows], v[rows]))
            sizes, axes = np.linalg.eigh(root * own)
            powers = np.where(sizes > 1e-12 * sizes[-1], abs(sizes) + 1e-300, np.inf) ** -0.5
            A = root * (axes * powers @ axes.T) if cov == "HC2" else np.linalg.inv(own) * v[rows]
            self.loadings.append(np.zeros(X.shape))
            self.loadings[-1][rows] = A @ (D / v[:, None])[rows] @ bread
        shares = (fit._estimate.data.y - mu) @ np.array(self.loadings)
        self.cov = shares.T @ shares

    def df(self, L):
        L = np.atleast_2d(L)
        G, q = np.hstack(np.array(self.loadings) @ L.T), len(L)
        P = (G.T @ self.spread @ G).reshape(-1, q, len(self.loadings), q)
        unit = np.linalg.inv(np.linalg.cholesky(np.einsum("gsgt->st", P)))
        P = np.einsum("as,gsht,bt->ghab", unit, P, unit)
        return q * (q + 1) / ((P * P.mT).sum() + (np.einsum("ghss->gh", P) ** 2).sum())


@pytest.mark.parametrize("case", reference("cr2"))
def test_reference(case):
    fit, want = fit_case(case, cluster=case["cluster"]), case["expected"]
    assert_close([fit.se, fit.df], [want["se"], want["df"]], 1e-7)
    assert_p_values(fit.p_value, want["p"])
    assert fit.n_clusters == (want["n_clusters"],)


@pytest.mark.parametrize(
    ("formula", "family", "sizes", "options"),
    [
        ("count ~ x + z + treated", "poisson", UNEQUAL, {}),
        ("count ~ x + z + treated", "poisson", UNEQUAL, {"cov": "HC3"}),
        ("count ~ x + z + C(clinic)", "poisson", UNEQUAL, {}),
        ("count ~ x + z + C(clinic)", "poisson", [6, 9] * 40, {}),
        ("amount ~ x + z + treated", "gaussian", UNEQUAL, {"weights": "w"}),
        ("amount ~ x + z + treated", "gaussian", [1, 2, 5] * 60, {"cov": "HC3"}),
        ("yes ~ x + z + treated", "binomial", [1, 2, 5] * 60, {}),
        ("yes ~ x + z", "binomial", [1500, 700, 40, 30, 20], {}),
    ],
)
def test_every_combination_follows_the_definition(formula, family, sizes, options, tmp_path):
    table = clinics(sizes)
    fit = gj.glm(formula, table, family, cluster="clinic", **options)
    weights = table["w"].to_numpy() if "weights" in options else 1.0
    want, units = Definition(fit, table, options.get("cov", "HC2"), weights), np.eye(len(fit.terms))
    fit.save(tmp_path / "fit.json")
    for got in (fit, gj.load(tmp_path / "fit.json")):
        assert_close(got.se, np.sqrt(want.cov.diagonal()), 1e-6)
        assert_close(got.df[:6], [want.df(unit) for unit in units[:6]], 1e-6)
        L = units[[fit.terms.index("x"), fit.terms.index("z")]]
        test, eta, gaps = got.hypothesis("x = 0, z = 0"), want.df(L), L @ fit.coef
        f = gaps @ np.linalg.solve(L @ want.cov @ L.T, gaps) * (eta - 1) / (2 * eta)
        assert_close([test.statistic, test.df_denominator], [f, eta - 1], 1e-6)
        assert_close(test.p_value, stats.f.sf(f, 2, eta - 1), 1e-4)
        band = got.predict_interval(table[:120], scale="link")[:3]
        df = [want.df(row) for row in np.asarray(fit._estimate.data.X[:3])]
        assert_close((band["upper"] - band["estimate"]) / band["se"], stats.t.isf(0.025, df), 1e-6)


def test_every_route_to_one_combination_gives_one_answer():
    table = clinics(UNEQUAL)
    fit = gj.glm("amount ~ x + treated", table, cluster="clinic")
    row, columns = fit.tidy().loc["treated"], ["estimate", "se", "lower", "upper", "p_value"]
    for got in (fit.contrast("treated", 0, 1), fit.delta(lambda b: b["treated"], null=0)):
        assert_close(np.ravel(got[columns]), row[columns], 1e-8)
    small = gj.glm("amount ~ x", table)
    tests = fit.hypothesis("treated = 0"), gj.compare(small, fit), fit.anova().loc["treated"]
    assert_close([test.p_value for test in tests], [row["p_value"]] * 3, 1e-8)
    assert_close(np.ravel(fit.slope("x")["p_value"]), [fit.p_value["x"]], 1e-6)
    assert "CR2, 10 clusters" in str(fit)
    assert fit.with_cov("HC0", "clinic").df.tolist() == [9] * 3
    assert np.isinf(gj.glm("count ~ x", table, "poisson").df).all()


@pytest.mark.parametrize("cov", [None, "HC0", "HC1"])
def test_separated_clusters_are_not_counted(cov):
    table = clinics(UNEQUAL).assign(closed=lambda t: 1.0 * (t["clinic"] < 3))
    table["count"] *= 1 - table["closed"]
    whole, rest = (
        quietly(gj.glm, formula, rows, "poisson", cov=cov, cluster="clinic")
        for formula, rows in (
            ("count ~ z + closed", table),
            ("count ~ z", table.query("closed < 1")),
        )
    )
    assert whole.n_clusters == rest.n_clusters == (7,)
    assert_close(whole.p_value["z"], rest.p_value["z"], 1e-7)


def test_several_predictors_are_corrected_as_one_is():
    table = clinics(UNEQUAL)
    got, want = (
        gj.glm("yes ~ x + treated", table, family, cov="HC3", cluster="clinic")
        for family in ("multinomial", "binomial")
    )
    assert_close([got.se, got.df], [want.se, want.df], 1e-6)
    spread = gj.Family(jax.scipy.stats.norm.logpdf, parameters={"sigma": "log"})
    got, want = (gj.glm("amount ~ x", table, f, cluster="clinic") for f in (spread, "gaussian"))
    assert_close([got.se[:2], got.df[:2]], [want.se, want.df], 0.1)


def p_values_by_totals(family, sizes, treated, totals):
    """CR2's test of a treatment that whole clusters get needs only their totals, a row for each."""
    effect = variance = mean = squares = 0
    for sign, arm in [(1, treated), (-1, ~treated)]:
        n, mu = sizes[arm, None], totals[arm].sum(axis=0) / sizes[arm].sum()
        unit = {"gaussian": mu**0, "poisson": mu, "binomial": mu * (1 - mu)}[family]
        effect += sign * {"gaussian": np.array, "poisson": np.log, "binomial": logit}[family](mu)
        loads = (np.eye(len(n)) - n / n.sum()) / np.sqrt(1 - n / n.sum()) / n.sum()
        variance += ((loads @ totals[arm] / unit) ** 2).sum(axis=0)
        P = loads @ (n * loads.T)
        mean, squares = mean + P.trace() / unit, squares + (P**2).sum() / unit**2
    return 2 * stats.t.sf(abs(effect) / np.sqrt(variance), mean**2 / squares)


@pytest.mark.parametrize(
    ("sizes", "levels"),
    [
        (UNEQUAL, [0.083, 0.066, 0.082]),
        ([4, 6, 8, 12, 16, 20, 30] * 7 + [40], [0.053, 0.05, 0.054]),
    ],
)
def test_the_level_is_that_of_the_manual(sizes, levels):
    """Of a true null, where the clusters differ. A few fits show that the closed form is theirs."""
    rng, sizes = np.random.default_rng(1), np.array(sizes)
    clinic, treated = (
        np.repeat(range(len(sizes)), sizes),
        np.isin(np.arange(len(sizes)) % 10, [0, 3, 5, 9]),
    )
    X, eta = (
        np.c_[np.ones(len(clinic)), treated[clinic]],
        rng.normal(0, 0.25, (len(sizes), 100_000)),
    )
    draws = {
        "gaussian": lambda n, eta: rng.normal(n * eta, np.sqrt(n)),
        "binomial": lambda n, eta: rng.binomial(n, expit(eta)),
        "poisson": lambda n, eta: rng.poisson(n * np.exp(eta)),
    }
    for (family, draw), level in zip(draws.items(), levels, strict=True):
        Y, closed_form = (
            draw(1, eta[clinic, :16]),
            partial(p_values_by_totals, family, sizes, treated),
        )
        fits = gj.glm_many(X, None, family, responses=Y, cluster=clinic)
        assert_close(
            fits.p_value.iloc[:, 1], closed_form(np.add.reduceat(Y, sizes.cumsum() - sizes)), 1e-5
        )
        assert abs((closed_form(draw(sizes[:, None], eta)) < 0.05).mean() - level) < 0.003


def test_a_fit_in_batches_gathers_its_clusters_in_several_passes(tmp_path, monkeypatch):
    table = clinics([9000, 7000, 300, 200, 100, 20, 5])
    table.to_parquet(path := tmp_path / "rows.parquet", row_group_size=2000)
    want = gj.glm("yes ~ x + treated", table, "binomial", cluster="clinic")
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(streamed, "_HELD_CELLS", 20_000)
    got = gj.glm("yes ~ x + treated", path, "binomial", cluster="clinic")
    assert_close([got.se, got.df], [want.se, want.df], 1e-6)
    assert_close(got.anova()["p_value"], want.anova()["p_value"], 1e-5)


def test_a_saved_model_that_is_too_wide_says_that_its_df_are_bounds(tmp_path, monkeypatch):
    fit = gj.glm("amount ~ x + z + arm + treated", clinics(UNEQUAL[3:]), cluster="clinic")
    want = fit.df
    monkeypatch.setattr(satterthwaite, "_CELLS", 1000)
    fit.save(tmp_path / "fit.json")
    loaded = gj.load(tmp_path / "fit.json")
    assert loaded.hypothesis("x = 0").df_denominator == want["x"]
    with pytest.warns(gj.FitWarning, match="too wide"):
        assert_close(loaded.hypothesis("x = z").df_denominator, want[["x", "z"]].min(), 1e-12)


def test_a_sparse_design_follows_the_definition():
    table = clinics([12, 18] * 100).assign(make=lambda t: np.arange(len(t)) % 90)
    for formula in ("count ~ x + C(clinic)", "count ~ x + C(make)"):
        fit = gj.glm(formula, table, "poisson", cluster="clinic")
        X = np.asarray(fit._estimate.data.X)
        dense = gj.glm(X, table["count"], "poisson", cluster=table["clinic"])
        assert_close([fit.se, fit.df], [dense.se, dense.df], 1e-6)
    want = Definition(fit, table)
    assert_close(fit.se, np.sqrt(want.cov.diagonal()), 1e-6)
    assert_close(fit.df[:3], [want.df(unit) for unit in np.eye(len(fit.terms))[:3]], 1e-6)
