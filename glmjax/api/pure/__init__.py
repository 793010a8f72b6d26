"""`gj.fit`: arrays in, a pytree out, under `jit`, `vmap` and `grad`."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, auto_axes

from glmjax.api.pure.inputs import Checked, Data, as_array, check, dtype_of
from glmjax.api.pure.random import Random, fit_random
from glmjax.api.pure.report import Fit, report
from glmjax.catalogue import WIDEST, build_model, choose, choose_solver
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty, Shrinkage
from glmjax.core.solution import Solution
from glmjax.core.status import Status
from glmjax.diagnosis.task import rebase
from glmjax.errors import InputError
from glmjax.fitting.fit import Route
from glmjax.fitting.fit import fit as fit_problem
from glmjax.fitting.implicit import differentiable, row_major
from glmjax.numerics.compiling import jit, usual_settings
from glmjax.numerics.control import Array, when


class _Options(NamedTuple):
    fisher: bool
    information: str
    optimizer: Any
    run_rows: int | None = None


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
    random: Random | None = None,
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
        random: A `Random`, for random effects. Aliased or separated data then do not converge.

    >>> X = jnp.array([[1.0, 0], [1, 0], [1, 1], [1, 1]])
    >>> result = fit(X, jnp.array([1.0, 3, 5, 7]), "poisson")
    >>> [round(float(ratio), 3) for ratio in jnp.exp(result.coef)]
    [2.0, 3.0]
    """
    fisher, optimizer = choose_solver(solver, method, penalty, bounds)
    arrays = map(as_array, (X, y, weights, offset, trials, start))
    penalty = penalty and Penalty._make(map(as_array, penalty))
    data = Data._make((*arrays, penalty, bounds and tuple(map(as_array, bounds)), ()))
    options = _Options(
        fisher, choose("information", information, ("expected", "observed")), optimizer
    )
    model = build_model(family, link, method, dtype_of(data))
    model, data = _with_predictors(model, data, further or {}, classes)
    if random is not None:
        if not isinstance(random, Random):
            raise InputError("Give `random` as gj.Random(groups, count), with integer groups.")
        if penalty or bounds or (solver, method, information) != ("newton", "ml", "expected"):
            raise InputError("`random` takes no penalty, bounds, solver, method or information.")
        random.require_suits(model, len(data.y))
        return fit_random(model, data, random)
    mesh = _mesh_of(data) if jax.device_count() > 1 else None
    if mesh is None:
        return _dispatch(options, model, data)
    # A block of rows would have to be gathered. Swept whole, each device sums its own.
    options = options._replace(run_rows=len(data.y))
    return (_auto_sharded(mesh) if mesh.explicit_axes else _dispatch)(options, model, data)


def _with_predictors(
    model: Model, data: Data, further: Mapping[str, Array], classes: int | None
) -> tuple[Model, Data]:
    family = model.family
    if not family.joint and (further or classes):
        raise InputError(f"The {family.name} family takes no `further` or `classes`.")
    if family.categorical != (isinstance(classes, int) and classes > 1):
        raise InputError("`classes` is the number of classes of a multinomial or ordinal response.")
    if family.categorical and not family.has_thresholds and data.offset is not None:
        raise InputError("A multinomial model has a predictor for each class, so no offset.")
    for part in further:
        choose("key of `further`", part, family.parts)
    designs = tuple(as_array(further.get(part)) for part in family.parts) if further else ()
    model = model.replace(family=family.replace(classes=classes)) if classes else model
    return model, data._replace(further=designs)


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
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((data, model))):
        return _differentiable_fit(model, data, options=options)
    # Outside a transform, the program for hard cases is compiled only once one turns up.
    result = _compiled(model, data, options=options, route=Route.QUICK)
    final = model.method != "ml" or model.family.joint
    if final or np.asarray(result.status).item() != Status.NOT_CONVERGED:
        return result
    return _compiled(model, data, options=options, route=Route.CAREFUL)


def _solve(options: _Options, checked: Checked, start: Array, route: Route) -> Solution:
    """The diagnosis of several predictors cannot be traced, so their hard cases do not converge."""
    route = Route.QUICK if checked.problem.model.family.joint else route
    return fit_problem(
        checked.problem, start, fisher=options.fisher, route=route, valid=checked.valid
    )


def _fit(model: Model, data: Data, options: _Options, route: Route) -> Fit:
    checked = check(model, data, options.run_rows)
    solution, block = _solve(options, checked, data.start, route), checked.problem.rows.first
    errors = "solver" if options.information == "expected" else "observed"
    if solution.basis is None:
        return report(checked, block, solution, errors)
    if errors == "observed":
        return report(checked, rebase(block, [solution.basis]), solution, errors)
    # Only a centre, which ordinary data lack, needs the columns moved one by one.
    coef = solution.params[: block.design.width]
    eta = when(
        solution.basis.centre.any(),
        lambda _: rebase(block, [solution.basis]).predictor(coef),
        block.predictor(solution.basis.rotation @ coef),
    )
    return report(checked, block, solution, errors, eta)


_compiled = jit(_fit)


@jit
def _penalized_fit(model: Model, data: Data, options: _Options) -> Fit:
    checked = check(model, data, options.run_rows)
    shrinkage = Shrinkage(data.penalty or Penalty(0.0), data.bounds, options.optimizer)
    solution = fit_problem(
        checked.problem._replace(penalty=shrinkage), data.start, fisher=options.fisher
    )
    errors = "nan" if data.penalty or data.bounds else options.information
    errors = "none" if len(solution.params) > WIDEST + model.family.nuisance else errors
    return report(checked, row_major(checked.problem.rows.first), solution, errors)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_derivative(options: _Options, model: Model, data: Data) -> Fit:
    with usual_settings():
        return _fit(model, data, options, Route.USUAL)


@jit
def _differentiable_fit(model: Model, data: Data, options: _Options) -> Fit:
    return _with_derivative(options, model, data)


@_with_derivative.defjvp
@usual_settings()
def _(options: _Options, primals: tuple[Model, Data], tangents: Any) -> tuple[Fit, Fit]:
    model, data = jax.lax.stop_gradient(primals)
    checked = check(model, data, options.run_rows)
    solution = jax.lax.stop_gradient(_solve(options, checked, data.start, Route.USUAL))

    def through_root(model: Model, data: Data) -> Fit:
        checked = check(model, data, options.run_rows)
        block, params = differentiable(checked.problem, solution)
        return report(checked, block, solution._replace(params=params), options.information)

    # Masks could turn a NaN into a zero, so it is put in at both ends, for both modes.
    undefined = solution.separates | (solution.failure != 0) | ~checked.valid

    def spoil(tangents: Any) -> Any:
        factor = jnp.where(undefined, jnp.nan, 1)
        return jax.tree.map(
            lambda t: t if t.dtype == jax.dtypes.float0 else t * factor.astype(t.dtype), tangents
        )

    result, change = jax.jvp(through_root, primals, spoil(tangents))
    return result, spoil(change)
