"""What transforms learn from the fitted rows, and that new rows teach them nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from formulaic.transforms import stateful_transform
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import glmjax as gj
from glmjax.api import files
from glmjax.data import from_formula, sources
from glmjax.data.formula.learning import Sample

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": np.sort(rng.uniform(1, 9, 600)),
        "k": np.minimum(rng.integers(0, 30, 600), 20),
        "n": rng.choice([0, 1, 2, 7], 600),
        "y": rng.normal(size=600),
        "a": rng.random(600) < 0.5,
        "b": rng.random(600) < 0.5,
    }
)
DATA["g"] = np.where(DATA.n == 0, "absent", rng.choice(["p", "q"], 600))
EXPANDED = DATA.loc[DATA.index.repeat(DATA.n)]

FORMULAIC = [
    "center(x)",
    "scale(x)",
    "scale(x, center=False)",
    "scale(x, 2, ddof=0)",
    "standardize(k)",
    "poly(x, 4)",
    "bs(x, 6)",
    "bs(k, df=5, degree=2)",
    "bs(x, knots=[3, 5])",
    "cr(x, 4)",
    "cr(k, df=4, constraints='center')",
    "cc(x, df=4, constraints='center')",
    "cc(x, knots=[3, 5], lower_bound=0, upper_bound=10)",
    "scale(poly(x, 2))",
    "poly(scale(np.exp(center(x))), 2)",
]
TERMS = [
    *FORMULAIC,
    "ns(x, 4)",
    "g",
    "C(scale(x) > 1.5)",
    "scale(bs(x, 4))",
    "I(center(x) * center(k))",
]


def capped(k):
    return np.minimum(k, k.quantile(0.8))


def capped_out_of_sight(k):
    return np.minimum(k, np.quantile(np.asarray(k), 0.8))


def capped_far_out(k):
    return np.minimum(k, 100 + np.asarray(k).min())


def in_place(x):
    x = x.copy()
    x -= 1e-12 * x.mean()
    return x


def checked(x):
    assert x.min() > 0
    return np.log(x)


def score(first, second):
    return first + second + np.exp(first) - np.where(first & ~second, 1, 0)


def build(term, data=DATA, **options):
    return from_formula(f"y ~ {term}", data, context=globals() | {"special": special}, **options)


@pytest.mark.parametrize("term", FORMULAIC)
def test_without_weights_the_basis_is_formulaics(term):
    assert_allclose(build(term).X, model_matrix(term, DATA), atol=1e-12)


@pytest.mark.parametrize("term", TERMS)
def test_frequency_weights_give_the_design_of_the_expanded_rows(term):
    got, want = build(term, freq_weights="n"), build(term, EXPANDED)
    assert got.encoder.terms == want.encoder.terms
    assert_allclose(got.X.repeat(got.freq_weights.astype(int), axis=0), want.X, atol=1e-11)


def test_a_response_learns_from_the_expanded_rows():
    got = from_formula("scale(x) ~ 1", DATA, context={}, freq_weights="n")
    assert_allclose(got.y, (got.frame.x - EXPANDED.x.mean()) / EXPANDED.x.std())


@pytest.mark.parametrize("term", ["ns(x, 4)", "bs(x, 5)", "scale(x)", "I(x - x.mean())"])
def test_rows_of_no_weight_teach_nothing(term):
    data = DATA.assign(w=DATA.x < 7)
    assert_allclose(build(term, data, weights="w").X, build(term, data[data.w]).X, atol=1e-12)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 6)), min_size=2), st.integers(1, 6))
def test_weighted_quantiles(rows, count):
    x, counts = np.array(rows).T
    want = Sample(x.repeat(counts) / 3).cuts(count)
    assert_allclose(Sample(x / 3, 1.0 * counts).cuts(count), want, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "n"}, {"weights": "n"}])
def test_batches_learn_what_the_whole_table_does(tmp_path, monkeypatch, options):
    """The rows are sorted by `x`, so no batch resembles the whole, and the sample is small."""
    monkeypatch.setattr(files, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(sources, "BATCH_ROWS", 150)
    DATA.to_parquet(path := tmp_path / "data.parquet")
    options = {"levels": None, "missing": "drop", "cluster": None, "further": None} | options
    for term in TERMS:
        reader = files.open_rows(f"y ~ {term}", path, {}, options, False, True)

        def fold(note, reader=reader):
            notes, *rest = (note(*batch) for batch in reader.batches())
            for more in rest:
                notes += more
            return notes

        want = build(term, **options)
        got = reader.learn(fold, stride=50).encoder.encode(want.frame)
        assert_allclose(got.X, want.X, atol=1e-11, err_msg=term)


@pytest.mark.parametrize("spline", ["bs", "ns", "cr", "cc"])
def test_knots_may_come_in_any_order_but_not_beyond_the_bounds(spline):
    assert_allclose(*(build(f"{spline}(x, knots={k})").X for k in ([7, 3, 5], [3, 5, 7])))
    with pytest.raises(gj.InputError, match="between the bounds"):
        build(f"{spline}(x, knots=[3, 11])")


@pytest.mark.parametrize(
    "term",
    [
        "np.minimum(k, k.quantile(0.8))",
        "np.minimum(k, k.mean() + 100 * k.std())",
        "k.clip(upper=k.max())",
        "k.isin(k * 2)",
        "np.maximum.accumulate(x)",
        "I(x + np.arange(len(x)))",
        "I(g.astype('category').cat.codes)",
        "ns(x, knots=[x.median()])",
        "pd.qcut(x, 3)",
        "capped(k)",
        "capped_out_of_sight(k)",
        "in_place(x)",
    ],
)
def test_a_term_that_looks_at_other_rows_neither_predicts_nor_takes_frequencies(term):
    with pytest.raises(gj.InputError, match="depends on the other rows"):
        build(term).encoder.encode(DATA[:1])
    with pytest.raises(gj.InputError, match="frequency weight"):
        build(term, freq_weights="n")


def test_a_dependence_that_only_new_rows_show_is_refused():
    with pytest.raises(gj.InputError, match="depends on the other rows"):
        build("capped_far_out(k)").encoder.encode({"k": [1, 500]})


def test_the_callers_stateful_transform_remembers_but_cannot_count():
    @stateful_transform
    def shift(x, _state=None):
        return x - _state.setdefault("mean", x.mean())

    data = from_formula("~ shift(x)", DATA, context={"shift": shift})
    assert_allclose(data.encoder.encode(DATA[:3]).X, data.X[:3])
    with pytest.raises(gj.InputError, match="frequency weight"):
        from_formula("~ shift(x)", DATA, context={"shift": shift}, freq_weights="n")


@pytest.mark.parametrize(
    "term",
    [
        "I(center(x) * (center(x) > 0))",
        "checked(x)",
        "special.expit(x)",
        "x.apply(lambda v: max(v, 3))",
        "I([max(v, 3) for v in x])",
        "np.interp(x, [0, 9], [1, 4])",
        "g.map({'p': 1, 'q': 2, 'absent': 0})",
    ],
)
def test_a_term_that_looks_at_its_own_row_predicts(term):
    data = build(term)
    for rows in (slice(1), slice(200, 500)):
        assert_allclose(data.encoder.encode(DATA[rows]).X, data.X[rows])


a, b, x, k = (DATA[name].to_numpy(float) for name in "abxk")


@pytest.mark.parametrize(
    ("term", "want"),
    [
        ("I(a + b)", a + b),
        ("I(a - b)", a - b),
        ("a.add(b)", a + b),
        ("I(-a)", -a),
        ("exp(a)", np.exp(a)),
        ("np.add(a, b)", a + b),
        ("np.sin(x > 3)", np.sin(1.0 * (x > 3))),
        ("I((x > 3) + (center(x) > 0))", 1.0 * (x > 3) + (x > x.mean())),
        ("score(a, second=b)", a + b + np.exp(a) - a * (1 - b)),
        ("I(a & ~b)", a * (1 - b)),
        ("x.where(a, 0)", a * x),
        ("C(a + b == 2)", a * b),
        ("C(np.abs(k - 15) > 5)", abs(k - 15) > 5),
        ("C(k * k > 300)", k * k > 300),
    ],
)
def test_arithmetic_is_that_of_float64(term, want):
    assert_allclose(build(term, DATA.astype({"k": "uint8"})).X[:, 1], want, rtol=1e-15)


def test_large_whole_numbers_stay_exact_as_levels():
    data = {"y": [1, 2, 3], "k": np.array([2**63 + 1, 2**63 + 2, 5], np.uint64)}
    assert build("C(k)", data).encoder.levels["C(k)"] == (5, 2**63 + 1, 2**63 + 2)


def test_a_model_that_has_learnt_is_saved_and_pickled(tmp_path):
    formula = "y ~ I(a + b) + scale(k) + cr(x, 3, constraints='center') + poly(center(n), 2)"
    fit = gj.glm(formula, DATA, freq_weights="k")
    fit.save(tmp_path / "fit.json")
    for copy in (gj.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict(DATA), fit.predict(DATA))
