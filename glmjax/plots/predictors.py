"""A fit's predictors, and new rows in which some vary while the others are held."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.tables import unknown_name
from glmjax.inference.terms import formulas_of
from glmjax.results.result import Result


def observed(fit: Result, name: str) -> pd.Series:
    """One predictor, in the rows that the fit used."""
    data = fit._estimate.data
    if name not in data.encoder.variables:
        raise unknown_name(name, data.encoder.variables)
    if data.frame is None:
        return pd.Series(data.X[:, fit.terms.index(name)], name=name)
    return data.frame[name]


def is_discrete(fit: Result, name: str) -> bool:
    """Whether the model has no value between those that the predictor takes."""
    factors = [f for own in formulas_of(fit._estimate.data.encoder) for f in own.factors.values()]
    uses = [factor.expression for factor in factors if factor.levels is not None]
    is_coded = any(name in use.variables and use.text.startswith(("C(", "factor(")) for use in uses)
    return observed(fit, name).dtype.kind not in "iuf" or is_coded


def distinct(column: pd.Series) -> list[Any]:
    return pd.factorize(column, sort=True)[1].tolist()


def typical(fit: Result, name: str) -> Any:
    """The median of a number, or the commonest level of a factor. It is always a value seen."""
    column, counts = observed(fit, name), fit._estimate.counts
    if is_discrete(fit, name):
        codes, levels = pd.factorize(column, sort=True)
        return levels[np.bincount(codes, counts).argmax()]
    weights = fit._estimate.data.freq_weights
    return np.quantile(column, 0.5, method="inverted_cdf", weights=weights)


def new_rows(
    fit: Result, varied: Mapping[str, Any], at: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Rows with the other predictors as in `at` or typical, and the options to predict them with.

    Those give an exposure of one and an offset of zero.
    """
    encoder, given = fit._estimate.data.encoder, {**(at or {}), **varied}
    if unknown := given.keys() - encoder.variables:
        raise unknown_name(unknown.pop(), encoder.variables)
    columns = {v: given[v] if v in given else typical(fit, v) for v in encoder.variables}
    return pd.DataFrame(columns), {key: float(key == "exposure") for key in encoder.offset_sources}
