"""A fitted model in NumPy. Everything past the coefficients is computed when first asked for."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from glmjax.core.careful import Solution
from glmjax.core.control import Array
from glmjax.core.linalg import masked_inverse
from glmjax.core.model import Model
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
from glmjax.host.sparse import design_of
from glmjax.host.totals import sum_totals
from glmjax.numerics.sizes import sizes

T = TypeVar("T")
E = TypeVar("E", bound="Estimate")


def pose(model: Model, data: Dataset) -> Problem:
    """The dataset as the solver takes it: proportions, and one weight for each row."""
    y = data.y if data.trials is None else data.y / data.trials
    weights = product(data.weights, data.freq_weights, data.trials)
    return Problem(model, design_of(data.X), y, weights, data.offset)


def product(*factors: Array) -> Array:
    """Of the factors that are not None, or None if all are."""
    given = [factor for factor in factors if factor is not None]
    return reduce(np.multiply, given) if given else None


def with_columns(data: Dataset, columns: np.ndarray) -> Dataset:
    return replace(data, X=data.X[:, columns] if columns.any() else np.zeros((len(data.y), 1)))


def estimate(
    model: Model, data: Dataset, fisher: bool = False, start: Array = None, route: str = "loop"
) -> "Estimate":
    """Fit a checked dataset. Failure is a status, not an exception."""

    check_width(
        len(data.encoder.terms) if model.family.joint else data.X.shape[1],
        'Use glm_path, a penalty, or solver="lbfgs".',
    )

    if model.family.joint:
        from glmjax.host.joint_estimate import JointEstimate  # which builds on this module

        return JointEstimate(model, data, solve(pose(model, data), data.nobs, start=start))

    def fit(data: Dataset) -> Estimate:
        return Estimate(model, data, solve(pose(model, data), data.nobs, fisher, start, route))

    return secure(data, fit)


def secure(data: Dataset, fit: Callable[[Dataset], E]) -> E:
    """`fit(data)`, safe from the caller's later changes to `X`. A small `X` is copied. For a large
    one the predictor is kept, and shows any change."""
    shared = isinstance(data.X, np.ndarray) and (data.X.flags.writeable or data.frame is None)
    if shared and data.X.size <= sizes().padded_cells:
        data, shared = replace(data, X=data.X.copy(order="K")), False
    busy = data.X.size > sizes().slab_cells and data.X.shape[1] < 3000  # in sweeps, not in LAPACK
    with one_blas_thread if busy else nullcontext():
        fitted = fit(data)
        if shared:
            vars(fitted)["_witness"] = fitted.finite_eta
    return fitted


def _weighted_response(part: "Estimate") -> tuple[float, float]:
    return np.einsum("i,i", part.problem.weights, part.problem.y), part.problem.weights.sum()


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
        return Status(status_of(self.solution, self.model.family))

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
        witness = vars(self).get("_witness")
        if witness is not None and not np.allclose(self._predictor(), witness, 1e-12, 1e-12):
            raise InputError(
                "X was changed after the fit, which keeps a reference to a large X and no copy. "
                "Fit again, or pass X.copy()."
            )
        return design_of(self.data.X) if raw else self._rebased

    @cached_property
    def _rebased(self) -> Dense:
        design, basis = design_of(self.data.X), self.solution.basis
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
        return Census.of(self.data)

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
        first = np.asarray(X[:100])
        candidates = np.flatnonzero((first == first[0]).all(axis=0) & (first[0] != 0))
        return next((int(j) for j in candidates if (X[:, j] == first[0, j]).all()), None)

    @cached_property
    def column_sizes(self) -> np.ndarray:
        """Each column's largest absolute value, or 1 if that is zero."""
        sizes = self.design(raw=True).reach
        return sizes + (sizes == 0)

    @cached_property
    def profilable(self) -> bool:
        """Whether a profile of every term is affordable."""
        return isinstance(self.data.X, np.ndarray)

    @cached_property
    def reach(self) -> float:
        """The largest predictor without its offset, which sets the scale of rounding errors."""
        return float(np.abs(self.finite_eta - self.problem.offset).max())

    # Sums

    def fold(self, f: Callable[["Estimate"], T], merge: Any = None) -> T:
        """`f` of this estimate on each batch of its rows, added up. In memory there is one."""
        return f(self)

    @property
    def step_sizes(self) -> np.ndarray:
        """The solver's `reach`, on the basis."""
        return self.design().reach

    def restricted(self, columns: np.ndarray, model: Model | None = None) -> "Estimate":
        """The fit to the columns under a mask."""
        self.design()  # which refuses an X that has changed
        return estimate(model or self.model, with_columns(self.data, columns))

    @property
    def nobs(self) -> float:
        return self.census.nobs

    @property
    def df_resid(self) -> float:
        return self.nobs - self.rank

    @cached_property
    def df_dispersion(self) -> float:
        """The degrees of freedom of the dispersion, to which separated rows add nothing."""
        if not self.separation.size:
            return self.df_resid
        return self.fold(lambda part: part.counts[~part.separated].sum()) - self.kept.sum()

    @cached_property
    def fitted(self) -> Fitted:
        problem, trials = self.problem, self.data.trials
        if trials is None:
            trials = (
                problem.weights if self.data.freq_weights is None else problem.weights / self.counts
            )
        exact = self.separated | self.boundary
        return Fitted(self.finite_eta, problem.y, problem.weights, self.counts, trials, exact)

    def _totals_at(self, dispersion: float) -> Totals:
        return self.fold(lambda part: sum_totals(self.fixed_model, part.fitted, dispersion))

    @cached_property
    def totals(self) -> Totals:
        return self._totals_at(0.0)

    @cached_property
    def dispersion(self) -> float:
        if not self.model.family.estimates_dispersion:
            return 1.0
        return float(self.totals.pearson / self.df_dispersion) if self.df_dispersion > 0 else np.nan

    @cached_property
    def loglik(self) -> float:
        return float(log_likelihood(self.model, self.totals, self._totals_at))

    @cached_property
    def has_intercept(self) -> bool:
        if self.data.encoder.formula is not None:
            return "Intercept" in self.data.encoder.groups
        return self.constant_column is not None

    @cached_property
    def null_deviance(self) -> float:
        """Of an intercept alone, or of the offset alone if the model has no intercept."""

        def deviance(level: float) -> float:
            def of_part(part: Estimate) -> float:
                offset, rows = part.data.offset, part.fitted
                eta = np.broadcast_to(level if offset is None else offset, rows.y.shape)
                rows = rows._replace(eta=eta, exact=np.broadcast_to(False, rows.y.shape))
                return float(sum_totals(self.fixed_model, rows, 0.0).deviance)

            return self.fold(of_part)

        if not self.has_intercept:
            return deviance(0.0)
        if self.data.offset is None and self.model.family.exponential:
            mean = np.divide(*self.fold(_weighted_response))
            if (anchor := Host().anchor(self.model, mean, 1.0)).mu == mean:
                return deviance(anchor.eta)
        intercept = np.arange(self.width) == self.constant_column
        null = self.restricted(intercept, self.fixed_model.replace(method="ml"))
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

        def of_part(part: Estimate) -> np.ndarray:
            weights = np.where(part.separated | part.boundary, 0, part.problem.weights)
            problem = part.problem._replace(
                model=self.model.replace(method="ml"), design=part.design(), weights=weights
            )
            return Host().sweep(problem, Trial(self.solution.params, False, 0.0)).information

        return self.fold(of_part)

    @property
    def observed_inverse(self) -> np.ndarray:
        """The inverse of the coefficients' observed information, on the basis, with theta fixed."""
        return masked_inverse(self.observed_information[: self.width, : self.width], self.kept)
