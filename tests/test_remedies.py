"""Each message is provoked, and then each remedy that it offers is followed to success.

A case is a call that fails, and then its remedies: changes to the call's arguments, or other calls.
A warning counts as a failure.
"""

import json
import re
import warnings
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import glmjax as gj
from glmjax import plots
from glmjax.cli.app import app
from glmjax.sklearn import GLMRegressor
from tests.cases import quietly


def _people(n=60):
    rng = np.random.default_rng(0)
    x, row = rng.normal(size=n), np.arange(n)
    table = {
        "x": x,
        "z": rng.uniform(1, 4, n),
        "g": np.array(list("abc"))[row % 3],
        "site": row % 10,
    }
    table |= {"yes": rng.binomial(1, 0.5, n), "count": rng.poisson(np.exp(1 + x / 2)), "n": 30}
    table |= {"twice": 2 * x, "rare": 1 * (row < 2), "grade": rng.integers(0, 3, n), "day": row % 7}
    return pd.DataFrame(table | {"amount": rng.gamma(4, np.exp(x / 2))})


PEOPLE = _people()
X, Y = np.c_[np.ones(60), PEOPLE["x"]], PEOPLE["count"].to_numpy()
WIDE = np.c_[X, np.zeros((60, 10_000))]
GENES = np.random.default_rng(0).poisson(0.7, (60, 3))
GENOTYPES = np.arange(120).reshape(60, 2) // 2 % 4 - 1
TALLY = pd.DataFrame([[12, 238], [7, 743]], ["smoker", "other"], ["ill", "well"])
ZIP = gj.families.zero_inflated("poisson")
BERNOULLI = gj.Family(
    loglik=lambda y, mu: jnp.log(jnp.where(y > 0, mu, 1 - mu)), means=(0, 1), link=gj.links.logit
)

YES = {"formula": "yes ~ x", "family": "binomial"}
GRADES = {"formula": "grade ~ x", "family": "multinomial"}
SPLIT = {"formula": "yes ~ x + rare", "family": "binomial"}
SPLIT["data"] = PEOPLE.assign(yes=PEOPLE["yes"] * (1 - PEOPLE["rare"]))
EDGE = {"formula": "k ~ x", "family": "binomial", "link": "log", "trials": "n"}
EDGE["data"] = {"x": [0, 1, 2], "k": [2, 7, 10], "n": [10] * 3}
COHORT = EDGE | {"link": None, "data": {"x": [0, 1], "k": [7, 12], "n": [750, 250]}}
SHARES = COHORT | {"formula": "I(k / n) ~ x", "trials": None, "weights": "n"}
SPEED = {"formula": "amount ~ x", "family": "gamma", "link": "inverse"}
NONE_IN_A = GRADES | {"formula": "grade ~ g"}
NONE_IN_A["data"] = PEOPLE.assign(grade=PEOPLE["grade"].mask(PEOPLE["g"] == "a", PEOPLE["yes"]))


def fit(formula="count ~ x", data=PEOPLE, family="poisson", link=None, by=gj.glm, **options):
    return by(formula, data, family, link, **options)


def model(base=None, **options):
    return partial(fit, **(base or {}) | options)


def ask(question, *arguments, of=None, **options):
    """A method or function of the fit `of` some options. A remedy may change those too."""

    def call(**changes):
        result = quietly(fit, **(of or {}) | changes.pop("of", {}))
        f = getattr(result, question) if isinstance(question, str) else partial(question, result)
        return f(*arguments, **options | changes)

    return call


def draw(plot, *arguments, **options):
    return ask(lambda *a, **o: plot(*a, **o, ax=Figure().add_subplot()), *arguments, **options)


def many(formula="~ x", **options):
    return partial(fit, formula=formula, by=gj.glm_many, **{"responses": GENES} | options)


def scan(**options):
    return model(by=gj.glm_scan, candidates=GENOTYPES, **options)


def path(**options):
    return model(by=gj.glm_path, **{"lambdas": [0.1]} | options)


def reloaded(result, edit=str, **options):
    result.save("model.json")
    Path("model.json").write_text(edit(Path("model.json").read_text()))
    return gj.load("model.json", **options)


