"""Random effects or smooths may explain all of the excess zeros or of the overdispersion.

The likelihood is then flat in a further predictor, whose coefficients are on their way to infinity.
"""

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.block import Block
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.diagnosis.recession import faces_of
from glmjax.marginal.rows import columns_of
from glmjax.marginal.summit import Summit
from glmjax.numerics.linalg import masked_inverse

_FLAT, _MOVED = 1e-6, 1e-3  # a predictor's information; a row's move, against the largest


def turned(problem: Problem, pilot: Solution, summit: Summit) -> tuple[Solution, np.ndarray] | None:
    """A start whose basis has each flat direction as a column that is held, and their mask.

    A flat may mix coefficients, as when one level of a factor keeps its excess zeros.
    """
    h, information, p = summit.h, summit.found.information, len(summit.params)
    family = h.model.family
    if not family.joint or family.categorical or h.integrates or not np.isfinite(information).all():
        return None
    rotation, held, columns = np.eye(p), np.zeros(p, bool), columns_of(h.model, h.rows.first)
    used = h.rows.first.complete().weights > 0
    for own in columns[1:]:
        at = np.arange(p)[own.slots][free := h.free[own.slots]]
        X, sizes = own.values[free].T[used] / h.reach[at], h.reach[at]
        values, vectors = np.linalg.eigh(information[np.ix_(at, at)] / np.outer(sizes, sizes))
        moves = np.linalg.norm(X @ vectors[:, abs(values) < _FLAT], axis=1)
        if moves.any():  # the rows that stay give the directions more exactly
            still = X[moves < _MOVED * moves.max()]
            values, vectors = np.linalg.eigh(still.T @ still)
            rotation[np.ix_(at, at)] = vectors / sizes[:, None]
            held[at] = values <= 1e-12 * values.max()
    if not held.any():
        return None
    pilot = _with_basis(problem, pilot)
    assert pilot.basis
    pairs = zip(pilot.bases, columns, strict=True)
    return pilot._replace(
        params=np.linalg.solve(rotation, summit.params),
        basis=pilot.basis.then(rotation),
        bases=tuple(basis and basis.then(rotation[own.slots, own.slots]) for basis, own in pairs),
        kept=pilot.kept & ~held,
    ), held


def with_limits(problem: Problem, found: Solution, summit: Summit, flat: np.ndarray) -> Solution:
    """With the coefficients that the `flat` columns of its basis take to infinity."""
    if not flat.any():
        return found
    h, found, p = summit.h, _with_basis(problem, found), len(flat)
    assert found.basis
    away = found.basis.matrix * (found.params * flat)
    lost = (abs(away) * h.reach[:, None] > 1e-6).any(axis=1)
    rest = h.free & ~np.pad(flat, (0, len(h.free) - p))
    found = found._replace(
        covariance=found.covariance * np.outer(~flat, ~flat)
        if h.integrates
        else masked_inverse(summit.found.information, rest)[:p, :p],
        kept=found.kept & ~flat,
        diverging=found.diverging | lost,
        signs=np.where(lost & ~found.diverging, np.sign(away.sum(axis=1)), found.signs),
        null=np.where(flat, found.basis.matrix, found.null),
        direction=found.direction + away.sum(axis=1),
    )
    return found._replace(faces=faces_of(problem.map(Block.complete), found))


def _with_basis(problem: Problem, found: Solution) -> Solution:
    """The identity, if it has none."""
    if found.basis is not None:
        return found
    p = len(found.params)
    none, zero = np.zeros(p, bool), np.zeros(p)
    bases = tuple(own and Basis.of(np.eye(own.width)) for own in problem.rows.first.designs)
    found = found._replace(basis=Basis.of(np.eye(p)), bases=bases, kept=~none, aliased=none)
    return found._replace(diverging=none, signs=zero, null=np.diag(zero), direction=zero)
