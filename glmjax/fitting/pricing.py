"""A penalised problem made ready: its prices by parameter, and its start."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Anchor
from glmjax.core.penalty import Prices, Scales, unit_prices
from glmjax.core.rows import Problem, moments_of
from glmjax.core.start import Sizes, by_coefficient, constant_start
from glmjax.numerics.control import Array, namespace, without_gradient


class Priced(NamedTuple):
    problem: Problem  # with complete blocks, and no baseline if it is `symmetric`
    scales: Scales
    prices: Prices  # at strength 1
    anchor: Anchor
    origin: Array
    reach: Array
    baseline: int  # how many parameters come before the reported ones

    @property
    def symmetric(self) -> bool:
        return self.baseline > 0

    def reported(self, params: Array) -> Array:
        if not self.symmetric:
            return params
        runs = params.reshape(-1, self.baseline)
        return (runs[1:] - runs[0]).ravel()

    def unreported(self, params: Array) -> Array:
        return namespace(params).pad(params, (self.baseline, 0))


def price(problem: Problem) -> Priced:
    """A penalty treats a multinomial's classes alike, as in glmnet, unless its bounds or its matrix
    speak of the coefficients against the baseline."""
    assert problem.penalty is not None
    (penalty, bounds, _), model = problem.penalty, problem.model
    problem = problem.map(Block.complete)._replace(penalty=None)
    family = model.family.without_baseline()
    xp, baseline = namespace(problem.rows.first.y), 0
    if family is not model.family and bounds is None and penalty.matrix is None:
        problem, baseline = (
            problem._replace(model=model.replace(family=family)),
            problem.rows.first.design.width,
        )
        if penalty.factor is not None and xp.ndim(penalty.factor):
            shared = penalty.factor.reshape(-1, baseline).mean(axis=0)
            penalty = penalty._replace(factor=xp.concatenate([shared, penalty.factor]))
    scales, moments = scales_of(problem), moments_of(problem.rows)
    lower, upper = (
        xp.full_like(scales.mean, far if bound is None else bound)
        for bound, far in zip(bounds or (None, None), (-np.inf, np.inf), strict=True)
    )
    prices = unit_prices(
        penalty, (lower, upper), scales, moments.weight, problem.model.family.nuisance
    )
    if baseline:  # nothing else would fix the level of what has no price
        held = (xp.arange(len(lower)) < baseline) & (prices.l1 + prices.l2 == 0)
        prices = prices._replace(
            lower=xp.where(held, 0, prices.lower), upper=xp.where(held, 0, prices.upper)
        )
    fixed = without_gradient(
        (problem.model, problem.rows.first, moments, Sizes(scales.ones, scales.reach))
    )
    anchor, origin, reach = constant_start(*fixed)
    return Priced(problem, scales, prices, anchor, prices.snap(origin), reach, baseline)


def scales_of(problem: Problem) -> Scales:
    family, first = problem.model.family, problem.rows.first
    xp = namespace(first.y)

    def pooled(a: Any, b: Any) -> Any:
        if not (a[2] and b[2]):
            return a if a[2] else b
        share, gap = b[2] / (a[2] + b[2]), b[0] - a[0]
        variance = (1 - share) * a[1] ** 2 + share * b[1] ** 2 + share * (1 - share) * gap**2
        return a[0] + share * gap, np.sqrt(variance), a[2] + b[2]

    def of_formula(k: int) -> Scales:
        mean, sd, _ = problem.rows.fold(
            lambda b: (*b.designs[k].scales(b.weights), b.weights.sum()), pooled
        )
        usable = Scales(mean, sd, None).constant & (mean != 0) & (not family.has_thresholds)
        return Scales(mean, sd, usable & (usable.cumsum() == 1))

    found = [own and of_formula(k) for k, own in enumerate(first.designs)]
    mean, sd, intercept = (
        by_coefficient(family, [own and own[j] for own in found], constant)
        for j, constant in enumerate((1, 0, 1))
    )
    owners = family.owners(first)[: len(mean)]
    return Scales(mean, sd, intercept, xp.asarray(owners == np.unique(owners)[:, None]))


def relaxed(problem: Problem, anchor: Anchor, tau: Array) -> Problem:
    """With the responses that lie on a link's limit moved off it. See `lasso.relaxations`."""
    if not problem.model.bounded or problem.model.family.joint:
        return problem

    def moved(block: Block) -> Block:
        xp, (low, high) = namespace(block.y), problem.model.family.means
        y = xp.where((block.y == low) & xp.isfinite(anchor.limits[0]), tau * anchor.mu, block.y)
        return block._replace(
            y=xp.where((y == high) & xp.isfinite(anchor.limits[1]), 1 - tau / 2, y)
        )

    return problem.map(moved)
