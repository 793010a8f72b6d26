"""The methods of a result that check the model against its data."""

from typing import Any

import pandas as pd

from glmjax.inference import adequacy, parallel_lines, residuals
from glmjax.inference.significance import Outcome
from glmjax.results.base import Base
from glmjax.results.verdict import Verdict


class Diagnostics(Base):
    def residuals(self, kind: str | None = None, seed: int | None = None) -> Any:
        """One for each row used, by R's definitions. With classes, some have a column for each.

        `kind` is `"response"`, `"working"`, `"pearson"`, `"deviance"` (the default with one
        predictor), `"standardized"` (deviance), `"standardized_pearson"` or `"quantile"` (the
        default with several). Quantile residuals are standard normal if the model is right; for
        counts they are randomised, from `seed`, which is 0 by default. With random effects they
        are against the distribution over new groups, and the other kinds are given each group's.
        """
        estimate = self._estimate
        if kind is None:
            kind = "quantile" if self.family.joint else "deviance"
        values, index = residuals.residuals(estimate, kind, seed), estimate.vectors.data.index
        if values.ndim == 1:
            return pd.Series(values, index, name=kind, copy=False)
        return pd.DataFrame(values, index, list(estimate.encoder.classes[-values.shape[1] :]))

    def influence(self) -> pd.DataFrame:
        """For each row used: `leverage`, `cooks_distance` and `standardized_pearson`."""
        return pd.DataFrame(
            residuals.influence(self._estimate), self._estimate.vectors.data.index, copy=False
        )

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return residuals.pearson_chi2(self._estimate)

    def vif(self) -> pd.DataFrame:
        """Variance inflation by term: `df`, `vif` and `se_factor`.

        For a term with several columns `vif` is the generalised factor, which grows with `df`.
        `se_factor`, its root of order `2 df`, is comparable between terms.
        """
        rows = adequacy.variance_inflation(self._estimate)
        table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="term"), ["df", "vif"])
        return table.assign(se_factor=table["vif"] ** (0.5 / table["df"]))

    def overdispersion(self) -> Verdict:
        """Test whether counts vary more than the family allows. It estimates the `dispersion`."""
        outcome, dispersion = adequacy.overdispersion(self._estimate)
        estimate = pd.Series({"dispersion": dispersion})
        return Verdict("Overdispersion test", *outcome, estimate=estimate)

    def proportional_odds(self) -> pd.DataFrame:
        """The score test that an ordinal fit's coefficients are the same at every threshold.

        Its rows are all terms together, and then each alone: `df`, `statistic` and `p_value`. With
        another link it tests parallel lines. It follows robust, clustered and survey errors.
        """
        clusters = self._clusters(None) if self._covariance.clusters else ()
        rows = parallel_lines.tests(self._covariance, clusters)
        table = pd.DataFrame([own[:3] for own in rows.values()], list(rows), Outcome._fields[:3])
        return table.rename_axis(index="term", columns="Score test of proportional odds")

    def pseudo_r2(self) -> pd.Series:
        """The share of `deviance` explained, and `mcfadden`, `cox_snell` and `nagelkerke`.

        With random effects, the `marginal` and the `conditional` share of the variance on the
        link's scale: that of the coefficients, and that of the effects too.
        """
        return pd.Series(adequacy.pseudo_r2(self._estimate), name="pseudo_r2")
