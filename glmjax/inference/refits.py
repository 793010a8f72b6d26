"""Refits of one model to other responses or weights: as a batch, then the hard ones alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.rows import Problem
from glmjax.core.rowwise import by_row, working_terms
from glmjax.core.status import Status, status_of, theta_of
from glmjax.designs.traced import Columns
from glmjax.estimation.estimate import Estimate
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Outcome, Plan
from glmjax.fitting.fit import Route, fit
from glmjax.grouped.hierarchical import Hierarchical
from glmjax.numerics.threads import with_progress

_FAR = 1e3  # a predictor at which every link has reached its limit
_PENDING = -1
_WORTH_A_PROGRAM = 100  # replicates with random effects

# A replicate's response and weights. Either is None if it is the data's own.
Draw = Callable[[int], tuple[np.ndarray | None, np.ndarray | None]]


class Refits(NamedTuple):
    """A row for each replicate. Threads fill in different rows."""

    params: np.ndarray  # on the estimate's basis, and finite: far along any separation
    coef: np.ndarray  # infinite where separated; NaN where undetermined or failed
    status: np.ndarray
    covariance: np.ndarray | None  # on that basis; NaN for a hard replicate
    factors: np.ndarray  # of any random effects


@np.errstate(all="ignore")
def refit(estimate: Estimate, count: int, draw: Draw, with_covariance: bool = False) -> Refits:
    p = estimate.width
    refits = Refits(
        np.full((count, len(estimate.solution.params)), np.nan),
        np.full((count, p), np.nan),
        np.full(count, _PENDING, np.int8),
        np.full((count, p, p), np.nan) if with_covariance else None,
        np.full((count, *np.shape(getattr(estimate.shared, "factor", ()))), np.nan),
    )
    plain = not (estimate.on_boundary.size or estimate.diverging.any())
    dense = estimate.stream is None and isinstance(estimate.data.X, np.ndarray)
    dependence: Any = estimate.data.dependence
    batches = dependence is None or (
        estimate.shared.marginal and dependence.batches and count >= _WORTH_A_PROGRAM
    )
    if together := plain and dense and batches and not estimate.penalty:
        _together(estimate, draw, refits)
    if (refits.status == _PENDING).any():
        _one_by_one(estimate, draw, refits, plain and not together)
    return refits


def _together(estimate: Estimate, draw: Draw, refits: Refits) -> None:
    p, nuisance = estimate.width, len(estimate.nuisance)
    designs = (
        own and Columns(np.ascontiguousarray(own.take(slice(None)).T))
        for own in estimate.conditioned.designs
    )
    block = estimate.block.with_designs(designs)._replace(offset=estimate.data.offset)
    chunk = Chunk(
        estimate.model,
        block,
        start=np.append(estimate.solution.params[:p], np.maximum(abs(estimate.nuisance), 0.03)),
        free=np.pad(estimate.kept, (0, nuisance), constant_values=True),
        reach=estimate.step_sizes,
        kept=estimate.kept,
        nobs=np.array([estimate.nobs]),
    )
    begin = "stepped" if estimate.model.method == "ml" else "given"
    plan, mixed = (
        Plan(begin, with_covariance=refits.covariance is not None),
        estimate.data.dependence,
    )

    def work(members: np.ndarray) -> None:
        drawn = zip(("y", "weights"), zip(*map(draw, members), strict=True), strict=True)
        own: Any = {name: np.array(rows, float) for name, rows in drawn if rows[0] is not None}
        outcome = chunks.solve(posed := chunk._replace(block=block._replace(**own)), plan)
        if isinstance(mixed, Hierarchical):
            posed = posed._replace(start=np.nan_to_num(outcome.params))
            peaks = mixed.solve(posed, estimate.data.trials, estimate.data.freq_weights)
            both, pearson = (
                outcome.converged & peaks.converged,
                peaks.dispersion * estimate.df_resid,
            )
            outcome = Outcome(peaks.params, peaks.covariance, both, pearson, None)
            refits.factors[members[both]] = peaks.factor[both]
        good = outcome.converged
        done, params = members[good], outcome.params[good]
        refits.params[done] = params
        refits.coef[done] = np.where(estimate.aliased, np.nan, params[:, :p] @ estimate.to_coef.T)
        refits.status[done] = Status.ALIASED if estimate.aliased.any() else Status.CONVERGED
        if nuisance:
            refits.status[done[np.isinf(theta_of(params[:, p:]))]] = Status.BOUNDARY
        if mixed:
            refits.status[done[~refits.factors[done].any(axis=1).all(axis=1)]] = Status.BOUNDARY
        if refits.covariance is not None:
            refits.covariance[done] = outcome.covariance[good, :p, :p]
            if outcome.pearson is not None:
                refits.covariance[done] *= outcome.pearson[good, None, None] / estimate.df_resid

    chunks.each(chunks.split(np.arange(len(refits.status)), len(block.y), p), work)


def _one_by_one(estimate: Estimate, draw: Draw, refits: Refits, hopeful: bool) -> None:
    """If `hopeful`, nothing shows yet that these replicates are hard."""
    p, family, onto_basis = estimate.width, estimate.model.family, None
    if estimate.solution.basis is not None:
        scale = estimate.column_sizes
        onto_basis = np.linalg.pinv(estimate.to_coef * scale[:, None], 0) * scale

    def rebased(coef: np.ndarray) -> np.ndarray:
        return coef if onto_basis is None else onto_basis @ coef

    pending = np.flatnonzero(refits.status == _PENDING).tolist()
    for i in with_progress(pending, len(pending), " replicates"):
        problem = _problem(estimate, *draw(i))
        if hopeful:
            solution = fit(problem, estimate.finite_coef)
        else:
            solution = fit(problem, route=Route.CAREFUL)
        refits.status[i] = status = status_of(solution, family)
        if solution.failure:
            continue
        replicate = replace(estimate, solution=solution)
        refits.coef[i], refits.factors[i] = replicate.coef, getattr(solution.shared, "factor", ())
        if (new := replicate.aliased & ~estimate.aliased).any():
            # A term that leans on a level that this replicate lacks would change its meaning.
            refits.coef[i, solution.null[:, new].any(axis=1)] = np.nan
            continue
        refits.params[i] = np.append(rebased(far_along(replicate)), replicate.nuisance)
        if refits.covariance is not None and hopeful and status <= Status.ALIASED:
            moves = rebased(replicate.to_coef)
            refits.covariance[i] = moves @ solution.covariance[:p, :p] @ moves.T
            if replicate.shared.dispersion is not None:
                refits.covariance[i] *= replicate.shared.dispersion
            elif family.estimates_dispersion:
                pearson = problem.rows.fold(partial(_pearson, replicate))
                refits.covariance[i] *= pearson / estimate.df_resid


def _problem(estimate: Estimate, y: np.ndarray | None, weights: np.ndarray | None) -> Problem:
    drawn: Any = {name: 1.0 * v for name, v in (("y", y), ("weights", weights)) if v is not None}
    if estimate.solution.shared:  # which is found anew
        return estimate.problem.map(lambda block: block._replace(**drawn))

    def of_part(part: Estimate) -> Block:
        if estimate.stream and part.data is estimate.data:  # a sample, which only gives a start
            return part.block
        place = estimate.place_of(part.data)
        return part.block._replace(**{name: values[place] for name, values in drawn.items()})

    return Problem(estimate.model, estimate.rows_of(of_part), estimate.penalty, estimate.nobs)


@np.errstate(all="ignore")
def predictor_of(estimate: Estimate, draw: Draw, replicate: int) -> np.ndarray:
    """With the replicate's own effects, which are too many to keep for each."""
    solution = fit(_problem(estimate, *draw(replicate)))
    if solution.failure:
        return estimate.finite_eta * np.nan
    return replace(estimate, solution=solution).eta


def _pearson(replicate: Estimate, block: Block) -> float:
    shared = replicate.solution.shared
    eta = replicate.finite_eta if shared else block.predictor(replicate.finite_coef)
    _, score, weight = by_row(working_terms, replicate.model, eta, block.y)
    return (block.weights * score**2 / weight)[block.weights > 0].sum()


def far_along(replicate: Estimate) -> np.ndarray:
    """Finite coefficients that predict as the replicate does, in its separated rows too."""
    if replicate.family.joint or not replicate.diverging.any():
        return replicate.finite_coef
    direction = replicate.solution.direction

    def slowest(part: Estimate) -> float:
        return abs(part.block.design.times(direction))[part.separated].min(initial=np.inf)

    return replicate.finite_coef + direction * _FAR / replicate.fold(slowest, min)
