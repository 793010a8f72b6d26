"""What `gj.fit` returns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from glmjax.api.pure.inputs import Checked
from glmjax.core.block import Block
from glmjax.core.solution import Solution
from glmjax.core.solver import max_inflation
from glmjax.core.statistics import Fitted, log_likelihood, totals
from glmjax.core.status import Status, status_of, theta_of
from glmjax.fitting.implicit import coef_covariance
from glmjax.numerics.control import Array
from glmjax.numerics.linalg import standard_errors


class Effects(NamedTuple):
    """Random effects, as in `Fit.random`."""

    cov: jax.Array
    """Of a level's effects, shape (k, k)."""
    modes: jax.Array
    """Each level's likeliest effects, shape (levels, k)."""


class Fit(NamedTuple):
    """The result of `gj.fit`. Numbers that do not exist for the fit's `status` are NaN."""

    coef: jax.Array
    """Shape (p,). NaN if aliased or undetermined, and infinite if separation forces it."""
    se: jax.Array
    """Standard errors, shape (p,)."""
    cov: jax.Array | None
    """Shape (p, p). None for a penalised or optax fit with over 2,000 columns."""
    deviance: jax.Array
    """Twice the log-likelihood's shortfall from a perfect fit, at unit dispersion."""
    loglik: jax.Array
    """With all constants, as R gives it."""
    dispersion: jax.Array
    """Pearson's estimate, or 1 if the family fixes it."""
    theta: jax.Array | None
    """The negative binomial's, if it was estimated."""
    iterations: jax.Array
    """The solver's passes over the rows."""
    status: jax.Array
    """A `Status`, as an integer."""
    random: Effects | None = None
    """With `random=`: the effects' `cov`, shape (k, k), and their `modes`, shape (levels, k)."""


def report(
    checked: Checked, block: Block, solution: Solution, errors: str, eta: Array = None
) -> Fit:
    """The result, from a solution and the rows on its basis, or else their predictor `eta`.

    `errors` come from the `"solver"`, from a new sweep for the `"expected"` or `"observed"`
    information, or are `"nan"` or `"none"`, which leaves out `cov` altogether.
    """
    block, plain = block.complete(), solution.basis is None
    family, params = checked.problem.model.family, solution.params
    own, *further = family.predictors(block, params)
    eta = own if eta is None else eta
    model, p = checked.problem.model.at(further), len(params) - family.nuisance
    kept = jnp.ones(p, bool) if plain else solution.kept
    separated = jnp.zeros(len(block.y), bool) if plain else solution.separated
    on_limit = separated if plain else solution.boundary

    # A row that `block` gave no weight has its mean on its response.
    weights = checked.problem.rows.first.complete().weights
    exact = separated | on_limit | ((block.weights == 0) & (weights > 0))
    rows = Fitted(eta, block.y, weights, jnp.ones_like(weights), checked.trials, exact)
    sums = totals(model, rows, 0.0)
    loglik = log_likelihood(model, sums, lambda dispersion: totals(model, rows, dispersion))
    dispersion = jnp.ones_like(loglik)
    if family.estimates_dispersion:
        df_resid = (checked.problem.nobs - separated.sum() - kept.sum()).astype(eta.dtype)
        dispersion = jnp.where(df_resid > 0, sums.pearson / jnp.maximum(df_resid, 1), jnp.nan)

    sound = solution.failure == 0
    if errors in ("nan", "none"):
        covariance = jnp.full((p, p) if errors == "nan" else (1, 1), jnp.nan, eta.dtype)
    elif errors == "solver":
        covariance = solution.covariance[:p, :p]
    else:
        finite = block._replace(weights=jnp.where(separated, 0, block.weights))
        covariance, inflation = coef_covariance(
            checked.problem.model, finite, params, kept, family.exponential and errors == "expected"
        )
        if solution.covariance is None:  # an optimiser does not notice aliasing
            sound &= inflation < max_inflation(eta) ** 1.5
    coef, known, covariance = params[:p], kept, covariance * dispersion
    if solution.basis is None:
        se = jnp.sqrt(jnp.diagonal(covariance))
    else:
        matrix, known = solution.basis.matrix, ~(solution.aliased | solution.diverging)
        coef, known = solution.coef, known & ~on_limit.any()
        se, covariance = standard_errors(matrix, covariance), matrix @ covariance @ matrix.T

    status = jnp.where(
        checked.valid, status_of(solution._replace(failure=~sound), family), Status.INVALID
    )
    numbers = (
        coef,
        jnp.where(known, se, jnp.nan),
        None if errors == "none" else jnp.where(known[:, None] & known, covariance, jnp.nan),
        *(sums.deviance, loglik, dispersion, theta_of(params[p:]) if family.nuisance else None),
    )
    numbers = jax.tree.map(lambda v: jnp.where(status < Status.NOT_CONVERGED, v, jnp.nan), numbers)
    return Fit._make((*numbers, solution.sweeps, status.astype(jnp.int32), None))
