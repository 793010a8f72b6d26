"""The errors and tests that a fit gets when none are asked for, alone and in a batch."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import glmjax as gj
from glmjax.api import files
from tests.cases import assert_close, quietly, read

NUMBERS = ["estimate", "se", "statistic", "p_value", "lower", "upper"]
TUMOURS = read("endometrial")


def flat(fit):
    return " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("yes", "binomial", {}),
        ("yes", "binomial", {"method": "firth"}),
        ("yes", "binomial", {"cluster": "site"}),
        ("yes", "quasibinomial", {}),
        ("yes", "gaussian", {}),
        ("f", "multinomial", {}),
    ],
)
def test_the_scale_of_sampling_weights_changes_nothing(people, response, family, options):
    formula = f"{response} ~ x + g"
    fits = [
        gj.glm(formula, people.assign(w=scale * people["w"]), family, weights="w", **options)
        for scale in (1e-3, 1e4)
    ]
    assert_close(*(fit.tidy()[NUMBERS] for fit in fits), 1e-5)
    assert_close(*(fit.anova() for fit in fits), 1e-5)
    assert "sampling weights `w`" in flat(fits[0])
    assert "AIC" not in flat(fits[0])


@pytest.mark.parametrize(
    ("response", "family", "options", "cov"),
    [
        ("yes", "binomial", {"weights": "w"}, "HC0"),
        ("yes", "poisson", {}, "HC0"),
        ("yes", "quasipoisson", {}, "HC0"),
        ("yes", "poisson", {"exposure": "w"}, "model"),  # times to an event
        ("yes", "binomial", {"weights": "f"}, "model"),
        ("wins", "binomial", {"weights": "w", "trials": "tries"}, "model"),
        ("count", "poisson", {"weights": "w"}, "model"),
    ],
)
def test_the_default_in_every_route(people, response, family, options, cov, tmp_path, monkeypatch):
    formula = f"{response} ~ x"
    fit, want = (gj.glm(formula, people, family, cov=kind, **options) for kind in (None, cov))
    fit.save(tmp_path / "fit.json")
    people.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    streamed = gj.glm(formula, tmp_path / "rows.parquet", family, **options)
    for got in (fit.with_cov(), gj.load(tmp_path / "fit.json"), streamed):
        assert_close(got.se, want.se, 1e-7)
        assert str(got) == str(fit)
    batch = gj.glm_many("~ x", people, family, responses=[response], **options)
    assert_close(batch.se.loc[response], want.se, 1e-7)
    assert ("robust (HC0)" in flat(fit)) == ("robust (HC0)" in flat(batch)) == (cov == "HC0")


def test_sampling_weights_give_no_likelihood_intervals_on_a_boundary():
    rows = {"x": np.repeat([0, 1, 2], 10), "y": [1] * 2 + [0] * 8 + [1] * 7 + [0] * 3 + [1] * 10}
    fit = quietly(gj.glm, "y ~ x", rows, "binomial", "log", weights=100.5)
    assert fit.tidy()[NUMBERS[1:]].isna().all(axis=None)
    assert "Use the bootstrap" in flat(fit)
    assert np.isfinite(quietly(fit.bootstrap, 40).se).all()


def test_every_summary_says_how_it_is_weighted(people):
    for options, words in [
        ({}, "unweighted"),
        ({"weights": "w", "freq_weights": "f"}, "precision weights `w` and frequency weights `f`"),
    ]:
        for result in (
            gj.glm("amount ~ x", people, **options),
            gj.glm("amount ~ x", people, penalty=gj.Penalty(0.1), **options),
            gj.glm_path("amount ~ x + z", people, **options),
            gj.glm_by("amount ~ x", people, by="g", **options),
        ):
            assert words in flat(result)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {}),
        ("binomial", {"weights": "w"}),
        ("binomial", {"cov": "HC3"}),
        ("binomial", {"cluster": "site"}),
        ("binomial", {"cluster": ["site", "day"], "cov": "HC1"}),
        ("binomial", {"method": "firth"}),
        ("binomial", {"method": "firth", "weights": "w"}),
        ("gaussian", {}),
    ],
)
def test_a_batch_has_the_numbers_of_its_single_fits(people, family, options):
    table = people.assign(half=people.index % 2, candidate=people["z"])
    formula, first = "yes ~ x + g", table.query("half == 0")
    pairs = [
        (
            gj.glm_many("~ x + g", table, family, responses=["yes"], **options),
            "yes",
            formula,
            table,
        ),
        (gj.glm_by(formula, table, family, by="half", **options), 0, formula, first),
        (
            gj.glm_scan(formula, people, family, candidates=people[["z"]], **options),
            *("z", f"{formula} + candidate", table),
        ),
    ]
    for batch, name, own, rows in pairs:
        want = gj.glm(own, rows, family, **options)
        for got in (batch.tidy().loc[name], batch[name].tidy()):
            assert_close(got[NUMBERS], want.tidy()[NUMBERS], 1e-5, floor=0.01)
        assert_close(batch.df.loc[name], want.df, 1e-6)
        columns = ["df", "statistic", "p_value"]
        assert_close(batch.test("g").loc[name, columns], want.anova().loc["g", columns], 1e-5)


def test_a_group_with_one_cluster_has_no_errors_and_says_why(people):
    table = people.assign(site=people["site"].where(people["g"] != "a", 0))
    with pytest.warns(gj.FitWarning, match="1 of the models lack"):
        fits = gj.glm_by("amount ~ x", table, by="g", cluster="site")
    assert fits.p_value["x"].isna().tolist() == [True, False, False]
    with pytest.raises(gj.InputError, match="two clusters"):
        fits["a"]


def test_an_estimated_dispersion_gives_f_tests_and_t_profiles(people):
    small, fit = gj.glm("amount ~ 1", people), gj.glm("amount ~ g", people)
    want = stats.f_oneway(*(own for _, own in people.groupby("g")["amount"]))
    both = fit.hypothesis("g[T.b] = 0, g[T.c] = 0")
    for got in (fit.anova().loc["g"], gj.compare(small, fit), both):
        assert_close([got.statistic, got.p_value], want, 1e-8)
    assert_close(fit.tidy(method="profile")[NUMBERS], fit.tidy()[NUMBERS], 1e-6)


def test_firth_fits_get_penalised_likelihood_ratio_tests():
    small, fit = (
        gj.glm(f"HG ~ {terms}", TUMOURS, "binomial", method="firth")
        for terms in ("EH", "NV + PI + EH")
    )
    assert_close(fit.p_value["NV"], 0.0091, 0.005)  # logistf's
    assert_close(fit.anova()["p_value"], fit.p_value[1:], 1e-6)
    X = np.c_[np.ones(len(TUMOURS)), TUMOURS[["EH", "NV", "PI"]]]

    def misfit(coef):
        mu = special.expit(X[:, : len(coef)] @ coef)
        penalty = np.linalg.slogdet(X.T * mu * (1 - mu) @ X)[1]
        return -2 * stats.bernoulli.logpmf(TUMOURS["HG"], mu).sum() - penalty

    held, free = (optimize.minimize(misfit, np.zeros(p)).fun for p in (2, 4))
    assert_close(gj.compare(small, fit).statistic, held - free, 1e-6)


@pytest.mark.parametrize(
    ("formula", "link", "method"),
    [
        ("HG ~ NV + PI + EH", "logit", "ml"),
        ("HG ~ NV + PI + EH", "logit", "firth"),
        ("HG ~ NV + PI + EH", "probit", "jeffreys"),
        ("HG ~ PI + EH", "log", "ml"),
    ],
)
def test_a_profile_interval_touches_zero_at_its_p_value(formula, link, method, tmp_path):
    fit = quietly(gj.glm, formula, TUMOURS, "binomial", link, method=method)
    for term in fit.terms[1:3]:
        assert abs(fit.conf_int(1 - fit.p_value[term]).loc[term]).min() < 1e-4
    fit.save(tmp_path / "fit.json")
    assert gj.load(tmp_path / "fit.json").tidy().equals(fit.tidy())
    options = {"responses": ["HG"], "method": method}
    batch = quietly(gj.glm_many, formula[3:], TUMOURS, "binomial", link, **options)
    assert_close(batch.tidy().loc["HG"][NUMBERS], fit.tidy()[NUMBERS], 1e-5)
    by_wald = fit.tidy(method="wald").dropna()
    assert_close(by_wald["statistic"], by_wald["estimate"] / by_wald["se"], 1e-12)


def test_delta_tests_only_the_null_that_it_is_given(people):
    fit = gj.glm("count ~ x + z", people, "poisson")
    assert "p_value" not in fit.delta(lambda b: b["x"] / b["z"])
    got = fit.delta(lambda b: {"x": b["x"], "z": b["z"]}, null={"z": 0, "x": 0.5})
    assert_close(got["p_value"], [fit.hypothesis("x = 0.5").p_value, fit.p_value["z"]], 1e-9)


def test_a_dispersion_divides_the_deviance_and_not_the_penalty(people):
    fit = gj.glm("count ~ x", people, "quasipoisson", method="firth")
    X, y = np.c_[np.ones(len(people)), people["x"]], people["count"].to_numpy()

    def misfit(coef):
        mu = np.exp(X[:, : len(coef)] @ coef)
        deviance = 2 * (mu - y * np.log(mu)).sum()
        return deviance / fit.dispersion - np.linalg.slogdet(X.T * mu @ X)[1]

    held, free = (optimize.minimize(misfit, np.zeros(p)).fun for p in (1, 2))
    assert_close([fit.statistic["x"] ** 2, fit.anova()["statistic"]["x"]], [held - free] * 2, 1e-4)
