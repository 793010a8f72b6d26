"""The derivative of a fit, from the equations that its solution satisfies.

They are the score equations, with the observed Hessian as their Jacobian. On a boundary they are
the Karush-Kuhn-Tucker equations of the rows that sit on it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core.careful import Solution
from glmjax.core.control import Array, epsilon
from glmjax.core.design import Columns, Matrix
from glmjax.core.device import Device
from glmjax.core.firth import leverages
from glmjax.core.sweep import Problem, Trial, sweep


def differentiable(problem: Problem, solution: Solution, nobs: Array) -> tuple[Problem, Array]:
    """The solution's parameters as a function of `problem`, and that problem on the same basis.

    In the problem returned, rows with no finite derivative are moved to a harmless predictor and
    lose their weight, because in reverse mode even a masked NaN spreads.
    """
    p, k = len(solution.kept), len(solution.params)
    Z = problem.design.rebased(solution.basis).columns.T
    eta = lax.stop_gradient(Z @ solution.params[:p] + problem.offset)
    inert = solution.boundary | _unusable(lax.stop_gradient(problem), solution.params[p:], eta)
    safe = jnp.argmax(~inert & (problem.weights > 0))
    smooth = problem._replace(
        design=Matrix(jnp.where(inert[:, None], 0, Z)),
        weights=jnp.where(inert, 0, problem.weights),
        offset=jnp.where(inert, eta[safe], problem.offset),
    )
    free = jnp.pad(solution.kept, (0, k - p), constant_values=True)

    def score(params: Array) -> Array:
        adjusted = smooth
        if problem.model.method != "ml":
            inverse, _ = coef_covariance(smooth, params, solution.kept, fisher=True)
            columns = smooth._replace(design=Columns(smooth.design.X.T))
            leverage, _ = leverages(Device(), columns, params, inverse, nobs - solution.kept.sum())
            adjusted = smooth._replace(leverage=leverage)
        sums = sweep(adjusted, Trial(params, False, 0.0), with_information=False)
        return jnp.where(free, sums.score, params)

    if not problem.model.bounded:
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
        moved = jnp.where(solution.boundary, Z @ params[:p] + problem.offset - eta, 0)
        balance = score(params) + jnp.pad(forces @ normals, (0, k - p))
        return jnp.concatenate([balance, jnp.where(pinned, moved @ frame, forces)])

    forces = -(normals @ score(solution.params)[:p]) / jnp.where(pinned, values, 1) ** 2
    unknowns = lax.stop_gradient(jnp.concatenate([solution.params, forces]))
    return smooth, root(conditions, unknowns)[:k]


def coef_covariance(
    problem: Problem, params: Array, kept: Array, fisher: bool
) -> tuple[Array, Array]:
    """The inverse of the coefficients' information, by operations that have derivatives, and the
    largest variance inflation."""
    p, both = len(kept), kept[:, None] & kept
    information = sweep(problem, Trial(params, fisher, 0.0)).information[:p, :p]
    inverse = both * jnp.linalg.inv(jnp.where(both, information, jnp.eye(p, dtype=params.dtype)))
    return inverse, abs(inverse.diagonal() * information.diagonal()).max()


def _unusable(problem: Problem, extra: Array, eta: Array) -> Array:
    model = problem.model.with_extra(extra)
    mu, (low, high) = model.link.inverse(eta), model.family.means
    finite = jnp.isfinite(sum(model.rows(eta, problem.y, False)))
    return ~(finite & model.feasible(eta) & (mu > low) & (mu < high)) & (
        (problem.weights == 0) | (mu == problem.y)
    )


def root(equations: Callable[[Array], Array], known: Array) -> Array:
    """`known`, which solves the equations, with the derivatives that follow from that."""

    def solve_tangent(linear: Callable[[Array], Array], rhs: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(rhs), rhs)

    return lax.custom_root(equations, known, lambda _, known: known, solve_tangent)
