"""Smoking and cancer in a cohort: from a two-by-two table to adjusted risk ratios.

Run `python examples/clinician.py`. The figures go to examples/figures.
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import glmjax as gj
from glmjax import plots

HERE = Path(__file__).parent
CELLS = pd.DataFrame({"smoker": [0, 0, 1, 1], "cancer": [0, 1, 0, 1], "people": [743, 7, 238, 12]})
PEOPLE = CELLS.loc[CELLS.index.repeat(CELLS["people"]), ["smoker", "cancer"]].reset_index(drop=True)


def show(title, *results):
    print(f"\n=== {title} ===", *results, sep="\n\n")


def save(ax, name):
    (HERE / "figures").mkdir(exist_ok=True)
    ax.figure.savefig(HERE / "figures" / f"clinician-{name}.png", dpi=150)
    plt.close(ax.figure)


def the_table():
    """With one yes/no exposure, every answer can be read from four counts."""
    table = pd.crosstab(PEOPLE["smoker"], PEOPLE["cancer"])
    show("The table", table, gj.two_by_two(table, exposed=1, case=1))


def five_models():
    """All five fit the same two risks. The link only decides how they are compared."""
    rows = {}
    for family, link, meaning in [
        ("gaussian", "identity", "slope"),
        ("binomial", "identity", "risk difference"),
        ("binomial", "probit", "change in z-score"),
        ("binomial", "logit", "log odds ratio"),
        ("binomial", "log", "log risk ratio"),
    ]:
        fit = gj.glm("cancer ~ smoker", PEOPLE, family, link)
        smoker = fit.tidy().loc["smoker", ["estimate", "se", "statistic", "lower", "upper"]]
        intercept = {"intercept": fit.coef["Intercept"], "its se": fit.se["Intercept"]}
        rows[f"{family}, {link}"] = {**intercept, **smoker, "estimate is a": meaning}
    show("Five models", pd.DataFrame.from_dict(rows, "index").round(3).to_string())


def ratios_in_words():
    """Exponentiated, the logit and log coefficients are the table's odds ratio and risk ratio."""
    for link in ("logit", "log"):
        fit = gj.glm("cancer ~ smoker", PEOPLE, "binomial", link)
        show(f"The {link} link", fit, fit.interpret())

    ax = plots.curve(fit, "smoker")
    ax.set_xticks([0, 1], ["Non-smokers", "Smokers"])
    ax.set(xlabel=None, ylabel="Risk of cancer")
    save(ax, "cohort")


def three_layouts():
    """A row for each person, for each cell or for each group: the answer is the same."""
    groups = {"smoker": [0, 1], "cancer": [7, 12], "people": [750, 250]}
    model = ("binomial", "log")
    fits = {
        "1,000 people": gj.glm("cancer ~ smoker", PEOPLE, *model),
        "4 cells": gj.glm("cancer ~ smoker", CELLS, *model, freq_weights="people"),
        "2 groups": gj.glm("cancer ~ smoker", groups, *model, trials="people"),
    }
    table = pd.concat({name: fit.tidy(exponentiate=True) for name, fit in fits.items()})
    show("Three layouts", table.xs("smoker", level=1)[["measure", "estimate", "lower", "upper"]])


def adjusting():
    """Did quitting smoking (qsmk) change the risk of death among the 1,629 smokers of NHEFS?"""
    nhefs = pd.read_csv(HERE / "data" / "nhefs.csv")
    formula = (
        "death ~ qsmk + sex + race + I(age / 10) + C(education) + I(smokeintensity / 10)"
        " + I(smokeyrs / 10) + C(exercise) + C(active) + I(wt71 / 10)"
    )
    crude = gj.two_by_two(pd.crosstab(nhefs["qsmk"], nhefs["death"]), exposed=1, case=1)
    show("NHEFS, unadjusted (those who quit were older)", crude)

    # Multiplying risks would carry the frailest people past 1. The fit holds them at 1.
    with warnings.catch_warnings(action="ignore", category=gj.FitWarning):  # so does the summary
        risks = gj.glm(formula, nhefs, "binomial", "log")
    show("NHEFS, adjusted risk ratios", risks, f"Highest fitted risk: {risks.predict().max():g}")
    labels = {
        "qsmk": "Quit smoking",
        "sex": "Female",
        "I(age / 10)": "Age, per 10 years",
        "I(smokeintensity / 10)": "Cigarettes a day, per 10",
        "I(smokeyrs / 10)": "Years smoked, per 10",
        "I(wt71 / 10)": "Weight, per 10 kg",
    }
    save(plots.forest(risks, labels), "forest")

    # A logistic model needs no such limit, and averaging its predictions gives the same measures.
    odds = gj.glm(formula, nhefs, "binomial")
    averages = {scale: odds.contrast("qsmk", 0, 1, scale) for scale in ("difference", "ratio")}
    table = pd.concat(averages)[["estimate", "lower", "upper", "p_value"]]
    show("NHEFS, the risk if everyone quit against if no one did", table.round(3))
    ax = plots.curve(odds, "age")
    ax.set(xlabel="Age in 1971 (years)", ylabel="Risk of death")
    save(ax, "age")


if __name__ == "__main__":
    the_table()
    five_models()
    ratios_in_words()
    three_layouts()
    adjusting()
