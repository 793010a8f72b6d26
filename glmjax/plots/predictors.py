"""A fit's predictors, and new rows in which some vary while the others are held."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.dependence import Need
from glmjax.errors import InputError
from glmjax.inference.terms import formulas_of
from glmjax.results.random import terms_of
from glmjax.results.result import Result


def variables_of(fit: Result) -> list[str]:
    """With those that have only a random slope."""
    encoders = [fit._estimate.encoder, *(own.side for own in terms_of(fit._estimate))]
    return [*{name: 0 for own in encoders for name in own.variables}]


def observed(fit: Result, name: str) -> pd.Series:
    """One predictor, in the rows that the fit used."""
    estimate, encoder = fit._estimate, fit._estimate.encoder
    choose("predictor", name, variables_of(fit))
    if encoder.formula is None:
        return pd.Series(estimate.data.X[:, encoder.variables.index(name)], name=name)
    return estimate.map(lambda part: part.data.columns([name])[name])


def is_discrete(fit: Result, name: str) -> bool:
    """Whether the model has no value between those that the predictor takes."""
    factors = [f for own in formulas_of(fit._estimate.data.encoder) for f in own.factors.values()]
    uses = [factor.expression for factor in factors if factor.levels is not None]
    is_coded = any(name in use.variables and use.text.startswith(("C(", "factor(")) for use in uses)
    return observed(fit, name).dtype.kind not in "iuf" or is_coded


def distinct(column: pd.Series) -> list[Any]:
    return pd.factorize(column, sort=True)[1].tolist()


def median(fit: Result, values: Any) -> Any:
    """Over the fitted rows, with their weights. It is always a value seen."""
    weights = fit._estimate.vectors.block.weights
    return np.quantile(values, 0.5, method="inverted_cdf", weights=weights).item()


def typical(fit: Result, name: str) -> Any:
    """The median of a number, or the commonest level of a factor."""
    if not is_discrete(fit, name):
        return median(fit, observed(fit, name))
    codes, levels = pd.factorize(observed(fit, name), sort=True)
    return levels[np.bincount(codes, fit._estimate.vectors.block.weights).argmax()]


def held(fit: Result, varied: Collection[str], at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The value of each predictor that does not vary: as in `at`, or typical."""
    fit._estimate.shared.require(Need.MEAN_ERRORS)
    variables, at = variables_of(fit), at or {}
    for name, value in at.items():
        if choose("predictor", name, variables) in varied or np.ndim(value):
            raise InputError(
                f"`at` holds predictors at one value, and `{name}` varies. Leave it out of `at`."
            )
    return {v: at[v] if v in at else typical(fit, v) for v in variables if v not in varied}


def new_rows(fit: Result, *values: Mapping[str, Any]) -> pd.DataFrame:
    """A table of these columns and constants, in the model's order."""
    given = ChainMap(*map(dict, values))
    return pd.DataFrame({name: given[name] for name in variables_of(fit)})


def without_groups(fit: Result, random: str) -> dict[str, Any]:
    """`at_rest`, and what to do with any random effects."""
    return at_rest(fit) | ({"random": random} if terms_of(fit._estimate) else {})


def at_rest(fit: Result) -> dict[str, Any]:
    """The options of `predict` for an exposure of one and an offset of zero."""
    return {key: float(key == "exposure") for key in fit._estimate.data.encoder.offset_sources}
