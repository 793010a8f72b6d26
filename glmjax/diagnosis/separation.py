"""Separation: directions in which the likelihood rises for ever.

A margin that lies at infinity when its row is fitted best allows any direction that moves it that
way. Every other margin allows only directions that leave it in place. The directions that all allow
form a cone, and the rows that some direction in it moves are separated. That is the only proof, for
every family, design and source of rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from glmjax.core import solver
from glmjax.core.basis import Span
from glmjax.core.block import Block, Mark
from glmjax.core.rows import Problem, Rows, Whole
from glmjax.core.rowwise import by_row, working_terms
from glmjax.diagnosis.cones import Cone, Projector, afresh, projector
from glmjax.diagnosis.margins import Margins
from glmjax.diagnosis.rank import NOTICEABLE, Weighted, moved_by, probe, span_of
from glmjax.diagnosis.task import Task, prepare
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select, when

_FEW_DIRECTIONS = 64  # among more, the solver first nominates the rows that may be separated
_SPENT = 1e-10  # of log-likelihood for each unit of a typical weight: what is not worth a step


class Separation(NamedTuple):
    task: Task  # on the rows that remain
    direction: Array  # takes every separated row to its limit
    signs: Array  # by term: the sign of its infinite limit, or zero if the data force none


def outward(task: Task, block: Block) -> Array:
    """`Family.outward`, and NaN in rows that have no weight."""
    xp, limits = namespace(block.y), task.anchor.limits
    signs = task.problem.model.family.outward(
        block.y, xp.where(xp.isinf(limits), xp.sign(limits), 0)
    )
    return xp.where(block.weights > 0, signs, xp.nan)


def _still(rows: Rows, kept: Array) -> Array:
    """As columns, the directions that move none of the `Weighted` rows."""
    xp, weight = namespace(rows.first.weights), rows.fold(lambda own: own.weights.sum())
    moves = when(weight > 0, lambda _: span_of(rows, kept).null, xp.diag(kept).astype(weight.dtype))
    return moves[:, moves.any(axis=0)] if xp is np else moves


def set_aside(task: Task, original: Problem, nominate: bool = True) -> Separation:
    """For one predictor: take the separated rows out of the task that was made from `original`."""
    xp, span, zero = namespace(task.params), task.span, 0 * task.coef
    compact, nominated = original.rows.first.design.compact, None

    def signed(block: Block) -> Cone:
        # Columns are only shifted and scaled: a rotation would blur the exact ties between rows.
        signs = outward(task, block)
        signs = signs if nominated is None else signs * nominated(block)
        return Cone(block.design.rebased(span.standard), None, signs)

    def free_of(cones: Rows) -> Array:
        fixed = cones.map(
            lambda cone: Weighted(cone.design, (cone.signs[0] == 0).astype(zero.dtype))
        )
        return _still(fixed, span.kept)

    moves = free_of(cones := original.rows.map(signed))
    if compact and nominate and moves.shape[1] > _FEW_DIRECTIONS:
        nominated = _nearly_perfect(task)
        moves = free_of(cones := original.rows.map(signed))
    moves = moves / xp.maximum(abs(moves).max(axis=0), 1)
    to_coef, project = span.standard.matrix @ moves, projector(zero)

    def finished(cone: Cone) -> Cone:
        return cone._replace(to_coef=moves, signs=xp.nan_to_num(cone.signs))

    cones, least = cones.map(finished), epsilon(zero) ** 0.7
    if compact and moves.shape[1] < span.kept.sum():  # then few rows move, and sums blurred how
        cones, least = distinct_faces(cones, span.reach, NOTICEABLE), NOTICEABLE
        project = afresh
    count, guess = widest(project, cones)

    def without_suspects(block: Block) -> Block:
        return block.without(finished(signed(block)).margins(guess) > least, Mark.SEPARATED)

    def prove(nothing: Separation) -> Separation:
        # The direction counts only if the rest's own rank agrees, and it moves every suspect.
        marked = original.map(without_suspects)
        rest = prepare(marked, span.kept)
        direction = rest.span.null @ (to_coef @ guess)

        def objections(block: Block) -> Array:
            signs = outward(task, block._replace(weights=block.marks))[0]
            return ((block.marks > 0) & ~(signs * block.design.times(direction) > 0)).sum()

        forced = forced_signs(project, cones, to_coef, xp.sign(direction) * rest.span.dependent)
        found = Separation(rest, direction, forced)
        return select(marked.rows.fold(objections) == 0, found, nothing)

    return when(count > 0, prove, Separation(task, zero, zero))


def _nearly_perfect(task: Task) -> Callable[[Block], np.ndarray]:
    """The rows whose mean the solver takes to their response, if it is left to run."""
    problem, total = task.problem, task.problem.rows.fold(lambda block: block.weights.sum())
    settings = task.settings._replace(slack=_SPENT * total / len(problem.rows), max_sweeps=60)
    params = solver.maximize(problem.model, problem.sweep, task.params, settings).params
    model = problem.model.at(params[len(task.coef) :])
    coef = task.span.basis.matrix @ params[: len(task.coef)]

    def nominated(block: Block) -> np.ndarray:
        mu = by_row(working_terms, model, block.predictor(coef), block.y)[0]
        return abs(mu - block.y) < 1e-6 * min(task.anchor.mu, 1)

    return nominated


class Proof(NamedTuple):
    direction: np.ndarray  # on the task's basis, at a length that moves each margin by 1 or more
    signs: np.ndarray  # as in `Separation`


def prove_separation(task: Task) -> Proof | None:
    """For several predictors, where one margin of a row may be separated and another not."""
    family, rows, kept = task.problem.model.family, task.problem.rows, task.span.kept

    def free_in(k: int, span: Span | None) -> np.ndarray:
        def fixed(block: Block) -> Weighted:
            return Weighted(span and block.designs[k], 1.0 * (outward(task, block)[k] == 0))

        if span:
            return _still(rows.map(fixed), span.kept)
        return np.ones((1, int(not rows.fold(lambda block: fixed(block).weights.sum()))))

    def cone_of(block: Block) -> Cone:
        signs = np.nan_to_num(outward(task, block)).reshape(1, -1)
        return Cone(Margins(family, block), moves, signs)

    moves = np.eye(len(kept))[:, kept]
    if not family.categorical:  # then each margin is a predictor
        spans = [*task.spans, *[None] * (1 + len(family.parts) - len(task.spans))]
        moves = scipy.linalg.block_diag(*map(free_in, range(len(spans)), spans))
    moves = moves / (abs(moves) * task.span.reach[:, None]).max(axis=0)
    cones = rows.map(cone_of)
    project = projector(moves)
    count, v = widest(project, cones)
    if not count:
        return None
    least = cones.fold(lambda cone: (m := cone.margins(v))[m > 1e-11].min(initial=np.inf), min)
    to_coef = task.span.basis.matrix @ moves
    signs = np.sign(to_coef @ v) * (abs(to_coef @ v) > 1e-11 * abs(to_coef) @ abs(v))
    return Proof(moves @ v / least, forced_signs(project, cones, to_coef, signs))


def distinct_faces(cones: Rows, reach: np.ndarray, least: float) -> Rows:
    """The cone of the faces that move, each once, and exactly zero where it is only their error."""
    moves = cones.first.to_coef
    mixture, errors = probe(moves, reach), least * (abs(moves) * reach[:, None]).max(axis=0)

    def of_block(cone: Cone) -> np.ndarray:
        sizes = cone.signs[0] * moved_by(cone.design, reach, mixture, least)
        faces = np.flatnonzero(sizes)
        normals = cone.normals(faces[np.unique(sizes[faces], return_index=True)[1]])
        return np.where(abs(normals) > errors, normals, 0)

    return Whole(Cone.of(cones.fold(of_block, lambda *parts: np.unique(np.vstack(parts), axis=0))))


def _toward(project: Projector, cones: Rows, target: Array) -> Array:
    """A vector in the cone at an acute angle to `target`, or else zero.

    A short projection is mostly rounding, so it is scaled up and projected again.
    """
    xp = namespace(target)

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, v = state
        return count + 1, project(cones, v / xp.linalg.norm(v), 100 * epsilon(v))

    def short(state: tuple[Array, Array]) -> Array:
        length = xp.linalg.norm(state[1])
        return (length > 0) & ((state[0] == 0) | (length < 0.1)) & (state[0] < 5)

    return repeat(short, again, (0, target))[1]


def widest(project: Projector, cones: Rows) -> tuple[Array, Array]:
    """How many faces some direction moves, and one direction that moves them all."""
    to_coef = cones.first.to_coef
    xp, zero = namespace(to_coef), namespace(to_coef).zeros(to_coef.shape[1], to_coef.dtype)

    def tally(v: Array) -> tuple[Array, Array]:
        """The faces that `v` moves, and the sum of the others' normals."""

        def of_block(cone: Cone) -> tuple[Array, Array]:
            moved = cone.margins(v) > epsilon(zero) ** 0.7
            return moved.sum(), cone.design.project(cone.signs[0] * ~moved)

        count, pull = cones.fold(of_block)
        return count, pull @ to_coef

    def widen(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, total, target, _ = state
        wider = total + _toward(project, cones, target)
        more, target = when(xp.any(wider != total), lambda _: tally(wider), (count, target))
        return *select(more > count, (more, wider), (count, total)), target, more > count

    if not len(zero):
        return 0, zero
    none, target = tally(zero)
    return repeat(lambda state: state[3], widen, (none, zero, target, xp.any(target != 0)))[:2]


def forced_signs(project: Projector, cones: Rows, to_coef: Array, signs: Array) -> Array:
    """Of the terms' `signs` along one direction, those that no direction in the cone opposes."""
    xp, position = namespace(signs), slice(None)
    if xp is np:  # the levels of a factor often move as one
        both, position = np.unique(np.c_[signs, to_coef], axis=0, return_inverse=True)
        signs, to_coef = both[:, 0], both[:, 1:]

    def test(state: tuple[Array, Array]) -> tuple[Array, Array]:
        term, forced = state
        against = -signs[term] * to_coef[term] / abs(to_coef[term]).max(initial=1e-30)
        opposed = _toward(project, cones, against) @ against > epsilon(signs) ** 0.7
        return term + 1, xp.where(opposed & (xp.arange(len(signs)) == term), 0, forced)

    return repeat(lambda state: state[0] < len(signs), test, (0, signs))[1][position]
