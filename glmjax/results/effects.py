"""The methods of a result that give average effects, adjusted means and bootstrap replicates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from glmjax.inference.expansions import Evidence
from glmjax.results.averaging import Averaging, grouped, several
from glmjax.results.base import Base
from glmjax.results.predictions import Predictions

if TYPE_CHECKING:
    from glmjax.inference.bootstrap import Resamples
    from glmjax.results.bootstrap import Bootstrap


class Effects(Predictions, Averaging):
    @property
    def _members(self) -> tuple[Base, ...]:
        return (self,)

    @property
    def _evidence(self) -> Evidence:
        return Evidence([self._covariance])

    def _resamples(self, **resampling: Any) -> "Resamples":
        return self.bootstrap(**resampling)._resamples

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
            parts = [
                self._origin.columns(estimate, own, "strata") for own in several(estimate, strata)
            ]
            codes = grouped(parts)[0]
        return bootstrap(estimate, self._clusters(cluster), n, seed, kind, codes, statistic)
