"""The maximum of a marginal likelihood, and the information there.

Steps start from `metric_at`, which BFGS refines once they are short. The exact information then
takes the last step, and proves the maximum.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.likelihood import likelihood
from glmjax.marginal.metric import Metric, metric_at
from glmjax.marginal.modes import Latent, Local, at_mode, expand, moved
from glmjax.numerics.control import Array, epsilon, namespace, repeat, select, until, when, when_any
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.threads import in_parallel

_STEPS, _ROUNDS = 30, 15  # the most steps between exact informations, and the most of those
_WORTH_THREADS = 10_000  # rows
_CLOSE = 100  # times the tolerance: a last step that is short enough
_FAR, _FARTHEST = 0.05, 3.0  # steps, in `Hierarchy.units`

# Added to the log-likelihood: a value at the parameters, its gradient, and its information.
Tether = Callable[[Array], tuple[Array, Array, Array]]


class Climb(NamedTuple):
    x: Array  # the last accepted point
    u: Array
    value: Array
    slack: Array  # how far the value may be out
    gradient: Array
    metric: Metric
    step: Array
    promise: Array  # twice the gain that the step would bring
    length: Array  # the fraction of the step now on trial
    far: Array  # whether the metric is to be found anew there
    steps: Array

    @classmethod
    def at(cls, h: Hierarchy, x: Array, u: Array) -> "Climb":
        xp, real, k = namespace(x, u, h.rows.first.y), x.dtype.type, len(x)
        lift = Latent(*(xp.zeros((k, size), x.dtype) for size in (h.width, len(u))))
        metric, zero, endless = Metric(xp.eye(k, dtype=x.dtype), lift), 0 * x, real(np.inf)
        start = real(1), xp.asarray(True), xp.int32(0)
        return cls(x, u, -endless, real(0), zero, metric, zero, endless, *start)

    def afresh(self) -> "Climb":
        """For a likelihood that is a little different."""
        xp, real = namespace(self.x), self.x.dtype.type
        blank = self._replace(value=real(-np.inf), step=0 * self.x, length=real(1))
        return blank._replace(promise=real(1e-4), far=xp.asarray(False))

    @property
    def trial(self) -> tuple[Array, Array]:
        step = self.length * self.step
        return moved(self.x + step, self.u, Latent(*(step @ own for own in self.metric.lift)))

    def ended(self) -> "Climb":
        """With its last step taken on trust."""
        x, u = self.trial
        return self._replace(x=x, u=u, value=self.value + self.promise / 2, step=0 * self.step)


class Maximum(NamedTuple):
    climb: Climb
    local: Local  # within the last step of it
    information: Array  # the exact one, or None if it was not needed
    converged: Array


def ascend(h: Hierarchy, climb: Climb, tether: Tether | None = None) -> tuple[Climb, Local]:
    """Quasi-Newton steps, until the promise is within the tolerance or they take too long."""
    xp, last = namespace(climb.x, climb.u, h.rows.first.y), climb.steps + _STEPS

    def advance(old: Climb) -> tuple[Climb, Local]:
        new, local = _tried(h, old, tether)
        better = (new.value + new.slack + old.slack >= old.value) & xp.isfinite(new.gradient).all()
        shorter = old._replace(length=old.length / 4, far=xp.asarray(True))
        chosen = when(better, lambda _: _proposed(h, new), shorter)
        return chosen._replace(steps=old.steps + 1), local

    def finished(climb: Climb) -> Array:
        close = (climb.promise <= h.tolerance) & (climb.length == 1)
        return close | (climb.steps >= last) | (climb.length < 1e-6) | (climb.value == -np.inf)

    return until(finished, advance, climb)


def _tried(h: Hierarchy, old: Climb, tether: Tether | None) -> tuple[Climb, Local]:
    """At the trial point, whose mode is found no more exactly than the step was long."""
    xp, taken = namespace(old.x, old.u, h.rows.first.y), old.length * old.step
    expected = xp.where(xp.isfinite(old.promise), old.length**2 * old.promise, 1e4)
    local = at_mode(h, *old.trial, 1e-3 * xp.minimum(expected, 1 + len(old.u) / 10))
    value, gradient, _ = likelihood(h, local)
    anew = old.far & xp.isfinite(value)
    matrix, lift = when_any(anew, lambda _: metric_at(h, local, gradient), old.metric)
    if tether:
        held, pull, stiffness = tether(local.x)
        value, gradient, matrix = value + held, gradient + pull * h.free, matrix + anew * stiffness
    short = _size(h, old.x, taken) < 10 * _FAR
    metric = Metric(_secant(matrix, taken * short, old.gradient - gradient), lift)
    rounding = 100 * epsilon(value) * (abs(value) + abs(local.value) / h.dispersion(local.x))
    x, u = moved(local.x, local.u, local.step)
    return Climb(x, u, value, local.promise + rounding, gradient, metric, *old[6:]), local


def maximize(h: Hierarchy, climb: Climb, exact: bool = True) -> Maximum:
    """Unless `exact`, the information is found only if the steps do not converge without it."""
    xp = namespace(climb.x, climb.u, h.rows.first.y)

    def round_of(state: tuple[Climb, Array, Array]) -> tuple[tuple[Climb, Array, Array], Maximum]:
        climb, local = ascend(h, state[0])
        if not exact and climb.promise <= h.tolerance:
            return (climb, state[1], True), Maximum(climb.ended(), local, None, True)
        climb, found = concluded(h, climb, local)
        done = ~(climb.promise > _CLOSE * h.tolerance) | (state[1] >= _ROUNDS)
        return (climb, state[1] + 1, done), found

    first = climb, xp.int32(1), xp.asarray(False)
    return until(lambda state: state[2], round_of, first)[1]


def concluded(h: Hierarchy, climb: Climb, local: Local) -> tuple[Climb, Maximum]:
    """With the exact information for a metric, and Newton's step; and the maximum, if it is one."""
    xp = namespace(climb.x)
    if xp is np and (not local.promise < h.tolerance or climb.length < 1):
        local = at_mode(h, climb.x, climb.u, h.tolerance)
        climb = climb._replace(gradient=likelihood(h, local).gradient)
    metric, information = information_at(h, local)
    climb = _proposed(h, climb._replace(metric=metric._replace(matrix=information)))
    definite = xp.isfinite(masked_inverse(information, h.free)).all()
    converged = definite & (climb.promise <= _CLOSE * h.tolerance)
    return climb._replace(far=xp.asarray(False)), Maximum(
        climb.ended(), local, information, converged
    )


