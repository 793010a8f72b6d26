"""Text as numbers, with a decimal point or a decimal comma."""

import pandas as pd
import pyarrow as pa

from glmjax.errors import InputError

_SPACES = " '\u2019\u00a0\u202f"  # which may group thousands in either convention


def _pattern(decimal: str, grouping: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+{chr(0x2212)}]?(?:{digits}|[Ii]nf(?:inity)?)"


_GROUPING = {".": ",", ",": "."}
_PATTERNS = {decimal: _pattern(decimal, grouping) for decimal, grouping in _GROUPING.items()}


def is_number(cells: pd.Series, decimal: str) -> pd.Series:
    return cells.str.fullmatch(_PATTERNS[decimal]).astype(bool)


def shows_decimal_comma(cells: pd.Series) -> bool:
    """Whether the cells are numbers with a decimal comma, and cannot be read otherwise."""
    return bool(is_number(cells, ",").all() and not is_number(cells, ".").all())


def likeliest_decimal(cells: pd.Series) -> str:
    if not cells.str.contains(",", regex=False).any():
        return "."
    return max(".,", key=lambda decimal: is_number(cells, decimal).sum())


def refuse_ambiguous(cells: pd.Series, name: str, commas_elsewhere: bool) -> None:
    """Refuse numbers whose every mark could as well group thousands as start the decimals.

    A point is believed, unless the file has decimal commas or the column has bare hundreds.
    """
    if not all(is_number(some, mark).all() for some in (cells[:100], cells) for mark in ".,"):
        return
    if (marked := cells[cells.str.contains("[.,]")]).empty:
        return
    doubted = commas_elsewhere or cells.str.fullmatch("-?[0-9]{3}").any()
    if doubted or marked.str.contains(",").any():
        raise InputError(
            f"`{name}` has {marked.iloc[0]!r} in row {marked.index[0]}, which may have decimals or "
            "thousands. Give the decimal mark, as --decimal . or as --decimal ,"
        )


def to_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Integers if all the cells are and they fit, and otherwise floats."""
    if decimal == "," or not cells.str.fullmatch("[-.0-9eE]+").all():
        cells = cells.str.replace(f"[+{_GROUPING[decimal]}{_SPACES}]", "", regex=True)
        cells = cells.str.replace(",", ".").str.replace("\u2212", "-")
    dtype = "int64" if cells.str.fullmatch("-?[0-9]{1,18}").all() else "float64"
    return pd.Series(pa.array(cells).cast(dtype).to_numpy(), cells.index)
