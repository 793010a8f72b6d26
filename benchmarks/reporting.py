"""From a fit to a paper, beside R. Run `python -m benchmarks.reporting [rows ...]`.

Each time is the least of a few warm calls, and the fits are made beforehand. R needs emmeans,
mice, mitml and ordinal; a call whose package is missing has no time.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import glmjax as gj
from benchmarks.harness import bernoulli, time_call

TERMS = "g + sex + x0 + x1 + x2 + x3 + x4 + x5"
AGES = np.linspace(-2, 2, 50)

# One line for each call, however long, so that this reads as a table.
# ruff: noqa: E501
# fmt: off
CALLS = {
    "fit": (lambda o: gj.glm(f"y ~ {TERMS}", o.table, "binomial").se, "glm(formula(fit), binomial, d)"),
    "grid means, Tukey": (lambda o: both(o.fit.means("g", by="sex", average="grid")), 'e <- emmeans::emmeans(fit, ~ g | sex, type = "response"); summary(e); summary(pairs(e), infer = TRUE)'),
    "grid means, Dunnett": (lambda o: o.fit.means("g", average="grid").versus(), 'summary(emmeans::contrast(emmeans::emmeans(fit, "g"), "trt.vs.ctrl", adjust = "mvt"), infer = TRUE)'),
    "standardised risks": (lambda o: both(o.fit.means("g")), "standardised(rep(1, nrow(d)))"),
    "the same by sex": (lambda o: both(o.fit.means("g", by="sex")), "standardised(d$sex)"),
    "odds-ratio curve": (lambda o: o.curved.means("x0", at={"x0": AGES}, scale="link").versus(0, "none", ratio=True), 'summary(emmeans::contrast(emmeans::emmeans(curved, "x0", at = list(x0 = c(0, seq(-2, 2, length.out = 50)))), "trt.vs.ctrl", adjust = "none"), infer = TRUE, type = "response")'),
    "slopes by sex": (lambda o: o.fit.slope("x0", scale="link", by="sex"), 'summary(emmeans::emtrends(fit, "sex", var = "x0"))'),
    "pool": (lambda o: gj.pool(o.fits).tidy(), "summary(mice::pool(fits), conf.int = TRUE)"),
    "pooled term test": (lambda o: gj.pool(o.fits).hypothesis("g: b = g: c = g: d = 0"), "mice::D1(fits, nulls)"),
    "table in Word": (lambda o: gj.table([o.small, o.fit], True).to_docx(), None),
    "table in HTML": (lambda o: gj.table([o.small, o.fit], True).to_html(), None),
    "compare": (lambda o: gj.compare([o.small, o.fit]), 'anova(small, fit, test = "LRT"); AIC(small, fit); BIC(small, fit)'),
    "update": (lambda o: o.fit.update(". ~ . - x5").se, "update(fit, . ~ . - x5)"),
    "model matrix": (lambda o: o.fit.model_matrix(), "model.matrix(fit)"),
    "ordinal fit": (lambda o: o.ordinal.update().se, "ordinal::clm(formula(graded), data = d)"),
    "proportional odds": (lambda o: o.ordinal.proportional_odds(), "ordinal::clm(ordered(grade) ~ 1, nominal = formula(fit)[-2], data = d)"),
    "Fisher": (lambda o: gj.two_by_two(o.strata.sum(axis=0), exposed=1, case=1).fisher(), "fisher.test(margin.table(strata, 1:2))"),
    "Mantel-Haenszel": (lambda o: gj.mantel_haenszel(o.strata, exposed=1, case=1).tidy(), "mantelhaen.test(strata)"),
}
# fmt: on

IN_R = f"""
d <- read.csv("rows.csv", stringsAsFactors = TRUE)
fit <- glm(y ~ {TERMS}, binomial, d)
small <- update(fit, . ~ g + x0)
curved <- update(fit, . ~ . - x0 + splines::ns(x0, 3))
imputed <- lapply(1:3, function(k) transform(d, x1 = replace(x1, 1:50, rnorm(50))))
fits <- lapply(imputed, function(own) glm(formula(fit), binomial, own))
nulls <- lapply(imputed, function(own) glm(update(formula(fit), . ~ . - g), binomial, own))
graded <- update(formula(fit), ordered(grade) ~ .)
strata <- 1 * xtabs(~ sex + y + g, d)
standardised <- function(groups) lapply(levels(d$g), function(level) {{
  X <- model.matrix(formula(fit), transform(d, g = factor(level, levels(g))))
  risk <- plogis(drop(X %*% coef(fit)))
  means <- rowsum(cbind(risk, X * risk * (1 - risk)), groups) / c(table(groups))
  gradients <- means[, -1, drop = FALSE]
  cbind(means[, 1], sqrt(rowSums(gradients %*% vcov(fit) * gradients)))
}})
least <- function(call) {{
  seconds <- c()
  while (sum(seconds[-1]) < 0.5 && sum(seconds) < 10) {{
    began <- Sys.time()
    suppressMessages(suppressWarnings(eval(call)))
    seconds <- c(seconds, as.double(Sys.time() - began, units = "secs"))
  }}
  min(seconds)
}}
for (call in readLines("calls")) cat(tryCatch(least(parse(text = call)), error = function(e) NaN), "")
"""


def both(means):
    return means.tidy(), means.pairs()


def prepare(n):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{k}": rng.normal(size=n) for k in range(6)})
    for name, levels in {"g": "abcd", "sex": "FM"}.items():
        table[name] = pd.Categorical.from_codes(rng.integers(len(levels), size=n), [*levels])
    eta = (table.x0 / 2 + table.g.cat.codes / 5 - 1).to_numpy()
    table["y"] = bernoulli(rng, eta)
    table["grade"] = np.digitize(eta + rng.logistic(size=n), [-2, -1, 0])
    fit = gj.glm(f"y ~ {TERMS}", table, "binomial")
    imputed = (table.assign(x1=np.r_[rng.normal(size=50), table.x1[50:]]) for _ in range(3))
    return SimpleNamespace(
        table=table,
        fit=fit,
        small=fit.update(". ~ g + x0"),
        curved=fit.update(". ~ . - x0 + ns(x0, 3)"),
        fits=[fit.update(data=own) for own in imputed],
        ordinal=fit.update("grade ~ .", family="ordinal"),
        strata=pd.crosstab([table.g, table.sex], table.y).to_numpy().reshape(4, 2, 2),
    )


def in_r(table):
    if not shutil.which("Rscript"):
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "rows.csv"), index=False, float_format="%.6g")
        Path(folder, "calls").write_text(
            "".join(f"{call or 'stop()'}\n" for _, call in CALLS.values())
        )
        Path(folder, "time.R").write_text(IN_R)
        return np.array(subprocess.check_output(["Rscript", "time.R"], cwd=folder).split(), float)


def main(sizes):
    for n in sizes:
        own = prepare(n)
        ours = {
            name: time_call(lambda f=f, own=own: f(own), 1)[1] for name, (f, _) in CALLS.items()
        }
        times = 1000 * pd.DataFrame({"glmjax, ms": ours}).assign(**{"R, ms": in_r(own.table)})
        times["times faster"] = times["R, ms"] / times["glmjax, ms"]
        print(f"\n{n:,} rows\n{times.round(2).to_string()}")


if __name__ == "__main__":
    main([int(float(size)) for size in sys.argv[1:]] or [500, 1_000_000])
