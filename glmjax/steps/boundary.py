"""Links with limits: feasible starts, and maxima where a risk is exactly 1 or a rate exactly 0.

Each Newton step is replaced by the best one that keeps every row within its limits, which is a
projection onto a cone. A row whose response is on a limit may go all the way to it. Any other row
may close only part of its distance, since its log-likelihood falls away there. So the solver
slides along the boundary instead of jamming against it, in a number of steps that does not grow
with the rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.block import Block, Mark
from glmjax.core.rows import Rows
from glmjax.core.solver import State, Step, maximize, newton
from glmjax.core.sweep import Sums
from glmjax.diagnosis.cones import Cone, Projector, projector
from glmjax.diagnosis.task import Task
from glmjax.numerics.control import Array, epsilon, namespace, repeat, when

_CLOSING = 0.8  # the part of its distance to a limit that a row may close in one step


class _Sides(NamedTuple):
    """A block, and for each of one or two limits an entry for each row."""

    block: Block
    signs: Array  # the way in, or zero if the row does not count
    reachable: Array  # whether the row's response lies on the limit


def _edges(task: Task, block: Block) -> Array:
    """For a row whose response is an end of the mean's range, `eta` at that end; else NaN."""
    xp, (low, high) = namespace(block.y), task.problem.model.family.means
    at_low, at_high = task.anchor.limits
    edges = xp.where(block.y == low, at_low, xp.where(block.y == high, at_high, xp.nan))
    return xp.where(block.weights > 0, edges, xp.nan)


class _Walls:
    """The limits of a task's predictor."""

    def __init__(self, task: Task) -> None:
        xp, anchor = namespace(task.params), task.anchor
        limits = anchor.limits[xp.asarray(task.problem.model.finite_limits), None]
        inward = xp.sign(anchor.eta - limits) * xp.isfinite(limits)
        self.task, self.limits = task, xp.where(xp.isfinite(limits), limits, 0)
        self.depth = abs(anchor.eta - anchor.limits).min()  # of the constant start
        self.rows = task.problem.rows.map(
            lambda block: _Sides(block, inward * (block.weights > 0), _edges(task, block) == limits)
        )

    def slack(self, sides: _Sides, coef: Array) -> Array:
        """Each row's distance inside each limit. Rows that do not count have room to spare."""
        xp, eta = namespace(coef), sides.block.predictor(coef)
        return xp.where(sides.signs == 0, self.depth, sides.signs * (eta - self.limits))

    def least_slack(self, coef: Array) -> Array:
        return self.rows.fold(lambda sides: self.slack(sides, coef).min(), np.minimum)

    def skin(self, coef: Array) -> Array:
        """The distance that rows keep from a limit, so that rounding never takes them over it."""
        size = (abs(coef) * self.task.span.reach).max() + abs(self.limits).max() + self.depth
        return epsilon(coef) ** 0.7 * size

    def nearest(
        self,
        project: Projector,
        coef: Array,
        wish: Array,
        root: Array,
        room: Callable[[_Sides, Array], Array],
        tolerance: Array,
    ) -> tuple[Array, Rows]:
        """The step `wish + root @ u` from `coef`, of least `u`, that takes no more than
        `room(sides, slack)` from any slack, if `u` is about 1 or less. Also the cones."""
        xp, p = namespace(wish), len(coef)
        to_step = xp.concatenate([root, wish[:, None]], axis=1)

        def cone_of(sides: _Sides) -> Cone:
            slack = self.slack(sides, coef)
            return Cone(sides.block.design, to_step[:p], sides.signs, room(sides, slack), slack)

        last = (xp.arange(len(wish) + 1) == len(wish)).astype(wish.dtype)
        v = project(cones := self.rows.map(cone_of), last, tolerance)
        return to_step @ v / v[-1], cones


