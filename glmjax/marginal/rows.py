"""The rows' log-likelihood and its first three derivatives, by predictor."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.predictors import Constant, Repeated, Thresholds
from glmjax.core.rowwise import by_row
from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.special import weighted


class Derivatives(NamedTuple):
    """By row, with its weight. A predictor that is a vector counts as several."""

    value: Array
    scores: list[Array]
    curvatures: dict[tuple[int, int], Array]  # for j <= k
    bends: dict[tuple[int, int], list[Array]]  # the latent predictors' curvatures' derivatives

    def curvature(self, j: int, k: int) -> Array:
        return self.curvatures[min(j, k), max(j, k)]

    def concave(self) -> "Derivatives":
        """With curvatures that always give a step uphill."""
        own = {(j, k): abs(w) * (j == k) for (j, k), w in self.curvatures.items()}
        return self._replace(curvatures=own)


class Columns(NamedTuple):
    """A predictor's design, as `X'`, and its first coefficient."""

    predictor: int
    values: Array
    first: int

    @property
    def slots(self) -> slice:
        return slice(self.first, self.first + len(self.values))

    def placed(self, values: Array, width: int, axis: int = 0) -> Array:
        """Among zeros for the other coefficients."""
        if len(self.values) == width:
            return values
        margins = [(0, 0)] * values.ndim
        margins[axis] = self.first, width - self.slots.stop
        return namespace(values).pad(values, margins)


def columns_of(model: Model, block: Block) -> list[Columns]:
    found: list[tuple[Array, int]] = []
    first = 0
    for design in model.family.designs(block):
        match design:
            case Constant():
                found.append((namespace(block.y).ones((1, len(block.y)), block.y.dtype), first))
            case Repeated(own, copies):
                found += [(own.columns, first + k * own.width) for k in range(copies)]
            case Thresholds():
                found += [(own, first) for own in design.indicators]
            case _:
                found.append((design.columns, first))
        first += design.width
    return [Columns(k, *own) for k, own in enumerate(found)]


def project(columns: Sequence[Columns], values: Sequence[Array], width: int) -> Array:
    """`X' r`, from a vector for each predictor."""
    return sum(own.placed(own.values @ values[own.predictor], width) for own in columns)


def gram(columns: Sequence[Columns], weights: Callable[[int, int], Array], width: int) -> Array:
    """`X' W X`."""
    total = 0
    for a, b in combinations_with_replacement(columns, 2):
        w = weights(a.predictor, b.predictor)
        if a is b and namespace(w, a.values) is np and w.min() >= 0:
            part = (scaled := a.values * np.sqrt(w)) @ scaled.T  # in half the time
        else:
            part = a.values * w @ b.values.T
        part = b.placed(a.placed(part, width), width, 1)
        total = total + (part if a is b else part + part.T)
    return total


def derivatives(
    model: Model, block: Block, predictors: Sequence[Array], latent: tuple[int, ...] | None
) -> Derivatives:
    """With no `latent` predictors, only the value and the scores."""
    return by_row(_derivatives(latent), model, block.y, block.weights, *predictors)


@cache
def _derivatives(latent: tuple[int, ...] | None) -> Callable[..., Derivatives]:
    def of_rows(model: Model, y: Array, weights: Array, *predictors: Array) -> Derivatives:
        at, loglik = _flattened(model, y, predictors)
        every = range(len(at))

        def curvature(j: int, k: int, *at: Array) -> Array:
            return -partial_slope(partial_slope(loglik, j), k)(*at)

        value = loglik(*at)
        if model.bounded:
            value = jnp.where(model.feasible(predictors[0]), value, jnp.nan)
        pairs = [] if latent is None else list(combinations_with_replacement(every, 2))
        bent = combinations_with_replacement(latent or (), 2)
        found = Derivatives(
            value,
            [partial_slope(loglik, j)(*at) for j in every],
            {pair: curvature(*pair, *at) for pair in pairs},
            {p: [partial_slope(partial(curvature, *p), j)(*at) for j in every] for p in bent},
        )
        return found if weights is None else jax.tree.map(partial(weighted, weights), found)

    return of_rows


def _flattened(model: Model, y: Array, predictors: Sequence[Array]) -> tuple[list[Array], Any]:
    """The predictors, with vectors taken apart, and the log-likelihood as a function of those."""
    at, shape = jax.tree.flatten([list(own) if jnp.ndim(own) > 1 else own for own in predictors])

    def loglik(*at: Array) -> Array:
        parts = jax.tree.unflatten(shape, at)
        eta, *further = (jnp.stack(own) if isinstance(own, list) else own for own in parts)
        return model.at(further).loglik(eta, y)

    return at, loglik


def constants(
    model: Model, block: Block, predictors: Sequence[Array], trials: Array = None
) -> tuple[Array, Array]:
    """What a perfect fit gives: the rows' kernel, and their log-likelihood at unit dispersion."""
    block = block.complete()
    trials = block.weights if trials is None else trials
    found = by_row(_constants, model, block.y, block.weights, trials, *predictors)
    return found[0].sum(), found[1].sum()


def _constants(
    model: Model, y: Array, weights: Array, trials: Array, eta: Array, *further: Array
) -> tuple[Array, Array]:
    family, link = model.family.at(further), model.link
    kernel = family.loglik(y, eta, link) + family.misfit(y, eta, link) / 2
    peak = 0 * y if family.estimates_dispersion else family.peak(y, trials, 1.0)
    return weighted(weights, kernel), weighted(weights, peak)


def peak_at(model: Model, block: Block, log_dispersion: Array) -> Array:
    """The log-likelihood of a perfect fit, and its derivative in the dispersion's logarithm."""
    found = by_row(_peak, model, block.y, block.weights, block.counts, log_dispersion)
    return found.sum(axis=1)


def _peak(model: Model, y: Array, weights: Array, counts: Array, log_dispersion: Array) -> Array:
    weights, counts = (jnp.ones_like(y) if own is None else own for own in (weights, counts))
    precision = jnp.where(weights > 0, weights / counts, 1)

    def peak(log_dispersion: Array) -> Array:
        if not model.family.has_likelihood:  # the extended quasi-likelihood
            return jnp.full_like(y, -log_dispersion / 2)
        return model.family.peak(y, precision, jnp.exp(log_dispersion) / precision)

    both = jax.jvp(peak, (log_dispersion,), (jnp.ones_like(log_dispersion),))
    return weighted(counts * (weights > 0), jnp.stack(both))
