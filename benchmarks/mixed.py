"""Random effects."""

import numpy as np
import pandas as pd
import scipy

import glmjax as gj
from benchmarks.harness import bernoulli, workload
from benchmarks.panels import FORMULA, IN_R, columns, ours, table

SLOPES, CROSSED = f"{FORMULA} + (1 + x1 | g)", f"{FORMULA} + (1 | g) + (1 | h)"
GENES = "~ treated + x + (1 | donor)"


def grouped(rng, scale, **levels):
    (X, eta), factors = columns(rng, n := int(1e5 * scale)), {}
    for name, count in levels.items():
        factors[name] = rng.integers(count := int(count * scale), size=n)
        eta += rng.normal(0, 0.5, count)[factors[name]]
    return X, eta, factors


@workload("logistic, 100,000 rows, (1 + x1 | g) with 2,000 levels", (2, 2))
def mixed(rng, scale):
    X, eta, factors = grouped(rng, scale, g=2000)
    eta += X[:, 0] * rng.normal(0, 0.5, factors["g"].max() + 1)[factors["g"]]
    return {"X": X, "y": bernoulli(rng, eta), **factors}


@workload("logistic, 100,000 rows, 3,000 by 500 crossed levels", (2, 2))
def crossed(rng, scale):
    X, eta, factors = grouped(rng, scale, g=3000, h=500)
    return {"X": X, "y": bernoulli(rng, eta), **factors}


@workload("Gaussian, 100,000 rows, 3,000 by 500 crossed levels", (2, 2))
def linear_mixed(rng, scale):
    X, eta, factors = grouped(rng, scale, g=3000, h=500)
    return {"X": X, "y": rng.normal(eta), **factors}


def compete(load, formula, family):
    load("glmjax")(lambda data: ours(data, family, formula))

    @load("glmm")
    def _(data):
        import glmm

        rows = table(data).astype({name: "category" for name in "gh" if name in vars(data)})
        return lambda: glmm.fit(rows, formula, family, satterthwaite=False).beta

    @load("GPBoost")
    def _(data):
        import gpboost

        X, likelihood = np.c_[np.ones(len(data.y)), data.X], family.replace("binomial", "binary")
        groups = {"group_data": table(data).filter(["g", "h"]).to_numpy()}
        if formula == SLOPES:
            groups |= {"group_rand_coef_data": data.X[:, 0], "ind_effect_group_rand_coef": [1]}
        likelihood = likelihood.replace("binary", "bernoulli_logit")
        return lambda: np.ravel(
            gpboost.GPModel(likelihood=likelihood, **groups).fit(data.y, X).get_coef()
        )[:5]

    setup = f"{IN_R}; if (exists('h')) d$h <- h"
    if family == "gaussian":
        load.in_r("lme4", f"library(lme4); {setup}", f"fixef(lmer({formula}, d))")
    else:
        load.in_r(
            "glmmTMB", f"library(glmmTMB); {setup}", f"fixef(glmmTMB({formula}, d, {family}))$cond"
        )


compete(mixed, SLOPES, "binomial")
compete(crossed, CROSSED, "binomial")
compete(linear_mixed, CROSSED, "gaussian")


@workload("2,000 negative binomial genes, 2,000 cells of 40 donors", (10, 10))
def many_mixed(rng, scale):
    genes, donor, x = int(2000 * scale), np.arange(40).repeat(50), rng.standard_normal(2000)
    eta = rng.normal(0.5, 1, genes) + 0.2 * x[:, None] + rng.normal(0, 0.5, (40, genes))[donor]
    return {"Y": rng.negative_binomial(3, 3 / (3 + np.exp(eta))), "x": x, "donor": donor}


def cells(data):
    return pd.DataFrame({"treated": data.donor % 2, "x": data.x, "donor": data.donor})


@many_mixed("glmjax")
def _(data):
    rows, counts = cells(data), scipy.sparse.csc_array(data.Y)
    return lambda: gj.glm_many(GENES, rows, "negative_binomial", responses=counts).coef


@many_mixed("glmm", share=0.025)
def _(data):
    import glmm

    rows, some = cells(data).astype({"donor": "category"}), data.Y.T[: data.Y.shape[1] // 40]
    return lambda: [glmm.fit(rows.assign(y=y), f"y {GENES}", "negativebinomial").beta for y in some]