def make_feasible(task: Task) -> tuple[Task, Array]:
    """The task at a strictly feasible point, and whether there is one.

    A row may be all zeros, with its predictor on the limit that fits it perfectly. No coefficient
    moves it, so it leaves the fit.
    """
    xp, start = namespace(task.params), task.coef

    def inside(walls: _Walls, coef: Array) -> Array:
        return (walls.least_slack(coef) > 10 * walls.skin(coef)) | xp.isinf(walls.depth)

    def without_pinned(block: Block) -> Block:
        still = block.design.quadratic(task.span.inverse_gram) == 0
        return block.without(still & (block.offset == _edges(task, block)), Mark.ON_BOUNDARY)

    def repair(_: Any) -> tuple[Rows, Array, Array]:
        problem = task.problem.map(without_pinned)
        walls, project = _Walls(task._replace(problem=problem)), projector(start)
        least, scale = walls.least_slack(start), xp.where(task.span.kept, task.span.reach, xp.inf)

        def narrow(state: tuple[Array, Array]) -> tuple[Array, Array]:
            margin, _ = state
            root, room = xp.diag(100 * (margin - least) / scale), lambda _, slack: slack - margin
            step, _ = walls.nearest(project, start, 0 * start, root, room, margin / 1e4)
            return margin / 10, start + step

        def unfinished(state: tuple[Array, Array]) -> Array:
            return ~inside(walls, state[1]) & (state[0] > walls.skin(start))

        _, coef = repeat(unfinished, narrow, (walls.depth / 2, start))
        return problem.rows, coef, inside(walls, coef)

    feasible = inside(_Walls(task), start)
    rows, coef, feasible = when(~feasible, repair, (task.problem.rows, start, feasible))
    params = xp.concatenate([xp.where(feasible, coef, start), task.params[len(start) :]])
    return task._replace(problem=task.problem._replace(rows=rows), params=params), feasible


def maximize_within(task: Task) -> tuple[State, Rows, Array]:
    """The maximum within the limits, the rows with their marks, and whether any sits on one."""
    xp, walls, project = namespace(task.params), _Walls(task), projector(task.params)
    p, free = len(task.coef), task.settings.free

    def propose(params: Array, sums: Sums) -> Step:
        wish = newton(sums, free)
        step = when(xp.isfinite(wish.promise), lambda _: constrain(params[:p], wish), wish.step)
        return wish._replace(step=step, promise=sums.score @ step)

    def constrain(coef: Array, wish: Step) -> Array:
        skin = walls.skin(coef)

        def room(sides: _Sides, slack: Array) -> Array:
            keep = xp.where(slack > skin / 2, xp.minimum(slack, skin), skin)
            return xp.where(sides.reachable, slack - keep, _CLOSING * slack)

        root = (
            xp.linalg.cholesky(wish.covariance + xp.diag(~free)) * free * xp.sqrt(abs(wish.promise))
        )
        step, cones = walls.nearest(project, coef, wish.step, root, room, skin / 16)
        overrun: Array = cones.fold(  # 1 or more only if rounding spoilt the projection
            lambda cone: (-cone.signs * cone.design.times(step[:p]) / cone.slack).max(), np.maximum
        )
        return xp.where(overrun < 1, step, 0.9 * step / overrun)

    model = task.problem.model.damped(epsilon(task.params) ** 0.2 / walls.depth)
    state = maximize(
        model, task.problem._replace(model=model).sweep, task.params, task.settings, propose
    )
    coef = state.params[:p]

    def marked(sides: _Sides) -> Block:
        near = sides.reachable & (walls.slack(sides, coef) < 4 * walls.skin(coef)) & state.converged
        marks = xp.where(near.any(axis=0), xp.int8(Mark.ON_BOUNDARY), sides.block.marks)
        return sides.block._replace(marks=marks)

    rows = walls.rows.map(marked)
    touches = rows.fold(lambda block: _touching(block).sum()) > 0
    snapped = when(touches, lambda coef: _snap(task, rows, coef), coef)
    return state._replace(params=xp.concatenate([snapped, state.params[p:]])), rows, touches


def _touching(block: Block) -> Array:
    return (block.marks == Mark.ON_BOUNDARY) & (block.weights > 0)


def _snap(task: Task, rows: Rows, coef: Array) -> Array:
    """The nearest coefficients that put the rows which touch their limits exactly on them."""
    xp = namespace(coef)
    shrink = 1 / xp.where(task.span.kept, task.span.reach, xp.inf)

    def of_block(block: Block) -> tuple[Array, Array]:
        gap = xp.where(_touching(block), _edges(task, block) - block.predictor(coef), 0)
        return block.design.gram(_touching(block).astype(coef.dtype)), block.design.project(gap)

    gram, pull = rows.fold(of_block)
    solve = xp.linalg.pinv(
        gram * shrink * shrink[:, None], rtol=epsilon(coef) ** 0.5, hermitian=True
    )
    return coef + shrink * (solve @ (shrink * pull))
