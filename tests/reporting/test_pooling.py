"""Rubin's rules against mice and mitools, and on fits that disagree in ways that they must not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax.inference import rubin
from tests.cases import quietly, read


def borrow(column, blank, k):
    known = column[~blank].to_numpy()
    return column.mask(blank, known[(column.index + k) % len(known)])


@pytest.fixture(scope="module")
def imputed():
    table = read("birthwt")
    blanks = {"lwt": table.index % 3 == 0, "race": table.index % 4 == 1}
    return [
        table.assign(**{name: borrow(table[name], blank, k) for name, blank in blanks.items()})
        for k in range(1, 7)
    ]


@pytest.fixture(scope="module")
def pooled(imputed):
    return gj.pool(gj.glm("low ~ C(race) * smoke + lwt", own, "binomial") for own in imputed)


@pytest.mark.parametrize(("response", "family"), [("bwt", "gaussian"), ("low", "binomial")])
def test_as_mice(imputed, from_r, response, family):
    got = gj.pool([gj.glm(f"{response} ~ C(race) + lwt + smoke", own, family) for own in imputed])
    table, tests, want = got.tidy(), got.anova(), from_r[family]
    for name in ("estimate", "se", "df", "fmi"):
        assert_allclose(table[name], want[name], 1e-6)
    assert_allclose(
        tests.loc["C(race)", ["statistic", "df", "df_denominator", "p_value"]], want["race"], 1e-6
    )
    assert_allclose(tests["p_value"][1:], got.p_value[3:])
    assert_allclose(np.diag(got.cov), got.se**2)
    assert_allclose(got.hypothesis("race: 2 = race: 3 = 0").p_value, tests["p_value"]["C(race)"])


def test_a_survey_keeps_its_design(from_r):
    people, design = (
        read("nhanes"),
        gj.Survey(weights="WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU"),
    )
    high = people["HI_CHOL"]
    tables = (people.assign(HI_CHOL=borrow(high, high.isna(), k)) for k in range(1, 5))
    got = gj.pool(
        gj.glm("HI_CHOL ~ C(race) + agecat", own, "binomial", survey=design) for own in tables
    )
    assert_allclose([got.coef, got.se], [*from_r["survey"].values()], 1e-6)
    assert got.df.between(5, 12 * 13 / 15).all()  # each fit has 12
    assert got.anova()["df_denominator"].between(5, 12).all()
    link = got.contrast("race", 1, 2, "link")
    assert_allclose(link["p_value"], got.p_value["C(race)[T.2]"])


def test_effects_and_means_are_pooled_on_the_scale_of_their_tests(pooled):
    def check(got, each):
        values, errors = np.moveaxis([own[["estimate", "se"]] for own in each], 2, 0)
        total = (errors**2).mean(axis=0) + 7 / 6 * values.var(axis=0, ddof=1)
        assert_allclose(got[["estimate", "se"]].T, [values.mean(axis=0), np.sqrt(total)])

    def logged(table):
        return table.assign(estimate=np.log(table["estimate"]), se=table["se"] / table["estimate"])

    for ask in (
        lambda fit: fit.slope("lwt", by="ui"),
        lambda fit: logged(fit.contrast("smoke", 0, 1, "ratio")),
        lambda fit: fit.means("race").tidy(),
        lambda fit: fit.means("race", by="smoke", average="grid").versus(),
    ):
        check(ask(pooled), map(ask, pooled.fits))


@pytest.mark.parametrize("options", [{}, {"cluster": "age"}])
@pytest.mark.parametrize("type", [1, 2, 3])
def test_copies_of_one_fit_have_its_statistics(births, options, type):
    fit = quietly(gj.glm, "bwt ~ race * smoke + I(age + 1e6) + I(2 * smoke)", births, **options)
    got = quietly(gj.pool, [fit] * 3).anova(type)
    want = fit.with_cov(**options).anova(type, "f" if options else "wald")
    assert got["df"].tolist() == want["df"].tolist()
    assert_allclose(got["statistic"] * (1 if options else got["df"]), want["statistic"], 1e-6)


def test_it_reads_like_a_fit(pooled):
    assert "Pooled over 6 imputations" in str(pooled)
    assert "race: 2 & smoke" in pooled.summary().labels
    assert_allclose(
        pooled.tidy(True, reference=True).dropna()[["lower", "upper"]], np.exp(pooled.conf_int())
    )
    assert (gj.pool(pooled.fits, df=np.inf).df > pooled.df).all()


def test_coefficients_that_change_their_meaning_are_named(imputed):
    with pytest.warns(gj.FitWarning, match=r"own knots or scaling for `ns\(lwt, 3\)`, so"):
        gj.pool(gj.glm("low ~ ns(lwt, 3) + scale(age)", own, "binomial") for own in imputed)
    fixed = "low ~ ns(lwt, knots=[110, 140], lower_bound=80, upper_bound=250)"
    gj.pool(gj.glm(fixed, own, "binomial") for own in imputed)


def test_a_separated_imputation_leaves_no_number(pooled, imputed):
    apart = imputed[0].assign(low=imputed[0]["low"] * imputed[0].eval("race != 2 or smoke == 0"))
    fits = [*pooled.fits, quietly(pooled.fits[0].update, data=apart)]
    with pytest.warns(gj.FitWarning, match="No pooled standard error for .*: 1 of the fits"):
        got = gj.pool(fits)
    assert got.p_value.isna().sum() == 1
    with pytest.raises(gj.InputError, match="Fit 7 does not determine"):
        got.anova()


def test_refusals(pooled, imputed):
    first = pooled.fits[0]
    for message, other in {
        "differ in their terms": first.update(data=imputed[1].query("race != 3")),
        "differ in their models": first.update(link="probit"),
        "differ in their responses": first.update("ui ~ ."),
        "kinds of standard error": first.with_cov("HC1"),
        "penalised": first.update(penalty=gj.Penalty(0.1)),
        "not DataFrame": imputed[0],
    }.items():
        with pytest.raises(gj.InputError, match=message):
            gj.pool([first, other])
    with pytest.raises(gj.InputError, match="two or more"):
        gj.pool(first)
    with pytest.raises(gj.InputError, match="no bootstrap"):
        pooled.slope("lwt", method="bootstrap")


def test_tests_are_combined_by_d2():
    """By hand, for chi-squares of 1, 4 and 9 on 2 df: the roots' variance is 1, so r is 4/3."""
    found = rubin.combine(np.exp(-np.array([1, 4, 9]) / 2), 2)
    assert_allclose([found.statistic, found.df_denominator], [0, 49 / 16])
    found = rubin.combine(np.exp(-np.array([16, 25, 36]) / 2), 2)
    assert_allclose(found.statistic, (77 / 6 - 8 / 3) / (7 / 3))


