"""What every kind of batch does: fit its models in chunks, then its hard ones one by one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from glmjax.core.family import Family
from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.status import Status
from glmjax.data import Dataset, Encoder
from glmjax.data.random import RandomTerm
from glmjax.designs.traced import Augmented
from glmjax.errors import InputError
from glmjax.estimation.counts import Census
from glmjax.estimation.estimate import Estimate, estimate
from glmjax.families.exponential import NegativeBinomial
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Outcome, Plan
from glmjax.fitting.fit import Route
from glmjax.grouped.hierarchical import Hierarchical
from glmjax.grouped.identified import require_identified
from glmjax.inference.covariance import Covariance, covariance_of, for_fitting, takes_counts
from glmjax.interchange.processes import together
from glmjax.many.fits import Fits
from glmjax.many.sandwiches import Sandwiches, record
from glmjax.numerics.control import Array
from glmjax.numerics.threads import with_progress

WORTH_COMPILING = 200  # models, where a program takes long to compile and serves few batches
_COLD = Plan("cold")
_SANDWICH_CELLS = 2**21  # models times rows times columns, at a time
_WIDEST_CORRECTED = 32
_KEPT_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class Batch(ABC):
    """Models that differ in their data. `dropped` always marks the terms to hold at zero."""

    model: Model
    data: Dataset
    names: pd.Index
    _: KW_ONLY
    distributed: bool = False  # each process fits a share
    cov: str | None = None
    penalty: Shrinkage | None = None
    alpha: np.ndarray | None = None  # a given 1 / theta for each model
    variance_df: np.ndarray | None = None  # what the uncertainty of that is worth

    @property
    def terms(self) -> tuple[str, ...]:
        return self.encoder.terms

    @property
    def encoder(self) -> Encoder:
        return self.data.encoder

    @property
    def mixed(self) -> Hierarchical | None:
        own = self.data.dependence
        return own if isinstance(own, Hierarchical) and own.terms else None

    @cached_property
    def is_dependent(self) -> bool:
        return self.data.dependence is not None

    @cached_property
    def random_terms(self) -> Sequence[RandomTerm]:
        return [own.term for own in self.data.random]

    @property
    def shares_effects(self) -> bool:
        """Whether the models' random effects can be fitted in chunks."""
        return False

    @abstractmethod
    def dataset(self, member: int) -> Dataset:
        """One model's own rows."""

    def binary(self) -> np.ndarray:
        """The models that have no response above 1."""
        return np.full(len(self.names), self.data.y.max() <= 1)

    @cached_property
    def census(self) -> Census:
        """Of the rows of all the models."""
        return Census.of(self.data)

    def has_offset(self) -> bool:
        return self.data.offset is not None

    @cached_property
    def single_outcomes(self) -> bool:
        """Whether each row of every model is one yes or no, or one class."""
        return bool(self.data.classes or self.binary().all())

    def model_of(self, member: int | np.ndarray) -> Model:
        if self.alpha is None:
            return self.model
        return self.model.replace(family=NegativeBinomial(alpha=self.alpha[member]))

    def variance_df_of(self, member: int) -> float | None:
        return None if self.variance_df is None else float(self.variance_df[member])

    def fitted(self, member: int, route: Route = Route.USUAL) -> Estimate:
        """One model, as `gj.glm` fits it."""
        model = self.model_of(member)
        data = for_fitting(model, self.dataset(member), self.cov)
        return estimate(model, data, penalty=self.penalty, route=route)

    def covariance(self, member: int, fitted: Estimate) -> Covariance:
        covariance = covariance_of(fitted, self.cov, fitted.data.clusters)
        df = self.variance_df_of(member)
        return covariance if df is None else replace(covariance, variance_df=df)

    @cached_property
    def robust_kind(self) -> str:
        return self.cov or ("HC2" if len(self.data.clusters) == 1 else "HC0")

    def may_be_robust(self) -> np.ndarray:
        """The models whose errors are not the solver's, and perhaps a few more."""
        if self.cov or self.data.clusters:
            return np.full(len(self.names), self.cov != "model")
        if self.data.classes:
            return np.full(len(self.names), self.census.fractional)
        if self.census.fractional or (takes_counts(self.model) and not self.has_offset()):
            return self.binary()
        return np.zeros(len(self.names), bool)

    @np.errstate(all="ignore")
    def fit(
        self,
        dropped: np.ndarray | None = None,
        plan: Plan = _COLD,
        earlier: Fits | None = None,
        *,
        only: np.ndarray | None = None,
        with_errors: bool = False,
        with_covariances: bool = False,
    ) -> Fits:
        """All the models, or in this process `only` those under a mask. Any that `earlier` fits
        know the misfit of are not fitted again."""
        dropped = np.zeros(len(self.terms), bool) if dropped is None else dropped
        count, p, effects = (
            len(self.names),
            len(self.terms),
            sum(len(own.Z.T) for own in self.data.random),
        )
        layers = 2 + len(self.mixed.design.entries) if self.mixed and self.model.linear else 0
        layers *= count * layers * p**2 <= _KEPT_CELLS
        fits = Fits(count, p, with_covariances, effects, layers, len(self.encoder.smooths))
        if with_errors and not self.penalty:
            fits.wanted[:] = self.may_be_robust()
        if earlier is not None:
            known = np.isfinite(earlier.misfit)
            for name in vars(fits).keys() - {"wanted"}:
                getattr(fits, name)[known] = getattr(earlier, name)[known]

        def fit_share(own: Array) -> dict[str, np.ndarray]:
            status = fits.status[own].copy()
            fits.status[:], fits.status[own] = Status.INVALID, status
            self._fit_pending(fits, dropped, plan)
            return {name: values[own] for name, values in vars(fits).items()}

        if only is not None or not self.distributed:
            fit_share(slice(None) if only is None else only)
            return fits
        shares = np.array_split(np.arange(len(self.names)), jax.process_count())
        parts = together(lambda: fit_share(shares[jax.process_index()]))
        for share, part in zip(shares, parts, strict=True):
            for name, values in part.items():
                getattr(fits, name)[share] = values
        return fits

    def _fit_pending(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:
        family, dense = self.model.family, isinstance(self.data.X, np.ndarray)
        self.encoder.dropped_columns(dropped)  # which refuses a part of a term
        worth = not family.joint or len(self.names) >= WORTH_COMPILING
        if self.data.dependence:
            worth = self.shares_effects and len(self.names) >= WORTH_COMPILING // 4
        in_chunks = dense and worth and not self.penalty
        for member in fits.pending if family.categorical or not in_chunks else ():
            if not is_valid(self.model, self.dataset(member)):
                fits.status[member] = Status.INVALID
        if in_chunks and len(fits.pending):
            self.fit_together(fits, dropped, plan)
            fits.forget_failures()
            self.fit_separated(fits, dropped, plan)
        fits.forget_failures()
        for member in with_progress(pending := fits.pending, len(pending), " single models"):
            self.fit_alone(member, fits, dropped)
        members = np.flatnonzero(fits.wanted & fits.ended & ~fits.robust).tolist()
        for member in with_progress(members, len(members), " robust errors"):
            self._make_robust(member, fits)

    def fit_together(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:  # noqa: B027
        """Record every model that the quick solver can fit, and mark those with invalid data."""

    def fit_separated(self, fits: Fits, dropped: np.ndarray, plan: Plan) -> None:  # noqa: B027
        """Record any of the rest that have a faster way than each its own careful fit."""

    def fit_alone(
        self, member: int, fits: Fits, dropped: np.ndarray, route: Route = Route.USUAL
    ) -> Estimate:
        data, dropped = self.dataset(member), self.encoder.dropped_columns(dropped)
        data = replace(data, X=data.X * ~dropped) if dropped.any() else data
        fitted = estimate(self.model_of(member), data, penalty=self.penalty, route=route)
        fits.record_one(member, fitted)
        return fitted

    def _make_robust(self, member: int, fits: Fits) -> None:
        known, fitted = ~np.isnan(fits.coef[member]), self.fitted(member, Route.OFTEN)
        try:
            covariance = self.covariance(member, fitted)
            if covariance.robust or self.model.method != "ml":
                fits.record_covariance(member, covariance)
                fits.coef[member] = fitted.coef
        except InputError:  # `results[name]` gives the reason
            fits.se[member], fits.cov[member], fits.robust[member] = np.nan, np.nan, True
        fits.coef[member, ~known] = fits.se[member, ~known] = np.nan

    def solve(
        self,
        members: np.ndarray,
        chunk: Chunk,
        plan: Plan,
        fits: Fits,
        known: np.ndarray,
        to_coef: np.ndarray | None = None,
        rank: np.ndarray | None = None,
    ) -> None:
        """Fit a chunk and record it. By default the rank is the number of `known` terms."""
        plan = Plan("cold", with_covariance=False) if self.mixed else plan
        outcome, nobs = chunks.solve(chunk, plan), chunk.nobs[..., 0]
        rank = known.sum(axis=-1) if rank is None else rank
        if self.mixed:
            given = (self.by_row(members, option) for option in ("trials", "freq_weights"))
            peaks = self.mixed.solve(chunk._replace(start=np.nan_to_num(outcome.params)), *given)
            both, pearson = outcome.converged & peaks.converged, peaks.dispersion * (nobs - rank)
            outcome = Outcome(peaks.params, peaks.covariance, both, pearson, -2 * peaks.loglik)
        fits.record(members, self.model, outcome, nobs, rank, known, to_coef)
        if self.mixed:
            fits.record_effects(members, peaks, to_coef)
            return
        family, corrected = self.model.family, self.robust_kind in ("HC2", "HC3")
        simple = self.model.method == "ml" and not family.joint and self.clusters is not None
        if corrected:
            narrow = len(self.terms) <= _WIDEST_CORRECTED or not self.clusters
            simple = simple and family.exponential and narrow and len(self.data.clusters) < 2
        if simple and fits.wanted[members].any():
            self._record_sandwiches(members, chunk, outcome, fits, to_coef)

    @property
    def clusters(self) -> tuple[np.ndarray, ...] | None:
        """Of a chunk's rows, or None if the models differ in them."""
        return self.data.clusters

    def by_row(self, members: np.ndarray, option: str) -> np.ndarray | None:
        """An option's values in a chunk's rows."""
        return getattr(self.data, option)

    def _record_sandwiches(
        self, members: np.ndarray, chunk: Chunk, outcome: Outcome, fits: Fits, to_coef: Array
    ) -> None:
        """Whichever of these models it leaves are found one at a time."""
        block, p, kind = chunk.block.complete(), len(self.terms), self.robust_kind
        score, weight, slope = chunks.working_rows(chunk, outcome.params)
        given = (self.by_row(members, option) for option in ("freq_weights", "trials"))
        counts, trials = (np.broadcast_to(1.0 if v is None else v, score.shape) for v in given)
        chosen = fits.wanted[members] & fits.ended[members] & (np.diff(members, prepend=-1) != 0)
        chosen &= np.count_nonzero(weight, axis=1) > fits.rank[members]
        if not (self.cov or self.clusters):  # as `misspecified` decides
            unlike = takes_counts(self.model) and not self.has_offset()
            unlike = unlike | (block.weights / counts % 1 > 1e-9).any(axis=1)
            chosen &= unlike & (np.isin(block.y, (0, 1)) & (trials == 1) | (weight == 0)).all(
                axis=1
            )
        size = max(_SANDWICH_CELLS // (p * score.shape[1]), 1)
        for first in range(0, chosen.sum(), size):
            at = np.flatnonzero(chosen)[first : first + size]
            columns = block.design.columns
            columns = columns[at] if columns.ndim == 3 else columns[None]
            if isinstance(block.design, Augmented):
                columns = columns.repeat(len(at), axis=0)
                columns = np.concatenate([columns, block.design.candidate[at, None]], axis=1)
            variance = slope[at] ** 2 * counts[at] * trials[at] / weight[at]
            bread, some = outcome.covariance[at, :p, :p], members[at]
            own = Sandwiches(columns, bread, score[at], weight[at], variance, counts[at])
            record(own, kind, self.clusters or (), some, fits, to_coef)


def require_levels(model: Model, data: Dataset) -> None:
    """A model's own rows may have too few levels, where the whole table has enough."""
    if isinstance(data.dependence, Hierarchical) and len(data.y):
        require_identified(data.dependence.terms, data, model.linear)


def is_valid(model: Model, data: Dataset) -> bool:
    try:
        require_levels(model, data)
    except InputError:
        return False
    family = model.family
    given = [values for values in (data.weights, data.offset) if values is not None]
    finite = all(
        np.isfinite(values).all() for values in (data.X @ np.zeros(data.X.shape[1]), *given)
    )
    weighty = all((v > 0).all() for v in (data.weights, data.trials) if v is not None)
    y = data.y if data.trials is None else data.y / data.trials
    valid = bool(len(y) and finite and weighty and family.admits(y).all())
    return valid and not (family.categorical and lacks_classes(family, y))


def lacks_classes(family: Family, y: np.ndarray) -> bool:
    """Whether there is one class only, or a gap among ordered ones, whose thresholds would meet."""
    present = np.unique(y)
    return len(present) < 2 or (family.has_thresholds and np.ptp(present) >= len(present))


def with_nuisance(model: Model, free: np.ndarray, value: bool | np.ndarray = True) -> np.ndarray:
    """A mask of coefficients, followed by `value` for the family's estimated parameters."""
    extra = np.full((*free.shape[:-1], model.family.nuisance), value)
    return np.concatenate([free, extra], axis=-1)
