"""A fit with random effects, as one of the population: with its effects at zero, or averaged over.

Each is an ordinary estimate with a covariance, so every function of a fit applies to it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.dependence import Shared
from glmjax.core.solution import Solution
from glmjax.data import Dataset
from glmjax.data.joint import JointEncoder
from glmjax.data.split import side_by_side
from glmjax.estimation.estimate import Estimate
from glmjax.families.averaged import Averaged
from glmjax.grouped.integrated import Integrated
from glmjax.inference.covariance import Covariance
from glmjax.inference.refits import far_along


@dataclass(frozen=True, eq=False)
class _Unshifted(Shared):
    whole: Integrated

    @cached_property
    def df(self) -> float | None:  # type: ignore[override]
        return self.whole.df

    @cached_property
    def has_own_df(self) -> bool:  # type: ignore[override]
        return self.whole.has_own_df

    def df_of(self, gradients: np.ndarray) -> np.ndarray:
        return self.whole.df_of(gradients)


def at_zero(covariance: Covariance) -> Covariance:
    """With every random effect at zero. Any other fit is left as it is."""
    estimate = covariance.estimate
    if not isinstance(shared := estimate.shared, Integrated):
        return covariance
    zero = replace(estimate, solution=estimate.solution._replace(shared=_Unshifted(shared)))
    return replace(covariance, estimate=_with_facts(zero, estimate))


def averaged(covariance: Covariance) -> Covariance:
    """With its outcomes averaged over the random effects."""
    estimate, shared = covariance.estimate, covariance.estimate.shared
    if not isinstance(shared, Integrated) or estimate.model.link.name == "identity":
        return at_zero(covariance)
    sides = [own.side for own in shared.terms for _ in own.side.terms]
    names = [f"effect {k + 1}" for k in range(len(sides))]
    own, model = estimate.encoder, estimate.fixed_model
    further = getattr(own, "further", {}) | dict(zip(names, sides, strict=True))
    shape = (own.classes, own.ordered) if model.family.categorical else ()
    encoder = JointEncoder.of(getattr(own, "main", own), further, *shape)
    if shared.fitted:
        columns = [rows.Z for rows in shared.read(None) for _ in rows.Z.T]
        data = replace(estimate.data, X=side_by_side([estimate.data.X, *columns]), encoder=encoder)
    else:
        data = _relabelled(estimate.data, encoder)
    family = Averaged.of(model.family, names, shared.sizes[1].sum() ** 0.5)
    whole = Estimate(model.replace(family=family), data, _solution(covariance, encoder))
    return Covariance(_with_facts(whole, estimate))


def parameters(estimate: Estimate, params: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Of the `averaged` fit, from rows of this one's and their factors."""
    shared: Any = estimate.shared
    coefs = params[:, : estimate.width] @ estimate.to_coef.T
    return np.hstack([coefs, np.array([shared.entries(own) for own in factors])])


def _solution(covariance: Covariance, encoder: JointEncoder) -> Solution:
    """On the design's own columns. Robust errors hold the variances."""
    shared: Any = (estimate := covariance.estimate).shared
    spread = shared.joint_covariance
    old, entries, p = estimate.solution, shared.entries(shared.factor), estimate.width
    k, first = len(entries), len(old.params)
    moves = np.zeros((p + k, first + k))
    moves[:p, :p], moves[p:, first:] = estimate.to_coef, np.eye(k)
    coef = far_along(estimate) if shared.fitted else estimate.finite_coef
    if covariance.robust:
        spread = np.pad(covariance.on_basis, (0, len(spread) - p))
    tests = Shared()
    tests.df = covariance.df
    solution = Solution(np.r_[coef, entries], moves @ spread @ moves.T, old.sweeps, shared=tests)
    if old.basis is None:
        return solution
    names = "aliased", "diverging", "signs", "null", "direction"
    padded: Any = {name: np.pad(getattr(old, name), (0, k)) for name in names}
    return solution._replace(
        **padded,
        basis=Basis.of(np.eye(p + k)),
        bases=tuple(at and Basis.of(np.eye(at.stop - at.start)) for at in encoder.columns),
        kept=np.pad(old.kept, (0, k), constant_values=True),
    )


def _relabelled(data: Dataset, encoder: JointEncoder) -> Dataset:
    """Of a saved model, which has no rows to copy."""
    copy = object.__new__(type(data))
    vars(copy).update(vars(data), encoder=encoder)
    return copy


def _with_facts(view: Estimate, estimate: Estimate) -> Estimate:
    """With what a saved model knows of its rows."""
    names = ["census", "separation", "on_boundary", "reach", "df_dispersion"]
    names += ["dispersion"] * (view.family is estimate.family)
    vars(view).update({name: getattr(estimate, name) for name in names})
    return view
