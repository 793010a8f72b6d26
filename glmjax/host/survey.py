"""A first look at a problem's rows: enough to start the solver and to measure its steps."""

from typing import NamedTuple

import numpy as np

from glmjax.core.linalg import inverse
from glmjax.core.model import Model
from glmjax.core.sweep import Problem
from glmjax.host.rowwise import anchor
from glmjax.host.sparse import design_of


class Survey(NamedTuple):
    reach: np.ndarray  # each column's largest absolute value
    ones: np.ndarray  # the coefficients whose predictor is 1, or as near as the design allows
    mean: float
    variance: float
    mean_offset: float

    def origin(self, model: Model, kept: np.ndarray | bool = True) -> np.ndarray:
        """The parameters of a constant fit."""
        level = anchor(model, self.mean, self.variance)
        return np.append(self.ones * kept * (level.eta - self.mean_offset), level.extra)


def survey(problem: Problem) -> Survey:
    y, weights, X = problem.y, problem.weights, problem.design.X
    low, high = problem.design.extent(None)
    constant, ones = (low == high) & (low != 0), np.zeros(len(low))
    if constant[first := constant.argmax()]:
        ones[first] = 1 / low[first]
    else:
        few = design_of(X[:: len(X) // (10 * len(low) + 100) + 1])
        gram = few.gram(np.ones(len(few.X)))
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-9) + (gram.diagonal() == 0)
        ones = inverse(gram) @ few.project(np.ones(len(few.X)))

    def average(values: np.ndarray) -> float:
        return (
            values.sum() / len(y) if weights is None else (values * weights).sum() / weights.sum()
        )

    mean = average(y)
    variance = average((y - mean) ** 2)
    mean_offset = 0.0 if problem.offset is None else average(problem.offset)
    return Survey(np.maximum(-low, high), ones, mean, variance, mean_offset)


def sample(problem: Problem, count: int) -> Problem:
    """One row from each of `count` equal stretches, since data are often sorted or periodic."""
    stride, X = len(problem.y) / count, problem.design.X
    rows = ((np.arange(count) + np.random.default_rng(0).random(count)) * stride).astype(int)
    X = X.T[:, rows].T if isinstance(X, np.ndarray) and X.flags.fnc else X[rows]
    return Problem(problem.model, design_of(X), *(v if v is None else v[rows] for v in problem[2:]))
