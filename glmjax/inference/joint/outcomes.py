"""Predictions and scores of single rows, with their derivatives in the coefficients."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.designs.traced import Columns
from glmjax.estimation.estimate import Estimate
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.threads import in_parallel

if TYPE_CHECKING:
    from glmjax.inference.covariance import Covariance

_JACOBIAN_CELLS = 2**23
ByRow = Callable[..., Array]  # as `over_rows` takes


@program
def _over_rows(model: Model, coef: Array, X: Array, *rest: Array, f: ByRow, spans: Any) -> Array:
    def block_of(X: Array) -> Block:
        return Block(None, None).with_designs(at and Columns(X[slice(*at)]) for at in spans)

    return f(model, coef, block_of(X), *(block_of(v) if v.ndim == 2 else v for v in rest))


def over_rows(
    f: ByRow, estimate: Estimate, coef: np.ndarray, X: Any, *arrays: np.ndarray
) -> np.ndarray:
    """`f(model, coef, designs, *arrays)`, whose result has the rows on its last axis.

    Here they come first, as they do in `X` and `arrays`.
    """
    size = 1024 if len(X) <= 2**13 or coef.size > 100 else 8192
    spans = tuple(at and (at.start, at.stop) for at in estimate.encoder.columns)

    def chunk(first: int) -> np.ndarray:
        parts = [np.asarray(values[first : first + size]) for values in (X, *arrays)]
        staged = [np.zeros((*part.shape[1:], size)) for part in parts]
        for buffer, part in zip(staged, parts, strict=True):
            buffer[..., : len(part)] = part.T
        values = _over_rows(estimate.model, coef, *staged, f=f, spans=spans)
        return np.moveaxis(values, -1, 0)[: len(parts[0])]

    return np.concatenate(list(in_parallel(chunk, range(0, len(X) or 1, size))))


def _conditioned(estimate: Estimate) -> np.ndarray:
    return np.hstack([own.take(slice(None)) for own in estimate.conditioned.designs if own])


def row_logliks(model: Model, coef: Array, design: Block, y: Array, offset: Array) -> Array:
    eta, *further = model.family.predictors(design._replace(y=y, offset=offset), coef)
    return model.at(further).loglik(eta, y)[None]


def _outcome(name: str, model: Model, coef: Array, design: Block, offset: Array) -> Array:
    """Of shape (outcomes, rows): one outcome, or one for each class."""
    family: Any = model.family
    eta, *further = family.predictors(design._replace(y=jnp.zeros_like(offset)), coef)
    if family.classes and further:  # every threshold, rather than those around one class
        further = [coef[design.design.width :, None]]
    eta = eta + offset
    values = {"link": eta, **family.at(further).outcomes(eta, model.link)}[name]
    return jnp.atleast_2d(values + 0 * offset)


@cache
def outcome(name: str) -> ByRow:
    return partial(_outcome, name)


@cache
def with_jacobian(f: ByRow) -> ByRow:
    """Of shape (outcomes, 1 + coefficients, rows), the value first."""

    def both(model: Model, coef: Array, *rest: Any) -> Array:
        def along(unit: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda coef: f(model, coef, *rest), (coef,), (unit,))

        value, slopes = jax.vmap(along, out_axes=(None, 1))(jnp.eye(len(coef)))
        return jnp.concatenate([value[:, None], slopes], axis=1)

    return both


def runs(estimate: Estimate, n: int) -> list[slice]:
    """Of rows whose derivatives fit in memory together."""
    size = (
        max(_JACOBIAN_CELLS // (estimate.width * (estimate.family.classes or 1)) // 8192, 1) * 8192
    )
    return [slice(first, first + size) for first in range(0, n or 1, size)]


def names(estimate: Estimate) -> list[str]:
    """Of what can be predicted."""
    family = estimate.family
    return ["response", "link", *["count"] * hasattr(family, "count"), *family.parts]


@np.errstate(invalid="ignore")
def predict(estimate: Estimate, name: str, X: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """By row and outcome. NaN where a value is missing, or where aliasing leaves it open."""
    coef, family, X = estimate.finite_coef, estimate.family, np.asarray(X)
    values = over_rows(outcome(name), estimate, coef, X, offset)
    values[np.isnan(X).any(axis=1)] = np.nan
    signs = np.where(
        estimate.encoder.sources < 0, -1 / max(family.classes - 1, 1), 1
    )  # thresholds move as one
    for null in estimate.solution.null.T[estimate.aliased] if estimate.aliased.any() else ():
        terms = np.c_[X, np.ones(len(X))][:, estimate.encoder.sources[null != 0]] * null[null != 0]
        moves = abs(terms @ signs[null != 0])
        rows = np.flatnonzero(moves > 1e-9 * abs(terms).sum(axis=1))
        if len(rows):  # A moved predictor need not matter: a count behind a closed hurdle does not.
            moved = over_rows(
                outcome(name), estimate, coef + null / moves[rows].max(), X[rows], offset[rows]
            )
            values[rows] = np.where(
                np.isclose(moved, values[rows], 1e-9, 1e-9), values[rows], np.nan
            )
    return values


def errors(
    estimate: Estimate, covariance: "Covariance", name: str, X: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """The delta method's, for `predict`, and then their degrees of freedom."""
    f, parts = with_jacobian(outcome(name)), []
    for run in runs(estimate, len(X)):
        slopes = over_rows(f, estimate, estimate.finite_coef, X[run], offset[run])[..., 1:]
        rows = (slopes @ estimate.to_coef).reshape(-1, estimate.width)
        se = np.sqrt(np.maximum(np.einsum("ij,ij->i", rows @ covariance.on_basis, rows), 0))
        both = np.broadcast_arrays(se, covariance.df_of(rows))
        parts.append(np.reshape(both, (2, *slopes.shape[:2])))
    return np.concatenate(parts, axis=1)


