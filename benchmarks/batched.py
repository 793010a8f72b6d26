"""Many fits."""

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import bernoulli, design, workload
from benchmarks.single import logistic


def first(share, count):
    return range(int(share * count))


def mapped(solve, items, chunk):
    """A JAX peer under vmap, a chunk at a time."""
    import jax

    batched = jax.jit(jax.vmap(solve))
    return lambda: np.concatenate(
        [batched(items[i : i + chunk]) for i in range(0, len(items), chunk)]
    )


def means(rng, scale):
    X, B = design(rng, 200, 6), rng.normal(0, 0.2, (6, int(20_000 * scale)))
    B[0] += 1.5
    return X, np.exp(X @ B)


@workload("20,000 Poisson responses, 200 x 6", target=(4, 8))
def many(rng, scale):
    X, mu = means(rng, scale)
    return {"X": X, "Y": rng.poisson(mu).astype(float)}


@workload("20,000 negative binomial responses, 200 x 6, theta estimated", target=(8, 10))
def many_negative_binomial(rng, scale):
    X, mu = means(rng, scale)
    theta = np.exp(rng.uniform(0, 2.5, mu.shape[1]))
    return {"X": X, "Y": rng.negative_binomial(theta, theta / (theta + mu)).astype(float)}


for load, family in ((many, "poisson"), (many_negative_binomial, "negative_binomial")):

    @load("glmjax")
    def _(d, family=family):
        import glmjax as gj

        samples = pd.DataFrame(d.X[:, 1:]).add_prefix("x")

        def call():
            fits = gj.glm_many("~ x0 + x1 + x2 + x3 + x4", samples, family, responses=d.Y)
            return (fits.coef, fits.se)[0]

        return call

    @load("glmax under vmap")
    def _(d, family=family):
        solve = peers.glmax_solver(family)
        return mapped(lambda y: solve(d.X, y), d.Y.T.copy(), 1000)

    @load("statsmodels", share=0.01)
    def _(d, family=family):
        columns = first(0.01, d.Y.shape[1])
        return peers.in_turn(peers.statsmodels, lambda: ((d.X, d.Y[:, j]) for j in columns), family)


many.in_r(
    "edgeR",
    "library(edgeR); Y <- t(Y)",
    "t(glmFit(Y, X, dispersion = 0, offset = 0, prior.count = 0)$coefficients)",
)
many_negative_binomial.in_r(
    "glmGamPoi",
    "library(glmGamPoi); Y <- t(Y)[1:(ncol(Y) / 10), ]",
    "t(glm_gp(Y, X, size_factors = FALSE, overdispersion_shrinkage = FALSE, "
    "do_cox_reid_adjustment = FALSE)$Beta)",
    share=0.1,
)


@workload("2,000 bootstrap replicates of logistic 5,000 x 10", target=(8, 12))
def bootstrap(rng, scale):
    return {**logistic(rng, 5000, 10), "count": int(2000 * scale)}


def resampled(d, share):
    rng = np.random.default_rng(0)
    return (rng.integers(len(d.y), size=len(d.y)) for _ in first(share, d.count))


@bootstrap("glmjax")
def _(d):
    import glmjax as gj

    return lambda: gj.glm(d.X, d.y, "binomial").bootstrap(d.count).se


for peer in (peers.glmax, peers.rustystats, peers.statsmodels):

    @bootstrap(peer.__name__, share=0.1)
    def _(d, peer=peer):
        fits = peers.in_turn(
            peer, lambda: ((d.X[i], d.y[i]) for i in resampled(d, 0.1)), "binomial"
        )
        return lambda: fits().std(axis=0)


@workload("20,000 candidates added to logistic 2,000 x 5", target=(8, 10))
def scan(rng, scale):
    count = int(20_000 * scale)
    genotypes = rng.binomial(2, rng.uniform(0.05, 0.5, count), (2000, count)).astype(np.int8)
    return {**logistic(rng, 2000, 5), "G": genotypes}


@scan("glmjax")
def _(d):
    import glmjax as gj

    def call():
        fits = gj.glm_scan(d.X, d.y, "binomial", candidates=d.G)
        return (fits.coef, fits.se)[0]

    return call


@scan("glmax under vmap", share=0.2)
def _(d):
    import jax.numpy as jnp

    solve, some = peers.glmax_solver("binomial"), d.G[:, : d.G.shape[1] // 5].T.astype(float)
    return mapped(lambda g: solve(jnp.column_stack([d.X, g]), d.y), some, 100)


@scan("statsmodels", share=0.01)
def _(d):
    columns = first(0.01, d.G.shape[1])
    return peers.in_turn(
        peers.statsmodels, lambda: ((np.c_[d.X, d.G[:, j]], d.y) for j in columns), "binomial"
    )


@workload("10,000 logistic groups of 100 to 300 rows, 5 terms", target=(4, 8))
def groups(rng, scale):
    sizes = rng.integers(100, 301, int(10_000 * scale))
    X, group = design(rng, sizes.sum(), 5), np.repeat(np.arange(len(sizes)), sizes)
    y = bernoulli(rng, (X * rng.normal(0, 0.3, (len(sizes), 5))[group]).sum(axis=1))
    return {"X": X, "y": y, "group": group, "ends": np.append(0, sizes.cumsum())}


@groups("glmjax")
def _(d):
    import glmjax as gj

    table = pd.DataFrame(d.X[:, 1:]).add_prefix("x").assign(y=d.y, group=d.group)

    def call():
        fits = gj.glm_by("y ~ x0 + x1 + x2 + x3", table, "binomial", by="group")
        return (fits.coef, fits.se)[0]

    return call


for peer in (peers.rustystats, peers.statsmodels):

    @groups(peer.__name__, share=0.1)
    def _(d, peer=peer):
        rows = [slice(*d.ends[g : g + 2]) for g in first(0.1, len(d.ends) - 1)]
        return peers.in_turn(peer, lambda: ((d.X[r], d.y[r]) for r in rows), "binomial")
