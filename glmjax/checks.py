"""Checks of a dataset against the model that is to be fitted to it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from glmjax import links
from glmjax.catalogue import choose
from glmjax.core.family import Family
from glmjax.core.link import POSITIVE, REAL, UNIT
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty, Shrinkage
from glmjax.data import Dataset, Encoder
from glmjax.errors import InputError
from glmjax.numerics.compiling import float64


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


def check_categorical(model: Model, data: Dataset) -> None:
    if not model.family.has_thresholds:
        if model.link is not links.logit:
            raise InputError(f"A multinomial model has the logit link, not {model.link.name}.")
        if data.offset is not None:
            raise InputError("A multinomial model has a predictor for each class, so no offset.")
        return
    with float64():
        low, high = model.link.limits(UNIT, np.float64)
    if (low, high) != REAL:
        raise InputError(
            f"An ordinal model's link must be a distribution function, and {model.link.name} is "
            "not. Use logit, probit, cloglog, loglog or cauchit."
        )


def _remedy(family: Family, data: Dataset, value: float) -> str:
    if family.name == "beta" and value in (0, 1):
        return (
            'Use "quasibinomial", which allows 0 and 1, or move n rows in: (y (n - 1) + 0.5) / n.'
        )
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


def check_shrinkage(penalty: Penalty, bounds: Any, encoder: Encoder) -> Shrinkage:
    return Shrinkage(
        check_penalty(penalty, encoder), check_bounds(bounds, encoder) if bounds else None
    )


def check_penalty(penalty: Penalty, encoder: Encoder) -> Penalty:
    """The penalty with an entry for every term, from sequences or from mappings by term."""
    strength, ratio, factor, _, matrix = penalty
    p = len(encoder.terms)
    if not (isinstance(strength, Real) and 0 <= strength < np.inf):  # type: ignore[operator]
        raise InputError(f"lambda is {strength!r}. It must be a finite number, and not negative.")
    if ratio is not None and not 0 <= ratio <= 1:
        raise InputError(f"l1_ratio is {ratio}. Give a number from 0 (ridge) to 1 (the lasso).")
    if factor is not None and matrix is not None and not ratio:
        raise InputError("With a `matrix`, `factor` acts on the lasso alone. Scale the matrix.")
    if hasattr(factor, "items"):
        if factor.get("Intercept"):
            raise InputError("The intercept is never penalised. Leave it out of the factors.")
        given, factor = factor, np.ones(p)
        for term, value in given.items():
            factor[_columns_of(term, encoder)] = value
    elif factor is not None:
        factor = np.array(factor, float).ravel()
        if len(factor) == p - 1:  # the intercept needs none
            factor = np.insert(factor, encoder.groups.get("Intercept", (0,))[0], 0)
    if factor is not None and not (len(factor) == p and np.all((factor >= 0) & (factor < np.inf))):
        raise InputError(
            f"The penalty factor needs a finite number, not negative, for each of the {p} terms "
            "but the intercept."
        )
    return Penalty(
        float(strength),
        ratio,
        factor,
        bool(penalty.standardize),
        None if matrix is None else _check_matrix(matrix, encoder),
    )


def _check_matrix(given: Any, encoder: Encoder) -> np.ndarray:
    p = len(encoder.terms)
    matrix = np.zeros((p, p))
    for term, block in given.items() if isinstance(given, Mapping) else [(None, given)]:
        columns = list(range(p)) if term is None else _columns_of(term, encoder)
        block = np.array(block, float)
        if block.shape != (len(columns),) * 2:
            raise InputError(
                f"The penalty matrix has shape {block.shape}, for {len(columns)} columns."
            )
        matrix[np.ix_(columns, columns)] += (block + block.T) / 2
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < -1e-10 * abs(matrix).max():
        raise InputError("The penalty matrix must be finite and positive semidefinite.")
    return matrix


def check_bounds(bounds: Any, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds for every term. A single pair applies to all but the intercept."""
    ends = np.tile([[-np.inf], [np.inf]], len(encoder.terms))
    slopes = [j for j, term in enumerate(encoder.terms) if term != "Intercept"]
    pairs = bounds if isinstance(bounds, Mapping) else {None: bounds or (None, None)}
    for term, pair in pairs.items():
        columns = slopes if term is None else _columns_of(term, encoder)
        try:
            for side, end in zip(ends, pair, strict=True):
                if term is None and end is not None and np.size(end) == len(side) > len(columns):
                    side[:] = end  # a bound for the intercept too
                elif end is not None:
                    side[columns] = end
        except (TypeError, ValueError):
            raise InputError(
                "bounds must be (lower, upper), or a dict of such pairs by term. None is no bound."
            ) from None
    if not (ordered := ends[0] <= ends[1]).all():
        raise InputError(
            f"The lower bound of `{encoder.terms[ordered.argmin()]}` is not below its upper bound."
        )
    return ends[0], ends[1]


def _columns_of(term: str, encoder: Encoder) -> list[int]:
    """The columns of a coefficient, or of a formula's term."""
    columns = {**encoder.groups, **{name: (j,) for j, name in enumerate(encoder.terms)}}
    return list(columns[choose("term", term, columns)])
