"""Many fits as one vmapped program. An array with one axis too many varies by model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from glmjax.core import solver
from glmjax.core.control import Array
from glmjax.core.design import Augmented, Columns
from glmjax.core.device import Device
from glmjax.core.firth import reduce_bias
from glmjax.core.joint import Joint
from glmjax.core.linalg import masked_inverse, moments, total
from glmjax.core.solver import Phase, Settings, State
from glmjax.core.special import weighted
from glmjax.core.statistics import Fitted, totals
from glmjax.core.sweep import Problem, Trial, complete, sweep


class Chunk(NamedTuple):
    """The models of one call."""

    problem: Problem
    start: Array  # parameters; for a cold start, the coefficients whose predictor is 1
    free: Array  # as in `Settings`, always with a batch axis if it is a matrix
    reach: Array
    kept: Array  # the columns that count toward the rank, free or not
    nobs: Array = None  # for the dispersion in a penalty; by default, the rows in use
    stop: Array = None  # no model has a row past this one


class Plan(NamedTuple):
    """What is fixed when a batch is compiled."""

    # "cold"; "given"; "stepped", one Newton step from a start that all models share; or "final",
    # a shared start that is already every model's maximum; or "known", each model's own maximum.
    start: str
    with_misfit: bool = False
    with_covariance: bool = True  # without it, the solver may stop a step sooner
    patient: bool = False  # go on where a quick fit would leave the model to the careful one
    score_test: bool = False  # end with one Fisher step that frees the last column


class Outcome(NamedTuple):
    params: Array
    covariance: Array  # at unit dispersion
    converged: Array
    pearson: Array  # if the family estimates its dispersion
    misfit: Array  # what likelihood-ratio tests compare


def solve_chunk(chunk: Chunk, plan: Plan, tile: tuple[int, int]) -> Outcome:
    """Fit a chunk in tiles of so many models by so many rows, which stay in the cache."""

    def varying(tree: Any, shared_ndim: int) -> Any:
        return jax.tree.map(lambda leaf: jnp.ndim(leaf) > shared_ndim, tree)

    model, design, *by_row = chunk.problem
    marked = jax.tree.map(lambda _: False, model)
    if model.family.exponential:  # a custom function's arrays are its own business
        marked = marked.replace(family=varying(model.family, 0))
    design = type(design)(varying(design[0], 2), *varying(design[1:], 1))
    marks = jax.tree.leaves((marked, design, varying((by_row, chunk[1:]), 1)))
    leaves, structure = jax.tree.flatten(chunk)

    def member(own: list[Array]) -> Outcome:
        merged = (
            mine if mark else leaf for mine, leaf, mark in zip(own, leaves, marks, strict=True)
        )
        return _solve(jax.tree.unflatten(structure, merged), plan, tile[1])

    own = [leaf if mark else None for leaf, mark in zip(leaves, marks, strict=True)]
    return jax.lax.map(member, own, batch_size=tile[0])


def _solve(member: Chunk, plan: Plan, block_rows: int) -> Outcome:
    problem, start, free, reach, kept, nobs, stop = member
    real = jax.tree.map(lambda leaf: leaf.astype(reach.dtype), tuple(problem[1:]))
    problem = Problem(problem.model.with_limits(reach), *real)
    model, y, p = problem.model, problem.y, len(kept)
    weights = jnp.ones_like(y) if problem.weights is None else problem.weights
    device = Device(block_rows, None if stop is None else (0, stop))
    settings = Settings(
        free, reach, quick=not plan.patient, laxity=4.0 if plan.with_covariance else 1e3
    )
    if model.family.joint:  # a mixture's likelihood is not concave, and takes longer
        settings = settings._replace(max_sweeps=2 * solver.QUICK_SWEEPS)

    if plan.start == "known":
        return Outcome(None, None, None, None, _sums(problem, weights, start, p)[1])
    if plan.start == "cold" and isinstance(model.family, Joint):
        levels, unit = model.levels(y, weights, complete(problem).offset)
        owners = model.family.owners
        start = start * levels[owners]
        settings = settings._replace(reach=jnp.where(owners == 0, reach / unit, reach))
    elif plan.start == "cold":
        anchor = model.anchor(*moments(y, weights))
        mean_offset = 0 if problem.offset is None else moments(problem.offset, weights)[0]
        start = jnp.concatenate([start * (anchor.eta - mean_offset), anchor.extra])
        if model.family.pilot:
            start = _from_pilot(device, problem, weights, start, settings)
    elif plan.start == "stepped":
        first = _look(problem, start, settings)
        # A long step could overshoot, and the line search would not know it.
        start = jnp.where(first.size < 1, start + first.step, start)

    if plan.start == "final":
        state = _look(problem, start, settings._replace(fisher=True))
        state = state._replace(
            phase=jnp.where(jnp.isfinite(state.objective), Phase.CONVERGED, Phase.STUCK)
        )
    elif model.method == "ml":
        state = device.maximize(problem, start, settings)
    else:
        problem = problem._replace(weights=weights)
        count = (weights > 0).sum() if nobs is None else nobs[0]
        state = reduce_bias(device, problem, start, settings, kept, count, plan.start == "given")

    pearson = misfit = None
    if plan.with_misfit or model.family.estimates_dispersion:
        pearson, misfit = _sums(problem, weights, state.params, p)
        misfit = misfit if plan.with_misfit else None
    if plan.with_misfit and model.method != "ml":
        information = jnp.where(kept[:, None] & kept, state.information[:p, :p], jnp.eye(p))
        misfit -= jnp.linalg.slogdet(information)[1]
    if plan.score_test:
        covariance = masked_inverse(state.information, free.at[p - 1].set(True))
        inflation = covariance[p - 1, p - 1] * state.information[p - 1, p - 1]
        sound = state.converged & (inflation < solver.max_inflation(start))
        return Outcome(state.params + covariance @ state.score, covariance, sound, pearson, None)
    covariance = state.covariance if plan.with_covariance else None
    return Outcome(state.params, covariance, state.converged, pearson, misfit)


def _sums(problem: Problem, weights: Array, params: Array, p: int) -> tuple[Array, Array]:
    """Pearson's statistic and the misfit, for `p` coefficients."""
    model, y = problem.model, problem.y
    if isinstance(model.family, Joint):
        offset = complete(problem).offset
        rows = model.family.row_logliks(model.link, params, problem.design, y, offset)
        return None, -2 * total(weighted(weights, rows))
    fitted = Fitted(problem.predictor(params[:p]), y, weights, weights, weights, y < y)
    sums = totals(model.with_extra(params[p:]), fitted, 0.0)
    return sums.pearson, sums.deviance - 2 * sums.peak if model.family.n_extra else sums.deviance


