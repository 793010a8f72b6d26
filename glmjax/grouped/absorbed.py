"""Absorbed effects: a coefficient for every level of some factors, with no column for any.

The fit is reported on the columns less what the effects explain. There the coefficients are
orthogonal to the effects, which can then stand in the offset.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from glmjax.core.basis import Span
from glmjax.core.block import Block, Mark
from glmjax.core.dependence import Failed, Need, Shared
from glmjax.core.link import UNIT
from glmjax.core.model import Model
from glmjax.core.rows import Problem, Whole
from glmjax.core.rowwise import by_row
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import EXACTING, PATIENT_SWEEPS, Phase, Settings, State
from glmjax.core.sweep import Trial, sweep
from glmjax.data.groupings import Grouping, is_nested
from glmjax.designs.dense import Dense
from glmjax.diagnosis.recession import faces_of
from glmjax.errors import InputError
from glmjax.fitting import maxima
from glmjax.fitting.fit import fit
from glmjax.grouped import recession
from glmjax.grouped.factors import EXACT, Crossed, Factors, Regression
from glmjax.grouped.panel import Climbed, Panel, Within, climb, frame
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import masked_inverse
from glmjax.refusals import Refusal
from glmjax.rows.memory import InMemory

_QUICK = 12  # sweeps
_STRETCH = 20  # sweeps, after which separation is looked for
_THETA_ROUNDS = 200
_MOST_PULLS = 2**26
_OPEN = 1e-6  # what `Effects.probe` does to a row whose effects the fit does not determine


class Absorbed(NamedTuple):
    groupings: Sequence[Grouping]
    factors: Factors
    limits: np.ndarray  # by level: the infinite effect of one that was set aside, and else NaN

    @classmethod
    def of(cls, coded: Sequence[tuple[Grouping, np.ndarray]]) -> "Absorbed":
        groupings, codes = zip(*coded, strict=True)
        factors = Factors(codes, [len(own.levels) for own in groupings])
        return cls(groupings, factors, np.full(factors.width, np.nan))

    def subset(self, rows: np.ndarray) -> "Absorbed":
        return self._replace(factors=self.factors.subset(rows))

    def informative(self, model: Model, y: np.ndarray) -> tuple["Absorbed", np.ndarray]:
        """Which rows are in no level whose response never leaves an end of its range."""
        signs = recession.outward(model, y)
        rows, limits = recession.unvarying(self.factors, signs, np.ones(len(y), bool))
        return self._replace(limits=limits), rows

    def fit(self, problem: Problem, start: np.ndarray | None) -> Solution:
        """A `start` has no effects, so it is of no use."""
        model, block = problem.model, problem.rows.first
        X, nuisance = np.asarray(block.design.X), np.zeros(model.family.nuisance)
        fixed = model.replace(family=model.family.fixed(nuisance))
        search = _Search(fixed, block._replace(design=None), X, self.factors)
        found = search.quickly()
        if not found.state.converged:
            found = search.carefully(np.ones(X.shape[1], bool))
        variances = np.zeros(0)
        if len(nuisance) and found.state.converged:
            search, found, nuisance, variances = _with_theta(model, search, found)
        solution = _solution(self, search, found)
        covariance = np.pad(solution.covariance, (0, len(nuisance)))
        covariance[X.shape[1] :, X.shape[1] :] = variances if len(variances) else np.nan
        return solution._replace(params=np.r_[solution.params, nuisance], covariance=covariance)


class _Found(NamedTuple):
    """A maximum on some rows, and the frame that it was found in."""

    block: Block  # whose design is a `Panel`
    within: Within
    state: State
    crossed: Crossed
    border: Regression
    span: Span | None = None  # of a careful fit
    whole: Span | None = None  # before any row was found to be separated
    direction: Any = None

    @property
    def used(self) -> np.ndarray:
        return self.block.complete().weights > 0


@dataclass(frozen=True, eq=False)
class _Search:
    model: Model
    rows: Block
    X: np.ndarray
    factors: Factors

    @cached_property
    def signs(self) -> np.ndarray:
        return recession.outward(self.model, self.rows.y)

    def _block(self, columns: np.ndarray, used: np.ndarray) -> Block:
        weights = self.rows.weights if used.all() else self.rows.complete().weights * used
        return self.rows._replace(design=Panel(columns, self.factors), weights=weights)

    def climb(self, block: Block, start: Any, quick: bool, sweeps: int) -> Climbed:
        columns = block.design.columns
        sizes = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        # The weights are one step out of date, which among many rows averages out.
        laxity = np.clip(len(block.y) / 5000, EXACTING, 200)
        reach = np.r_[sizes, np.ones(self.factors.width)]
        settings = Settings(None, reach, quick=quick, max_sweeps=sweeps, laxity=laxity)
        return climb(self.model, block, start, settings)

    @cached_property
    def _varied(self) -> np.ndarray:
        return recession.unvarying(self.factors, self.signs, self.rows.complete().weights > 0)[0]

    @cached_property
    def _tied(self) -> np.ndarray:
        return recession.tied(self.factors, self.signs, self._varied)

    def quickly(self) -> _Found:
        within = Within.centred(self.X, self.factors)
        block = self._block(within.columns, self._varied)
        return _Found(block, within, *self.climb(block, None, True, _QUICK))

    def carefully(self, allowed: np.ndarray) -> _Found:
        """Each round finds the rank on the rows that are left, and a maximum or a separation."""
        used, direction, moves = self._tied, np.zeros(len(allowed)), np.zeros(len(self.X))
        within, whole = frame(self.X, self.factors, self._varied, allowed)
        while True:
            span = whole
            if used.sum() < self._varied.sum():
                within, span = frame(self.X, self.factors, used, whole.kept)
            to_coef = span.basis.matrix[:, span.kept]
            block = self._block(to_coef.T @ within.columns, used)
            climbed, proof = self._climb_or_prove(block, used)
            if proof is None:
                return _Found(block, within, *climbed, span, whole, direction)
            # The earlier direction must outweigh this one in the rows that it separated.
            own, earlier = self.signs * block.design.times(proof), moves > 0
            weight = 1 + 2 * (abs(own[earlier]) / moves[earlier]).max(initial=0)
            direction = weight * direction + to_coef @ proof[: to_coef.shape[1]]
            separated = used & recession.moved(block.design, proof, self.signs)
            moves = (weight * moves + own) * (earlier | separated)
            used = recession.unvarying(self.factors, self.signs, used & ~separated)[0]

    def _climb_or_prove(self, block: Block, used: np.ndarray) -> tuple[Climbed, Any]:
        """After each stretch of the solver's run, its direction is tried as a proof."""
        start: Any = None if used.any() else np.zeros(block.design.width)
        for turn in range(PATIENT_SWEEPS // _STRETCH):
            state = (climbed := self.climb(block, start, False, _STRETCH)).state
            for step in [] if state.converged and not turn else [state.step, state.params]:
                if (proof := recession.prove(block.design, step, self.signs, used)) is not None:
                    return climbed, proof
            if state.phase != Phase.STUCK or np.array_equal(state.params, start):
                break
            start = state.params
        return climbed, None


def _with_theta(
    model: Model, search: _Search, found: _Found
) -> tuple[_Search, _Found, np.ndarray, np.ndarray]:
    """Theta and the means are orthogonal, so each is fitted in turn."""
    block, nuisance = found.block, np.zeros(1)
    level = block._replace(design=Dense(np.ones((len(block.y), 1))))
    settings = Settings(np.ones(2, bool), np.ones(1), quick=False, max_sweeps=PATIENT_SWEEPS)
    for _ in range(_THETA_ROUNDS):
        last = nuisance
        means = Problem(model, InMemory(level._replace(offset=block.predictor(found.state.params))))
        own = Solution.of(maxima.climb(means, np.r_[0, last], settings)) if last else fit(means)
        if own.failure:
            break
        if abs((nuisance := abs(own.params[1:])) - last) <= 1e-8 * nuisance + 1e-12:
            return search, found, nuisance, own.covariance[1:, 1:]
        search = replace(search, model=model.replace(family=model.family.fixed(nuisance)))
        state, crossed, _ = search.climb(block, found.state.params, False, PATIENT_SWEEPS)
        state = state._replace(sweeps=state.sweeps + found.state.sweeps)
        if not (found := found._replace(state=state, crossed=crossed)).state.converged:
            break
    stuck = found.state._replace(phase=Phase.STUCK)
    return search, found._replace(state=stuck), nuisance, np.zeros(0)


def _solution(absorbed: Absorbed, search: _Search, found: _Found) -> Solution:
    model, factors, state, span = search.model, search.factors, found.state, found.span
    p = search.X.shape[1]
    if not state.converged:
        trouble = Failed(_ON_LIMIT if model.bounded else _FLAT)
        nothing = np.full((p, p), np.nan)
        return Solution(nothing[0], nothing, state.sweeps, Failure.NO_MAXIMUM, shared=trouble)

    crossed, params = found.crossed, np.zeros(p)
    if not model.canonical:
        last = Trial(state.params, model.family.exponential, 0.0)
        crossed = sweep(model, found.block, last).information.crossed
    kept, to_coef = (span.kept, span.basis.matrix) if span else (np.ones(p, bool), np.eye(p))
    params[kept], effects = np.split(state.params, [kept.sum()])
    if span:
        within = found.within.under(crossed)
    else:
        explained = crossed.regress(found.within.columns, EXACT, found.border.effects).effects
        within = found.within.less(factors, explained)
    effects = effects + (within.centres - found.within.centres) @ (to_coef @ params)
    noise = 1e-9 * np.ptp(search.X, axis=0) * span.dependent if span else np.zeros(p)
    columns = _denoised(within.columns.T, noise)
    design = Dense(columns @ to_coef if span else columns)
    covariance = masked_inverse(design.gram(crossed.weights), kept)

    in_use = factors if found.used.all() else factors.subset(found.used)
    shared = Effects(
        absorbed.groupings,
        np.where(in_use.present, effects, absorbed.limits),
        within.centres,
        noise,
        in_use.rank,
    )
    shared.shift, shared.columns = factors.times(effects), columns
    shared.premises = sorted(factors.codes, key=lambda codes: codes[:1000].tobytes())
    shared.fitted = _Fitted(model, found.block._replace(design=design), crossed, in_use, params)
    marks = Whole((search.rows.complete().weights > 0) * ~found.used * np.int8(Mark.SEPARATED))
    solution = Solution(params, covariance, state.sweeps, marks=marks, shared=shared)
    return _diagnosed(solution, search, found) if span else solution


def _diagnosed(solution: Solution, search: _Search, found: _Found) -> Solution:
    span, whole = found.span, found.whole
    assert span
    assert whole
    diverging = span.dependent & whole.kept & (span is not whole)

    def forced(term: int) -> bool:
        """Otherwise the same rows are separated without it, and it may have either sign."""
        others = whole.kept & (np.arange(len(diverging)) != term)
        return search.carefully(others).used.sum() > found.used.sum()

    signs = [diverging[j] and forced(j) for j in range(len(diverging))] * np.sign(found.direction)
    solution = solution._replace(
        basis=span.basis,
        kept=span.kept,
        aliased=~whole.kept,
        diverging=diverging,
        signs=signs,
        null=np.where(whole.kept, span.null, whole.null),
        direction=found.direction * diverging,
        separates=np.True_,
    )
    if not diverging.any():
        return solution
    # Only the rows that the effects cannot move on their own bound the columns' directions.
    shared: Any = solution.shared
    held = search.rows.complete().weights * (abs(search.factors.times(shared.probe)) < _OPEN)
    rows = Whole(Block(Dense(shared.columns), search.rows.y, held))
    return solution._replace(faces=faces_of(Problem(search.model, rows), solution))


def _denoised(columns: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.where(abs(columns) <= noise, 0, columns) if noise.any() else columns


_FLAT = (
    "The fit did not converge. The likelihood is all but flat, as when a term and the absorbed "
    "effects nearly separate some rows. Merge rare levels, or use fewer terms."
)
_ON_LIMIT = (
    "The fit did not converge. With absorbed effects no mean may lie on a limit of its range, "
    "where this link can put it. Use the family's log or logit link, or write the factor as C(g)."
)


class _Fitted(NamedTuple):
    """What a saved model does not keep."""

    model: Model
    rows: Block  # on the basis
    crossed: Crossed
    in_use: Factors
    params: np.ndarray


@dataclass(eq=False)
class Effects(Shared):
    groupings: Sequence[Grouping]
    effects: np.ndarray  # by level, beside the columns less their `centres`
    centres: np.ndarray
    noise: np.ndarray  # by column: what is left of one that the effects explain
    rank: float = 0
    fitted: Any = field(default=None, repr=False)

    title, clustered = "absorbed effects", "HC1"
    effects_name, remedy = "the absorbed effects", "merge rare levels, or drop those terms"
    refusals = {  # noqa: RUF012
        Need.MEAN_ERRORS: Refusal.ABSORBED_INTERVAL,
        Need.CR2: Refusal.ABSORBED_CR2,
    }

    @property
    def variables(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.labels)

    @property
    def labels(self) -> Mapping[str, Sequence[Any]]:
        return {
            name: own.levels.unique(k).tolist()
            for own in self.groupings
            for k, name in enumerate(own.columns)
        }

    def _factors(self, codes: Sequence[np.ndarray] = ()) -> Factors:
        return Factors(codes, [len(own.levels) for own in self.groupings])

    def tables(self, coef: np.ndarray) -> dict[str, pd.Series]:
        """Beside the design's own columns. The first factor holds the constant."""
        effects, tables = self.effects - self.centres @ coef, {}
        for own, slots in zip(self.groupings, self._factors().slots, strict=True):
            table = pd.Series(effects[slots], own.levels, name="effect")
            tables[own.name] = own.in_order(table[np.isfinite(effects[slots])])
        first, *others = tables
        for name in others if len(tables[first]) else ():
            tables[first] += (constant := tables[name].iloc[0])
            tables[name] -= constant
        return tables

    @cached_property
    def probe(self) -> np.ndarray:
        """A change of the effects that moves no fitted row, and any other that they leave open."""
        factors = self.fitted.in_use
        probe = np.random.default_rng(0).uniform(1, 2, factors.width)
        crossed = Crossed(factors, np.ones(len(factors.codes[0])))
        for _ in range(2):
            probe -= crossed.regress(factors.times(probe)[None], 1e-6).effects[:, 0]
        return probe

    @np.errstate(invalid="ignore")
    def place(self, X: Any, new: Any) -> tuple[np.ndarray, np.ndarray]:
        codes = [own.find(new) for own in self.groupings]
        factors, shift = self._factors(codes), np.zeros(len(X))
        shift += factors.times(self.effects)
        open = np.isfinite(shift) & (abs(factors.times(self.probe)) > _OPEN)
        shift[open | (np.min(codes, axis=0) < 0)] = np.nan
        columns = _denoised(np.asarray(X) - factors.times(self.centres).T, self.noise)
        columns[~np.isfinite(shift)] *= 0
        return columns, shift

    def rank_outside(self, clusters: Sequence[np.ndarray]) -> float:
        factors, used, rank = self.fitted.in_use, self.fitted.rows.complete().weights > 0, self.rank
        clusters = clusters if used.all() else [codes[used] for codes in clusters]
        for codes, slots in zip(factors.codes, factors.slots, strict=True):
            if any(is_nested(codes, own) for own in clusters):
                rank -= factors.present[slots].sum() - 1
        return max(rank, 1) if self.rank else 0

    def uncentred(self, coef: np.ndarray) -> Shared:
        own = copy(self)
        own.shift = self.shift - self.fitted.crossed.factors.times(self.centres @ coef)
        own.columns = None
        return own

    def pulls(self, slopes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        factors, count = self.fitted.crossed.factors, groups.max() + 1
        if count * factors.width > _MOST_PULLS:
            raise InputError(
                f"Each of {count:,} groups' errors rests on {factors.width:,} absorbed effects, "
                "which is too many to hold. Use fewer groups in `by`."
            )
        pairs = zip(factors.codes, factors.sizes, strict=True)
        sums = (np.bincount(groups * size + codes, slopes, count * size) for codes, size in pairs)
        return np.hstack([own.reshape(count, -1) for own in sums])

    def follows(self, pulls: np.ndarray) -> np.ndarray:
        return -pulls @ self.centres

    def loadings(self, pulls: np.ndarray) -> np.ndarray:
        crossed = self.fitted.crossed
        return crossed.factors.times(crossed.answer(pulls.T, 1e-8))

    def leaves_open(self, pulls: np.ndarray) -> np.ndarray:
        if self.fitted.in_use is self.fitted.crossed.factors:
            return super().leaves_open(pulls)
        return abs(pulls @ self.probe) > _OPEN * (1 + abs(pulls).sum(axis=1))

    def spreads(self) -> np.ndarray:
        if (spreads := self.fitted.crossed.spreads) is None:
            raise Refusal.ABSORBED_LEVERAGE.error()
        return spreads

    @cached_property
    def bias(self) -> float:
        """The share of a binary model's estimates that is bias, to first order in the number of
        rows in a level, as Fernandez-Val and Weidner give it."""
        model, rows, crossed, _, params = self.fitted
        if model.family.means != UNIT or model.bounded or not params.any():
            return 0.0
        design, eta = rows.design, rows.predictor(params) + self.shift
        spreads = crossed.factors.times(
            1 / np.where(crossed.diagonal > 0, crossed.diagonal, np.inf)
        )
        pulls = np.nan_to_num(by_row(_bend, model, eta)) * crossed.weights * spreads
        size = params @ design.gram(crossed.weights) @ params
        return float(-design.project(pulls) @ params / (2 * size))

    def notes(self) -> Sequence[str]:
        slots, fitted = self._factors().slots, np.isfinite(self.effects)
        parts = (
            f"{own.name} ({fitted[at].sum():,} levels)"
            for own, at in zip(self.groupings, slots, strict=True)
        )
        note = f"Absorbed effects: {', '.join(parts)}."
        if self.bias >= 0.005:
            note += (
                f" Each rests on few rows, which biases the estimates away from zero: about "
                f"{min(self.bias, 1):.0%} of their size is bias. For a logit model of one factor, "
                "`strata=` has none."
            )
        return [note]


def _bend(model: Model, eta: Array) -> Array:
    return slope(lambda eta: jnp.log(abs(slope(model.link.inverse, eta))), eta)
