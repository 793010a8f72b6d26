"""A way to the maximum for smooths on many rows, which reads the rows only a few times.

With its curvature frozen, the rows' log-likelihood is that of a Gaussian model with one row for
each coefficient. That model's maximum costs next to nothing, and is very near the true one.
"""

import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Whole
from glmjax.designs.traced import Columns
from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.maximum import Climb, Maximum
from glmjax.marginal.metric import Metric
from glmjax.marginal.modes import Latent, Local, at_mode
from glmjax.marginal.rows import constants
from glmjax.marginal.search import is_doubtful, proved, search
from glmjax.numerics.threads import one_blas_thread

_ROUNDS = 10
_NEAR = 0.02  # for each row: the promise at which the curvature is worth freezing
_TOLERANCE = 1e-4  # which will do, since the working model's information is all but exact


@one_blas_thread
def maximum(h: Hierarchy, x: np.ndarray, gaussian: Model) -> tuple[Hierarchy, Maximum]:
    """Of the true likelihood, with the tolerance that was used."""
    n, none = len(h.rows), np.zeros(0)
    climb = first = Climb.at(h, x, none)
    if not h.linear and (few := h.rows.sample(h.width)):
        rough = at_mode(h.replace(rows=few), x, none, _NEAR * len(few) / 10)
        x = np.r_[rough.x[: h.width] + rough.step.v, x[h.width :]] if rough.promise >= 0 else x
    for turn in range(_ROUNDS):
        local = at_mode(h, x, none, _NEAR * n)
        afar = not turn and is_doubtful(h)
        if not (local.promise >= 0 and (found := _of_frozen(h, local, gaussian, afar))):
            break
        climb, x = found, found.x
        assert local.curvature.border
        change = h.coefficients(x) - h.coefficients(local.x)
        moved = change @ local.curvature.border.information @ change / h.dispersion(x)
        if h.linear or moved**2 < n / 1000:  # then Newton's next step promises about that ratio
            loose = h.replace(tolerance=max(h.tolerance, _TOLERANCE))
            if (peak := proved(loose, climb, exact=False)).converged:
                return loose, peak
            break
    return h, proved(h, first, exact=False)


def _of_frozen(h: Hierarchy, local: Local, gaussian: Model, afar: bool) -> Climb | None:
    """At the working model's maximum, with its information. If `afar`, from several starts."""
    working, size = _frozen(h, local, gaussian), len(local.x)
    start = np.pad(local.x, (0, len(working.free) - size))
    if afar:
        found = search(working, start, 1)[1]
    else:
        found = proved(working, Climb.at(working, start, local.u), exact=True)
    if not found.converged:
        return None
    lift = Latent(*(own[:size] for own in found.climb.metric.lift))
    metric = Metric(found.information[:size, :size], lift)
    climb = Climb.at(h, found.climb.x[:size], local.u)
    return climb._replace(metric=metric, far=np.False_)


def _frozen(h: Hierarchy, local: Local, gaussian: Model) -> Hierarchy:
    """A last row, with no design, stands for all the others in the estimate of a dispersion."""
    assert local.curvature.border
    information, estimated = local.curvature.border.information, h.model.family.estimates_dispersion
    sizes = np.sqrt(abs(information.diagonal())) + (information.diagonal() == 0)
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    used = values > 1e-13 * values[-1]
    root, vectors = np.sqrt(values[used]), vectors[:, used]
    columns, pull = sizes[:, None] * vectors * root, local.score.v / sizes @ vectors / root
    prior = local.x[: h.width] * h.penalised
    deviance = 2 * (h.saturated - local.value) - prior @ prior
    counts = np.append(np.ones(len(root)), max(h.nobs - len(root), 0) * estimated)
    rest = np.sqrt(max(deviance - pull @ pull, 0) / max(counts[-1], 1))
    y = np.append(h.coefficients(local.x) @ columns + pull, rest)
    block = Block(Columns(np.pad(columns, ((0, 0), (0, 1)))), y, counts, counts=counts)
    return h.replace(
        model=gaussian,
        rows=Whole(block),
        latent=(0,),
        free=h.free if estimated else np.append(h.free, False),
        saturated=constants(gaussian, block, [y])[0],
    )