def _look(problem: Problem, start: Array, settings: Settings) -> State:
    """The solver after one sweep at a shared start, whose rows vmap evaluates once for all."""
    shared, eta = Columns(problem.design.columns), None
    if isinstance(problem.design, Augmented):  # a candidate's coefficient starts at zero
        eta = problem._replace(design=shared).predictor(start[: shared.width])
    sums = sweep(problem, Trial(start, settings.fisher, 0.0), eta=eta)
    return solver.advance(problem.model, solver.initial(start, settings), sums, settings)


def _from_pilot(
    device: Device, problem: Problem, weights: Array, start: Array, settings: Settings
) -> Array:
    """A rough fit of the family's pilot, with the spread about it as the variance to start from."""
    model, p = problem.model, len(settings.reach)
    rough = settings._replace(free=settings.free[:p], laxity=1e7, max_sweeps=5)
    coef = device.maximize(
        problem._replace(model=model.replace(family=model.family.pilot)), start[:p], rough
    ).params
    mu = model.link.inverse(problem.predictor(coef))
    mean, spread = moments(mu, weights)
    excess = moments((problem.y - mu) ** 2, weights)[0] - mean
    return jnp.concatenate(
        [coef, model.family.start_extra(mean, mean + excess / (1 + spread / mean**2))]
    )
