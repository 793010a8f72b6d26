"""A sheet's columns as numbers, truth values or labels. What is in doubt is refused."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd

from glmjax.cli import numbers
from glmjax.cli.roles import Role
from glmjax.cli.sheets import Sheet
from glmjax.cli.spelling import Spelling
from glmjax.data.columns import quoted
from glmjax.data.tables import read_table
from glmjax.errors import InputError
from glmjax.numerics.threads import in_parallel

_TRUTH = {"true": True, "false": False}
_DATE = r"[0-9]{1,4}([-/.])(?:[0-9]{1,2}|[A-Za-z]{3})\1[0-9]{1,4}(?:[ T].*)?"
_INVISIBLE = "\x1b\\[[0-9;]*m|[\x00-\x08\u00ad\u200b-\u200f\ufeff]"  # as pasted text brings along
_NULLABLE = {"b": "boolean", "i": "Int64"}
_SAMPLE = 200  # the rows in which other columns are searched for decimal commas


def typed_columns(
    sheet: Sheet,
    spelling: Spelling,
    roles: Mapping[str, Role],
    levels: Mapping[str, Sequence[Any]],
) -> pd.DataFrame:
    """The columns in `roles`. Those that have known `levels` take the levels' types."""
    table = sheet.table
    read_table(table, roles)  # refuses a name that is absent or repeated
    samples = () if sheet.typed else (_present(c[:_SAMPLE], spelling) for _, c in table.items())
    commas = any(map(numbers.shows_decimal_comma, samples))

    def typed(name: str) -> pd.Series:
        column, known = table[name], levels.get(name, ())
        if sheet.typed and not known:
            return column
        cells = column.dropna() if sheet.typed else _present(column, spelling, known)
        if known:
            values = _as_levels(cells, known, spelling)
        else:
            values = _infer(cells, name, roles[name], spelling, commas)
        return values.astype(_NULLABLE.get(values.dtype.kind, values.dtype)).reindex(table.index)

    return pd.DataFrame(dict(zip(roles, in_parallel(typed, roles), strict=True)), table.index)


def _present(column: pd.Series, spelling: Spelling, levels: Sequence[Any] = ()) -> pd.Series:
    """The cells that are not missing. One of the `levels` is not, even if it is "NA"."""
    cells = column.astype(str).str.strip()
    return cells[~cells.isin({"", *spelling.missing}.difference(levels))]


def _infer(cells: pd.Series, name: str, role: Role, spelling: Spelling, commas: bool) -> pd.Series:
    if role == Role.TEXT or cells.empty:
        return cells
    if cells.iloc[0].lower() in _TRUTH and cells.str.lower().isin(_TRUTH).all():
        return cells.str.lower() == "true"
    decimal = spelling.decimal or numbers.likeliest_decimal(cells)
    numeric = numbers.is_number(cells, decimal)
    codes = cells.str.match("0[0-9]")
    if numeric.all() and not codes.any():
        if role == Role.ANY and not spelling.decimal:
            numbers.refuse_ambiguous(cells, name, commas)
        values = numbers.to_numbers(cells, decimal)
        return cells if role == Role.LABELS and values.nunique() < cells.nunique() else values
    if role == Role.ANY:
        _refuse_doubtful_labels(cells, name, numeric, codes)
    return cells


def _refuse_doubtful_labels(
    cells: pd.Series, name: str, numeric: pd.Series, codes: pd.Series
) -> None:
    def refuse(suspects: pd.Series, doubt: str, remedy: str) -> NoReturn:
        row, spelt = suspects.idxmax(), quoted(name)
        raise InputError(
            f"`{name}` has {cells[row]!r} in row {row}, {doubt}. {remedy}, or write C({spelt}) if "
            "the values are labels."
        )

    if numeric.all():
        refuse(codes, "whose leading zero suggests a code", "Remove the zeros")
    if 2 * numeric.sum() >= len(cells) or 2 * cells[numeric].nunique() > cells.nunique():
        refuse(~numeric, "among numbers", "Correct it, mark it as missing with --na")
    distinct = cells.drop_duplicates().astype(object)
    if (dates := distinct.str.fullmatch(_DATE)).all():
        refuse(dates, "which is a date", "Give the column as numbers, such as days")
    visible = distinct.str.replace(_INVISIBLE, "", regex=True)
    to_the_eye = visible.str.normalize("NFKC").str.casefold().str.split().str.join(" ")
    if (repeats := to_the_eye.duplicated()).any():
        doubt = "which differs from another label only in case or spacing"
        refuse(repeats, doubt, "Spell them alike")


def _as_levels(cells: pd.Series, levels: Sequence[Any], spelling: Spelling) -> pd.Series:
    """Each cell as the level that it spells. One that spells none is left for the model to name."""
    spelt = {normalize("NFC", str(level).strip()): level for level in levels}
    spelt |= {level: level for level in levels}
    timed = any(isinstance(level, date) for level in levels)
    if timed:
        spelt |= {pd.Timestamp(level): level for level in levels if isinstance(level, date)}

    def level_of(cell: Any) -> Any:
        readings = [cell, str(cell)]
        if isinstance(cell, pd.Timestamp):
            readings += [cell.isoformat(), str(cell).removesuffix(" 00:00:00")]
        elif isinstance(cell, str) and cell not in spelt:
            text = pd.Series([cell])
            decimal = spelling.decimal or numbers.likeliest_decimal(text)
            if numbers.is_number(text, decimal).all():
                readings.append(numbers.to_numbers(text, decimal).item())
            readings.append(_TRUTH.get(cell.lower()))
            with suppress(ValueError):
                readings.append(pd.to_datetime(cell, format="ISO8601") if timed else None)
        return next((spelt[reading] for reading in readings if reading in spelt), cell)

    codes, distinct = pd.factorize(cells)
    found = np.fromiter(map(level_of, distinct.tolist()), object, len(distinct))
    return pd.Series(found[codes], cells.index, object)
