"""A loaded model answers as the one that was saved."""

import datetime as dt
import json
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from formulaic.transforms.contrasts import SumContrasts
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy import tanh  # noqa: F401 (a formula calls it)
from pandas.testing import assert_frame_equal, assert_series_equal

import glmjax as gj
from glmjax.interchange.arrays import array_from_json, array_to_json
from glmjax.interchange.values import value_from_json, value_to_json
from tests.storage.sample import NEW, TABLE

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")

FACTS = """terms status nobs rank df_resid dispersion theta theta_se deviance null_deviance loglik
    aic bic iterations n_clusters aliased infinite undetermined"""
KNOTS, CUT, SUM, NAMES = [2.0, 3.5], np.float64(2.5), SumContrasts(), {"a": 1, "b": 2, "ü": 2}


def assert_same(loaded, fit, new=NEW, intervals=("confidence", "prediction"), **rows):
    assert type(loaded) is type(fit)
    assert str(loaded) == str(fit)
    for name in FACTS.split():
        np.testing.assert_equal(getattr(loaded, name), getattr(fit, name), name)
    assert_series_equal(loaded.predict(new, **rows), fit.predict(new, **rows), check_exact=True)
    assert_frame_equal(loaded.tidy(), fit.tidy(), check_exact=True)
    assert_frame_equal(loaded.cov, fit.cov, rtol=1e-12)
    if hasattr(fit, "interpret"):  # a penalised fit has none
        assert loaded.interpret() == fit.interpret()
        for kind in intervals:
            bands = (side.predict_interval(new, kind, **rows) for side in (loaded, fit))
            assert_frame_equal(*bands, rtol=1e-12)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_penalised_fit_with_several_predictors(reload, family):
    fit = gj.glm("I(np.floor(x) % 3) ~ g + t", TABLE, family, penalty=gj.Penalty(0.01, 0.5))
    loaded = reload(fit)
    assert str(loaded) == str(fit)
    assert_frame_equal(loaded.predict(NEW), fit.predict(NEW), rtol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "x * g + z",
        "0 + g:x + g",
        "bs(x, df=4) + ns(z, 3) + cr(t, df=3, constraints='center')",
        "poly(x, 3) + scale(z) + center(np.log(t))",
        "C(g, contr.sum) + C(k, contr.poly)",
        "C(g, Treatment('b')) + factor(k, levels=[10, 7, 3, 1])",
        "C(g, SUM) + bs(x, knots=KNOTS) + I(x > CUT) + tanh(z) + C(g.map(NAMES)):t",
        "np.where(g.isin(['a']), x, 0) + pd.cut(x, [0, 2, 4, np.inf]) + I(day.dt.month)",
        "x + I(2 * x) + I(x + 1e9) + offset(log(t))",
    ],
)
def test_formula(reload, terms):
    fit = gj.glm(f"y ~ {terms}", TABLE)
    assert_same(reload(fit), fit)


@pytest.mark.parametrize(
    "pair",
    [
        [True, False],
        [2**60 + 1, 2**60],
        [0.1, 1 / 3],
        [1, "1x"],
        [dt.date(2024, 2, 29), dt.date(1999, 1, 1)],
        pd.to_datetime(["2024-01-01", "2024-07-01"]),
        pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Paris"),
        pd.to_timedelta([1, 36], "h"),
        pd.period_range("2024Q1", periods=2, freq="Q"),
        pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
    ],
)
def test_levels_keep_their_type(reload, pair):
    table = TABLE.assign(level=pd.Series(pair).iloc[np.arange(60) % 2].array)
    fit = gj.glm("y ~ C(level) + x", table)
    loaded = reload(fit)
    assert_same(loaded, fit, table, intervals=())
    assert str(loaded.summary(reference=True)) == str(fit.summary(reference=True))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {"weights": "t", "cov": "HC3"}),
        ("y ~ x + z", {"cluster": ["g", "k"], "freq_weights": "k"}),
        ("count ~ x + z", {"family": "poisson", "exposure": "t", "offset": "z"}),
        ("count ~ x + z", {"family": "negative_binomial", "information": "joint"}),
        ("won ~ x + z", {"family": "binomial", "trials": "k"}),
        ("y ~ x + g", {"penalty": gj.Penalty(0.1, 0.5), "bounds": {"x": (0, 0.5)}}),
    ],
)
def test_options(reload, formula, options):
    fit = gj.glm(formula, TABLE.assign(z=TABLE.z.mask(TABLE.index == 3)), **options)
    assert_same(reload(reload(fit)), fit)


