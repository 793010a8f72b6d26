"""Absorbed effects, GEE, conditional logistic regression and surveys."""

import numpy as np
import pandas as pd

import glmjax as gj
from benchmarks.harness import bernoulli, workload

FORMULA = "y ~ x1 + x2 + x3 + x4"
IN_R = "d <- data.frame(x1 = X[, 1], x2 = X[, 2], x3 = X[, 3], x4 = X[, 4], y, g = as.integer(g))"


def columns(rng, n):
    X = rng.standard_normal((n, 4))
    return X, X @ [0.3, -0.2, 0.1, 0]


def table(data):
    vectors = {name: values for name, values in vars(data).items() if name != "X"}
    return pd.DataFrame(data.X, columns=["x1", "x2", "x3", "x4"]).assign(**vectors)


def ours(data, family, formula=FORMULA, **options):
    rows = table(data)
    return lambda: np.r_[(fit := gj.glm(formula, rows, family, **options)).coef, fit.se]


@workload("Poisson, 1,000,000 rows, 50,000 by 1,000 by 20 absorbed levels, clustered", (2, 2))
def absorbed(rng, scale):
    (X, eta), factors = columns(rng, n := int(1e6 * scale)), {}
    for name, size in {"g": n // 20, "h": 1000, "k": 20}.items():
        factors[name] = rng.integers(size, size=n)
        eta += rng.normal(0, 0.5, size)[factors[name]]
    return {"X": X, "y": rng.poisson(np.exp(eta)), **factors}


@absorbed("glmjax")
def _(data):
    return ours(data, "poisson", absorb=["g", "h", "k"], cluster="g")


@absorbed("pyfixest")
def _(data):
    import pyfixest

    rows, options = table(data), {"vcov": {"CRV1": "g"}, "separation_check": ["fe"]}
    return lambda: pyfixest.fepois(f"{FORMULA} | g + h + k", rows, **options).coef()


absorbed.in_r(
    "fixest",
    f"library(fixest); setFixest_nthreads(0); {IN_R}; d$h <- as.integer(h); d$k <- as.integer(k)",
    f"fit <- fepois({FORMULA} | g + h + k, d, cluster = ~g); c(coef(fit), se(fit))",
)


def in_groups(rng, n, size):
    (X, eta), g = columns(rng, n - n % size), np.arange(n // size).repeat(size)
    return {"X": X, "y": bernoulli(rng, eta + rng.normal(0, 0.5, n // size)[g]), "g": g}


@workload("logistic GEE, 200,000 rows in clusters of 10, exchangeable", (2, 2))
def gee(rng, scale):
    return in_groups(rng, int(2e5 * scale), 10)


@gee("glmjax")
def _(data):
    return ours(data, "binomial", cluster="g", correlation="exchangeable")


@gee("statsmodels")
def _(data):
    import statsmodels.api as sm

    X, family = np.c_[np.ones(len(data.y)), data.X], sm.families.Binomial()
    return lambda: (
        sm.GEE(data.y, X, data.g, None, family, sm.cov_struct.Exchangeable()).fit().params
    )


gee.in_r(
    "geepack",
    f"library(geepack); {IN_R}",
    f'coef(geeglm({FORMULA}, binomial, d, id = g, corstr = "exchangeable"))',
)


@workload("conditional logistic, 200,000 rows in sets of 10 with any number of cases", 2)
def conditional(rng, scale):
    return in_groups(rng, int(2e5 * scale), 10)


@conditional("glmjax")
def _(data):
    return ours(data, "binomial", strata="g")


conditional.in_r(
    "survival", f"library(survival); {IN_R}", f"coef(clogit({FORMULA} + strata(g), d))"
)


@workload("logistic survey, 1,000,000 rows in 2,000 sampling units and 100 strata", (2, 2))
def survey(rng, scale):
    rows = in_groups(rng, int(1e6 * scale), int(500 * scale))
    return rows | {"h": rows["g"] % 100, "w": rng.lognormal(size=len(rows["g"]))}


@survey("glmjax")
def _(data):
    return ours(data, "binomial", survey=gj.Survey("w", strata="h", cluster="g"))


survey.in_r(
    "survey",
    f"library(survey); {IN_R}; d$h <- h; d$w <- w",
    f"fit <- svyglm({FORMULA}, svydesign(~g, strata = ~h, weights = ~w, data = d), "
    "family = quasibinomial); c(coef(fit), SE(fit))",
)
