"""`glmjax predict`: each row of a file, with what a saved model says of it."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import glmjax as gj
from glmjax.cli.cells import typed_columns
from glmjax.cli.roles import Role, factor_column, roles_in, with_roles
from glmjax.cli.sheets import read_sheet
from glmjax.cli.spelling import Spelling
from glmjax.data import Encoder
from glmjax.errors import InputError
from glmjax.inference.terms import formulas_of
from glmjax.inference.words import rows_named
from glmjax.results.base import Base
from glmjax.results.random import terms_of


def predict_file(
    model: Path,
    path: Path,
    spelling: Spelling,
    interval: str | None,
    level: float | None,
    scale: str,
    random: str,
) -> pd.DataFrame:
    """The file's own columns as they were written, and then the new ones."""
    fit = gj.load(model)
    shared, terms = fit._estimate.shared, terms_of(fit._estimate)
    roles, levels = _expectations(fit._estimate.data.encoder, *(own.side for own in terms))
    groups = dict(shared.labels)
    if random == "conditional":
        groups |= {
            key: known for own in terms for key, known in zip(own.keys, own.labels, strict=True)
        }
    roles = with_roles(roles, groups if terms else shared.variables, Role.LABELS)
    levels = groups | levels
    roles = with_roles(roles, _option_columns(fit, interval), Role.ANY)
    sheet = read_sheet(path, spelling, roles)
    table = typed_columns(sheet, spelling, roles, levels)
    if (incomplete := table.isna().any(axis=1)).any():
        rows = rows_named(table.index[incomplete])
        warnings.warn(f"A value is missing in {rows}, whose result is left empty.", stacklevel=2)
    if interval:
        level = 0.95 if level is None else level
        added = fit.predict_interval(table, interval, level, scale, random=random)
        added = added.rename(columns={"estimate": "prediction"})
        if added.index.nlevels > 1:  # a row for each class
            classes, wide = added.index.unique("class"), added.unstack("class")
            added = pd.DataFrame({f"{name}[{c}]": wide[name, c] for c in classes for name in added})
    elif isinstance(added := fit.predict(table, scale, random=random), pd.Series):
        added = added.to_frame("prediction")
    else:  # a column for each class
        added = added.rename(columns=lambda label: f"prediction[{label}]")
    while added.columns.isin(sheet.table.columns).any():
        added = added.add_prefix("new_")
    return pd.concat([sheet.table, added], axis=1)


def _option_columns(fit: Base, interval: str | None) -> list[str]:
    """The columns that the fit's options named, as far as this prediction needs them."""
    sources = dict(fit._estimate.data.encoder.offset_sources)
    if interval == "prediction":
        given = fit._estimate.census.precise_by
        sources |= {option: fit._origin.names.get(option) for option in given}
    for option, name in sources.items():
        if name is None:
            raise InputError(
                f"The model has no column to read its {option} from. Fit it with a column's name "
                "for that option, or predict from Python."
            )
    return list(filter(None, sources.values()))


def _expectations(*encoders: Encoder) -> tuple[dict[str, Role], dict[str, tuple[Any, ...]]]:
    """The role of each column that the model reads, and the levels of those that are factors."""
    formulas = [own for encoder in encoders for own in formulas_of(encoder)]
    factors = [factor for own in formulas for factor in own.factors.values()]
    roles = roles_in(factor.expression for factor in factors)
    levels = {
        name: factor.levels
        for factor in factors
        if factor.levels and (name := factor_column(factor.expression))
    }
    return with_roles(roles, (v for own in encoders for v in own.variables), Role.ANY), levels
