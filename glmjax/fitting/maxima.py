"""Climbing to the highest maximum, for the likelihoods that may have several."""

from collections.abc import Callable

import numpy as np

from glmjax.core import solver
from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Problem, moments_of
from glmjax.core.rowwise import by_row
from glmjax.core.solver import Phase, Settings, State, initial
from glmjax.core.sweep import Sums, Trial
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select, when
from glmjax.numerics.linalg import in_turn, inverse, masked_inverse, unsigned

_WITHIN_REACH = 3.0  # of log-likelihood
_CLIMB = 60  # sweeps
_WELL_DETERMINED = 0.35  # a standard error in the predictors, below which no rival maximum arises
_FLAT = 1e6  # a ratio of such errors that only a plateau gives
_SPREADS = 0.5, 2.0
_STEADY = 4.0  # a longer last step is that of a predictor that is turning into a step function


def climb(problem: Problem, start: Array, settings: Settings) -> State:
    """To the nearest maximum."""
    sweep: Callable[[Trial], Sums] = problem.sweep
    if problem.model.family.joint and namespace(start) is np:
        sweep = lambda trial: _uphill(problem.sweep(trial), settings.free)  # noqa: E731
    return solver.maximize(problem.model, sweep, start, settings)


def _uphill(sums: Sums, free: np.ndarray) -> Sums:
    """Where a likelihood curves upward, as a mixture's may, a step goes as far uphill as it would
    have gone down: the information's eigenvalues lose their signs."""
    among = np.ix_(*[free.reshape(len(free), -1).any(axis=1)] * 2)
    information = sums.information[among]
    if not np.isfinite(inverse(information)).all():
        sums.information[among] = unsigned(information, np.sqrt(abs(information.diagonal())))
    return sums


def highest(problem: Problem, start: Array, settings: Settings, origin: Array = None) -> State:
    """`climb`, or a higher maximum. Further starts lie around `origin`, if that is given.

    However many the runs, they share one compiled solver.
    """
    family = problem.model.family
    if family.nuisance and problem.model.method == "ml":
        return _with_probes(problem, start, settings)
    if family.restarts and origin is not None:
        return _with_restarts(problem, start, settings, origin)
    return climb(problem, start, settings)


def _with_restarts(problem: Problem, start: Array, settings: Settings, origin: Array) -> State:
    """The best finite maximum, unless the likelihood rises higher toward a limit of the model, such
    as no excess zeros. Then it is the unconverged state on the way there. A supremum at which some
    predictor becomes a step function is never preferred."""
    xp = namespace(start)

    def merit(state: State) -> Array:
        counts = xp.isfinite(state.objective) & (state.converged | (state.size < _STEADY))
        premium = epsilon(start) ** 0.5 * (1 + abs(state.objective)) * state.converged
        return xp.where(counts, state.objective + premium, -xp.inf)

    def run(last: tuple[Array, State, Array, Array]) -> tuple[Array, State, Array, Array]:
        turn, best, starts, _ = last
        state = climb(problem, starts[turn], settings)
        state = _unless_flat(state, settings) if problem.model.family.joint else state
        better = (turn == 0) | (
            merit(state) > merit(best) + epsilon(start) ** 0.6 * abs(merit(state))
        )
        best = select(better, state, best)._replace(sweeps=best.sweeps + state.sweeps)
        doubt = when(turn == 0, lambda _: _in_doubt(problem, state, settings), xp.asarray(True))
        starts = when(doubt & (turn == 0), lambda _: _around(problem, origin, settings), starts)
        return turn + 1, best, starts, doubt

    starts = xp.tile(start, (problem.model.family.restarts + 1, 1))
    first = np.int32(0), initial(start, settings), starts, xp.asarray(True)
    return repeat(lambda last: last[3] & (last[0] < len(starts)), run, first)[1]


def _unless_flat(state: State, settings: Settings) -> State:
    """Far along a plateau the score rounds to zero, which is no maximum."""
    xp = namespace(state.params)
    spreads = _spreads(state, settings)
    flat = spreads.max() > _FLAT * xp.where(spreads > 0, spreads, xp.inf).min()
    return state._replace(phase=xp.where(flat, np.int32(Phase.STUCK), state.phase))


