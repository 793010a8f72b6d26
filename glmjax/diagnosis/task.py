"""A problem in well-conditioned coordinates, which is where every diagnosis begins."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.core.basis import Basis, Span
from glmjax.core.block import Block
from glmjax.core.family import Family
from glmjax.core.model import Anchor
from glmjax.core.rows import Problem, Rows, moments_of
from glmjax.core.solver import EXACTING, PATIENT_SWEEPS, Settings
from glmjax.core.start import Sizes, by_coefficient, constant_start
from glmjax.diagnosis.rank import Weighted, span_of
from glmjax.numerics.control import Array, namespace


class Task(NamedTuple):
    problem: Problem  # whose blocks are complete, and have marks
    spans: tuple[Any, ...]  # of each formula, or None for a constant
    span: Span  # of all the coefficients
    anchor: Anchor
    params: Array  # a point to go on from
    settings: Settings

    @property
    def coef(self) -> Array:
        return self.params[: len(self.span.kept)]


def prepare(problem: Problem, allowed: Array = None) -> Task:
    """Move to the span of the `allowed` columns, at the predictors that are nearest to constant."""
    family, xp = problem.model.family, namespace(problem.rows.first.y)
    spans = spans_of(problem, lambda block, _: _in_use(block), allowed)
    span = joined(family, spans)
    problem = problem.map(lambda block: rebase(block, [own and own.basis for own in spans]))
    moments = moments_of(problem.rows)

    def of_block(block: Block) -> Any:
        ones = [own and own.project(_in_use(block)) for own in block.designs]
        return ones, block.design.project(_in_use(block) * (block.offset - moments.offset))

    ones, offset = problem.rows.fold(of_block)
    ones = [own and own.inverse_gram @ total for own, total in zip(spans, ones, strict=True)]
    sizes = Sizes(by_coefficient(family, ones), span.reach)
    anchor, params, reach = constant_start(problem.model, problem.rows.first, moments, sizes)
    if not family.categorical:  # then the main design takes up what it can of the offset
        params -= xp.pad(spans[0].inverse_gram @ offset, (0, len(params) - len(offset)))
    free = xp.concatenate([span.kept, xp.full(family.nuisance, moments.weight > 0)])
    settings = Settings(free, reach, quick=False, max_sweeps=PATIENT_SWEEPS, laxity=EXACTING)
    return Task(problem, spans, span, anchor, params, settings)


def _in_use(block: Block) -> Array:
    return (block.weights > 0).astype(block.y.dtype)


def rebase(block: Block, bases: Sequence[Basis | None]) -> Block:
    pairs = zip(block.designs, bases, strict=True)
    return block.with_designs(own and own.rebased(basis) for own, basis in pairs)


def spans_of(
    problem: Problem, weights_of: Callable[[Block, int], Array], allowed: Array = None
) -> Any:
    """Of each formula, whose number `weights_of` takes. `allowed` masks the main one's columns."""
    family, xp = problem.model.family, namespace(problem.rows.first.y)

    def of_formula(k: int, width: int) -> Span:
        rows = problem.rows.map(lambda block: Weighted(block.designs[k], weights_of(block, k)))
        mask = xp.ones(width, bool) if allowed is None or k else allowed
        return (_beside_thresholds if family.has_thresholds else span_of)(rows, mask)

    return tuple(
        own and of_formula(k, own.width) for k, own in enumerate(problem.rows.first.designs)
    )


def _beside_thresholds(rows: Rows, allowed: np.ndarray) -> Span:
    """The columns are centred on the constant that the thresholds stand for, and may be aliased
    with it. Its part in each vanishing combination is an extra, last row of `null`."""
    whole = span_of(
        rows.map(lambda own: own._replace(design=own.design.with_constant())), np.r_[True, allowed]
    )
    sums, weight = rows.fold(lambda own: (own.design.project(own.weights), own.weights.sum()))
    rotation = whole.basis.rotation[1:, 1:]
    basis = Basis(0 * sums, sums / weight * ~np.isin(rotation.diagonal(), (0, 1)), rotation)
    null = np.roll(whole.null[:, 1:], -1, axis=0)
    return Span(basis, basis, whole.kept[1:], null, whole.inverse_gram[1:, 1:], whole.reach[1:])


def joined(family: Family, spans: Sequence[Any]) -> Span:
    """The formulas' spans, as one on all the coefficients."""
    if not family.joint:
        return spans[0]

    def diagonal(part: Callable[[Span], np.ndarray], constant: float) -> np.ndarray:
        runs = family.runs([own and part(own) for own in spans], np.full((1, 1), constant))
        return scipy.linalg.block_diag(*(run for run in runs if len(run)))

    p = len(spans[0].kept)
    matrix = diagonal(lambda own: own.basis.matrix, 1.0)
    null = diagonal(lambda own: own.null[: len(own.kept)], 0.0)
    if family.has_thresholds:
        matrix[p:, :p], null[p:, :p] = spans[0].basis.centre @ matrix[:p, :p], -spans[0].null[p]
    kept, reach = (by_coefficient(family, [own and own[j] for own in spans]) for j in (2, 5))
    return Span(Basis.of(matrix), Basis.of(matrix), kept, null, None, reach)
