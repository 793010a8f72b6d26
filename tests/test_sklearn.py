"""The scikit-learn estimators, against scikit-learn's checks and its own models."""

import importlib
import pickle
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import glmjax as gj
from glmjax.sklearn import GLMClassifier, GLMRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)) * [1, 2, 0.5]
ETA = 0.3 + X @ [0.6, -0.2, 0]
COUNTS = RNG.poisson(np.exp(ETA) * RNG.gamma(3, 1 / 3, 400))
LABELS = np.where(RNG.logistic(ETA) > 0, "ill", "fit")
WEIGHTS = RNG.uniform(0.2, 2, 400)
TIGHT = {"tol": 1e-12, "max_iter": 10_000}


def softplus(eta):
    return jnp.logaddexp(eta, 0)


def repickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.filterwarnings("ignore::glmjax.FitWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [GLMRegressor(), GLMRegressor("poisson"), GLMClassifier(), GLMClassifier(alpha=0.01)],
    ids=repr,
)
def test_passes_every_check(estimator):
    estimator_checks.check_estimator(estimator)
    estimator_checks.check_dataframe_column_names_consistency("GLM", estimator)


@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (GLMRegressor(), linear_model.LinearRegression(), COUNTS),
        (
            GLMRegressor(alpha=0.1, l1_ratio=0.7),
            linear_model.ElasticNet(0.1, l1_ratio=0.7, **TIGHT),
            COUNTS,
        ),
        (
            GLMRegressor("poisson", alpha=0.3, fit_intercept=False),
            linear_model.PoissonRegressor(alpha=0.3, fit_intercept=False, **TIGHT),
            COUNTS,
        ),
        (
            GLMClassifier(alpha=0.05),
            linear_model.LogisticRegression(C=1 / (0.05 * WEIGHTS.sum()), **TIGHT),
            LABELS,
        ),
        (
            GLMClassifier(class_weight="balanced"),
            linear_model.LogisticRegression(C=1e12, class_weight="balanced", **TIGHT),
            LABELS,
        ),
    ],
    ids=["linear", "elastic net", "poisson", "ridge logistic", "balanced"],
)
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_matches_scikit_learn(ours, theirs, y, container):
    ours, theirs = clone(ours).fit(container(X), y, WEIGHTS), clone(theirs).fit(X, y, WEIGHTS)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.score(container(X), y, WEIGHTS), theirs.score(X, y, WEIGHTS), atol=1e-6)


def test_result_is_the_labelled_fit():
    table = pd.DataFrame(X, columns=["dose", "age", "mass"])
    model = GLMClassifier("cloglog").fit(table, LABELS)
    fit = gj.glm("y ~ .", table.assign(y=LABELS), "binomial", "cloglog")
    pd.testing.assert_frame_equal(model.result_.tidy(), fit.tidy(), rtol=1e-6)
    assert_allclose(model.predict_proba(table)[:, 1], fit.predict(), rtol=1e-7)
    assert_array_equal(model.decision_function(table) > 0, model.predict(table) == "ill")


def test_a_feature_may_be_called_intercept():
    model = GLMRegressor().fit(pd.DataFrame(X, columns=["Intercept", "a", "b"]), COUNTS)
    assert model.result_.terms == ("(Intercept)", "Intercept", "a", "b")


def test_a_search_over_a_pipeline_prefers_the_weaker_penalty():
    pipeline = make_pipeline(StandardScaler(), GLMRegressor("poisson", l1_ratio=1))
    search = GridSearchCV(pipeline, {"glmregressor__alpha": [100, 0.01]}, cv=3, error_score="raise")
    assert search.fit(X, COUNTS).best_params_ == {"glmregressor__alpha": 0.01}
    assert_allclose(search.score(X, COUNTS), d2_tweedie_score(COUNTS, search.predict(X), power=1))


@pytest.mark.parametrize(
    "model",
    [
        GLMRegressor("negative_binomial"),
        GLMRegressor("poisson", gj.Link(softplus)),
        GLMRegressor("poisson", alpha=0.1),
    ],
    ids=["theta", "custom link", "penalised"],
)
def test_a_pickle_predicts_and_holds_no_rows(model):
    model = clone(model).fit(X, COUNTS)
    restored = repickled(model)
    assert len(pickle.dumps(model)) < COUNTS.nbytes
    assert_allclose(restored.predict(X), model.result_.predict())
    explained = 1 - model.result_.deviance / model.result_.null_deviance
    assert_allclose(restored.score(X, COUNTS), explained)
    assert str(repickled(restored).result_) == str(model.result_)


