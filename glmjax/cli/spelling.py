"""What the user has said about how a text file is written."""

from typing import NamedTuple

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


class Spelling(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = MISSING  # an empty cell always is
