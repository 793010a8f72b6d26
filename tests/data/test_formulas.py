"""What formulas mean, on every kind of table."""

import pickle
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from glmjax.data import from_formula
from glmjax.errors import InputError

Y = [1.0, 0.0, 3.0, 2.0]
X = [1.0, 2.0, 4.0, 9.0]
G = ["b", "a", "c", "a"]


def build(formula, data, context=None, **options):
    return from_formula(formula, data, context=context or {}, **options)


def test_offsets_add_up(table):
    data = build(
        "y ~ x + offset(log(t))",
        table(y=Y, x=X, t=[1, 2, 3, 4], e=[2, 2, 5, 5]),
        offset=[1, 0, 0, 0],
        exposure="e",
    )
    assert data.encoder.terms == ("Intercept", "x")
    assert data.encoder.variables == ("x", "t")
    assert_allclose(data.offset, np.log([2 * np.e, 4, 15, 20]))


def test_cbind_gives_successes_and_trials(table):
    data = build("cbind(k, n - k) ~ x", table(k=[1, 0, 3, 2], n=[4, 0, 3, 5], x=X))
    assert_array_equal([data.y, data.trials, data.X[:, 1]], [[1, 3, 2], [4, 3, 5], [1, 4, 9]])
    assert data.dropped == {"zero trials": 1}


def test_factor_keeps_integer_levels_despite_missing_values():
    columns = {"y": Y, "k": [10, 2, None, 2]}
    for data in (columns, pl.DataFrame(columns), pa.table(columns)):
        assert build("y ~ factor(k)", data).encoder.terms == ("Intercept", "factor(k)[T.10]")


def test_ns_matches_r(table):
    # b <- splines::ns(c(1, 2, 4, 7, 8, 12, 15), 3); b[3, ]; predict(b, c(-1, 20))
    data = build("~ 0 + ns(x, 3)", table(x=[1, 2, 4, 7, 8, 12, 15]))
    assert data.encoder.terms == ("ns(x, 3)[1]", "ns(x, 3)[2]", "ns(x, 3)[3]")
    assert_allclose(data.X[2], [-0.1222799450968, 0.5505857480331, -0.3364690682425], rtol=1e-11)
    assert_allclose(
        data.encoder.encode({"x": [-1, 20]}).X,
        [
            [0.180997496116, -0.4654221328698, 0.2844246367537],
            [-1.036437246964, 0.5222672064777, 1.514170040486],
        ],
        rtol=1e-11,
    )


def test_cr_beside_an_intercept_keeps_its_aliased_column(table):
    design = build("~ cr(x, df=4)", table(x=list(range(12)))).X
    assert (design.shape[1], np.linalg.matrix_rank(design)) == (5, 4)


@pytest.mark.parametrize(
    ("y", "levels", "success", "coded"),
    [
        ([True, False, None, True], None, "True", [1, 0, 1]),
        (["yes", "no", None, "no"], None, "yes", [1, 0, 0]),
        (["yes", "no", None, "no"], ["yes", "no"], "no", [0, 1, 1]),
        ([2, 1, None, 1], [1, 2], "2", [1, 0, 0]),
        ([2, 1, None, 1], None, None, [2, 1, 1]),
    ],
)
def test_response_coding(table, y, levels, success, coded):
    data = build("y ~ x", table(y=y, x=X), levels=levels)
    assert (data.response, data.success, data.y.tolist()) == ("y", success, coded)


def test_a_categorical_response_follows_its_own_order():
    y = pd.Categorical(["well", "ill", "ill", "well"], ["well", "ill"])
    assert build("y ~ x", {"y": y, "x": X}).success == "ill"
    assert build("I(x > 3) ~ 1", {"x": X}).y.tolist() == [0, 0, 1, 1]
    assert build("C(y) ~ 1", {"y": [5, 7, 7, 5]}).y.tolist() == [0, 1, 1, 0]


def test_a_one_sided_formula_has_no_response(table):
    data = build("~ x", table(x=X))
    assert (data.response, data.y.tolist()) == ("", [0] * 4)
    assert build("~ 1", table(x=X)).X.shape == (4, 1)


def test_dot_leaves_out_the_response_and_named_options(table):
    data = build("log(x) ~ . - z", table(y=Y, x=X, g=G, w=X, c=G, z=Y), weights="w", cluster="c")
    assert data.encoder.groups == {"Intercept": (0,), "y": (1,), "g": (2, 3)}


def test_one_nan_under_a_stateful_transform_drops_one_row(table):
    data = build("y ~ scale(x) + center(x)", table(y=Y, x=[1.0, float("nan"), 3.0, 5.0]))
    assert_allclose(data.X[:, 1:], [[-1, -2], [0, 0], [1, 2]])
    assert data.dropped == {"missing x": 1}


def test_a_duplicate_index_with_a_nan():
    frame = pd.DataFrame({"y": Y, "x": [1, np.nan, 3, 4], "g": G}, index=list("rrss"))
    data = build("y ~ I(x * y) + C(g)", frame)
    assert (list(data.index), data.X[:, 1].tolist()) == (list("rss"), [1, 9, 8])
    assert list(data.frame.index) == list(data.index)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"g": pd.Categorical(G, list("zcab"))}),
        pl.DataFrame({"g": G}, schema={"g": pl.Enum(list("zcab"))}),
        pa.table({"g": pd.Categorical(G, list("zcab"))}),
    ],
)
def test_categories_keep_their_order_and_unused_ones_get_no_column(data):
    encoder = build("~ g", data).encoder
    assert encoder.terms == ("Intercept", "g[T.a]", "g[T.b]")
    assert encoder.levels == {"g": ("c", "a", "b")}


