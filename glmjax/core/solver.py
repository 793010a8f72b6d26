"""The solver: a state machine that takes one sweep's sums and proposes the next trial.

It takes Newton steps, and Fisher steps where the observed information is not positive definite.
A step is shortened until it is feasible and raises the objective enough. It stops when a step
would move the linear predictor by a negligible part of a typical working residual. That rule
ignores the scale of the response, the weights and the columns, and separated data never meet it,
because their steps stay long.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from glmjax.core.model import Model
from glmjax.core.sweep import Sums, Trial, least_curvature
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select, when
from glmjax.numerics.linalg import masked_inverse

QUICK_SWEEPS = 16  # ordinary data need about six
PATIENT_SWEEPS = 400
QUICK_CUTS = 5
EXACTING = 0.1  # a laxity at which standard errors from the last sweep have nine digits


class Phase(IntEnum):
    SEARCHING = 0
    FINISHING = 1  # converged; one more sweep finds the information at the final parameters
    CONVERGED = 2
    ILL_CONDITIONED = 3
    STUCK = 4


class Settings(NamedTuple):
    """Run-time settings, none of which causes a compilation."""

    free: Array  # a mask of the parameters that may move, or a matrix whose columns span the moves
    reach: Array  # each column's largest absolute value
    fisher: Array = False  # take Fisher steps throughout
    quick: Array = True  # give up at the first sign of a hard case
    max_sweeps: Array = QUICK_SWEEPS
    slack: Array = 0.0  # also stop when a step promises less than this gain
    inflation: Array = 0.0  # a variance inflation that a quick fit bears, if above `max_inflation`
    laxity: Array = 1.0  # multiplies the tolerance, if the information need not be current


class Step(NamedTuple):
    step: Array  # not finite if the information is not positive definite
    promise: Array  # the rise in the objective if it were linear
    inflation: Array  # the largest variance inflation
    covariance: Array = None


# Stands in for Newton's step, given the parameters and the sums there.
Proposal = Callable[[Array, Sums], Step]


class State(NamedTuple):
    params: Array  # the last accepted point, or the maximum once converged
    objective: Array
    score: Array
    information: Array  # once converged, the expected information if the family has one
    covariance: Array  # its inverse on the free parameters, and zero elsewhere
    step: Array
    promise: Array
    size: Array  # the step's length, in working residuals
    length: Array  # the fraction of the step now on trial
    rejections: Array  # in a row
    cuts: Array  # infeasible trials in all
    fisher: Array  # whether the next sweep is to sum the expected information
    sweeps: Array
    phase: Array

    @property
    def running(self) -> Array:
        return self.phase <= Phase.FINISHING

    @property
    def converged(self) -> Array:
        return self.phase == Phase.CONVERGED


def tolerance(like: Array) -> float:
    """The step size at which Newton's method stops, leaving an error of about its square."""
    return epsilon(like) ** 0.5


def max_inflation(like: Array) -> float:
    """The variance inflation up to which the normal equations give accurate standard errors."""
    return epsilon(like) ** -0.375


def initial(start: Array, settings: Settings) -> State:
    xp = namespace(start)
    real, zero = start.dtype.type, np.int32(0)
    unknown = xp.broadcast_to(real(np.nan), (len(start),) * 2)
    phase = xp.where(settings.max_sweeps > 0, zero, np.int32(Phase.STUCK))
    nowhere = xp.zeros_like(start)
    return State(
        *(start, real(-np.inf), nowhere, unknown, unknown, nowhere, real(0), real(np.inf), real(1)),
        *(zero, zero, xp.asarray(settings.fisher, bool), zero, phase),
    )


def trial(state: State, settings: Settings) -> Trial:
    """What to sweep next. A quick fit keeps off the limits, so it never ends on one unawares."""
    params = state.params + state.length * state.step
    margin = settings.quick * epsilon(params) ** 0.55 * _largest(params, settings.reach)
    return Trial(params, state.fisher, margin)


