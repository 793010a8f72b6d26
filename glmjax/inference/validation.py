"""Cross-validation of a path. A fold is a vector of weights on the one design."""

import numpy as np

from glmjax.core.control import Array
from glmjax.core.link import UNIT
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.sweep import Problem
from glmjax.errors import InputError
from glmjax.host.path import Bounds, Tracker
from glmjax.host.rowwise import by_row
from glmjax.host.runtime import in_parallel, with_progress


def assign_folds(problem: Problem, count: int, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's fold. A group stays together, and otherwise folds are balanced in the response."""
    rng, units = np.random.default_rng(seed), len(problem.y) if groups is None else groups.max() + 1
    if not 2 <= count <= units:
        raise InputError(f"cv is {count}. Give from 2 to {units:,} folds.")
    groups = np.arange(units) if groups is None else groups
    means = np.bincount(groups, problem.y) / np.bincount(groups)
    # In order of response, each run of `count` units is dealt out at random, one to each fold.
    dealt = rng.permuted(np.tile(np.arange(count), (-(-units // count), 1)), axis=1).ravel()
    folds = np.empty(units, int)
    folds[np.lexsort([rng.random(units), means])] = dealt[:units]
    return folds[groups]


def _loss(model: Model, eta: Array, y: Array) -> Array:
    """A row's deviance. With theta estimated, deviances differ by the peak, so that is included."""
    deviance = model.family.deviance(y, model.link.mean(eta))
    return deviance - 2 * model.family.peak(y, y, 1.0) if model.family.n_extra else deviance


def losses(
    problem: Problem, rows: np.ndarray | slice, fits: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Each fit's total loss on some rows. A predictor beyond the link's limits stops at them."""
    p, weights, y = problem.design.width, problem.weights[rows], problem.y[rows]
    used = np.flatnonzero(fits[:, :p].any(axis=0))
    X = problem.design.X[rows]
    X, totals = X if 2 * len(used) > p else X[:, used], []
    for some in np.array_split(fits, len(fits) * len(y) // 2**22 + 1):
        coefs = some[:, :p] if X.shape[1] == p else some[:, used]
        for params, eta in zip(some, (X @ coefs.T).T + problem.offset[rows], strict=True):
            model = problem.model.with_extra(params[p:])
            totals.append(
                weights @ by_row(_loss, model, np.clip(eta, limits.min(), limits.max()), y)
            )
    return np.nan_to_num(totals, nan=np.inf, posinf=np.inf)


def cross_validate(
    problem: Problem, penalty: Penalty, bounds: Bounds, strengths: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean held-out deviance at each strength, and its standard error over the folds."""
    count = folds.max() + 1
    for fold in range(count):
        rest = problem.y[folds != fold]
        if rest.min() == rest.max() and rest[0] in problem.model.family.means:
            what = "one class" if problem.model.family.means == UNIT else "only zeros"
            raise InputError(
                f"Without fold {fold + 1} of {count}, the response has {what}, which no model can "
                "learn from. Cross-validation needs each kind of response in at least two folds."
            )

    def held_out(fold: int) -> np.ndarray:
        tracker = Tracker(
            problem._replace(weights=problem.weights * (folds != fold)), penalty, bounds
        )
        fits, totals = np.array(list(tracker.follow(strengths))), np.full(len(strengths), np.inf)
        if len(fits):
            totals[: len(fits)] = losses(problem, folds == fold, fits, tracker.anchor.limits)
        return totals

    totals = np.array(list(with_progress(in_parallel(held_out, range(count)), count, " folds")))
    sizes = np.bincount(folds, problem.weights)
    mean = totals.sum(axis=0) / sizes.sum()
    spread = sizes @ (totals / sizes[:, None] - mean) ** 2 / sizes.sum()
    return mean, np.sqrt(spread / (count - 1))
