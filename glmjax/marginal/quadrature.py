"""Adaptive Gauss-Hermite quadrature over one effect for each level, around its mode."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from glmjax.core.block import Block
from glmjax.marginal.hierarchy import Hierarchy, Rule
from glmjax.marginal.modes import Local, predictors_at
from glmjax.marginal.rows import derivatives
from glmjax.numerics.control import Array, add_up, epsilon, namespace

LADDER = 1, 4, 8, 12, 20, 32, 52, 84, 136, 220  # numbers of points, to be tried in turn
MOST_POINTS = 250
_CELLS, _TOGETHER = 2**18, 4  # evaluated at once: nodes times rows in NumPy, and nodes in a trace


@cache
def _nodes(points: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


def rule_of(points: int, rows: int) -> Rule | None:
    if points == 1:
        return None
    count = -(-points // (_CELLS // rows or 1))
    (nodes, logs), spare = _nodes(points), (0, -points % count)
    nodes, logs = np.pad(nodes, spare), np.pad(logs, spare, constant_values=-np.inf)
    return Rule(nodes.reshape(count, -1), logs.reshape(count, -1), count)


def padded_rules(counts: Sequence[int]) -> Rule:
    """Several rules in one shape, on the first axis. The first is Laplace's."""
    shape = len(counts), -(-max(counts) // _TOGETHER) * _TOGETHER
    nodes, logs = np.zeros(shape), np.full(shape, -np.inf)
    for k, count in enumerate(counts):
        nodes[k, :count], logs[k, :count] = _nodes(count)
    rows = [-(-count // _TOGETHER) * (count > 1) for count in counts]
    folded = len(counts), -1, _TOGETHER
    return Rule(nodes.reshape(folded), logs.reshape(folded), np.array(rows, np.int32))


def is_settled(h: Hierarchy, change: Array, gain: Array) -> Array:
    """Whether two rules are the same as far as a fit could show: from the change in the likelihood,
    and the squared length of the step between their maxima."""
    assert h.effects
    allowed = max(1e-6, 1e3 * epsilon(gain)) * max(h.effects.size / 100, 1)
    return (abs(change) < allowed) & (gain < allowed * max(1e-4, 1e3 * epsilon(gain)))


class Posterior(NamedTuple):
    """What averaging over the effects changes from their mode. Laplace's changes nothing."""

    gain: Array  # in the log-likelihood
    drop: Array  # the joint log-likelihood's average, less its value at the mode
    scores: list[Array]  # the rows', averaged
    u: Array
    stretch: Array  # by level: the log-likelihood's derivative in the log of the nodes' spacing
    covariance: Array  # of the levels' scores with their `u`, summed


def posterior(h: Hierarchy, local: Local) -> Posterior:
    assert h.effects
    assert h.rule
    assert local.terms
    assert local.curvature.effects
    xp, block, x, u, terms = namespace(local.value), h.rows.first, local.x, local.u, local.terms
    (grouping,), (column,), rule = h.effects.groupings, h.effects.columns, h.rule
    dispersion, factor = h.dispersion(x), h.factor(x)[0, 0]
    spacing = xp.sqrt(dispersion / local.curvature.effects.pivots[0].size)
    eta, *further = predictors_at(h, block, x, u)
    reach = factor * column * grouping.spread(spacing)

    def of_nodes(k: Array) -> tuple[Array, ...]:
        nodes, logs = (xp.asarray(own, x.dtype)[k][:, None] for own in rule[:2])
        value, scores = _at_nodes(h, block, eta + nodes * reach, further)
        moves = nodes * spacing
        drops = (grouping.sum(value - terms.value) - moves * (u + moves / 2)) / dispersion
        matters = drops + logs > -600  # which a node where the link has no mean does not
        mass, drops = xp.exp(xp.where(matters, drops + logs, -600)), xp.where(matters, drops, 0)
        shares = grouping.spread(mass * matters)
        scores = [shares * xp.where(shares > 0, own, 0) for own in scores]
        moments = (mass, mass * drops, mass * nodes, mass * nodes**2)
        return tuple(own.sum(axis=0) for own in (*moments, nodes * scores[0], *scores))

    mass, drop, first, second, turned, *scores = add_up(of_nodes, rule.rows, xp)
    mass = mass + (none := rule.rows == 0)
    turned = spacing * grouping.sum(column * turned) / mass
    first, second = spacing * first / mass, spacing**2 * second / mass
    return Posterior(
        gain=xp.log(mass).sum() + ~xp.asarray(none) * local.promise / 2,
        drop=(drop / mass).sum() - ~xp.asarray(none) * local.promise / 2,
        scores=[
            own / grouping.spread(mass) + none * s
            for own, s in zip(scores, terms.scores, strict=True)
        ],
        u=u + first,
        stretch=1 + (factor * turned - u * first - second) / dispersion,
        covariance=turned.sum(),
    )


def _at_nodes(
    h: Hierarchy, block: Block, etas: Array, further: list[Array]
) -> tuple[Array, list[Array]]:
    """The rows' values and scores, by node."""
    if namespace(etas) is not np:
        return jax.vmap(lambda eta: derivatives(h.model, block, [eta, *further], None)[:2])(etas)

    def repeated(values: Array) -> Array:
        return np.tile(values, len(etas)) if np.ndim(values) else values

    rows = Block(None, block.y, block.weights).map_vectors(repeated)
    value, scores, *_ = derivatives(h.model, rows, [etas.ravel(), *map(repeated, further)], None)
    return value.reshape(etas.shape), [own.reshape(etas.shape) for own in scores]
