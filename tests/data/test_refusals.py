"""Bad formulas and options are refused with the column, a row and the remedy."""

import datetime

import numpy as np
import pandas as pd
import pytest

from glmjax.data import from_formula
from glmjax.errors import InputError

COLUMNS = {
    "y": [1, 0, 3, 2],
    "x": [1.0, 0.0, -4.0, 9.0],
    "weight": [1.0, 2.0, np.inf, 1.0],
    "g": list("abca"),
    "same": list("aaaa"),
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
    "time": [datetime.datetime(2020, 1, day) for day in (1, 2, 3, 4)],
}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ g + log(x)**3", r"I\(log\(x\)\*\*3\)"),
        ("y ~ I(y^2)", r"write `\*\*`"),
        ("y ~ wieght", "`wieght` is not in the data. Did you mean `weight`"),
        ("y ~ scale(Weight)", "Did you mean `weight`"),
        ("y ~ . - dya", "Did you mean `day`"),
        ("y ~ log(x)", r"`log\(x\)` is not finite in row 1, where `x` is 0.0"),
        ("sqrt(x) ~ 1", "not finite in row 2"),
        ("y ~ weight", "`weight` is inf in row 2"),
        ("y ~ I(1 / weight)", "`weight` is inf in row 2"),
        ("y ~ log(g)", r"`g` is not numeric \(it has 'a' in row 0\)"),
        ("y ~ day", "`day` holds dates.*Convert"),
        ("y ~ time", "`time` holds dates.*Convert"),
        ("g ~ x", "`g` has 3 labels"),
        ("same ~ x", "only the label 'a'.*levels="),
    ],
)
def test_on_every_kind_of_table(table, formula, message):
    with pytest.raises(InputError, match=message):
        from_formula(formula, table(**COLUMNS), context={})


FRAME = pd.DataFrame(COLUMNS, index=list("pqrs"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *((bad, "syntax error") for bad in ("y ~ x +", "y ~ (x", "y ~ x g", "y ~ I(x +)", "y ~ 2")),
        ("y ~ (x + g)^0", "syntax error"),
        ("y ~ ()", "syntax error"),
        ("", "needs a `~`"),
        ("y + x", "needs a `~`"),
        ("y - x ~ g", "one response"),
        ("y ~ x | g", "is not a random term"),
        ("y ~ x + (1 | g + x)", "must be a column"),
        ("y ~ 0", "no columns"),
        ("y ~ scale", "`scale` is not in the data"),
        ("y ~ lgo(x)", "`lgo` .* not a known function"),
        ("y ~ np.arange(4)", "uses no column"),
        ("y ~ x.mean()", "one value for each row"),
        ("y ~ g:offset(x)", "multiplies an offset"),
        ("y ~ offset(g)", "must hold numbers"),
        ("y ~ poly(x, 4)", "less than the number of distinct values"),
        ("y ~ ns(y > 0, 5)", "lower df"),
        ("y ~ C(g, levels=['a', 'b'])", "'c' in row 'r', which is not among its `levels`"),
        ("y ~ C(g, Treatment('z'))", "do not suit its levels"),
        ("y ~ g.map({'a': 'A'})", "has no level in row 'q'"),
        ("y ~ I(x * 1e200):I(y * 1e200)", "in row 'p'. The product overflows"),
        ("cbind(y, 2 - y) ~ x", "in row 'r'.*negative"),
        ("cbind(y, y, y) ~ x", "3 columns"),
    ],
)
def test_formulas(formula, message):
    with pytest.raises(InputError, match=message):
        from_formula(formula, FRAME, context={})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "x"}, "`x` is -4.0 in row 'r'. The weights must be .* not negative"),
        ({"weights": "weight"}, "`weight` is inf in row 'r'"),
        ({"freq_weights": [1, -1, 1, 1]}, "`freq_weights` is -1.0 in row 'q'"),
        ({"trials": "x"}, "The trials must be"),
        ({"exposure": "x"}, "`x` is 0.0 in row 'q'. An exposure must be positive"),
        ({"offset": "weight"}, "offset must be finite"),
        ({"weights": "g"}, "`g` must hold numbers"),
        ({"weights": "wieght"}, "Did you mean `weight`"),
        ({"weights": [1, 2]}, "`weights` has length 2, but the data has 4 rows"),
        ({"weights": [0, 0, None, 0]}, "No rows are left .* 1 for missing weights, 3 for zero"),
        ({"offset": [0, None, 0, 0], "missing": "raise"}, "`offset` is missing in row 'q'"),
        ({"missing": "omit"}, '"drop" or "raise"'),
        ({"cluster": "same"}, "one cluster"),
        ({"cluster": ["g", "x", "y"]}, "list of two"),
        ({"levels": [0, 1]}, "`y` is 3 in row 'r'"),
        ({"levels": [0, 1, 2]}, "two labels"),
    ],
)
def test_options(options, message):
    with pytest.raises(InputError, match=message):
        from_formula("y ~ 1", FRAME, context={}, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 2)), "must be a pandas, polars or Arrow table"),
        (pd.DataFrame([[1, 2, 3]], columns=list("yxx")), "duplicate columns named `x`"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "`x` has length 3"),
        ({"y": [], "x": []}, "no rows"),
        (pd.DataFrame({"y": [1, 2], "x": [[1], [2]]}), "`x` holds nested values"),
    ],
)
def test_tables(data, message):
    with pytest.raises(InputError, match=message):
        from_formula("y ~ x", data, context={})


def test_trials_given_twice():
    with pytest.raises(InputError, match="already gives the trials"):
        from_formula("cbind(y, y) ~ x", FRAME, context={}, trials=9)


def test_a_column_named_like_another_term():
    with pytest.raises(InputError, match="Two columns of the design are named `Intercept`"):
        from_formula("y ~ .", {"y": [1, 2], "Intercept": [3.0, 4.0]}, context={})


def test_a_formula_cannot_overwrite_the_callers_column():
    columns = {"x": np.array([1.0, 2.0]), "base": np.array([2.0, 2.0])}
    with pytest.raises(InputError, match="could not be evaluated"):
        from_formula("~ np.log(x, base)", columns, context={})  # NumPy's second argument is `out`
    assert columns["base"].tolist() == [2, 2]
