"""The arguments of `gj.glm` for random effects and smooths, and what does not go with them."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.spelling import KNOTS
from glmjax.errors import InputError
from glmjax.estimation.counts import Census
from glmjax.grouped.hierarchical import Hierarchical, Penalties
from glmjax.grouped.identified import require_identified
from glmjax.marginal.quadrature import MOST_POINTS
from glmjax.refusals import Refusal

_USUAL = {"solver": "newton", "method": "ml", "information": "expected"}
_USUAL |= dict.fromkeys(["penalty", "bounds", "survey"])  # type: ignore[arg-type]


def with_knots(context: Mapping[str, Any], knots: Any) -> Mapping[str, Any]:
    """The caller's variables, among which a formula's smooths find their knots."""
    if knots is None:
        return context
    try:
        lists = {name: np.array(own, np.float64, ndmin=1).tolist() for name, own in knots.items()}
    except (AttributeError, TypeError, ValueError):
        lists = {"": [np.nan]}
    if not all(np.isfinite(own).all() and len(own) > 1 for own in lists.values()):
        raise InputError('Give `knots` as numbers by variable, such as {"month": [0.5, 12.5]}.')
    return ChainMap({KNOTS: lists}, context)  # type: ignore[arg-type]


def attach(model: Model, rows: Dataset, call: Mapping[str, Any]) -> tuple[Model, Dataset]:
    """The rows, with the dependence that their formula gives them."""
    reml, points = call.get("reml"), call.get("quadrature")
    smooths = rows.encoder.smooths
    for name in (call.get("knots") or {}).keys() - {axis for own in smooths for axis in own.axes}:
        raise InputError(f"`knots` has `{name}`, which no smooth uses. Spell it as in the formula.")
    if not (rows.random or smooths):
        if reml is not None or points is not None:
            name = "quadrature" if reml is None else "reml"
            raise InputError(
                f"`{name}` is for random effects. Add one, as `(1 | g)`, or leave it out."
            )
        return model, rows
    _check_model(model, rows, call)
    linear = model.linear
    require_identified(rows.random, rows, linear)
    if reml not in (None, True, False):
        raise InputError(f"reml is {reml!r}. Give True or False.")
    if smooths and (reml is False or points not in (None, 1)):
        raise InputError("Smoothness is chosen by REML. Leave out `reml` and `quadrature`.")
    if reml and not (linear or smooths):
        raise Refusal.REML.error()
    if points is not None:
        _check_points(points, rows, linear)
    penalties = Penalties.of(rows.encoder, model.family.nuisance)
    restricted = bool(smooths) or (linear and reml is not False)
    dependence = Hierarchical(rows.random, restricted, points, rows.trials, penalties)
    return model, replace(rows, dependence=dependence)


def _check_model(model: Model, rows: Dataset, call: Mapping[str, Any]) -> None:
    kind = "random effects" if rows.random else "smooths"
    for name, usual in _USUAL.items():
        if call.get(name, usual) is not usual and not (usual and call[name] == usual):
            raise InputError(f"A fit with {kind} takes no `{name}`. Leave it out.")
    if rows.random and not model.family.has_likelihood:
        raise Refusal.QUASI_EFFECTS.error()
    if rows.random and model.family.categorical and not model.family.has_thresholds:
        raise InputError(
            "A multinomial model has a predictor for each class, and a random term belongs to one. "
            "Fit each class against the rest, or use `cluster=`."
        )
    if (sampled := rows.response and Census.of(rows).sampled) and not rows.random:
        raise InputError(
            "Fractional weights on a 0/1 response are sampling weights, whose scale would decide "
            "the smoothness. Use a spline of fixed size, such as `ns(x, df=4)`."
        )
    if sampled:
        raise InputError(
            "Fractional weights on a 0/1 response are sampling weights, whose scale would decide "
            "the random effects' variance. Leave out the random terms, and use `cluster=`."
        )


def _check_points(points: Any, rows: Dataset, linear: bool) -> None:
    if (
        isinstance(points, bool)
        or not isinstance(points, int | np.integer)
        or not 1 <= points <= MOST_POINTS
    ):
        raise InputError(
            f"quadrature is {points!r}. Give a number of points from 1 to {MOST_POINTS}."
        )
    if points > 1 and linear:
        raise InputError("A Gaussian model's likelihood is exact, so leave out `quadrature`.")
    if points > 1 and sum(own.Z.shape[1] for own in rows.random) > 1:
        raise InputError(
            "Quadrature is for one effect at each level, as in `(1 | g)`. Leave out `quadrature`, "
            "for Laplace's approximation."
        )
