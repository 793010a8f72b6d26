"""The marginal log-likelihood and its exact gradient, from the expansion at the mode.

The log-determinant moves with each row's curvature, by that row's leverage, so its gradient is one
more pass over the rows. One solve then carries everything through the mode's own movement. That
solve also makes up, to first order, for a mode that has not quite been reached.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.modes import Latent, Local, coupling, over_rows, prior, solve, spherical
from glmjax.marginal.quadrature import Posterior, posterior
from glmjax.marginal.rows import Columns, Derivatives, columns_of, peak_at, project
from glmjax.numerics.control import Array, namespace


class Likelihood(NamedTuple):
    value: Array
    gradient: Array  # in the free parameters
    scores: Array  # with effects: the derivative in each row's offset


def likelihood(h: Hierarchy, local: Local) -> Likelihood:
    x, xp, border = local.x, namespace(local.value, local.x), local.curvature.border
    dispersion = h.dispersion(x)
    mean = posterior(h, local) if h.rule else Posterior(0, 0, [], local.u, None, 0)
    covariances = _covariances(h, local, mean.stretch) if h.effects else None

    def pulls(columns: list[Columns], terms: Derivatives) -> tuple[Array, Array]:
        """The derivatives in the rows' predictors, with the mode held."""
        rows = [score / dispersion for score in mean.scores or terms.scores]
        for (j, k), leverage in _leverages(h, local, columns, covariances).items():
            share = leverage / (1 + (j == k))
            rows = [own - share * bend for own, bend in zip(rows, terms.bends[j, k], strict=True)]
        return project(columns, rows, h.width), rows[0] if h.effects else None

    dense, main = over_rows(h, x, local.terms, pulls)
    direct = Latent(dense, h.effects.project(main) if h.effects else local.u)
    pairs = zip(spherical(h, x, direct), prior(h, x, mean.u), strict=True)
    on_mode = Latent(*(own - normal / dispersion for own, normal in pairs))
    adjoint = solve(h, x, local.curvature, on_mode)

    scales, slopes = h.scales(x)
    entries = spreads = x[:0]
    if border:
        dense = dense - border.information @ (scales * adjoint.v)
    if h.effects:
        passed, main, entries = _through_effects(h, local, main, adjoint, covariances)
        dense, entries = dense - passed, entries + mean.covariance / dispersion
    if border:
        own = (border.remainder * scales * border.inverse).sum(axis=1)
        spreads = slopes @ (dense * x[: h.width] + local.score.v * adjoint.v - own)

    unreached = local.promise / 2
    kernel, peak, last = (local.value - h.saturated) / dispersion, h.peak, x[:0]
    if h.model.family.estimates_dispersion:
        peak, slope = h.rows.fold(lambda block: peak_at(h.model, block, x[-1]))
        stretch = (mean.stretch - 1).sum() if h.rule else 0
        last = xp.stack([slope - kernel - unreached - mean.drop + (h.flat + stretch) / 2])
    volume = h.flat * xp.log(2 * math.pi * dispersion) - local.curvature.logdet
    value = peak + kernel + volume / 2 + mean.gain + on_mode.dot(local.step) - unreached
    gradient = xp.concatenate([dense, entries, spreads, last])
    return Likelihood(
        (value + 0 * local.promise).astype(x.dtype), xp.where(h.free, gradient, 0), main
    )


def _covariances(h: Hierarchy, local: Local, stretch: Array) -> Array:
    """Of each row's predictor with each of its `u`, with the coefficients held."""
    assert h.effects
    assert local.curvature.effects
    inverse = local.curvature.effects.inverse(h.effects)
    columns = h.factor(local.x).T @ h.effects.columns
    every = range(len(columns))
    found = namespace(columns).stack(
        [sum(inverse[i, j] * columns[j] for j in every) for i in every]
    )
    return found if stretch is None else found * h.effects.groupings[0].spread(stretch)


def _residual_columns(h: Hierarchy, local: Local, columns: list[Columns]) -> list[Columns]:
    """With what the effects can stand in for taken from the main predictor's."""
    if not (h.effects and local.curvature.border):
        return columns
    main, *further = columns
    nearest = h.effects.times(h.effects.mixed(h.factor(local.x), local.curvature.border.lift))
    return [Columns(0, main.placed(main.values, h.width) - nearest, 0), *further]


def _leverages(
    h: Hierarchy, local: Local, columns: list[Columns], covariances: Array
) -> dict[tuple[int, int], Array]:
    """The covariances of each row's latent predictors, if its curvature can change."""
    if h.linear:
        return {}
    found = {}
    if border := local.curvature.border:
        scales, columns = h.scales(local.x)[0], _residual_columns(h, local, columns)
        matrix = scales[:, None] * border.inverse * scales
        for a, b in combinations_with_replacement([columns[k] for k in h.latent], 2):
            own = matrix[a.slots, b.slots] @ b.values
            found[a.predictor, b.predictor] = namespace(own).einsum("ij,ij->j", a.values, own)
    if h.effects:
        own = (h.factor(local.x).T @ h.effects.columns * covariances).sum(axis=0)
        found[0, 0] = found.get((0, 0), 0) + own
    return found


def _through_effects(
    h: Hierarchy, local: Local, direct: Array, adjoint: Latent, covariances: Array
) -> tuple[Array, Array, Array]:
    """What the mode's movement takes from the coefficients' gradient, what it leaves of the main
    predictor's `direct` one, and the gradient in `L`."""
    assert h.effects
    assert local.terms
    effects, terms, border = h.effects, local.terms, local.curvature.border
    x, u = local.x, local.u
    columns, scales = columns_of(h.model, h.rows.first), h.scales(x)[0]
    weights = [terms.curvature(0, own.predictor) for own in columns]
    change = effects.times(effects.mixed(h.factor(x), adjoint.u))
    taken = [own * change for own in weights]
    passed, main = project(columns, taken, h.width), direct - taken[0]
    for own, weight in zip(columns, weights, strict=True) if border else ():
        main = main - weight * ((scales * adjoint.v)[own.slots] @ own.values)
    gradient = effects.pairs(effects.project(main), u, h.entries)
    gradient += effects.pairs(local.score.u, adjoint.u, h.entries)
    gradient -= (effects.columns * weights[0] @ covariances.T)[tuple(zip(*h.entries, strict=True))]
    if border:
        edge = coupling(h, _residual_columns(h, local, columns), terms, h.width)
        lifted = scales[:, None] * border.inverse * scales @ border.lift
        gradient += effects.pairs(edge, lifted, h.entries)
    return passed, main, gradient
