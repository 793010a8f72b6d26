"""`gj.fit` for a family with several predictors."""

from collections.abc import Mapping
from typing import Any, cast

import jax
import jax.numpy as jnp

from glmjax.catalogue import choose
from glmjax.core.control import Array
from glmjax.core.device import Device
from glmjax.core.implicit import root
from glmjax.core.joint import Joint
from glmjax.core.linalg import total
from glmjax.core.model import Model
from glmjax.core.solver import PATIENT_SWEEPS, Settings, State, max_inflation
from glmjax.core.special import weighted
from glmjax.core.status import Status
from glmjax.core.sweep import Problem, Trial, complete, sweep
from glmjax.errors import InputError
from glmjax.families.joint import Multinomial
from glmjax.numerics.compiling import jit
from glmjax.pure.inputs import Data, as_array, check
from glmjax.pure.report import Fit


def lay_out(
    model: Model, data: Data, further: Mapping[str, Array], classes: int | None
) -> tuple[Model, Data]:
    """The designs side by side, and the model that knows where each lies."""
    family: Any = model.family
    if data.penalty or data.bounds or data.start is not None:
        raise InputError(f"The {family.name} family takes no penalty, bounds or start in gj.fit.")
    if isinstance(family, Multinomial) and data.offset is not None:
        raise InputError("A multinomial model has a predictor for each class, so no offset.")
    if family.categorical != (isinstance(classes, int) and classes > 1):
        raise InputError("`classes` is the number of classes of a multinomial or ordinal response.")
    designs = {
        choose("key of `further`", part, family.parts): as_array(Z) for part, Z in further.items()
    }
    blocks = [data.X, *(designs[part] for part in family.parts if part in designs)]
    if any(block.ndim != 2 or len(block) != len(data.y) for block in blocks):
        raise InputError(f"X and each design in `further` need the shape ({len(data.y)}, columns).")
    widths = (
        data.X.shape[1],
        *(designs[p].shape[1] if p in designs else None for p in family.parts),
    )
    family = family.replace(widths=widths, classes=classes or 0)
    X = jnp.concatenate(
        [jnp.asarray(block, jnp.result_type(data.X, 1.0)) for block in blocks], axis=1
    )
    return model.replace(family=family), data._replace(X=X)


@jit
def fit(model: Model, data: Data) -> Fit:
    """Aliasing and separation end as NOT_CONVERGED."""
    checked, family = check(model, data), cast(Joint, model.family)
    problem = complete(checked.problem)
    state = _maximize(jax.lax.stop_gradient(problem))
    inflation = (state.covariance.diagonal() * state.information.diagonal()).max()
    sound = state.converged & (inflation < max_inflation(state.params) ** 1.5)
    status = jnp.where(checked.valid, jnp.where(sound, 0, Status.NOT_CONVERGED), Status.INVALID)

    def score(coef: Array) -> Array:
        return sweep(problem, Trial(coef, False, 0.0), with_information=False).score

    coef = root(score, state.params)
    cov = jnp.linalg.inv(sweep(problem, Trial(coef, False, 0.0)).information)
    rows = family.row_logliks(model.link, coef, problem.design, problem.y, problem.offset)
    loglik = total(weighted(problem.weights, rows))
    numbers = coef, jnp.sqrt(cov.diagonal()), cov, -2 * loglik, loglik, jnp.ones_like(loglik)
    factor = jnp.where(status == 0, 1, jnp.nan).astype(coef.dtype)  # which spoils derivatives too
    return Fit._make((*(factor * v for v in numbers), None, state.sweeps, status.astype(jnp.int32)))


def _maximize(problem: Problem) -> State:
    model, design, y, weights, offset, _ = problem
    family = cast(Joint, model.family)
    low, high = (jnp.append(end, 1)[family.sources] for end in design.extent(weights > 0))
    levels, unit = model.levels(y, weights, offset)
    start = jnp.where((low == high) & (low != 0), levels[family.owners] / low, 0)
    reach = jnp.maximum(-low, high) / jnp.where(family.owners == 0, unit, 1)
    settings = Settings(
        jnp.ones(len(start), bool), reach, quick=model.bounded, max_sweeps=PATIENT_SWEEPS // 2
    )
    return Device().maximize(problem, start, settings)
