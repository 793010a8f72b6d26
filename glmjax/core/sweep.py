"""One pass over the rows: trial parameters in, sums out. Sums add, so rows may lie anywhere."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.calculus import expand, slope
from glmjax.core.control import Array, epsilon, namespace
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
    model, design, y, weights, _, leverage = problem
    xp, p = namespace(y, trial.params), len(trial.params) - model.family.n_extra
    eta = problem.predictor(trial.params[:p]) if eta is None else eta
    arrays = (eta, y, weights, leverage, trial.fisher, trial.margin, *trial.params[p:])
    objective, score, curvature, *extra = by_row(_weighted_terms, model, *arrays)
    information = design.gram(curvature) if with_information else None
    tension = None if model.link.dimensionless else total(abs(score))
    sums = Sums(total(objective), design.project(score), information, tension)
    if not extra:
        return sums
    first, second, mixed = extra
    sums = sums._replace(score=xp.append(sums.score, total(first)))
    if not with_information:
        return sums
    # In expectation the two kinds of parameter are orthogonal.
    edge = xp.where(trial.fisher, 0, -design.project(mixed))[:, None]
    rounding = epsilon(eta) ** 0.8 * abs(sums.objective)
    corner = xp.where(trial.fisher, abs(total(second)) + rounding, -total(second))
    return sums._replace(information=xp.block([[information, edge], [edge.T, corner]]))


def _weighted_terms(
    model: Model,
    eta: Array,
    y: Array,
    weights: Array,
    leverage: Array,
    fisher: Array,
    margin: Array,
    *extra: Array,
) -> list[Array]:
    """Each row's objective, score and curvature, then its derivatives in the family's parameter."""
    terms = list(model.with_extra(extra).rows(eta, y, fisher != 0, leverage))
    if model.bounded:
        terms[0] = jnp.where(model.feasible(eta, margin), terms[0], jnp.nan)
    for value in extra:

        def loglik(eta: Array, value: Array) -> Array:
            return model.with_extra([value]).loglik(eta, y)

        terms += expand(partial(loglik, eta), value)[1:]
        terms.append(slope(lambda value: slope(lambda eta: loglik(eta, value), eta), value))
    return terms if weights is None else [weighted(weights, term) for term in terms]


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