def advance(
    model: Model, state: State, sums: Sums, settings: Settings, propose: Proposal | None = None
) -> State:
    """Accept or shorten the last trial, whose sums these are, and propose the next."""
    xp, eps = namespace(sums.score), epsilon(sums.score)
    params = state.params + state.length * state.step
    feasible, diagonal = xp.isfinite(sums.objective), abs(sums.information.diagonal())
    rounding = 100 * eps * (abs(sums.objective) + diagonal @ params**2)
    gain = sums.objective - state.objective + xp.where(xp.isfinite(rounding), rounding, 0)
    improved = feasible & (gain >= 1e-4 * state.length * state.promise)

    if propose:  # which may be costly, and need not use a matrix
        idle = (state.step, state.promise, xp.ones_like(rounding))
        step, promise, inflation = when(improved, lambda _: propose(params, sums)[:3], idle)
        information, covariance = state.information, state.covariance
    else:
        step, promise, inflation, covariance = newton(sums, settings.free)
        information = sums.information
    has_fallback, singular = not model.canonical or model.method != "ml", eps**-0.85
    # Rounding can make a singular observed information look definite.
    doubtful = (inflation > singular) & ~state.fisher & has_fallback
    definite = xp.isfinite(step.sum() + inflation) & ~doubtful
    # A long step can gain overall and yet throw a few rows so far out that their weights vanish.
    collapsed = xp.any(covariance.diagonal() > 1e4 * state.covariance.diagonal())
    accepted = improved & definite & ~(collapsed & (state.length * state.size > 1))
    fall_back = improved & ~definite & ~state.fisher & has_fallback

    size, noise = _measure(model, params, step, sums, inflation, state, settings)
    goal = tolerance(params) * xp.where(state.fisher, 0.01, settings.laxity)
    at_noise = (size <= noise) & (size >= state.size)
    converged = (size <= goal) | at_noise | (abs(promise) < settings.slack)
    # The canonical links' weights change no faster than the predictor, so the information in hand
    # already belongs to the final parameters.
    done: Array = Phase.FINISHING if has_fallback and not propose else Phase.CONVERGED
    if model.family.joint:  # and so does an observed information, if the step is minute
        minute = (size <= EXACTING * tolerance(params)) & (abs(promise) < eps**0.75)
        done = xp.where(minute & ~state.fisher, Phase.CONVERGED, done)
    limit = xp.where(
        settings.quick, xp.maximum(max_inflation(params), settings.inflation), singular
    )
    phase = xp.where(inflation > limit, Phase.ILL_CONDITIONED, xp.where(converged, done, 0))
    forward = state._replace(
        params=xp.where(phase == Phase.CONVERGED, params + step, params),
        objective=sums.objective,
        score=sums.score,
        information=information,
        covariance=covariance,
        step=step,
        promise=promise,
        size=size,
        length=xp.ones_like(size),
        rejections=xp.zeros_like(state.rejections),
        fisher=xp.where(phase == Phase.FINISHING, model.family.exponential, settings.fisher),
        phase=phase,
    )
    finished = forward._replace(
        params=params, phase=xp.where(feasible & definite, Phase.CONVERGED, Phase.STUCK)
    )

    length = state.length * xp.exp2(-1.0 - state.rejections).astype(size.dtype)
    cuts = state.cuts + (~feasible & model.bounded)
    hopeless = xp.isinf(state.objective) | (length * state.size < eps)
    backward = state._replace(
        length=length,
        rejections=state.rejections + 1,
        cuts=cuts,
        fisher=xp.asarray(settings.fisher),
        phase=xp.where(hopeless | (settings.quick & (cuts > QUICK_CUTS)), Phase.STUCK, 0),
    )

    new = select(fall_back, state._replace(fisher=np.True_), backward)
    new = select(state.phase == Phase.FINISHING, finished, select(accepted, forward, new))
    spent = (new.phase == Phase.SEARCHING) & (
        state.sweeps + 1 >= settings.max_sweeps * (1 + 3 * settings.fisher)
    )
    phase = xp.where(spent, Phase.STUCK, new.phase).astype(np.int32)
    return new._replace(sweeps=state.sweeps + 1, phase=phase)


def maximize(
    model: Model,
    sweep: Callable[[Trial], Sums],
    start: Array,
    settings: Settings,
    propose: Proposal | None = None,
) -> State:
    """Run the machine to its end: as a `while_loop` under a trace, and as a Python loop if not."""
    return repeat(
        lambda state: state.running,
        lambda state: advance(model, state, sweep(trial(state, settings)), settings, propose),
        initial(start, settings),
    )


def _largest(params: Array, reach: Array) -> Array:
    """The most that any one coefficient adds to a row's predictor."""
    return (abs(params[: len(reach)]) * reach).max(initial=0)


def newton(sums: Sums, free: Array) -> Step:
    """Newton's step within the free directions."""
    xp, information = namespace(sums.score), sums.information
    moving = free if free.ndim == 1 else xp.any(free != 0, axis=0)
    reduced = information if free.ndim == 1 else free.T @ information @ free
    inverted = masked_inverse(reduced, moving)
    variances = xp.diagonal(inverted)
    # A column so small that its square is near underflow needs rescaling, like a collinear one.
    underflow = variances * np.finfo(reduced.dtype).tiny ** 0.9 * max_inflation(reduced)
    inflation = (variances * xp.diagonal(reduced) + underflow).max(initial=1)
    covariance = inverted if free.ndim == 1 else free @ inverted @ free.T
    step = covariance @ sums.score
    return Step(step, sums.score @ step, inflation, covariance)


def _measure(
    model: Model,
    params: Array,
    step: Array,
    sums: Sums,
    inflation: Array,
    state: State,
    settings: Settings,
) -> tuple[Array, Array]:
    """A step's size in working residuals, and the size that rounding alone could explain."""
    xp, reach, eps = namespace(step), settings.reach, epsilon(step)
    p, tiny = len(reach), np.finfo(step.dtype).tiny
    scale = xp.where(reach > 0, reach, 1)
    weight = (abs(sums.information.diagonal()[:p]) / scale / scale).sum() + tiny
    rounding = eps * (_largest(params, reach) + xp.sqrt(abs(sums.objective) / weight))
    unit = 1 if model.dimensionless else sums.tension / weight + rounding + tiny
    size = _largest(step, reach) / unit
    if model.family.nuisance:
        # These are judged against their own size. Only a true maximum may lie at zero.
        floor = xp.where(state.fisher > settings.fisher, tiny, tolerance(step) ** 0.5)
        # With equidispersion, the likelihood is flat there.
        flat = sums.information.diagonal()[-1] <= 6 * least_curvature(sums.objective)
        floor = xp.where(flat & (abs(params[-1]) < tolerance(step)), 1, floor)
        size = xp.maximum(size, (abs(step[p:]) / (abs(params[p:]) + floor)).max())
    return size, 10 * tolerance(step) + 1e3 * xp.sqrt(inflation) * rounding / unit
