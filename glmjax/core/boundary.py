"""Links with limits: feasible starts, and maxima where a risk is exactly 1 or a rate exactly 0.

Each Newton step is replaced by the best one that keeps every row within its limits, which is a
projection onto a cone. A row whose response is on a limit may go all the way to it. Any other row
may close only part of its distance, since its log-likelihood falls away there. So the solver
slides along the boundary instead of jamming against it, in a number of steps that does not grow
with the rows.
"""

from glmjax.core.cones import Cone, Projector
from glmjax.core.control import Array, epsilon, namespace, repeat, when
from glmjax.core.engine import Engine, Task
from glmjax.core.solver import State, Step, maximize, newton
from glmjax.core.sweep import Sums

_CLOSING = 0.8  # the part of its distance to a limit that a row may close in one step


class _Walls:
    """The limits of a task's predictor, as one or two sides with an entry for each row."""

    def __init__(self, task: Task) -> None:
        xp = namespace(task.params)
        limits = task.anchor.limits[xp.asarray(task.problem.model.finite_limits), None]
        self.task, self.limits = task, xp.where(xp.isfinite(limits), limits, 0)
        self.signs = (
            xp.sign(task.anchor.eta - limits) * xp.isfinite(limits) * (task.problem.weights > 0)
        )
        self.reachable = task.edges == limits
        self.depth = abs(task.anchor.eta - task.anchor.limits).min()  # of the constant start

    def slack(self, coef: Array) -> Array:
        """Each row's distance inside each limit. Rows that do not count have room to spare."""
        xp, eta = namespace(coef), self.task.problem.predictor(coef)
        return xp.where(self.signs == 0, self.depth, self.signs * (eta - self.limits))

    def skin(self, coef: Array) -> Array:
        """The distance that rows keep from a limit, so that rounding never takes them over it."""
        size = (abs(coef) * self.task.span.reach).max() + abs(self.limits).max() + self.depth
        return epsilon(coef) ** 0.7 * size

    def nearest(
        self, project: Projector, wish: Array, root: Array, room: Array, tolerance: Array
    ) -> tuple[Array, Array]:
        """The step `wish + root @ u` of least `u` that takes no more than `room` from any slack,
        if `u` is about 1 or less. Also the room that it leaves."""
        xp, p = namespace(wish), len(self.task.coef)
        to_step = xp.concatenate([root, wish[:, None]], axis=1)
        cone = Cone(self.task.problem.design, to_step[:p], self.signs, room)
        last = (xp.arange(len(wish) + 1) == len(wish)).astype(wish.dtype)
        v, margins = project(cone, last, tolerance)
        return to_step @ v / v[-1], margins.reshape(room.shape) / v[-1]


def make_feasible(engine: Engine, task: Task) -> tuple[Task, Array, Array]:
    """The task at a strictly feasible point, whether there is one, and the rows pinned to a limit.

    A pinned row is all zeros, with its predictor on the limit that fits it perfectly. No
    coefficient moves it, so it leaves the fit.
    """
    xp, problem = namespace(task.params), task.problem

    def inside(walls: _Walls, coef: Array) -> Array:
        return xp.all(walls.slack(coef) > 10 * walls.skin(coef)) | xp.isinf(walls.depth)

    def without(rows: Array) -> Task:
        return task._replace(problem=problem._replace(weights=xp.where(rows, 0, problem.weights)))

    def repair(_: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        still = problem.design.quadratic(task.span.inverse_gram) == 0
        pinned = still & (problem.offset == task.edges)
        walls, project = _Walls(without(pinned)), engine.projector()
        slack, scale = walls.slack(task.coef), xp.where(task.span.kept, task.span.reach, xp.inf)

        def narrow(state: tuple[Array, Array]) -> tuple[Array, Array]:
            margin, _ = state
            root = xp.diag(100 * (margin - slack).max() / scale)
            step, _ = walls.nearest(project, 0 * task.coef, root, slack - margin, margin / 1e4)
            return margin / 10, task.coef + step

        def unfinished(state: tuple[Array, Array]) -> Array:
            return ~inside(walls, state[1]) & (state[0] > walls.skin(task.coef))

        _, coef = repeat(unfinished, narrow, (walls.depth / 2, task.coef))
        return coef, inside(walls, coef), pinned

    feasible = inside(_Walls(task), task.coef)
    coef, feasible, pinned = when(~feasible, repair, (task.coef, feasible, problem.y < problem.y))
    params = xp.concatenate([xp.where(feasible, coef, task.coef), task.anchor.extra])
    return without(pinned)._replace(params=params), feasible, pinned


def maximize_within(engine: Engine, task: Task) -> tuple[State, Array]:
    """The maximum within the limits, and the rows that sit on one."""
    xp, walls, project = namespace(task.params), _Walls(task), engine.projector()
    p, free = len(task.coef), task.settings.free

    def propose(params: Array, sums: Sums) -> Step:
        wish = newton(sums, free)
        step = when(xp.isfinite(wish.promise), lambda _: constrain(params, wish), wish.step)
        return wish._replace(step=step, promise=sums.score @ step)

    def constrain(params: Array, wish: Step) -> Array:
        slack, skin = walls.slack(params[:p]), walls.skin(params[:p])
        keep = xp.where(slack > skin / 2, xp.minimum(slack, skin), skin)
        room = xp.where(walls.reachable, slack - keep, _CLOSING * slack)
        root = (
            xp.linalg.cholesky(wish.covariance + xp.diag(~free)) * free * xp.sqrt(abs(wish.promise))
        )
        step, left = walls.nearest(project, wish.step, root, room, skin / 16)
        overrun = ((room - left) / slack).max()  # 1 or more only if rounding spoilt the projection
        return xp.where(overrun < 1, step, 0.9 * step / overrun)

    model = task.problem.model.damped(epsilon(task.params) ** 0.2 / walls.depth)
    problem = task.problem._replace(model=model)
    state = maximize(
        model, lambda trial: engine.sweep(problem, trial), task.params, task.settings, propose
    )

    coef = state.params[:p]
    touching = walls.reachable & (walls.slack(coef) < 4 * walls.skin(coef)) & state.converged
    active = touching.any(axis=0)
    coef = when(active.any(), lambda coef: _snap(task, coef, active), coef)
    return state._replace(params=xp.concatenate([coef, state.params[p:]])), active


def _snap(task: Task, coef: Array, active: Array) -> Array:
    """The nearest coefficients that put the `active` rows exactly on their limits."""
    xp, design = namespace(coef), task.problem.design
    shrink = 1 / xp.where(task.span.kept, task.span.reach, xp.inf)
    R = design.triangle(active.astype(coef.dtype)) * shrink
    gap = xp.where(active, task.edges - task.problem.predictor(coef), 0)
    solve = xp.linalg.pinv(R.T @ R, rtol=epsilon(coef) ** 0.5, hermitian=True)
    return coef + shrink * (solve @ (shrink * design.project(gap)))
