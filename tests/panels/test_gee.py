"""What the reference cases of GEE leave out: small-sample errors, resampling and odd times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from tests.cases import read

KINDS = ("exchangeable", "ar1", "unstructured")


def visits(kind, rows=None, formula="outcome ~ treat + age", **options):
    rows = read("respiratory") if rows is None else rows
    options = {"cluster": "patient", "time": "visit", "correlation": kind} | options
    return gj.glm(formula, rows, "binomial", **options)


def test_independence_is_the_clustered_fit():
    fit, plain = visits("independence"), visits(None, time=None)
    assert_allclose(fit.tidy().iloc[:, :6], plain.tidy().iloc[:, :6], 1e-7)
    assert_allclose(fit.slope("age"), plain.slope("age"), 1e-7)
    raw = plain.with_cov("HC0", "patient").cov * (1 - 1 / 111)
    trace = np.trace(np.linalg.solve(plain.with_cov("model").cov, raw))
    assert_allclose(fit.qic, 2 * trace - 2 * plain.loglik)


def test_the_default_errors_are_bell_and_mccaffreys():
    rows = read("grunfeld").query("year < 1939 or firm == firm.iloc[0]")
    fit = gj.glm("invest ~ value", rows, cluster="firm", correlation="exchangeable")
    same = np.equal.outer(*[pd.factorize(rows.firm)[0]] * 2)

    def power(matrix, p):
        values, axes = np.linalg.eigh(matrix)
        return axes * values**p @ axes.T

    whitener = power(np.where(np.eye(len(rows)), 1, fit.correlation * same), -0.5)
    Z = whitener @ np.c_[np.ones(len(rows)), rows.value]
    pulls = np.linalg.pinv(Z) @ power((np.eye(len(Z)) - Z @ np.linalg.pinv(Z)) * same, -0.5)
    pulls *= whitener @ fit.residuals("response")
    assert_allclose(fit.cov, pulls @ same @ pulls.T, 1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_replicate_is_the_fit_to_its_clusters(kind):
    rows = read("respiratory")
    resamples = visits(kind).with_cov("model").bootstrap(2)._resamples
    drawn = rows.loc[rows.index.repeat(resamples.scheme.draw(0)[1].astype(int))]
    drawn["patient"] = drawn.groupby(level=0).cumcount() * 1000 + pd.factorize(drawn.patient)[0]
    assert_allclose(resamples.coef[0], visits(kind, drawn.reset_index()).coef, 1e-6)


@pytest.mark.parametrize(
    "written",
    [
        lambda dates: dates,
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.tz_localize("Asia/Tokyo"),
        lambda dates: dates.dt.to_period("D"),
        lambda dates: dates - dates.max(),
        lambda dates: dates.astype(str),
        lambda dates: pd.Categorical.from_codes(dates.dt.day - 1, [*"zyxwv"], ordered=True),
    ],
)
def test_times_may_be_dates_or_ordered_labels(written):
    rows = read("respiratory").sample(frac=1, random_state=0)
    days = rows.visit + (rows.visit == 4)
    time = written(pd.Timestamp("2023-12-31") + pd.to_timedelta(days, "D"))
    fit, want = visits("ar1", rows, time=time), visits("ar1", rows, time=days)
    assert_allclose([fit.correlation, *fit.se], [want.correlation, *want.se])
    series = (visits(None, rows, cluster=None, cov="HAC", time=own, lags=1) for own in (time, days))
    assert_allclose(*(own.se for own in series))


def test_the_unit_of_time_changes_only_the_correlations_power():
    rows = read("respiratory")
    fit, days = visits("ar1"), visits("ar1", time=rows.visit * 182.5 + 1e6)
    assert_allclose(days.coef, fit.coef, 1e-7)
    assert_allclose(days.correlation**182.5, fit.correlation, 1e-7)


def test_long_clusters_with_a_negative_correlation():
    from scipy.signal import lfilter

    rng, n = np.random.default_rng(0), 60_000
    rows = {"x": rng.normal(size=n), "g": np.arange(n) // 10_000, "t": np.arange(n)}
    rows["y"] = rows["x"] + lfilter([1], [1, 0.6], rng.normal(size=n))
    fit = gj.glm("y ~ x", rows, cluster="g", correlation="ar1", time="t")
    assert_allclose([fit.correlation, fit.coef["x"]], [-0.6, 1], atol=0.015)


def test_an_aliased_term_and_larger_clusters():
    with pytest.warns(gj.FitWarning, match="Aliased"):
        fit = visits("ar1", formula="outcome ~ treat + age + I(2 * age)")
    assert_allclose(fit.tidy().iloc[:3, :6], visits("ar1").tidy().iloc[:, :6], 1e-6)
    assert fit.with_cov(cluster=pd.factorize(read("respiratory").patient)[0] // 10).n_clusters == (
        12,
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.with_cov("model").anova(test="lr"), "maximise no likelihood"),
        (lambda fit: fit.with_cov("model").conf_int(method="profile"), "maximise no likelihood"),
        (lambda fit: fit.simulate(), "no joint distribution"),
        (lambda fit: fit.influence(), "rest of its cluster"),
        (lambda fit: fit.with_cov(cluster="visit"), "or on larger ones"),
        (lambda fit: fit.bootstrap(cluster="visit"), "resampled whole"),
        (lambda fit: fit.update(cluster=None), "Give one column"),
        (lambda fit: fit.update(time=None), "needs each row's `time`"),
        (lambda fit: fit.update(time=["01/02/2024"] * 444), "like '2024-12-31'"),
        (lambda fit: fit.update(time="age"), "has that time too"),
        (lambda fit: fit.update(time=np.arange(444), correlation="unstructured"), "too many"),
        (lambda fit: fit.update(correlation="ar2"), "ar1"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(gj.InputError, match=message):
        ask(visits("ar1"))


def test_failures_name_their_cause():
    rows = read("respiratory").assign(flag=lambda d: d.outcome * (d.age > 50))
    with pytest.raises(gj.ConvergenceError, match="separated"):
        visits("exchangeable", rows, "outcome ~ flag")
    rows = {"y": [9, 9, -9, -9, 0, 0, 0, 0], "g": [0, 0, 1, 1, 2, 3, 4, 5]}
    with pytest.raises(gj.ConvergenceError, match="correlation is 2, which"):
        gj.glm("y ~ 1", rows, cluster="g", correlation="exchangeable")