def scores(estimate: Estimate) -> np.ndarray:
    """Each row's, at unit weight, on the estimate's basis."""
    problem, f = estimate.block, with_jacobian(row_logliks)
    arrays = _conditioned(estimate), problem.y, problem.offset
    return over_rows(f, estimate, estimate.solution.params, *arrays)[:, 0, 1:]


def _by_predictor(model: Model, coef: Array, design: Block, y: Array, offset: Array) -> Array:
    """For each predictor, by row: the score, the information, and the predictor's derivatives."""
    family: Any = model.family

    def predictors(coef: Array) -> list[Array]:
        return [value + 0 * y for value in family.predictors(design._replace(y=y), coef)]

    shapes = [value.shape for value in predictors(coef)]
    ends = np.cumsum([np.prod(shape[:-1], dtype=int) for shape in shapes])

    def loglik(stacked: Array) -> Array:
        eta, *further = map(jnp.reshape, jnp.split(stacked, ends[:-1]), shapes)
        return family.at(further).loglik(y, eta + offset, model.link).sum()

    stacked, along = jax.linearize(lambda coef: jnp.vstack(predictors(coef)), coef)
    score, bend = jax.linearize(jax.grad(loglik), stacked)
    units = jnp.eye(len(stacked))[..., None] + jnp.zeros_like(stacked)
    slopes = jax.vmap(along, out_axes=1)(jnp.eye(len(coef)))
    return jnp.concatenate([score[:, None], -jax.vmap(bend)(units), slopes], axis=1)


def whitened(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """A row and a residual for each row and predictor, which give the information and the score."""
    problem, X, parts = estimate.block, _conditioned(estimate), []
    for run in runs(estimate, len(X)):
        arrays = X[run], problem.y[run], problem.offset[run]
        rows = over_rows(_by_predictor, estimate, estimate.solution.params, *arrays)
        score, information, slopes = np.split(rows, [1, 1 + rows.shape[1]], axis=2)
        sizes, axes = np.linalg.eigh(information)
        score, weights = axes.mT @ score, np.sqrt(problem.weights[run, None, None])
        roots = np.sqrt(np.maximum(abs(sizes)[..., None], 1e-12 * score**2 + 1e-300))
        parts.append(weights * np.concatenate([roots * (axes.mT @ slopes), score / roots], axis=2))
    table = np.concatenate(parts).reshape(-1, estimate.width + 1)
    return table[:, :-1], table[:, -1]
