"""The methods of a result that give average effects and bootstrap replicates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.inference import effects, wald
from glmjax.inference.population import Population, exposure_for
from glmjax.results.base import Base

if TYPE_CHECKING:
    from glmjax.results.bootstrap import Bootstrap

_RESAMPLING = ("n", "seed", "kind", "cluster", "strata")


class Effects(Base):
    _effects: ClassVar[Any] = effects  # the module whose `Slope` and `Contrast` suit the family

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
        exposure or an offset, the table's `columns.name` gives the unit.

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
        codes, index = self._groups(by, variable)
        population, unit = self._population(variable, codes, weights, per)
        table = self._infer(self._effects.Slope(population, variable), level, method, resampling)
        return pd.DataFrame(table, self._effect_index(index)).rename_axis(columns=unit)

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
        codes, index = self._groups(by, f"{variable}: {value} vs {reference}")
        if scale == "odds_ratio" and (per := per or "row") == "exposure":
            raise InputError('A rate has no odds. Use scale="ratio", or leave out `per`.')
        population, unit = self._population(variable, codes, weights, per)
        effect = self._effects.Contrast(population, variable, (reference, value), scale)
        (first, _), (second, _) = effect.standardized
        table = self._infer(effect, level, method, resampling)
        table |= {"mean_reference": first, "mean_value": second}
        return pd.DataFrame(table, self._effect_index(index)).rename_axis(columns=unit)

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

        estimate = self._estimate
        clusters = self._given.clusters(estimate.data, cluster) or self._covariance.clusters
        codes = self._groups(strata, "strata", "strata")[0]
        return bootstrap(estimate, clusters, n, seed, kind, codes, statistic)

    def _population(
        self, variable: str, groups: np.ndarray | None, weights: Any, per: str | None
    ) -> tuple[Population, str | None]:
        """Whom an effect of `variable` is averaged over, and the unit that it is in."""
        estimate, data = self._estimate, self._estimate.data
        groups = np.zeros(len(data.y), int) if groups is None else groups
        per = None if per is None else choose("per", per, ("row", "exposure"))
        exposure, unit = exposure_for(estimate, variable, per)
        if weights is None:
            return Population(estimate, groups, exposure), unit
        column = self._given.column(data, weights, "weights")
        given = pd.to_numeric(column, errors="coerce").to_numpy(float)
        if not (((given >= 0) & (given < np.inf)).all() and np.bincount(groups, given).all()):
            raise InputError(
                "`weights` must be finite numbers that are not negative, nor all zero in a group."
            )
        fitted = 1 if data.weights is None else data.weights
        return Population(estimate, groups, exposure, given / fitted), unit

    def _effect_index(self, groups: Any) -> Any:
        return groups

    def _groups(self, by: Any, label: str, option: str = "by") -> tuple[np.ndarray | None, Any]:
        """Each row's group as a code, and the groups' labels. Without groups, just `label`."""
        if by is None:
            return None, [label]
        names = isinstance(by, list | tuple) and 0 < len(by) < self._estimate.data.n_input
        several = names and all(isinstance(name, str) for name in by)
        parts = [
            self._given.column(self._estimate.data, c, option) for c in (by if several else [by])
        ]
        grouped = parts[0].groupby(parts, observed=True)
        return grouped.ngroup().to_numpy(), grouped.size().index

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
