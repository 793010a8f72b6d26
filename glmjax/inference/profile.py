"""Profile-likelihood intervals. The search for every limit advances together, as one batch."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from glmjax.core import solver
from glmjax.core.block import Block
from glmjax.core.dependence import Need
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.status import Status
from glmjax.core.sweep import Sums, Trial
from glmjax.data import Dataset
from glmjax.designs.traced import Columns
from glmjax.diagnosis.task import Task, prepare
from glmjax.errors import ConvergenceError, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.fitting import chunks
from glmjax.fitting.batch import Chunk, Plan
from glmjax.fitting.firth import reduce_bias
from glmjax.fitting.maxima import climb
from glmjax.inference import components, wald
from glmjax.inference.sandwich import counted
from glmjax.numerics.linalg import masked_inverse, unsigned
from glmjax.numerics.threads import with_progress

_ROUNDS = 100
_APPROACH = np.linspace(0, 1, 17)[1:]  # shares of the way to a value too far to start from
_STRIDE = 10.0  # the most that a step adds to a predictor, where information has died away
_SPENT = 1e-11  # of log-likelihood, or of information, what makes no difference
_TOLERANCE = 1e-8  # on the root of the likelihood-ratio statistic


def has_objective(model: Model) -> bool:
    """Whether the estimate maximises anything. Firth's does only with the canonical link."""
    return model.method != "firth" or model.canonical


@np.errstate(all="ignore")
def signed_roots(estimate: Estimate) -> np.ndarray:
    """Of the likelihood-ratio statistic for each coefficient's being zero, on the same profile."""
    estimate.shared.require(Need.LIKELIHOOD)
    if estimate.shared.marginal:
        return components.coefficient_roots(estimate)
    terms, profile = np.flatnonzero(~np.isnan(estimate.coef)), _Profile(estimate)
    coef, roots = estimate.coef[terms], np.full(estimate.width, np.nan)
    sides = 1 * (coef < 0)
    rises = profile.rise(sides, terms, np.zeros(len(terms)))
    if (far := ~np.isfinite(rises) & np.isfinite(coef)).any():  # then go there by steps
        for share in _APPROACH:
            rises[far] = profile.rise(sides[far], terms[far], (1 - share) * coef[far])
    roots[terms] = np.sign(coef) * np.sqrt(np.maximum(rises, 0) / estimate.dispersion)
    return roots


@np.errstate(all="ignore")
def penalized_rise(estimate: Estimate, constraints: np.ndarray, gaps: np.ndarray) -> float:
    """The rise in penalised deviance when these rows on the basis move by `-gaps`.

    The penalty keeps every column, so that the two deviances are of one objective.
    """
    if not len(gaps):
        return 0.0
    profile, kept = _Profile(estimate), estimate.kept
    Q, R = np.linalg.qr(constraints[:, kept].T, "complete")
    normals, free = np.zeros((len(gaps), estimate.width)), np.zeros((estimate.width,) * 2)
    normals[:, kept], free[kept, : len(Q) - len(gaps)] = Q[:, : len(gaps)].T, Q[:, len(gaps) :]
    pull = normals @ estimate.expected_inverse
    move = -np.linalg.solve(pull @ normals.T, np.linalg.solve(R[: len(gaps)].T, gaps)) @ pull
    for shares in ([1.0], _APPROACH):
        params = estimate.solution.params[: estimate.width]
        for step in np.diff(shares, prepend=0):
            (params,), (misfit,) = profile.held((params + step * move)[None], free[None])
        if np.isfinite(misfit):
            return float(misfit - profile.best)
    raise ConvergenceError('The model under test has no penalised fit. Use test="wald".')


