"""From what the entry points are given to a model and its rows."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmjax.catalogue import build_model, choose
from glmjax.checks import check_categorical
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.data import Dataset, from_arrays, from_formula
from glmjax.data.joint import JointEncoder
from glmjax.data.response import Classes
from glmjax.data.sources import is_source, open_source
from glmjax.data.split import side_by_side
from glmjax.data.tables import hold
from glmjax.errors import InputError
from glmjax.families.counts import Counts
from glmjax.numerics.compiling import float64

_ROW_OPTIONS = ("weights", "freq_weights", "trials", "offset", "exposure", "levels", "missing")


def float64_model(
    family: str | Family, link: str | Link | None, method: str, formulas: Any = None
) -> Model:
    with float64():
        model = build_model(family, link, method, np.float64)
    if formulas and not (model.family.parts and method == "ml"):
        raise InputError(f"The {model.family.name} family has one formula, so no `formulas=`.")
    if model.family.nuisance and _further(model.family, "", formulas):  # then it has coefficients
        model = model.replace(family=Counts.of(model.family))
    return model


def read_rows(
    model: Model,
    formula: Any,
    data: Any,
    context: Mapping[str, Any],
    options: Mapping[str, Any],
    formulas: Mapping[str, str] | None = None,
    **more: Any,
) -> tuple[Model, Dataset]:
    """The rows, and the model, which if it has several predictors is told their columns."""
    for name in options:
        choose("option", name, _ROW_OPTIONS)
    family, more = model.family, {**options, **more}
    if not family.joint:
        return model, _read(formula, data, context, more)

    more |= {} if isinstance(formula, str) else {"scan_X": True}
    more |= family_options(family, formula, formulas, options.get("levels"))
    return join(model, _read(formula, data, context, more))


def family_options(family: Family, formula: Any, formulas: Any, levels: Any) -> dict[str, Any]:
    """What the reader of the rows must know of a family with several predictors."""
    further = _further(family, formula, formulas)
    classes = {"levels": Classes(levels, family.has_thresholds)} if family.categorical else {}
    return classes | ({"further": further} if further else {})


def join(model: Model, rows: Dataset) -> tuple[Model, Dataset]:
    """With the designs of all the family's predictors side by side."""
    family: Any = model.family
    if not family.joint:
        return model, rows
    if family.categorical:
        check_categorical(model, rows)
    encoders = {
        part: rows.further[part][1] if part in rows.further else None for part in family.parts
    }
    encoder = JointEncoder.of(rows.encoder, encoders, rows.classes, family.has_thresholds)
    X = rows.X[:, encoder.skipped :] if encoder.skipped else rows.X
    if rows.further or (isinstance(X, np.ndarray) and X.flags.writeable):
        # The copy also keeps the caller's later changes out.
        X = side_by_side(
            [X, *(rows.further[part][0] for part in family.parts if part in rows.further)]
        )
    rows = replace(rows, X=X, encoder=encoder, further={})
    return model.replace(family=family.replace(classes=len(rows.classes))), rows


def hold_table(formula: Any, data: Any) -> tuple[Any, Any, Any]:
    """Both arguments, and whichever is the table: the one reading that every column comes from."""
    if isinstance(formula, str):
        return formula, (table := open_source(data) if is_source(data) else hold(data)), table
    return (table := hold(formula)), data, table


def _read(formula: Any, data: Any, context: Mapping[str, Any], options: dict[str, Any]) -> Dataset:
    formula, data, _ = hold_table(formula, data)
    if isinstance(formula, str):
        return from_formula(formula, data, context=context, **options)
    return from_arrays(formula, data, **options)


def _further(family: Family, formula: Any, formulas: Any) -> dict[str, str]:
    """The formulas that are more than a constant."""
    if formulas is None:
        return {}
    if not (isinstance(formulas, Mapping) and all(isinstance(f, str) for f in formulas.values())):
        raise InputError(f'Give `formulas` as a dict, such as {{"{family.parts[0]}": "~ x"}}.')
    for part in formulas:
        choose("key of `formulas`", part, family.parts)
    further = {part: own for part, own in formulas.items() if own.replace(" ", "") != "~1"}
    if further and not isinstance(formula, str):
        raise InputError("`formulas` name columns, so the model needs a formula and a table too.")
    return further


def callers_names() -> Mapping[str, Any]:
    """The variables of the code that called the function that calls this, or a result's method."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("glmjax.results"):
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)