def test_a_pickle_keeps_profile_intervals():
    model = GLMClassifier(method="firth").fit(X, LABELS)
    restored = repickled(model)
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    assert_allclose(restored.result_.conf_int(), model.result_.conf_int())


@pytest.mark.filterwarnings("ignore:.C. was deprecated")
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_penalised_classifier_is_multinomial(l1_ratio):
    rng = np.random.default_rng(0)
    classes = (X[:, :3] + rng.gumbel(size=(len(X), 3))).argmax(axis=1)
    got = GLMClassifier(alpha=0.02, l1_ratio=l1_ratio).fit(X, classes)
    options = {"C": 1 / (0.02 * len(X)), "l1_ratio": l1_ratio, "tol": 1e-10, "max_iter": 10_000}
    want = linear_model.LogisticRegression(solver="saga", random_state=0, **options).fit(X, classes)
    assert_allclose(got.coef_, want.coef_, atol=1e-6)
    assert_allclose(got.intercept_, want.intercept_, atol=1e-6)
    assert_allclose(
        repickled(got).result_.predict(np.c_[np.ones(len(X)), X]), want.predict_proba(X), atol=1e-6
    )


def test_aliased_columns_get_zero_and_unseen_levels_a_prediction():
    groups = (np.arange(400) % 3)[:, None]
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), GLMRegressor("poisson"))
    with pytest.warns(gj.FitWarning, match="Aliased"):
        pipeline.fit(groups, COUNTS)
    assert pipeline[-1].coef_[-1] == 0
    means = [COUNTS[level::3].mean() for level in (0, 1, 2, 2)]
    assert_allclose(pipeline.predict([[0], [1], [2], [7]]), means)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_separated_classes_are_split_where_the_margin_is_widest(link):
    points = np.array([[-1, -3], [-1, 1], [-4, 3], [-4, 3], [1, -3], [1, 1], [4, 3], [4, 3]])
    with pytest.warns(gj.FitWarning, match="Separation"):
        model = GLMClassifier(link).fit(points, points[:, 0] > 0)
    assert_allclose(model.predict_proba(points)[:, 1], points[:, 0] > 0, atol=1.01e-8)
    assert_array_equal(model.predict([[-0.1, 50], [0.1, 50], [0.1, -50]]), [False, True, True])


def test_a_level_of_zeros_leaves_the_other_terms_at_their_limits():
    design = np.column_stack([X, np.arange(400) < 40])
    with pytest.warns(gj.FitWarning, match="Separation"):
        model = GLMRegressor("poisson").fit(design, COUNTS * (1 - design[:, 3]))
    rest = GLMRegressor("poisson").fit(X[40:], COUNTS[40:])
    assert_allclose(model.coef_[:3], rest.coef_, rtol=1e-6)
    assert_allclose(model.predict(design[:40]).max(), 1e-8)
    assert_allclose(model.predict([[0, 0, 0, -100]]), rest.predict([[0, 0, 0]]), rtol=1e-6)


def test_a_mean_beyond_the_range_is_held_at_its_end():
    dose, events = np.repeat([[0], [1]], 4, axis=0), [0, 0, 0, 1, 0, 0, 1, 1]
    risks = GLMClassifier("log").fit(dose, events).predict_proba([[1], [9]])
    assert_allclose(risks, [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GLMRegressor(alpha=-1), COUNTS, "alpha is -1"),
        (GLMRegressor(l1_ratio="lasso"), COUNTS, "l1_ratio is 'lasso'"),
        (GLMRegressor("poison"), COUNTS, "Did you mean 'poisson'"),
        (GLMRegressor("gamma"), COUNTS, "must be positive"),
        (GLMClassifier(alpha=1, method="firth"), LABELS, "takes no penalty"),
        (GLMClassifier(), np.ones(400), "only one class"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(gj.InputError, match=message):
        model.fit(X, y)


def test_result_needs_a_fit():
    with pytest.raises(NotFittedError):
        _ = GLMRegressor().result_


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "glmjax.sklearn")
    with pytest.raises(ImportError, match=r'pip install "\.\[sklearn\]"'):
        importlib.import_module("glmjax.sklearn")


def test_three_classes_are_multinomial():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.array(list("abc"))[(np.c_[X, np.zeros(200)] + rng.gumbel(size=(200, 3))).argmax(axis=1)]
    want = gj.glm(np.c_[np.ones(200), X], y, "multinomial").predict()
    np.testing.assert_allclose(GLMClassifier().fit(X, y).predict_proba(X), want, 1e-7)
    probit = GLMClassifier("probit")
    assert_allclose(probit.fit(X, y).coef_[2], probit.fit(X, y == "c").coef_[0])
