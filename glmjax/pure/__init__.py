"""`gj.fit`: arrays in, a pytree out, under `jit`, `vmap` and `grad`."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, auto_axes

from glmjax.catalogue import WIDEST, build_model, choose, choose_solver
from glmjax.core.basis import Basis
from glmjax.core.careful import Failure, Solution, solve_carefully
from glmjax.core.control import Array, rarely
from glmjax.core.design import Matrix
from glmjax.core.device import Device
from glmjax.core.family import Family
from glmjax.core.implicit import differentiable
from glmjax.core.linalg import moments
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.solver import Settings
from glmjax.core.status import Status
from glmjax.core.sweep import Problem, complete
from glmjax.errors import InputError
from glmjax.numerics.compiling import jit, usual_settings
from glmjax.pure import joint, penalized
from glmjax.pure.inputs import Checked, Data, as_array, check, dtype_of
from glmjax.pure.report import Fit, report


class _Options(NamedTuple):
    fisher: bool
    information: str
    optimizer: Any
    device: Device = Device()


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
    penalty: Penalty | None = None,
    bounds: tuple[Array, Array] | None = None,
    solver: Any = "newton",
    method: str = "ml",
    information: str = "expected",
    further: Mapping[str, Array] | None = None,
    classes: int | None = None,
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
        penalty: A `Penalty`. A penalised or bounded fit has NaN standard errors.
        bounds: The coefficients' lower and upper bounds: arrays, numbers or `None`.
        solver: `"newton"`, `"fisher"`, `"lbfgs"` or an optax optimiser.
        method: `"ml"`, `"firth"` (mean bias reduction) or `"jeffreys"`.
        information: `"expected"` or `"observed"`, for the standard errors.
        further: Designs for a family's further parameters, such as `{"zero": Z}`. One that has
            none is constant. Their coefficients follow those of `X`.
        classes: The number of classes of a multinomial or ordinal `y`, which counts from 0.

    >>> X = jnp.array([[1.0, 0], [1, 0], [1, 1], [1, 1]])
    >>> result = fit(X, jnp.array([1.0, 3, 5, 7]), "poisson")
    >>> [round(float(ratio), 3) for ratio in jnp.exp(result.coef)]
    [2.0, 3.0]
    """
    fisher, optimizer = choose_solver(solver, method, penalty, bounds)
    arrays = map(as_array, (X, y, weights, offset, trials, start))
    penalty = penalty and Penalty._make(map(as_array, penalty))
    data = Data._make((*arrays, penalty, bounds and tuple(map(as_array, bounds))))
    options = _Options(
        fisher, choose("information", information, ("expected", "observed")), optimizer
    )
    model = build_model(family, link, method, dtype_of(data))
    if model.family.joint:
        return joint.fit(*joint.lay_out(model, data, further or {}, classes))
    if further or classes:
        raise InputError(f"The {model.family.name} family takes no `further` or `classes`.")
    mesh = _mesh_of(data) if jax.device_count() > 1 else None
    if mesh is None:
        return _dispatch(options, model, data)
    # A block of rows would have to be gathered. Swept whole, each device sums its own.
    options = options._replace(device=Device(block_rows=len(data.y)))
    return (_auto_sharded(mesh) if mesh.explicit_axes else _dispatch)(options, model, data)


@cache
def _auto_sharded(mesh: Any) -> Any:
    """On a mesh with explicit axes, leave the sharding inside the fit to the compiler."""

    def run(options: _Options, model: Model, data: Data) -> Fit:
        everywhere = NamedSharding(mesh, PartitionSpec())
        return auto_axes(partial(_dispatch, options, model), out_sharding=everywhere)(data)

    return jax.jit(run, static_argnums=0)


def _mesh_of(data: Data) -> Any:
    """The mesh that the arrays lie on, if it has several devices."""
    arrays = [leaf for leaf in jax.tree.leaves(data) if isinstance(leaf, jax.Array)]
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    return next((mesh for mesh in meshes if mesh.size > 1), None)


