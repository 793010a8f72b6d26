"""Separation: directions in which the likelihood rises for ever.

A row whose response lies at an infinite predictor allows any direction that moves it that way.
Every other row allows only directions that leave it in place. The directions that all rows allow
form a cone, and the rows that some direction in it moves are separated.
"""

from typing import NamedTuple

from glmjax.core.basis import find_span
from glmjax.core.cones import Cone, Projector
from glmjax.core.control import Array, epsilon, namespace, repeat, select, when
from glmjax.core.engine import Engine, Task, prepare
from glmjax.core.sweep import Problem


class Separation(NamedTuple):
    task: Task  # on the rows that remain
    rows: Array
    direction: Array  # takes every one of those rows to its limit
    signs: Array  # by term: the sign of its infinite limit, or zero if the data force none


def set_aside(engine: Engine, task: Task, original: Problem) -> Separation:
    """Take the separated rows, if there are any, out of the task that was made from `original`."""
    xp, span, edges = namespace(task.params), task.span, task.edges
    signs = xp.where(xp.isinf(edges), xp.sign(edges), 0)
    project, zero = engine.projector(), xp.zeros_like(task.coef)

    # Columns are only shifted and scaled here: a rotation would blur the exact ties between rows.
    design = original.design.rebased(span.standard)
    fixed = ((original.weights > 0) & (signs == 0)).astype(zero.dtype)
    moves = xp.diag(span.kept).astype(zero.dtype)
    moves = when(fixed.any(), lambda _: find_span(design, fixed, span.kept).null, moves)
    cone = Cone(design, moves / xp.maximum(abs(moves).max(axis=0), 1), signs[None])
    to_coef = span.standard.matrix @ cone.to_coef
    suspects, guess = widest(project, cone)

    def without(rows: Array) -> Problem:
        return original._replace(weights=xp.where(rows, 0, original.weights))

    def prove(nothing: Separation) -> Separation:
        # The direction counts only if the rest's own rank agrees, and it moves every suspect.
        rest = prepare(engine, without(suspects), span.kept)
        direction = rest.span.null @ (to_coef @ guess)
        margins = signs * original.design.times(direction)
        forced = forced_signs(project, cone, to_coef, xp.sign(direction) * rest.span.dependent)
        found = Separation(rest, suspects, direction, forced)
        return select(xp.all((margins > 0) | ~suspects), found, nothing)

    return when(suspects.any(), prove, Separation(task, xp.zeros_like(suspects), zero, zero))


def _toward(project: Projector, cone: Cone, target: Array) -> tuple[Array, Array]:
    """A vector in the cone at an acute angle to `target`, or else zero, and its margins.

    A short projection is mostly rounding, so it is scaled up and projected again.
    """
    xp = namespace(target)

    def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, v, _ = state
        return count + 1, *project(cone, v / xp.linalg.norm(v), 100 * epsilon(v))

    def short(state: tuple[Array, Array, Array]) -> Array:
        length = xp.linalg.norm(state[1])
        return (length > 0) & ((state[0] == 0) | (length < 0.1)) & (state[0] < 5)

    return repeat(short, again, (0, target, xp.zeros_like(cone.signs[0])))[1:]


def widest(project: Projector, cone: Cone) -> tuple[Array, Array]:
    """Every row that some direction separates, and one direction that separates them all."""
    xp, signs = namespace(cone.to_coef), cone.signs[0]

    def widen(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rows, total, _ = state
        v, margins = _toward(project, cone, cone.design.project(signs * ~rows) @ cone.to_coef)
        found = (margins > epsilon(v) ** 0.7) & ~rows
        rows = rows | found
        return rows, total + found.any() * v, found.any() & xp.any((signs != 0) & ~rows)

    possible = xp.any(signs != 0) & xp.any(cone.to_coef != 0)
    first = (xp.zeros(len(signs), bool), xp.zeros_like(cone.to_coef[0]), possible)
    return repeat(lambda state: state[2], widen, first)[:2]


def forced_signs(project: Projector, cone: Cone, to_coef: Array, signs: Array) -> Array:
    """Of the terms' `signs` along one direction, those that no direction in the cone opposes."""
    xp = namespace(signs)

    def test(state: tuple[Array, Array]) -> tuple[Array, Array]:
        term, forced = state
        against = -signs[term] * to_coef[term] / abs(to_coef[term]).max(initial=1e-30)
        opposed = _toward(project, cone, against)[0] @ against > epsilon(signs) ** 0.7
        return term + 1, xp.where(opposed & (xp.arange(len(signs)) == term), 0, forced)

    return repeat(lambda state: state[0] < len(signs), test, (0, signs))[1]
