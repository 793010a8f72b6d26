"""Models of every kind as a release saved them, and all that it said of them once loaded.

Run this file under the release that introduces a version of the format, to freeze that version:

    python tests/storage/frozen.py tests/storage/version1
"""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np

import glmjax as gj
from tests.storage.sample import NEW, TABLE

ROWS = TABLE.assign(
    apart=1 * (TABLE.x > 3),
    rare=TABLE.won * (TABLE.g != "a"),
    grade=np.digitize(TABLE.y, [2, 4]),
    stuck=np.digitize(TABLE.y, [2, 4]).clip(0, 1 + (TABLE.g != "a")),
    share=1 / (1 + np.exp(3 - TABLE.y)),
    zeros=TABLE["count"] * (TABLE.z < 0.6),
    even=2 + TABLE.index % 2,
    when=1.7e12 + 1e3 * TABLE.z,
    id=TABLE.index % 12,
)
NEW_ROWS = NEW.assign(when=1.7e12 + 1e3 * NEW.z)
SOFTPLUS = gj.Link(inverse=jax.nn.softplus, name="smooth")
STUDENT = gj.Family(lambda y, mu: jax.scipy.stats.t.logpdf(y - mu, df=4))
SPREAD = gj.Family(jax.scipy.stats.norm.logpdf, parameters={"sigma": "log"})
ZINB = gj.families.zero_inflated("negative_binomial")

KINDS = {
    "ordinary": ("y ~ x + g", "gaussian", {"weights": "t"}),
    "aliased": ("count ~ x + when + I(2 * x)", "quasipoisson", {"exposure": "t"}),
    "firth": ("apart ~ x + z", "binomial", {"method": "firth"}),
    "boundary": ("apart ~ x", "binomial", {"link": "log"}),
    "quasi_separated": ("rare ~ x + g", "binomial", {}),
    "ridge": ("count ~ x + g", "negative_binomial", {"penalty": gj.Penalty(0.1, 0)}),
    "bounded": ("won ~ x + z", "binomial", {"bounds": (0, 0.3)}),
    "theta": ("count ~ x + when", "negative_binomial", {"information": "joint"}),
    "infinite_theta": ("even ~ x", "negative_binomial", {}),
    "given_theta": ("count ~ x", gj.families.negative_binomial(3.0), {"cov": "HC3"}),
    "theta_formula": ("count ~ x", "negative_binomial", {"formulas": {"theta": "~ z"}}),
    "theta_constant": ("count ~ x", "negative_binomial", {"formulas": {"theta": "~ 1"}}),
    "tweedie": ("count ~ x", gj.families.tweedie(1.4), {"link": gj.links.power(0.25)}),
    "clustered": ("won ~ x", "binomial", {"cluster": "id"}),
    "two_way": ("y ~ x", "gaussian", {"cluster": ["id", "count"], "cov": "HC1"}),
    "multinomial": ("grade ~ x + when", "multinomial", {"cov": "HC0"}),
    "multinomial_separated": ("stuck ~ x + g", "multinomial", {}),
    "ordinal": ("grade ~ x + when + I(2 * x)", "ordinal", {"link": "probit"}),
    "zero_inflated": ("zeros ~ x", ZINB, {"formulas": {"zero": "~ t"}, "exposure": "t"}),
    "no_inflation": ("even ~ x", gj.families.zero_inflated("poisson"), {}),
    "hurdle": ("zeros ~ x", gj.families.hurdle("poisson"), {"formulas": {"zero": "~ g"}}),
    "beta": ("share ~ x", "beta", {"formulas": {"precision": "~ z"}}),
    "custom_link": ("count ~ x", "poisson", {"link": SOFTPLUS}),
    "custom_family": ("y ~ x", STUDENT, {}),
    "custom_parameters": ("y ~ x", SPREAD, {"formulas": {"sigma": "~ z"}}),
}
AGAIN = {
    "custom_link": {"link": SOFTPLUS},
    "custom_family": {"family": STUDENT},
    "custom_parameters": {"family": SPREAD},
}
MEMBERS = "coef se cov nobs rank dispersion theta theta_se deviance null_deviance loglik aic status"


def answers(model):
    """As flat lists of numbers."""
    found = {name: getattr(model, name) for name in MEMBERS.split()}
    found["predict"] = model.predict(NEW_ROWS)
    if hasattr(model, "conf_int"):
        found |= {"conf_int": model.conf_int(), "interval": model.predict_interval(NEW_ROWS)}
    return {name: np.array(values, float).ravel().tolist() for name, values in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, said = Path(sys.argv[1], "kinds"), {}
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (formula, family, options) in KINDS.items():
        gj.glm(formula, ROWS, family, **options).save(folder / f"{kind}.json")
        model = gj.load(folder / f"{kind}.json", **AGAIN.get(kind, {}))
        said[kind] = {"terms": model.terms, **answers(model)}
    (folder / "answers.json").write_text(json.dumps(said) + "\n")
