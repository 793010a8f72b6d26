"""Questions with no sound answer get an error that says why."""

import numpy as np
import pytest

import glmjax as gj
from tests.cases import quietly

COHORT = {"x": [0, 1], "k": [7, 12], "n": [750, 250]}
EDGE = {"x": [0, 1, 2], "k": [2, 7, 10], "n": [10] * 3}
SPLIT = {"x": [0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1]}


@pytest.fixture(scope="module")
def fits(people):
    table = people.assign(
        twice=2 * people["x"],
        one=1,
        gap=people["site"].mask(people.index == 4),
        first=people.index == 0,
    )

    def fit(formula, family="poisson", link=None, data=table, **options):
        return quietly(gj.glm, formula, data, family, link, **options)

    return fit


def plain(fit):
    return fit("count ~ x + g")


def robust(fit):
    return fit("count ~ x + g", cov="HC1")


def aliased(fit):
    return fit("count ~ x + twice")


def edge(fit):
    return fit("k ~ x", "binomial", "log", EDGE, trials="n")


def split(fit, **options):
    return fit("y ~ x", "binomial", None, SPLIT, **options)


REFUSALS = {
    "Unknown cov 'HC4'": lambda f: f("count ~ x", cov="HC4"),
    "every row in one cluster": lambda f: plain(f).with_cov(cluster="one"),
    "Did you mean `site`": lambda f: plain(f).with_cov(cluster="sites"),
    "missing in row 4, which the fit used": lambda f: plain(f).with_cov(cluster="gap"),
    "no use for clusters": lambda f: f("count ~ x", cov="model", cluster="site"),
    "two clusterings": lambda f: f("count ~ x", cov="HC3", cluster=["site", "day"]),
    "null is": lambda f: plain(f).delta(lambda b: b[1], null=[0, 1]),
    "saturated": lambda f: f("k ~ x", "binomial", None, COHORT, trials="n", cov="HC0"),
    "leverage is 1 in row 0": lambda f: f("amount ~ first", "gaussian", cov="HC2"),
    "robust covariance .* boundary": lambda f: edge(f).with_cov("HC0"),
    "far too small": lambda f: split(f, method="firth", cov="HC0"),
    "hold theta fixed": lambda f: f("count ~ x", cov="HC0", information="joint"),
    "profile interval .* robust": lambda f: robust(f).conf_int(method="profile"),
    "likelihood-ratio test .* robust": lambda f: robust(f).anova(test="lr"),
    "score test .* method='firth'": lambda f: split(f, method="firth").anova(test="score"),
    "F test needs": lambda f: plain(f).anova(test="f"),
    "type is 4": lambda f: plain(f).anova(4),
    "3 clusters cannot test 8": lambda f: f("count ~ C(day)", cluster="g").anova(),
    "`x` has no Wald test": lambda f: split(f).anova(test="wald"),
    "Wald test .* boundary": lambda f: edge(f).hypothesis("x = 0"),
    "different rows: 119 and 120": lambda f: gj.compare(f("count ~ gap"), plain(f)),
    "responses differ": lambda f: gj.compare(f("yes ~ x", cov="model"), plain(f)),
    "family, link or method": lambda f: gj.compare(f("count ~ x", "quasipoisson"), plain(f)),
    "smaller model first": lambda f: gj.compare(plain(f), f("count ~ x")),
    "cannot reproduce z": lambda f: gj.compare(f("count ~ z"), plain(f)),
    "cannot reproduce its offset": lambda f: gj.compare(f("count ~ x", offset="z"), plain(f)),
    "Only the smaller": lambda f: gj.compare(f("count ~ x", cov="HC0"), plain(f)),
    r"`g\[T.d\]` is not a coefficient. Did": lambda f: plain(f).hypothesis("g[T.d] = x"),
    "`y` is not a coefficient": lambda f: plain(f).delta(lambda b: b["y"]),
    "not a linear equation": lambda f: plain(f).hypothesis("x * x = 1"),
    "'x > 0' is not": lambda f: plain(f).hypothesis("x > 0"),
    "repeats or contradicts": lambda f: plain(f).hypothesis("x = 0, 2 * x = 1"),
    "rows of 4 finite": lambda f: plain(f).hypothesis([1, 0]),
    "`twice` has no estimate .* aliased": lambda f: aliased(f).hypothesis("twice = 0"),
    "separation leaves it": lambda f: split(f).delta(lambda b: b[1] ** 2),
    "only 4 coefficients": lambda f: plain(f).delta(lambda b: b[4]),
    "`x:z` is not a coefficient": lambda f: plain(f).hypothesis("x:z = 0"),
    "'' is not a linear": lambda f: plain(f).hypothesis(""),
    "must use jax.numpy": lambda f: plain(f).delta(lambda b: np.exp(b[1])),
    "`z` is not a variable": lambda f: plain(f).slope("z"),
    "as a factor, so it has no slope": lambda f: plain(f).slope("g"),
    "jumps or is vertical in `day`": lambda f: f("count ~ I(day > 3)").slope("day"),
    "vertical in `site`": lambda f: f("count ~ sqrt(site)").slope("site"),
    "effect of `x` alone": lambda f: aliased(f).slope("x"),
    "'d' gives a level that was not seen": lambda f: plain(f).contrast("g", "a", "d"),
    "None is not a value": lambda f: plain(f).contrast("x", None, 1),
    "odds ratio needs": lambda f: plain(f).contrast("x", 0, 1, "odds_ratio"),
    "means that are positive": lambda f: f("x ~ z", "gaussian").contrast("z", 1, 2, "ratio"),
    "Separation leaves a coefficient of `x`": lambda f: split(f).contrast("x", 0, 1),
    "delta method takes no `n`": lambda f: plain(f).slope("x", n=10),
    "no distribution": lambda f: f("count ~ x", "quasipoisson").simulate(),
    "whole number": lambda f: f("amount ~ x").residuals("quantile"),
    "Pass `weights=`": lambda f: f("count ~ 1", weights=2).predict_interval(EDGE, "prediction"),
    "Leverage .* boundary": lambda f: edge(f).influence(),
    "inflation is infinite": lambda f: aliased(f).vif(),
    "yes/no response": lambda f: f("yes ~ x", "binomial").overdispersion(),
    "no fixed dispersion": lambda f: f("x ~ z", "gaussian").overdispersion(),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusal(fits, message, call):
    with pytest.raises(gj.InputError, match=message):
        call(fits)


REMEDIES = {
    'saturated.*Use cov="model"': lambda f: (
        f("k ~ x", "binomial", None, COHORT, trials="n", cov="model").se
    ),
    'leverage is 1.*cov="HC1"': lambda f: f("amount ~ first", "gaussian", cov="HC1").se,
    "robust covariance.*logit": lambda f: (
        f("k ~ x", "binomial", None, EDGE, trials="n", cov="HC0").se
    ),
    'too small.*cov="model"': lambda f: split(f, method="firth", cov="model").conf_int(),
    'theta fixed.*"observed"': lambda f: f("count ~ x", cov="HC0", information="observed").se,
    'two clusterings.*"HC1"': lambda f: f("count ~ x", cov="HC1", cluster=["site", "day"]).se,
    "profile interval.*with_cov": lambda f: robust(f).with_cov("model").conf_int(method="profile"),
    'likelihood-ratio test.*test="wald"': lambda f: robust(f).anova(test="wald"),
    'score test.*test="lr"': lambda f: split(f, method="firth").anova(test="lr"),
    "F test.*quasi family": lambda f: f("count ~ x", "quasipoisson").anova(test="f"),
    'no Wald test.*test="lr"': lambda f: split(f, cov="model").anova(test="lr"),
    "separation leaves it.*anova": lambda f: split(f, cov="model").anova(),
    "Only the smaller.*with_cov": lambda f: (
        gj.compare(f("count ~ x", cov="HC0"), plain(f).with_cov("HC0")).p_value
    ),
}


@pytest.mark.parametrize(("advice", "follow"), REMEDIES.items(), ids=REMEDIES)
def test_a_remedy_works(fits, advice, follow):
    refused = next(call for message, call in REFUSALS.items() if advice.split(".*")[0] in message)
    with pytest.raises(gj.InputError, match=advice):
        refused(fits)
    assert np.isfinite(np.asarray(follow(fits), float)).all()


def test_a_negative_two_way_variance_is_named():
    board = {"y": [1, -1, -1, 1.0], "row": [0, 0, 1, 1], "column": [0, 1, 0, 1]}
    with pytest.warns(gj.FitWarning, match="No standard error for Intercept: .* negative"):
        fit = gj.glm("y ~ 1", board, cluster=["row", "column"])
    assert fit.se.isna().all()
    assert "negative" in str(fit)
    with pytest.raises(gj.InputError, match="negative"):
        fit.hypothesis("Intercept = 1")
    with pytest.warns(gj.FitWarning, match="negative"):
        assert fit.predict_interval()["lower"].isna().all()


def test_a_variance_that_clusters_make_zero_is_not_passed_off(people):
    with pytest.warns(gj.FitWarning, match="zero, because the model fits each cluster"):
        assert gj.glm("count ~ g", people, "poisson", cluster="g").p_value.isna().all()
