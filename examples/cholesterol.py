"""Who has high cholesterol? From NHANES 2009-2010, with its gaps, to a paper's table and figure."""

from pathlib import Path

import numpy as np
import pandas as pd

import glmjax as gj
from glmjax import plots

ROOT = Path(__file__).parents[1]
people = pd.read_csv(ROOT / "tests/reference/data/nhanes.csv")
people["Race"] = pd.Categorical.from_codes(people.race - 1, ["Hispanic", "White", "Black", "Other"])
people["Age"] = pd.Categorical.from_codes(people.agecat - 1, ["0-19", "20-39", "40-59", "60+"])
people["Sex"] = pd.Categorical.from_codes(people.RIAGENDR - 1, ["Male", "Female"])
design = gj.Survey(weights="WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")

# Impute the 745 missing results, from a model that knows the design. Each draw has its own
# coefficients, so that the imputations differ as much as the model is unsure.
imputer = gj.glm("HI_CHOL ~ Race + Age * Sex + log(WTMEC2YR) + C(SDMVSTRA)", people, "binomial")
rng, X = np.random.default_rng(0), imputer.model_matrix(people)
coefs = rng.multivariate_normal(imputer.coef, imputer.cov, 20)
guesses = (1 * (X @ coef > rng.logistic(size=len(X))) for coef in coefs)
imputed = [people.assign(high=people.HI_CHOL.fillna(guess)) for guess in guesses]

formulas = {"Crude": "high ~ Race", "Adjusted": "high ~ Race + Age + Sex"}
models = {
    name: gj.pool(gj.glm(formula, one, "poisson", survey=design) for one in imputed)
    for name, formula in formulas.items()
}
table = gj.table(models, exponentiate=True, title="Total cholesterol over 240 mg/dl")
print(table, models["Adjusted"].means("Race"), sep="\n\n")

(out := ROOT / "examples/figures").mkdir(exist_ok=True)
table.save(out / "cholesterol.docx")
plots.forest(models).figure.savefig(out / "cholesterol.png", dpi=150)
