"""Smooths."""

import numpy as np
import pandas as pd

import glmjax as gj
from benchmarks.harness import bernoulli, workload

NAMES = ["x1", "x2", "z1", "z2", "z3", "z4"]
FORMULA = "y ~ x1 + x2 + " + " + ".join(f's({name}, k=20, bs="cr")' for name in NAMES[2:])


@workload("logistic, 200,000 rows, two columns and four cubic smooths with k=20", (2, 2))
def smooth(rng, scale):
    X, Z = rng.standard_normal((n := int(2e5 * scale), 2)), rng.random((n, 4))
    a, b, c, d = Z.T
    bump = 0.06 * c**11 * (10 * (1 - c)) ** 6 + 3 * (10 * c) ** 3 * (1 - c) ** 10
    eta = X @ [0.3, -0.2] + np.sin(2 * np.pi * a) + np.exp(2 * b) / 3 + bump + d / 2 - 2.5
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
