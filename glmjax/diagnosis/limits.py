"""Several predictors, some of which run off to infinity: the limit of the fit, and its finite part.

Besides by separation, a further parameter may reach an end of its range, as when there are no
excess zeros. The solver runs on, and holds each column whose information dies away. That only
nominates directions. They count if the rows that they move have all gone one way, and they are
called separation only if that has been proved.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmjax.core.block import Block, Mark
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import Settings, State, Step, maximize, newton
from glmjax.core.sweep import Sums, Trial
from glmjax.diagnosis.cones import Cone, WorkingSet, afresh
from glmjax.diagnosis.margins import Margins
from glmjax.diagnosis.rank import (
    NOTICEABLE,
    ROUNDING,
    combinations,
    independent,
    moved_by,
    on_terms,
    probe,
)
from glmjax.diagnosis.separation import (
    Proof,
    distinct_faces,
    forced_signs,
    prove_separation,
    widest,
)
from glmjax.diagnosis.task import Task
from glmjax.numerics.linalg import masked_inverse, unsigned

_SPENT = 1e-10  # of one row's information: a step that promises less has nothing left to gain
# Shares of a direction's information at the origin, tried in turn. The last is for noisy formulas.
_DEAD = (1e-8, 1e-5, 1e-2)
_FAINT = 1e-8  # a rounding error of the log-likelihood that misleads nothing
_CLEAR = 30  # how many times that error a gain must be, to be trusted
_BLURRED = 1e-5  # the error of a flat direction, while its rows still have a trace of weight
_GONE = 3.0  # how far a predictor has moved, at the least, once its information has died away
_OUT_OF_PLAY = 25.0  # and how much further it is then pushed
_MAX_INFLATION = 1e9
_SWEEPS, _PUSHES = 200, 20

Climb = Callable[[np.ndarray, Settings], State]


class _Limit(NamedTuple):
    """A point to climb from, the columns that are free there, and the others' directions."""

    params: np.ndarray
    kept: np.ndarray
    flats: np.ndarray
    sweeps: int


class _Escape(NamedTuple):
    limit: _Limit
    way: Proof  # along which it is reached
    separates: bool


def find_limit(
    task: Task, start: np.ndarray, climb: Climb, finish: Callable[[Task], State]
) -> Solution:
    """`start` is the best point so far. `finish` finds an ordinary maximum, however slight."""
    found = _find_limit(task, start, climb, finish, 0.0)
    if not found.failure and not (found.diverging.any() and _noise(task, found.params) > _FAINT):
        return found
    slack = 3 * _CLEAR * _noise(task, start := _short_of_noise(task))
    limit = _find_limit(task, start, climb, finish, slack) if slack > _FAINT else found
    return limit if limit.diverging.any() else found


def _noise(task: Task, params: np.ndarray) -> float:
    """The rounding error of the log-likelihood, if it is more than that of any long sum."""
    steps = np.arange(5)[:, None] * 1e-7 * task.span.kept / (task.settings.reach + ~task.span.kept)
    values = [task.problem.sweep(Trial(at, False, 0.0)).objective for at in params + steps]
    noise = abs(np.diff(values, 3)).max()
    return 0.0 if noise < ROUNDING * abs(values[0]) else noise


def _short_of_noise(task: Task) -> np.ndarray:
    """A user's formula may lose its digits on the way to a limit, as a negative binomial's does
    when theta is large. So climb by short steps, while their gain is clear of the noise."""
    problem, settings = task.problem, task.settings._replace(max_sweeps=_SWEEPS)
    further = settings.reach * (problem.model.family.owners(problem.rows.first) > 0)

    def propose(params: np.ndarray, sums: Sums) -> Step:
        scale = np.sqrt(abs(sums.information.diagonal())) + ~settings.free
        full = newton(sums._replace(information=unsigned(sums.information, scale)), settings.free)
        clear = full.promise > _CLEAR * _noise(task, params)
        share = clear / max(abs(full.step * further).max(), 1)
        return Step(share * full.step, share * full.promise, np.float64(1))

    return maximize(problem.model, problem.sweep, task.params, settings, propose).params


