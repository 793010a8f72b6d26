"""A hierarchy and its first parameters, from the fit that ignores the effects and the smooths."""

from collections.abc import Sequence

import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Rows
from glmjax.designs.effects import Effects
from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.rows import columns_of, constants, derivatives, project
from glmjax.numerics.control import Array, epsilon, namespace


def hierarchy_of(
    model: Model,
    rows: Rows,
    params: Array,
    kept: Array,
    effects: Effects | None,
    entries: Sequence[tuple[int, int]],
    roughness: Array,
    integrated: np.ndarray,
    trials: Array = None,
) -> tuple[Hierarchy, Array]:
    """The masks tell which coefficients are in use, and which of those are to be integrated out."""
    xp, family, p = namespace(params, rows.first.y), model.family, len(params)
    if family.nuisance:  # off zero, where it would stay
        params = xp.append(params[:-1], xp.maximum(abs(params[-1]), 0.1))

    def sums(block: Block) -> tuple[Array, ...]:
        predictors, columns = family.predictors(block, params), columns_of(model, block)
        terms = derivatives(model, block, predictors, latent).concave()
        used = block.complete().weights > 0
        counts = used * (1 if block.counts is None else block.counts)
        squares = [own._replace(values=own.values**2) for own in columns]
        weights = [terms.curvature(k, k) for k in range(len(columns))]
        by_row = (terms.scores[0], weights[0]) if effects else None
        totals = terms.value.sum(), *constants(model, block, predictors, trials), counts.sum()
        sizes = project(squares, [1.0 * counts] * len(columns), p), project(squares, weights, p)
        return by_row, xp.stack([*totals, weights[0].sum()]).astype(params.dtype), *sizes

    places = ((own.predictor, own.slots) for own in columns_of(model, rows.first))
    latent = tuple(k for k, slots in places if integrated[slots].any() or (effects and not k))
    by_row, (value, saturated, peak, n, weight), squares, information = rows.fold(sums)
    deviance = 2 * (saturated - value)
    dispersion = deviance / n if family.estimates_dispersion else 1.0
    unit = 1 if model.dimensionless else xp.sqrt(dispersion * n / weight)

    noise = start = xp.zeros(0, params.dtype)
    if effects:
        noise, start, explained = _moments(effects, entries, by_row[0], by_row[1], dispersion)
        if family.estimates_dispersion:
            left = xp.maximum(1 - explained / deviance, 0.01)
            dispersion, start = dispersion * left, start / xp.sqrt(left)
    if len(roughness):  # a spread at which a smooth's columns are about half shrunk
        ratios = xp.where(roughness > 0, roughness / (information + epsilon(params)), np.nan)
        noise = xp.append(noise, xp.sqrt(xp.nanmin(ratios, axis=1)))
        start = xp.append(start, xp.sqrt(xp.nanmedian(ratios, axis=1)))
    last = xp.log(xp.stack([dispersion])) if family.estimates_dispersion else params[:0]
    x = xp.concatenate([params, start, last]).astype(params.dtype)
    levels = min(own.count for own in effects.groupings) if effects else 10
    hierarchy = Hierarchy(
        model=model,
        rows=rows,
        effects=effects,
        entries=tuple(entries),
        roughness=roughness,
        inner=kept & integrated,
        latent=latent,
        integrates=bool(integrated.any()),
        free=xp.concatenate([kept & ~integrated, xp.ones(len(x) - p, bool)]),
        reach=xp.where(squares > 0, xp.sqrt(squares / n), 1) / unit,
        noise=noise,
        nobs=n,
        saturated=saturated,
        peak=peak,
        rule=None,
        tolerance=_tolerance(epsilon(x), levels, len(rows)),
    )
    return hierarchy, x


def _tolerance(rounding: float, levels: int, rows: int) -> float:
    """It leaves the standard errors with six digits, or with five if there are many rows."""
    return rounding**0.8 * min(levels * max(rows / 1000, 1), 1e6)


def _moments(
    effects: Effects,
    entries: Sequence[tuple[int, int]],
    scores: Array,
    weights: Array,
    dispersion: Array,
) -> tuple[Array, Array, Array]:
    """By entry of `L`, its noise and a start from the spread of its levels' scores. And the part
    of the deviance that the effects would explain."""
    xp = namespace(scores)
    informations = effects.split(effects.replace(columns=effects.columns**2).project(weights))
    noises, starts, explained = [], [], 0
    for score, information in zip(
        effects.split(effects.project(scores)), informations, strict=True
    ):
        noise = information.sum() / (information @ information)
        squares = score**2 / xp.where(information > 0, information, 1)
        excess = (squares / dispersion - 1) @ (information > 0) / information.sum()
        noises.append(xp.sqrt(noise))
        starts.append(xp.sqrt(xp.maximum(excess, noise / 4)))
        explained += xp.maximum(squares.sum() - dispersion * len(score) / 2, 0)
    start = xp.stack([starts[i] * (i == j) for i, j in entries])
    return xp.stack([noises[i] for i, _ in entries]), start, explained