def _spreads(state: State, settings: Settings) -> Array:
    """The standard errors, in units of the predictors."""
    return namespace(state.params).sqrt(abs(state.covariance.diagonal())) * settings.reach


def _around(problem: Problem, origin: Array, settings: Settings) -> Array:
    """`origin`, and then opposite pairs of starts, about as far off as one row could tell."""
    xp, family, free = namespace(origin), problem.model.family, settings.free
    owners = family.owners(problem.rows.first)
    draws = np.random.default_rng(0).normal(size=(family.restarts // 2, len(origin)))
    draws *= np.geomspace(*_SPREADS, len(draws))[:, None] / np.sqrt(np.bincount(owners))[owners]
    draws *= np.where(owners == 0, not family.concave_in_mean, 1)
    draws = xp.asarray(np.concatenate([0 * draws[:1], draws, -draws]), origin.dtype)
    information = problem.sweep(Trial(origin, True, 0.0)).information
    covariance = masked_inverse(information / moments_of(problem.rows).weight, free)
    return origin + free * (draws @ _root(covariance + xp.diag(~free)).T)


def _root(matrix: Array) -> Array:
    xp = namespace(matrix)
    cholesky = np.linalg.cholesky if xp is np else in_turn(xp.linalg.cholesky)
    try:
        return xp.nan_to_num(cholesky(matrix))
    except np.linalg.LinAlgError:
        return 0 * matrix


def _in_doubt(problem: Problem, state: State, settings: Settings) -> Array:
    """Whether another start could end elsewhere."""
    model = problem.model
    began = state.sweeps > 1  # or else the design is at fault
    if model.family.joint:
        spread = _spreads(state, settings).max()
        clear = state.converged & (spread < _WELL_DETERMINED) & model.family.concave_in_mean
        return began & ~clear

    def convex_rows(block: Block) -> Array:
        curvature = by_row(_curvature, model, block.predictor(state.params), block.y)
        return ((curvature < 0) & (block.complete().weights > 0)).sum()

    return began & (problem.rows.fold(convex_rows) > 0)


def _curvature(model: Model, eta: Array, y: Array) -> Array:
    return model.terms(eta, y, False).curvature


def _with_probes(problem: Problem, start: Array, settings: Settings) -> State:
    """A negative binomial likelihood can have one maximum at a small dispersion and one at a large.

    That happens when rows with large counts fit tightly and rows with small counts do not. So after
    converging, the solver probes each side, and climbs again from any that could be higher.
    """
    xp, is_theta = namespace(start), np.arange(len(start)) == len(start) - 1

    def run(last: tuple[Array, State, State]) -> tuple[Array, State, State]:
        stage, best, probe = last
        low, probing, u = stage < 3, stage % 2 == 1, best.params[-1]
        far = xp.where(low, u / 1000, xp.arcsinh(xp.sqrt(8 * xp.sinh(u) ** 2 + 0.3)))
        # A probe holds the dispersion. Near zero, the curvature tells if a maximum lies there.
        hope = probe.objective + probe.promise - best.objective
        worth = xp.where(low & (probe.information[-1, -1] <= 0), hope > 0, hope > -_WITHIN_REACH)
        sweeps = (best.converged & settings.free[-1] & ~(low & (abs(u) < 1e-6))) * xp.where(
            probing, 1, worth * _CLIMB
        )
        own = settings._replace(
            free=settings.free & ~(is_theta & probing),
            fisher=settings.fisher & (stage == 0),
            max_sweeps=xp.where(stage == 0, settings.max_sweeps, sweeps),
        )
        state = climb(
            problem, xp.where(stage == 0, start, xp.where(is_theta, far, best.params)), own
        )
        gain = state.objective - best.objective
        better = (stage == 0) | (~probing & state.converged & (gain > 1e-9 * abs(best.objective)))
        best = select(better, state, best)._replace(sweeps=best.sweeps + state.sweeps)
        return stage + 1, best, state

    nothing = initial(start, settings)
    return repeat(lambda last: last[0] < 5, run, (np.int32(0), nothing, nothing))[1]
