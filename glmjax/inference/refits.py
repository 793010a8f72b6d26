"""Refits of one model to other responses or weights: as a batch, then the hard ones alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.core.status import Status, status_of, theta_of
from glmjax.designs.dense import Dense
from glmjax.designs.traced import Columns
from glmjax.estimation.estimate import Estimate
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.fit import Route, fit
from glmjax.numerics.threads import with_progress
from glmjax.rows.memory import InMemory

_FAR = 1e3  # a predictor at which every link has reached its limit
_PENDING = -1

# A replicate's response and weights. Either is None if it is the data's own.
Draw = Callable[[int], tuple[np.ndarray | None, np.ndarray | None]]


class Refits(NamedTuple):
    """A row for each replicate. Threads fill in different rows."""

    params: np.ndarray  # on the estimate's basis, and finite: far along any separation
    coef: np.ndarray  # infinite where separated; NaN where undetermined or failed
    status: np.ndarray
    covariance: np.ndarray | None  # on that basis; NaN for a hard replicate


@np.errstate(all="ignore")
def refit(estimate: Estimate, count: int, draw: Draw, with_covariance: bool = False) -> Refits:
    p = estimate.width
    refits = Refits(
        np.full((count, len(estimate.solution.params)), np.nan),
        np.full((count, p), np.nan),
        np.full(count, _PENDING, np.int8),
        np.full((count, p, p), np.nan) if with_covariance else None,
    )
    plain = not (estimate.boundary.any() or estimate.diverging.any())
    if plain and not estimate.design(raw=True).compact:  # a batch would make it dense
        _together(estimate, draw, refits)
    if (refits.status == _PENDING).any():
        _one_by_one(estimate, draw, refits)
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
    plan = Plan(begin, with_covariance=refits.covariance is not None)

    def work(members: np.ndarray) -> None:
        drawn = zip(("y", "weights"), zip(*map(draw, members), strict=True), strict=True)
        own: Any = {name: np.array(rows, float) for name, rows in drawn if rows[0] is not None}
        outcome = chunks.solve(chunk._replace(block=block._replace(**own)), plan)
        good = outcome.converged
        done, params = members[good], outcome.params[good]
        refits.params[done] = params
        refits.coef[done] = np.where(estimate.aliased, np.nan, params[:, :p] @ estimate.to_coef.T)
        refits.status[done] = Status.ALIASED if estimate.aliased.any() else Status.CONVERGED
        if nuisance:
            refits.status[done[np.isinf(theta_of(params[:, p:]))]] = Status.BOUNDARY
        if refits.covariance is not None:
            refits.covariance[done] = outcome.covariance[good, :p, :p]
            if outcome.pearson is not None:
                refits.covariance[done] *= outcome.pearson[good, None, None] / estimate.df_resid

    chunks.each(chunks.split(np.arange(len(refits.status)), len(block.y), p), work)


def _one_by_one(estimate: Estimate, draw: Draw, refits: Refits) -> None:
    block, p, onto_basis = estimate.block, estimate.width, estimate.to_coef
    family, scale = estimate.model.family, estimate.column_sizes
    if estimate.solution.basis is not None:
        onto_basis = np.linalg.pinv(onto_basis * scale[:, None], 0) * scale
    hard = np.flatnonzero(refits.status == _PENDING).tolist()
    for i in with_progress(hard, len(hard), " hard replicates"):
        drawn = zip(("y", "weights"), draw(i), strict=True)
        changes: Any = {name: 1.0 * rows for name, rows in drawn if rows is not None}
        own = block._replace(**changes)
        solution = fit(
            Problem(estimate.model, InMemory(own), nobs=estimate.nobs), route=Route.CAREFUL
        )
        refits.status[i] = status_of(solution, family)
        if solution.failure:
            continue
        refits.coef[i] = finite = solution.params[:p]
        if solution.basis is not None:
            # A term that leans on a level that this replicate lacks would change its meaning.
            lost = solution.null[:, solution.aliased & ~estimate.aliased].any(axis=1)
            refits.coef[i] = np.where(lost, np.nan, solution.coef)
            if lost.any():
                continue
            finite = solution.finite_coef if family.joint else _far_along(solution, own.design)
        refits.params[i] = np.append(onto_basis @ finite, solution.params[p:])


def _far_along(solution: Solution, design: Dense) -> np.ndarray:
    """Finite coefficients that predict as the solution does, in its separated rows too."""
    finite = solution.finite_coef
    if not solution.separated.any():
        return finite
    return (
        finite
        + solution.direction
        * _FAR
        / abs(design.times(solution.direction))[solution.separated].min()
    )
