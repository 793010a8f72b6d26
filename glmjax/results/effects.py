"""The methods of a result that give average effects, adjusted means and bootstrap replicates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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

    def _resamples(self, **resampling: Any) -> "Resamples":
        return self.bootstrap(**resampling)._resamples

    def bootstrap(
        self,
        n: int = 2000,
        seed: int = 0,
        kind: str | None = None,
        cluster: Any = None,
        strata: Any = None,
        statistic: Callable[[Any], Any] | None = None,
    ) -> "Bootstrap":
        """`n` refits to resampled data, with their standard errors and intervals.

        Args:
            n: The number of replicates.
            seed: The same seed gives the same replicates.
            kind: `"rows"`, `"individuals"` (within trials), `"bayesian"` or `"parametric"`. The
                default is rows, but with random effects it is parametric, and draws those anew.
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
        drawn = estimate.shared.marginal
        clusters = () if drawn and cluster is None else self._clusters(cluster)
        kind = kind or ("parametric" if drawn else "rows")
        return bootstrap(estimate, clusters, n, seed, kind, codes, statistic)
