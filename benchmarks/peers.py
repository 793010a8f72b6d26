"""One call of each Python library, from arrays to coefficients, with its default settings."""

import os

import numpy as np


def glmjax(X, y, family, **options):
    import glmjax as gj

    def call():
        fit = gj.glm(X, y, family, **options)
        return (fit.coef, fit.se)[0]

    return call


def statsmodels(X, y, family):
    import statsmodels.api as sm

    model = {"binomial": sm.Logit, "poisson": sm.Poisson, "negative_binomial": sm.NegativeBinomial}

    def call():
        fit = model[family](y, X).fit(disp=0)
        return (fit.params[: X.shape[1]], fit.bse)[0]

    return call


def scikit_learn(X, y, family, solver):
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    options = {"solver": solver, "fit_intercept": False}
    model = (
        LogisticRegression(C=np.inf, **options)
        if family == "binomial"
        else PoissonRegressor(alpha=0, **options)
    )
    return lambda: model.fit(X, y).coef_


def glum(X, y, family):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family=family, alpha=0, fit_intercept=False)
    return lambda: model.fit(X, y).coef_


def rustystats(X, y, family):
    from rustystats._rustystats import fit_glm_py

    return lambda: fit_glm_py(y, X, family).params


def glmax_solver(family):
    """glmax's fit as a function of `(X, y)`, in float64."""
    os.environ["EQX_ON_ERROR"] = "nan"  # or one failed model would end a whole batch
    import glmax
    import jax

    jax.config.update("jax_enable_x64", True)
    families = {
        "binomial": glmax.Binomial,
        "poisson": glmax.Poisson,
        "negative_binomial": glmax.NegativeBinomial,
    }
    chosen = families[family]()
    return lambda X, y: glmax.fit(chosen, X, y).beta


def glmax(X, y, family):
    solve = glmax_solver(family)
    return lambda: np.asarray(solve(X, y))


def in_turn(peer, problems, family):
    """A peer looping over `(X, y)` pairs."""
    return lambda: np.array([peer(X, y, family)() for X, y in problems()])
