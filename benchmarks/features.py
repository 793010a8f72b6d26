"""Every public feature beside its peers. Run `python -m benchmarks features [name ...]`.

A call's arguments name what it needs from `inputs.py`. A peer that takes `few` does that many of
the models, and its time is scaled up. Models are logistic unless they say otherwise.
"""

import os
import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np

import glmjax as gj

FEATURES = {}
SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.logit(sys.argv[2], pd.read_csv(sys.argv[1])).fit().summary())
"""


class Feature(NamedTuple):
    calls: dict
    comparable: bool


def add(name, glmjax, comparable=True, **peers):
    """If `comparable`, the calls must give the same numbers. `_` adds a suffix to a library."""
    FEATURES[name] = Feature({"glmjax": glmjax, **peers}, comparable and bool(peers))


def coef(fit):
    """The coefficients, after asking for their errors too."""
    return (fit.coef, fit.se)[0]


def params(model):
    fit = model.fit(disp=0)
    return (fit.params, fit.bse)[0]


def errors(cov):
    return np.sqrt(np.diag(cov))


def pure_fit(X, y):
    with jax.enable_x64(True):
        return np.asarray(gj.fit(X, y, "binomial").coef)


def python(*arguments, **environment):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | environment)


def logistic(linear, C=np.inf, **options):
    return linear.LogisticRegression(C=C, **options)


def lasso(glum, **options):
    return glum.GeneralizedLinearRegressor(family="binomial", l1_ratio=1, **options)


def path(X, y, lambdas, **options):
    return gj.glm_path(X, y, "binomial", lambdas=lambdas, standardize=False, **options)


def refit(sm, X, y, seed):
    rows = np.random.default_rng(seed).integers(0, len(y), len(y))
    return sm.Logit(y[rows], X[rows]).fit(disp=0).params


def drop_each(sm, small_logit, X, y):
    nulls = (sm.Logit(y, np.delete(X[:, :4], j, 1)) for j in (1, 2, 3))
    return [2 * (small_logit.llf - null.fit(disp=0).llf) for null in nulls]


# One line for each call, however long, so that this reads as a table.
# ruff: noqa: E501
# fmt: off

# Fitting
add("formula", lambda formula, table: coef(gj.glm(formula, table, "binomial")),
    statsmodels=lambda smf, formula, table: params(smf.logit(formula, table)),
    pyfixest=lambda pf, formula, table: pf.feglm(formula, table, "logit").coef())
add("arrays", lambda X, y: coef(gj.glm(X, y, "binomial")),
    statsmodels=lambda sm, X, y: params(sm.Logit(y, X)),
    sklearn=lambda linear, X, y: logistic(linear, fit_intercept=False).fit(X, y).coef_)
add("pure", pure_fit,
    statsmodels=lambda sm, X, y: params(sm.Logit(y, X)),
    sklearn=lambda linear, X, y: logistic(linear, fit_intercept=False).fit(X, y).coef_)
add("sklearn", lambda estimators, Z, y: estimators.GLMClassifier().fit(Z, y).coef_,
    sklearn=lambda linear, Z, y: logistic(linear).fit(Z, y).coef_)
add("command", lambda csv, formula, cache: python("-m", "glmjax", "fit", csv, formula, "--family", "binomial", XDG_CACHE_HOME=cache), False,
    statsmodels=lambda smf, csv, formula: python("-c", SCRIPT, csv, formula))
add("factor", lambda table: coef(gj.glm("y ~ x1 + C(b)", table, "poisson"))["x1"],
    pyfixest=lambda pf, table: pf.fepois("y ~ x1 | b", table).coef()["x1"])
add("firth", lambda X, y: coef(gj.glm(X, y, "binomial", method="firth")))
add("negative_binomial", lambda X, counts: coef(gj.glm(X, counts, "negative_binomial")),
    statsmodels=lambda sm, X, counts: params(sm.NegativeBinomial(counts, X))[:-1])
add("tweedie", lambda X, counts: coef(gj.glm(X, counts, gj.families.tweedie(1.5))),
    sklearn=lambda linear, X, counts: linear.TweedieRegressor(power=1.5, alpha=0, fit_intercept=False).fit(X, counts).coef_)
add("custom_link", lambda X, counts: coef(gj.glm(X, counts, "poisson", gj.Link(jax.nn.softplus))))
add("lasso", lambda X, y: gj.glm(X, y, "binomial", penalty=gj.Penalty(0.01, standardize=False)).coef[1:],
    glum=lambda glum, Z, y: lasso(glum, alpha=0.01).fit(Z, y).coef_)
add("path", lambda X, y, lambdas: path(X, y, lambdas).coef.iloc[:, 1:],
    glum=lambda glum, Z, y, lambdas: lasso(glum, alpha=lambdas, alpha_search=True).fit(Z, y).coef_path_)
add("cross_validation", lambda X, y, lambdas: path(X, y, lambdas, cv=3).lambda_min, False,
    glum=lambda glum, Z, y, lambdas: glum.GeneralizedLinearRegressorCV(family="binomial", l1_ratio=1, alphas=lambdas, cv=3).fit(Z, y))

# After a fit
add("summary", lambda fit: str(fit), False, statsmodels=lambda logit: str(logit.summary()))
add("robust", lambda fit: fit.with_cov("HC0").se,
    statsmodels=lambda sandwich, logit: errors(sandwich.cov_white_simple(logit, False)))
add("cluster", lambda fit, a: fit.with_cov("HC1", a).se,
    statsmodels=lambda sandwich, logit, a: errors(sandwich.cov_cluster(logit, a)))
add("two_way_cluster", lambda fit, a, b: fit.with_cov("HC1", [a, b]).cov,
    statsmodels=lambda sandwich, logit, a, b: sandwich.cov_cluster_2groups(logit, a, b)[0])
add("predict", lambda fit, X: fit.predict(X), statsmodels=lambda logit, X: logit.predict(X))
add("predict_interval", lambda fit, X: fit.predict_interval(X)["upper"],
    statsmodels=lambda logit, X: logit.get_prediction(X).conf_int()[:, 1],
    statsmodels_glm=lambda glm, X: glm.get_prediction(X).conf_int()[:, 1])
add("profile", lambda fit: fit.conf_int(method="profile"))
add("anova", lambda small_fit: small_fit.anova()["statistic"], statsmodels=drop_each)
add("hypothesis", lambda fit: fit.hypothesis("x1 = x2").statistic,
    statsmodels=lambda logit: logit.wald_test("x1 = x2", scalar=True).statistic)
add("delta", lambda fit: fit.delta(lambda b: b[1] / b[2]))
add("slopes", lambda fit, names: [fit.slope(name).iloc[0, 0] for name in names],
    statsmodels=lambda logit: logit.get_margeff().margeff)
add("contrast", lambda small_fit: small_fit.contrast("x1", 0, 1))
add("residuals", lambda fit: fit.residuals(), statsmodels=lambda logit: logit.resid_dev)
add("influence", lambda fit: fit.influence()["cooks_distance"],
    statsmodels=lambda logit: logit.get_influence().cooks_distance[0],
    statsmodels_glm=lambda glm: glm.get_influence().cooks_distance[0])
add("simulate", lambda fit: fit.simulate(10), False,
    statsmodels=lambda logit, rows: logit.get_distribution().rvs((10, rows)))
add("bootstrap", lambda fit, models: fit.bootstrap(models).se, False,
    statsmodels=lambda sm, X, y, few: [refit(sm, X, y, seed) for seed in few])
add("save_and_load", lambda fit, file: (fit.save(file), gj.load(file))[1].coef,
    statsmodels=lambda sm, logit, file: (logit.save(file, remove_data=True), sm.load(file))[1].params)

# Many models
add("glm_many", lambda X, Y: coef(gj.glm_many(X, family="binomial", responses=Y)),
    statsmodels=lambda sm, X, Y, few: [params(sm.Logit(Y[:, j], X)) for j in few])
add("glm_scan", lambda X, y, Y: coef(gj.glm_scan(X, y, "binomial", candidates=Y)),
    statsmodels=lambda sm, X, y, Y, few: [params(sm.Logit(y, np.c_[X, Y[:, j]])) for j in few])
add("glm_by", lambda table: coef(gj.glm_by("y ~ x1 + x2", table, "binomial", by="a")),
    statsmodels=lambda sm, table, X, y: [params(sm.Logit(y[i], X[i, :3])) for i in table.groupby("a").indices.values()])

# Classification. glmjax's area comes with its interval, and scikit-learn's without.
add("roc", lambda y, score: gj.roc(y, score).conf_int().mean(),
    sklearn=lambda metrics, y, score: metrics.roc_auc_score(y, score))
add("roc_with_ties", lambda y, score: gj.roc(y, score.round(1)).conf_int().mean(),
    sklearn=lambda metrics, y, score: metrics.roc_auc_score(y, score.round(1)))
add("confusion", lambda y, score: gj.confusion(y, score, 0).table.iloc[::-1, ::-1],
    sklearn=lambda metrics, y, score: metrics.confusion_matrix(y, score >= 0))
add("log_loss", lambda y, risk: gj.log_loss(y, risk), sklearn=lambda metrics, y, risk: metrics.log_loss(y, risk))
add("calibration", lambda y, risk: gj.calibration(y, risk).tidy()["observed"],
    sklearn=lambda curves, y, risk: curves.calibration_curve(y, risk, n_bins=10, strategy="quantile")[0])
