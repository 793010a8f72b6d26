"""The fit without the effects and the penalised columns: a start, and the diagnosis.

What is aliased or separated without them is so with them, and their priors keep them finite.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.block import Block
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.fitting.fit import Route, fit


def pilot_of(problem: Problem, start: np.ndarray | None, plain: Sequence[Any]) -> Solution:
    """`plain` masks the unpenalised columns of each formula's design. It is empty if all are."""
    if not plain:
        return _ordinary(problem, start)

    def narrowed(block: Block) -> Block:
        pairs = zip(block.designs, plain, strict=True)
        return block.with_designs(own and own.dense(np.flatnonzero(mask)) for own, mask in pairs)

    family = problem.model.family
    used = np.concatenate(family.runs(plain, [True]))
    own = used[: len(used) - family.nuisance]
    found = _ordinary(problem.map(narrowed), None if start is None else start[own])
    found = found._replace(params=_among(found.params, used), covariance=np.eye(len(used)))
    if found.basis is None:
        return found
    names = "aliased", "diverging", "signs", "null", "direction"
    by_term: Any = {name: _among(getattr(found, name), own) for name in names}
    bases = zip(found.bases, plain, strict=False)
    return found._replace(
        **by_term,
        kept=~_among(~found.kept, own),
        basis=_widened(found.basis, own),
        bases=tuple(basis and _widened(basis, mask) for basis, mask in bases),
    )


def _ordinary(problem: Problem, start: np.ndarray | None) -> Solution:
    """If some of the rows have a plain maximum then so do all, and it will do for a start."""
    model, block = problem.model, problem.rows.first
    some = None if model.bounded or model.family.joint else problem.rows.sample(block.design.width)
    if some is not None:
        found = fit(problem._replace(rows=some), start, route=Route.QUICK)
        if not found.failure:
            return found
    return fit(problem, start)


def _among(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """With zeros outside the mask, on every axis."""
    whole = np.zeros((len(mask),) * values.ndim, values.dtype)
    whole[np.ix_(*[mask] * values.ndim)] = values
    return whole


def _widened(basis: Basis, mask: np.ndarray) -> Basis:
    constant, centre, rotation = (_among(part, mask) for part in basis)
    return Basis(constant, centre, rotation + np.diag(~mask))
