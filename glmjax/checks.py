"""Checks of a dataset against the model that is to be fitted to it."""

from typing import Any

import numpy as np

from glmjax.core.family import Family
from glmjax.core.link import POSITIVE
from glmjax.data import Dataset
from glmjax.errors import InputError


def check_response(family: Family, data: Dataset) -> None:
    if not data.response:
        raise InputError("The formula has no response. Write it as 'y ~ x'.")
    check_trials(family, data.trials)
    allowed = family.admits(data.y if data.trials is None else data.y / data.trials)
    if allowed.all():
        return
    row, others = int(allowed.argmin()), int((~allowed).sum()) - 1
    value = f"{data.y[row]:g}" + ("" if data.trials is None else f" of {data.trials[row]:g} trials")
    more = f" (and {others:,} other rows are out of range)" if others else ""
    raise InputError(
        f"The response `{data.response}` is {value} in row {data.index[row]}{more}, but a "
        f"{family.name} response must be {family.rule}. {_remedy(family, data, data.y[row])}"
    )


def check_trials(family: Family, trials: Any) -> None:
    if trials is not None and not family.takes_trials:
        raise InputError(
            f"`trials` is for the binomial families, not {family.name}. "
            'Use family="binomial", or `exposure=` for a rate.'
        )


def _remedy(family: Family, data: Dataset, value: float) -> str:
    if family.takes_trials and data.trials is None and value > 0:
        return "For counts, pass their totals as `trials=`. For two codes, pass `levels=`."
    if family.means == POSITIVE and value == 0:
        return "For amounts with exact zeros, use gj.families.tweedie(power=1.5)."
    return "Correct or drop such rows, or choose another family."


def check_start(start: Any, terms: tuple[str, ...]) -> np.ndarray:
    """Starting coefficients in the terms' order, from a sequence or a mapping by term."""
    if hasattr(start, "keys") and set(start.keys()) <= set(terms):
        start = [start.get(term, 0.0) for term in terms]
    try:
        return np.array(start, float).reshape(len(terms))
    except (TypeError, ValueError):
        raise InputError(
            f"start needs a number for each of the {len(terms)} terms: {', '.join(terms[:10])}."
        ) from None
