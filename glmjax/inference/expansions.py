"""Quantities to first order in a fit's coefficients, and what one fit or several say of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmjax.estimation.estimate import Estimate
from glmjax.inference import rubin, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.duals import Dual
from glmjax.inference.words import listing


class Expansion(NamedTuple):
    estimate: Estimate
    values: np.ndarray
    gradients: np.ndarray  # in the coefficients, a row for each value
    sizes: np.ndarray  # of what each gradient was made from, which set its rounding
    pulls: np.ndarray  # the derivatives in any effects that were fitted with the coefficients

    @classmethod
    def of(cls, estimate: Estimate, values: np.ndarray, gradients: np.ndarray) -> "Expansion":
        """The `gradients` are followed by any `pulls`."""
        whole, (gradients, pulls) = estimate.kept.all(), np.hsplit(gradients, [estimate.width])
        sizes = 0 * values if whole else abs(gradients / estimate.column_sizes).max(axis=1)
        followed = estimate.shared.follows(pulls) if pulls.size else 0
        return cls(estimate, values, gradients + followed, sizes, pulls)

    def take(self, places: Any) -> "Expansion":
        return Expansion(self.estimate, *(own[places] for own in self[1:]))

    @np.errstate(all="ignore")
    def through(self, f: Callable[[Any], Any]) -> "Expansion":
        """A NumPy function of each value."""
        both = f(Dual.seed(self.values))
        gradients, pulls = (own * both.tangent[:, None] for own in (self.gradients, self.pulls))
        sizes = self.sizes * abs(both.tangent)
        return Expansion(self.estimate, both.value, gradients, sizes, pulls)

    def differences(self, first: np.ndarray, second: np.ndarray) -> "Expansion":
        a, b = self.take(first), self.take(second)
        gaps = a.values - b.values, a.gradients - b.gradients
        return Expansion(self.estimate, *gaps, a.sizes + b.sizes, a.pulls - b.pulls)

    @property
    def drift(self) -> np.ndarray:
        """By value and coefficient: whether a change that leaves the fit as it is, led by that
        coefficient, would move the value."""
        estimate, free = self.estimate, ~self.estimate.kept
        moved = np.zeros(self.gradients.shape, bool)
        if free.any():
            null = estimate.solution.null[:, free]
            largest = np.outer(self.sizes, estimate.column_sizes @ abs(null))
            noise = np.where(estimate.aliased[free], 1e-7, 1e-6) * largest
            moved[:, free] = abs(self.gradients @ null) > noise
        return moved | self._open[:, None]

    @property
    def _open(self) -> np.ndarray:
        if not self.pulls.size:
            return np.zeros(len(self.values), bool)
        return self.estimate.shared.leaves_open(self.pulls)

    @property
    def obstacle(self) -> str | None:
        """Completes "The data do not determine it, ..."."""
        if not (lost := self.drift.any(axis=0)).any():
            return None
        if self._open.any():
            name = self.estimate.shared.effects_name
            return f"because they depend on {name}. Differences between them do not."
        cause = "aliasing" if self.estimate.aliased[lost].all() else "separation"
        names = listing(np.array(self.estimate.encoder.terms)[lost].tolist())
        remedy = "Drop or merge the terms that have no finite estimate."
        return f"because of the {cause} of {names}. {remedy}"

    @property
    def on_basis(self) -> np.ndarray:
        rebased = self.estimate.solution.basis is not None
        return self.gradients @ self.estimate.to_coef if rebased else self.gradients

    @property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray | None]:
        """As a `Covariance` takes them."""
        return self.on_basis, self.pulls if self.pulls.size else None


class Evidence(NamedTuple):
    """The covariance of one fit, or those of the fits to several imputations."""

    covariances: Sequence[Covariance]
    most_df: float = np.inf  # of complete data, where a fit's own tests are normal

    @property
    def has_errors(self) -> bool:
        return self.covariances[0].estimate.penalty is None

    @np.errstate(all="ignore")
    def on(self, expansions: Sequence[Expansion]) -> rubin.Estimates:
        """From an expansion for each fit. A value that any leaves open is NaN."""
        if not self.has_errors:
            return rubin.Estimates(expansions[0].values, np.nan, np.inf)
        found = []
        for covariance, own in zip(self.covariances, expansions, strict=True):
            known = ~own.drift.any(axis=1)
            values, errors, df = np.full((3, len(known)), np.nan)
            if known.any():
                rows, pulls = own.take(known).derivatives
                values[known], errors[known] = own.values[known], covariance.errors(rows, pulls)
                df[known] = covariance.df_of(rows)
            found.append(rubin.Estimates(values, errors, df))
        return found[0] if len(found) == 1 else rubin.pool(found, self.most_df)

    def within(self, expansions: Sequence[Expansion], some: Any = slice(None)) -> np.ndarray:
        """The covariance of some of the values, in each fit."""
        pairs = zip(self.covariances, expansions, strict=True)
        return np.array([errors.among(*own.take(some).derivatives) for errors, own in pairs])

    def matrix(self, expansions: Sequence[Expansion], some: np.ndarray) -> np.ndarray:
        """Their covariance in all."""
        values = [own.values[some] for own in expansions]
        return np.add(*rubin.variances(values, self.within(expansions, some)))

    @np.errstate(all="ignore")
    def table(
        self, found: rubin.Estimates, level: float, as_ratios: bool, adjusted: Any = None
    ) -> dict[str, np.ndarray]:
        """With tests against zero, unless `adjusted` holds the intervals' reach and the p-values.
        A ratio's values are its logarithm, on which scale its interval and its test are made."""
        table = wald.table(found.values, found.se, level, found.df)
        if adjusted is not None:
            reach, table["p_value"] = adjusted
            table |= {"lower": found.values - reach, "upper": found.values + reach}
        if as_ratios:
            table |= {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
            table["se"] = table["se"] * table["estimate"]
        return table if self.has_errors else {"estimate": table["estimate"]}
