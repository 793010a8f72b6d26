"""The methods of a result that give average effects and bootstrap replicates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.inference import effects, wald
from glmjax.inference.variables import Variable
from glmjax.results.base import Base

if TYPE_CHECKING:
    from glmjax.results.bootstrap import Bootstrap


class Effects(Base):
    def slope(
        self,
        variable: str,
        *,
        by: Any = None,
        level: float = 0.95,
        method: str = "delta",
        **resampling: Any,
    ) -> pd.DataFrame:
        """The average marginal effect: the mean's derivative in a column of the data.

        It passes through transforms and interactions, and is averaged over the individuals in the
        fit. The columns are `estimate`, `se`, `lower`, `upper` and `p_value`.

        Args:
            variable: The data's column, without any transform.
            by: A column, or a list of their names, for one average in each group.
            level: Of the interval.
            method: `"delta"`, or `"bootstrap"` for percentile intervals.
            resampling: For the bootstrap, its `n`, `seed`, `kind`, `cluster` and `strata`.
        """
        codes, index = self._groups(by, variable)
        effect = self._slope(variable, codes)
        return pd.DataFrame(
            self._infer(effect, level, method, resampling), self._effect_index(index)
        )

    def contrast(
        self,
        variable: str,
        reference: Any,
        value: Any,
        scale: str = "difference",
        *,
        by: Any = None,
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
        settings = (reference, value)
        effect = self._contrast(variable, codes, settings, scale)
        (first, _), (second, _) = effect.standardized
        table = pd.DataFrame(
            self._infer(effect, level, method, resampling), self._effect_index(index)
        )
        return table.assign(mean_reference=first, mean_value=second)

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

    def _slope(self, variable: str, groups: np.ndarray | None) -> effects.Effect:
        return effects.Slope(Variable(self._estimate, variable), groups)

    def _contrast(self, variable: str, groups: np.ndarray | None, *how: Any) -> effects.Contrast:
        return effects.Contrast(Variable(self._estimate, variable), groups, *how)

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
        if choose("method", method, ("delta", "bootstrap")) == "bootstrap":
            return effects.by_bootstrap(effect, self.bootstrap(**resampling)._resamples, level)
        if resampling:
            raise InputError(
                f'The delta method takes no `{min(resampling)}`; method="bootstrap" may.'
            )
        return effects.by_delta(effect, self._covariance, level)
