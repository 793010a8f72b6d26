"""One pass over the rows: trial parameters in, sums out. Sums add, so rows may lie anywhere."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.calculus import partial_slope
from glmjax.core.control import Array, epsilon, namespace
from glmjax.core.linalg import total
from glmjax.core.model import Model
from glmjax.core.predictors import Constant, cross
from glmjax.core.special import weighted

T = TypeVar("T")


class Problem(NamedTuple):
    """A model and its rows. Rows of weight zero count nowhere, whatever they hold."""

    model: Model
    design: Any
    y: Array  # with trials, a proportion
    weights: Array = None  # precisions times trials times frequencies
    offset: Array = None
    leverage: Array = None  # Firth and Jeffreys fits: hat values over weights, times dispersion

    def predictor(self, coef: Array) -> Array:
        eta = self.design.times(coef)
        return eta if self.offset is None else eta + self.offset

    def block(self, first: Array, size: int) -> "Problem":
        by_row = jax.tree.map(lambda v: lax.dynamic_slice_in_dim(v, first, size), self[2:])
        return Problem(self.model, self.design.block(first, size), *by_row)


def complete(problem: Problem) -> Problem:
    """The problem with arrays for the weights and offset that it leaves out. They are views."""
    xp, y = namespace(problem.y), problem.y
    one, zero = (xp.broadcast_to(y.dtype.type(value), y.shape) for value in (1, 0))
    return problem._replace(
        weights=one if problem.weights is None else problem.weights,
        offset=zero if problem.offset is None else problem.offset,
    )


class Trial(NamedTuple):
    """What the solver asks of a sweep."""

    params: Array  # the coefficients, then the family's estimated parameters
    fisher: Array  # whether to sum the expected information rather than the observed
    margin: Array  # how far inside its limits a predictor must stay


class Sums(NamedTuple):
    objective: Array  # the log-likelihood's kernel; not finite if any row is infeasible
    score: Array
    information: Array
    tension: Array  # the sum of the rows' absolute scores, the scale of a step if the link has none


def sweep(
    problem: Problem,
    trial: Trial,
    *,
    with_information: bool = True,
    eta: Array = None,
    by_row: Callable[..., Any] = operator.call,
) -> Sums:
    """The sums over one block of rows.

    `eta` is the trial's predictor, if that is already known. If the design works in NumPy,
    `by_row` sends the rest to the device, as `Engine.by_row` does.
    """
    model, design, y, weights, offset, leverage = problem
    xp, designs = namespace(y, trial.params), model.family.designs(design, y)
    if eta is None:
        eta, *further = model.family.predictors(design, y, trial.params)
        eta = eta if offset is None else eta + offset
    else:
        further = list(trial.params[design.width :])
    arrays = (eta, y, weights, leverage, trial.fisher, trial.margin, *further)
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
    objective, score, curvature = model.with_extra(further).rows(eta, y, fisher != 0, leverage)
    if model.bounded:
        objective = jnp.where(model.feasible(eta, margin), objective, jnp.nan)

    def loglik(eta: Array, *further: Array) -> Array:
        return model.with_extra(further).loglik(eta, y)

    scores, curvatures = [score], {(0, 0): curvature}
    for k in range(1, 1 + len(further)):
        scores.append(partial_slope(loglik, k)(eta, *further))
        for j in range(k + 1):
            curvatures[j, k] = -partial_slope(partial_slope(loglik, j), k)(eta, *further)
    terms = objective, scores, curvatures
    return terms if weights is None else jax.tree.map(partial(weighted, weights), terms)


def fold(f: Callable[[Any], T], rows: Any, size: int, span: tuple[Array, Array] | None = None) -> T:
    """Add up `f` over blocks of `size` rows, which keeps its temporaries in the cache.

    `rows` is a `Problem` or has its `y`, `weights` and `block`. Only the rows in `span` count.
    The span may be traced, so one compiled program serves every number of rows.
    """
    n = len(rows.y)
    if span is None:
        if n <= size:
            return f(rows)
        size = -(-n // -(-n // size))  # as many blocks, with the least overlap
    start, stop = span or (0, n)

    def block(index: Array) -> T:
        first = start + index * size
        shifted = jnp.minimum(first, n - size)  # the last block may overlap the one before
        piece, position = rows.block(shifted, size), shifted + jnp.arange(size)
        if span is None and n % size == 0:
            return f(piece)
        weights = jnp.ones_like(piece.y) if piece.weights is None else piece.weights
        counted = (position >= first) & (position < stop)
        return f(piece._replace(weights=jnp.where(counted, weights, 0)))

    # Tracing the block once serves both for the shape of the sums and for the loop.
    block = jax.jit(block)
    zero = jax.tree.map(jnp.zeros_like, block.eval_shape(jnp.zeros((), int)))
    count = jnp.asarray((stop - start + size - 1) // size, int)
    return lax.fori_loop(
        jnp.zeros((), int), count, lambda i, sums: jax.tree.map(jnp.add, sums, block(i)), zero
    )
