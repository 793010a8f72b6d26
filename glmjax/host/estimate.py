"""A fitted model in NumPy. Everything past the coefficients is computed when first asked for."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from glmjax.core.careful import Solution
from glmjax.core.control import Array
from glmjax.core.linalg import masked_inverse
from glmjax.core.model import Model
from glmjax.core.sizes import sizes
from glmjax.core.statistics import Fitted, Totals, log_likelihood
from glmjax.core.status import Status, status_of, theta_of
from glmjax.core.sweep import Problem, Trial, complete
from glmjax.data import Dataset
from glmjax.data.memory import check_width
from glmjax.errors import InputError
from glmjax.host.census import Census, Marked
from glmjax.host.design import Dense
from glmjax.host.engine import Host, solve
from glmjax.host.runtime import one_blas_thread
from glmjax.host.totals import sum_totals

E = TypeVar("E", bound="Estimate")


def pose(model: Model, data: Dataset) -> Problem:
    """The dataset as the solver takes it: proportions, and one weight for each row."""
    y = data.y if data.trials is None else data.y / data.trials
    weights = product(data.weights, data.freq_weights, data.trials)
    return Problem(model, Dense(data.X), y, weights, data.offset)


def product(*factors: Array) -> Array:
    """Of the factors that are not None, or None if all are."""
    given = [factor for factor in factors if factor is not None]
    return reduce(np.multiply, given) if given else None


def count_rows(data: Dataset) -> float:
    """The number of observations, which frequency weights multiply."""
    total = len(data.y) if data.freq_weights is None else float(data.freq_weights.sum())
    return int(total) if total == int(total) else total


def estimate(
    model: Model, data: Dataset, fisher: bool = False, start: Array = None, route: str = "loop"
) -> "Estimate":
    """Fit a checked dataset. Failure is a status, not an exception."""

    check_width(data.X.shape[1], 'Use glm_path, a penalty, or solver="lbfgs".')

    def fit(data: Dataset) -> Estimate:
        return Estimate(
            model, data, solve(pose(model, data), count_rows(data), fisher, start, route)
        )

    return secure(data, fit)


def secure(data: Dataset, fit: Callable[[Dataset], E]) -> E:
    """`fit(data)`, safe from the caller's later changes to `X`. A small `X` is copied. For a large
    one the predictor is kept, and shows any change."""
    shared = data.X.flags.writeable or data.frame is None
    if shared and data.X.size <= sizes().padded_cells:
        data, shared = replace(data, X=data.X.copy(order="K")), False
    with one_blas_thread if data.X.size > sizes().slab_cells else nullcontext():
        fitted = fit(data)
        if shared:
            vars(fitted)["_witness"] = fitted.finite_eta
    return fitted


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model, its rows and their solution.

    Covariances are kept on the solution's basis, where they are well conditioned. `to_coef`
    takes them, and the parameters, to the design's own columns.
    """

    model: Model
    data: Dataset
    solution: Solution

    @property
    def width(self) -> int:
        return self.data.X.shape[1]

    @property
    def extra(self) -> np.ndarray:
        return self.solution.params[self.width :]

    @cached_property
    def fixed_model(self) -> Model:
        """The model with theta, if it was estimated, held at its estimate."""
        return self.model.replace(family=self.model.family.fixed(self.extra))

    @cached_property
    def status(self) -> Status:
        return Status(status_of(self.solution, self.model.family.n_extra))

    # Terms

    def _flags(self, mask: Array, count: int) -> np.ndarray:
        return np.zeros(count, bool) if mask is None else mask

    @property
    def aliased(self) -> np.ndarray:
        return self._flags(self.solution.aliased, self.width)

    @property
    def diverging(self) -> np.ndarray:
        """The terms that are infinite or undetermined."""
        return self._flags(self.solution.diverging, self.width)

    @property
    def kept(self) -> np.ndarray:
        """The columns of the basis that the finite fit uses."""
        return ~self.aliased if self.solution.kept is None else self.solution.kept

    @property
    def rank(self) -> int:
        return self.width - int(self.aliased.sum())

    @cached_property
    def to_coef(self) -> np.ndarray:
        basis = self.solution.basis
        return np.eye(self.width) if basis is None else basis.matrix

    @cached_property
    def coef(self) -> np.ndarray:
        """NaN where aliased or undetermined, and infinite where separation forces a sign."""
        solution = self.solution
        return solution.params[: self.width] if solution.basis is None else solution.coef

    # Rows

    @cached_property
    def problem(self) -> Problem:
        """The problem on the design's own columns, with arrays for weights and offset."""
        return complete(pose(self.model, self.data))

    def design(self, raw: bool = False) -> Dense:
        """The design, on the solution's basis unless `raw`."""
        if "_witness" in vars(self) and not np.allclose(
            self._predictor(), self.finite_eta, 1e-12, 1e-12
        ):
            raise InputError(
                "X was changed after the fit, which keeps a reference to a large X and no copy. "
                "Fit again, or pass X.copy()."
            )
        return Dense(self.data.X) if raw else self._rebased

    @cached_property
    def _rebased(self) -> Dense:
        design, basis = Dense(self.data.X), self.solution.basis
        return design if basis is None else design.rebased(basis)

    def _predictor(self) -> np.ndarray:
        eta = self._rebased.times(self.solution.params[: self.width])
        return eta if self.data.offset is None else eta + self.data.offset

    @cached_property
    def finite_eta(self) -> np.ndarray:
        """The predictor of the finite fit, which means nothing in a separated row."""
        return self._predictor()

    @property
    def separated(self) -> np.ndarray:
        return self._flags(self.solution.separated, len(self.data.y))

    @property
    def boundary(self) -> np.ndarray:
        return self._flags(self.solution.boundary, len(self.data.y))

    @cached_property
    def limits(self) -> np.ndarray:
        """The predictor at the family's lowest and highest mean."""
        return Host().anchor(self.model, 0.5, 1.0).limits

    @cached_property
    def eta(self) -> np.ndarray:
        """The linear predictor: infinite in separated rows, and on its limit in boundary rows."""
        exact = self.separated | self.boundary
        if not exact.any():
            return self.finite_eta
        at_low = self.problem.y == self.model.family.means[0]
        return np.where(exact, np.where(at_low, *self.limits), self.finite_eta)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many observations each row stands for."""
        frequencies = self.data.freq_weights
        return np.broadcast_to(1.0, self.data.y.shape) if frequencies is None else frequencies

    # What summaries and predictions need to know of the rows. A saved model keeps these.

    @cached_property
    def census(self) -> Census:
        return Census.of(self.data, self.nobs)

    @cached_property
    def separation(self) -> Marked:
        return Marked.of(self.data, self.solution.separated)

    @cached_property
    def on_boundary(self) -> Marked:
        return Marked.of(self.data, self.solution.boundary)

    @cached_property
    def yes_or_no(self) -> bool:
        """Whether every response is 0 or 1, with no offset to make it a rate."""
        y = self.data.y
        return self.data.offset is None and bool(np.all((y == 0) | (y == 1)))

    @cached_property
    def constant_column(self) -> int | None:
        """The first column of the design that is constant and not zero."""
        X = self.data.X
        candidates = np.flatnonzero((X[:100] == X[0]).all(axis=0) & (X[0] != 0))
        return next((int(j) for j in candidates if (X[:, j] == X[0, j]).all()), None)

    @cached_property
    def reach(self) -> float:
        """The largest predictor without its offset, which sets the scale of rounding errors."""
        return float(np.abs(self.finite_eta - self.problem.offset).max())

    # Sums

    @property
    def nobs(self) -> float:
        return count_rows(self.data)

    @property
    def df_resid(self) -> float:
        return self.nobs - self.rank

    @cached_property
    def df_dispersion(self) -> float:
        """The degrees of freedom of the dispersion, to which separated rows add nothing."""
        if not self.separated.any():
            return self.df_resid
        return self.counts[~self.separated].sum() - self.kept.sum()

    @cached_property
    def fitted(self) -> Fitted:
        problem, trials = self.problem, self.data.trials
        trials = problem.weights / self.counts if trials is None else trials
        exact = self.separated | self.boundary
        return Fitted(self.finite_eta, problem.y, problem.weights, self.counts, trials, exact)

    @cached_property
    def totals(self) -> Totals:
        return sum_totals(self.fixed_model, self.fitted, 0.0)

    @cached_property
    def dispersion(self) -> float:
        if not self.model.family.estimates_dispersion:
            return 1.0
        return float(self.totals.pearson / self.df_dispersion) if self.df_dispersion > 0 else np.nan

    @cached_property
    def loglik(self) -> float:
        def totals_at(dispersion: float) -> Totals:
            return sum_totals(self.fixed_model, self.fitted, dispersion)

        return float(log_likelihood(self.model, self.fitted, self.totals, totals_at))

    @cached_property
    def has_intercept(self) -> bool:
        if self.data.encoder.formula is not None:
            return "Intercept" in self.data.encoder.groups
        low, high = self.design(raw=True).extent(None)
        return bool(np.any((low == high) & (low != 0)))

    @cached_property
    def null_deviance(self) -> float:
        """Of an intercept alone, or of the offset alone if the model has no intercept."""
        rows, model = self.fitted._replace(exact=np.zeros(len(self.data.y), bool)), self.fixed_model
        if not self.has_intercept:
            return float(sum_totals(model, rows._replace(eta=self.problem.offset), 0.0).deviance)
        if self.data.offset is None and model.family.exponential:
            mean = np.einsum("i,i", rows.weights, rows.y) / rows.weights.sum()
            anchor = Host().anchor(self.model, mean, 1.0)
            if anchor.mu == mean:
                flat = np.broadcast_to(anchor.eta, rows.y.shape)
                return float(sum_totals(model, rows._replace(eta=flat), 0.0).deviance)
        data = replace(self.data, X=np.ones((len(rows.y), 1)))
        null = estimate(model.replace(method="ml"), data)
        return float(null.totals.deviance) if null.status < Status.NOT_CONVERGED else np.nan

    @property
    def theta(self) -> float | None:
        if self.model.family.n_extra:
            return float(theta_of(self.extra))
        alpha = getattr(self.model.family, "alpha", None)
        return alpha if alpha is None else float(1 / alpha) if alpha else np.inf

    # Information

    @property
    def expected_inverse(self) -> np.ndarray:
        """The inverse of the coefficients' expected information, on the basis."""
        return self.solution.covariance[: self.width, : self.width]

    @cached_property
    @np.errstate(all="ignore")
    def observed_information(self) -> np.ndarray:
        """Of the coefficients on the basis, and then theta's parameter if that was estimated."""
        problem = self.problem._replace(
            model=self.model.replace(method="ml"),
            design=self.design(),
            weights=np.where(self.separated | self.boundary, 0, self.problem.weights),
        )
        return Host().sweep(problem, Trial(self.solution.params, False, 0.0)).information

    @property
    def observed_inverse(self) -> np.ndarray:
        """The inverse of the coefficients' observed information, on the basis, with theta fixed."""
        return masked_inverse(self.observed_information[: self.width, : self.width], self.kept)
