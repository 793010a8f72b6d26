"""New data, encoded as in fitting."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from glmjax.data import from_formula
from glmjax.errors import InputError

COLUMNS = {
    "y": [1, 0, 3, 2, 5],
    "x": [1.0, 2.0, 4.0, 9.0, 4.0],
    "g": list("bacab"),
    "k": [1, 2, 3, 1, 2],
    "flag": [True, False, True, True, False],
}
FRAME = pd.DataFrame(COLUMNS)


def encoder(formula, **options):
    return from_formula(formula, FRAME, context={"pd": pd}, **options).encoder


def test_every_kind_of_table_gives_the_same_names_and_design(table):
    formula = "y ~ scale(x) * g + C(k) + flag + C(flag):x + I(g == 'a')"
    on_pandas = from_formula(formula, FRAME, context={})
    on_other = from_formula(formula, table(**COLUMNS), context={})
    assert on_other.encoder.terms == on_pandas.encoder.terms
    assert_array_equal(on_other.X, on_pandas.X)
    last = table(**{name: values[3:] for name, values in COLUMNS.items()})
    assert_array_equal(on_pandas.encoder.encode(last).X, on_pandas.X[3:])


def test_a_missing_value_gives_a_row_of_nan(table):
    new = table(x=[6.0, nan, 1.0, 1.0], g=["c", "a", None, "a"], k=[2, 1, 1, None])
    X, offset, index = encoder("y ~ center(x) + g", exposure="k").encode(new)
    assert_array_equal(X, [[1, 2, 0, 1], *[[nan] * 4] * 3])
    assert_allclose(offset, [np.log(2), nan, nan, nan])
    assert list(index) == [0, 1, 2, 3]


@pytest.mark.parametrize("x", [[], [None]])
def test_no_complete_rows(x):
    X, offset, _ = encoder("y ~ bs(x) + offset(x)").encode({"x": x})
    assert (X.shape, offset.shape) == ((len(x), 4), (len(x),))
    assert np.isnan(X).all()


def test_labels_scalars_and_levels_of_another_type():
    fitted = encoder("y ~ C(k) + g")
    assert fitted.encode({"k": 3.0, "g": "b"}).X.tolist() == [[1, 0, 1, 1, 0]]
    assert fitted.encode({"k": 1, "g": ["a", "c"]}).X[:, -1].tolist() == [0, 1]
    assert list(fitted.encode(FRAME.set_axis(list("vwxyz"))).index) == list("vwxyz")


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        ("y ~ C(x)", [1.0, 5.0], r"`C\(x\)` has the level 5.0 in row 1.*not seen"),
        ("y ~ bs(x, df=4)", [2.0, 10.0], r"bs\(x, df=4\).* 10.0 in row 1.* 1.0 to 9.0"),
        ("y ~ log(x)", [1.0, 0.0], "not finite in row 1"),
        ("y ~ x", [1.0, np.inf], "`x` is inf in row 1"),
        ("y ~ x", ["1", "two"], "`x` must hold numbers.*'two' in row 1"),
        ("y ~ x + g", [1.0, 2.0], "`g` is not in the data"),
    ],
)
def test_new_data_that_cannot_be_encoded(table, formula, x, message):
    with pytest.raises(InputError, match=message):
        encoder(formula).encode(table(x=x))


def test_an_unseen_level_is_named(table):
    with pytest.raises(InputError, match=r"`g` has the level 'd' in row 2.*'a', 'b', 'c'"):
        encoder("y ~ g").encode(table(g=["a", None, "d"]))


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / x.max())",
        "I(x - np.min(x))",
        "I(x > x.median())",
        "np.minimum(x, x.quantile(0.9))",
        "np.cumsum(x)",
        "scale(x.rank())",
        "pd.cut(x, 2)",
        "offset(x / x.sum())",
    ],
)
def test_a_term_that_looks_at_other_rows_is_fitted_but_not_predicted(table, term):
    data = from_formula(f"y ~ {term}", table(**COLUMNS), context={"pd": pd})
    with pytest.raises(InputError, match=r"other rows.*center\(x\)"):
        data.encoder.encode(FRAME)


@pytest.mark.parametrize(
    "term", ["pd.cut(x, [0, 3, 10])", "g.str.upper()", "np.where(x > 3, 'hi', 'lo')", "poly(k, 2)"]
)
def test_a_term_that_looks_at_one_row_is_predicted(table, term):
    data = from_formula(f"y ~ {term}", table(**COLUMNS), context={"pd": pd})
    assert_allclose(data.encoder.encode(FRAME[2:3]).X, data.X[2:3])


def test_a_named_exposure_is_reused_or_replaced():
    fitted = encoder("y ~ x", exposure="k")
    assert_allclose(fitted.encode(FRAME).offset, np.log(FRAME.k))
    assert_allclose(fitted.encode(FRAME, exposure=1).offset, np.zeros(5))
    with pytest.raises(InputError, match=r"exposure is the column `k`.*`exposure=`"):
        fitted.encode({"x": [1]})


@pytest.mark.parametrize(("key", "total"), [("offset", 2), ("exposure", np.log(2))])
def test_an_array_is_asked_for_again(key, total):
    fitted = encoder("y ~ x", **{key: FRAME.k})
    assert_allclose(fitted.encode({"x": [1]}, **{key: [2]}).offset, [total])
    with pytest.raises(InputError, match=f"array. Pass `{key}=`"):
        fitted.encode(FRAME)
    with pytest.raises(InputError, match=f"fitted without `{key}=`"):
        encoder("y ~ x").encode(FRAME, **{key: 2})
