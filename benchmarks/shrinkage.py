"""Lasso paths. The answers compared are the coefficients at every lambda."""

import numpy as np

from benchmarks.harness import bernoulli, design, workload


def sparse_logistic(rng, n, p, min_ratio):
    X = design(rng, n, p + 1)
    y = bernoulli(rng, X[:, 1:21] @ rng.normal(0, 0.4, 20))
    largest = abs((y - y.mean()) @ X[:, 1:] / X[:, 1:].std(axis=0)).max() / len(y)
    folds = rng.permutation(len(y)) % 10 + 1
    return {"X": X, "y": y, "lambdas": largest * np.geomspace(1, min_ratio, 60), "folds": folds}


@workload("logistic lasso, 20,000 x 500, 60 lambdas down to 0.004 of the largest", target=(2, 3))
def path(rng, scale):
    return sparse_logistic(rng, 20_000 * scale, 500, 0.004)


@workload("logistic lasso, 200 x 20,000, 60 lambdas down to 0.01 of the largest", target=1)
def wide_path(rng, scale):
    return sparse_logistic(rng, 200, int(20_000 * scale), 0.01)


@workload("that 20,000 x 500 path with ten folds", target=2)
def cross_validation(rng, scale):
    return sparse_logistic(rng, 20_000 * scale, 500, 0.004)


def fit_path(d, **options):
    import glmjax as gj

    return gj.glm_path(d.X, d.y, "binomial", lambdas=d.lambdas, **options)


SETUP = "library(glmnet); X <- X[, -1]"
for load in (path, wide_path):
    load("glmjax")(lambda d: lambda: fit_path(d).coef)
    load.in_r("glmnet", SETUP, 'as.matrix(coef(glmnet(X, y, "binomial", lambda = lambdas)))')

cross_validation("glmjax")(lambda d: lambda: fit_path(d, cv=d.folds).cv["mean"])
cross_validation.in_r(
    "cv.glmnet", SETUP, 'cv.glmnet(X, y, family = "binomial", lambda = lambdas, foldid = folds)$cvm'
)
