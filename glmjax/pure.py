"""`gj.fit`: arrays in, a pytree out, under `jit`, `vmap` and `grad`."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.catalogue import build_model, choose
from glmjax.core.basis import Basis
from glmjax.core.careful import Failure, Solution, solve_carefully
from glmjax.core.control import Array, rarely
from glmjax.core.design import Columns
from glmjax.core.device import Device
from glmjax.core.engine import moments
from glmjax.core.family import Family
from glmjax.core.implicit import coef_covariance, differentiable
from glmjax.core.linalg import standard_errors
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.sizes import sizes
from glmjax.core.solver import Settings
from glmjax.core.statistics import Fitted, log_likelihood, totals
from glmjax.core.status import Status, status_of, theta_of
from glmjax.core.sweep import Problem, complete
from glmjax.errors import InputError


class Fit(NamedTuple):
    """The result of `gj.fit`. Numbers that do not exist for the fit's `status` are NaN."""

    coef: jax.Array  # (p,); NaN if aliased or undetermined, infinite if separation forces it
    se: jax.Array  # (p,)
    cov: jax.Array  # (p, p)
    deviance: jax.Array
    loglik: jax.Array
    dispersion: jax.Array
    theta: jax.Array | None  # if the family estimates one
    iterations: jax.Array  # passes over the rows
    status: jax.Array  # a `Status`, as an integer


class _Data(NamedTuple):
    X: Array
    y: Array
    weights: Array
    offset: Array
    trials: Array
    start: Array


class _Options(NamedTuple):
    fisher: bool
    observed: bool


def fit(
    X: Array,
    y: Array,
    family: str | Family,
    link: str | Link | None = None,
    *,
    weights: Array = None,
    offset: Array = None,
    trials: Array = None,
    start: Array = None,
    solver: str = "newton",
    method: str = "ml",
    information: str = "expected",
) -> Fit:
    """Fit a generalized linear model, in the dtype of `X` and `y`.

    It adds no intercept, and never raises on the data's values: read `status`. Derivatives with
    respect to the arrays and to a link's or family's parameters are exact, and are NaN for a
    separated or failed fit.

    Args:
        X: The design, shape (n, p).
        y: The response, shape (n,). With `trials`, the count of successes.
        family: A name or a `Family`.
        link: A name, a `Link`, or `None` for the family's default.
        weights: Precisions, as in R. Rows of weight zero count nowhere, whatever they hold.
        offset: Added to the linear predictor.
        trials: Binomial totals.
        start: Coefficients to try first. A poor start costs time, and changes no result.
        solver: `"newton"` or `"fisher"`.
        method: `"ml"`, `"firth"` (mean bias reduction) or `"jeffreys"`.
        information: `"expected"` or `"observed"`, for the standard errors.

    >>> X = jnp.array([[1.0, 0], [1, 0], [1, 1], [1, 1]])
    >>> result = fit(X, jnp.array([1.0, 3, 5, 7]), "poisson")
    >>> [round(float(ratio), 3) for ratio in jnp.exp(result.coef)]
    [2.0, 3.0]
    """
    data = _Data(*map(_as_array, (X, y, weights, offset, trials, start)))
    options = _Options(
        choose("solver", solver, ("newton", "fisher")) == "fisher",
        choose("information", information, ("expected", "observed")) == "observed",
    )
    model = build_model(family, link, method, _dtype(data))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in (*data, *jax.tree.leaves(model))):
        return _differentiable_fit(options, model, data)
    # Outside a transform, the program for hard cases is compiled only once one turns up.
    if method == "ml":
        result = _compiled()(options, model, data, False)
        if np.asarray(result.status).item() != Status.NOT_CONVERGED:
            return result
    return _compiled()(options, model, data, True)


def _as_array(values: Any) -> Array:
    if values is None or isinstance(values, (jax.Array, np.ndarray)):
        return values
    return jnp.asarray(values) if isinstance(values, (list, tuple)) else np.asarray(values)


def _dtype(data: _Data) -> Any:
    widths = [array.dtype.itemsize for array in data[:2] if array.dtype.kind == "f"]
    return np.float64 if jax.config.jax_enable_x64 and max(widths, default=8) == 8 else np.float32


