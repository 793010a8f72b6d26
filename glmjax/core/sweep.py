"""One pass over the rows: trial parameters in, sums out. Sums add, so rows may lie anywhere."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.predictors import Constant, cross
from glmjax.core.rowwise import by_row
from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.control import Array, epsilon, namespace
from glmjax.numerics.linalg import total
from glmjax.numerics.special import weighted


class Trial(NamedTuple):
    """What the solver asks of a sweep."""

    params: Array  # of each predictor in turn
    fisher: Array  # whether to sum the expected information rather than the observed
    margin: Array  # how far inside its limits a predictor must stay


class Sums(NamedTuple):
    objective: Array  # the log-likelihood's kernel; not finite if any row is infeasible
    score: Array
    information: Array
    tension: Array  # the sum of the rows' absolute scores, the scale of a step if the link has none


def sweep(
    model: Model, block: Block, trial: Trial, with_information: bool = True, eta: Array = None
) -> Sums:
    """The sums over one block of rows. `eta` is the trial's predictor, if that is already known.

    A design in host memory does its products there, and only the rows' terms go to the device.
    """
    xp, designs = namespace(block.y, trial.params), model.family.designs(block)
    if eta is None:
        eta, *further = model.family.predictors(block, trial.params)
    else:
        further = list(trial.params[block.design.width :])
    arrays = (eta, block.y, block.weights, block.leverage, trial.fisher, trial.margin, *further)
    objective, scores, curvatures = by_row(_weighted_terms, model, *arrays)
    objective = total(objective)
    score = xp.concatenate([own.project(s) for own, s in zip(designs, scores, strict=True)])
    tension = None if model.dimensionless else total(abs(scores[0]))
    if not with_information:
        return Sums(objective, score, None, tension)
    if not further:
        return Sums(objective, score, designs[0].gram(curvatures[0, 0]), tension)

    # Fisher's steps take the predictors to be orthogonal, as theta and the mean are in expectation.
    blocks = {}
    for (j, k), curvature in curvatures.items():
        if j < k:
            blocks[j, k] = xp.where(trial.fisher, 0, cross(designs[j], designs[k], curvature))
            blocks[k, j] = blocks[j, k].T
        elif isinstance(designs[k], Constant):
            own = designs[k].gram(curvature)
            blocks[k, k] = xp.where(trial.fisher, abs(own) + least_curvature(objective), own)
        else:
            blocks[k, k] = designs[k].gram(
                xp.where(trial.fisher, abs(curvature), curvature) if k else curvature
            )
    count = range(len(designs))
    return Sums(objective, score, xp.block([[blocks[j, k] for k in count] for j in count]), tension)


def least_curvature(objective: Array) -> Array:
    """In a constant predictor, what cannot be told from rounding."""
    return epsilon(objective) ** 0.8 * abs(objective)


def _weighted_terms(
    model: Model,
    eta: Array,
    y: Array,
    weights: Array,
    leverage: Array,
    fisher: Array,
    margin: Array,
    *further: Array,
) -> tuple[Array, list[Array], dict[tuple[int, int], Array]]:
    """Each row's objective, its score in each predictor, and its curvature in each pair."""
    objective, score, curvature = model.at(further).terms(eta, y, fisher != 0, leverage)
    if model.bounded:
        objective = jnp.where(model.feasible(eta, margin), objective, jnp.nan)

    def loglik(eta: Array, *further: Array) -> Array:
        return model.at(further).loglik(eta, y)

    scores, curvatures = [score], {(0, 0): curvature}
    for k in range(1, 1 + len(further)):
        scores.append(partial_slope(loglik, k)(eta, *further))
        for j in range(k + 1):
            curvatures[j, k] = -partial_slope(partial_slope(loglik, j), k)(eta, *further)
    terms = objective, scores, curvatures
    return terms if weights is None else jax.tree.map(partial(weighted, weights), terms)
