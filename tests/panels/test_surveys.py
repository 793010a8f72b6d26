"""Survey designs against R's survey package, and Newey-West errors against their definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from tests.cases import assert_close, assert_p_values, read, reference

NHANES = {"weights": "WTMEC2YR", "strata": "SDMVSTRA", "cluster": "SDMVPSU"}


def cholesterol(people, **design):
    return gj.glm("HI_CHOL ~ RIAGENDR", people, "binomial", survey=gj.Survey(**NHANES | design))


@pytest.mark.parametrize("case", reference("survey"))
def test_reference(case, tmp_path):
    parts = ("weights", "strata", "cluster", "fpc", "subpopulation")
    survey = gj.Survey(**{part: case[part] for part in parts if part in case})
    fit = gj.glm(case["formula"], read(case["data"]), case["family"], survey=survey)
    fit.save(tmp_path / "fit.json")
    want = case["expected"]
    for own in (fit, gj.load(tmp_path / "fit.json")):
        assert_close(own.coef, want["coef"], 1e-6, want["se"])
        assert_close(own.cov, want["cov"], 1e-6, np.outer(want["se"], want["se"]))
        assert_p_values(own.p_value, want["p"])
        assert (own.nobs, *set(own.df)) == (want["n_used"], want["df_residual"])
        assert str(own) == str(fit)
    test = fit.anova().loc[case["test"]]
    assert_close(test["statistic"], want["wald"]["f"], 1e-6)
    assert_p_values([test["p_value"]], [want["wald"]["p"]])


@pytest.mark.parametrize(
    ("lonely", "se"),
    [
        ("certainty", [0.15100356766802, 0.082475167867115]),
        ("adjust", [0.16157772032737, 0.094286108550847]),
        ("average", [0.16220385126013, 0.08859254167281]),
    ],
)
def test_lonely_units_get_the_remedies_of_r(lonely, se):
    people = read("nhanes").query("not (SDMVSTRA in (75, 80) and SDMVPSU > 1)")
    with pytest.raises(gj.InputError, match=r"strata (75 and 80|80 and 75) have a single"):
        cholesterol(people)
    fit = cholesterol(people, lonely=lonely)
    assert_allclose(fit.se, se, 1e-6)
    assert set(fit.df) == {13}


def test_rows_that_are_left_out_still_count_their_units():
    people = read("nhanes")
    inside = (people.SDMVPSU == 1) | (people.SDMVSTRA > 80)
    domain = cholesterol(people, subpopulation=inside)
    weightless = cholesterol(people, weights=people.WTMEC2YR * inside * 1e-9)
    incomplete = cholesterol(people.assign(HI_CHOL=people.HI_CHOL.where(inside)))
    for fit in (weightless, incomplete):
        assert_allclose(fit.tidy().iloc[:, :6], domain.tidy().iloc[:, :6], 1e-8)


def test_the_population_counts_give_the_weights():
    fit = gj.glm("api00 ~ ell", read("apistrat"), survey=gj.Survey(strata="stype", fpc="fpc"))
    assert_allclose(fit.coef, [747.54379402559, -3.7289048390088], 1e-9)
    assert_allclose(fit.se, [9.9431915593549, 0.31798930397562], 1e-9)


def test_several_predictors_match_svyolr():
    schools = read("apistrat").assign(band=lambda d: pd.cut(d.api00, [0, 600, 720, 1000]))
    fit = gj.glm("band ~ ell", schools, "ordinal", survey=gj.Survey("pw", strata="stype"))
    assert_allclose(fit.se, [0.012561912442564, 0.31883408628344, 0.24018613962449], 1e-3)


def test_effects_and_the_bootstrap_follow_the_design():
    fit = cholesterol(read("nhanes"))
    effect = fit.contrast("RIAGENDR", 1, 2, "odds_ratio").iloc[0]
    row = fit.tidy(exponentiate=True).loc["RIAGENDR"]
    assert_allclose(*(own[["lower", "upper", "p_value"]].astype(float) for own in (effect, row)))
    assert_allclose(fit.bootstrap(600).se, fit.se, 0.1)
    schools = read("apistrat").assign(fpc=0.75)
    fit = gj.glm("api00 ~ ell", schools, survey=gj.Survey("pw", strata="stype", fpc="fpc"))
    assert_allclose(fit.bootstrap(600).se, fit.se, 0.1)


def test_sampling_weights_are_no_precisions():
    schools = read("apistrat")
    fit = gj.glm("api00 ~ 1", schools, survey=gj.Survey("pw"))
    for new in (None, schools[["api00"]]):
        assert np.ptp(fit.predict_interval(new, "prediction")["upper"]) < 1e-9
    assert np.isnan(fit.aic)


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"fpc": "enroll"}, {}, "varies within the stratum"),
        ({"fpc": 60}, {}, "60 in the stratum 'E', from which 100"),
        ({"subpopulation": "ell"}, {}, "Give True or 1 inside"),
        ({"cluster": ["ell", "meals"]}, {}, "give the first stage's"),
        ({"cluster": [None, *range(199)]}, {}, "`cluster` is None in row 0"),
        ({"cluster": "stype"}, {}, "No stratum of the survey has two"),
        ({}, {"weights": "pw"}, "takes no `weights`"),
        ({}, {"cov": "HC1"}, "takes no `cov`"),
    ],
)
def test_bad_designs(design, options, message):
    survey = gj.Survey("pw", strata="stype", **design)
    with pytest.raises(gj.InputError, match=message):
        gj.glm("api00 ~ ell", read("apistrat"), survey=survey, **options)


def test_too_few_units_leave_no_tests():
    schools = read("apistrat").assign(unit=np.arange(200) % 2)
    with pytest.warns(gj.FitWarning, match="too few sampling units"):
        fit = gj.glm("api00 ~ ell", schools, survey=gj.Survey(cluster="unit"))
    assert fit.p_value.isna().all()
    assert "No tests" in str(fit)


@pytest.mark.parametrize("firms", [1, 3])
def test_newey_west_is_bartletts_sum_over_pairs(firms, tmp_path):
    rows = read("grunfeld")[: 20 * firms].drop([4, 24, 44], errors="ignore")
    X, lag = np.c_[np.ones(len(rows)), rows.value], np.subtract.outer(*[rows.year.to_numpy()] * 2)
    shuffled = rows.sample(frac=1, random_state=0)
    fit = gj.glm("invest ~ value", shuffled, cov="HAC", time="year", lags=3)
    pull = np.linalg.pinv(X) * (rows.invest - X @ fit.coef).to_numpy()
    want = pull @ np.maximum(1 - abs(lag) / 4, 0) @ pull.T
    fit.save(tmp_path / "fit.json")
    dates = pd.to_datetime(rows.year.astype(str))
    later = gj.glm("invest ~ value", rows).with_cov("HAC", time=dates, lags=3)
    for own in (fit, later, gj.load(tmp_path / "fit.json")):
        assert_allclose(own.cov, want, 1e-9)
        assert set(own.df) == {17 if firms == 1 else 18}
    assert "from 5 clusters" in str(fit.bootstrap(50))


def test_a_dropped_row_is_a_gap_in_the_series():
    rows = read("grunfeld")[:20].assign(value=lambda d: d.value.where(d.index != 7))
    fits = [gj.glm("invest ~ value", rows, cov="HAC", time=time) for time in (None, "year")]
    assert_allclose(fits[0].se, fits[1].se)
    with pytest.raises(gj.InputError, match='Add cov="HAC"'):
        gj.glm("invest ~ value", rows, lags=2)
    with pytest.raises(gj.InputError, match="from 0 to 18"):
        gj.glm("invest ~ value", rows, cov="HAC", lags=40)
