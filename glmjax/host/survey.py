"""A first look at a problem's rows: enough to start the solver and to measure its steps."""

from typing import NamedTuple

import numpy as np

from glmjax.core.linalg import inverse
from glmjax.core.sweep import Problem
from glmjax.host.design import Dense


class Survey(NamedTuple):
    reach: np.ndarray  # each column's largest absolute value
    ones: np.ndarray  # the coefficients whose predictor is 1, or as near as the design allows
    mean: float
    variance: float
    mean_offset: float


def survey(problem: Problem) -> Survey:
    y, weights, X = problem.y, problem.weights, problem.design.X
    low, high = problem.design.extent(None)
    constant, ones = (low == high) & (low != 0), np.zeros(len(low))
    if constant[first := constant.argmax()]:
        ones[first] = 1 / low[first]
    else:
        few = X[:: len(X) // (10 * len(low) + 100) + 1]
        gram = few.T @ few
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-9) + (gram.diagonal() == 0)
        ones = inverse(gram) @ few.sum(axis=0)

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
    X = X.take(rows, axis=0) if X.flags.c_contiguous else X.T[:, rows].T
    return Problem(problem.model, Dense(X), *(v if v is None else v[rows] for v in problem[2:]))