def _check_shapes(model: Model, data: _Data) -> None:
    if data.X.ndim != 2 or 0 in data.X.shape:
        raise InputError(f"X has shape {data.X.shape}. It needs rows and columns, shape (n, p).")
    n, p = data.X.shape
    for name, values in zip(data._fields[1:], data[1:], strict=True):
        shape = (p,) if name == "start" else (n,)
        if values is not None and values.shape != shape and (values.ndim or name == "y"):
            raise InputError(f"{name} has shape {values.shape}, and X needs it to be {shape}.")
    if data.trials is not None and not model.family.takes_trials:
        raise InputError(f"trials are for the binomial families, not {model.family.name}.")


class _Checked(NamedTuple):
    problem: Problem
    trials: Array  # behind each proportion: failing `trials`, the weights, as in R
    nobs: Array
    valid: Array


def _check(model: Model, data: _Data) -> _Checked:
    """The problem, with harmless values in place of any that are not allowed."""
    _check_shapes(model, data)
    dtype, n = _dtype(data), len(data.y)
    X, y = data.X.astype(dtype), data.y.astype(dtype)
    weights, offset, trials = (v if v is None else jnp.full(n, v, dtype) for v in data[2:5])
    valid, used = jnp.array(True), jnp.ones(n, bool)
    if trials is not None:
        weights = jnp.ones_like(y) if weights is None else weights
        valid = jnp.all((trials > 0) | ((trials == 0) & (y == 0)) | (weights == 0))
        y = y / jnp.where(trials == 0, 1, trials)
        weights = jnp.where(weights > 0, weights * trials, weights)
    columns, good = X.T, model.family.admits(y) & jnp.isfinite(X).all(axis=1)
    if offset is not None:
        good &= jnp.isfinite(offset)
    if weights is not None:  # then a row may be left out, whatever it holds
        used = weights != 0
        good &= (weights >= 0) & (weights < jnp.inf)
        columns, y = jnp.where(jnp.isfinite(columns), columns, 0), jnp.where(good, y, 1)
        weights, offset = (v if v is None else jnp.where(good, v, 0) for v in (weights, offset))
    valid &= jnp.all(good | ~used) & used.any()
    problem = Problem(model.with_limits(y), Columns(columns), y, weights, offset)
    trials = complete(problem).weights if trials is None else trials
    return _Checked(problem, jnp.where(used, trials, 1), used.sum(), valid)


def _solve_quickly(options: _Options, problem: Problem, start: Array) -> Solution:
    columns, (_, _, y, weights, offset, _) = problem.design.columns, complete(problem)
    low, high = columns.min(axis=1), columns.max(axis=1)
    anchor = problem.model.anchor(*moments(y, weights))
    if start is None:
        constant = (low == high) & (low != 0)
        first = constant & (jnp.arange(len(low)) == jnp.argmax(constant))
        start = jnp.where(first, (anchor.eta - moments(offset, weights)[0]) / low, 0)
    start = jnp.concatenate([jnp.full(len(low), start, low.dtype), anchor.extra])
    settings = Settings(jnp.ones(len(start), bool), jnp.maximum(-low, high), options.fisher)
    state = Device().maximize(problem, start, settings)
    failure = jnp.where(state.converged, Failure.NONE, Failure.NO_MAXIMUM)
    return Solution(state.params, state.covariance, state.sweeps, failure)


def _solve(options: _Options, checked: _Checked, start: Array) -> Solution:
    """The quick solution, or the careful one for just those members of a batch that need it."""
    problem, _, nobs, valid = checked

    def careful(inputs: tuple[Problem, Array]) -> Solution:
        return solve_carefully(Device(), complete(inputs[0]), options.fisher, inputs[1])

    if problem.model.method != "ml":
        return careful((problem, nobs))
    quick = _solve_quickly(options, problem, start)
    p, dtype = problem.design.width, problem.y.dtype
    zero, no_terms, no_rows = (
        jnp.zeros(p, dtype),
        jnp.zeros(p, bool),
        jnp.zeros(len(problem.y), bool),
    )
    ordinary = Solution(
        *(*quick[:3], quick.failure.astype(jnp.int32), Basis(zero, zero, jnp.eye(p, dtype=dtype))),
        *(~no_terms, no_terms, no_terms, zero, jnp.zeros((p, p), dtype), zero, no_rows, no_rows),
    )
    return rarely(careful)(valid & (quick.failure != 0), (problem, nobs), ordinary)


