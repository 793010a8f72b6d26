"""What follows from the maximum of a marginal likelihood, as it is asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.maximum import Maximum, derivative, information_at
from glmjax.marginal.modes import Border, Local, at_mode, curvature_of, over_rows
from glmjax.marginal.rows import gram
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.linalg import cholesky, masked_inverse

_FLAT = 1e6  # a predictor's variance


@dataclass(frozen=True, eq=False)
class Summit:
    h: Hierarchy
    found: Maximum
    points: Array

    @property
    def converged(self) -> bool:
        return bool(self.found.converged)

    @property
    def steps(self) -> int:
        return int(self.found.climb.steps)

    @property
    def loglik(self) -> Array:
        return self.found.climb.value

    @cached_property
    def x(self) -> np.ndarray:
        return self.h.snapped(self.found.climb.x)

    @property
    def params(self) -> np.ndarray:
        return self.h.coefficients(self.x)

    @property
    def dispersion(self) -> Array:
        return self.h.dispersion(self.x)

    @cached_property
    @np.errstate(all="ignore")
    def _mode(self) -> Local:
        local = self.found.local
        return local if self.h.linear else at_mode(self.h, local.x, local.u, self.h.tolerance)

    @cached_property
    @np.errstate(all="ignore")
    def inverse(self) -> np.ndarray:
        """Of the free parameters' observed information."""
        h, information = self.h, self.found.information
        if information is None:
            information = information_at(h, self._mode)[1]
        return masked_inverse(information, h.free)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the coefficients, at unit dispersion."""
        h = self.h
        if h.linear or h.integrates:
            return least_squares(h, self.found.local)
        return self.inverse[: h.width, : h.width] / self.dispersion

    @cached_property
    @np.errstate(all="ignore")
    def satterthwaite(self) -> np.ndarray:
        """The covariance of a linear model's coefficients, and then its error: a sum of further
        matrices, each of which is multiplied by a standard normal number."""
        h, own = self.h, slice(self.h.width, None)
        held = h.replace(free=h.free & (np.arange(len(h.free)) >= h.width))
        slopes = derivative(held, self._mode, lambda at: least_squares(h, at) * h.dispersion(at.x))
        xp = namespace(self.x)
        errors = xp.tensordot(cholesky(self.inverse[own, own]).T, slopes[1][own], 1)
        return xp.concatenate([self.covariance[None] * self.dispersion, errors])

    @property
    def flat(self) -> Array:
        """The parameters of several predictors that the data say nothing of."""
        return self.flat_in(self.covariance)

    def flat_in(self, covariance: Array) -> Array:
        return (covariance.diagonal() * self.h.reach**2 > _FLAT) & self.h.model.family.joint


def border_of(h: Hierarchy, local: Local) -> Border:
    """As if the coefficients were integrated out, even where they are not."""
    border = local.curvature.border
    if border is None:
        h = h.replace(inner=h.free[: h.width])
        information = over_rows(h, local.x, local.terms, lambda X, t: gram(X, t.curvature, h.width))
        border = curvature_of(h, local.x, local.terms, information).border
    assert border
    return border


def least_squares(h: Hierarchy, local: Local) -> np.ndarray:
    """The covariance of the coefficients with the variances held, at unit dispersion."""
    scales = h.scales(local.x)[0]
    return scales[:, None] * border_of(h, local).inverse * scales
