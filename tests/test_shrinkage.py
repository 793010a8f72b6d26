"""Penalised and bounded fits, paths, cross-validation and optax solvers."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import glmjax as gj
from glmjax import plots
from glmjax.data import from_formula
from tests import oracle
from tests.cases import assert_close, quietly, read, reference, row_options

PIMA = "diabetes ~ npreg + glu + bp + skin + bmi + ped + age"


def assert_rows_close(got, want):
    want = np.array(want)
    np.testing.assert_array_equal(np.asarray(got) == 0, want == 0)
    assert_close(got, want, 1e-6, floor=abs(want).max(axis=-1, keepdims=True))


@pytest.mark.parametrize("case", reference("penalized"))
def test_reference_paths(case):
    model = case["formula"], read(case["data"]), case["family"], case["link"]
    shape = case["alpha"], case.get("penalty_factor"), case["standardize"]
    names = dict(zip(("l1_ratio", "penalty_factor", "standardize"), shape, strict=True))
    path = gj.glm_path(*model, lambdas=case["lambdas"], **names, **row_options(case))
    assert_rows_close(path.coef, case["expected"]["coef"])
    single = gj.glm(*model, penalty=gj.Penalty(case["lambdas"][-1], *shape), **row_options(case))
    assert_rows_close(single.coef, case["expected"]["coef"][-1])


@pytest.mark.parametrize("case", reference("penalized")[6::4])
def test_reference_paths_under_vmap(case, float64):
    data = from_formula(case["formula"], read(case["data"]), context={}, **row_options(case))
    factor = case.get("penalty_factor") and [0, *case["penalty_factor"]]

    def coef(strength):
        penalty = gj.Penalty(strength, case["alpha"], factor, case["standardize"])
        return gj.fit(
            data.X, data.y, case["family"], case["link"], offset=data.offset, penalty=penalty
        ).coef

    assert_rows_close(jax.vmap(coef)(jnp.array(case["lambdas"])), case["expected"]["coef"])


def assert_optimal(path, X, y, family, link, ratio, tolerance=1e-6):
    """The Karush-Kuhn-Tucker conditions at every lambda, in standardised units."""
    sd = X.std(axis=0)
    for strength, coef in zip(path.lambdas, path.coef.to_numpy(), strict=True):
        theta = path.at(strength).theta if family == "negative_binomial" else np.inf
        score = oracle.row_scores(family, link, X @ coef, y, theta)[0] @ X / len(y)
        assert abs(score[0]) < tolerance
        slope = score[1:] / sd[1:] - strength * (1 - ratio) * sd[1:] * coef[1:]
        gap = np.where(
            coef[1:] == 0,
            abs(slope) - strength * ratio,
            abs(slope - strength * ratio * np.sign(coef[1:])),
        )
        assert gap.max() < tolerance


def simulate(seed, n, p, correlation=0.0):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(
        size=(n, 1)
    )
    X[:, 0] = 1
    eta = X[:, 1:6] @ rng.normal(0, 0.4, min(5, p - 1))
    return X, {
        "binomial": 1.0 * (rng.logistic(size=n) < eta),
        "gaussian": eta + rng.normal(size=n),
    } | dict.fromkeys(
        ("poisson", "negative_binomial"), 1.0 * rng.negative_binomial(3, 3 / (3 + np.exp(eta)))
    )


@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(30, 5), (40, 90), (200, 30)]),
    st.sampled_from(
        [
            ("binomial", "logit"),
            ("binomial", "probit"),
            ("poisson", "log"),
            ("gaussian", "identity"),
        ]
    ),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([0, 0.95]),
)
def test_the_conditions_for_a_maximum_hold_along_the_path(seed, shape, model, ratio, correlation):
    X, responses = simulate(seed, *shape, correlation)
    path = gj.glm_path(X, responses[model[0]], *model, l1_ratio=ratio, n_lambdas=12)
    assert_optimal(path, X, responses[model[0]], *model, ratio)
    assert not ratio or (path.coef.iloc[0, 1:] == 0).all()


@pytest.mark.parametrize(
    ("shape", "family", "ratio"),
    [
        ((200, 20_000), "binomial", 1),
        ((100, 5000), "poisson", 0),
        ((3000, 150), "binomial", 1),
        ((300, 8), "negative_binomial", 1),
    ],
)
def test_wide_and_tall_paths(shape, family, ratio):
    X, responses = simulate(0, *shape)
    path = gj.glm_path(X, responses[family], family, l1_ratio=ratio, n_lambdas=25)
    assert_optimal(
        path, X, responses[family], family, "logit" if family == "binomial" else "log", ratio
    )


def test_a_log_binomial_lasso_reaches_the_boundary(float64):
    data = from_formula("y ~ score + arm", read("data/logbin-boundary.csv"), context={})
    path = gj.glm_path(data.X, data.y, "binomial", "log", lambdas=[0.05, 0.01, 0])
    want = quietly(gj.glm, data.X, data.y, "binomial", "log").coef  # one of them is zero
    assert_close(path.coef.iloc[-1], want, 1e-6, floor=abs(want).max())
    fit = gj.fit(data.X, data.y, "binomial", "log", penalty=gj.Penalty(0.01))
    assert_close(fit.coef, path.coef.iloc[1], 1e-6)


def test_a_custom_link_a_constant_column_and_a_timestamp():
    data = read("pima")
    want = gj.glm_path(PIMA, data, "binomial", n_lambdas=5).coef.drop(columns="Intercept")
    odd = data.assign(same=3.3, age=data.age + 1.7e12)
    got = gj.glm_path(
        f"{PIMA} + same", odd, "binomial", gj.Link(inverse=jax.nn.sigmoid), n_lambdas=5
    ).coef
    assert_rows_close(got[want.columns].to_numpy()[1:], want.to_numpy()[1:])
    assert (got["same"] == 0).all()


def test_bounds_match_bounded_least_squares(float64):
    data = from_formula("Fertility ~ .", read("swiss").select_dtypes("number"), context={})
    lower, upper = [-np.inf, 0, -0.5, -np.inf, 0.2, 0], [np.inf, 1, np.inf, 0, 0.3, 1]
    want = optimize.lsq_linear(data.X, data.y, (lower, upper), "bvls").x
    assert_rows_close(gj.glm(data.X, data.y, bounds=(lower, upper)).coef, want)
    assert_rows_close(gj.fit(data.X, data.y, "gaussian", bounds=(lower, upper)).coef, want)
    assert "On a bound: Education" in str(
        gj.glm("Fertility ~ Education", read("swiss"), bounds=(0, None))
    )


def test_a_quadratic_penalty_gives_the_smoother_in_closed_form():
    data, roughness = (
        read("airquality").dropna(),
        np.diff(np.eye(10), 2).dot(np.diff(np.eye(10), 2).T),
    )
    fit = gj.glm(
        "Ozone ~ bs(Temp, df=10)",
        data,
        penalty=gj.Penalty(0.05, matrix={"bs(Temp, df=10)": roughness}),
    )
    X = from_formula("Ozone ~ bs(Temp, df=10)", data, context={}).X
    smoother = np.linalg.solve(X.T @ X + 0.05 * len(X) * np.pad(roughness, (1, 0)), X.T)
    assert_close(fit.coef, smoother @ data.Ozone, 1e-8)
    assert fit.rank == pytest.approx(np.trace(X @ smoother))


@pytest.mark.parametrize("ratio", [0.0, 0.7])
def test_a_validation_loss_has_a_gradient_in_lambda(ratio, float64):
    X, responses = simulate(1, 120, 12)

    def loss(strength):
        fit = gj.fit(
            X[:80], responses["binomial"][:80], "binomial", penalty=gj.Penalty(strength, ratio)
        )
        return optax.sigmoid_binary_cross_entropy(
            X[80:] @ fit.coef, responses["binomial"][80:]
        ).mean()

    assert jax.grad(loss)(0.03) == pytest.approx(
        float(loss(0.03 + 1e-6) - loss(0.03 - 1e-6)) / 2e-6, rel=1e-6
    )


def test_cross_validation_equals_refitting_each_fold():
    data = read("pima").assign(fold=lambda rows: rows.index % 4)
    path = gj.glm_path(
        "diabetes ~ . - fold",
        data.select_dtypes("number"),
        "binomial",
        n_lambdas=8,
        min_ratio=0.01,
        cv="fold",
    )
    losses = np.zeros((4, 8))
    for fold in range(4):
        rest = gj.glm_path(PIMA, data[data.fold != fold], "binomial", lambdas=path.lambdas)
        held = data[data.fold == fold]
        losses[fold] = [
            2 * gj.log_loss(held.diabetes, rest.at(s).predict(held)) for s in path.lambdas
        ]
    assert_close(path.cv.T, [losses.mean(axis=0), losses.std(axis=0, ddof=1) / 2], 1e-6)
    assert path.lambda_min == path.lambdas[losses.mean(axis=0).argmin()] <= path.lambda_1se
    assert_close(path.best("1se").coef, path.coef.loc[path.lambda_1se], 0)
    assert "held-out" in str(path)
    assert len(plots.path(path).lines) == 1 + (path.n_nonzero.iloc[-1])
    np.testing.assert_array_equal(
        plots.cross_validation(path).lines[0].get_ydata(), path.cv["mean"][::-1]
    )
    plt.close("all")


def test_folds_are_balanced_or_keep_groups_together():
    from glmjax.inference.validation import assign_folds

    y, groups = 1.0 * (np.arange(100) % 10 == 0), np.arange(100) // 4
    assert np.bincount(assign_folds(y, 5, None, 0), y).tolist() == [2] * 5
    assert pd.Series(assign_folds(y, 5, groups, 0)).groupby(groups).nunique().max() == 1


def test_a_lasso_fit_offers_no_inference():
    fit = gj.glm(PIMA, read("pima"), "binomial", penalty=gj.Penalty(0.05))
    assert fit.se.isna().all()
    assert not {"SE", "p"} & set(fit.summary().columns)
    assert fit.rank == pytest.approx(np.count_nonzero(fit.coef))
    with pytest.raises(gj.InputError, match="invalid"):
        fit.conf_int()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lambdas": [0.1, -1]}, "holds -1"),
        ({"l1_ratio": 2}, "l1_ratio is 2"),
        ({"penalty_factor": [1, 2, 3]}, "penalty factor"),
        ({"bounds": {"x": (1, 0)}}, "lower bound of `x`"),
        ({"cv": 3}, "one class"),
        ({"cv": 7}, "from 2 to 6 folds"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.glm_path(
            "y ~ x", {"y": [0, 0, 1, 0, 0, 0], "x": [1, 2, 3, 4, 5, 7]}, "binomial", **options
        )


@pytest.mark.parametrize("solver", ["lbfgs", optax.adam(0.05)])
def test_optax_solvers_reach_newtons_answer(solver, float64):
    want = gj.glm(PIMA, read("pima"), "binomial", "probit")
    data = from_formula(PIMA, read("pima"), context={})
    for fit in (
        gj.glm(PIMA, read("pima"), "binomial", "probit", solver=solver),
        gj.fit(data.X, data.y, "binomial", "probit", solver=solver),
    ):
        assert_close([*fit.coef, *fit.se], [*want.coef, *want.se], 1e-7)


def test_optax_solvers_never_claim_convergence_falsely(float64):
    with pytest.raises(gj.ConvergenceError, match="optimiser"):
        gj.glm(PIMA, read("pima"), "binomial", solver=optax.sgd(1e-9))
    data = from_formula("HG ~ NV + PI + EH", read("endometrial"), context={})
    assert gj.fit(data.X, data.y, "binomial", solver="lbfgs").status == gj.Status.NOT_CONVERGED
    assert quietly(gj.glm, data.X, data.y, "binomial", solver="lbfgs").infinite == {"x1": 1}


def test_lbfgs_fits_a_design_too_wide_for_a_hessian():
    X, responses = simulate(0, 60, 30_000)
    penalty = gj.Penalty(1.0, l1_ratio=0)
    got, want = (
        gj.glm(X, responses["binomial"], "binomial", penalty=penalty, solver=s)
        for s in ("lbfgs", "newton")
    )
    assert_rows_close(got.coef, want.coef)
