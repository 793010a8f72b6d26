"""The bootstrap: how replicates are made, and the intervals that they give."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from glmjax.catalogue import choose
from glmjax.data.groupings import is_nested
from glmjax.data.survey import Sample
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import distributions, wald
from glmjax.inference.predictors import Predictors
from glmjax.inference.refits import predictor_of, refit
from glmjax.inference.resampling import Units
from glmjax.interchange import processes

KINDS = ("rows", "individuals", "bayesian", "parametric")
_FEWEST_ROWS = 10


def resample(
    estimate: Estimate,
    n: int,
    seed: int = 0,
    kind: str = "rows",
    cluster: Sequence[np.ndarray] = (),
    strata: np.ndarray | None = None,
) -> "Resamples":
    """`n` replicates. `cluster` holds at most one array of codes by row, and `strata` is one."""
    if not isinstance(n, int | np.integer) or not 2 <= n <= 10**7:
        raise InputError(f"n is {n!r}. Give a whole number of replicates from 2 to 10,000,000.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {seed!r}. Give a whole number that is not negative.")
    scheme = Scheme(estimate, choose("kind", kind, KINDS), int(seed), tuple(cluster), strata)
    scheme.check()
    found = refit(estimate, n, scheme.draw)
    return Resamples(scheme, n, *found[:3], found.factors)


@dataclass(frozen=True, eq=False)
class Scheme:
    """How replicates are made from a fit's rows."""

    estimate: Estimate
    kind: str
    seed: int
    cluster: tuple[np.ndarray, ...]
    strata: np.ndarray | None

    def check(self) -> None:
        if self.estimate.stream and self.estimate.stream.everyone is not processes.alone:
            raise InputError("The bootstrap draws from every row. Fit with distributed=False.")
        estimate, kind = self.estimate.vectors, self.kind
        if sample := estimate.data.sample:
            self._check_survey(sample)
        if len(self.cluster) > 1:
            raise InputError("The bootstrap resamples one clustering. Choose it with `cluster=`.")
        if estimate.shared.marginal and (kind != "parametric" or self.cluster):
            raise InputError(
                "A group that is drawn twice would share one random effect, so such a model is "
                "resampled from itself. Leave out `kind` and `cluster`."
            )
        units = None if estimate.shared.marginal else estimate.shared.units
        if units is not None and not (self.cluster and is_nested(units, self.cluster[0])):
            raise InputError("The fit's groups must be resampled whole. Leave out `cluster`.")
        if self.cluster and kind in ("individuals", "parametric"):
            raise InputError(
                f'kind={kind!r} would ignore the clusters. Use kind="rows" or "bayesian".'
            )
        if self.strata is not None and kind == "parametric":
            raise InputError("The parametric bootstrap keeps every row, so it takes no strata.")
        grouped = estimate.model.family.takes_trials and bool(np.any(estimate.block.y % 1))
        if kind == "individuals" and grouped and estimate.data.trials is None:
            raise InputError('kind="individuals" needs the response as counts, with `trials=`.')
        grouped = estimate.data.trials is not None or (
            grouped and estimate.data.weights is not None
        )
        few = estimate.nobs < max(_FEWEST_ROWS, 2 * self.estimate.rank)
        if grouped and few and kind in ("rows", "bayesian") and not (self.cluster or sample):
            first = "fit their counts with `trials=` and " * (estimate.data.trials is None)
            raise InputError(
                f"With trials the bootstrap resamples rows, and {estimate.nobs:g} are too few. "
                f'If the individuals in a row are independent, {first}pass kind="individuals".'
            )
        if kind != "parametric" and np.bincount(self.units.strata, self.units.counts).max() < 2:
            raise InputError(
                "Every stratum holds a single unit, so every replicate would be the data."
            )

    def _check_survey(self, sample: Sample) -> None:
        if self.cluster or self.strata is not None or self.kind != "rows":
            raise InputError(
                "A survey is resampled by its own design. Leave out `cluster`, `strata` and `kind`."
            )
        lonely = (sample.sizes == 1) & (sample.fractions < 1)
        if sample.lonely != "certainty" and lonely[sample.strata[sample.units]].any():
            raise InputError(
                "A stratum with one sampling unit cannot be resampled. Merge it with another, or "
                "use the design's own errors."
            )

    @property
    def _splits_trials(self) -> bool:
        return self.kind == "individuals" and self.estimate.data.trials is not None

    @cached_property
    def units(self) -> Units:
        data, counts = self.estimate.vectors.data, self.estimate.vectors.counts
        strata = np.zeros(len(counts), int) if self.strata is None else self.strata
        if data.sample:
            return Units(np.ones(len(data.sample.strata)), data.sample.strata, self.seed)
        if self.cluster:
            codes = self.cluster[0]
            if not is_nested(codes, strata):
                raise InputError("A cluster lies in several strata. Each must lie within one.")
            own = np.zeros(codes.max() + 1, int)
            own[codes] = strata
            return Units(np.ones(len(own)), own, self.seed)
        if self._splits_trials:
            outcomes = np.concatenate([counts * data.y, counts * (data.trials - data.y)])
            return Units(outcomes, np.tile(strata, 2), self.seed)
        return Units(counts, strata, self.seed)

    def _as_rows(self, drawn: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        estimate, data = self.estimate.vectors, self.estimate.vectors.data
        if self._splits_trials:
            successes, failures = np.split(drawn, 2)
            trials = successes + failures
            return successes / np.where(trials > 0, trials, 1), trials * (
                1 if data.weights is None else data.weights
            )
        if data.sample or self.cluster:
            units = data.sample.units if data.sample else self.cluster[0]
            return None, drawn[units] * estimate.block.weights
        unweighted = data.weights is None and data.trials is None
        return None, drawn if unweighted else drawn * estimate.block.weights / estimate.counts

    @cached_property
    def _sampler(self) -> Callable[[np.random.Generator], np.ndarray]:
        return distributions.sampler(self.estimate)

    def draw(self, replicate: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        if self.kind == "parametric":
            y, trials = (
                self._sampler(self.units.generator(replicate)),
                self.estimate.vectors.data.trials,
            )
            return y if trials is None else y / trials, None
        if sample := self.estimate.data.sample:
            return self._as_rows(self.units.rescaled(replicate, sample.fractions))
        sampler = self.units.dirichlet if self.kind == "bayesian" else self.units.multinomial
        return self._as_rows(sampler(replicate))

    def delete(self, replicate: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self._as_rows(self.units.jackknife(replicate))


@dataclass(frozen=True, eq=False)
class Resamples:
    scheme: Scheme
    count: int
    params: np.ndarray  # these four as in `Refits`
    coef: np.ndarray
    status: np.ndarray
    factors: np.ndarray

    def predictors(self, rows: Predictors, replicate: int) -> list[np.ndarray]:
        """Of some fitted rows."""
        estimate = self.scheme.estimate
        if estimate.shared.columns is None:
            return rows.at(self.params[replicate])
        return [predictor_of(estimate, self.scheme.draw, replicate)]

    def limits(
        self, values: np.ndarray, observed: np.ndarray, level: float, method: str = "percentile"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Percentile or basic limits for the columns of `values`, a statistic by replicate."""
        tail = wald.tail_area(level)
        lower, upper = quantiles(values, np.array([[tail], [1 - tail]]), tail, observed)
        if choose("method", method, ("percentile", "basic")) == "basic":
            with np.errstate(invalid="ignore"):
                return 2 * observed - upper, 2 * observed - lower
        return lower, upper

    @np.errstate(all="ignore")
    def bca_limits(
        self, values: np.ndarray, observed: np.ndarray, level: float, jackknife: np.ndarray
    ) -> np.ndarray:
        """Efron's bias-corrected and accelerated limits, given the jackknife's statistics."""
        tail, counted = wald.tail_area(level), (~np.isnan(values)).sum(axis=0)
        tied = np.isclose(values, observed, rtol=1e-7, atol=0)
        bias = scipy.special.ndtri(
            (((values < observed) & ~tied).sum(axis=0) + tied.sum(axis=0) / 2) / counted
        )
        weights = self.scheme.units.jackknife_weights[:, None] * np.isfinite(jackknife)
        jackknife = np.where(weights > 0, jackknife, 0)
        pull = (weights * jackknife).sum(axis=0) / weights.sum(axis=0) - jackknife
        spread = (weights * pull**2).sum(axis=0)
        acceleration = (weights * pull**3).sum(axis=0) / np.where(spread > 0, 6 * spread**1.5, 1)
        z = bias + scipy.special.ndtri([[tail], [1 - tail]])
        return quantiles(
            values,
            scipy.special.ndtr(bias + z / np.maximum(1 - acceleration * z, 0)),
            tail,
            observed,
        )

    @cached_property
    def jackknife(self) -> np.ndarray:
        """The coefficients with each unit, or group of units, left out."""
        if self.scheme.estimate.shared.marginal:
            raise InputError(
                'BCa leaves out independent rows. Use method="percentile" or "studentized".'
            )
        count = len(self.scheme.units.jackknife_weights)
        return refit(self.scheme.estimate, count, self.scheme.delete).coef

    @cached_property
    def covariances(self) -> Any:
        """Each replicate's own, on the estimate's basis. NaN for a hard replicate."""
        return refit(
            self.scheme.estimate, self.count, self.scheme.draw, with_covariance=True
        ).covariance


def quantiles(
    values: np.ndarray, levels: np.ndarray, tail: float, observed: np.ndarray
) -> np.ndarray:
    """Each column's quantiles, with infinite values in their place and failures left out.

    A column in which more replicates failed than one `tail` holds has none.
    """
    ordered, counted = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    position = np.clip(
        np.nan_to_num(levels) * (counted + 1) - 1, 0, np.maximum(counted - 1, 0)
    ).round(9)
    below, above = (
        np.take_along_axis(ordered, f(position).astype(int), 0) for f in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):
        between = below + (position % 1) * (above - below)
    result = np.select([below == -np.inf, above == np.inf], [below, above], between)
    failed = len(values) - counted
    unsound = failed > tail * len(values)
    if np.any(unsound & ~np.isnan(observed)):
        warnings.warn(
            f"Up to {failed[~np.isnan(observed)].max():,} of {len(values):,} replicates failed, "
            "more than one tail of the interval holds, so some limits are NaN. If rare levels drop "
            'out of replicates, use strata= or kind="bayesian".',
            FitWarning,
            stacklevel=4,
        )
    return np.where(unsound | np.isnan(levels), np.nan, result)
