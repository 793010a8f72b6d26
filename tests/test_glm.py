"""`gj.glm` as users meet it: bad input, prediction, the summary, and large data."""

import pickle

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax.numerics.sizes import sizes
from tests import oracle
from tests.cases import assert_close, quietly, read

DATA = pd.DataFrame({"y": [1, 0, 3, 2.0], "x": [1, 2, 3, 5], "w": [1, 1, -1, 1]}, list("abcd"))


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("binomial", {}, r"`y` is 3 in row c \(and 1 other.*pass their totals as `trials=`"),
        ("binomial", {"trials": 2}, "is 3 of 2 trials in row c"),
        ("gamma", {}, "`y` is 0 in row b.*must be positive.*tweedie"),
        ("poisson", {"trials": 5}, "`trials` is for the binomial"),
        ("poisson", {"weights": "w"}, "`w` is -1.* in row 'c'"),
        ("poisson", {"weights": [1, 2]}, "length 2"),
        ("poisson", {"weights": 0}, "No rows are left"),
        ("poisson", {"freq_weights": 0.25}, "sum to 1, fewer observations than the 2 coefficients"),
        ("poison", {}, "Did you mean 'poisson'"),
        ("poisson", {"link": np.exp}, r"gj\.Link\(inverse=f\)"),
        ("poisson", {"start": [1]}, "each of the 2 terms"),
        ("poisson", {"method": "Firth"}, "Did you mean 'firth'"),
    ],
)
def test_bad_input_names_the_cause(family, options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.glm("y ~ x", DATA, family, **options)


def test_a_row_that_aliasing_leaves_undetermined_is_predicted_as_nan():
    data = read("mtcars").assign(total=lambda cars: cars.wt + cars.hp)
    fit, reduced = (quietly(gj.glm, f, data) for f in ("mpg ~ wt + hp + total", "mpg ~ wt + hp"))
    new = pd.DataFrame({"wt": [2, 2, np.nan], "hp": 100, "total": [102, 103, 102]})
    assert_close(fit.predict(new), [reduced.predict(new)[0], np.nan, np.nan], 1e-10)


def test_a_risk_above_one_is_never_passed_off_as_a_probability():
    data = read("data/logbin-boundary.csv")
    fit = quietly(gj.glm, "y ~ score + arm", data, "binomial", "log")
    assert (fit.predict(data)[fit.boundary_rows] == 1).all()
    with pytest.warns(gj.FitWarning, match="NaN in row far"):
        risk = fit.predict(
            pd.DataFrame(
                {"score": [0, 1e3 * np.sign(fit.coef["score"])], "arm": data.arm[0]},
                ["near", "far"],
            )
        )
    assert risk.isna().tolist() == [False, True]


def test_a_separated_fit_predicts_its_limits():
    data = read("endometrial")
    fit = quietly(gj.glm, "HG ~ NV + PI + EH", data, "binomial")
    rest = gj.glm("HG ~ PI + EH", data[data.NV == 0], "binomial")
    assert_close(fit.predict(data), rest.predict(data).where(data.NV == 0, 1), 1e-8)


def test_users_text_stays_text_in_a_notebook():
    data = {"y": [1, 2, 3, 5], "g": ["<script>", "a&b", "<script>", "a&b"]}
    page = gj.glm("y ~ 0 + g", data)._repr_html_()
    assert "<script>" not in page
    assert "g: a&amp;b" in page


def test_a_result_is_safe_from_later_changes_and_can_be_pickled():
    X, y = np.c_[np.ones(4), DATA.x], np.array([1.0, 0, 1, 1])
    want, fit = gj.glm(X.copy(), y.copy(), "binomial"), gj.glm(X, y, "binomial")
    coef = fit.coef
    X[:], y[:], coef[:] = 0, 0, 0
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit) == str(want)
    with pytest.raises(AttributeError):
        fit.coef = coef


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5 * sizes().slab_rows(17) + 123, 17))
    X[:, 0], X[:, 1] = 1, np.sort(X[:, 1])
    return X, X @ rng.normal(0, 0.2, 17), rng.random(len(X))


@pytest.mark.parametrize(("link", "order"), [("logit", "C"), ("probit", "F")])
def test_a_large_fit_solves_the_score_equations(large, link, order):
    X, eta, u = large
    y, weights = 1.0 * (u < oracle.LINKS[link](eta)[0]), 1 + (np.arange(len(u)) % 3)
    fit = gj.glm(np.asarray(X, order=order), y, "binomial", link, weights=weights)
    scores, curvature = oracle.row_scores("binomial", link, X @ fit.coef.to_numpy(), y)
    covariance = np.linalg.inv((X.T * weights * curvature) @ X)
    assert_close(fit.se, np.sqrt(covariance.diagonal()), 1e-8)
    assert (abs(covariance @ (weights * scores @ X)) < 1e-8 * fit.se).all()


def test_large_hard_fits(large):
    X, eta, u = large
    X, y = X.copy(), 1.0 * (u < 1 / (1 + np.exp(-2 * eta)))
    bounded = quietly(gj.glm, X, y, "binomial", "log")
    scores, _ = oracle.row_scores("binomial", "log", bounded.predict(scale="link").to_numpy(), y)
    gap, size = oracle.optimality_gap(
        X, scores, -np.isin(np.arange(len(y)), bounded.boundary_rows).astype(int)
    )
    assert (bounded.status, gap < 1e-7 * size) == (gj.Status.BOUNDARY, True)

    X[:, 2], X[:, 3], X[:, 4] = 0, X[:, 3] * 1e6 + 1.7e12, X[:, 5] - X[:, 6]
    X[[7, 70_001], 2], y[[7, 70_001]] = 1, 0  # a level too rare for any sample to see
    fit = quietly(gj.glm, X, y, "binomial")
    assert (fit.infinite, fit.separated_rows, fit.aliased) == ({"x2": -1}, [7, 70_001], ["x6"])
    X[0, 5] += 1
    with pytest.raises(gj.InputError, match="X was changed"):
        fit.influence()
