"""What the user has said about how a text file is written."""

from typing import NamedTuple

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


class Spelling(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = MISSING  # an empty cell always is

    @property
    def given(self) -> list[str]:
        """The options that said anything."""
        options = zip(("delimiter", "decimal", "encoding", "na"), self, Spelling(), strict=True)
        return [f"--{name}" for name, value, default in options if value != default]
