"""Smooths."""

import numpy as np
import pandas as pd

import glmjax as gj
from benchmarks.harness import bernoulli, workload

NAMES = ["x1", "x2", "z1", "z2", "z3", "z4"]
FORMULA = "y ~ x1 + x2 + " + " + ".join(f's({name}, k=20, bs="cr")' for name in NAMES[2:])


def bump(x):
    """Gu and Wahba's test function, scaled down."""
    return 0.06 * x**11 * (10 * (1 - x)) ** 6 + 3 * (10 * x) ** 3 * (1 - x) ** 10


@workload("logistic, 200,000 rows, two columns and four cubic smooths with k=20", (2, 2))
def smooth(rng, scale):
    X, Z = rng.standard_normal((n := int(2e5 * scale), 2)), rng.random((n, 4))
    a, b, c, d = Z.T
    eta = X @ [0.3, -0.2] + np.sin(2 * np.pi * a) + np.exp(2 * b) / 3 + bump(c) + d / 2 - 2.5
    return {"X": np.c_[X, Z], "y": bernoulli(rng, eta)}


@smooth("glmjax")
def _(data):
    rows = pd.DataFrame(data.X, columns=NAMES).assign(y=data.y)
    return lambda: np.r_[(fit := gj.glm(FORMULA, rows, "binomial")).coef, fit.se]


smooth.in_r(
    "mgcv bam",
    f"library(mgcv); d <- data.frame(X, y); names(d) <- c{(*NAMES, 'y')}",
    f"fit <- bam({FORMULA}, binomial, d, discrete = TRUE, nthreads = 2); "
    "c(coef(fit)[1:3], sqrt(diag(fit$Vp))[1:3])",
)


def coverage(seed, replicates=200, n=1000):
    """How much of three true curves' sum, and of one curve, the 95% bands hold."""
    rng, grid = np.random.default_rng(seed), np.linspace(0.01, 0.99, 100)
    draws = {
        "gaussian": rng.normal,
        "binomial": lambda eta: bernoulli(rng, eta),
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
    }
    lines = []
    for family, draw in draws.items():
        held = []
        for _ in range(replicates):
            a, b, c = rng.random((3, n))
            eta = np.sin(2 * np.pi * a) + np.exp(2 * b) / 3 + bump(c) - 2
            rows = {"a": a, "b": b, "c": c, "y": draw(eta)}
            fit = gj.glm("y ~ s(a) + s(b) + s(c, k=20)", rows, family)
            curve = bump(grid) - bump(c).mean()
            bands = [(fit.predict_interval(scale="link"), eta)]
            bands += [(fit.smooth("c", grid, simultaneous=flag), curve) for flag in (False, True)]
            whole, term, together = ((own.lower < f) & (f < own.upper) for own, f in bands)
            held.append([whole.mean(), term.mean(), together.all()])
        shares = zip(("predictor", "one smooth", "simultaneous"), np.mean(held, 0), strict=True)
        lines.append(f"{family}: " + ", ".join(f"{name} {share:.1%}" for name, share in shares))
    return lines