def test_smooths_are_tested_too(births):
    fit = gj.glm("low ~ smoke + s(lwt, k=5)", births, "binomial")
    same = gj.pool([fit, fit]).anova()
    assert_allclose(same.p_value[fit.smooths.index], fit.smooths.p_value)


def test_a_pooled_smooth_shows_every_imputation(births):
    tables = births, births.assign(lwt=births.lwt.mask(births.index % 3 == 0, 130))
    fits = [gj.glm("low ~ smoke + s(lwt, k=5)", own, "binomial") for own in tables]
    with pytest.warns(gj.FitWarning, match="own knots"):
        pooled, swapped = gj.pool(fits), gj.pool(fits[::-1])
    assert str(pooled) == str(swapped)
    cells = gj.table({"one": fits[0], "all": pooled}, True, terms="lwt").to_frame().iloc[0]
    edf = [fit.smooths.edf.iloc[0] for fit in fits]
    assert cells.tolist()[::2] == [f"Smooth, {own:.1f} edf" for own in (edf[0], np.mean(edf))]


def test_fits_must_treat_their_groups_alike(births):
    fits = [gj.glm("low ~ smoke", births, "binomial", **{k: "race"}) for k in ("absorb", "strata")]
    with pytest.raises(gj.InputError, match="treatment of groups"):
        gj.pool(fits)
