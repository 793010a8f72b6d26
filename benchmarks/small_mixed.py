"""Small simulated data sets with random effects, fitted by glmjax, lme4 and glmmTMB.

Run it as `python -m benchmarks.small_mixed FOLDER [COUNT]`. R's answers are kept in the folder.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import glmjax as gj

FAMILIES = "gaussian", "binomial", "poisson", "negative_binomial"
TERMS = "(1 | g)", "(1 + x | g)", "(1 | g) + (1 | h)", "(1 | g / k)", "(1 + x || g)"
IN_R = """
suppressMessages({library(lme4); library(glmmTMB)})
quietly <- function(fit) {
  tryCatch(suppressMessages(suppressWarnings(c(logLik(fit)))), error = function(e) NA)
}
exact <- glmerControl(tolPwrss = 1e-13)  # by default its log-likelihood is out by 1e-4
rows <- read.csv("rows.csv")
for (d in split(rows, rows$case)) {
  f <- as.formula(d$formula[1]); family <- sub("negative_binomial", "nbinom2", d$family[1])
  lme4 <- if (family == "nbinom2") NA else quietly(
    if (family == "gaussian") lmer(f, d, REML = FALSE) else glmer(f, d, family, control = exact))
  cat(lme4, quietly(glmmTMB(f, d, family)), "\\n", file = "peers.txt", append = TRUE)
}
"""


def simulate(case):
    rng = np.random.default_rng(case)
    family, term, levels = FAMILIES[case % 4], TERMS[case % 5], rng.integers(4, 21)
    g = np.arange(levels).repeat(rng.integers(4, 11, levels))
    x, h, k = rng.standard_normal(len(g)), rng.integers(6, size=len(g)), np.arange(len(g)) % 2
    spreads, eta = rng.choice([0, 0.3, 0.7, 1.5], 2), 0.3 + 0.5 * x
    codes, column = {"h": (h, 1), "k": (2 * g + k, 1), "x": (g, x)}.get(
        next((name for name in "hkx" if name in term), ""), (g, 0)
    )
    eta += spreads[0] * rng.standard_normal(levels)[g]
    eta += spreads[1] * rng.standard_normal(codes.max() + 1)[codes] * column
    mean = np.exp(eta.clip(max=8))
    y = {
        "gaussian": rng.normal(eta),
        "binomial": 1 * (rng.random(len(g)) < mean / (1 + mean)),
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(2, 2 / (2 + mean)),
    }[family]
    rows = {"y": y, "x": x, "g": g, "h": h, "k": k}
    return pd.DataFrame(rows).assign(case=case, family=family, formula=f"y ~ x + {term}")


def loglik(rows):
    family = rows["family"][0]
    options = {"reml": False} if family == "gaussian" else {"quadrature": 1}
    try:
        with warnings.catch_warnings(action="ignore", category=gj.FitWarning):
            return gj.glm(rows["formula"][0], rows, family, **options).loglik
    except gj.ConvergenceError:
        return np.nan


def main(folder, count=1000):
    folder, tables = Path(folder), [simulate(case) for case in range(int(count))]
    if not (folder / "peers.txt").exists():
        pd.concat(tables).to_csv(folder / "rows.csv", index=False)
        subprocess.run(["Rscript", "-e", "options(digits = 12)\n" + IN_R], cwd=folder, check=True)
    peers = pd.read_csv(folder / "peers.txt", sep=r"\s+", header=None).max(axis=1)[: len(tables)]
    gaps = pd.Series([loglik(rows) for rows in tables[: len(peers)]]) - peers
    print(f"{len(gaps):,} data sets. Higher than both peers by 0.001: {(gaps > 1e-3).sum()}")
    print("Failed:", gaps.index[gaps.isna() & peers.notna()].tolist())
    print("Lower than the better peer by 1e-6:", gaps[gaps < -1e-6].round(6).to_dict())


if __name__ == "__main__":
    main(*sys.argv[1:])
