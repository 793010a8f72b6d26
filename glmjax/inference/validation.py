"""Cross-validation of a path. A fold is a vector of weights on the one design."""

import numpy as np

from glmjax.core.block import Block
from glmjax.core.link import UNIT
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.fitting.path import Tracker
from glmjax.numerics.control import Array
from glmjax.numerics.threads import in_parallel, with_progress


def assign_folds(y: np.ndarray, count: int, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's fold. A group stays together, and otherwise folds are balanced in the response."""
    rng, units = np.random.default_rng(seed), len(y) if groups is None else groups.max() + 1
    if not 2 <= count <= units:
        raise InputError(f"cv is {count}. Give from 2 to {units:,} folds.")
    groups = np.arange(units) if groups is None else groups
    means = np.bincount(groups, y) / np.bincount(groups)
    # In order of response, each run of `count` units is dealt out at random, one to each fold.
    dealt = rng.permuted(np.tile(np.arange(count), (-(-units // count), 1)), axis=1).ravel()
    folds = np.empty(units, int)
    folds[np.lexsort([rng.random(units), means])] = dealt[:units]
    return folds[groups]


def _loss(model: Model, y: Array, eta: Array, *further: Array) -> Array:
    """A row's deviance. With theta estimated, deviances differ by the peak, so that is included."""
    family = model.family.at(further)
    deviance = family.misfit(y, eta, model.link)
    return deviance - 2 * family.peak(y, y, 1.0) if family.nuisance else deviance


def losses(model: Model, block: Block, fits: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each fit's total loss. A predictor beyond the link's limits stops at them."""
    p, totals = block.design.width, []
    if (
        not model.family.joint
        and 2 * len(used := np.flatnonzero(fits[:, :p].any(axis=0))) < p
        and len(used)
    ):
        block, fits = (
            block._replace(design=block.design.with_columns(used)),
            np.c_[fits[:, used], fits[:, p:]],
        )
    for params in fits:
        eta, *further = model.family.predictors(block, params)
        eta = np.clip(eta, limits.min(), limits.max())
        totals.append(block.weights @ by_row(_loss, model, block.y, eta, *further))
    return np.nan_to_num(totals, nan=np.inf, posinf=np.inf)


def cross_validate(
    problem: Problem, strengths: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean held-out deviance at each strength, and its standard error over the folds."""
    block, count = problem.rows.first, folds.max() + 1
    for fold in range(count):
        rest = block.y[folds != fold]
        if rest.min() == rest.max() and rest[0] in problem.model.family.means:
            what = "one class" if problem.model.family.means == UNIT else "only zeros"
            raise InputError(
                f"Without fold {fold + 1} of {count}, the response has {what}, which no model can "
                "learn from. Cross-validation needs each kind of response in at least two folds."
            )

    def held_out(fold: int) -> np.ndarray:
        tracker = Tracker(
            problem.map(lambda _: block._replace(weights=block.weights * (folds != fold)))
        )
        fits, totals = np.array(list(tracker.follow(strengths))), np.full(len(strengths), np.inf)
        if len(fits):
            totals[: len(fits)] = losses(
                problem.model, block.subset(folds == fold), fits, tracker.anchor.limits
            )
        return totals

    totals = np.array(list(with_progress(in_parallel(held_out, range(count)), count, " folds")))
    sizes = np.bincount(folds, block.weights)
    mean = totals.sum(axis=0) / sizes.sum()
    spread = sizes @ (totals / sizes[:, None] - mean) ** 2 / sizes.sum()
    return mean, np.sqrt(spread / (count - 1))