@np.errstate(all="ignore")
def profile_limits(estimate: Estimate, level: float, df: float) -> np.ndarray:
    """Lower and upper limits, shape (2, p), where the root of the likelihood-ratio statistic
    reaches the quantile of t on `df`. An estimated theta is held fixed, as in R."""
    estimate.shared.require(Need.LIKELIHOOD)
    if estimate.shared.marginal:
        return components.coefficient_limits(estimate, level)
    profile, coef = _Profile(estimate), estimate.coef
    target, sides = wald.quantile(level, df), np.array([[-1.0], [1.0]])
    limits = np.where(estimate.diverging, sides * np.inf, np.nan)
    wanted = (np.isfinite(coef) | (coef * sides < 0)) & (estimate.dispersion > 0)
    side, terms = np.nonzero(wanted)
    signs = sides[side, 0]

    def excess(which: np.ndarray, distance: np.ndarray) -> np.ndarray:
        rise = profile.rise(side[which], terms[which], origin[which] + signs[which] * distance)
        return np.sqrt(np.maximum(rise, 0) / estimate.dispersion) - target

    origin = np.where(np.isfinite(coef), coef, 0)[terms]
    distance = _find_roots(excess, target * profile.scale[terms], np.isfinite(coef[terms]), target)
    limits[wanted] = origin + signs * distance
    return limits


def _find_roots(
    excess: Callable[..., np.ndarray], guess: np.ndarray, anchored: np.ndarray, depth: float
) -> np.ndarray:
    """The roots of increasing functions, by secant steps kept within a bracket.

    An `anchored` function is `-depth` at zero. The others only approach that, far below zero.
    Each is infinite past the values that the link allows, and a root may lie on that edge. A
    value of NaN is a failed fit, which is tried again from nearer the last good one.
    """
    low, high = np.where(anchored, 0, -np.inf), np.full(len(guess), np.inf)
    last, last_value = np.where(anchored, 0, np.nan), np.full(len(guess), -depth)
    x, roots = np.where(anchored, guess, 0), np.full(len(guess), np.nan)
    waiting, value = np.ones(len(guess), bool), np.zeros(len(guess))
    for _ in range(_ROUNDS):
        if not waiting.any():
            break
        value[waiting] = excess(np.flatnonzero(waiting), x[waiting])
        failed = np.isnan(value)
        low, high = np.where(value < 0, x, low), np.where(value >= 0, x, high)
        secant = x - value * (x - last) / (value - last_value)
        stride = 2 * abs(x) + guess
        fallback = np.select(
            [np.isinf(high), np.isinf(low)], [x + stride, x - stride], (low + high) / 2
        )
        fallback = np.where(failed, (x + last) / 2, fallback)
        usable = (
            (secant >= low)
            & (secant <= high)
            & np.isfinite(last_value)
            & (abs(secant - x) < 2 * stride)
        )
        # The error of a secant step is about the product of the last two.
        close = usable & (abs(value * last_value) < _TOLERANCE) & (abs(value) < 1e-4)
        edge = high - low < 1e-9 * guess
        flat = (
            np.isinf(high)
            & (x > last + guess)
            & (abs(value - last_value) < 1e-9)
            & (value > 1e-3 - depth)
        )
        found = np.select([close, edge, flat | (low > 1e12 * guess)], [secant, low, np.inf], np.nan)
        roots = np.where(waiting, found, roots)
        waiting &= np.isnan(found) & ~(failed & ~(abs(x - last) > 1e-3 * guess))
        last, last_value = np.where(failed, last, x), np.where(failed, last_value, value)
        x = np.where(usable & (secant != x), secant, fallback)
    return roots


