"""Finished design matrices."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

from glmjax.data import from_arrays
from glmjax.errors import InputError

X = np.array([[1.0, 2.0], [1.0, 0.0], [1.0, 5.0]])
Y = np.array([0.0, 1.0, 1.0])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.float32,
        np.int8,
        np.ma.array,
        jnp.asarray,
        sparse.csr_array,
        sparse.coo_matrix,
        lambda X: sparse.csc_array(X).todense().astype(object),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    ],
)
def test_kinds_of_matrix(convert):
    data = from_arrays(convert(X), Y)
    assert (type(data.X), data.X.dtype, data.X.flags.forc) == (np.ndarray, np.float64, True)
    assert_array_equal(data.X, X)
    assert data.encoder.groups == {"x0": (0,), "x1": (1,)}
    assert_array_equal(data.encoder.encode(convert(X)).X, X)


@pytest.mark.parametrize("order", "CF")
def test_a_clean_matrix_is_not_copied(order):
    matrix = np.array(X, order=order)
    assert from_arrays(matrix, Y).X is matrix
    assert np.shares_memory(from_arrays(pd.DataFrame(matrix, copy=False), Y).X, matrix)


def test_a_vector_is_one_column():
    data = from_arrays(X[:, 1], Y[:, None])
    assert (data.X.shape, data.y.shape, data.encoder.terms) == ((3, 1), (3,), ("x0",))
    data = from_arrays(pd.Series(X[:, 1], name="dose"), pd.Series(Y, name="died"))
    assert (data.encoder.terms, data.response) == (("dose",), "died")


def test_a_tables_columns_are_matched_by_name(table):
    data = from_arrays(table(a=[1, None, 3], b=[True, True, False], t=[1, 1, 1]), Y, exposure="t")
    assert (data.encoder.terms, data.dropped) == (("a", "b"), {"missing a": 1})
    assert data.X.tolist() == [[1, 1], [3, 0]]
    new = data.encoder.encode(table(other=["u", "v"], t=[1, 1], b=[0, 1], a=[7, None]))
    assert_array_equal(new.X, [[7, 0], [nan, nan]])
    assert data.encoder.encode([[7, 0]], exposure=1).X.tolist() == [[7, 0]]


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_values_are_missing(dtype):
    matrix, y = np.ma.masked_equal(X.astype(dtype), 5), np.ma.masked_equal(Y.astype(dtype), 0)
    data = from_arrays(matrix, y)
    assert (data.dropped, list(data.index)) == ({"missing y": 1, "missing x1": 1}, [1])


def test_the_scan_can_be_skipped():
    assert np.isnan(from_arrays([1, nan, 2], Y, scan_X=False).X).any()


def test_a_sum_that_overflows_is_not_taken_for_an_infinity():
    assert len(from_arrays([1e308] * 3, Y).y) == 3


@pytest.mark.parametrize(
    ("matrix", "y", "options", "message"),
    [
        ([[1, 1], [1, nan], [1, -np.inf]], Y, {}, "`x1` is -inf in row 2"),
        ([1, nan, 2], Y, {"missing": "raise"}, "`x0` is missing in row 1"),
        (X, [1, np.inf, 1], {}, "`y` is inf in row 1"),
        (X, Y[:2], {}, "`y` has length 2, but the data has 3 rows"),
        (X, X, {}, r"`y` has shape \(3, 2\)"),
        (X, "y", {}, "must hold the response's values"),
        (X, Y, {"weights": "w"}, "X has no column names"),
        (X[None], Y, {}, r"shape \(1, 3, 2\)"),
        (X[:, :0], Y, {}, "no columns"),
        (X[:0], Y[:0], {}, "no rows"),
        (X * 1j, Y, {}, "complex"),
        ([[1, 2], [1], [1, 2]], Y, {}, "ragged"),
        (pd.DataFrame({"g": list("abc")}), Y, {}, "`g` must hold numbers.*use a formula"),
        (pd.DataFrame(X, columns=["a", "a"]), Y, {}, "duplicate columns named `a`"),
        (sparse.eye_array(3, 20_000), Y, {}, "limit is 10,000. A sparse X"),
    ],
)
def test_bad_input(matrix, y, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays(matrix, y, **options)


def test_new_data_of_the_wrong_width():
    with pytest.raises(InputError, match="model has 2 columns, but the new data has 1"):
        from_arrays(X, Y).encoder.encode([1, 2])
