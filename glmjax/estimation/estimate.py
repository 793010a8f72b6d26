"""A fitted model in NumPy. Everything past the coefficients is computed when first asked for."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmjax.core.block import Block, Mark
from glmjax.core.dependence import Shared
from glmjax.core.family import Family
from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.rows import Problem, Rows, Whole, add, moments_of
from glmjax.core.rowwise import evaluate, limits_of
from glmjax.core.solution import Solution
from glmjax.core.start import constant_start, measure
from glmjax.core.statistics import Fitted, Totals, log_likelihood
from glmjax.core.status import Status, status_of, theta_of
from glmjax.core.sweep import Trial
from glmjax.data import Dataset
from glmjax.data.encoder import Encoded
from glmjax.data.ledger import Ledger
from glmjax.data.memory import check_width
from glmjax.data.tables import hold
from glmjax.designs.dense import Dense
from glmjax.designs.sparse import design_of
from glmjax.diagnosis.task import rebase
from glmjax.errors import InputError
from glmjax.estimation.counts import Census, Marked
from glmjax.estimation.posing import pose, rows_of
from glmjax.estimation.stream import Stream
from glmjax.estimation.totals import sum_totals
from glmjax.fitting.fit import Route, fit
from glmjax.fitting.path import Tracker
from glmjax.interchange import processes
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.sizes import sizes
from glmjax.numerics.threads import one_blas_thread
from glmjax.rows.memory import InMemory
from glmjax.rows.streamed import Streamed

T = TypeVar("T")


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


def total_of(first: Array, second: Array) -> Array:
    """Of two offsets, either of which may be None."""
    return second if first is None else first if second is None else first + second


def _stacked(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return (np.concatenate if isinstance(parts[0], np.ndarray) else pd.concat)(parts)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model, its rows and their solution.

    Covariances are kept on the solution's basis, where they are well conditioned. `to_coef`
    takes them, and the parameters, to the design's own columns.
    """

    model: Model
    data: Dataset  # with a stream, a sample of it
    solution: Solution
    penalty: Shrinkage | None = None  # then there is no covariance
    stream: Stream | None = None

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def encoder(self) -> Any:
        return self.data.encoder

    @property
    def shared(self) -> Shared:
        return self.solution.shared or Shared()

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.solution.params) - self.family.nuisance

    @property
    def nuisance(self) -> np.ndarray:
        return self.solution.params[self.width :]

    @cached_property
    def fixed_model(self) -> Model:
        """The model with theta, if it was estimated, held at its estimate."""
        return self.model.replace(family=self.model.family.fixed(self.nuisance))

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

    @cached_property
    @np.errstate(all="ignore")
    def rank(self) -> Any:
        """The number of coefficients that are not aliased; with a penalty, the effective number."""
        if self.penalty is None:
            return self.width - int(self.aliased.sum())
        strength = self.penalty.penalty.strength
        return round(Tracker(self.problem).effective_df(self.solution.params, strength), 6)

    @cached_property
    def to_coef(self) -> np.ndarray:
        basis = self.solution.basis
        return np.eye(self.width) if basis is None else basis.matrix

    @cached_property
    def coef(self) -> np.ndarray:
        """NaN where aliased or undetermined, and infinite where separation forces a sign."""
        solution = self.solution
        return solution.params[: self.width] if solution.basis is None else solution.coef

    @cached_property
    def finite_coef(self) -> np.ndarray:
        """Coefficients that fit the rows in play. With several predictors, they fit every row."""
        return self.coef if self.solution.basis is None else self.solution.finite_coef

    # Rows. Those of a stream are reached through `fold` and `map`, a batch at a time.

    @property
    def problem(self) -> Problem:
        """On the designs' own columns."""
        self._require_unchanged()
        return pose(self.model, self.data, self.penalty, self.stream)

    def fold(self, f: Callable[["Estimate"], T], merge: Callable[[T, T], T] = add) -> T:
        """`f` of this estimate on each batch of its rows, merged. In memory there is one."""
        if self.stream is None:
            return f(self)
        return self.stream.fold(lambda batch: f(self._on(batch)), merge)

    def map(self, f: Callable[["Estimate"], T]) -> T:
        """The same, for a function that gives an array or a pandas object by row. Of several
        processes, each gets its own rows."""
        return _stacked(self.local.fold(lambda part: [f(part)], operator.iadd))

    @property
    def local(self) -> "Estimate":
        """On this process's rows."""
        if self.stream is None:
            return self
        return replace(self, stream=replace(self.stream, everyone=processes.alone))

    @cached_property
    def vectors(self) -> "Estimate":
        """With this process's labels, responses, weights, offsets and marks in memory. Those of a
        stream come without their design."""
        if self.stream is None:
            return self

        def of_part(part: Estimate) -> pd.DataFrame:
            given = {k: v for k in Dataset.VECTORS if (v := getattr(part.data, k)) is not None}
            marks = np.select([part.separated, part.boundary], [Mark.SEPARATED, Mark.ON_BOUNDARY])
            return pd.DataFrame(given | {"marks": marks.astype(np.int8)}, part.data.index)

        table = self.map(of_part)
        rows = Ledger(self.stream.reader.source.n_rows, kept=table.index.to_numpy())
        own: Any = {name: values.to_numpy() for name, values in table.items()}
        solution = self.solution._replace(marks=Whole(own.pop("marks")))
        data = replace(self.data, X=np.empty((len(table), 0)), frame=None, _rows=rows, **own)
        return Estimate(self.model, data, solution, self.penalty)

    def place_of(self, batch: Dataset) -> Any:
        """The index of its rows among the `vectors`."""
        if self.stream is None:
            return slice(None)
        if batch is self.data:  # the sample, which only shows the batches' shapes
            return np.zeros(len(batch.y), int)
        first = int(self.vectors.data.positions.searchsorted(batch.index[0]))
        return slice(first, first + len(batch.y))

    def reading(self, names: Sequence[str]) -> "Estimate":
        """With batches that hold these columns too."""
        if self.stream is None:
            return self
        reader = self.stream.reader.with_columns(names)
        return replace(self, stream=replace(self.stream, reader=reader))

    def rows_of(self, f: Callable[["Estimate"], Any]) -> Rows:
        """`f` of this estimate on each batch, as rows to fit or to fold again."""
        if self.stream is None:
            return InMemory(f(self))
        first, count = f(self._at_hand), self.census.rows
        return Streamed(self.stream.fold, count, first, lambda batch: f(self._on(batch)))

    def _on(self, batch: Dataset) -> "Estimate":
        marked = self.solution.touches or self.diverging.any()
        marks = Whole(self.solution.marks.of_batch(batch)) if marked else None
        return Estimate(self.model, batch, self.solution._replace(marks=marks), self.penalty)

    @cached_property
    def _at_hand(self) -> "Estimate":
        """On the rows that are in memory: all of them, or a stream's sample."""
        return self if self.stream is None else replace(self, stream=None)

    def _require_rows(self) -> None:
        if self.stream is not None:
            raise TypeError("The rows of a stream are reached through `fold` or `map`.")

    def _require_unchanged(self) -> None:
        witness = vars(self).get("_witness")
        if witness is not None and not np.allclose(self._predictor(), witness, 1e-12, 1e-12):
            raise InputError(
                "X was changed after the fit, which keeps a reference to a large X and no copy. "
                "Fit again, or pass X.copy()."
            )

    @cached_property
    def block(self) -> Block:
        """On the designs' own columns, with arrays for weights and offset."""
        self._require_rows()
        block, columns = rows_of(self.data).first, self.shared.columns
        design = block.design if columns is None else Dense(columns)
        return block._replace(design=design, offset=self.offset).complete()

    @cached_property
    def offset(self) -> np.ndarray | None:
        """With the effects of the rows' groups, so that all else is conditional on those."""
        return total_of(self.data.offset, self.shared.shift)

    @cached_property
    def uncentred(self) -> "Estimate":
        """The same fit on the design's own columns, in which other values can be put."""
        if self.shared.columns is None:
            return self
        shared = self.shared.uncentred(self.finite_coef)
        return replace(self, solution=self.solution._replace(shared=shared))

    def encode(self, new: Any, **options: Any) -> Encoded:
        """`Encoder.encode`, with the effects of the new rows' groups in the offset."""
        encoded = self.encoder.encode(new := hold(new), **options)
        X, shift = self.shared.place(encoded.X, new)
        return encoded._replace(X=X, offset=total_of(encoded.offset, shift))

    @cached_property
    def conditioned(self) -> Block:
        """The same on the solution's basis."""
        return self.on_basis(self.block)

    def on_basis(self, block: Block) -> Block:
        """A block of these rows or of new ones, on the solution's basis. A saved model with several
        predictors has only `finite_coef` and `to_coef`."""
        basis = self.solution.basis
        return block if basis is None else rebase(block, self.solution.bases or [basis])

    def design(self, raw: bool = False) -> Dense:
        """The main design on the solution's basis, or if `raw`, every formula's own columns."""
        self._require_unchanged()
        whole = self.block.design if len(self.block.designs) == 1 else design_of(self.data.X)
        return whole if raw else self.conditioned.design

    @property
    def predictors(self) -> list[np.ndarray]:
        """Of the finite fit, as `Family.predictors` gives them."""
        return self.family.predictors(self.conditioned, self.solution.params)

    def _predictor(self) -> np.ndarray:
        eta = self.family.products(self.conditioned, self.solution.params)[0]
        return eta if self.offset is None else eta + self.offset

    @cached_property
    def finite_eta(self) -> np.ndarray:
        """The main predictor of the finite fit. If it is the only one, it means nothing in a
        separated row."""
        return self._predictor()

    @cached_property
    def separated(self) -> np.ndarray:
        return self._flags(self.solution.separated, len(self.block.y))

    @cached_property
    def boundary(self) -> np.ndarray:
        return self._flags(self.solution.boundary, len(self.block.y))

    @cached_property
    def limits(self) -> np.ndarray:
        """The predictor at the family's lowest and highest mean."""
        return limits_of(self.model)

    @cached_property
    def eta(self) -> np.ndarray:
        """The linear predictor: infinite in separated rows, and on its limit in boundary rows."""
        exact = self.separated | self.boundary
        if not exact.any():
            return self.finite_eta
        at_low = self.block.y == self.model.family.means[0]
        return np.where(exact, np.where(at_low, *self.limits), self.finite_eta)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many observations each row stands for."""
        frequencies = self.data.freq_weights
        return np.broadcast_to(1.0, self.block.y.shape) if frequencies is None else frequencies

    # What summaries and predictions need to know of the rows. A saved model keeps these.

    @cached_property
    def census(self) -> Census:
        return Census.of(self.data) if self.stream is None else self.stream.census

    @cached_property
    def separation(self) -> Marked:
        if not (self.diverging.any() or (self.solution.shared and self.separated.any())):
            return Marked()
        return self.fold(lambda part: Marked.of(part.data, part.separated), Marked.join)

    @cached_property
    def on_boundary(self) -> Marked:
        if not self.solution.touches:
            return Marked()
        return self.fold(lambda part: Marked.of(part.data, part.boundary), Marked.join)

    @cached_property
    def yes_or_no(self) -> bool:
        """Whether every response is 0 or 1, with no offset to make it a rate."""

        def of_part(part: Estimate) -> bool:
            return part.data.offset is None and bool(
                np.all((part.data.y == 0) | (part.data.y == 1))
            )

        return of_part(self) and (self.stream is None or self.fold(of_part, min))

    @cached_property
    def constant_column(self) -> int | None:
        """With one predictor, the first column of the design that is constant and not zero."""
        X = self.data.X
        first = np.asarray(X[:100])
        candidates = np.flatnonzero((first == first[0]).all(axis=0) & (first[0] != 0))
        found = (int(j) for j in candidates if (X[:, j] == first[0, j]).all())
        return None if self.family.joint else next(found, None)

    @cached_property
    def column_sizes(self) -> np.ndarray:
        """By coefficient: its column's largest absolute value, or 1 if that is zero."""
        sizes = measure(self._at_hand.problem).reach
        return sizes + (sizes == 0)

    @cached_property
    def profilable(self) -> bool:
        """Whether a profile of every term is affordable."""
        return isinstance(self.data.X, np.ndarray) and not (
            self.stream or self.family.joint or self.solution.shared
        )

    @cached_property
    def reach(self) -> float:
        """The largest predictor without its offset, which sets the scale of rounding errors."""
        own = self._at_hand
        return float(np.abs(own.finite_eta - own.block.offset).max())

    # Sums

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
        null = self.restricted(constant, self.fixed_model.replace(method="ml"))
        return float(null.totals.deviance) if null.status < Status.NOT_CONVERGED else np.nan

    @property
    def theta(self) -> float | None:
        """A negative binomial's, unless it has a formula."""
        if self.family.nuisance:
            return float(theta_of(self.nuisance))
        counts = getattr(self.family, "count", self.family)
        if counts.nuisance:
            return None if self.encoder.further["theta"] else float(np.exp(self.coef[-1]))
        alpha = vars(counts).get("alpha")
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