def information_at(h: Hierarchy, local: Local, exact: bool = False) -> tuple[Metric, Array]:
    """After the metric."""
    metric, change = derivative(h, local, lambda own: likelihood(h, own).gradient, exact)
    return metric, -(change + change.T) / 2


def followed(h: Hierarchy, found: Maximum) -> Maximum:
    """Of rows that differ by an infinitesimal from those that gave it. One Newton step, for the
    mode and then for the parameters, has the maximum's own derivative."""
    climb = found.climb
    local = expand(h, climb.x, climb.u)
    x, u = moved(climb.x, climb.u, local.step)
    value, gradient, _ = likelihood(h, expand(h, x, u))
    step = masked_inverse(found.information, h.free) @ gradient
    x, u = climb._replace(x=x, u=u, step=step).trial
    local = expand(h, x, u)
    information = information_at(h, local, exact=True)[1]
    return Maximum(climb._replace(x=x, u=u, value=value), local, information, found.converged)


def derivative(
    h: Hierarchy, local: Local, f: Callable[[Local], Array], exact: bool = False
) -> tuple[Metric, Array]:
    """The metric at a mode, and on the first axis the derivative of a function of the expansion
    there in each free parameter, as the mode follows it.

    Differences give five or six digits in a fifth of JAX's time, which is kept for derivatives of
    the result, and for float32.
    """
    x, xp = local.x, namespace(local.value, local.x)
    metric = metric_at(h, local, 0 * x)

    def after(step: Array) -> Array:
        return f(expand(h, *moved(x + step, local.u, Latent(*(step @ own for own in metric.lift)))))

    if exact or x.dtype != np.float64:
        return metric, xp.moveaxis(jax.jacfwd(lambda step: after(step * h.free))(0 * x), -1, 0)
    units = h.units(x)
    rounding = epsilon(x) * (abs(x) / units)[: h.width].max(initial=0)
    steps = xp.diag(sizes := units * xp.maximum(1e-6, xp.sqrt(rounding))) * h.free
    if xp is np:
        value, each = f(local), in_parallel if len(h.rows) > _WORTH_THREADS else map
        values = np.array([value] * len(x))
        values[h.free] = [*each(after, steps[h.free])]
    else:
        values = jax.lax.map(after, xp.concatenate([steps, 0 * x[None]]))
        values, value = values[:-1], values[-1]
    return metric, ((values - value).T / sizes).T


def _size(h: Hierarchy, x: Array, step: Array) -> Array:
    return abs(step / h.units(x)).max()


def _secant(matrix: Array, step: Array, change: Array) -> Array:
    """The update of Broyden, Fletcher, Goldfarb and Shanno, if it keeps the matrix definite."""
    xp, expected = namespace(matrix, step), matrix @ step
    found, assumed = step @ change, step @ expected
    usable = (assumed > 0) & (found > 0.01 * assumed)
    update = xp.outer(change, change) / found - xp.outer(expected, expected) / assumed
    return xp.where(usable, matrix + update, matrix)


def _proposed(h: Hierarchy, climb: Climb) -> Climb:
    """With the step that its metric gives. The metric's diagonal is raised until it is definite."""
    xp, matrix, real = namespace(climb.gradient), climb.metric.matrix, climb.x.dtype.type
    diagonal = xp.diag(abs(matrix.diagonal()) + epsilon(matrix) / h.units(climb.x) ** 2)

    def raised(state: tuple[Array, Array]) -> tuple[Array, Array]:
        shift = state[0]
        return xp.maximum(4 * shift, real(1e-6)), masked_inverse(matrix + shift * diagonal, h.free)

    shift, inverse = repeat(
        lambda state: ~xp.isfinite(state[1]).all() & (state[0] < 1e6),
        raised,
        (real(0), matrix * np.nan),
    )
    step = inverse @ climb.gradient
    size = _size(h, climb.x, step)
    metric = climb.metric._replace(
        matrix=matrix + select(shift > 1e-6, shift / 4, 0 * shift) * diagonal
    )
    return climb._replace(
        metric=metric,
        step=step / xp.maximum(size / _FARTHEST, 1),
        promise=step @ climb.gradient,
        length=real(1),
        far=size > _FAR,
    )
