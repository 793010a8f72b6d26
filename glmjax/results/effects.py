"""The methods of a result that give average effects and bootstrap replicates."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.data.options import cluster_codes
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import effects, wald
from glmjax.inference.population import Population, exposure_in, exposures_for
from glmjax.results.predictions import Predictions, by_class
from glmjax.results.table import reading

if TYPE_CHECKING:
    from glmjax.results.bootstrap import Bootstrap

_RESAMPLING = ("n", "seed", "kind", "cluster", "strata")


def _grouped(columns: list[pd.Series]) -> tuple[np.ndarray, pd.Index]:
    """Each row's group as a code, and the groups' labels."""
    grouped = columns[0].groupby(columns, observed=True)
    return grouped.ngroup().to_numpy(), grouped.size().index


class Effects(Predictions):
    def slope(
        self,
        variable: str,
        *,
        by: Any = None,
        weights: Any = None,
        per: str | None = None,
        level: float = 0.95,
        method: str = "delta",
        **resampling: Any,
    ) -> pd.DataFrame:
        """The average marginal effect: the mean's derivative in a column of the data.

        It passes through transforms and interactions, and is averaged over the fitted rows with
        their weights. The columns are `estimate`, `se`, `lower`, `upper` and `p_value`. With an
        exposure or an offset, the table's `columns.name` gives the unit. A penalised fit
        gives only the `estimate`, unless by the bootstrap.

        Args:
            variable: The data's column, without any transform.
            by: A column, or a list of their names, for one average in each group.
            weights: A column or values to average with, in place of the fit's `weights`.
            per: `"exposure"` for a rate, or `"row"` for the mean of a row. The default is a rate
                if the model has an exposure, unless that is the variable.
            level: Of the interval.
            method: `"delta"`, or `"bootstrap"` for percentile intervals.
            resampling: For the bootstrap, its `n`, `seed`, `kind`, `cluster` and `strata`.
        """
        effect, unit = self._effect(variable, variable, by, weights, per)
        return self._table(effect, self._infer(effect, level, method, resampling), unit)

    def contrast(
        self,
        variable: str,
        reference: Any,
        value: Any,
        scale: str = "difference",
        *,
        by: Any = None,
        weights: Any = None,
        per: str | None = None,
        level: float = 0.95,
        method: str = "delta",
        **resampling: Any,
    ) -> pd.DataFrame:
        """The average mean with `variable` at `value` in every row, against that at `reference`.

        `scale` is `"difference"`, `"ratio"` or `"odds_ratio"`. A ratio's interval is made on the
        log scale, and its `se` is that of the ratio itself. The two averages are in the columns
        `mean_reference` and `mean_value`. The rest is as for `slope`.
        """
        if scale == "odds_ratio" and (per := per or "row") == "exposure":
            raise InputError('A rate has no odds. Use scale="ratio", or leave out `per`.')
        effect, unit = self._effect(
            variable, f"{variable}: {value} vs {reference}", by, weights, per
        )
        scale = effects.choose_scale(scale, self._estimate)
        effect = replace(effect, settings=(reference, value), scale=scale)
        table, (_, means, _) = self._infer(effect, level, method, resampling), effect.averages
        return self._table(
            effect, table | {"mean_reference": means[0], "mean_value": means[1]}, unit
        )

    def bootstrap(
        self,
        n: int = 2000,
        seed: int = 0,
        kind: str = "rows",
        cluster: Any = None,
        strata: Any = None,
        statistic: Callable[[Any], Any] | None = None,
    ) -> "Bootstrap":
        """`n` refits to resampled data, with their standard errors and intervals.

        Args:
            n: The number of replicates.
            seed: The same seed gives the same replicates.
            kind: `"rows"`, `"individuals"` (within trials), `"bayesian"` or `"parametric"`.
            cluster: A column whose groups are resampled whole. The default is the fit's own.
            strata: A column whose groups keep their sizes.
            statistic: A JAX function of the coefficients, to report in their place.
        """
        from glmjax.results.bootstrap import bootstrap

        estimate, codes = self._estimate, None
        if strata is not None:
            parts = [self._origin.columns(estimate, own, "strata") for own in self._several(strata)]
            codes = _grouped(parts)[0]
        return bootstrap(estimate, self._clusters(cluster), n, seed, kind, codes, statistic)

    def _clusters(self, cluster: Any) -> tuple[np.ndarray, ...]:
        """Codes by row: of these clusters, or else of the fit's own."""
        estimate = self._estimate
        if estimate.stream is None:
            return self._origin.clusters(estimate.data, cluster) or self._covariance.blocks
        if cluster is not None:
            estimate = self._origin.grouped(estimate, cluster)
        elif not self._covariance.clusters:
            return ()

        def labels(part: Estimate) -> pd.DataFrame:
            assert part.data.groups
            codes, own = part.data.groups
            return own.take(codes).to_frame(index=False)

        return tuple(cluster_codes(own.array, str(k)) for k, own in estimate.map(labels).items())

    def _several(self, by: Any) -> list[Any]:
        """The columns, of which a list of names holds several."""
        rows = self._estimate.census.rows + sum(self._estimate.census.dropped.values())
        names = isinstance(by, list | tuple) and 0 < len(by) < rows
        return list(by) if names and all(isinstance(name, str) for name in by) else [by]

    def _effect(
        self, variable: str, label: str, by: Any, weights: Any, per: str | None
    ) -> tuple[effects.Effect, str | None]:
        """The slope in `variable`, and its unit. Without groups, its one row has the `label`."""
        per = None if per is None else choose("per", per, ("row", "exposure"))
        named, unit = exposures_for(self._estimate, variable, per)
        keys = [] if by is None else self._several(by)

        def population(part: Estimate) -> Population:
            data = part.data
            parts = [self._origin.column(data, own, "by") for own in keys]
            groups = _grouped(parts) if keys else (np.zeros(len(data.y), int), pd.Index([label]))
            everyone = Population(*groups, exposure_in(data, named))
            if weights is None:
                return everyone
            column = self._origin.column(data, weights, "weights")
            given = pd.to_numeric(column, errors="coerce").to_numpy(float)
            if not ((given >= 0) & (given < np.inf)).all():
                raise InputError("`weights` must be finite numbers that are not negative.")
            return everyone._replace(
                reweighting=given / (1 if data.weights is None else data.weights)
            )

        estimate = reading(reading(self._estimate, keys, "by"), [weights], "weights")
        return effects.Effect(estimate, population, variable), unit

    def _table(self, effect: effects.Effect, columns: Any, unit: str | None) -> pd.DataFrame:
        index = by_class(effect.averages[0], self.classes)
        return pd.DataFrame(columns, index).rename_axis(columns=unit)

    def _infer(
        self, effect: effects.Effect, level: float, method: str, resampling: dict[str, Any]
    ) -> dict[str, np.ndarray]:
        wald.tail_area(level)
        for option in resampling:
            choose("option", option, _RESAMPLING)
        if choose("method", method, ("delta", "bootstrap")) == "bootstrap":
            return effects.by_bootstrap(effect, self.bootstrap(**resampling)._resamples, level)
        if resampling:
            raise InputError(
                f'The delta method takes no `{min(resampling)}`. Add method="bootstrap".'
            )
        return effects.by_delta(effect, self._covariance, level)