def test_separated(reload):
    table = TABLE.assign(won=TABLE.won * (TABLE.g != "ü"))
    fit = gj.glm("won ~ x + g", table, "binomial")
    assert fit.infinite
    assert_same(loaded := reload(fit), fit, table)
    with pytest.raises(gj.InputError, match="`conf_int` at their level before saving"):
        loaded.conf_int(0.5)
    assert_frame_equal(fit.conf_int(0.5), reload(fit).conf_int(0.5))


@pytest.mark.parametrize("X", [TABLE[["x", "z"]], np.c_[TABLE.x, np.full(60, 2)]])
def test_arrays(reload, X):
    fit = gj.glm(X, TABLE.y, offset=TABLE.t)
    assert_same(loaded := reload(fit), fit, X, offset=TABLE.t)
    with pytest.raises(gj.InputError, match="Pass `offset=`"):
        loaded.predict(X)


def test_members_of_batches(reload):
    fit = gj.glm_scan("y ~ g", TABLE, "gaussian", candidates=TABLE[["x", "t"]])["t"]
    assert_same(reload(fit), fit, NEW.assign(candidate=1.5))


def test_tests_of_coefficients(reload):
    fit = gj.glm("y ~ x + z", TABLE, cluster="k")
    loaded = reload(fit)
    assert str(loaded.hypothesis("x = 1, z = 0")) == str(fit.hypothesis("x = 1, z = 0"))
    assert_frame_equal(loaded.vif(), fit.vif())
    assert_frame_equal(*(side.delta(lambda b: b[1] * b[2]) for side in (loaded, fit)))


@pytest.mark.parametrize(
    ("family", "link"),
    [
        (gj.families.tweedie(1.3), gj.links.power(1 / 3)),
        (gj.families.negative_binomial(0.7), "sqrt"),
        (gj.families.negative_binomial(), "log"),
        ("quasipoisson", "log"),
    ],
)
def test_built_in_parameters(family, link):
    from glmjax.api.glm import float64_model
    from glmjax.storage.models import model_from_json, model_to_json

    model = float64_model(family, link, "ml")
    loaded = model_from_json(json.loads(json.dumps(model_to_json(model))), None, None)
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    assert jax.tree.leaves(loaded) == jax.tree.leaves(model)


def test_own_family_and_link(reload):
    def squares(y, mu):
        return -0.5 * (y - mu) ** 2

    family, link = gj.Family(squares, name="squares"), gj.Link(jnp.sinh, name="asinh")
    fit = gj.glm("y ~ x", TABLE, family, link)
    loaded = reload(fit, family=gj.Family(squares, gj.Link(jnp.sinh)))
    assert_same(loaded, fit, intervals=["confidence"])
    with pytest.raises(gj.InputError, match=r"family=gj.Family\(...\), link=gj.Link\(...\)"):
        reload(fit)
    with pytest.raises(gj.InputError, match="link that you passed gives other values"):
        reload(fit, family=family, link=gj.Link(lambda eta: jnp.sinh(1.000001 * eta)))
    with pytest.raises(gj.InputError, match="family that you passed gives other values"):
        reload(fit, family=gj.Family(lambda y, mu: -((y - mu) ** 2)), link=link)
    with pytest.raises(gj.InputError, match="Leave out `link=`"):
        reload(gj.glm("y ~ x", TABLE), link="log")


def test_own_function(reload):
    def log(x):  # not the built-in one, which must not stand in for it
        return x**2

    fit = gj.glm("y ~ log(x)", TABLE)
    assert_same(reload(fit, functions={"log": log}), fit)
    with pytest.raises(gj.InputError, match=r'functions=\{"log": log\}'):
        reload(fit)


def through_text(data):
    return json.loads(json.dumps(data, allow_nan=False))


ATOMS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.dates()
    | st.datetimes()
    | st.times().map(lambda time: time.replace(fold=0))
    | st.timedeltas()
    | st.integers().map(lambda n: Decimal(n) / 100)
).map(lambda x: x.replace(fold=0) if isinstance(x, dt.datetime) else x)


@given(
    st.recursive(
        ATOMS, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(ATOMS, x), max_leaves=5
    )
)
def test_values(value):
    assert repr(value_from_json(through_text(value_to_json(value)))) == repr(value)


@given(arrays(st.sampled_from([bool, np.int64, float]), array_shapes(max_dims=2, max_side=50)))
def test_arrays_are_exact(array):
    again = array_from_json(through_text(array_to_json(array)))
    np.testing.assert_array_equal(again, array, strict=True)


def test_large_matrices_are_compact():
    root = np.random.default_rng(0).normal(size=(300, 300))
    for matrix, most in ((root + root.T, 5.4 * 300**2), (np.eye(300), 5000), (0 * root, 100)):
        data = array_to_json(matrix, symmetric=True)
        assert len(json.dumps(data)) < most
        np.testing.assert_array_equal(array_from_json(data), matrix)