def _free_beside(normals: np.ndarray, kept: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each constraint, the moves that keep it. It is solved for the coordinate that it weighs
    most, and the others are free."""
    each, pivots = np.arange(len(normals)), (abs(normals) / (reach + ~kept)).argmax(axis=1)
    free = np.tile(np.diag(kept * 1.0), (len(normals), 1, 1))
    free[each, pivots] -= normals / normals[each, pivots, None]
    return free


class _Profile:
    """Fits with one coefficient held at a given value."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.model = estimate, estimate.fixed_model
        estimate.shared.require(Need.LIKELIHOOD)
        if not has_objective(self.model):
            raise InputError(
                "Firth's method has no penalised likelihood to profile with the "
                f'{self.model.link.name} link. Use conf_int(method="wald"), or fit with '
                'method="jeffreys".'
            )
        self.latest = np.tile(estimate.solution.params[: estimate.width], (2, estimate.width, 1))
        # Holding a finite term leaves the same rows separated, so it is fitted without them.
        self.plain = ~estimate.diverging & (not estimate.on_boundary.size)
        self.plain &= not estimate.solution.shared or self.model.method != "ml"
        to_coef, spread = estimate.to_coef, estimate.expected_inverse
        self.pull = to_coef @ spread  # how the fit follows each coefficient
        self.variance = (self.pull * to_coef).sum(axis=1)
        self.scale = np.where(
            estimate.diverging | ~(self.variance > 0),
            1 / estimate.column_sizes,
            np.sqrt(self.variance * estimate.dispersion),
        )
        self.best = estimate.totals.deviance
        if self.model.method != "ml":
            kept = np.ix_(estimate.kept, estimate.kept)
            self.best += np.linalg.slogdet(spread[kept])[1] * estimate.dispersion

    def rise(self, sides: np.ndarray, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rise in (penalised) deviance. Infinite if no fit is feasible, NaN if it failed."""
        misfits, plain = np.full(len(terms), np.nan), self.plain[terms]
        if plain.any():
            misfits[plain] = self._near(sides[plain], terms[plain], values[plain])
        if self.model.method != "ml":
            return np.where(np.isnan(misfits) & self.model.bounded, np.inf, misfits - self.best)
        if self.model.family.joint:  # where holding any term may bring another back from its limit
            hard, fit = np.arange(len(terms) * self.estimate.diverging.any()), self._afresh
        else:
            hard, fit = np.flatnonzero(np.isnan(misfits)), self._alone
        for i in with_progress(hard, len(hard), " fits"):
            misfits[i] = np.fmin(misfits[i], fit(terms[i], values[i]))
        return misfits - self.best

    @cached_property
    def _padded(self) -> tuple[Block, np.ndarray]:
        """The problem on its basis at a standard width, so that formulas share one program."""
        block, design = self.estimate.block, self.estimate.design()
        columns = 0, -design.width % 4 if design.width > 8 else 8 - design.width
        Z = Columns(np.pad(design.take(slice(None)).T, (columns, (0, 0))))
        weights = block.weights * ~self.estimate.separated
        return Block(Z, block.y, weights, block.offset), np.pad(design.reach, columns)

    def _near(self, sides: np.ndarray, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """From each term's latest fit on that side."""
        estimate, kept, misfits = self.estimate, self.estimate.kept, np.empty(len(terms))
        reach = self._padded[1] if estimate.profilable else self._reach

        def work(members: np.ndarray) -> None:
            held = terms[members]
            starts, normals = self.latest[sides[members], held], estimate.to_coef[held] * kept
            shifts = (values[members] - (starts * normals).sum(axis=1)) / self.variance[held]
            free = _free_beside(normals, kept, reach[: len(kept)])
            params, misfits[members] = self.held(starts + shifts[:, None] * self.pull[held], free)
            good = np.isfinite(misfits[members])
            self.latest[sides[members[good]], held[good]] = params[good]

        if estimate.profilable:
            rows = len(self._padded[0].y)
            chunks.each(chunks.split(np.arange(len(terms)), rows, len(reach), total=1), work)
        else:
            for member in with_progress(range(len(terms)), len(terms), " fits"):
                work(np.array([member]))
        return misfits

    def held(self, starts: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, ...]:
        """The parameters and misfits of fits that move only along the columns of `free`."""
        if self.estimate.profilable:
            return self._as_batch(starts, free)
        shared = self.estimate.solution.shared
        fits = map(shared.held if shared else self._in_turn, starts, free)
        return tuple(map(np.array, zip(*fits, strict=True)))

    @cached_property
    def _reach(self) -> np.ndarray:
        return self.estimate.step_sizes[: self.estimate.width]

    @cached_property
    def _problem(self) -> tuple[Problem, float]:
        """On the basis, and its objective at the estimate."""
        estimate = self.estimate
        rows = estimate.rows_of(
            lambda part: part.conditioned._replace(weights=part.block.weights * counted(part))
        )
        problem = Problem(self.model, rows, nobs=estimate.nobs)
        peak = Trial(estimate.solution.params[: estimate.width], False, 0.0)
        return problem, problem.sweep(peak, False).objective

    def _in_turn(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        estimate, kept, (problem, peak) = self.estimate, self.estimate.kept, self._problem
        slack = _SPENT * estimate.dispersion
        settings = solver.Settings(free, self._reach, quick=False, max_sweeps=60, slack=slack)
        if self.model.method == "ml":
            state = climb(problem, start, settings)
            objective = state.objective
        else:
            state = reduce_bias(problem, start, settings, kept, warm=True)
            sums = problem.sweep(Trial(state.params, True, 0.0))
            volume = np.linalg.slogdet(sums.information[np.ix_(kept, kept)])[1]
            objective = sums.objective + estimate.dispersion * volume / 2
        misfit = estimate.totals.deviance + 2 * (peak - objective)
        return state.params, misfit if state.converged else np.nan

    def _as_batch(self, starts: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (block, reach), estimate, count = self._padded, self.estimate, len(starts)
        members = np.concatenate(chunks.split(np.arange(count), len(block.y), len(reach), total=1))
        none, pad = (0, 0), (0, len(reach) - estimate.width)
        chunk = Chunk(
            self.model,
            block,
            np.pad(starts[members], (none, pad)),
            np.pad(free[members], (none, pad, pad)),
            reach,
            np.pad(estimate.kept, pad),
            np.array([estimate.nobs]),
        )
        patient = self.model.method != "ml"
        plan = Plan("given", with_misfit=True, with_covariance=False, patient=patient)
        outcome = chunks.solve(chunk, plan)
        misfits = np.where(outcome.converged, outcome.misfit, np.nan)
        if patient and self.model.family.estimates_dispersion:  # which divides only the deviance
            deviances = chunks.solve(chunk._replace(start=outcome.params), Plan("known")).misfit
            misfits = deviances + (misfits - deviances) * estimate.dispersion
        return outcome.params[:count, : estimate.width], misfits[:count]

    def _alone(self, term: int, value: float) -> float:
        """By the whole of a fit, with its diagnosis, for which the term becomes an offset."""
        others = ~self.estimate.aliased
        others[term] = False

        def without(data: Dataset) -> Dataset:
            offset = value * data.X[:, term] + (0 if data.offset is None else data.offset)
            return replace(data, X=data.X * others, offset=offset)

        held = self.estimate.refitted(without, self.model)
        if held.status < Status.NOT_CONVERGED:
            return held.totals.deviance
        if self.model.bounded:
            return np.inf
        return held.totals.deviance if held.solution.sweeps > 10 else np.nan  # near its supremum

    @cached_property
    def _origin(self) -> tuple[Task, np.ndarray]:
        """The constant fit, and the information there."""
        task = prepare(self.estimate.problem.map(Block.complete))
        information = task.problem.sweep(Trial(task.params, True, 0.0)).information
        return task, unsigned(information, np.sqrt(abs(information.diagonal())) + ~task.span.kept)

    def _afresh(self, term: int, value: float) -> float:
        """With several predictors: from the constant fit, as far as the likelihood rises. A trace
        of the information there keeps the steps finite in the directions that run off."""
        (task, at_origin), allowed = self._origin, ~self.estimate.aliased
        normal, scale = task.span.basis.matrix[term] * allowed, np.sqrt(at_origin.diagonal())
        (free,) = _free_beside(normal[None], allowed, task.settings.reach)
        settings = task.settings._replace(free=free, slack=_SPENT * len(task.problem.rows))

        def propose(_: np.ndarray, sums: Sums) -> solver.Step:
            information = unsigned(sums.information, scale + ~allowed) + _SPENT * at_origin
            step = solver.newton(sums._replace(information=information), free)
            share = 1 / max(abs(step.step * settings.reach).max() / _STRIDE, 1)
            return solver.Step(share * step.step, share * step.promise, np.float64(1))

        pull = masked_inverse(at_origin, allowed) @ normal
        for shares in ([1.0], _APPROACH):
            params, move = task.params, pull * (value - normal @ task.params) / (normal @ pull)
            for share in np.diff(shares, prepend=0):
                start = params + share * move
                state = solver.maximize(self.model, task.problem.sweep, start, settings, propose)
                params = state.params
            if state.converged:
                return self.estimate.totals.deviance + 2 * (self._problem[1] - state.objective)
        return np.nan
