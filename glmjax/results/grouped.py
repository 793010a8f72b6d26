"""The members of a result that describe what the rows of a group share."""

from typing import Any

import pandas as pd

from glmjax.grouped.absorbed import Effects
from glmjax.grouped.gee import Correlation
from glmjax.grouped.integrated import Integrated
from glmjax.results import random, smooths
from glmjax.results.base import Base
from glmjax.results.random import RandomEffects
from glmjax.results.summary import Table


class Grouped(Base):
    """Each is absent from a fit that has no such groups."""

    def _shared(self, kind: Any, member: str, argument: str) -> Any:
        if not isinstance(shared := self._estimate.shared, kind):
            raise AttributeError(f"Only a fit with {argument} has `{member}`.")
        return shared

    @property
    def random(self) -> dict[str, RandomEffects]:
        """For each grouping of a random term, such as `"a"` and `"a:b"` for `(1 | a/b)`."""
        shared = self._shared(Integrated, "random", "random effects")
        return {own.name: RandomEffects(shared, own.name) for own in shared.terms}

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations and correlations, and the residual's spread, with
        profile-likelihood intervals: `estimate`, `lower` and `upper`."""
        shared = self._shared(Integrated, "variance_components", "random effects")
        return random.tabulate(self._estimate, shared, level)

    @property
    def icc(self) -> pd.Series:
        """Each grouping's share of the variance that the coefficients leave, on the link's scale.

        With one random intercept, it is the correlation of two rows in a group. With several, add
        the shares of the groupings that two rows have in common.
        """
        shared = self._shared(Integrated, "icc", "random effects")
        variances = pd.Series(shared.sizes[0], [own.name for own in shared.terms], name="icc")
        total = variances.sum() + shared.residual_variance
        return (variances / total).groupby(level=0, sort=False).sum()

    def _further_tables(self) -> list[Table]:
        shared = self._estimate.shared
        tables = [smooths.summarize(self._covariance)] if shared.smoothing else []
        if isinstance(shared, Integrated):
            tables.append(random.summarize(self._estimate, shared))
        return tables

    @property
    def absorbed(self) -> dict[str, pd.Series]:
        """For each factor of `absorb`, its levels' effects on the linear predictor.

        The first factor holds the constant, and the first level of each later one is zero. Levels
        that were set aside are left out.
        """
        return self._shared(Effects, "absorbed", "`absorb=`").tables(self._estimate.finite_coef)

    @property
    def correlation(self) -> Any:
        """A GEE's working correlation: a number, which for `"ar1"` is that at one unit of `time`,
        or for `"unstructured"` a DataFrame by time."""
        own = self._shared(Correlation, "correlation", "`correlation=`").estimate
        return own.copy() if isinstance(own, pd.DataFrame) else own

    @property
    def qic(self) -> float:
        """Pan's criterion for a GEE, in the deviance's units. Smaller is better."""
        return self._shared(Correlation, "qic", "`correlation=`").statistics(self.deviance)["QIC"]
