"""Many fits as one vmapped program. An array with one axis too many varies by model."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from glmjax.core import solver
from glmjax.core.block import Block
from glmjax.core.family import Guess, Moments
from glmjax.core.model import Model
from glmjax.core.rows import Problem, moments_of
from glmjax.core.solver import Phase, Settings, State
from glmjax.core.start import Sizes, constant_start
from glmjax.core.statistics import Fitted, totals
from glmjax.core.sweep import Trial, sweep
from glmjax.designs.traced import Augmented, Columns
from glmjax.fitting.firth import reduce_bias
from glmjax.fitting.maxima import climb, highest
from glmjax.fitting.quick import quick_sweeps
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import in_turn, masked_inverse, moments
from glmjax.numerics.special import weighted
from glmjax.rows.traced import Traced

T = TypeVar("T")


class Chunk(NamedTuple):
    """The models of one call."""

    model: Model
    block: Block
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
    with_rows: bool = False  # of a known maximum, in place of its misfit


class Outcome(NamedTuple):
    params: Array
    covariance: Array  # at unit dispersion
    converged: Array
    pearson: Array  # if the family estimates its dispersion
    misfit: Array  # what likelihood-ratio tests compare
    rows: Array = None  # with one predictor: each row's score, weight and the slope of its mean


def solve_chunk(chunk: Chunk, plan: Plan, tile: tuple[int, int]) -> Outcome:
    """Fit a chunk in tiles of so many models by so many rows, which stay in the cache."""
    return each_member(lambda member: _solve(member, plan, tile[1]), chunk, tile[0])


def each_member(f: Callable[[Chunk], T], chunk: Chunk, together: int) -> T:
    """`f` of each model's own chunk, for so many at a time."""

    def varying(tree: Any, shared_ndim: int) -> Any:
        return jax.tree.map(lambda leaf: jnp.ndim(leaf) > shared_ndim, tree)

    model, block = chunk[:2]
    marked = jax.tree.map(lambda _: False, model)
    if model.family.exponential:  # a custom function's arrays are its own business
        marked = marked.replace(family=varying(model.family, 0))
    designs = (own and type(own)(varying(own[0], 2), *varying(own[1:], 1)) for own in block.designs)
    marks = jax.tree.leaves(
        (marked, varying(block, 1).with_designs(designs), varying(chunk[2:], 1))
    )
    leaves, structure = jax.tree.flatten(chunk)

    def member(own: list[Array]) -> T:
        merged = (
            mine if mark else leaf for mine, leaf, mark in zip(own, leaves, marks, strict=True)
        )
        return f(jax.tree.unflatten(structure, merged))

    own = [leaf if mark else None for leaf, mark in zip(leaves, marks, strict=True)]
    return jax.lax.map(member, own, batch_size=together if together > 1 else None)


def _solve(member: Chunk, plan: Plan, run_rows: int) -> Outcome:
    model, block, start, free, reach, kept, nobs, stop = member
    model = model.with_limits(reach)
    block = jax.tree.map(lambda leaf: leaf.astype(reach.dtype), block)
    rows, p = Traced(block, run_rows, None if stop is None else (0, stop)), len(kept)
    problem, origin = Problem(model, rows, nobs=None if nobs is None else nobs[0]), None
    settings = Settings(
        free,
        reach,
        quick=not plan.patient,
        max_sweeps=quick_sweeps(model),
        laxity=4.0 if plan.with_covariance else 1e3,
    )

    if plan.with_rows:
        eta, *further = model.family.predictors(block, start)
        _, *terms = model.at(further).terms(eta, block.y, True)
        terms = [weighted(block.complete().weights, values) for values in terms]
        return Outcome(None, None, None, None, None, (*terms, slope(model.link.inverse, eta)))
    if plan.start == "known":
        return Outcome(None, None, None, None, _sums(model, block, start)[1])
    if plan.start == "cold":
        _, origin, reach = constant_start(model, block, moments_of(rows), Sizes(start, reach))
        settings = settings._replace(reach=reach)
        start = _from_pilot(problem, origin, settings) if model.family.pilot else origin
    elif plan.start == "stepped":
        first = _look(model, block, start, settings)
        # A long step could overshoot, and the line search would not know it.
        start = jnp.where(first.size < 1, start + first.step, start)
    if plan.start == "final":
        state = _look(model, block, start, settings._replace(fisher=True))
        phase = jnp.where(jnp.isfinite(state.objective), Phase.CONVERGED, Phase.STUCK)
        state = state._replace(phase=phase)
    elif model.method == "ml":
        state = highest(problem, start, settings, origin)
    else:
        state = reduce_bias(
            problem.map(Block.complete), start, settings, kept, plan.start == "given"
        )

    pearson = misfit = None
    if plan.with_misfit or model.family.estimates_dispersion:
        pearson, misfit = _sums(model, block, state.params)
        misfit = misfit if plan.with_misfit else None
    if plan.with_misfit and model.method != "ml":
        information = jnp.where(kept[:, None] & kept, state.information[:p, :p], jnp.eye(p))
        misfit -= in_turn(lambda matrix: jnp.linalg.slogdet(matrix)[1])(information)
    if plan.score_test:
        covariance = masked_inverse(state.information, free.at[p - 1].set(True))
        inflation = covariance[p - 1, p - 1] * state.information[p - 1, p - 1]
        sound = state.converged & (inflation < solver.max_inflation(start))
        return Outcome(state.params + covariance @ state.score, covariance, sound, pearson, None)
    covariance = state.covariance if plan.with_covariance else None
    return Outcome(state.params, covariance, state.converged, pearson, misfit)


def _sums(model: Model, block: Block, params: Array) -> tuple[Array, Array]:
    """Pearson's statistic and the misfit."""
    eta, *further = model.family.predictors(block, params)
    y = block.y
    weights = block.complete().weights
    sums = totals(model.at(further), Fitted(eta, y, weights, weights, weights, y < y), 0.0)
    return sums.pearson, sums.deviance - 2 * sums.peak if model.family.nuisance else sums.deviance


def _look(model: Model, block: Block, start: Array, settings: Settings) -> State:
    """The solver after one sweep at a shared start, whose rows vmap evaluates once for all."""
    shared, eta = Columns(block.design.columns), None
    if isinstance(block.design, Augmented):  # a candidate's coefficient starts at zero
        eta = block._replace(design=shared).predictor(start[: shared.width])
    sums = sweep(model, block, Trial(start, settings.fisher, 0.0), eta=eta)
    return solver.advance(model, solver.initial(start, settings), sums, settings)


def _from_pilot(problem: Problem, start: Array, settings: Settings) -> Array:
    """A rough fit of the family's pilot, with the spread about it as the variance to start from."""
    model, block, p = problem.model, problem.rows.first.complete(), len(settings.reach)
    rough = settings._replace(free=settings.free[:p], laxity=1e7, max_sweeps=5)
    pilot = problem._replace(model=model.replace(family=model.family.pilot))
    coef = climb(pilot, start[:p], rough).params
    mu = model.link.inverse(problem.rows.first.predictor(coef))
    mean, spread = moments(mu, block.weights)
    excess = moments((block.y - mu) ** 2, block.weights)[0] - mean
    about = Moments(mean, mean + excess / (1 + spread / mean**2), 0, 0)
    return jnp.append(coef, model.family.start(Guess(model.link, mean, about, None, None))[-1])
