"""Inputs that break other libraries, against 80-digit answers, with default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import glmjax as gj
from glmjax.data import from_formula
from glmjax.results.labels import labels_of
from tests.cases import HERE, assert_close, family_of, fit_case, hard, quietly, read, row_options

NHEFS = (
    "death ~ qsmk + sex + race + age + I(age**2) + C(education) + smokeintensity + smokeyrs"
    " + I(smokeintensity**2) + I(smokeyrs**2) + C(exercise) + C(active) + wt71 + I(wt71**2)"
)


def assert_estimates(fit, want):
    se = np.array(want["se"], float)
    assert_close(fit.coef, want["coef"], want["rtol"], floor=np.nan_to_num(se, nan=1))
    assert_close(fit.se, se, want["rtol"])
    for name in ("deviance", "null_deviance", "loglik", "dispersion"):
        if name in want and hasattr(fit, name):
            assert_close(getattr(fit, name), want[name], want["rtol"], floor=want[name] == 0)
    if "theta" in want:
        assert_close(fit.theta, float(want["theta"]), want["rtol"])


@pytest.mark.parametrize("case", hard())
def test_labelled(case):
    want = {"rtol": case.get("rtol"), **case["expect"]}
    if want["outcome"] == "error":
        with pytest.raises(gj.InputError) as raised:
            fit_case(case)
        assert all(word in str(raised.value) for word in want["message_mentions"])
        return
    fit = fit_case(case)
    assert fit.status.name.lower() == want["outcome"]
    assert list(fit.terms) == want["terms"]
    assert (fit.aliased, fit.undetermined) == (
        want.get("aliased", []),
        want.get("undetermined", []),
    )
    assert fit.infinite == want.get("infinite", {})
    assert len(fit.boundary_rows) == want.get("boundary_rows", 0)
    assert len(fit.separated_rows) == want.get("separated_rows", 0)
    assert (fit.nobs, fit.df_resid) == (want["nobs"], want.get("df_resid", fit.df_resid))
    assert_estimates(fit, want)
    assert all(label in str(fit) for label in labels_of(fit._estimate.encoder).values())


@pytest.mark.parametrize("case", hard())
def test_pure(case, float64):
    want = {"rtol": case.get("rtol"), **case["expect"]}
    data = from_formula(case["formula"], read(case["data"]), context={}, **row_options(case))
    # Rows of no weight bring the cases to one length, so that some share a program.
    rows, options = np.arange(80).clip(max=len(data.y) - 1), {}
    for name, usual in [("weights", 1.0), ("offset", 0.0), ("trials", 1.0)]:
        given = getattr(data, name)
        options[name] = np.full(80, usual) if given is None else given[rows]
    options["weights"][len(data.y) :] = 0
    if case["family"] != "binomial":
        del options["trials"]
    fit = gj.fit(data.X[rows], data.y[rows], family_of(case), case["link"], **options)
    assert gj.Status(int(fit.status)).name.lower() == want["outcome"].replace("error", "invalid")
    if want["outcome"] != "error":
        assert_estimates(fit, want)
        infinite = {
            t: np.sign(c) for t, c in zip(want["terms"], fit.coef, strict=True) if np.isinf(c)
        }
        assert infinite == want.get("infinite", {})


@pytest.fixture(scope="module")
def nhefs():
    return pd.read_csv(HERE.parent / "examples/data/nhefs.csv")


def test_nhefs_matches_an_independent_constrained_optimiser(nhefs):
    with pytest.warns(gj.FitWarning, match="exactly 1 in 7 rows") as caught:
        fit = gj.glm(NHEFS, nhefs, "binomial", "log")
    assert len(caught) == 1
    Q, R = np.linalg.qr(from_formula(NHEFS, nhefs, context={}).X)
    dead = nhefs.death.to_numpy() == 1

    def loss(z):
        eta = np.where(dead, Q @ z, np.minimum(Q @ z, -1e-12))
        alive = eta[~dead]
        gradient = Q[dead].sum(axis=0) - (1 / np.expm1(-alive)) @ Q[~dead]
        return -eta[dead].sum() - np.log(-np.expm1(alive)).sum(), -gradient

    limit = optimize.LinearConstraint(Q[dead], ub=0)
    start = Q.T @ np.full(len(Q), -1.6)
    best = optimize.minimize(
        loss,
        start,
        jac=True,
        method="SLSQP",
        constraints=limit,
        tol=1e-14,
        options={"maxiter": 500},
    )
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-11)
    np.testing.assert_allclose(R @ fit.coef, best.x, atol=1e-4)
    assert fit.boundary_rows == np.flatnonzero(Q @ best.x > -1e-8).tolist()
    assert (fit.predict()[fit.boundary_rows] == 1).all()


@pytest.mark.parametrize(
    ("name", "link"), [("logbin-boundary", "log"), ("sep-quasi-level", "logit")]
)
def test_profile_limits_raise_the_deviance_by_the_critical_value(name, link):
    data = read(f"data/{name}.csv")
    formula = "y ~ " + " + ".join(data.columns.drop("y"))
    fit = quietly(gj.glm, formula, data, "binomial", link)
    X, limits = from_formula(formula, data, context={}).X, fit.conf_int()
    assert "profile" in str(fit)
    for j, term in enumerate(fit.terms):
        assert limits.lower[term] <= fit.coef[term] <= limits.upper[term]
        assert np.isfinite(limits.loc[term]).sum() == 2 - (term in fit.infinite)
        for value in filter(np.isfinite, limits.loc[term]):
            held = quietly(
                gj.glm, np.delete(X, j, 1), data.y, "binomial", link, offset=value * X[:, j]
            )
            assert held.deviance - fit.deviance == pytest.approx(3.841458820694124, rel=1e-6)


def test_jeffreys_profile_keeps_every_column_in_the_penalty():
    fit = gj.glm("HG ~ NV + PI + EH", read("endometrial"), "binomial", method="jeffreys")
    assert fit.conf_int().loc["NV"].round(2).tolist() == [0.61, 7.85]


def test_a_nearly_flat_firth_profile_is_followed_to_its_limit():
    fit = gj.glm("am ~ wt + hp + qsec", read("mtcars"), "binomial", method="firth")
    # A general optimiser puts the penalised deviance's rise at 3.834 at -35, and 3.920 at -36.
    assert fit.conf_int().lower["wt"] == pytest.approx(-35.09, abs=0.02)


def test_an_unbounded_jeffreys_objective_is_named():
    with pytest.raises(gj.ConvergenceError, match=r"no interior solution.*unbounded"):
        gj.glm("y ~ age + arm", read("data/logbin-start.csv"), "binomial", "log", method="jeffreys")


def test_a_restricted_link_without_an_intercept_finds_a_start_or_says_there_is_none():
    X = np.array([[1, 0.0], [0, 1], [30, 1], [1, 30], [-1, 1.5], [2, -1]])
    y = np.array([0.4, 0.5, 0.01, 0.02, 0.8, 0.7])
    fit = gj.glm(X, y * 100, "binomial", "log", trials=100)
    mu = fit.predict().to_numpy()
    np.testing.assert_allclose(X.T @ ((y - mu) / (1 - mu)), 0, atol=1e-8)
    with pytest.raises(gj.ConvergenceError, match="No coefficients"):
        gj.glm(np.array([-1.0, 1, 2]), [0, 1, 0], "binomial", "log")


def test_a_row_of_zeros_may_sit_on_a_limit():
    fit = quietly(
        gj.glm, "y ~ 0 + dose", {"dose": [0, 1, 2, 3], "y": [0, 2, 3, 7]}, "poisson", "identity"
    )
    assert (fit.coef["dose"], fit.boundary_rows) == (pytest.approx(2), [0])


@pytest.mark.parametrize("start", [[50, -50], [-700, 700], [np.nan, 0], [1e300, 0]])
def test_a_poor_start_reaches_the_same_maximum(start):
    data = read("birthwt")
    want = gj.glm("low ~ lwt", data, "binomial")
    assert_close(gj.glm("low ~ lwt", data, "binomial", start=start).coef, want.coef, 1e-9)


def test_a_likelihood_with_no_maximum_is_not_converged():
    with pytest.raises(gj.ConvergenceError, match="did not converge"):
        gj.glm("y ~ g", {"g": [0, 0, 1, 1], "y": [1, 2, -1, -2]}, "gaussian", "log")


def test_a_rare_level_that_a_first_step_overshoots_is_still_found_separated():
    y = np.r_[np.ones(5), np.zeros(5000), np.ones(3)]
    fit = quietly(gj.glm, "y ~ g", {"y": y, "g": np.arange(len(y)) >= 5005}, "binomial")
    assert list(fit.infinite.values()) == [1]


def test_a_narrow_overlap_is_not_separation():
    x = np.r_[np.linspace(-1, -0.1, 10), 1e-9, -1e-9, np.linspace(0.1, 1, 10)]
    assert (
        gj.glm("y ~ x", {"x": x, "y": np.arange(22) > 10}, "binomial").status == gj.Status.CONVERGED
    )


@pytest.mark.parametrize("scale", [1e-200, 1e-155, 1e160, 1e200])
def test_extreme_column_scales_lose_nothing(scale):
    data = read("birthwt")
    want = gj.glm("low ~ lwt", data, "binomial")
    fit = gj.glm("low ~ lwt", data.assign(lwt=data.lwt * scale), "binomial")
    assert_close(
        [fit.coef["lwt"] * scale, fit.se["lwt"] * scale], [want.coef["lwt"], want.se["lwt"]], 1e-8
    )


def test_a_difference_of_timestamps_is_aliased():
    rng = np.random.default_rng(0)
    start, length = 1.7e12 + rng.integers(0, 10**9, 50), rng.integers(1, 100, 50)
    data = {"start": start, "end": start + length, "length": length, "y": rng.normal(size=50)}
    assert quietly(gj.glm, "y ~ start + end + length", data).aliased == ["length"]


@pytest.mark.parametrize("seed", [67, 211, 358])
def test_separation_among_rows_with_many_ties(seed):
    """On these, SciPy's non-negative least squares returns a point that is not its solution."""
    rng = np.random.default_rng(seed)
    X, y = np.c_[np.ones(27), rng.random((27, 16)) < 0.3], rng.random(27) < 0.5
    fit = quietly(gj.glm, X, y, "binomial")
    assert fit.status == gj.Status.SEPARATED
    assert_close(X.T @ fit.predict(), X.T @ y, 1e-9, floor=1)
