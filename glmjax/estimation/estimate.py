"""A fitted model in NumPy. Everything past the coefficients is computed when first asked for."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.rows import moments_of
from glmjax.core.rowwise import evaluate
from glmjax.core.start import constant_start, measure
from glmjax.core.statistics import Fitted, Totals, log_likelihood
from glmjax.core.status import Status
from glmjax.core.sweep import Trial
from glmjax.data import Dataset
from glmjax.data.memory import check_width
from glmjax.estimation.batched import Batched
from glmjax.estimation.posing import pose
from glmjax.estimation.stream import Stream
from glmjax.estimation.totals import sum_totals
from glmjax.fitting.fit import Route, fit
from glmjax.fitting.path import Tracker
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.sizes import sizes
from glmjax.numerics.threads import one_blas_thread
from glmjax.rows.memory import InMemory


def estimate(
    model: Model,
    data: Dataset,
    *,
    penalty: Shrinkage | None = None,
    stream: Stream | None = None,
    start: Array = None,
    fisher: bool = False,
    route: Route = Route.USUAL,
) -> "Estimate":
    """Fit a checked dataset, or a stream of which it is a sample. Failure is a status."""
    if penalty is None:
        width = len(data.encoder.terms) if model.family.joint else data.X.shape[1]
        check_width(width, 'Use glm_path, a penalty, or solver="lbfgs".')

    def of(data: Dataset) -> Estimate:
        solution = fit(pose(model, data, penalty, stream), start, fisher=fisher, route=route)
        return Estimate(model, data, solution, penalty, stream)

    return secure(data, of) if stream is None and not model.family.joint else of(data)


def secure(data: Dataset, of: Callable[[Dataset], "Estimate"]) -> "Estimate":
    """`of(data)`, safe from the caller's later changes to `X`. A small `X` is copied. For a large
    one the predictor is kept, and shows any change."""
    shared = isinstance(data.X, np.ndarray) and (data.X.flags.writeable or data.frame is None)
    if shared and (data.X.size <= sizes().padded_cells or data.dependence):
        data, shared = replace(data, X=data.X.copy(order="K")), False
    busy = data.X.size > sizes().slab_cells and data.X.shape[1] < 3000  # in sweeps, not in LAPACK
    with one_blas_thread if busy else nullcontext():
        fitted = of(data)
        if shared and not fitted.family.joint:
            vars(fitted)["_witness"] = fitted.finite_eta
    return fitted


class Estimate(Batched):
    """A model, its rows and their solution, with the sums over those rows and the refits."""

    @cached_property
    @np.errstate(all="ignore")
    def rank(self) -> Any:
        """The number of coefficients that are not aliased; with a penalty, the effective number."""
        if self.penalty is None:
            return self.width - int(self.aliased.sum())
        strength = self.penalty.penalty.strength
        return round(Tracker(self.problem).effective_df(self.solution.params, strength), 6)

    @property
    def step_sizes(self) -> np.ndarray:
        """The solver's `reach`, on the basis."""
        own = self._at_hand
        problem = own.problem.map(own.on_basis)
        sizes = measure(problem)
        if not self.family.joint:
            return sizes.reach
        return constant_start(self.model, problem.rows.first, moments_of(problem.rows), sizes).reach

    def restricted(self, coefficients: np.ndarray, model: Model | None = None) -> "Estimate":
        """The fit with only the coefficients under a mask."""
        columns = ~self.encoder.dropped_columns(~coefficients)

        def narrowed(data: Dataset) -> Dataset:
            if self.family.joint:  # whose formulas find their columns by position
                return replace(data, X=data.X * columns)
            return replace(
                data, X=data.X[:, columns] if columns.any() else np.zeros((len(data.y), 1))
            )

        return self.refitted(narrowed, model)

    def refitted(self, alter: Callable[[Dataset], Dataset], model: Model | None) -> "Estimate":
        """The fit to rows that are all changed in one way."""
        self._require_unchanged()
        if (stream := self.stream) is not None:
            first = stream.alter
            stream = replace(stream, alter=lambda data: alter(first(data)))
        return estimate(model or self.model, alter(self.data), stream=stream)

    @property
    def nobs(self) -> float:
        return self.census.nobs

    @property
    def df_resid(self) -> float:
        return self.nobs - self.rank - self.shared.rank

    @cached_property
    def df_dispersion(self) -> float:
        """The degrees of freedom of the dispersion, to which separated rows add nothing."""
        if self.family.joint or not self.separation.size:
            return self.df_resid
        count = self.fold(lambda part: part.counts[~part.separated].sum())
        return count - self.kept.sum() - self.shared.rank

    @cached_property
    def fitted(self) -> Fitted:
        block, trials = self.block, self.data.trials
        if trials is None:
            trials = (
                block.weights if self.data.freq_weights is None else block.weights / self.counts
            )
        exact = self.separated | self.boundary
        return Fitted(self.finite_eta, block.y, block.weights, self.counts, trials, exact)

    def _totals_at(self, dispersion: float) -> Totals:
        def of_part(part: Estimate) -> Totals:
            further = part.predictors[1:] if self.family.joint else []
            return sum_totals(self.fixed_model, part.fitted, dispersion, further)

        return self.fold(of_part)

    @cached_property
    def totals(self) -> Totals:
        if self.shared.deviance is not None:
            return Totals(self.shared.deviance, np.nan, np.nan, np.nan)
        return self._totals_at(0.0)

    @cached_property
    def dispersion(self) -> float:
        if self.shared.dispersion is not None:
            return self.shared.dispersion
        if not self.model.family.estimates_dispersion:
            return 1.0
        return float(self.totals.pearson / self.df_dispersion) if self.df_dispersion > 0 else np.nan

    @cached_property
    def loglik(self) -> float:
        if self.shared.loglik is not None:
            return self.shared.loglik
        if self.census.surveyed:  # a weighted sum that no criterion may compare
            return np.nan
        return float(log_likelihood(self.model, self.totals, self._totals_at))

    @cached_property
    def has_intercept(self) -> bool:
        if self.data.encoder.formula is not None:
            return "Intercept" in self.data.encoder.groups
        return self.constant_column is not None

    @cached_property
    def null_deviance(self) -> float:
        """With every predictor constant, or of the offset alone if the model has no intercept."""

        def deviance(level: float) -> float:
            def of_part(part: Estimate) -> float:
                offset, rows = part.data.offset, part.fitted
                eta = np.broadcast_to(level if offset is None else offset, rows.y.shape)
                rows = rows._replace(eta=eta, exact=np.broadcast_to(False, rows.y.shape))
                return float(sum_totals(self.fixed_model, rows, 0.0).deviance)

            return self.fold(of_part)

        if self.shared.null_deviance is not None:
            return self.shared.null_deviance
        if self.shared.columns is not None:  # whose effects hold the intercept
            ones = replace(self.data, X=np.ones((len(self.data.y), 1)), dependence=None)
            null = estimate(self.fixed_model, ones)
            return float(null.totals.deviance) if null.status < Status.NOT_CONVERGED else np.nan
        if self.family.joint:
            low, high = self._at_hand.design(raw=True).extent(None)
            constant = np.append(low == high, True)[self.encoder.sources]
        elif not self.has_intercept:
            return deviance(0.0)
        else:
            constant = np.arange(self.width) == self.constant_column
        if self.data.offset is None and self.family.exponential:
            moments = moments_of(pose(self.model, self.data, None, self.stream).rows)
            if (anchor := evaluate(Model.anchor, self.model, moments)).mu == moments.mean:
                return deviance(anchor.eta)
        plain = replace(self, data=replace(self.data, dependence=None))
        own = plain if self.shared.smoothing else self
        null = own.restricted(constant, self.fixed_model.replace(method="ml"))
        return float(null.totals.deviance) if null.status < Status.NOT_CONVERGED else np.nan

    # Information

    @cached_property
    @np.errstate(all="ignore")
    def observed_information(self) -> np.ndarray:
        """Of the coefficients on the basis, and then theta's parameter if that was estimated."""

        def of_part(part: Estimate) -> np.ndarray:
            weights = np.where(part.separated | part.boundary, 0, part.block.weights)
            rows = InMemory(part.conditioned._replace(weights=weights))
            trial = Trial(self.solution.params, False, 0.0)
            return rows.sweep(self.model.replace(method="ml"), trial).information

        return self.fold(of_part)

    @property
    def observed_inverse(self) -> np.ndarray:
        """The inverse of the coefficients' observed information, on the basis, with theta fixed."""
        if not self.family.exponential:  # then it is the only one
            return self.expected_inverse
        return masked_inverse(self.observed_information[: self.width, : self.width], self.kept)
