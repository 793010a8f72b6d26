"""One fit."""

import numpy as np

from benchmarks import peers
from benchmarks.harness import bernoulli, design, workload


def logistic(rng, n, p):
    X = design(rng, n, p)
    return {"X": X, "y": bernoulli(rng, X @ rng.normal(0, 0.25, p))}


@workload("logistic, 1,000,000 x 20", target=(2, 5))
def tall(rng, scale):
    return logistic(rng, 1e6 * scale, 20)


@workload("Poisson, 200,000 x 200", target=(2, 3))
def wide(rng, scale):
    X = design(rng, 2e5 * scale, 200)
    return {"X": X, "y": rng.poisson(np.exp(0.5 + X @ rng.normal(0, 0.05, 200))).astype(float)}


for load, family in ((tall, "binomial"), (wide, "poisson")):
    for peer in (peers.glmjax, peers.statsmodels, peers.glum, peers.rustystats, peers.glmax):
        load(peer.__name__)(lambda d, peer=peer, family=family: peer(d.X, d.y, family))
    for solver in ("lbfgs", "newton-cholesky"):
        load(f"scikit-learn {solver}")(
            lambda d, f=family, s=solver: peers.scikit_learn(d.X, d.y, f, s)
        )


@workload("jax.jit of gj.fit on logistic 1,000,000 x 20", target=2)
def pure(rng, scale):
    return logistic(rng, 1e6 * scale, 20)


@pure("glmjax")
def _(d):
    import jax

    import glmjax as gj

    jax.config.update("jax_enable_x64", True)
    fit, arrays = jax.jit(lambda X, y: gj.fit(X, y, "binomial")[:2]), jax.device_put((d.X, d.y))
    return lambda: np.asarray(fit(*arrays)[0])


pure("scikit-learn")(lambda d: peers.scikit_learn(d.X, d.y, "binomial", "lbfgs"))
pure("rustystats")(lambda d: peers.rustystats(d.X, d.y, "binomial"))


@workload("logistic, 1,000 x 10, through gj.glm", target=1)
def small(rng, scale):
    return logistic(rng, 1000 * scale, 10)


small("glmjax")(lambda d: peers.glmjax(d.X, d.y, "binomial"))
small("statsmodels")(lambda d: peers.statsmodels(d.X, d.y, "binomial"))


@workload("logistic, 1,000 x 10, through gj.fit", target=2)
def small_pure(rng, scale):
    return logistic(rng, 1000 * scale, 10)


@small_pure("glmjax")
def _(d):
    import jax

    import glmjax as gj

    jax.config.update("jax_enable_x64", True)
    return lambda: np.asarray(gj.fit(d.X, d.y, "binomial").coef)


small_pure("glmax")(lambda d: peers.glmax(d.X, d.y, "binomial"))


@workload("Firth's logistic regression, 100,000 x 20", target=10)
def firth(rng, scale):
    return logistic(rng, 1e5 * scale, 20)


firth("glmjax")(lambda d: peers.glmjax(d.X, d.y, "binomial", method="firth"))
firth.in_r(
    "brglm2",
    "library(brglm2)",
    'coef(glm(y ~ 0 + X, binomial, method = brglmFit, type = "AS_mean"))',
)


@workload("a logistic fit and its profile intervals, 10,000 x 20", target=10)
def profile(rng, scale):
    return logistic(rng, 1e4 * scale, 20)


@profile("glmjax")
def _(d):
    import glmjax as gj

    return lambda: gj.glm(d.X, d.y, "binomial").conf_int(method="profile")


profile.in_r("R confint", "library(MASS)", "t(confint(glm(y ~ 0 + X, binomial)))")
