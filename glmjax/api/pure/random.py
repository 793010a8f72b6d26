"""Random effects in `gj.fit`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from glmjax.api.pure.inputs import Checked, Data, as_array, check
from glmjax.api.pure.report import Effects as Found
from glmjax.api.pure.report import Fit
from glmjax.core.model import Model
from glmjax.core.rows import Whole
from glmjax.core.statistics import Fitted, totals
from glmjax.core.status import Status, theta_of
from glmjax.designs.effects import Effects
from glmjax.designs.grouping import Grouping
from glmjax.designs.traced import Columns
from glmjax.errors import InputError
from glmjax.fitting.fit import Route, fit
from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.maximum import followed
from glmjax.marginal.modes import predictors_at
from glmjax.marginal.quadrature import MOST_POINTS
from glmjax.marginal.stages import staged
from glmjax.marginal.start import hierarchy_of
from glmjax.marginal.summit import Summit
from glmjax.numerics.compiling import jit, usual_settings
from glmjax.numerics.control import Array
from glmjax.numerics.functions import Node
from glmjax.refusals import Refusal


class Random(Node):
    """Normal random effects for the levels of one grouping, for `gj.fit`.

    Args:
        groups: Each row's level, as an integer from 0, shape (n,).
        count: The number of levels, which must not be traced. Some may have no rows.
        Z: The columns whose coefficients vary by level, shape (n, k). The default is an intercept.
        correlated: Whether a level's effects may be correlated.
        reml: As in `gj.glm`.
        quadrature: As in `gj.glm`.

    >>> import glmjax as gj
    >>> y, groups = jnp.array([1.0, 3, 6, 8, 14, 16]), jnp.array([0, 0, 1, 1, 2, 2])
    >>> result = gj.fit(jnp.ones((6, 1)), y, "gaussian", random=Random(groups, 3))
    >>> round(float(result.random.cov[0, 0]))
    42
    """

    leaves = ("groups", "Z")

    def __init__(
        self,
        groups: Array,
        count: int,
        Z: Array = None,
        *,
        correlated: bool = True,
        reml: bool | None = None,
        quadrature: int | None = None,
    ) -> None:
        if not isinstance(count, int | np.integer) or count < 2:
            raise InputError("`count` is the number of levels: a plain integer, 2 or more.")
        if quadrature not in (None, *range(1, MOST_POINTS + 1)):
            raise InputError(f"Give `quadrature` as a number of points from 1 to {MOST_POINTS}.")
        self.groups, self.count, self.Z = as_array(groups), int(count), as_array(Z)
        self.correlated, self.reml, self.quadrature = correlated, reml, quadrature

    def require_suits(self, model: Model, rows: int) -> None:
        if self.groups.shape != (rows,) or self.groups.dtype.kind not in "iu":
            raise InputError(f"`groups` needs an integer for each row, shape ({rows},).")
        if self.Z is not None and (self.Z.ndim != 2 or len(self.Z) != rows):
            raise InputError(f"`Z` has shape {self.Z.shape}, and needs ({rows}, columns).")
        if not model.family.has_likelihood:
            raise Refusal.QUASI_EFFECTS.error()
        if model.family.categorical and not model.family.has_thresholds:
            raise InputError("A multinomial model takes no `random`. Fit each class on its own.")
        if self.reml and not model.linear:
            raise Refusal.REML.error()
        if (self.quadrature or 1) > 1 and (model.linear or self.width > 1):
            raise InputError("`quadrature` is for one effect, in a model that is not linear.")

    @property
    def width(self) -> int:
        return 1 if self.Z is None else self.Z.shape[1]


class _Posed(NamedTuple):
    h: Hierarchy
    x: Array
    root: Array  # of the columns' mean products, by which they were divided
    checked: Checked


def _pose(model: Model, data: Data, random: Random, start: Array = None) -> _Posed:
    checked, k = check(model, data, None), random.width
    problem, groups = checked.problem, random.groups
    block = problem.rows.first.complete()
    block = block.with_designs(own and Columns(own.columns) for own in block.designs)
    Z, used = jnp.ones((len(groups), 1)) if random.Z is None else random.Z, block.weights > 0
    good = (groups >= 0) & (groups < random.count) & jnp.isfinite(Z).all(axis=1)
    Z = jnp.where((good & used)[:, None], Z, 0).astype(block.y.dtype)
    squares = lax.stop_gradient(Z.T @ Z / used.sum()) * (
        1 if random.correlated else np.eye(k, dtype=int)
    )
    root = jnp.sqrt(squares) if k == 1 else jnp.linalg.cholesky(squares)
    columns = Z.T / root if k == 1 else jnp.linalg.solve(root, Z.T)
    effects = Effects(columns, [Grouping(jnp.where(good, groups, 0), random.count)], [0] * k)
    entries = [
        (i, j) for i in range(k) for j in range(k) if i == j or (j < i and random.correlated)
    ]
    start = fit(problem, data.start, route=Route.QUICK).params if start is None else start
    p, restricted = len(start), model.linear and random.reml is not False
    own = problem.model, Whole(block), start, jnp.ones(p, bool), effects, entries
    h, x = hierarchy_of(*own, np.zeros((0, p), start.dtype), np.full(p, restricted), checked.trials)
    return _Posed(h, x, root, checked._replace(valid=checked.valid & (good | ~used).all()))


def _search(posed: _Posed, random: Random) -> Summit:
    scalar = random.width == 1 and not posed.h.linear
    return staged(posed.h, posed.x, random.quadrature or (None if scalar else 1))


def _report(posed: _Posed, summit: Summit) -> Fit:
    h, x, u, checked = summit.h, summit.x, summit.found.climb.u, posed.checked
    family, block, dispersion = h.model.family, h.rows.first, summit.dispersion + 0 * summit.loglik
    p, factor = h.width - family.nuisance, jnp.linalg.solve(posed.root.T, h.factor(x))
    eta, *further = predictors_at(h, block, x, u)
    rows = Fitted(eta, block.y, block.weights, 1 + 0 * block.y, checked.trials, block.weights == 0)
    theta = theta_of(summit.params[p:]) if family.nuisance else None
    singular = (
        ~h.factor(x).any(axis=0).all()
        | (summit.points < 0)
        | (theta is not None and jnp.isinf(theta))
    )
    status = jnp.where(singular, Status.BOUNDARY, Status.CONVERGED)
    status = jnp.where(summit.found.converged & ~summit.flat.any(), status, Status.NOT_CONVERGED)
    status = jnp.where(checked.valid, status, Status.INVALID).astype(jnp.int32)
    cov = summit.covariance[:p, :p] * dispersion
    found = Found(factor @ factor.T * dispersion, (factor @ u.reshape(len(factor), -1)).T)
    deviance = totals(h.model.at(further), rows, 0.0).deviance
    numbers = summit.params[:p], jnp.sqrt(cov.diagonal()), cov, deviance, summit.loglik, dispersion
    *numbers, theta, found = jax.tree.map(
        lambda own: jnp.where(status < Status.NOT_CONVERGED, own, jnp.nan), (*numbers, theta, found)
    )
    return Fit._make((*numbers, theta, summit.found.climb.steps, status, found))


@jax.custom_jvp
def _with_derivative(model: Model, data: Data, random: Random) -> Fit:
    with usual_settings():
        return _report(posed := _pose(model, data, random), _search(posed, random))


@_with_derivative.defjvp
@usual_settings()
def _(primals: tuple[Model, Data, Random], tangents: Any) -> tuple[Fit, Fit]:
    held = lax.stop_gradient(primals)
    summit = _search(_pose(*held), held[2])

    def near(model: Model, data: Data, random: Random) -> Fit:
        posed = _pose(model, data, random, summit.params)
        rule = summit.h.rule and summit.h.rule.unrolled()
        h = posed.h.replace(rule=rule, reach=summit.h.reach, noise=summit.h.noise)
        return _report(posed, Summit(h, followed(h, summit.found), summit.points))

    return jax.jvp(near, primals, tangents)


@jit
def fit_random(model: Model, data: Data, random: Random) -> Fit:
    return _with_derivative(model, data, random)
