"""A fit as finite coefficients and no rows, for callers that cannot take NaN or infinity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmjax.core.link import POSITIVE, Mean
from glmjax.core.model import Model
from glmjax.core.rows import Whole
from glmjax.core.rowwise import by_row
from glmjax.diagnosis.cones import Cone, WorkingSet
from glmjax.estimation.estimate import Estimate
from glmjax.numerics.control import Array

_NEAR = 1e-8  # how close to its response a separated row's mean is taken


@dataclass(frozen=True, eq=False)
class FiniteFit:
    """Coefficients that reproduce the fitted means. Those of aliased terms are zero."""

    coef: np.ndarray
    limits: np.ndarray  # the predictor at the family's lowest and highest mean
    runaway: np.ndarray | None = None  # the part of `coef` that could send a new mean to infinity

    @classmethod
    def of(cls, estimate: Estimate) -> "FiniteFit":
        solution, limits = estimate.solution, np.asarray(estimate.limits)
        coef = estimate.coef.copy() if solution.basis is None else solution.finite_coef
        if not estimate.separated.any():
            return cls(coef, limits)
        stride = _stride(estimate)
        return cls(
            coef + stride, limits, stride if estimate.model.family.means == POSITIVE else None
        )

    def predictor(self, X: Any) -> np.ndarray:
        """Of the rows of a dense or sparse design, which may leave out a leading column of ones."""
        eta = _times(X, self.coef)
        if self.runaway is None:
            return eta
        moved = _times(X, self.runaway)
        return eta - np.where(moved * np.sign(self.limits[0]) < 0, moved, 0)

    def mean(self, model: Model, X: Any) -> np.ndarray:
        """Where the predictor is beyond what the family allows, the nearest mean that it does."""
        eta = self.predictor(X).clip(*np.sort(self.limits))
        return by_row(_inverse, model, eta).clip(*model.family.means)


def predictor_at(model: Model, mu: np.ndarray) -> np.ndarray:
    return by_row(_forward, model, mu)


def deviance_explained(model: Model, y: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> float:
    """The share of the deviance about the mean of `y` that `mu` removes. It may be negative."""
    flat = np.full_like(mu, np.average(y, weights=weights))
    used = weights > 0
    left, total = (weights[used] @ by_row(_deviance, model, y, m)[used] for m in (mu, flat))
    return float(1 - left / total) if total > 0 else float(left == 0)


def _stride(estimate: Estimate) -> np.ndarray:
    """A change of coefficients that all but fits the separated rows, and moves no other."""
    rows, y, design = estimate.separated, estimate.block.y, estimate.design(raw=True)
    direction, proven = _widest_direction(estimate), estimate.solution.direction
    rates = design.times(direction)[rows]
    if not np.all(rates * np.sign(estimate.eta[rows]) > 0):  # the margin is lost in rounding
        direction, rates = proven, design.times(proven)[rows]
    goal = predictor_at(estimate.model, abs(y[rows] - _NEAR * (min(y.max(), 1) or 1)))
    return direction * max(((goal - estimate.finite_eta[rows]) / rates).max(), 0)


def _widest_direction(estimate: Estimate) -> np.ndarray:
    rows, design = estimate.separated, estimate.design(raw=True)
    moves, _ = _flats(estimate, 1)
    margins = np.array([design.times(move)[rows] for move in moves]) * np.sign(estimate.eta[rows])
    return _widest(margins.T) @ moves


def class_coef(estimate: Estimate) -> np.ndarray:
    """A multinomial fit's finite coefficients by class. Without a penalty, the first has zeros."""
    coef, X, y = estimate.finite_coef, estimate.data.X, estimate.data.y.astype(int)

    def by_class(coef: np.ndarray) -> np.ndarray:
        return np.pad(coef.reshape(-1, X.shape[1]), ((1, 0), (0, 0)))

    def margins(coef: np.ndarray) -> np.ndarray:
        eta = X @ by_class(coef).T
        return (eta[range(len(y)), y, None] - eta).ravel()

    if estimate.diverging.any():
        moves, metric = _flats(estimate, estimate.family.classes - 1)
        coef = coef - (metric @ coef) @ (metric @ moves.T) @ moves
        rates = np.transpose([margins(move) for move in moves])
        moved = abs(rates).max(axis=1) > 1e-7 * abs(rates).max()
        v = _widest(rates[moved])
        coef = (
            coef + v @ moves * ((-np.log(_NEAR) - margins(coef))[moved] / (rates[moved] @ v)).max()
        )
    return by_class(coef) if estimate.penalty is None else _cheapest(estimate, by_class(coef))


def _cheapest(estimate: Estimate, coef: np.ndarray) -> np.ndarray:
    """The same model as its penalty saw it: with each column moved, in all classes alike, to where
    it costs least. That is on a kink of the cost or at the vertex of one of its parabolas."""
    assert estimate.penalty
    penalty, count = estimate.penalty.penalty, len(coef)
    mean, sd = estimate.design().scales(estimate.block.weights)
    scale = np.where(penalty.standardize & (sd > 0), sd, 1)
    l1 = penalty.l1_ratio * (sd > 1e-12 * abs(mean)) / scale
    l2 = np.where(l1 > 0, 1 - penalty.l1_ratio, 1)
    signs = np.linspace(-1, 1, count + 1)[:, None]
    vertices = coef.mean(axis=0) + signs * l1 / np.where(l2 > 0, l2, np.inf)
    moved = coef - np.vstack([coef, vertices])[:, None]
    best = (l1 * abs(moved) + l2 * moved**2 / 2).sum(axis=1).argmin(axis=0)
    return np.take_along_axis(moved, best[None, None], 0)[0]


def _flats(estimate: Estimate, copies: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows that span the directions of separation, and the metric of standardised columns in which
    they are orthonormal."""
    moves = estimate.solution.flats
    mean, sd = estimate.design(raw=True).scales(estimate.block.weights)
    metric = scipy.sparse.block_diag(
        [scipy.sparse.vstack([scipy.sparse.diags_array(sd), mean[None]])] * copies
    )
    return np.linalg.solve(np.linalg.qr(metric @ moves, "r").T, moves.T), metric


def _widest(margins: np.ndarray) -> np.ndarray:
    """The direction whose least margin is greatest, as a projection onto a cone.

    The solver's own direction is any that proves separation, and may graze a row. This one is
    unique, and predicts better.
    """
    faces, identity = np.c_[margins, np.ones(len(margins))], np.eye(margins.shape[1] + 1)
    return WorkingSet()(Whole(Cone.of(faces)), -identity[-1], 1e-14)[:-1]


def _times(X: Any, coef: np.ndarray) -> np.ndarray:
    ones = len(coef) - X.shape[1]
    return X @ coef[ones:] + coef[:ones].sum()


def _inverse(model: Model, eta: Array) -> Array:
    return model.link.inverse(eta)


def _forward(model: Model, mu: Array) -> Array:
    return model.link.forward(mu, model.family.means)


def _deviance(model: Model, y: Array, mu: Array) -> Array:
    return model.family.deviance(y, Mean.of(mu))
