"""Adjusted risk ratios for death within ten years, in 1,629 smokers of the NHEFS cohort.

The maximum puts a few people's risk at exactly 1, which is where log-binomial fits usually fail.
"""

import warnings
from pathlib import Path

import pandas as pd

import glmjax as gj

warnings.simplefilter("ignore", gj.FitWarning)  # the summary says the same
cohort = pd.read_csv(Path(__file__).parent / "data" / "nhefs.csv")
cohort = cohort.assign(
    quit_smoking=cohort.qsmk,
    female=cohort.sex,
    decades_over_40=(cohort.age - 40) / 10,
    packs_a_day=cohort.smokeintensity / 20,
    exercise=pd.Categorical.from_codes(cohort.exercise, ["much", "moderate", "little"]),
)

formula = "death ~ quit_smoking + female + decades_over_40 + packs_a_day + exercise"
print(gj.glm(formula, cohort, "binomial", "log"))
