"""Following the advice of a message gives a design."""

import re

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax.data import from_arrays, from_formula

DATA = pd.DataFrame(
    {
        "y": [1.0, 0, 3, 2, 5, 4],
        "x": [1.0, 2, 4, 9, 5, 7],
        "gap": [1, np.nan, 2, 3, 4, 5],
        "post code": ["10", "20", "30"] * 2,
        "blood group": list("ABOABO"),
        "same": "yes",
        "t": pd.date_range("2026-01-01", periods=6),
        "kind": pd.Categorical(list("pqpqpq"), list("pqr"), ordered=True),
    }
).set_axis(list("uvwxyz"))
start = pd.Timestamp(2020, 1, 1)


def build(formula, data=DATA, **options):
    return from_formula(formula, data, context=globals(), **options)


@pytest.mark.parametrize(
    ("formula", "advice", "followed"),
    [
        ("y ~ `post code`", r"write `(.*)` if", "y ~ {}"),
        ("y ~ `post code`", r"`(pd.to_numeric)`", "y ~ {}(`post code`)"),
        ("`blood group` ~ x", r"as in `(I.*)`", "{} ~ x"),
        ("y ~ x^2", r"write `(.*)`", "y ~ {}"),
        ("y ~ I(x^2)", r"as in `(.*)`", "y ~ {}"),
        ("y ~ t", r"such as `(.*?)`", "y ~ I({})"),
        ("y ~ t", r"write `(.*?)`", "y ~ {}"),
        ("y ~ X", r"mean `(.*?)`", "y ~ {}"),
        ("y ~ sin(x)", r"as in `(.*?)`", "y ~ {}"),
        ("y / x ~ 1", r"as in `(I)\(", "{}(y / x) ~ 1"),
        ("y ~ x:offset(x)", r"(offset) as a term", "y ~ x + {}(x)"),
        ("y ~ bs(x, upper_bound=8)", r"pass `(.*?)`", "y ~ bs(x, 5, upper_bound=8, {})"),
        ("y ~ bs(x, upper_bound=8)", r"use `(.*?)`", "y ~ {}(x, 3, upper_bound=8)"),
        ("y ~ bs(x, 2)", r"at least (\d)", "y ~ bs(x, {})"),
        ("y ~ cr(x, 1)", r"at least (\d)", "y ~ cr(x, {})"),
    ],
)
def test_advice_for_a_formula(formula, advice, followed):
    with pytest.raises(gj.InputError) as error:
        build(formula)
    data = build(followed.format(re.search(advice, str(error.value))[1]))
    np.testing.assert_allclose(data.encoder.encode(DATA[2:3]).X, data.X[2:3])


def test_a_power_of_a_name_with_a_space():
    data = DATA.rename(columns={"x": "body mass"})
    with pytest.raises(gj.InputError, match=r"write `I\(`body mass`\*\*2\)`"):
        build("y ~ `body mass`^2", data)
    assert build("y ~ I(`body mass`**2)", data).X[3, 1] == 81


TURNED = DATA.x[::-1]


@pytest.mark.parametrize(
    ("formula", "options", "advice", "followed"),
    [
        ("y ~ gap", {"missing": "raise"}, 'missing="drop"', {"missing": "drop"}),
        ("y ~ x", {"weights": TURNED}, ".reindex(data", {"weights": TURNED.reindex(DATA.index)}),
        ("y ~ x", {"weights": TURNED}, ".to_numpy()", {"weights": TURNED.to_numpy()}),
        ("same ~ x", {}, "levels=[failure, success]", {"levels": ["no", "yes"]}),
        ("cbind(y, x) ~ 1", {"trials": "x"}, "leave out `trials=`", {}),
    ],
)
def test_advice_for_an_option(formula, options, advice, followed):
    with pytest.raises(gj.InputError, match=re.escape(advice)):
        build(formula, **options)
    assert len(build(formula, **followed).y) >= 5


def test_advice_for_a_matrix():
    with pytest.raises(gj.InputError, match="Pass the values"):
        from_arrays(np.ones(6), DATA.y, weights="x")
    assert from_arrays(np.ones(6), DATA.y, weights=DATA.x).weights.tolist() == DATA.x.tolist()


def test_advice_for_classes():
    with pytest.raises(gj.InputError, match='family="multinomial"'):
        gj.glm("`blood group` ~ 1", DATA, "binomial")
    assert len(gj.glm("`blood group` ~ 1", DATA, family="multinomial").coef) == 2
    with pytest.raises(gj.InputError, match="`levels=` without it"):
        gj.glm("kind ~ 1", DATA, "multinomial")
    assert len(gj.glm("kind ~ 1", DATA, "multinomial", levels=["p", "q"]).coef) == 1


def test_matched_sets_are_not_advised_a_term_each():
    """In pairs, that would square the odds ratio."""
    with pytest.raises(gj.InputError, match=r"matched sets pass `strata=`") as error:
        build("y ~ x | kind")
    assert "C(" not in str(error.value)
