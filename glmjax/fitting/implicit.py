"""The derivative of a fit, from the equations that its solution satisfies.

They are the score equations, with the observed Hessian as their Jacobian. On a boundary they are
the Karush-Kuhn-Tucker equations of the rows that sit on it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.core.sweep import Trial, sweep
from glmjax.designs.traced import Columns, Matrix
from glmjax.fitting.firth import with_leverages
from glmjax.numerics.control import Array, epsilon


def row_major(block: Block) -> Block:
    """With designs whose products have plain derivatives, of any order."""
    return block.with_designs(own and Matrix(own.columns.T) for own in block.designs)


def differentiable(problem: Problem, solution: Solution) -> tuple[Block, Array]:
    """The solution's parameters as a function of `problem`, and its rows on the same basis.

    In the rows returned, those with no finite derivative are moved to a harmless predictor and
    lose their weight, because in reverse mode even a masked NaN spreads.
    """
    model, block = problem.model, problem.rows.first.complete()
    if solution.basis is None:
        block = row_major(block)
        return block, root(
            lambda at: sweep(model, block, Trial(at, False, 0.0), False).score, solution.params
        )
    p, k = len(solution.kept), len(solution.params)
    Z = block.design.rebased(solution.basis).columns.T
    eta = lax.stop_gradient(Z @ solution.params[:p] + block.offset)
    inert = solution.boundary | _unusable(
        *lax.stop_gradient((model.at(solution.params[p:]), block)), eta
    )
    safe = jnp.argmax(~inert & (block.weights > 0))
    smooth = block._replace(
        design=Matrix(jnp.where(inert[:, None], 0, Z)),
        weights=jnp.where(inert, 0, block.weights),
        offset=jnp.where(inert, eta[safe], block.offset),
    )
    free = jnp.pad(solution.kept, (0, k - p), constant_values=True)

    def score(params: Array) -> Array:
        adjusted = smooth
        if model.method != "ml":
            inverse, _ = coef_covariance(model, smooth, params, solution.kept, fisher=True)
            columns = problem.map(lambda _: smooth._replace(design=Columns(smooth.design.X.T)))
            rows, _ = with_leverages(columns, params, inverse, solution.kept.sum())
            adjusted = smooth._replace(leverage=rows.first.leverage)
        sums = sweep(model, adjusted, Trial(params, False, 0.0), with_information=False)
        return jnp.where(free, sums.score, params)

    if not model.bounded:
        return smooth, root(score, solution.params)

    # The multipliers are `frame @ forces`: one unknown for each direction that the rows pin down.
    active = jnp.where(solution.boundary[:, None], Z, 0)
    frame, values, _ = jnp.linalg.svd(
        lax.stop_gradient(jnp.pad(active, ((0, p), (0, 0)))), full_matrices=False
    )
    pinned = values > epsilon(values) ** 0.5 * values[0]
    frame = frame[: len(Z)] * pinned
    normals = frame.T @ active

    def conditions(unknowns: Array) -> Array:
        params, forces = unknowns[:k], unknowns[k:]
        moved = jnp.where(solution.boundary, Z @ params[:p] + block.offset - eta, 0)
        balance = score(params) + jnp.pad(forces @ normals, (0, k - p))
        return jnp.concatenate([balance, jnp.where(pinned, moved @ frame, forces)])

    forces = -(normals @ score(solution.params)[:p]) / jnp.where(pinned, values, 1) ** 2
    unknowns = lax.stop_gradient(jnp.concatenate([solution.params, forces]))
    return smooth, root(conditions, unknowns)[:k]


def coef_covariance(
    model: Model, block: Block, params: Array, kept: Array, fisher: bool
) -> tuple[Array, Array]:
    """The inverse of the coefficients' information, by operations that have derivatives, and the
    largest variance inflation."""
    p, both = len(kept), kept[:, None] & kept
    information = sweep(model, block, Trial(params, fisher, 0.0)).information[:p, :p]
    inverse = both * jnp.linalg.inv(jnp.where(both, information, jnp.eye(p, dtype=params.dtype)))
    return inverse, abs(inverse.diagonal() * information.diagonal()).max()


def _unusable(model: Model, block: Block, eta: Array) -> Array:
    mu, (low, high) = model.link.inverse(eta), model.family.means
    finite = jnp.isfinite(sum(model.terms(eta, block.y, False)))
    return ~(finite & model.feasible(eta) & (mu > low) & (mu < high)) & (
        (block.weights == 0) | (mu == block.y)
    )


def root(equations: Callable[[Array], Array], known: Array) -> Array:
    """`known`, which solves the equations, with the derivatives that follow from that."""

    def solve_tangent(linear: Callable[[Array], Array], rhs: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(rhs), rhs)

    return lax.custom_root(equations, known, lambda _, known: known, solve_tangent)
