"""The arguments of `gj.fit` as a problem. Shapes are errors, and values are a status."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.rows import Problem
from glmjax.designs.traced import Columns, Matrix
from glmjax.errors import InputError
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import sizes
from glmjax.rows.traced import Traced


class Data(NamedTuple):
    X: Array
    y: Array
    weights: Array
    offset: Array
    trials: Array
    start: Array
    penalty: Penalty | None
    bounds: tuple[Array, Array] | None
    further: tuple[Array, ...]  # a design or None for each further parameter, if any has one


def as_array(values: Any) -> Array:
    if values is None or isinstance(values, (jax.Array, np.ndarray)):
        return values
    return jnp.asarray(values) if isinstance(values, (list, tuple)) else np.asarray(values)


def dtype_of(data: Data) -> Any:
    widths = [array.dtype.itemsize for array in data[:2] if array.dtype.kind == "f"]
    return np.float64 if jax.config.jax_enable_x64 and max(widths, default=8) == 8 else np.float32


def _check_shapes(model: Model, data: Data) -> None:
    if data.X.ndim != 2 or 0 in data.X.shape:
        raise InputError(f"X has shape {data.X.shape}. It needs rows and columns, shape (n, p).")
    n, widths = len(data.X), [data.X.shape[1]]
    for Z in data.further:
        if Z is not None and (Z.ndim != 2 or len(Z) != n):
            raise InputError(f"Each design in `further` needs the shape ({n}, columns).")
        widths.append(None if Z is None else Z.shape[1])
    p = sum(model.family.runs(widths, 1)) - model.family.nuisance
    penalty, (lower, upper) = data.penalty or Penalty(0), data.bounds or (None, None)
    given = dict(zip(data._fields[1:6], data[1:6], strict=True))
    given |= {"factor": penalty.factor, "matrix": penalty.matrix, "lower": lower, "upper": upper}
    shapes = {"matrix": (p, p)} | dict.fromkeys(("start", "factor", "lower", "upper"), (p,))
    for name, values in given.items():
        shape = shapes.get(name, (n,))
        if values is not None and jnp.shape(values) != shape and (jnp.ndim(values) or name == "y"):
            raise InputError(f"{name} has shape {values.shape}, and X needs it to be {shape}.")
    if data.trials is not None and not model.family.takes_trials:
        raise InputError(f"trials are for the binomial families, not {model.family.name}.")


class Checked(NamedTuple):
    problem: Problem
    trials: Array  # behind each proportion: failing `trials`, the weights, as in R
    valid: Array


def check(model: Model, data: Data, run_rows: int | None) -> Checked:
    """The problem, with harmless values in place of any that are not allowed."""
    _check_shapes(model, data)
    dtype, n = dtype_of(data), len(data.y)
    y = data.y.astype(dtype)
    weights, offset, trials = (v if v is None else jnp.full(n, v, dtype) for v in data[2:5])
    valid, used = jnp.array(True), jnp.ones(n, bool)
    if trials is not None:
        weights = jnp.ones_like(y) if weights is None else weights
        valid = jnp.all((trials > 0) | ((trials == 0) & (y == 0)) | (weights == 0))
        y = y / jnp.where(trials == 0, 1, trials)
        weights = jnp.where(weights > 0, weights * trials, weights)
    designs = [Z if Z is None else Z.astype(dtype) for Z in (data.X, *data.further)]
    good = model.family.admits(y)
    for Z in jax.tree.leaves(designs):  # a product is far faster than a reduction
        good &= Z @ lax.optimization_barrier(jnp.zeros(Z.shape[1], dtype)) == 0
    if offset is not None:
        good &= jnp.isfinite(offset)
    if weights is not None:  # then a row may be left out, whatever it holds
        used = weights != 0
        good &= (weights >= 0) & (weights < jnp.inf)
        designs = jax.tree.map(lambda Z: jnp.where(jnp.isfinite(Z), Z, 0), designs)
        y = jnp.where(good, y, jnp.where(model.family.admits(jnp.ones((), dtype)), 1, 0.5))
        weights, offset = (v if v is None else jnp.where(good, v, 0) for v in (weights, offset))
    valid &= jnp.all(good | ~used) & used.any()
    if data.penalty is not None:
        strength, ratio, factor = (0 if value is None else value for value in data.penalty[:3])
        valid &= (strength >= 0) & (ratio >= 0) & (ratio <= 1) & jnp.all(factor >= 0)
    if data.bounds is not None and all(bound is not None for bound in data.bounds):
        valid &= jnp.all(data.bounds[0] <= data.bounds[1])
    large = data.X.size > sizes().padded_cells and not model.family.joint
    block = Block(None, y, weights, offset).with_designs(
        Z if Z is None else Matrix(Z) if large else Columns(Z.T) for Z in designs
    )
    trials = block.complete().weights if trials is None else trials
    problem = Problem(model.with_limits(y), Traced(block, run_rows), nobs=used.sum())
    return Checked(problem, jnp.where(used, trials, 1), valid)
