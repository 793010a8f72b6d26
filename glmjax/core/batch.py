"""Many quick fits as one vmapped program. Whatever has a leading batch axis varies by model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from glmjax.core.control import Array
from glmjax.core.device import Device
from glmjax.core.engine import moments
from glmjax.core.firth import reduce_bias
from glmjax.core.solver import Settings
from glmjax.core.statistics import Fitted, totals
from glmjax.core.sweep import Problem


class Member(NamedTuple):
    """One model of a batch, or a whole chunk of them."""

    problem: Problem
    start: Array  # parameters; or, for a cold start, the coefficients of the constant predictor 1
    free: Array  # as in `Settings`
    reach: Array
    kept: Array  # the columns that count toward the rank, free or not


class Outcome(NamedTuple):
    params: Array
    covariance: Array  # at unit dispersion
    objective: Array  # the log-likelihood's kernel
    converged: Array
    pearson: Array  # if the family estimates its dispersion
    deviance: Array  # if asked for; with a penalty, less the log determinant of the information


class Plan(NamedTuple):
    """What is fixed for a whole batch."""

    axes: Member  # for vmap: 0 for what varies by model, None for what is shared
    cold: bool = False
    with_deviance: bool = False


def solve_chunk(chunk: Member, plan: Plan) -> Outcome:
    problem = chunk.problem._replace(model=chunk.problem.model.with_limits(chunk.reach))
    return jax.vmap(lambda member: _solve(member, plan), [plan.axes])(
        chunk._replace(problem=problem)
    )


def _solve(member: Member, plan: Plan) -> Outcome:
    problem, start, free, reach, kept = member
    problem = jax.tree.map(lambda leaf: jnp.asarray(leaf, reach.dtype), problem)
    model, y, p = problem.model, problem.y, len(kept)
    weights = jnp.ones_like(y) if problem.weights is None else problem.weights
    if plan.cold:
        anchor = model.anchor(*moments(y, weights))
        mean_offset = 0 if problem.offset is None else moments(problem.offset, weights)[0]
        start = jnp.concatenate([start * (anchor.eta - mean_offset), anchor.extra])
    settings = Settings(free, reach)
    if model.method == "ml":
        state = Device().maximize(problem, start, settings)
    else:
        problem = problem._replace(weights=weights)
        state = reduce_bias(Device(), problem, start, settings, kept, (weights > 0).sum())

    pearson = deviance = None
    if plan.with_deviance or model.family.estimates_dispersion:
        rows = Fitted(problem.predictor(state.params[:p]), y, weights, weights, weights, y < y)
        sums = totals(model.with_extra(state.params[p:]), rows, 0.0, 0.5)
        pearson, deviance = sums.pearson, sums.deviance
    if plan.with_deviance and model.method != "ml":
        both = kept[:, None] & kept
        deviance -= jnp.linalg.slogdet(jnp.where(both, state.information[:p, :p], jnp.eye(p)))[1]
    return Outcome(
        state.params, state.covariance, state.objective, state.converged, pearson, deviance
    )
