"""Many fits as one vmapped program. An array with one axis too many varies by model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from glmjax.core import solver
from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.device import Device
from glmjax.core.engine import moments
from glmjax.core.firth import reduce_bias
from glmjax.core.solver import Settings
from glmjax.core.statistics import Fitted, totals
from glmjax.core.sweep import Problem, Trial, sweep


class Chunk(NamedTuple):
    """The models of one call."""

    problem: Problem
    start: Array  # parameters; for a cold start, the coefficients whose predictor is 1
    free: Array  # as in `Settings`, always with a batch axis if it is a matrix
    reach: Array
    kept: Array  # the columns that count toward the rank, free or not
    stop: Array = None  # no model has a row past this one


class Plan(NamedTuple):
    """What is fixed when a batch is compiled."""

    start: str  # "cold", "given", or "stepped": one Newton step from a start that all models share
    with_misfit: bool = False
    with_covariance: bool = True  # without it, the solver may stop a step sooner


class Outcome(NamedTuple):
    params: Array
    covariance: Array  # at unit dispersion
    converged: Array
    pearson: Array  # if the family estimates its dispersion
    misfit: Array  # what likelihood-ratio tests compare


def solve_chunk(chunk: Chunk, plan: Plan, block_rows: int) -> Outcome:
    def axes(tree: Array, shared_ndim: int) -> Array:
        return jax.tree.map(lambda leaf: 0 if jnp.ndim(leaf) > shared_ndim else None, tree)

    model, design, *by_row = chunk.problem
    design_axes = type(design)(axes(design[0], 2), *axes(design[1:], 1))
    problem_axes = Problem(jax.tree.map(lambda _: None, model), design_axes, *axes(by_row, 1))
    if model.family.exponential:  # a custom function's arrays are its own business
        problem_axes = problem_axes._replace(model=problem_axes.model.replace(family=axes(model.family, 0)))
    chunk_axes = Chunk(problem_axes, *axes(chunk[1:5], 1))
    return jax.vmap(lambda member: _solve(member, plan, block_rows), [chunk_axes])(chunk)


def _solve(member: Chunk, plan: Plan, block_rows: int) -> Outcome:
    problem, start, free, reach, kept, stop = member
    real = jax.tree.map(lambda leaf: leaf.astype(reach.dtype), tuple(problem[1:]))
    problem = Problem(problem.model.with_limits(reach), *real)
    model, y, p = problem.model, problem.y, len(kept)
    weights = jnp.ones_like(y) if problem.weights is None else problem.weights
    device = Device(block_rows, None if stop is None else (0, stop))
    settings = Settings(free, reach, laxity=1.0 if plan.with_covariance else 1e3)

    if plan.start == "cold":
        anchor = model.anchor(*moments(y, weights))
        mean_offset = 0 if problem.offset is None else moments(problem.offset, weights)[0]
        start = jnp.concatenate([start * (anchor.eta - mean_offset), anchor.extra])
    elif plan.start == "stepped":
        start = _first_step(problem, start, settings)

    if model.method == "ml":
        state = device.maximize(problem, start, settings)
    else:
        problem = problem._replace(weights=weights)
        state = reduce_bias(device, problem, start, settings, kept, (weights > 0).sum())

    pearson = misfit = None
    if plan.with_misfit or model.family.estimates_dispersion:
        fitted = model.with_extra(state.params[p:])
        rows = Fitted(problem.predictor(state.params[:p]), y, weights, weights, weights, y < y)
        sums = totals(fitted, rows, 0.0, 0.5)
        pearson = sums.pearson
    if plan.with_misfit:
        misfit = sums.deviance - 2 * sums.peak if model.family.n_extra else sums.deviance
        if model.method != "ml":
            information = jnp.where(kept[:, None] & kept, state.information[:p, :p], jnp.eye(p))
            misfit -= jnp.linalg.slogdet(information)[1]
    covariance = state.covariance if plan.with_covariance else None
    return Outcome(state.params, covariance, state.converged, pearson, misfit)


def _first_step(problem: Problem, start: Array, settings: Settings) -> Array:
    """Newton's step from a shared start, where vmap evaluates the rows once for all the models."""
    shared = Columns(problem.design.columns)  # a candidate's coefficient starts at zero
    eta = problem._replace(design=shared).predictor(start[: shared.width])
    state = solver.initial(start, settings)
    sums = sweep(problem, Trial(start, False, 0.0), eta=eta)
    state = solver.advance(problem.model, state, sums, settings)
    # A long step could overshoot, and the line search would not know it.
    return jnp.where(state.size < 1, start + state.step, start)
