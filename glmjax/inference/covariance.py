"""The covariance of the coefficients, and the distribution that tests built on it follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmjax.core.linalg import inverse, standard_errors
from glmjax.host.estimate import Estimate

INFORMATION = ("expected", "observed", "joint")


@dataclass(frozen=True, eq=False)
class Covariance:
    """A way of measuring an estimate's uncertainty.

    `information` is `"expected"` or `"observed"`, both with theta held fixed, or `"joint"`, the
    observed information of the coefficients and theta together.
    """

    estimate: Estimate
    information: str = "expected"

    @cached_property
    def bread(self) -> np.ndarray:
        """The inverse information on the estimate's basis, at unit dispersion."""
        estimate = self.estimate
        if self.information == "expected" or estimate.model.canonical:
            return estimate.expected_inverse
        if self.information == "joint" and len(estimate.extra) and np.isfinite(estimate.theta or 0):
            return self._joint[: estimate.width, : estimate.width]
        return estimate.observed_inverse

    @cached_property
    def _joint(self) -> np.ndarray:
        estimate = self.estimate
        unused = np.pad(~estimate.kept, (0, len(estimate.extra)))
        used = np.outer(~unused, ~unused)
        return used * inverse(used * estimate.observed_information + np.diag(unused))

    @cached_property
    def on_basis(self) -> np.ndarray:
        """The covariance on the estimate's basis. It is NaN if a mean sits on a limit."""
        on_limit = self.estimate.solution.boundary is not None and self.estimate.boundary.any()
        return self.bread * (np.nan if on_limit else self.estimate.dispersion)

    @property
    def df(self) -> float:
        """Degrees of freedom of the t distribution of a Wald statistic; infinite for the normal."""
        estimate = self.estimate
        return estimate.df_dispersion if estimate.model.family.estimates_dispersion else np.inf

    @cached_property
    def se(self) -> np.ndarray:
        estimate = self.estimate
        if estimate.solution.basis is None:
            return np.sqrt(self.on_basis.diagonal())
        errors = standard_errors(estimate.to_coef, self.on_basis)
        return np.where(estimate.aliased | estimate.diverging, np.nan, errors)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The covariance of the coefficients, NaN for those that have no finite estimate."""
        to_coef, known = self.estimate.to_coef, ~np.isnan(self.se)
        with np.errstate(over="ignore"):
            return np.where(np.outer(known, known), to_coef @ self.on_basis @ to_coef.T, np.nan)

    @property
    def theta_se(self) -> float | None:
        """The standard error of an estimated theta. Unless `"joint"`, it holds the means fixed."""
        estimate = self.estimate
        if not len(estimate.extra):
            return None
        if np.isinf(estimate.theta or 0):
            return np.nan
        variance = (self._joint if self.information == "joint" else estimate.solution.covariance)[
            -1, -1
        ]
        u = estimate.extra[0]  # theta = sinh(u) ** -2
        return float(np.sqrt(variance) * abs(2 * np.cosh(u) / np.sinh(u) ** 3))
