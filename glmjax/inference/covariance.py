"""The covariance of the coefficients, and the distribution that tests built on it follow."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmjax.catalogue import choose
from glmjax.core.linalg import inverse, standard_errors
from glmjax.errors import FitWarning, InputError
from glmjax.host.estimate import Estimate
from glmjax.inference import sandwich
from glmjax.inference.words import listing

INFORMATION = ("expected", "observed", "joint")
KINDS = ("model", "HC0", "HC1", "HC2", "HC3")


def choose_kind(cov: str | None, clustered: bool, information: str) -> str:
    """The kind of covariance that the options ask for."""
    kind = choose("cov", ("HC0" if clustered else "model") if cov is None else cov, KINDS)
    if clustered and kind not in ("HC0", "HC1"):
        raise InputError(f'With `cluster`, cov is "HC0" (the default) or "HC1", not {kind!r}.')
    if kind != "model" and information == "joint":
        raise InputError('Robust errors hold theta fixed. Use information="observed" with them.')
    return kind


@dataclass(frozen=True, eq=False)
class Covariance:
    """A way of measuring an estimate's uncertainty.

    `information` is `"expected"` or `"observed"`, both with theta held fixed, or `"joint"`, the
    observed information of the coefficients and theta together. `kind` is one of `KINDS`, and
    `clusters` holds up to two arrays of codes from zero.
    """

    estimate: Estimate
    information: str = "expected"
    kind: str = "model"
    clusters: tuple[np.ndarray, ...] = ()
    cells: np.ndarray | None = None  # for a fit in batches, the scores that the codes belong to

    @property
    def robust(self) -> bool:
        return self.kind != "model"

    @cached_property
    def n_clusters(self) -> tuple[int, ...]:
        return tuple(int(codes.max()) + 1 for codes in self.clusters)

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
    def _meat(self) -> tuple[np.ndarray, float]:
        return sandwich.meat(self.estimate, self.kind, self.clusters, self.cells)

    @cached_property
    def on_basis(self) -> np.ndarray:
        """The covariance on the estimate's basis. It is NaN if a mean sits on a limit."""
        if self.robust:
            return self.bread @ self._meat[0] @ self.bread
        return self.bread * (np.nan if self.estimate.on_boundary.size else self.estimate.dispersion)

    @property
    def df(self) -> float:
        """Degrees of freedom of the t distribution of a Wald statistic; infinite for the normal."""
        if self.n_clusters:
            return min(self.n_clusters) - 1
        estimate = self.estimate
        return estimate.df_dispersion if estimate.model.family.estimates_dispersion else np.inf

    @cached_property
    def negligible(self) -> float:
        """The multiple of the bread that is the `floor`."""
        return float(1e-12 * self._meat[1]) if self.robust else 0.0

    @property
    def floor(self) -> np.ndarray:
        """A covariance so small that a robust variance below it is the rounding error of zero."""
        return self.bread * self.negligible

    @np.errstate(invalid="ignore")
    def _errors(self, gradients: np.ndarray) -> np.ndarray:
        errors = standard_errors(gradients, self.on_basis)
        if self.robust:
            errors[errors <= standard_errors(gradients, self.floor)] = np.nan
        return errors

    def errors(self, gradients: np.ndarray) -> np.ndarray:
        """Delta-method standard errors, for rows of derivatives in the basis's parameters."""
        moved = gradients[:, self.estimate.kept].any(axis=1)
        errors = np.where(moved, self._errors(gradients), 0)
        if np.isnan(errors).any():
            self.warn_of_missing_errors()
        return errors

    def warn_of_missing_errors(self) -> None:
        if self.estimate.on_boundary.size:
            reason = "they do not exist when a fitted mean is on its limit. Use the bootstrap."
        elif self.robust:
            reason = f"the variance is {self.fault}"
        else:
            reason = "the fit leaves no degrees of freedom for the dispersion."
        warnings.warn(f"Some standard errors are NaN: {reason}", FitWarning, stacklevel=2)

    @property
    def fault(self) -> str:
        """What can be wrong with a robust variance."""
        if len(self.n_clusters) == 2:
            return (
                "negative or zero, as a two-way clustered variance can be. Cluster one way, on "
                "the grouping with fewer clusters."
            )
        unit = "cluster" if self.n_clusters else "row"
        return f"zero, because the model fits each {unit} that bears on it exactly."

    @property
    def finding(self) -> str | None:
        """A sentence on the coefficients whose robust variance is not positive, if any is not."""
        estimate = self.estimate
        if not self.robust or not (lost := np.isnan(self.se) & np.isfinite(estimate.coef)).any():
            return None
        terms = listing([estimate.data.encoder.terms[j] for j in np.flatnonzero(lost)])
        return f"No standard error for {terms}: the variance is {self.fault}"

    @cached_property
    def se(self) -> np.ndarray:
        estimate = self.estimate
        if estimate.solution.basis is None and not self.robust:
            return np.sqrt(self.on_basis.diagonal())
        errors = self._errors(estimate.to_coef)
        return np.where(estimate.aliased | estimate.diverging, np.nan, errors)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The covariance of the coefficients, NaN for those that have no finite estimate."""
        basis, known = self.estimate.solution.basis, ~np.isnan(self.se)
        with np.errstate(over="ignore"):
            matrix = (
                self.on_basis if basis is None else basis.matrix @ self.on_basis @ basis.matrix.T
            )
        return np.where(np.outer(known, known), matrix, np.nan)

    @cached_property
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
