"""Variance components: their profile-likelihood intervals, and the tests of nested mixed models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmjax.core.family import Family
from glmjax.core.status import Status
from glmjax.data.random import RandomTerm, slots_of
from glmjax.errors import ConvergenceError
from glmjax.estimation.estimate import Estimate
from glmjax.grouped.integrated import Integrated
from glmjax.inference import wald
from glmjax.marginal.profile import Profile
from glmjax.marginal.rows import peak_at


class Component(NamedTuple):
    group: str
    term: str
    of: Callable[[np.ndarray, Any], Any]  # the factor `F` and the dispersion
    low: float = 0.0
    high: float = np.inf


def components(terms: Sequence[RandomTerm], family: Family | None = None) -> Iterator[Component]:
    """Standard deviations and correlations, and then the residual's if the family has one."""
    for own, slot in zip(terms, slots_of(terms), strict=True):
        named = list(enumerate(own.side.terms, slot.start))
        yield from (Component(own.name, f"sd({a})", partial(_sd, i)) for i, a in named)
        for (i, a), (j, b) in combinations(named, 2) if own.correlated else ():
            yield Component(own.name, f"cor({a}, {b})", partial(_correlation, i, j), -1, 1)
    if family and family.estimates_dispersion:
        name = "sd" if family.name == "gaussian" else "sqrt(dispersion)"
        yield Component("Residual", name, lambda _, dispersion: np.sqrt(dispersion))


def _covariance(i: int, j: int, factor: np.ndarray) -> Any:
    return (factor[..., i, :] * factor[..., j, :]).sum(axis=-1)


def _sd(i: int, factor: np.ndarray, _: Any = None) -> Any:
    return np.sqrt(_covariance(i, i, factor))


def _correlation(i: int, j: int, factor: np.ndarray, _: Any) -> Any:
    return _covariance(i, j, factor) / (_sd(i, factor) * _sd(j, factor))


@np.errstate(all="ignore")
def limits(shared: Integrated, component: Component, level: float) -> tuple[float, float]:
    summit, design, _ = shared.live

    def of(x: np.ndarray) -> Any:
        dispersion = summit.h.dispersion(x)
        return component.of(design.in_terms(summit.h.factor(x)) * dispersion**0.5, dispersion)

    if np.isnan(of(summit.x)):  # the correlation of an effect that does not vary
        return component.low, component.high
    profile, quantile = Profile(summit, of), float(wald.quantile(level, np.inf))
    return profile.limit(component.low, quantile), profile.limit(component.high, quantile)


def _profiles(estimate: Estimate) -> Iterator[tuple[int, Profile]]:
    """Of each finite coefficient."""
    shared: Any = (estimate := unrestricted(estimate)).shared
    for j in np.flatnonzero(np.isfinite(estimate.coef)).tolist():
        row = estimate.to_coef[j]
        yield j, Profile(shared.live[0], lambda x, row=row: row @ x[: len(row)])  # type: ignore[misc]


def coefficient_limits(estimate: Estimate, level: float) -> np.ndarray:
    found, quantile = np.full((2, estimate.width), np.nan), float(wald.quantile(level, np.inf))
    for j, own in _profiles(estimate):
        found[:, j] = own.limit(-np.inf, quantile), own.limit(np.inf, quantile)
    return found


def coefficient_roots(estimate: Estimate) -> np.ndarray:
    """The signed roots of the likelihood-ratio statistics for zero."""
    found = np.full(estimate.width, np.nan)
    for j, own in _profiles(estimate):
        found[j] = own.signed_root(0.0)
    return found


def unrestricted(estimate: Estimate, points: int | None = None) -> Estimate:
    """The fit by maximum likelihood, with so many points of quadrature if those are given."""
    shared = estimate.shared
    if not (
        isinstance(shared, Integrated)
        and (shared.restricted or points not in (None, shared.points))
    ):
        return estimate
    dependence: Any = estimate.data.dependence
    changed = replace(dependence, restricted=False, points=points or dependence.points)
    refit = estimate.refitted(lambda data: replace(data, dependence=changed), None)
    if refit.status >= Status.NOT_CONVERGED:
        raise ConvergenceError('The fit by maximum likelihood did not converge. Use test="wald".')
    return refit


def premises(estimate: Estimate) -> Sequence[Any]:
    """With each grouping known by how it divides the rows, since a unique `b` is `a:b`."""
    if not (isinstance(shared := estimate.shared, Integrated) and shared.fitted):
        return shared.premises
    divisions = {
        ":".join(sorted(own.term.keys)): sha256(pd.factorize(own.codes)[0]).hexdigest()
        for own in shared.read(None)
    }
    return sorted((divisions[name], *rest) for name, *rest in shared.premises)


def likelihood_ratio(small: Estimate, large: Estimate) -> float:
    """Both are integrated in one way. REML's likelihoods compare only on the same columns."""
    own, other = small.shared, large.shared
    assert isinstance(other, Integrated)
    if (
        isinstance(own, Integrated)
        and own.restricted
        and other.restricted
        and _same_columns(small, large)
    ):
        return 2 * (large.loglik - small.loglik)
    small, large = (
        unrestricted(small, other.points if other.points == 1 else None),
        unrestricted(large),
    )
    if isinstance(own, Integrated):
        large = unrestricted(large, 1) if own.points == 1 else large
    return 2 * (large.loglik - (small.loglik if own.marginal else _exact_loglik(small)))


def _same_columns(small: Estimate, large: Estimate) -> bool:
    """In their values too, since REML's likelihood changes with their units."""
    if small.encoder.terms != large.encoder.terms or small.rank != large.rank:
        return False
    first, second = (own.design(raw=True).take(slice(None)) for own in (small, large))
    return np.array_equal(first, second)


def _exact_loglik(estimate: Estimate) -> float:
    """Of a fit without random effects, at the dispersion of highest likelihood."""
    if not estimate.family.estimates_dispersion:
        return estimate.loglik
    deviance = float(estimate.totals.deviance)

    def misfit(log: float) -> float:
        peak = estimate.fold(lambda part: peak_at(part.model, part.block, np.float64(log))[0])
        return deviance / (2 * np.exp(log)) - peak

    guess = np.log(deviance / estimate.nobs)
    return -scipy.optimize.minimize_scalar(misfit, (guess - 0.1, guess)).fun