def command(line, text=None, name="data.csv", more=""):
    def call(line=line, text=text, name=name, more=more):
        text = PEOPLE.to_csv(index=False) if text is None else text
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        result = CliRunner().invoke(app, f"{line} {more}".replace("DATA", name))
        if result.exit_code or result.stderr:
            raise gj.InputError(result.stderr)

    return call


def predict(more="", of=None):
    def call(more=more, of=of):
        fit(**of or {}).save("model.json")
        command("predict model.json DATA", more=more)()

    return call


def note(call):
    """Fails with what a result prints."""
    raise gj.InputError(" ".join(str(call()).split()))


def overwritten(copy=np.asarray):
    large = np.tile(X, (20_000, 1))
    result = fit(copy(large), np.tile(Y, 20_000))
    large[:, 1] = 0
    return result.slope("x1")


def halved(x):
    return x / 2


class Odd:
    def __rmul__(self, other):
        return 2 * other


odd, SOFT = Odd(), gj.Link(inverse=lambda eta: jnp.exp(eta))
LINE = "fit DATA y~x"
ROWS = "x,y\n1,2\n2,5\n3,5\n4,9\n"

FITTING = {
    "Give `formulas` as a dict": (
        model(formula="I(count * yes) ~ x", family=ZIP, formulas="~ z"),
        {"formulas": {"zero": "~ z"}},
    ),
    "needs a formula and a table too": (
        model(formula=X, data=Y, family="negative_binomial", formulas={"theta": "~ x"}),
        {"formula": "I(count * day) ~ x", "data": PEOPLE},
    ),
    "Give its exponent": (model(link="power"), {"link": gj.links.power(0.25)}),
    "Give its counts: .*hurdle": (
        model(family="hurdle"),
        {"family": gj.families.hurdle("poisson")},
    ),
    "Use the family 'binomial'": (model(YES, family="logistic"), YES | {"link": "logit"}),
    "wrap your own function": (model(link=jnp.exp), {"link": gj.Link(inverse=jnp.exp)}),
    "Give a gj.Penalty": (model(penalty=0.1), {"penalty": gj.Penalty(0.1)}),
    "no bounds, and l1_ratio=0": (
        model(solver="lbfgs", penalty=gj.Penalty(0.1)),
        {"penalty": gj.Penalty(0.1, l1_ratio=0)},
    ),
    "Use a built-in exponential family": (
        model(YES, family=BERNOULLI, method="firth"),
        {"family": "binomial"},
        {"method": "ml"},
    ),
    "Write it as 'y ~ x'": (model(formula="~ x"), {"formula": "count ~ x"}),
    "or `exposure=` for a rate": (
        model(trials="n"),
        {"family": "binomial"},
        {"trials": None, "exposure": "n"},
    ),
    "Use logit, probit": (
        model(GRADES, family="ordinal", link="log"),
        {"link": "logit"},
    ),
    "which allows 0 and 1": (
        model(formula="I(grade / 2) ~ x", family="beta"),
        {"family": "quasibinomial"},
        {"formula": "I((grade / 2 * 59 + 0.5) / 60) ~ x"},
    ),
    "pass their totals": (
        model(YES, data=PEOPLE.assign(yes=PEOPLE["yes"] + 1)),
        {"trials": "n"},
        {"levels": [1, 2]},
    ),
    "amounts with exact zeros": (model(family="gamma"), {"family": gj.families.tweedie(power=1.5)}),
    "Correct or drop such rows": (
        model(formula="x ~ z"),
        {"data": PEOPLE.query("x > 0")},
        {"family": "gaussian"},
    ),
    "start needs a number": (model(start=[1]), {"start": [1, 0]}),
    "Give a number from 0 .ridge": (path(l1_ratio=2), {"l1_ratio": 0}, {"l1_ratio": 1}),
    "penalty factor needs": (path(penalty_factor=[1, 2, 3]), {"penalty_factor": [2]}),
    "Scale the matrix": (
        model(penalty=gj.Penalty(1, factor=[2], matrix=np.eye(2))),
        {"penalty": gj.Penalty(1, matrix=2 * np.eye(2))},
    ),
    "never penalised": (
        path(penalty_factor={"Intercept": 1, "x": 2}),
        {"penalty_factor": {"x": 2}},
    ),
    "theta is -1": (lambda theta=-1: gj.families.negative_binomial(theta), {"theta": None}),
    "Give 1 or more": (lambda power=0: gj.families.tweedie(power), {"power": 1}),
    'Give "poisson" or': (lambda of="gamma": gj.families.hurdle(of), {"of": "negative_binomial"}),
    "A Link needs a function": (gj.Link, {"inverse": jnp.exp}, {"forward": jnp.log}),
    "means is": (partial(gj.Family, loglik=jnp.subtract, means=(1, 2)), {"means": (0, 1)}),
    "needs rows and columns": (partial(gj.fit, X=Y, y=Y, family="poisson"), {"X": X}),
    'estimates, use method="firth"\\.': (model(SPLIT), {"method": "firth"}),
    '"firth" and the logit link': (model(SPLIT, link="log"), {"method": "firth", "link": "logit"}),
    "merge rare levels, or drop": (model(SPLIT, family=BERNOULLI), {"formula": "yes ~ x"}),
    "Merge rare classes": (
        model(NONE_IN_A),
        {"formula": "grade ~ 1"},
        {"formula": "grade ~ I(g == 'c')"},
    ),
    "use the profile intervals or the bootstrap": (
        model(EDGE),
        ask("conf_int", of=EDGE),
        ask("bootstrap", 20, kind="individuals", of=EDGE),
        ask("contrast", "x", 0, 1, of=EDGE | {"link": "logit"}),
    ),
    "Add an intercept, check the offset": (
        model(formula="count ~ 0 + x", link="identity"),
        {"formula": "I(count + 1) ~ x"},
        {"link": "log"},
    ),
    "no interior solution": (
        model(EDGE, method="jeffreys"),
        ask("tidy", of=EDGE),
        {"link": "logit"},
    ),
    "Pass precisions or shares": (
        model(freq_weights=0.01),
        {"freq_weights": None, "weights": 0.01},
    ),
    "Penalise every term": (
        model(SPLIT, penalty=gj.Penalty(0.1, 0, {"rare": 0})),
        {"penalty": gj.Penalty(0.1, 0)},
    ),
    "another learning rate": (
        model(solver=optax.sgd(1e9)),
        *({"solver": solver} for solver in ("newton", "lbfgs", optax.sgd(0.1))),
    ),
    "distributed=True needs a formula": (
        model(formula=X, data=Y, distributed=True),
        {"formula": "count ~ x", "data": PEOPLE},
    ),
    "Use glm_path, a penalty": (
        model(formula=WIDE, data=Y),
        lambda: gj.glm_path(WIDE, Y, "poisson", lambdas=[1]),
        {"penalty": gj.Penalty(1)},
    ),
    "each kind of response in at least two folds": (
        path(formula="rare ~ x", family="binomial", cv=np.arange(60) // 20),
        {"cv": np.arange(60) % 3},
    ),
    "Use larger lambdas": (
        path(
            formula="yes ~ rare",
            family="binomial",
            data=PEOPLE.assign(yes=np.arange(60) % 2),
            lambdas=[0],
            cv=np.arange(60) % 3,
        ),
        {"lambdas": [0.1]},
    ),
    "or pass X.copy": (overwritten, {"copy": np.copy}),
    "need the number of folds": (path(cv_groups="site", seed=1), {"cv": 3}),
    "`seed` need": (path(seed=1), {"cv": 3}),
    "Give them or `lambdas`": (path(n_lambdas=3), {"lambdas": None}, {"n_lambdas": None}),
    "Give from 2 to": (path(cv=1), {"cv": 2}),
    "Pass cv=10": (lambda **o: path(**o)().best(), {"cv": 10}),
    "Give a number from 0 to": (
        lambda alpha=-1: GLMRegressor(alpha=alpha).fit(X[:, 1:], Y),
        {"alpha": 0},
    ),
    "Give one weight for each row": (
        lambda w=(1, 2): GLMRegressor().fit(X[:, 1:], Y, w),
        {"w": PEOPLE["z"]},
    ),
}

BATCHES = {
    "Leave `count` out": (many("count ~ x"), {"formula": "~ x"}),
    "takes no `data`": (many(X, data="poisson"), {"data": None}),
    "`levels` is for classes": (many(levels=[1, 0]), {"levels": None}),
    "row's total as `exposure=`": (
        many(size_factors=True),
        {"size_factors": False, "exposure": 1 + GENES.sum(axis=1)},
    ),
    "without replicates": (
        many("~ C(x)", family="negative_binomial", shrink=True),
        {"family": gj.families.negative_binomial(2), "shrink": None, "responses": GENES + 1},
        {"formula": "~ x"},
    ),
    "needs a value for each row or": (many(offset=GENES[:, :2]), {"offset": GENES / 9}),
    "in their order": (
        many(responses=PEOPLE[["count", "grade"]], exposure=1 + PEOPLE[["grade", "count"]]),
        {"exposure": 1 + PEOPLE[["count", "grade"]]},
    ),
    "glm_by needs a formula": (
        lambda by=(1, 2): gj.glm_by("count ~ x", PEOPLE, "poisson", by=by),
        {"by": "g"},
    ),
    "Pass missing_value=-1": (scan(), {"missing_value": -1}, {"missing_value": np.nan}),
    "Give each its own name": (
        lambda names="aab": many(responses=pd.DataFrame(GENES, columns=[*names]))()["a"],
        {"names": "abc"},
    ),
    "Merge classes, or fit it alone": (
        lambda y=PEOPLE[["grade", "yes"]] * [1, 2]: quietly(many(family="ordinal", responses=y))[
            "yes"
        ],
        {"y": PEOPLE[["grade", "yes"]].clip(upper=1)},
        model(YES, family="ordinal"),
    ),
    "pass size_factors=True": (
        partial(note, many(family="negative_binomial", shrink=True)),
        many(
            family="negative_binomial",
            shrink=True,
            size_factors=True,
            responses=1 + np.tile(GENES, 4),
        ),
    ),
    "for a model's diagnosis": (
        many(responses=0 * GENES),
        lambda: quietly(quietly(many(responses=0 * GENES)).__getitem__, 0),
    ),
    "Name such a term": (
        lambda term="1:x": many(family="multinomial", responses=GENES % 3)().test(term),
        {"term": "x"},
    ),
    "Rename that column": (
        scan(formula="count ~ candidate", data=PEOPLE.assign(candidate=Y % 2), missing_value=-1),
        {"formula": "count ~ renamed", "data": PEOPLE.assign(renamed=Y % 2)},
    ),
}

EFFECTS = {
    "Unknown option 'colour'": (ask("slope", "x", colour="red"), ask("slope", "x")),
    'Add method="bootstrap"': (ask("slope", "x", n=20), {"method": "bootstrap"}),
    "Name the data's column": (
        ask("slope", variable="log(z)", of={"formula": "count ~ log(z)"}),
        {"variable": "z"},
    ),
    "no standard error: use": (ask("slope", "rare", of=SPLIT), {"of": {"method": "firth"}}),
    "as a factor, so it has no slope": (
        ask("slope", "g", of={"formula": "count ~ g"}),
        ask("contrast", "g", "a", "b", of={"formula": "count ~ g"}),
    ),
    "Use `contrast` between two values": (
        ask("slope", "day", of={"formula": "count ~ I(day > 3)"}),
        ask("contrast", "day", 0, 6, of={"formula": "count ~ I(day > 3)"}),
    ),
    "Use `slope` or `contrast` for the effect": (
        partial(note, ask("interpret", of={"formula": "count ~ ns(x, 2)"})),
        ask("slope", "x", of={"formula": "count ~ ns(x, 2)"}),
        ask("contrast", "x", 0, 1, of={"formula": "count ~ ns(x, 2)"}),
    ),
    "terms that have no finite estimate": (
        ask("slope", "x", of=GRADES | {"formula": "grade ~ x + twice"}),
        {"of": GRADES},
    ),
    'Use scale="ratio"': (ask("contrast", "x", 0, 1, scale="odds_ratio"), {"scale": "ratio"}),
    'Use scale="difference"': (
        ask(
            "contrast", "x", -1, 1, scale="ratio", of={"formula": "twice ~ x", "family": "gaussian"}
        ),
        {"scale": "difference"},
    ),
    "Use less extreme values": (ask("contrast", "x", 0, value=1e4), {"value": 3}),
    "Fit with the logit link": (ask("contrast", "x", 0, 4, of=EDGE), {"of": {"link": "logit"}}),
    "Fit with the log link": (ask("contrast", "x", 0, 9, of=SPEED), {"of": {"link": "log"}}),
    "A rate has no odds": (
        ask(
            "contrast",
            "x",
            0,
            1,
            scale="odds_ratio",
            per="exposure",
            of={"formula": "yes ~ x", "exposure": "z"},
        ),
        {"scale": "ratio"},
        {"per": None},
    ),
    "Leave out `per`": (ask("slope", "x", per="exposure"), {"per": None}),
    "Give a number between 0 and 1": (ask("slope", "x", level=95), {"level": 0.95}),
    "no table to find `g` in": (
        ask("slope", "x1", by="g", of={"formula": X, "data": Y}),
        {"by": PEOPLE["g"]},
    ),
    "Fill it in": (
        ask("slope", "x", by="g", of={"data": PEOPLE.assign(g=PEOPLE["g"].shift())}),
        {"of": {"data": PEOPLE}},
    ),
}

PREDICTIONS = {
    "The log link avoids this": (ask("predict", {"x": [9]}, of=SPEED), {"of": {"link": "log"}}),
    "exposure needs `new`": (ask("predict", exposure=2, of={"exposure": "z"}), {"new": PEOPLE}),
    "trials need `new`": (ask("predict_interval", kind="prediction", weights=2), {"new": PEOPLE}),
    "Pass `weights=` for the new rows": (
        ask("predict_interval", PEOPLE, "prediction", of=SPEED | {"link": "log", "weights": 2}),
        {"weights": 2},
    ),
    "do not change the interval for a mean": (
        ask("predict_interval", {"x": [1]}, trials=20, of=COHORT),
        {"trials": None},
        {"kind": "prediction"},
    ),
    "numeric response. Use `predict`": (
        ask("predict_interval", kind="prediction", of=GRADES),
        ask("predict", of=GRADES),
    ),
    "number of simulations": (ask("simulate", n=0), {"n": 1}),
    "Use a full family": (
        ask("bootstrap", 20, kind="parametric", of={"family": "quasipoisson"}),
        {"of": {"family": "poisson"}},
        {"kind": "rows"},
    ),
    "with any totals as": (
        ask("residuals", "quantile", of={"formula": "I(count / z) ~ x"}),
        {"of": {"formula": "count ~ x", "exposure": "z"}},
    ),
}

CHECKS = {
    "Leave out `seed`": (ask("residuals", seed=1), {"seed": None}, {"kind": "quantile"}),
    'Use kind="response"': (ask("residuals", of=GRADES), {"kind": "response"}),
    "Give gj.Family `support=`": (
        ask("influence", of=YES | {"family": BERNOULLI}),
        {"of": YES | {"family": gj.Family(BERNOULLI._loglik, "logit", support="binary")}},
    ),
    "Leverage .* Use the logit link": (ask("influence", of=EDGE), {"of": {"link": "logit"}}),
    "merge such terms first": (
        ask("vif", of={"formula": "count ~ x + twice + z"}),
        {"of": {"formula": "count ~ x + z"}},
    ),
    "Use fewer terms": (ask("overdispersion", of=COHORT), {"of": {"formula": "k ~ 1"}}),
    "Group the rows into counts": (
        ask("overdispersion", of=YES),
        {"of": {"data": PEOPLE.groupby("site")[["x", "yes"]].sum(), "trials": 6}},
    ),
    "number of replicates": (ask("bootstrap", n=1), {"n": 2}),
    "seed is -1": (ask("bootstrap", 20, seed=-1), {"seed": 1}),
    "Choose it with `cluster=`": (
        ask("bootstrap", 20, of={"cluster": ["site", "day"]}),
        {"cluster": "site"},
    ),
    "would ignore the clusters": (
        ask("bootstrap", 20, kind="parametric", cluster="site"),
        {"kind": "rows"},
        {"kind": "bayesian"},
    ),
    'independent, pass kind="individuals"': (
        ask("bootstrap", 20, of=COHORT),
        {"kind": "individuals"},
    ),
    "fit their counts with `trials=`": (
        ask("bootstrap", 20, of=SHARES),
        ask("bootstrap", 20, kind="individuals", of=COHORT),
    ),
    "needs the response as counts": (
        ask("bootstrap", 20, kind="individuals", of=SHARES),
        {"of": COHORT | {"weights": None}},
    ),
    "cannot stand for a weighted row": (
        ask("bootstrap", 20, kind="parametric", of=GRADES | {"weights": "z"}),
        {"kind": "rows"},
    ),
    "If rare levels drop out": (
        ask(lambda f, **o: f.bootstrap(40, **o).conf_int(), of={"formula": "n ~ rare"}),
        {"strata": "rare"},
        {"kind": "bayesian"},
    ),
    "no errors to studentize by": (
        ask(
            lambda f, method: f.bootstrap(20, kind="individuals").conf_int(method=method),
            method="studentized",
            of=EDGE,
        ),
        {"method": "bca"},
        {"method": "percentile"},
    ),
    "must be a JAX function": (
        ask("bootstrap", 20, statistic=lambda coef: np.exp(coef[1])),
        {"statistic": lambda coef: jnp.exp(coef[1])},
    ),
}

CLASSES = {
    "Give it alone": (ask(gj.confusion, score=0.3, of=YES), {"score": None, "threshold": 0.3}),
    "Or give outcomes and scores": (ask(gj.roc), {"of": YES}, partial(gj.roc, Y > 2, X[:, 1])),
    "no table to find `weights`": (
        partial(gj.roc, Y > 2, Y, weights="z"),
        {"weights": PEOPLE["z"]},
    ),
    "levels=.negative, positive": (partial(gj.roc, 1 + (Y > 2), Y), {"levels": [1, 2]}),
    "Give one number": (ask(gj.confusion, threshold=[0.5], of=YES), {"threshold": 0.5}),
    "number of groups": (ask(gj.calibration, bins=0, of=YES), {"bins": 10}),
    "binomial model's `predict": (
        partial(gj.brier_score, PEOPLE["yes"], X[:, 1]),
        ask(lambda f: gj.brier_score(PEOPLE["yes"], f.predict()), of=YES),
    ),
    "prevalence is": (
        lambda share=5: gj.roc(Y > 2, Y).best_threshold(1, 1, share),
        {"share": 0.05},
    ),
    "Compare with another curve": (
        lambda other=Y: gj.roc(Y > 2, X[:, 1]).compare(other),
        {"other": gj.roc(Y > 2, Y)},
    ),
    "Give both the same `y`": (
        lambda y=Y > 3: gj.roc(Y > 2, X[:, 1]).compare(gj.roc(y, Y)),
        {"y": Y > 2},
    ),
    "without totals": (
        partial(gj.two_by_two, table=PEOPLE[["rare", "yes"]], exposed=1, case=1),
        {"table": pd.crosstab(PEOPLE["rare"], PEOPLE["yes"])},
    ),
    "transpose the table": (
        partial(gj.two_by_two, table=TALLY.T, exposed="smoker", case="ill"),
        {"table": TALLY},
    ),
    "With a zero cell": (
        partial(gj.two_by_two([[0, 9], [4, 5]], exposed=0, case=0).tidy, method="wald"),
        {"method": "profile"},
    ),
}

PLOTS = {
    "Each class has a curve": (
        draw(plots.curve, "x", by="yes", of=GRADES | {"formula": "grade ~ x + yes"}),
        {"by": None, "at": {"yes": 1}},
    ),
    "To draw one of them": (
        draw(plots.curve, "x", by="z", of={"formula": "count ~ x + z"}),
        {"by": None, "at": {"z": 2}},
    ),
    "Leave it out of `at`": (draw(plots.curve, "x", at={"x": 1}), {"at": {}}),
    "Hold a factor with `at=`": (
        draw(plots.boundary, "x", y="g", of=YES | {"formula": "yes ~ x + z + g"}),
        {"y": "z", "at": {"g": "b"}},
    ),
    "Give a probability": (
        draw(plots.boundary, "x", "z", threshold=50, of=YES | {"formula": "yes ~ x + z"}),
        {"threshold": 0.5},
    ),
    "no one fitted mean. Use `curve`": (
        draw(plots.residuals, of=GRADES),
        draw(plots.curve, "x", of=GRADES),
    ),
    "Give the result of `gj.roc`": (
        draw(plots.roc, of=YES),
        lambda: plots.roc(gj.roc(Y > 2, Y), ax=Figure().add_subplot()),
    ),
    "as from `.test": (
        lambda table=PEOPLE: plots.volcano(table, ax=Figure().add_subplot()),
        lambda: plots.volcano(many()().test("x"), ax=Figure().add_subplot()),
    ),
    "Unknown term 'x'.* '0'": (
        draw(
            lambda f, term, ax: plots.bootstrap(f.bootstrap(20, statistic=jnp.exp), term, ax=ax),
            term="x",
        ),
        {"term": "0"},
        {"term": 0},
    ),
}

FILES = {
    "To predict, pass the new rows": (
        ask(lambda f, **o: reloaded(f).predict(**o)),
        {"new": PEOPLE},
    ),
    "functions=": (
        ask(reloaded, of={"formula": "count ~ halved(x)"}),
        {"functions": {"halved": halved}},
    ),
    "Pass the same again": (ask(reloaded, of={"link": SOFT}), {"link": SOFT}),
    "with the same parameters": (
        ask(reloaded, link=gj.Link(inverse=jnp.square), of={"link": SOFT}),
        {"link": SOFT},
    ),
    "Leave out `link=`": (ask(reloaded, link=SOFT), {"link": None}),
    "Convert it, and fit again": (
        ask(reloaded, of={"formula": "count ~ I(1 * odd * x)"}),
        {"of": {"formula": "count ~ I(2 * x)"}},
    ),
    "fit and save again": (ask(reloaded, edit=lambda text: text[:99]), {"edit": str}),
    "Give a file that `fit.save` wrote": (
        ask(reloaded, edit=lambda _: json.dumps({})),
        {"edit": str},
    ),
}

COMMANDS = {
    "needs a response": (command("fit DATA ~x"), {"line": "fit DATA count~x"}),
    "Leave it out": (command("fit DATA log(z)~x", more="--levels a,b"), {"more": ""}),
    "Name its parameter first": (
        command("fit DATA count~x --family hurdle_poisson", more="--formula ~z"),
        {"more": "--formula 'zero ~ z'"},
    ),
    "pass their totals as --trials": (
        command("fit DATA count~x --family binomial"),
        {"more": "--trials n"},
    ),
    "use --family tweedie --power 1.5": (
        command("fit DATA count~x", more="--family gamma"),
        {"more": "--family tweedie --power 1.5"},
    ),
    "Use --family binomial": (
        command("fit DATA count~x --trials n"),
        {"more": "--family binomial"},
    ),
    "use --method firth": (
        command("fit DATA yes~x+rare --family binomial", SPLIT["data"].to_csv()),
        {"more": "--method firth"},
    ),
    "Use another name": (command(LINE, ROWS, more="--save DATA"), {"more": "--save other.json"}),
    "End it in .png": (command(LINE, ROWS, more="--plot a.doc"), {"more": "--plot a.svg"}),
    "it is not a record": (command(LINE, ROWS + "Total,21\n"), {"text": ROWS}),
    "mark it as missing with --na": (
        command(LINE, ROWS + "5,lost\n"),
        {"more": "--na lost"},
    ),
    "Give the decimal mark": (
        command(LINE, "x;y\n1;2,100\n2;5,200\n3;5,100\n"),
        {"more": "--decimal ,"},
        {"more": "--decimal ."},
    ),
    "Save its sheet as CSV": (command(LINE, ROWS, "data.xls"), {"name": "data.csv"}),
    "Give the path of a CSV": (command("fit nowhere.csv y~x", ROWS), {"line": LINE}),
    "Remove the zeros": (
        command(LINE, ROWS + "007,3\n"),
        {"text": ROWS + "7,3\n"},
        {"line": "fit DATA y~C(x)", "text": ROWS + "007,3\n1,3\n"},
    ),
    "Remove notes below the table": (command(LINE, ROWS * 1 + "Source: a, b, c\n"), {"text": ROWS}),
    "Add --interval": (predict("--level 0.9"), {"more": "--level 0.9 --interval confidence"}),
    "with a column's name": (predict(of={"exposure": 2}), {"of": {"exposure": "z"}}),
}

CASES = FITTING | BATCHES | EFFECTS | PREDICTIONS | CHECKS | CLASSES | PLOTS | FILES | COMMANDS


@pytest.mark.parametrize("message", CASES, ids=partial(re.sub, r"\W+", "-"))
def test_a_remedy_works(message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, *remedies = CASES[message]
    with warnings.catch_warnings(action="error", category=gj.FitWarning):
        with pytest.raises((ValueError, gj.ConvergenceError, gj.FitWarning), match=message):
            call()
        for remedy in remedies:
            remedy() if callable(remedy) else call(**remedy)
