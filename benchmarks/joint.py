"""Models with several predictors, at 100,000 rows and 10 terms."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import design, workload


def simulated(about, target, respond):
    def make(rng, scale):
        X = design(rng, 1e5 * scale, 10)
        y = respond(rng, X @ rng.normal(0, 0.25, (10, 3))).astype(float)
        return {
            "X": X,
            "y": y,
            "frame": pd.DataFrame(X).add_prefix("x").drop(columns="x0").assign(y=y),
        }

    make.__name__ = about.split(",")[0].replace("-", "_").replace(" ", "_")
    return workload(about, target)(make)


def counts(rng, eta, theta=np.inf):
    mu = np.exp(0.7 + eta[:, 0]) * (1 if np.isinf(theta) else rng.gamma(theta, 1 / theta, len(eta)))
    return rng.poisson(mu) * (rng.random(len(eta)) > expit(eta[:, 1] - 1))


def glmjax(load, family, part=None, further="~ x1 + x2"):
    """Each answer is the mean log-likelihood, which does not depend on how terms are coded."""

    @load("glmjax")
    def _(d):
        import glmjax as gj

        chosen = family(gj.families) if callable(family) else family

        def call():
            fit = gj.glm("y ~ .", d.frame, chosen, formulas=part and {part: further})
            return (fit.loglik / fit.nobs, fit.se)[0]

        return call


def statsmodels(load, build, **options):
    @load("statsmodels")
    def _(d):
        import statsmodels.api as sm
        from statsmodels.discrete.truncated_model import HurdleCountModel
        from statsmodels.miscmodels.ordinal_model import OrderedModel
        from statsmodels.othermod.betareg import BetaModel

        sm.Hurdle, sm.Ordered, sm.Beta = HurdleCountModel, OrderedModel, BetaModel

        def call():
            fit = build(sm, d.X, d.y).fit(disp=0, maxiter=500, **options)
            return (fit.llf / len(d.y), fit.bse)[0]

        return call


def classes(rng, eta):
    return (np.pad(eta, ((0, 0), (1, 0))) + rng.gumbel(size=(len(eta), 4))).argmax(axis=1)


multinomial = simulated("multinomial, 4 classes; the aim is 5x statsmodels", 2, classes)
glmjax(multinomial, "multinomial")
statsmodels(multinomial, lambda sm, X, y: sm.MNLogit(y, X))
for solver in ("lbfgs", "newton-cholesky"):

    @multinomial(f"scikit-learn {solver}")
    def _(d, solver=solver):
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=np.inf, solver=solver, fit_intercept=False)
        chances = model.fit(d.X, d.y).predict_proba(d.X)[range(len(d.y)), d.y.astype(int)]
        return lambda answer=np.log(chances).mean(): (model.fit(d.X, d.y), answer)[1]  # noqa: B008


ordinal = simulated(
    "ordinal, 5 classes",
    5,
    lambda rng, eta: np.digitize(eta[:, 0] + rng.logistic(size=len(eta)), [-1.5, -0.5, 0.5, 1.5]),
)
glmjax(ordinal, "ordinal")
statsmodels(ordinal, lambda sm, X, y: sm.Ordered(y, X[:, 1:], distr="logit"), method="bfgs")

poisson = simulated("zero-inflated poisson", 5, counts)
glmjax(poisson, lambda families: families.zero_inflated("poisson"), "zero")
statsmodels(poisson, lambda sm, X, y: sm.ZeroInflatedPoisson(y, X, X[:, :3]))

spread = simulated("zero-inflated negative binomial", 5, lambda rng, eta: counts(rng, eta, 2))
glmjax(spread, lambda families: families.zero_inflated("negative_binomial"), "zero")
statsmodels(spread, lambda sm, X, y: sm.ZeroInflatedNegativeBinomialP(y, X, X[:, :3]))

hurdle = simulated("hurdle, Poisson", 5, counts)  # statsmodels' hurdle has a cloglog link
glmjax(hurdle, lambda families: families.hurdle("poisson"), "zero", "~ .")
statsmodels(hurdle, lambda sm, X, y: sm.Hurdle(y, X))

beta = simulated("beta", 5, lambda rng, eta: rng.beta(*(9 * expit([eta[:, 0], -eta[:, 0]]))))
glmjax(beta, "beta", "precision")
statsmodels(beta, lambda sm, X, y: sm.Beta(y, X, X[:, :3]))
