"""The methods of a result that check the model against its data."""

import pandas as pd

from glmjax.inference import residuals
from glmjax.results.base import Base


class Diagnostics(Base):
    def residuals(self, kind: str = "deviance", seed: int = 0) -> pd.Series:
        """One for each row used, by R's definitions.

        `kind` is `"response"`, `"working"`, `"pearson"`, `"deviance"`, `"standardized"` (deviance),
        `"standardized_pearson"` or `"quantile"`. Quantile residuals are standard normal if the
        model is right; for counts they are randomised, from `seed`.
        """
        values = residuals.residuals(self._estimate, kind, seed)
        return pd.Series(values, self._estimate.data.index, name=kind, copy=False)

    def influence(self) -> pd.DataFrame:
        """For each row used: `leverage`, `cooks_distance` and `standardized_pearson`."""
        columns = residuals.influence(self._estimate)
        return pd.DataFrame(columns, self._estimate.data.index, copy=False)

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return residuals.pearson_chi2(self._estimate)
