"""A new kind of rows needs only its own class, and then every route of the fit serves it."""

from functools import reduce

import numpy as np
import pytest

from glmjax.api.arguments import float64_model
from glmjax.core.block import Block
from glmjax.core.rows import Problem, add
from glmjax.designs.dense import Dense
from glmjax.fitting.fit import fit
from glmjax.rows.memory import InMemory
from tests.cases import assert_close


class Listed:
    costly_information = False

    def __init__(self, blocks):
        self.blocks, self.first = blocks, blocks[0]

    def __len__(self):
        return sum(len(block.y) for block in self.blocks)

    def map(self, f):
        return Listed([f(block) for block in self.blocks])

    def fold(self, f, merge=add):
        return reduce(merge, map(f, self.blocks))

    def sweep(self, *arguments):
        return self.fold(lambda block: InMemory(block).sweep(*arguments))

    def sample(self, width):
        return None


RNG = np.random.default_rng(0)
x, noise = RNG.uniform(size=(2, 120))
ONES, TREATED = np.ones(120), 1.0 * (np.arange(120) % 5 == 0)
CASES = {
    "ordinary": ("logit", "ml", np.c_[ONES, x], noise < x),
    "aliased": ("logit", "ml", np.c_[ONES, x, 2 * x], noise < x),
    "separated": ("logit", "ml", np.c_[ONES, x, TREATED], noise < x + TREATED),
    "boundary": ("log", "ml", np.c_[ONES, x], noise < 1.3 * x),
    "firth": ("logit", "firth", np.c_[ONES, x, TREATED], noise < x + TREATED),
}


@pytest.mark.parametrize(("link", "method", "X", "y"), CASES.values(), ids=CASES)
def test_rows_in_a_list_give_the_fit_in_memory(link, method, X, y):
    model, block = float64_model("binomial", link, method), Block(Dense(X), 1.0 * y)
    parts = Listed([block.subset(slice(first, first + 40)) for first in (0, 40, 80)])
    got, want = (fit(Problem(model, rows)) for rows in (parts, InMemory(block)))
    assert not got.failure
    assert_close(*(own.coef if own.basis else own.params for own in (got, want)), 1e-7)
