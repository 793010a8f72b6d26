"""A file gives the values that its author meant, or an error that names the cause."""

from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax.cli import numbers
from glmjax.cli.cells import typed_columns
from glmjax.cli.roles import Role
from glmjax.cli.sheets import read_sheet
from glmjax.cli.spelling import Spelling

CLEAN = "x,g,y\n1.5,a,1200\n,b,35\n-2.25,é,7\n"
VALUES = {"x": [1.5, None, -2.25], "g": ["a", "b", "é"], "y": [1200, 35, 7]}


def read(content, name="data.csv", roles=None, levels=None, **spelling):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    roles = roles or dict.fromkeys(VALUES, Role.ANY)
    sheet = read_sheet(Path(name), Spelling(**spelling), roles)
    table = typed_columns(sheet, Spelling(**spelling), roles, levels or {})
    return table.astype(object).where(table.notna(), None).to_dict("list")


def column(*cells, role=Role.ANY, levels=(), **spelling):
    text = "x;n\n" + "".join(f'"{cell}";0\n' for cell in cells)
    return read(text, roles={"x": role}, levels={"x": levels}, **spelling)["x"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n,", "\nNA,").replace("-", "\u2212"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        "sep=;\r\n" + CLEAN.replace(",", ";"),
        "Trial of y\n\n" + CLEAN,
        "Exported,today,\n,,\n" + CLEAN,
    ],
)
def test_dialects(content):
    assert read(content) == VALUES


def test_options_of_spelling():
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == VALUES
    assert read(CLEAN.encode("latin-1"), encoding="latin-1") == VALUES
    assert read(CLEAN.replace(",", "\t"), delimiter="\\t") == VALUES
    assert column("NA", "?", "EU", missing=("?",)) == ["NA", None, "EU"]


@pytest.mark.parametrize(
    ("content", "encoding", "remedy", "options"),
    [
        ("x,y\n€,1\nœ,2\n€,3\n", "cp1252", "cp1252", "--encoding cp1252"),
        ("x\ty\r\n1\t1\r\n2\t2\r\n1\t3\r\n", "utf-16", "utf-16", "--encoding utf-16"),
        ("x,y\n1,1\n2,2\n#DIV/0!,9\n1,3\n", "utf-8", "--na", "--na #DIV/0!"),
        ("x;y\n1,200;1\n2,400;2\n1,200;3\n", "utf-8", "--decimal ,", "--decimal ,"),
        ("x;y\n1,5;1,0\n2,5;2,0\n1,5;3,0\n", "utf-8", "--delimiter ';'", "--delimiter ;"),
    ],
)
def test_remedies(run, fail, content, encoding, remedy, options):
    Path("data.csv").write_bytes(content.encode(encoding))
    assert remedy in fail("fit", "data.csv", "y ~ x")
    printed = run("fit", "data.csv", "y ~ x", "--format", "csv", *options.split()).stdout
    table = pd.read_csv(StringIO(printed))
    assert table["estimate"].tolist() == pytest.approx([2, 0], abs=1e-9)


def test_parquet_keeps_a_categorys_order_and_a_time_zone():
    data = pd.DataFrame(
        {
            "outcome": pd.Categorical(["ill", "well"], ["well", "ill"]),
            "seen": pd.date_range("2026-01-05", periods=2, tz="Asia/Tokyo"),
        }
    )
    data.to_parquet("data.parquet")
    table = read_sheet(Path("data.parquet"), Spelling(), ()).table
    assert table["outcome"].cat.categories.tolist() == ["well", "ill"]
    assert table["seen"].dt.hour.tolist() == [0, 0]


def test_a_name_is_no_pattern_or_query():
    Path("a1'.csv").write_text("x,g,y\n9,z,9\n")
    Path("g=z").mkdir()
    assert read(CLEAN, "a[12]'.csv") == read(CLEAN, "g=z/data.csv") == VALUES


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234.5", "7"], {}, [1234.5, 7]),
        (["1.234,5", "1 000"], {}, [1234.5, 1000]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1.234", "2.500"], {}, [1.234, 2.5]),
        (["1,234", "7"], {"decimal": "."}, [1234, 7]),
        (["1,234", "7"], {"decimal": ","}, [1.234, 7]),
        (["T", "F"], {}, ["T", "F"]),
        (["yes", "no", "None"], {}, ["yes", "no", "None"]),
        (["TRUE", "NA", "false"], {}, [True, None, False]),
        (["007", "7"], {"role": Role.LABELS}, ["007", "7"]),
        (["1.1", "1.10"], {"role": Role.LABELS}, ["1.1", "1.10"]),
        ([2**59 + 1, ""], {"role": Role.LABELS}, [2**59 + 1, None]),
        (["1", "2"], {"levels": ("1", "2", "3+")}, ["1", "2"]),
        (["1.0", "2,5", "9"], {"levels": (1, 2.5)}, [1, 2.5, "9"]),
        (["NA", ""], {"levels": ("EU", "NA")}, ["NA", None]),
        (["2024-01-05"], {"levels": [pd.Timestamp(2024, 1, 5)]}, [pd.Timestamp(2024, 1, 5)]),
    ],
)
def test_cells(cells, options, values):
    assert column(*cells, **options) == values


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_numbers_are_read_exactly(values, decimal):
    cells = pd.Series([repr(value).replace(".", decimal) for value in values])
    assert numbers.is_number(cells, decimal).all()
    assert numbers.to_numbers(cells, decimal).tolist() == values


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n007,3\n", "'007' in row 2, whose leading zero"),
        ("x,y\n" + "1,2\n" * 25_000 + "1O,3\n", "'1O' in row 25001, among numbers"),
        ('x,y\n1.5,2\n"2,5",3\n', "among numbers"),
        ('x,y\n"1,200",2\n850,3\n', "'1,200' in row 1, which may have decimals or thousands"),
        ("x;y\n1.200;2\n850;3\n", "decimals or thousands"),
        ("x;y\n1.200;2,5\n2.400;3\n", "decimals or thousands"),
        ("x,y\n5%,2\n7%,3\n", "numbers stored as text"),
        ("x,y\n2024-01-02,2\n2024-01-03,3\n", "which is a date"),
        ("x,y\nyes,2\nno,3\nYes,4\n", "'Yes' in row 3, which differs from another label only in"),
        ("x,y\na,2\nb,1\na\0,3\n", "only in case or spacing"),
        ("x,y\na b,2\na  b,3\n", "only in case or spacing"),
        ("x,y\n1,2\n1,5,3\n4,4\n", "Row 2 of data.csv, which starts '1', has 3 field(s)"),
        ("x,y\n1,2\n3,4\nSource: survey\n", "starts 'Source: survey'"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "last row is marked 'Total'"),
        ("x,y,x\n1,2,3\n", "duplicate columns named `x`"),
        ("x;y\n1,5;2,5\n3,5;4,5\n", "--delimiter ';'"),
        ("X1,y\n1,2\n", "Did you mean `X1`?"),
        ("x,y\né,2\n", "--encoding"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(fail, content, cause):
    Path("data.csv").write_bytes(content.encode("latin-1"))
    assert cause in fail("fit", "data.csv", "y ~ x")
