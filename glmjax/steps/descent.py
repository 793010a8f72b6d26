"""Fits by an optax optimiser, which never form the information matrix.

The optimiser only gets near. The solver then judges, and finishes, with a few Newton steps that it
finds by conjugate gradients, so convergence means what it means for every other fit.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from glmjax.core import solver
from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.penalty import Prices, Scales
from glmjax.core.solver import Settings, State, Step
from glmjax.core.sweep import Sums, Trial, sweep
from glmjax.numerics.control import Array, epsilon

_STEPS, _PATIENCE, _NEWTON_SWEEPS = 20_000, 200, 4


class _Diagonal(NamedTuple):
    values: Array

    def diagonal(self) -> Array:
        return self.values


def descend(
    optimizer: Any, model: Model, block: Block, start: Array, scales: Scales, prices: Prices
) -> State:
    """Maximise with a smooth penalty. `optimizer` is `"lbfgs"` or an optax transformation."""
    p, eps = len(scales.sd), epsilon(start)
    eta, *further = model.family.predictors(block, start)
    curvature = model.at(further).terms(eta, block.y, True).curvature
    weight = block.weights @ jnp.nan_to_num(abs(curvature.reshape(-1, len(block.y))[0]))
    centre = jnp.where(scales.beside(scales.intercept) & ~scales.intercept, scales.mean, 0)
    squares = jnp.pad(
        scales.sd**2 + (scales.mean - centre) ** 2, (0, len(start) - p), constant_values=1
    )
    size = jnp.sqrt(squares + prices.l2 / weight)
    shrink = jnp.where(prices.lower < prices.upper, 1 / size, 0)

    def to_params(z: Array) -> Array:
        """From coordinates in which the columns are standardised, and the curvature about 1."""
        change = z * shrink
        return change.at[:p].add(-scales.shift(centre, change[:p]))

    def to_coordinates(score: Array) -> Array:
        return jax.linear_transpose(to_params, start)(score)[0]

    def sums_at(params: Array) -> Sums:
        sums = sweep(model, block, Trial(params, False, 0.0), with_information=False)
        objective, score = sums.objective - prices.cost(params), sums.score - prices.pull(params)
        diagonal = _Diagonal(weight * jnp.pad(scales.sd**2 + scales.mean**2, (0, len(start) - p)))
        return Sums(objective, score, diagonal, sums.tension)

    @jax.custom_jvp
    def loss(z: Array) -> Array:
        objective = sums_at(start + to_params(z)).objective
        return jnp.where(jnp.isnan(objective), jnp.inf, -objective / weight)

    loss.defjvps(
        lambda dz, _, z: -to_coordinates(sums_at(start + to_params(z)).score) @ dz / weight
    )

    def propose(params: Array, sums: Sums) -> Step:
        _, bend = jax.linearize(lambda params: sums_at(params).score, params)

        def curvature(z: Array) -> Array:
            return -to_coordinates(bend(to_params(z))) / weight

        gradient = to_coordinates(sums.score) / weight
        z, _ = jax.scipy.sparse.linalg.cg(curvature, gradient, tol=eps**0.45, maxiter=2000)
        missed = jnp.linalg.norm(curvature(z) - gradient) > eps**0.3 * jnp.linalg.norm(gradient)
        step = jnp.where(missed | (gradient @ z < 0), jnp.nan, to_params(z))
        return Step(step, sums.score @ step, jnp.ones_like(weight))

    z, steps = _optimize(optimizer, loss, jnp.zeros_like(start))
    settings = Settings(None, scales.reach, quick=False, max_sweeps=_NEWTON_SWEEPS)
    state = solver.maximize(
        model, lambda t: sums_at(t.params), start + to_params(z), settings, propose
    )
    return state._replace(sweeps=state.sweeps + steps)


class _Descent(NamedTuple):
    z: Array
    memory: Any  # the optimiser's
    best: Array
    least: Array  # the loss there
    idle: Array  # steps since the best
    steps: Array
    going: Array


def _optimize(optimizer: Any, loss: Any, start: Array) -> tuple[Array, Array]:
    """The best point that the optimiser visits before its gradient is small or it stalls."""
    import optax  # slow to import

    searches = isinstance(optimizer, str)
    optimizer = optax.with_extra_args_support(optax.lbfgs() if searches else optimizer)
    remembered = optax.value_and_grad_from_state(loss)
    goal = epsilon(start) ** 0.4 * abs(jax.grad(loss)(start)).max()

    def step(last: _Descent) -> _Descent:
        z = last.z
        value, gradient = (
            remembered(z, state=last.memory) if searches else jax.value_and_grad(loss)(z)
        )
        change, memory = optimizer.update(
            gradient, last.memory, z, value=value, grad=gradient, value_fn=loss
        )
        better = value < last.least
        idle = jnp.where(better, 0, last.idle + 1)
        going = (
            (abs(gradient).max() > goal)
            & (idle < (3 if searches else _PATIENCE))
            & (last.steps < _STEPS)
        )
        best, least = jnp.where(better, z, last.best), jnp.where(better, value, last.least)
        memory = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), memory, last.memory)
        return _Descent(
            (z + change).astype(z.dtype), memory, best, least, idle, last.steps + 1, going
        )

    zero, memory = jnp.int32(0), jax.tree.map(jnp.asarray, optimizer.init(start))
    first = _Descent(
        start, memory, start, jnp.array(jnp.inf, start.dtype), zero, zero, jnp.array(True)
    )
    last = lax.while_loop(lambda last: last.going, step, first)
    return last.best, last.steps