def _find_limit(
    task: Task, start: np.ndarray, climb: Climb, finish: Callable[[Task], State], slack: float
) -> Solution:
    """A gain below `slack` is lost in rounding."""
    problem, span, reach = task.problem, task.span, task.settings.reach
    at_origin = problem.sweep(Trial(task.params, True, 0.0)).information
    whole = span.kept & (at_origin.diagonal() > 0)  # a count behind a closed hurdle has none
    whole = independent(at_origin, np.diag(ROUNDING * at_origin.diagonal()), whole)
    aliases, null = _directions(at_origin, whole, span.kept, reach), span.null.copy()
    null[:, span.kept & ~whole] = on_terms(span.basis, aliases)
    start = start - aliases @ start[span.kept & ~whole]

    cautious = problem.model.bounded and np.isfinite(task.anchor.limits).any()
    settings = task.settings._replace(free=whole, quick=cautious, max_sweeps=_SWEEPS, slack=slack)
    task = task._replace(settings=settings._replace(inflation=_MAX_INFLATION))
    row = (at_origin.diagonal() / reach**2)[whole].max(initial=0) / len(problem.rows)
    ordinary = {"basis": span.basis, "kept": whole, "aliased": ~whole, "null": null}
    ordinary |= {"diverging": whole & False, "signs": 0 * start, "direction": 0 * start}
    if not (escape := _escape(task, start, at_origin, max(slack, _SPENT * row), climb)):
        return Solution.of(finish(task._replace(params=start)))._replace(**ordinary)

    limit, way, separates = escape
    push = _OUT_OF_PLAY * way.direction * (not slack)
    pushed = _pushed(task, limit.params, push, 1e4 * _SPENT * row)
    state = climb(pushed, task.settings._replace(free=limit.kept))
    found = Solution.of(state)._replace(sweeps=limit.sweeps + state.sweeps, **ordinary)
    if not (state.covariance.diagonal() * state.information.diagonal()).max() < _MAX_INFLATION:
        return found._replace(failure=Failure.NO_MAXIMUM)

    # With their rows out of play, the flats are exact.
    information, held = (
        problem.sweep(Trial(state.params, False, 0.0)).information,
        whole & ~limit.kept,
    )
    flats = combinations(information, state.covariance, held, reach)
    null[:, held], direction = on_terms(span.basis, flats), flats @ way.direction[held]

    def marks_of(block: Block) -> np.ndarray:
        moved = _departures(task, block, state.params, direction, NOTICEABLE)
        return np.int8(Mark.SEPARATED) * moved.reshape(-1, len(block.y)).any(axis=0)

    return found._replace(
        kept=limit.kept,
        diverging=null[:, held].any(axis=1),
        signs=way.signs,
        direction=on_terms(span.basis, direction[:, None])[:, 0],
        separates=separates,
        marks=problem.rows.map(marks_of),
    )


def _escape(
    task: Task, start: np.ndarray, at_origin: np.ndarray, slack: float, climb: Climb
) -> _Escape | None:
    """How the likelihood keeps rising, if it does. Classes have no limit but separation."""
    family, proof = task.problem.model.family, prove_separation(task)
    if family.categorical and not proof:
        return None
    run_out = partial(_run_out, task, at_origin=at_origin, slack=slack, climb=climb)
    if proof:  # From the origin, the margins that stay keep all their information.
        start = task.params if family.categorical else start
        limit = _past_proof(task, start, proof, slack, partial(run_out, pushed=True))
    else:
        limit = run_out(start, pushed=False)
    if not limit.flats.size:
        return None
    if not (way := proof if family.categorical else _way_out(task, limit) or proof):
        return None
    owners, diverging = (
        family.owners(task.problem.rows.first),
        on_terms(task.span.basis, limit.flats),
    )
    runaway, falling = (np.bincount(owners, v) > 0 for v in (diverging.any(axis=1), way.signs < 0))
    separates = family.separates(runaway, falling)
    return _Escape(limit, way, separates) if proof or not separates else None


def _past_proof(
    task: Task, start: np.ndarray, proof: Proof, slack: float, run_out: Callable[..., _Limit]
) -> _Limit:
    """Push the separated rows out of play and climb, and again if that brought some back."""
    push = _OUT_OF_PLAY * proof.direction
    limit = run_out(_pushed(task, start, 1.5 * push, np.inf))
    for turn in range(1, _PUSHES):
        start = _pushed(task, limit.params, 2**turn * push, np.inf)
        near, far = (task.problem.sweep(Trial(at, False, 0.0)) for at in (limit.params, start))
        if far.objective - near.objective <= slack + 1e-12 * abs(near.objective):
            break
        again = run_out(start)
        limit = again._replace(sweeps=limit.sweeps + again.sweeps)
    return limit


