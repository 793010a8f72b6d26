"""Every family, on every design, from every source of rows, with every feature.

Each cell gives the answer of the dense fit in memory, or both give one of the listed refusals.
"""

from contextlib import contextmanager
from functools import cache
from itertools import product

import formulaic
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import glmjax as gj
from glmjax.api import files
from glmjax.data import arrays, sources
from glmjax.data.formula import coded
from glmjax.data.split import Split
from glmjax.refusals import Refusal, Refused
from tests.cases import assert_close

RNG, N = np.random.default_rng(3), 360
DATA = pd.DataFrame({"zone": RNG.choice(list("abcdef"), N), "x": RNG.normal(size=N)})
DATA["clinic"] = np.arange(N) // 12
DATA["y"] = RNG.negative_binomial(6, 6 / (6 + np.exp(1.2 + 0.3 * DATA.x))) * (RNG.random(N) < 0.8)
DATA["kind"] = np.digitize(DATA.y, [1, 4])
TERMS = "~ zone + x"
X = np.asarray(formulaic.model_matrix(TERMS, DATA))

FAMILIES = {
    "built-in": "poisson",
    "custom": gj.Family(jax.scipy.stats.poisson.logpmf, link="log", support="counts"),
    "negative binomial": "negative_binomial",
    "multinomial": "multinomial",
    "zero-inflated": gj.families.zero_inflated(),
}
# Files hold tables, so a sparse design comes from them only as factors.
LAYOUTS = [
    layout
    for layout in product(["dense", "factor", "sparse"], ["memory", "streamed", "batch"])
    if layout not in [("dense", "memory"), ("sparse", "streamed")]
]


def errors(fit):
    return fit.tidy()[["estimate", "se", "p_value"]]


def reopened(fit, path):
    fit.save(path / "model.json")
    return gj.load(path / "model.json", family=fit.family if fit.family.name == "custom" else None)


# Each has options for the fit, and a function of the result.
FEATURES = {
    "estimates": ({}, lambda fit, _: errors(fit)),
    "penalty": ({"penalty": gj.Penalty(0.02, l1_ratio=0.7)}, lambda fit, _: fit.predict()),
    "robust errors": ({"cov": "HC3"}, lambda fit, _: errors(fit)),
    "clustered errors": ({"cluster": "clinic"}, lambda fit, _: errors(fit)),
    "term tests": ({}, lambda fit, _: fit.anova()),
    "effects": ({}, lambda fit, _: fit.slope(fit.terms[6].split(":")[-1])),
    "residuals": ({}, lambda fit, _: fit.residuals("pearson")),
    "quantile residuals": ({}, lambda fit, _: fit.residuals("quantile", seed=1)),
    "simulation": ({}, lambda fit, _: fit.simulate(2, seed=1).astype(float)),
    "bootstrap": ({}, lambda fit, _: fit.bootstrap(4, seed=1).replicates),
    "saving": ({}, lambda fit, path: errors(reopened(fit, path))),
}
REFUSALS = {("multinomial", "quantile residuals"): Refusal.UNORDERED_QUANTILE}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    DATA.to_parquet(parquet := tmp_path_factory.mktemp("features") / "rows.parquet")

    @cache
    def fit(family, design, rows, **options):
        response, is_matrix = "kind" if family == "multinomial" else "y", "matrix" in design
        if is_matrix and "cluster" in options:
            options["cluster"] = DATA.clinic
        options["family"] = FAMILIES[family]
        matrix = sparse.csr_array(X) if design == "sparse matrix" else X
        if rows == "batch":
            responses = DATA[[response]].assign(other=DATA[response].to_numpy()[::-1])
            given = (matrix,) if is_matrix else (TERMS, DATA)
            return gj.glm_many(*given, responses=responses, **options)[response]
        if is_matrix:
            return gj.glm(matrix, DATA[response], **options)
        found = gj.glm(response + TERMS, parquet if rows == "streamed" else DATA, **options)
        assert (found._estimate.fold(lambda part: 1) > 1) == (rows == "streamed")
        assert isinstance(found._estimate.data.X, Split) == (design == "factor")
        return found

    return fit


@contextmanager
def held_as(design):
    """Small data take the routes of large."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "IN_MEMORY_CELLS", 0)
        patch.setattr(sources, "BATCH_CELLS", 700)
        for module in (coded, arrays):
            patch.setattr(
                module, "is_worth_splitting", lambda _, p, __: design != "dense" and p > 3
            )
        yield


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize(("design", "rows"), LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_cell(fitted, tmp_path, family, design, rows, feature):
    options, answer_of = FEATURES[feature]
    own, plain = ("sparse matrix", "matrix") if design == "sparse" else (design, "dense")

    def answer(held, *layout):
        with held_as(held):
            return np.asarray(answer_of(fitted(family, *layout, **options), tmp_path), float)

    if refusal := REFUSALS.get((family, feature)):
        with pytest.raises(Refused) as refused:
            answer(design, own, rows)
        assert refused.value.refusal is refusal
    else:
        want = answer("dense", plain, "memory")
        assert np.isfinite(want).all()
        assert_close(answer(design, own, rows), want, 1e-6, floor=0.01)
