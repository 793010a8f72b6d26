"""Factors with many levels, sparse matrices, and files that are read in batches."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import bernoulli, design, workload

NUMBERS = [f"x{j}" for j in range(5)]


def claims(rng, n, levels):
    frame = pd.DataFrame(rng.standard_normal((n, len(NUMBERS))), columns=NUMBERS)
    eta = frame.to_numpy() @ rng.normal(0, 0.1, len(NUMBERS))
    for j, count in enumerate(levels):
        codes = rng.integers(count, size=n)
        frame[f"f{j}"] = pd.Categorical.from_codes(codes, [f"level{k}" for k in range(count)])
        eta += rng.normal(0, 0.25, count)[codes]
    return frame.assign(y=rng.poisson(np.exp(eta)).astype(float))


@workload("Poisson, 500,000 rows, 5 factors with 500 levels in all, 5 numbers", target=(2, 3))
def categorical(rng, scale):
    return {"frame": claims(rng, int(5e5 * scale), (250, 150, 60, 30, 10))}


@categorical("glmjax")
def _(d):
    import glmjax as gj

    def call():
        fit = gj.glm("y ~ .", d.frame, "poisson")
        return (fit.coef[NUMBERS], fit.se)[0]

    return call


@categorical("pyfixest")
def _(d):
    import pyfixest

    formula = f"y ~ {' + '.join(NUMBERS)} | f0 + f1 + f2 + f3 + f4"
    return lambda: pyfixest.fepois(formula, d.frame, vcov="iid").coef()


@categorical("glum")
def _(d):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    X = d.frame.drop(columns="y")
    return lambda: model.fit(X, d.frame["y"]).coef_[: len(NUMBERS)]


@workload("logistic, 1,000,000 x 2,000, 0.5% of it not zero", target=2)
def sparse(rng, scale):
    from scipy.sparse import random_array

    shape = int(1e6 * scale), 2000
    X = random_array(shape, density=0.005, format="csr", rng=rng, data_sampler=rng.standard_normal)
    return {"X": X, "y": bernoulli(rng, X @ rng.normal(0, 0.3, 2000))}


sparse("glmjax")(lambda d: peers.glmjax(d.X, d.y, "binomial"))
sparse("glum")(lambda d: peers.glum(d.X, d.y, "binomial"))


def _fit(make, *arguments):
    import glmjax as gj

    data, began = make(*arguments), time.perf_counter()
    fit = gj.glm("y ~ .", data, "poisson")
    assert np.isfinite(fit.se).all()
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{fit.nobs:,} rows: {seconds:.1f} s, and a peak of {peak / 1e6:.2f} GB in all"


def levels(seed):
    """A factor of 5,000 levels and 5 numbers."""
    return [_fit(claims, np.random.default_rng(seed), 2_000_000, [5000])]


def _write(path, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((1_000_000, 20))).add_prefix("x")
    frame.assign(y=rng.poisson(np.exp(frame.sum(axis=1) / 10))).to_parquet(path)


def parquet(seed):
    """Poisson fits with 20 numbers, from files of a million rows. They take 8 GB of disk."""
    lines, context = [], multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{i}.parquet" for i in range(50)]
        with ProcessPoolExecutor(2, context) as pool:
            list(pool.map(_write, paths, range(50 * seed, 50 * seed + 50)))
        for count in (5, 50):
            with ProcessPoolExecutor(1, context) as pool:
                lines.append(pool.submit(_fit, list, paths[:count]).result())
    return lines


def _clustered(count):
    """CR2, beside the fit that it follows. It is meant to take no more than twice as long."""

    def make(rng, scale):
        X = design(rng, 1e6 * scale, 20)
        clusters = rng.integers(min(count, len(X) // 20), size=len(X))
        return {"X": X, "y": bernoulli(rng, X @ rng.normal(0, 0.2, 20)), "clusters": clusters}

    def errors(d):
        import glmjax as gj

        fit = gj.glm(d.X, d.y, "binomial")
        return lambda: fit.with_cov(cluster=d.clusters).tidy()["estimate"]

    make.__name__ = f"cr2_{count}"
    own = workload(f"CR2 with {count:,} clusters, after a logistic fit of 1,000,000 x 20", 0.5)(
        make
    )
    own("glmjax")(errors)
    own("the fit alone")(lambda d: peers.glmjax(d.X, d.y, "binomial"))


_clustered(10)
_clustered(50_000)