def _run_out(
    task: Task, params: np.ndarray, at_origin: np.ndarray, slack: float, climb: Climb, pushed: bool
) -> _Limit:
    """Climb, holding each column whose information dies away, until the steps grow short. What has
    been `pushed` out of play is held from the first, for rounding is all that would move it."""
    settings = task.settings._replace(slack=slack)
    kept, sweeps, scale = settings.free, 0, np.sqrt(abs(at_origin.diagonal())) + ~settings.free
    shares = _DEAD if task.settings.slack else _DEAD[:-1]

    def information_here() -> np.ndarray:
        return unsigned(task.problem.sweep(Trial(params, False, 0.0)).information, scale)

    if pushed:
        kept = independent(information_here(), _DEAD[0] * at_origin, kept)
    while True:
        state = climb(params, settings._replace(free=kept))
        params, sweeps, alive = state.params, sweeps + state.sweeps, kept
        information = state.information if np.isfinite(state.size) else information_here()
        for share in shares if not state.size <= 1e-3 and np.isfinite(information).all() else ():
            if (alive == kept).all():
                alive = independent(information, share * at_origin, kept)
        if (alive == kept).all():
            flats = _directions(information, kept, settings.free, settings.reach)
            return _Limit(params, kept, flats, sweeps)
        kept = alive


def _way_out(task: Task, limit: _Limit) -> Proof | None:
    """A direction among the flats, if any, that takes further every margin which they move."""
    family, reach = task.problem.model.family, task.settings.reach
    mixture = probe(limit.flats, reach)

    def cone_of(block: Block) -> Cone:
        signs = _departures(task, block, limit.params, mixture, _BLURRED)
        return Cone(Margins(family, block), limit.flats, signs[None])

    faces = distinct_faces(task.problem.rows.map(cone_of), reach, _BLURRED)
    sizes = abs(faces.first.design.X).max(axis=0, initial=0)
    sizes += sizes == 0
    faces = faces.map(lambda cone: cone._replace(to_coef=np.diag(1 / sizes)))
    count, v = widest(WorkingSet(), faces)
    if not 0 < count == faces.first.signs.size:
        return None
    margins, to_coef = faces.first.margins(v), on_terms(task.span.basis, limit.flats) / sizes
    signs = forced_signs(afresh, faces, to_coef, np.sign(to_coef @ v))
    return Proof(limit.flats @ (v / sizes) * min(1 / margins.min(), 8 / margins.max()), signs)


def _departures(
    task: Task, block: Block, params: np.ndarray, direction: np.ndarray, least: float
) -> np.ndarray:
    """By margin: the way that it has run off along `direction`, or zero if it stays."""
    margins, reach = Margins(task.problem.model.family, block), task.settings.reach
    moved = moved_by(margins, reach, direction, least) != 0
    moved = (moved.reshape(-1, len(block.y)) & (block.weights > 0)).ravel()
    travel = margins.times(params - task.params)
    return np.sign(travel) * (moved & (abs(travel) > _GONE))


def _pushed(task: Task, params: np.ndarray, push: np.ndarray, slack: float) -> np.ndarray:
    """Further along, as far as the log-likelihood keeps its digits: it may not fall, nor rise by
    more than `slack`."""
    near = task.problem.sweep(Trial(params, False, 0.0)).objective
    rounding = 1e-12 * abs(near) + min(slack, 1e-6)
    for share in 0.25 ** np.arange(16):
        sums = task.problem.sweep(Trial(params + share * push, False, 0.0))
        if (
            -rounding < sums.objective - near < slack + rounding
            and np.isfinite(sums.information).all()
        ):
            return params + share * push
    return params


def _directions(
    information: np.ndarray, kept: np.ndarray, among: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    if (kept == among).all():
        return np.zeros((len(kept), 0))
    return combinations(information, masked_inverse(information, kept), among & ~kept, reach)
