"""The bootstrap: refits to resampled rows, as one batch, and the intervals that they give."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from glmjax.catalogue import choose
from glmjax.core.batch import Chunk, Plan
from glmjax.core.careful import Solution
from glmjax.core.design import Columns
from glmjax.core.status import Status, status_of, theta_of
from glmjax.errors import FitWarning, InputError
from glmjax.host import batch
from glmjax.host.design import Dense
from glmjax.host.engine import solve
from glmjax.host.estimate import Estimate
from glmjax.host.joint_estimate import JointEstimate
from glmjax.host.runtime import with_progress
from glmjax.host.sparse import Sparse
from glmjax.inference import distributions, wald
from glmjax.inference.joint import laws
from glmjax.inference.resampling import Units

KINDS = ("rows", "individuals", "bayesian", "parametric")
_FEWEST_ROWS = 10
_FAR = 1e3  # a predictor at which every link has reached its limit

# A replicate's response and weights. Either is None if it is the data's own.
Draw = Callable[[int], tuple[np.ndarray | None, np.ndarray | None]]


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
    return Resamples(scheme, n, *refit(estimate, n, scheme.draw)[:3])


@dataclass(frozen=True, eq=False)
class Scheme:
    """How replicates are made from a fit's rows."""

    estimate: Estimate
    kind: str
    seed: int
    cluster: tuple[np.ndarray, ...]
    strata: np.ndarray | None

    def check(self) -> None:
        estimate, kind = self.estimate, self.kind
        if len(self.cluster) > 1:
            raise InputError("The bootstrap resamples one clustering. Choose it with `cluster=`.")
        if self.cluster and kind in ("individuals", "parametric"):
            raise InputError(
                f'kind={kind!r} would ignore the clusters. Use kind="rows" or "bayesian".'
            )
        if self.strata is not None and kind == "parametric":
            raise InputError("The parametric bootstrap keeps every row, so it takes no strata.")
        grouped = estimate.model.family.takes_trials and bool(np.any(estimate.problem.y % 1))
        if kind == "individuals" and grouped and estimate.data.trials is None:
            raise InputError('kind="individuals" needs the response as counts, with `trials=`.')
        grouped = estimate.data.trials is not None or (
            grouped and estimate.data.weights is not None
        )
        few = estimate.nobs < max(_FEWEST_ROWS, 2 * estimate.rank)
        if grouped and few and kind in ("rows", "bayesian") and not self.cluster:
            raise InputError(
                f"With trials the bootstrap resamples rows, and {estimate.nobs:g} are too few. "
                'If the individuals in a row are independent, pass kind="individuals".'
            )
        if kind != "parametric" and np.bincount(self.units.strata, self.units.counts).max() < 2:
            raise InputError(
                "Every stratum holds a single unit, so every replicate would be the data."
            )

    @property
    def _splits_trials(self) -> bool:
        return self.kind == "individuals" and self.estimate.data.trials is not None

    @cached_property
    def units(self) -> Units:
        data, counts = self.estimate.data, self.estimate.counts
        strata = np.zeros(len(counts), int) if self.strata is None else self.strata
        if self.cluster:
            codes = self.cluster[0]
            own = np.zeros(codes.max() + 1, int)
            own[codes] = strata
            if np.any(own[codes] != strata):
                raise InputError("A cluster lies in several strata. Each must lie within one.")
            return Units(np.ones(len(own)), own, self.seed)
        if self._splits_trials:
            outcomes = np.concatenate([counts * data.y, counts * (data.trials - data.y)])
            return Units(outcomes, np.tile(strata, 2), self.seed)
        return Units(counts, strata, self.seed)

    def _as_rows(self, drawn: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        estimate, data = self.estimate, self.estimate.data
        if self._splits_trials:
            successes, failures = np.split(drawn, 2)
            trials = successes + failures
            return successes / np.where(trials > 0, trials, 1), trials * (
                1 if data.weights is None else data.weights
            )
        if self.cluster:
            return None, drawn[self.cluster[0]] * estimate.problem.weights
        unweighted = data.weights is None and data.trials is None
        return None, drawn if unweighted else drawn * estimate.problem.weights / estimate.counts

    @cached_property
    def _sampler(self) -> Callable[[np.random.Generator], np.ndarray]:
        estimate = self.estimate
        if not isinstance(estimate, JointEstimate):
            return distributions.sampler(estimate)
        if estimate.data.weights is not None or estimate.data.freq_weights is not None:
            raise InputError('One draw cannot stand for a weighted row here. Use kind="rows".')
        return laws.distribution(estimate, estimate.data.X, estimate.problem.offset).draw

    def draw(self, replicate: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        if self.kind == "parametric":
            y, trials = self._sampler(self.units.generator(replicate)), self.estimate.data.trials
            return y if trials is None else y / trials, None
        sampler = self.units.dirichlet if self.kind == "bayesian" else self.units.multinomial
        return self._as_rows(sampler(replicate))

    def delete(self, replicate: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self._as_rows(self.units.jackknife(replicate))


@np.errstate(all="ignore")
def refit(
    estimate: Estimate, count: int, draw: Draw, with_covariance: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each replicate's parameters on the estimate's basis, its coefficients, its status and, if
    asked for, the covariance of those parameters."""
    problem, p, k = estimate.problem, estimate.width, len(estimate.solution.params)
    params, coef = np.full((count, k), np.nan), np.full((count, p), np.nan)
    status = np.full(count, -1, np.int8)
    covariance = np.full((count, p, p) if with_covariance else 0, np.nan)

    plain = not (estimate.boundary.any() or estimate.diverging.any())
    if plain and not isinstance(estimate.design(), Sparse):  # a batch would make it dense
        design = Columns(np.ascontiguousarray(estimate.design().take(slice(None)).T))
        reach, free = (
            estimate.step_sizes,
            np.pad(estimate.kept, (0, k - p), constant_values=True),
        )
        start = np.append(estimate.solution.params[:p], np.maximum(abs(estimate.extra), 0.03))
        plan = Plan("stepped" if problem.model.method == "ml" else "given", False, with_covariance)

        def work(members: np.ndarray) -> None:
            y, weights = (
                own if drawn[0] is None else np.array(drawn, float)
                for own, drawn in zip(
                    problem[2:4], zip(*map(draw, members), strict=True), strict=True
                )
            )
            own = problem._replace(design=design, y=y, weights=weights, offset=estimate.data.offset)
            outcome = batch.solve(
                Chunk(own, start, free, reach, estimate.kept, np.array([estimate.nobs])), plan
            )
            done, ended = members[outcome.converged], outcome.params[outcome.converged]
            params[done], coef[done] = (
                ended,
                np.where(estimate.aliased, np.nan, ended[:, :p] @ estimate.to_coef.T),
            )
            status[done] = Status.ALIASED if estimate.aliased.any() else Status.CONVERGED
            if k > p:
                status[done[np.isinf(theta_of(ended[:, p:]))]] = Status.BOUNDARY
            if with_covariance:
                dispersion = (
                    np.ones(len(members))
                    if outcome.pearson is None
                    else outcome.pearson / estimate.df_resid
                )
                covariance[done] = (outcome.covariance[:, :p, :p] * dispersion[:, None, None])[
                    outcome.converged
                ]

        batch.each(batch.split(np.arange(count), len(problem.y), p), work)

    hard = np.flatnonzero(status < 0).tolist()
    if not hard:
        return params, coef, status, covariance
    onto_basis, scale = estimate.to_coef, estimate.column_sizes
    if estimate.solution.basis is not None:
        onto_basis = np.linalg.pinv(onto_basis * scale[:, None], 0) * scale
    for i in with_progress(hard, len(hard), " hard replicates"):
        y, weights = draw(i)
        own = problem._replace(
            y=problem.y if y is None else y,
            weights=problem.weights if weights is None else 1.0 * weights,
        )
        solution = solve(own, estimate.nobs, route="careful")
        status[i] = status_of(solution, problem.model.family)
        if status[i] < Status.NOT_CONVERGED and solution.basis is None:
            params[i], coef[i] = (
                np.append(onto_basis @ solution.params[:p], solution.params[p:]),
                solution.params[:p],
            )
        elif status[i] < Status.NOT_CONVERGED:
            # A term that leans on a level that this replicate lacks would change its meaning.
            lost = solution.null[:, solution.aliased & ~estimate.aliased].any(axis=1)
            coef[i] = np.where(lost, np.nan, solution.coef)
            if not lost.any():
                far = (
                    solution.finite_coef
                    if own.model.family.joint
                    else _far_along(solution, own.design)
                )
                params[i] = np.append(onto_basis @ far, solution.params[p:])
    return params, coef, status, covariance


def _far_along(solution: Solution, design: Dense) -> np.ndarray:
    """Finite coefficients that predict as the solution does, in its separated rows too."""
    finite = solution.finite_coef
    if not solution.separated.any():
        return finite
    return (
        finite
        + solution.direction
        * _FAR
        / abs(design.times(solution.direction))[solution.separated].min()
    )


@dataclass(frozen=True, eq=False)
class Resamples:
    scheme: Scheme
    count: int
    params: (
        np.ndarray
    )  # on the estimate's basis, and finite: far along the direction of a separation
    coef: np.ndarray  # infinite where separated; NaN where undetermined or failed
    status: np.ndarray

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
        count = len(self.scheme.units.jackknife_weights)
        return refit(self.scheme.estimate, count, self.scheme.delete)[1]

    @cached_property
    def covariances(self) -> np.ndarray:
        """Each replicate's own, on the estimate's basis. NaN for a hard replicate."""
        return refit(self.scheme.estimate, self.count, self.scheme.draw, with_covariance=True)[3]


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
