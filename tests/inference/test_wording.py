"""What tables, summaries and sentences call the coefficients."""

import numpy as np
import pytest

import glmjax as gj
from tests.cases import quietly


def flat(shown):
    return " ".join(str(shown).split())


@pytest.mark.parametrize(
    ("response", "family", "link", "exponentiate", "names"),
    [
        ("yes", "binomial", "logit", True, ["baseline odds", "odds ratio"]),
        ("yes", "binomial", "logit", False, ["log baseline odds", "log odds ratio"]),
        ("yes", "binomial", "log", True, ["baseline risk", "risk ratio"]),
        ("yes", "binomial", "identity", False, ["baseline risk", "risk difference"]),
        ("count", "poisson", "log", True, ["baseline rate", "rate ratio"]),
        ("amount", "gamma", "log", True, ["baseline mean", "mean ratio"]),
        ("amount", "gamma", "inverse", False, ["coefficient", "coefficient"]),
    ],
)
def test_measures(people, response, family, link, exponentiate, names):
    fit = gj.glm(f"{response} ~ z", people, family, link)
    matrix = gj.glm(np.column_stack([np.ones(120), people["z"]]), people[response], family, link)
    assert fit.tidy(exponentiate)["measure"].tolist() == names
    assert matrix.tidy(exponentiate)["measure"].tolist() == names
    assert names[1].removeprefix("log ") in fit.interpret()


@pytest.mark.parametrize(
    ("terms", "term", "name"),
    [
        ("x * g + z", "z", "odds ratio"),
        ("x * g", "x", "odds ratio at g = a"),
        ("x * g", "g[T.b]", "odds ratio at x = 0"),
        ("x * g", "x:g[T.b]", "ratio of odds ratios"),
        ("g / x", "g[c]:x", "odds ratio at g = c"),
        ("x * C(g, contr.sum)", "x", "odds ratio at the average g"),
        ("0 + g", "g[b]", "baseline odds at g = b"),
        ("x + I(x**2)", "x", "exp(coefficient)"),
        ("poly(x, 2)", "poly(x, 2)[1]", "exp(coefficient)"),
    ],
)
def test_only_an_overall_effect_gets_the_bare_name(people, terms, term, name):
    assert gj.glm(f"yes ~ {terms}", people, "binomial").tidy(True)["measure"][term] == name


def cells(shown, term):
    return next(row for row in str(shown).splitlines() if row.startswith(term))[len(term) :].split()


@pytest.mark.parametrize(
    ("formula", "family", "term", "name"),
    [
        ("yes ~ x + ns(z, 2)", "binomial", "ns(z, 2)[1]", "exp(coefficient)"),
        ("yes ~ x + poly(z, 1)", "binomial", "poly(z, 1)[1]", "exp(coefficient)"),
        ("f ~ x", "ordinal", "1|2", "exp(threshold)"),
    ],
)
def test_what_compares_nothing_is_shown_as_no_ratio(people, formula, family, term, name):
    fit = gj.glm(formula, people, family)
    assert fit.tidy(True)["measure"][term] == name
    assert (len(cells(fit, term)), len(cells(fit, "x"))) == (4, 7)
    assert "odds" not in cells(fit.interpret(), term)


def test_a_penalised_spline_has_no_ratios(people):
    fit = gj.glm("yes ~ x + ns(z, 2)", people, "binomial", penalty=gj.Penalty(0.1, 0))
    assert (len(cells(fit, "ns(z, 2)[1]")), len(cells(fit, "x"))) == (1, 2)


def test_a_rate_has_its_unit(people):
    assert "per unit of z" in gj.glm("count ~ x", people, "poisson", exposure="z").interpret()


def test_an_interaction_is_explained(people):
    fit = gj.glm("yes ~ x * g + z", people, "binomial", cluster="site")
    lines = dict(line.split(": ", 1) for line in fit.interpret().splitlines()[:-1])
    assert lines["x"].startswith("at g = a, each unit of x multiplies the odds by")
    assert "interaction" in lines["x"]
    assert "interaction" not in lines["z"]
    assert "Not overall odds ratios: x (odds ratio at g = a)" in flat(fit)
    assert "clustered (CR2, 12 clusters), with t on Satterthwaite's df" in flat(fit)


def test_a_fall_is_given_as_a_percentage():
    table = {"x": [0, 1], "y": [0.5, 1 / (1 + np.exp(0.8))]}
    fit = gj.glm("y ~ x", table, "binomial", weights=100)
    assert "multiplies the odds by 0.449, a fall of 55%" in repr(fit.interpret())


def test_reference_levels(people):
    fit = gj.glm("yes ~ x + C(g, contr.treatment('b')) + C(f)", people, "binomial")
    table = fit.tidy(True, reference=True)
    assert np.flatnonzero(table["measure"] == "reference").tolist() == [2, 5]
    assert table["estimate"]["C(f)[T.1]"] == 1
    assert table.dropna().equals(fit.tidy(True))
    assert "Reference levels: g = b and f = 1." in flat(fit)
    assert "f: 1 ref 1.00" in flat(fit.summary(reference=True))


def test_a_small_ratio_keeps_its_digits(people):
    fit = gj.glm("count ~ pence", people.assign(pence=1e5 * people["x"]), "poisson")
    shown = [
        f"{value:.7f}" for value in fit.tidy(True).loc["pence", ["estimate", "lower", "upper"]]
    ]
    assert len(set(shown)) == 3
    assert " ".join(shown) in flat(fit)
    assert shown[0] in fit.interpret()


def test_terms_without_an_estimate_are_explained():
    table = {"x": [0, 0, 1, 1], "again": [0, 0, 1, 1], "y": [0, 1, 1, 1]}
    text = quietly(gj.glm, "y ~ x + again", table, "binomial").interpret()
    assert "x: it has no finite estimate" in text
    assert "again: it repeats" in text
