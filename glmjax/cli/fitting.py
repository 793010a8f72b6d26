"""`glmjax fit`: from a file and the options to a result."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

import glmjax as gj
from glmjax.catalogue import choose
from glmjax.cli.cells import typed_columns
from glmjax.cli.roles import Role, factor_column, roles_in, with_roles
from glmjax.cli.sheets import is_blank, read_sheet
from glmjax.cli.spelling import Spelling
from glmjax.data.formula.parsing import parse
from glmjax.data.formula.scope import Scope
from glmjax.data.groupings import crossed
from glmjax.errors import InputError

# The families that take a parameter: its option, and the family from its value.
_PARAMETERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "negative_binomial": ("theta", gj.families.negative_binomial),
    "tweedie": ("power", gj.families.tweedie),
}
_TWO_PART = {
    f"{kind.__name__}_{count}": (kind, count)
    for kind in (gj.families.zero_inflated, gj.families.hurdle)
    for count in ("poisson", "negative_binomial")
}


def choose_family(name: str, parameters: Mapping[str, Any]) -> Any:
    """What `gj.glm` takes as its family. `parameters` are by option, and None if not given."""
    choose("family", name, {**gj.families.BY_NAME, **_TWO_PART})
    if name in _TWO_PART:
        kind, count = _TWO_PART[name]
        return kind(choose_family(count, parameters))
    for owner, (option, _) in _PARAMETERS.items():
        if parameters[option] is not None and owner != name:
            raise InputError(f"--{option} is for --family {owner}, not {name}.")
    if name not in _PARAMETERS:
        return name
    option, build = _PARAMETERS[name]
    return build(parameters[option])


def fit_file(
    path: Path,
    spelling: Spelling,
    formula: str,
    family: Any,
    *,
    columns: Mapping[str, Any],
    groups: Mapping[str, Any],
    survey: Sequence[str],
    levels: str | None,
    further: Sequence[str],
    **options: Any,
) -> Any:
    """`columns` are the options of `gj.glm` that name a column of numbers, and `groups` those
    that name some columns of labels."""
    design = _survey(survey)
    numbers = [*columns.values(), *map(design.get, ("weights", "fpc", "subpopulation"))]
    named = [name for name in numbers if name is not None]
    labelled = [name for names in groups.values() for name in names or ()]
    labelled += filter(None, map(design.get, ("strata", "cluster")))
    if columns["time"]:  # which may be dates, or only labels
        labelled.append(named.pop(named.index(columns["time"])))
    formulas = dict(map(_named_formula, further))
    words = _words(" ".join([formula, *formulas.values(), *labelled]))
    sheet = read_sheet(path, spelling, {*words, *named, *labelled})
    if not sheet.typed:
        sheet = sheet._replace(table=sheet.table[~is_blank(sheet.table)])
        _refuse_totals(sheet.table)
    with_names = sheet.table.loc[:, sheet.table.columns != ""]
    labelled = [part for name in labelled for part in crossed(name, list(with_names))]
    parsed = parse(formula, Scope(with_names, {}), [*named, *labelled])
    if parsed.response is None:
        raise InputError(f"The formula {formula!r} needs a response, as in `y ~ x`.")
    reserved = [*named, *labelled, *parsed.not_predictors]
    others = [parse(text, Scope(with_names, {}), reserved) for text in formulas.values()]
    roles = roles_in(expression for own in (parsed, *others) for expression in own.expressions)
    roles = with_roles(with_roles(roles, named, Role.ANY), labelled, Role.LABELS)
    roles |= {key: max(roles[key], Role.LABELS) for bar, _ in parsed.random for key in bar.keys}
    labels = None if levels is None else [label.strip() for label in next(csv.reader([levels]), [])]
    response = factor_column(parsed.response)
    if labels and not response:
        raise InputError("--levels is for a response that is a column of labels. Leave it out.")
    in_order = {
        name: roles[name] for name in with_names if name in roles
    } | roles  # as `.` has them
    table = typed_columns(
        sheet, spelling, in_order, {response: labels} if response and labels else {}
    )
    return gj.glm(
        formula,
        table,
        family,
        formulas=formulas or None,
        **columns,
        **groups,
        survey=gj.Survey(**design) if design else None,
        levels=labels,
        **options,
    )


def _survey(parts: Sequence[str]) -> dict[str, str]:
    """The arguments of `gj.Survey`."""
    design, known = {}, [own.name for own in fields(gj.Survey)]
    for part, _, value in (text.partition("=") for text in parts):
        if not value or part in design:
            raise InputError(f"Give --survey {part} once, with its column, as in weights=w.")
        design[choose("part of --survey", part, known)] = value
    return design


def _named_formula(text: str) -> tuple[str, str]:
    name, tilde, terms = text.partition("~")
    if not (name.strip() and tilde):
        raise InputError(f'--formula is {text!r}. Name its parameter first, as in "zero ~ age".')
    return name.strip(), tilde + terms


def _words(formula: str) -> set[str]:
    """What may be the names of columns."""
    return {quoted or word for quoted, word in re.findall(r"`([^`]*)`|([^\W\d][\w.]*)", formula)}


def _refuse_totals(table: pd.DataFrame) -> None:
    """Refuse a spreadsheet's last row of sums, which would pass for data."""
    for _, column in table.items():
        for cell in column[-1:]:
            if (
                re.fullmatch(r"(grand )?totals?:?", cell.strip().lower())
                and sum(column == cell) == 1
            ):
                raise InputError(f"The last row is marked {cell!r}. Remove it: it is not a record.")
