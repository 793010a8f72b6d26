"""A stand-in for the marginal likelihood's information, and how the mode follows the parameters.

For the coefficients it is the information with the effects free. For the variances it is the
average of the observed and the expected information (Gilmour, Thompson and Cullis, 1995), which
needs no traces.
"""

from typing import NamedTuple

import numpy as np

from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.modes import Latent, Local, coupling, over_rows, prior, solve, spherical
from glmjax.marginal.rows import Columns, Derivatives, columns_of, gram
from glmjax.numerics.control import Array, epsilon, namespace


class Metric(NamedTuple):
    matrix: Array
    lift: Latent  # by parameter: the mode's derivative


def metric_at(h: Hierarchy, local: Local, gradient: Array) -> Metric:
    xp, x, p = namespace(local.value, local.x), local.x, h.width
    width, slopes = p + len(h.entries), h.scales(x)[1]
    information, edge, pull_u = _columns_moved(h, local, width)

    # How each parameter moves those columns, and the mode's equations apart from that.
    moves = xp.concatenate([xp.eye(width, dtype=x.dtype), slopes * x[:p] @ np.eye(p, width)])
    pulls = Latent(
        xp.pad(slopes * local.score.v, ((width, 0), (0, 0))),
        xp.pad(pull_u, ((p, len(slopes)), (0, 0))),
    )
    followed = spherical(h, x, Latent(moves @ information, moves @ edge))
    equations = Latent(*(a - b for a, b in zip(pulls, followed, strict=True)))
    lift = solve(h, x, local.curvature, equations)
    held = moves @ information @ moves.T + pulls.dot(pulls)
    matrix = held - equations.dot(lift) + 100 * epsilon(x) * xp.diag(abs(held.diagonal()))

    outward = pulls.dot(prior(h, x, local.u))
    if h.model.family.estimates_dispersion:
        last = xp.append(2 * outward, 2 * (h.saturated - local.value))
        matrix = xp.concatenate([xp.column_stack([matrix, last[:-1]]), last[None]])
        lift = Latent(*(xp.pad(own, ((0, 1), (0, 0))) for own in lift))
    shares, bend = _corrections(h, x, gradient, outward / h.dispersion(x))
    return Metric(shares[:, None] * matrix * shares / h.dispersion(x) + xp.diag(bend), lift)


def _columns_moved(h: Hierarchy, local: Local, width: int) -> tuple[Array, Array, Array]:
    """The design, with a column for what each entry of `L` does to the predictor: its information,
    its `X' W Z`, and each entry's own part in the derivative of the effects' score."""
    xp, effects, border = namespace(local.value, local.x), h.effects, local.curvature.border
    if effects is None or local.terms is None:
        assert border
        return border.information, border.information[:, :0], xp.zeros((0, 0), local.x.dtype)
    by_row, scores = effects.spread(local.u), effects.split(local.score.u)
    moves = xp.stack([effects.columns[i] * by_row[j] for i, j in h.entries])
    extra = Columns(0, moves, h.width)

    def information(columns: list[Columns], terms: Derivatives) -> Array:
        return gram([*columns, extra], terms.curvature, width)

    edge = coupling(h, [*columns_of(h.model, h.rows.first), extra], local.terms, width)
    places = [(slot.start, effects.size - slot.stop) for slot in effects.slots]
    pulls = xp.stack([xp.pad(scores[i], places[j]) for i, j in h.entries])
    return over_rows(h, local.x, local.terms, information), edge, pulls


def _corrections(h: Hierarchy, x: Array, gradient: Array, outward: Array) -> tuple[Array, Array]:
    """Factors for the matrix's rows and columns, and an addition to its diagonal.

    A variance that is too small gets the step to the fixed point of Fellner and Schall. One that is
    too large gets the curvature of its square root, with which it reaches zero in a few steps.
    """
    xp, own = namespace(x, gradient), x[h.variances]
    pull, slope, size = (h.kin @ (own * v[h.variances]) for v in (outward, gradient, x))
    ratio = xp.where(slope > 0, pull / xp.maximum(pull - slope, 1e-4 * pull + 1e-30), 1)
    ratio = xp.maximum(ratio, 1)
    margins = h.width, len(x) - h.variances.stop
    shares = xp.pad((xp.sqrt(ratio) + 1) / (4 * ratio), margins, constant_values=(1, 0.5))
    bend = abs(slope) * xp.where(slope > 0, 0.1, 1) / (size + (epsilon(x) * h.noise) ** 2)
    return xp.sqrt(shares), xp.pad(bend, margins)
