"""One pass over the rows: trial parameters in, sums out. Sums add, so rows may lie anywhere."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.calculus import expand, slope
from glmjax.core.control import Array, namespace
from glmjax.core.linalg import total
from glmjax.core.model import Model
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
    """The problem with arrays for the weights and offset that it leaves out. They take no memory."""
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
    problem: Problem, trial: Trial, *, with_information: bool = True, eta: Array = None
) -> Sums:
    """The sums over one block of rows. `eta` is the trial's predictor, if that is already known."""
    model, design, y, weights, _, leverage = problem
    p = len(trial.params) - model.family.n_extra
    eta, extra = problem.predictor(trial.params[:p]) if eta is None else eta, trial.params[p:]

    def weigh(values: Array) -> Array:
        return values if weights is None else weighted(weights, values)

    objective, score, curvature = model.with_extra(extra).rows(eta, y, trial.fisher, leverage)
    if model.bounded:
        objective = jnp.where(model.feasible(eta, trial.margin), objective, jnp.nan)
    score = weigh(score)
    tension = None if model.link.dimensionless else total(abs(score))
    information = design.gram(weigh(curvature)) if with_information else None
    sums = Sums(total(weigh(objective)), design.project(score), information, tension)
    if not model.family.n_extra:
        return sums

    def loglik(eta: Array, extra: Array) -> Array:
        return model.with_extra(extra).loglik(eta, y)

    _, first, second = expand(lambda extra: loglik(eta, extra), extra)
    sums = sums._replace(score=jnp.append(sums.score, total(weigh(first))))
    if not with_information:
        return sums
    mixed = slope(lambda extra: slope(lambda eta: loglik(eta, extra), eta), extra)
    # In expectation the two kinds of parameter are orthogonal.
    edge = jnp.where(trial.fisher, 0, -design.project(weigh(mixed)))[:, None]
    corner = -total(weigh(second))
    corner = jnp.where(trial.fisher, abs(corner), corner)
    return sums._replace(information=jnp.block([[information, edge], [edge.T, corner]]))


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
