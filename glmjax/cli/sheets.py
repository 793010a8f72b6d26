"""A file as a table of cells. DuckDB finds the dialect; `cells` gives text its types."""

import glob
import io
import re
import tempfile
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from glmjax.cli.spelling import Spelling
from glmjax.data.columns import as_series
from glmjax.data.tables import read_table
from glmjax.errors import InputError

_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
# Nothing is skipped, typed or taken for a comment. An empty cell is '', and an absent one is NULL.
_AS_WRITTEN = {
    "header": False,
    "all_varchar": True,
    "sample_size": -1,
    "quote": '"',
    "comment": "",
    "nullstr": "\x01",
    "null_padding": True,
    "parallel": False,
}
_TITLE_ROWS = 100  # how far down the header may be


class Sheet(NamedTuple):
    table: pd.DataFrame  # its rows are numbered from 1, after the header
    typed: bool  # whether the file gave the columns' types, or else every cell is text


def read_sheet(path: Path, spelling: Spelling, names: Collection[str]) -> Sheet:
    """The header of a text file is the first row that has the most of `names`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a CSV, TSV or Parquet file.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
    if typed := path.suffix.lower() in (".parquet", ".pq"):
        if given := spelling.given:
            raise InputError(f"{given[0]} is for text files, and {path} is Parquet. Leave it out.")
        table = _read_parquet(path)
    else:
        table = _under_header(_split(path, spelling), path, set(names))
    return Sheet(table.set_axis(pd.RangeIndex(1, len(table) + 1)), typed)


def _read_parquet(path: Path) -> pd.DataFrame:
    """With the types that `gj.glm` would give the file's columns."""
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} could not be read as Parquet: {error}") from error
    columns, _ = read_table(table, [n for n in table.column_names if not n.startswith("__index_")])
    return pd.DataFrame({name: as_series(column) for name, column in columns.items()})


def _text(path: Path, encoding: str) -> str:
    """With one kind of line ending, and one spelling of each accent."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as file:
            return unicodedata.normalize("NFC", file.read())
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it as CSV UTF-8, or give --encoding: "
            "cp1252 for Excel's CSV in Western languages, or utf-16 for its Unicode Text."
        ) from None


def _split(path: Path, spelling: Spelling) -> pd.DataFrame:
    options = _AS_WRITTEN | ({"delim": spelling.delimiter} if spelling.delimiter else {})
    settings = "".join(f", {name} = ${name}" for name in options)
    query = f"FROM read_csv($path, hive_partitioning = false{settings})"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as connection:
        (copy := Path(folder, "sheet")).write_bytes(
            _text(path, spelling.encoding or "utf-8").encode()
        )
        connection.execute("SET enable_progress_bar = false")
        try:
            rows = connection.sql(query, params=options | {"path": glob.escape(str(copy))})
            return rows.to_arrow_table().to_pandas()
        except duckdb.Error as error:
            raise InputError(f"{path} could not be read: {_cause(str(error))}") from error


def _cause(report: str) -> str:
    """DuckDB's reports run to many lines, and suggest options that the command does not have."""
    if "sniffing" in report:
        return (
            "its rows do not split into the same columns. Look for a stray quote or delimiter, or "
            "give --delimiter."
        )
    return report.split("Possible")[0].strip()


def _under_header(grid: pd.DataFrame, path: Path, names: set[str]) -> pd.DataFrame:
    top = [[cell.strip() for cell in row.dropna()] for _, row in grid[:_TITLE_ROWS].iterrows()]
    if not any(map(any, top)):
        raise InputError(f"{path} is empty.")
    start = max(range(len(top)), key=lambda i: (len(names & {*top[i]}), sum(map(bool, top[i])) > 1))
    if not names & {*top[start]}:
        _refuse_unsplit(top, path, names)
    header, body = top[start], grid[start + 1 :].reset_index(drop=True)
    widths = body.notna().sum(axis=1)
    uneven = body[widths != len(header)]
    if (filled := ~is_blank(uneven)).any():
        row = uneven.index[filled.argmax()]
        raise InputError(
            f"Row {row + 1} of {path}, which starts {body.iat[row, 0][:30]!r}, has {widths[row]} "
            f"field(s) where the header has {len(header)}. Remove notes below the table, put "
            "quotes around values that hold the delimiter, or give --delimiter."
        )
    return body[widths == len(header)].iloc[:, : len(header)].set_axis(header, axis=1)


def _refuse_unsplit(top: list[list[str]], path: Path, names: set[str]) -> None:
    """Refuse a header whose names were left together in one cell."""
    for row in top:
        if len(row) == 1 and names & {*re.split(r'[,;|"\s]', row[0])}:
            raise InputError(
                f"The header of {path}, {row[0][:40]!r}, was read as one column. Give --delimiter, "
                "as in --delimiter ';', or look for a quote that is not closed."
            )


def is_blank(table: pd.DataFrame) -> np.ndarray:
    """Which rows of text have nothing in them."""
    blank = np.ones(len(table), bool)
    for _, column in table.items():
        blank[blank] = column[blank].fillna("").astype(str).str.strip() == ""
    return blank