def test_a_polars_categorical_is_sorted():
    data = pl.DataFrame({"g": [*G, None]}, schema={"g": pl.Categorical})
    assert build("~ g", data).encoder.levels == {"g": ("a", "b", "c")}


def test_the_reference_level_comes_first():
    encoder = build("~ C(g, Treatment('b'))", {"g": G}).encoder
    assert list(encoder.levels.values()) == [("b", "a", "c")]


def test_powers_of_integers_do_not_overflow(table):
    data = build("~ I(k**3) + k:j", table(k=[10**7, 4 * 10**9], j=[1, 4 * 10**9]))
    assert_allclose(data.X[:, 1:], [[1e21, 1e7], [6.4e28, 1.6e19]])


def test_decimals_are_numbers():
    for data in (dict, pl.DataFrame, pa.table):
        assert build("~ 0 + x", data({"x": [Decimal("1.5"), None]})).X.tolist() == [[1.5]]


@pytest.mark.parametrize("odd", ["1,5", "12 ", "n/a"])
def test_numbers_stored_as_text(table, odd):
    data = table(y=Y, dose=["1", "2.5", odd, "7"])
    with pytest.raises(InputError, match=rf"`dose`.*'{odd}' in row 2.*C\(dose\)"):
        build("y ~ dose", data)
    assert build("y ~ C(dose)", data).X.shape == (4, 4)


def test_the_callers_names_are_kept_as_they_were(table):
    context = {"double": lambda v: 2 * v, "shift": [1.0], "x": "hidden by the column"}
    data = build("y ~ double(x + shift[0])", table(y=Y, x=X), context)
    context["shift"][0] = 100.0
    assert_array_equal(data.X[:, 1], [4, 6, 10, 20])
    assert data.encoder.encode({"x": [0]}).X.tolist() == [[1, 2]]


def test_the_callers_vector_acts_as_a_column(table):
    z = np.array([1.0, np.nan, 3, 4])
    data = build("y ~ z + I(x * z)", table(y=[None, *Y[1:]], x=X), {"z": z})
    assert data.X.tolist() == [[1, 3, 12], [1, 4, 36]]
    with pytest.raises(InputError, match="`z` is not in the data"):
        data.encoder.encode({"x": X})


def test_awkward_column_names():
    columns = {"y": Y, "offset": X, "a b": X, "a_b": Y, "class": X}
    data = build("y ~ `a b` + I(`a b` + a_b) + Q('class') + offset(offset)", columns, {"I": 3})
    assert_array_equal(data.X.T, [[1] * 4, X, np.add(X, Y), X])
    assert_array_equal(data.offset, X)


def test_rs_dotted_names_and_logarithms():
    data = build("~ 0 + log(Solar.R, 2) + exp10(Solar.R)", {"Solar.R": [1, 4]})
    assert_allclose(data.X, [[0, 10], [2, 10_000]])


def test_the_encoder_holds_no_rows_and_no_unused_names():
    x = np.linspace(0, 1, 20_000)
    context = {"np": np, "unused": x, "z": x, "k": 2}
    data = build("x ~ bs(x, df=4) + np.exp(k * z) + C(x > 0.5)", {"x": x}, context)
    assert len(pickle.dumps(data.encoder)) < 5_000


rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": rng.choice(list("pqr"), 30),
        "b": rng.choice(list("uv"), 30),
        "k": rng.integers(1, 5, 30),
        "flag": rng.random(30) < 0.5,
        "x": rng.random(30),
    }
)
FACTORS = [
    *FRAME,
    *(f"C(k, contr.{name})" for name in ("sum", "helmert", "poly", "diff", "SAS")),
    "C(a, levels=['r', 'p', 'q'])",
    "C(flag)",
    "I(x > 0.5)",
    "poly(x, 2)",
    "poly(x, 2, raw=True)",
    "bs(x, df=4, include_intercept=True)",
    "cc(x, df=3)",
    "scale(log(x))",
]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from("01"),
    st.lists(
        st.lists(st.sampled_from(FACTORS) | st.sampled_from("abx"), min_size=1, max_size=3),
        min_size=1,
        max_size=4,
    ),
)
def test_the_design_is_formulaics(intercept, terms):
    formula = "~ " + " + ".join([intercept, *map(":".join, terms)])
    expected, data = formulaic.model_matrix(formula, FRAME), build(formula, FRAME)
    assert data.encoder.terms == tuple(expected.columns)
    assert_allclose(data.X, expected.to_numpy(float), atol=1e-14)
    assert list(data.encoder.groups.values()) == [
        tuple(columns) for columns in expected.model_spec.term_indices.values() if columns
    ]
    assert_allclose(data.encoder.encode(FRAME[3:5]).X, data.X[3:5], atol=1e-14)


def test_custom_contrasts_and_scaled_terms():
    data = build("~ C(g, {'up': [-1, 0, 1]}) + 2:x", {"g": G, "x": X})
    assert_array_equal(data.X.T[1:], [[0, -1, 1, -1], [2, 4, 8, 18]])
