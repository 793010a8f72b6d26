"""Two drugs for toenail infection, in 294 patients seen up to seven times (De Backer, 1998).

Run `python examples/toenails.py`. The figure goes to examples/figures.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import glmjax as gj
from glmjax import plots

HERE = Path(__file__).parent
VISITS = pd.read_csv(HERE.parent / "tests" / "reference" / "data" / "toenail.csv")


def show(title, *results):
    print(f"\n=== {title} ===", *results, sep="\n\n")


def patients_differ(fit):
    """So much that Laplace's approximation, lme4's default, overstates even that."""
    show("The model", fit, fit.variance_components(), f"ICC: {fit.icc['patientID']:.2f}")
    plain = gj.glm("severe ~ treatment * time", VISITS, "binomial")
    show("Do patients differ?", gj.compare(plain, fit))
    fits = {"Quadrature": fit, "Laplace": fit.update(quadrature=1)}
    show("Two ways to integrate", gj.table(fits, exponentiate=True, p_values=False))


def two_questions(fit):
    """The median patient's risk is far below the share of all patients who are severe."""
    months = pd.DataFrame({"treatment": "terbinafine", "time": [0, 3, 6, 12]}, [0, 3, 6, 12])
    risks = {
        "Median patient": fit.predict(months, random="zero"),
        "In the population": fit.predict(months, random="average"),
    }
    show("Risk on terbinafine, by month", pd.DataFrame(risks).round(3))
    show("The two drugs at a year", fit.means("treatment", at={"time": 12}).pairs().round(3))


def draw(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    plots.curve(fit, "time", "treatment", points=False, ax=left).set_xlabel("Months")
    plots.caterpillar(fit, ax=right)
    (HERE / "figures").mkdir(exist_ok=True)
    figure.savefig(HERE / "figures" / "toenails.png", dpi=150)
    plt.close(figure)


if __name__ == "__main__":
    trial = gj.glm("severe ~ treatment * time + (1 | patientID)", VISITS, "binomial")
    patients_differ(trial)
    two_questions(trial)
    draw(trial)