def _dispatch(options: _Options, model: Model, data: Data) -> Fit:
    if data.penalty or data.bounds or options.optimizer:
        return _penalized_fit(model, data, options=options)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in (*data, *jax.tree.leaves(model))):
        return _differentiable_fit(model, data, options=options)
    # Outside a transform, the program for hard cases is compiled only once one turns up.
    if model.method == "ml":
        result = _compiled(model, data, options=options, careful=False)
        if np.asarray(result.status).item() != Status.NOT_CONVERGED:
            return result
    return _compiled(model, data, options=options, careful=True)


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
    state = options.device.maximize(problem, start, settings)
    failure = jnp.where(state.converged, Failure.NONE, Failure.NO_MAXIMUM)
    return Solution(state.params, state.covariance, state.sweeps, failure)


def _solve(options: _Options, checked: Checked, start: Array) -> Solution:
    """The quick solution, or the careful one for just those members of a batch that need it."""
    problem, _, nobs, valid = checked

    def careful(inputs: tuple[Problem, Array]) -> Solution:
        return solve_carefully(options.device, complete(inputs[0]), inputs[1])

    if problem.model.method != "ml":
        return careful((problem, nobs))
    quick = _solve_quickly(options, problem, start)
    p, dtype = problem.design.width, problem.y.dtype
    zero = jnp.zeros(p, dtype)
    no_terms = jnp.zeros(p, bool)
    no_rows = jnp.zeros(len(problem.y), bool)
    ordinary = Solution(
        *(*quick[:3], quick.failure.astype(jnp.int32), Basis(zero, zero, jnp.eye(p, dtype=dtype))),
        *(~no_terms, no_terms, no_terms, zero, jnp.zeros((p, p), dtype), zero, no_rows, no_rows),
    )
    return rarely(careful)(valid & (quick.failure != 0), (problem, nobs), ordinary)


def _fit(model: Model, data: Data, options: _Options, careful: bool) -> Fit:
    checked = check(model, data)
    problem = checked.problem
    if not careful:
        solution = _solve_quickly(options, problem, data.start)
    else:
        solution = _solve(options, checked, data.start)
        problem = problem._replace(design=problem.design.rebased(solution.basis))
    return report(
        checked, problem, solution, "solver" if options.information == "expected" else "observed"
    )


@jit
def _penalized_fit(model: Model, data: Data, options: _Options) -> Fit:
    checked = check(model, data)
    solution = penalized.solve(
        checked.problem, data.penalty, data.bounds, options.optimizer, data.start
    )
    errors = "nan" if data.penalty or data.bounds else options.information
    problem = checked.problem._replace(design=Matrix(checked.problem.design.columns.T))
    return report(checked, problem, solution, "none" if problem.design.width > WIDEST else errors)


_compiled = jit(_fit)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_derivative(options: _Options, model: Model, data: Data) -> Fit:
    with usual_settings():
        return _fit(model, data, options, careful=True)


@jit
def _differentiable_fit(model: Model, data: Data, options: _Options) -> Fit:
    return _with_derivative(options, model, data)


@_with_derivative.defjvp
@usual_settings()
def _(options: _Options, primals: tuple[Model, Data], tangents: Any) -> tuple[Fit, Fit]:
    model, data = jax.lax.stop_gradient(primals)
    checked = check(model, data)
    solution = jax.lax.stop_gradient(_solve(options, checked, data.start))

    def through_root(model: Model, data: Data) -> Fit:
        checked = check(model, data)
        problem, params = differentiable(complete(checked.problem), solution, checked.nobs)
        return report(checked, problem, solution._replace(params=params), options.information)

    # Masks could turn a NaN into a zero, so it is put in at both ends, for both modes.
    undefined = solution.separated.any() | (solution.failure != 0) | ~checked.valid

    def spoil(tangents: Any) -> Any:
        factor = jnp.where(undefined, jnp.nan, 1)
        return jax.tree.map(
            lambda t: t if t.dtype == jax.dtypes.float0 else t * factor.astype(t.dtype), tangents
        )

    result, change = jax.jvp(through_root, primals, spoil(tangents))
    return result, spoil(change)
