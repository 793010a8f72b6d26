"""With an accelerator's sizes, the rows are sent once and give the same answers.

A CPU device stands in for the accelerator, unless there is one.
"""

import jax
import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax.designs import resident
from glmjax.estimation import posing
from glmjax.numerics import compiling
from glmjax.numerics.sizes import sizes
from tests.cases import assert_close

rng, N = np.random.default_rng(0), 3000
DATA = pd.DataFrame(rng.normal(size=(N, 24))).add_prefix("x")
DATA["y"] = rng.poisson(np.exp(DATA.x0 / 3))
TABLES = {
    "dense": DATA,
    "sparse": DATA[["y", "x0"]].assign(
        g=rng.integers(120, size=N).astype(str).astype(object) + "g"
    ),
}
CLUSTERS = np.arange(N) % 30


@pytest.fixture
def sent(monkeypatch):
    """Pretends that the device has its own memory, and notes the size of each array sent to it."""
    counts, send, call = [], jax.device_put, compiling._Program.__call__

    def note(tree):
        counts.extend(leaf.size for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray))
        return tree

    def begin():
        for module in (posing, resident):
            own = sizes()._replace(resident_cells=10**7, padded_cells=1000)
            monkeypatch.setattr(module, "sizes", lambda own=own: own)
        monkeypatch.setattr(jax, "device_put", lambda tree: send(note(tree)))
        monkeypatch.setattr(compiling._Program, "__call__", lambda self, x: call(self, note(x)))
        return counts

    return begin


@pytest.mark.parametrize("design", TABLES)
def test_a_fit_sends_its_rows_once(design, sent):
    want = gj.glm("y ~ .", TABLES[design], "poisson")
    counts = sent()
    got = gj.glm("y ~ .", TABLES[design], "poisson")
    traced = jax.tree.leaves(got._estimate.block.design.traced)
    by_row = sorted(size for size in counts if size >= N)
    vectors = [size for size in by_row if size < 2 * N]
    assert vectors == [3072]  # the response
    assert [size for size in by_row if size % 3072 == 0][1:] == [leaf.size for leaf in traced]
    assert_close([got.coef, got.se], [want.coef, want.se], 1e-8, floor=0.01)


@pytest.mark.parametrize("design", TABLES)
def test_sandwiches_and_the_lasso_use_the_design_where_it_lies(design, sent, monkeypatch):
    def answers():
        fit = gj.glm("y ~ .", TABLES[design], "poisson")
        lasso = gj.glm("y ~ .", TABLES[design], "poisson", penalty=gj.Penalty(0.02))
        return [fit.with_cov("HC3").se, fit.with_cov("HC1", CLUSTERS).se, lasso.coef]

    want, names, product = answers(), set(), resident._product
    sent()
    monkeypatch.setattr(
        resident, "_product", lambda *a, name, **k: names.add(name) or product(*a, name=name, **k)
    )
    assert_close(answers(), want, 1e-6, floor=0.01)
    assert names == {"times", "project", "gram", "quadratic", "sum_by"}