def _report(
    options: _Options, checked: _Checked, problem: Problem, solution: Solution, *, renew: bool
) -> Fit:
    """The result, from a solution and the problem on its basis. `renew` recomputes the covariance."""
    problem = complete(problem)
    p, family, params = problem.design.width, problem.model.family, solution.params
    model, plain = problem.model.with_extra(params[p:]), solution.basis is None
    kept = jnp.ones(p, bool) if plain else solution.kept
    separated = jnp.zeros(len(problem.y), bool) if plain else solution.separated
    on_limit = separated if plain else solution.boundary

    # A row that `problem` gave no weight has its mean on its response.
    weights = complete(checked.problem).weights
    exact = separated | on_limit | ((problem.weights == 0) & (weights > 0))
    eta = problem.predictor(params[:p])
    rows = Fitted(eta, problem.y, weights, jnp.ones_like(eta), checked.trials, exact)
    sums = totals(model, rows, 0.0)
    loglik = log_likelihood(model, rows, sums, lambda dispersion: totals(model, rows, dispersion))
    dispersion = jnp.ones_like(loglik)
    if family.estimates_dispersion:
        df_resid = (checked.nobs - separated.sum() - kept.sum()).astype(eta.dtype)
        dispersion = jnp.where(df_resid > 0, sums.pearson / jnp.maximum(df_resid, 1), jnp.nan)

    covariance = solution.covariance[:p, :p]
    if renew or options.observed:
        finite = problem._replace(weights=jnp.where(separated, 0, problem.weights))
        covariance = coef_covariance(
            finite, params, kept, family.exponential and not options.observed
        )
    coef, known, covariance = params[:p], kept, covariance * dispersion
    if plain:
        se = jnp.sqrt(jnp.diagonal(covariance))
    else:
        matrix, known = solution.basis.matrix, ~(solution.aliased | solution.diverging)
        coef, known = solution.coef, known & ~on_limit.any()
        se, covariance = standard_errors(matrix, covariance), matrix @ covariance @ matrix.T

    status = jnp.where(checked.valid, status_of(solution, family.n_extra), Status.INVALID)
    numbers = (
        coef,
        jnp.where(known, se, jnp.nan),
        jnp.where(known[:, None] & known, covariance, jnp.nan),
        *(sums.deviance, loglik, dispersion, theta_of(params[p:]) if family.n_extra else None),
    )
    numbers = jax.tree.map(lambda v: jnp.where(status < Status.NOT_CONVERGED, v, jnp.nan), numbers)
    return Fit(*numbers, solution.sweeps, status.astype(jnp.int32))


@jax.default_matmul_precision("highest")
def _fit(options: _Options, model: Model, data: _Data, careful: bool) -> Fit:
    checked = _check(model, data)
    problem = checked.problem
    if not careful:
        solution = _solve_quickly(options, problem, data.start)
    else:
        solution = _solve(options, checked, data.start)
        problem = problem._replace(design=problem.design.rebased(solution.basis))
    return _report(options, checked, problem, solution, renew=False)


@cache
def _compiled() -> Any:
    options = sizes().compiler_options
    return jax.jit(_fit, static_argnums=(0, 3), compiler_options=options)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_derivative(options: _Options, model: Model, data: _Data) -> Fit:
    return _fit(options, model, data, careful=True)


_differentiable_fit = jax.jit(_with_derivative, static_argnums=0)


@_with_derivative.defjvp
@jax.default_matmul_precision("highest")
def _(options: _Options, primals: tuple[Model, _Data], tangents: Any) -> tuple[Fit, Fit]:
    model, data = jax.lax.stop_gradient(primals)
    checked = _check(model, data)
    solution = jax.lax.stop_gradient(_solve(options, checked, data.start))

    def through_root(model: Model, data: _Data) -> Fit:
        checked = _check(model, data)
        problem, params = differentiable(complete(checked.problem), solution, checked.nobs)
        return _report(options, checked, problem, solution._replace(params=params), renew=True)

    # Masks could turn a NaN into a zero, so it is put in at both ends, for both modes.
    undefined = solution.separated.any() | (solution.failure != 0) | ~checked.valid

    def spoil(tangents: Any) -> Any:
        factor = jnp.where(undefined, jnp.nan, 1)
        return jax.tree.map(
            lambda t: t if t.dtype == jax.dtypes.float0 else t * factor.astype(t.dtype), tangents
        )

    result, change = jax.jvp(through_root, primals, spoil(tangents))
    return result, spoil(change)
