"""The arguments of `gj.glm` for random effects and smooths, and what does not go with them."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.groupings import is_nested
from glmjax.data.random import RandomRows
from glmjax.data.spelling import KNOTS
from glmjax.errors import InputError
from glmjax.estimation.counts import Census
from glmjax.grouped.hierarchical import Hierarchical, Penalties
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
    _check_terms(rows, linear)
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


def _check_terms(rows: Dataset, linear: bool) -> None:
    seen: set[tuple[frozenset[str], str]] = set()
    for term, _, _ in rows.random:
        if term.count < 2:
            raise InputError(
                f"`{term.name}` has one level in the rows used, and a variance needs several. "
                "Leave its random term out."
            )
        if linear and term.count >= rows.nobs:
            raise InputError(
                f"`{term.name}` has a level for every row, so its variance cannot be told from the "
                "residual's. Leave its random term out, or check the column."
            )
        for name in term.side.terms:
            if (key := (frozenset(term.keys), name)) in seen:
                raise InputError(
                    f"`{name}` varies by `{term.name}` in two random terms. Keep one. A term has "
                    f"an intercept unless it is written like `(0 + x | {term.name})`."
                )
            seen.add(key)
    for own in rows.random:
        _check_identified(own, rows, linear)


def _check_identified(own: RandomRows, rows: Dataset, linear: bool) -> None:
    term = own.term
    if linear and term.correlated and term.count * own.Z.shape[1] >= rows.nobs:
        raise InputError(
            f"The random term for `{term.name}` has {term.count * own.Z.shape[1]:,} effects for "
            f"{rows.nobs:,.10g} rows, so its variances cannot be told from the residual's. Drop "
            "one of its columns."
        )
    binary = (
        rows.response
        and rows.trials is None
        and rows.weights is None
        and np.isin(rows.y, (0, 1)).all()
    )
    if binary and term.count >= rows.nobs:
        raise InputError(
            f"`{term.name}` has a level for every row, and one yes or no shows no variance. Leave "
            "its random term out, or check the column."
        )
    for other in rows.random:
        alike = other.term.name != term.name and other.term.count == term.count
        if (
            alike
            and {*other.term.side.terms} & {*term.side.terms}
            and is_nested(own.codes, other.codes)
        ):
            raise InputError(
                f"`{term.name}` and `{other.term.name}` group the rows alike, so their variances "
                "cannot be told apart. Keep one."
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
