"""Counts and classification, from the choice of a family to the limits of maximum likelihood.

Run `python examples/biologist.py`. The figures go to examples/figures.
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import glmjax as gj
from glmjax import plots

HERE = Path(__file__).parent


def read(name):
    return pd.read_csv(HERE.parent / "tests" / "reference" / "data" / f"{name}.csv")


def show(title, *results):
    print(f"\n=== {title} ===", *results, sep="\n\n")


def panels(rows, columns):
    size = (4.4 * columns, 3.8 * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained")[1].ravel()


def save(ax, name):
    (HERE / "figures").mkdir(exist_ok=True)
    ax.figure.savefig(HERE / "figures" / f"biologist-{name}.png", dpi=150)
    plt.close(ax.figure)


def four_families():
    """The kind of response picks the family, and each family has its usual link."""
    fits = {
        "Bwt": gj.glm("Hwt ~ Bwt", read("cats"), "gaussian"),  # a cat's heart and body weights
        "Age": gj.glm("Menarche ~ Age", read("menarche"), "binomial", trials="Total"),
        "base": gj.glm("y ~ log(base)", read("epil"), "poisson"),  # seizures, now and before
        "poison": gj.glm("time ~ C(poison)", read("poisons"), "gamma"),  # survival times
    }
    for ax, (x, fit) in zip(panels(2, 2), fits.items(), strict=True):
        plots.curve(fit, x, ax=ax)
        ax.set_title(f"{fit.family.name.capitalize()}, {fit.link.name} link")
    save(ax, "families")


def poisson_against_a_line():
    """Simulated colonies on plates, which thin out as the dose of an antibiotic rises."""
    rng = np.random.default_rng(1)
    plates = pd.DataFrame({"dose": np.repeat(np.arange(9.0), 30)})
    plates["colonies"] = rng.poisson(np.exp(3.8 - 0.45 * plates["dose"]))
    fits = {
        "Poisson": gj.glm("colonies ~ dose", plates, "poisson"),
        "Straight line": gj.glm("colonies ~ dose", plates, "gaussian"),
    }
    poisson, doses = fits["Poisson"], pd.DataFrame({"dose": range(9)})

    # The line goes below zero. Each unit of dose multiplies the Poisson mean by the same factor,
    # so the change in colonies shrinks with the mean, and the logarithm falls in equal steps.
    table = doses.assign(**{name: fit.predict(doses) for name, fit in fits.items()})
    table["factor"] = table["Poisson"] / table["Poisson"].shift()
    table["change"] = table["Poisson"].diff()
    table["log of mean"] = poisson.predict(doses, scale="link")
    show("Poisson against a line", table.round(2), poisson.interpret())
    show("The change for each unit of dose, averaged over plates", poisson.slope("dose").round(3))

    line, curve, logarithmic, variance = panels(2, 2)
    plots.curve(fits["Straight line"], "dose", ax=line).axhline(0, color="black", linewidth=0.6)
    plots.curve(poisson, "dose", ax=curve)
    plots.curve(poisson, "dose", ax=logarithmic).set_yscale("log", nonpositive="mask")
    line.set_title("Straight line")
    curve.set_title("Poisson")
    logarithmic.set_title("Poisson on a log scale, which hides zeros")
    save(plots.mean_variance(fits, ax=variance), "poisson")


def more_variance_than_poisson():
    """Children's days off school vary so much that Poisson's intervals are far too narrow."""
    formula, quine = "Days ~ Eth + Sex + Age + Lrn", read("quine")
    poisson, wider = (gj.glm(formula, quine, family) for family in ("poisson", "negative_binomial"))
    show("Overdispersion", poisson.overdispersion(), wider, wider.anova())

    variance, residuals, poisson_qq, wider_qq = panels(2, 2)
    plots.mean_variance({"Negative binomial": wider, "Poisson": poisson}, bins=8, ax=variance)
    plots.residuals(wider, bins=5, ax=residuals)
    plots.qq(poisson, ax=poisson_qq).set_title("Poisson")
    plots.qq(wider, ax=wider_qq).set_title("Negative binomial")
    save(variance, "overdispersion")


def odds_ratios():
    """Simulated survival. A coefficient of -0.8 multiplies the odds by 0.45: they fall by 55%."""
    dose = np.arange(7.0)
    larvae = {"dose": dose, "alive": np.round(500 * expit(2.4 - 0.8 * dose))}
    fit = gj.glm("alive ~ dose", larvae, "binomial", trials=500)
    show("Odds ratios", fit, fit.interpret())
    ax = plots.curve(fit, "dose")
    ax.set(xlabel="Dose", ylabel="Share of larvae alive")
    save(ax, "logistic")


def decision_boundaries(pima):
    """A risk of one half is a line among two predictors, and a plane among three."""
    two = gj.glm("diabetes ~ glu + bmi", pima, "binomial")
    three = gj.glm("diabetes ~ glu + bmi + age", pima, "binomial")
    labels = {"xlabel": "Glucose (mg/dl)", "ylabel": "Body mass index"}
    line, plane = plots.boundary(two, "glu", "bmi"), plots.boundary_3d(three, "glu", "bmi", "age")
    line.set(**labels)
    plane.set(**labels, zlabel="Age (years)")
    save(line, "boundary")
    save(plane, "boundary-3d")


def a_threshold_from_costs(pima):
    """Fit on half of the women, and judge on the others. A miss costs four false alarms."""
    train, test = pima.iloc[::2], pima.iloc[1::2]
    fit = gj.glm("diabetes ~ glu + bmi + ped + age", train, "binomial")
    threshold = gj.roc(train["diabetes"], fit.predict()).best_threshold(cost_fp=1, cost_fn=4)
    y, risk = test["diabetes"], fit.predict(test)
    roc, calls = gj.roc(y, risk), gj.confusion(y, risk, threshold)
    show("Thresholds", gj.confusion(y, risk, 0.5), calls, roc)
    print(f"\nBrier score {gj.brier_score(y, risk):.3f}, log loss {gj.log_loss(y, risk):.3f}")

    left, middle, right = panels(1, 3)
    plots.roc(roc, threshold=threshold, ax=left)
    plots.confusion(calls, ax=middle)
    save(plots.calibration(gj.calibration(y, risk, bins=5), ax=right), "classifier")
    save(plots.bootstrap(fit.bootstrap(1000, seed=0), "bmi", method="bca"), "bootstrap")


def three_markers():
    """Simulated markers that are useless, fair and nearly perfect: areas of 0.5, 0.75 and 0.99."""
    rng = np.random.default_rng(0)
    ill = np.repeat([0, 1], 1000)
    shifts = {"Useless": 0, "Fair": 0.954, "Excellent": 3.29}  # in standard deviations
    curves = {name: gj.roc(ill, rng.normal(shift * ill)) for name, shift in shifts.items()}
    save(plots.roc(curves), "roc")


def many_genes():
    """Simulated counts of 500 genes in 12 samples. The treatment changes the first 50."""
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"treated": np.repeat([0, 1], 6)})
    effects = np.r_[rng.normal(0, 1.2, 50), np.zeros(450)]
    means = np.exp(rng.normal(4, 1, 500) + np.outer(samples["treated"], effects))
    counts = pd.DataFrame(rng.negative_binomial(10, 10 / (10 + means))).add_prefix("gene")
    tests = gj.glm_many("~ treated", samples, "negative_binomial", responses=counts).test("treated")
    show("Many genes", tests.nsmallest(5, "p_value"))
    ax = plots.volcano(tests)
    ax.set_xlabel("Fold change (natural log)")
    save(ax, "volcano")


def limits_of_maximum_likelihood(pima):
    """When the classes can be split perfectly, the best coefficient is infinite."""
    # Every tumour with new blood vessels (NV) is of high grade (HG).
    tumours = read("endometrial")
    show("Separation", gj.glm("HG ~ NV + PI + EH", tumours, "binomial"))
    show("Firth's remedy", gj.glm("HG ~ NV + PI + EH", tumours, "binomial", method="firth"))

    # With more terms than rows, any labels can be fitted perfectly, so the fit shows nothing.
    formula = "diabetes ~ npreg + glu + bp + skin + bmi + ped + age"
    fit = gj.glm(formula, pima.head(6), "binomial")
    show("Eight terms and six rows", f"{fit.status.name}; no estimate at all for {fit.aliased}")

    # A penalty gives an answer. Ridge shrinks every coefficient, and the lasso sets some to zero.
    for name, ratio in (("Ridge", 0), ("The lasso", 1)):
        show(name, gj.glm(formula, pima.head(6), "binomial", penalty=gj.Penalty(0.1, ratio)))
    path = gj.glm_path(formula, pima, "binomial", n_lambdas=40, min_ratio=0.01, cv=10)
    show("Choosing the penalty by cross-validation", path)
    save(plots.path(path), "lasso_path")
    save(plots.cross_validation(path), "cross_validation")


if __name__ == "__main__":
    pima = read("pima")
    four_families()
    poisson_against_a_line()
    more_variance_than_poisson()
    odds_ratios()
    decision_boundaries(pima)
    a_threshold_from_costs(pima)
    three_markers()
    many_genes()
    with warnings.catch_warnings(action="ignore", category=gj.FitWarning):  # summaries repeat them
        limits_of_maximum_likelihood(pima)
