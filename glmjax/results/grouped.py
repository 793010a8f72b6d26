"""The members of a result that describe what the rows of a group share."""

from typing import Any

import pandas as pd

from glmjax.grouped.absorbed import Effects
from glmjax.grouped.gee import Correlation
from glmjax.results.base import Base


class Grouped(Base):
    """Each is absent from a fit that has no such groups."""

    def _shared(self, kind: Any, member: str, argument: str) -> Any:
        if not isinstance(shared := self._estimate.shared, kind):
            raise AttributeError(f"Only a fit with {argument} has `{member}`.")
        return shared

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
