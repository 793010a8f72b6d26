"""The commands give what the library gives."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax import cli
from tests.storage.sample import TABLE

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def files(scratch):
    TABLE.to_csv("data.csv", index=False)
    TABLE.to_parquet("data.parquet")


def frame(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
@pytest.mark.parametrize(
    ("formula", "arguments", "options"),
    [
        ("y ~ x + C(k) + g", "--weights t --cov HC1", {"weights": "t", "cov": "HC1"}),
        ("y ~ x", "--cluster g --cluster k --offset z", {"cluster": ["g", "k"], "offset": "z"}),
        ("y ~ .", "--freq-weights k", {"freq_weights": "k"}),
        ("count ~ x", "--family poisson --exposure t", {"family": "poisson", "exposure": "t"}),
        ("won ~ x", "--family binomial --trials k", {"family": "binomial", "trials": "k"}),
    ],
)
@pytest.mark.filterwarnings("ignore::glmjax.FitWarning")
def test_fit(run, file, formula, arguments, options):
    table = TABLE.drop(columns="day")
    table.to_csv("data.csv")  # with an index, which has no name
    table.to_parquet("data.parquet")
    expected = gj.glm(formula, table, **options)
    assert run("fit", file, formula, *arguments.split()).stdout == f"{expected}\n"


def test_json_and_csv(run):
    arguments = ["fit", "data.csv", "count ~ x", "--family", "negative_binomial", "--theta", "2"]
    arguments += ["--level", "0.9", "--exponentiate", "--format"]
    fit = gj.glm("count ~ x", TABLE, gj.families.negative_binomial(2.0))
    expected = fit.tidy(True, 0.9).reset_index()
    report = json.loads(run(*arguments, "json").stdout)
    assert (report["theta"], report["aic"]) == (2, pytest.approx(fit.aic))
    pd.testing.assert_frame_equal(pd.DataFrame(report["coefficients"]), expected)
    pd.testing.assert_frame_equal(frame(run(*arguments, "csv").stdout), expected)
    assert "exp(Estimate)" in run("fit", "data.csv", "log(x) ~ z", "--exponentiate").stdout


def test_levels(run):
    TABLE.assign(won=TABLE.won.map({0: "T", 1: "F"})).to_csv("data.csv", index=False)
    result = run("fit", "data.csv", "won ~ x", "--family", "binomial", "--levels", "T, F")
    assert "Success: won = F" in result.stdout
    assert result.stdout.endswith(
        str(gj.glm("won ~ x", TABLE, "binomial")).split("60 rows")[1] + "\n"
    )


def test_a_warning_is_one_line_and_json_is_strict(run):
    result = run("fit", "data.csv", "y ~ x + I(2 * x)", "--format", "json")
    assert result.stderr.splitlines() == [
        "warning: Aliased: I(2 * x) is a combination of earlier terms and was left out."
    ]
    report = json.loads(result.stdout, parse_constant=pytest.fail)
    assert report["coefficients"][2]["estimate"] is None


def test_plot(run, fail):
    run("fit", "data.csv", "y ~ x + g", "--plot", "forest.svg")
    assert "<svg" in Path("forest.svg").read_text("utf-8")
    assert ".png" in fail("fit", "data.csv", "y ~ x", "--plot", "forest")


@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("source", ["data.csv", "data.parquet"])
def test_predict(run, source, file):
    formula = "y ~ bs(x, df=4) + g + C(won) + C(day)"
    run("fit", source, formula, "--weights", "t", "--offset", "z", "--save", "model.json")
    run("predict", "model.json", file, "--interval", "prediction", "--output", "out.csv")
    out = frame(Path("out.csv").read_text("utf-8"))
    expected = gj.glm(formula, TABLE, weights="t", offset="z").predict_interval(TABLE, "prediction")
    assert list(out) == [*TABLE, "prediction", "lower", "upper"]
    np.testing.assert_allclose(out.iloc[:, -3:], expected, rtol=1e-9)


def test_one_row_out_for_each_row_in(run, fail):
    codes = np.resize(["1", "2", "3+"], 60)
    table = TABLE.assign(code=codes, flag=TABLE.won == 1, size=np.roll(codes, 1)[::-1])
    fit = gj.glm("y ~ C(code) + flag + I(size == '1'):x", table)
    fit.save("model.json")
    Path("new.csv").write_text("code;flag;size;x;prediction\n2;TRUE;1;1,5;a\n;;;;\n1;false;2;3;b\n")
    result = run("predict", "model.json", "new.csv")
    new = {
        "code": ["2", None, "1"],
        "flag": [True, True, False],
        "size": [*"112"],
        "x": [1.5, 0, 3],
    }
    np.testing.assert_allclose(frame(result.stdout)["new_prediction"], fit.predict(new))
    assert result.stderr == "warning: A value is missing in row 2, whose result is left empty.\n"
    Path("new.csv").write_text("code,flag,size,x\n2,true,1,1\n4,true,1,1\n")
    assert "level '4' in row 2" in fail("predict", "model.json", "new.csv")


def test_predict_needs_every_input_to_be_a_column(fail):
    gj.glm("y ~ x", TABLE, offset=TABLE.z).save("model.json")
    assert "no column to read its offset from" in fail("predict", "model.json", "data.csv")


def test_text_stays_text(run):
    gj.glm("y ~ x", TABLE).save("model.json")
    notes = ["=1+1", "@SUM(A1)", "-x", " +a", "-1.5", "007", "a\r=b"]
    pd.DataFrame({"x": -1, "=note": notes}).to_csv("new.csv", index=False, quoting=csv.QUOTE_ALL)
    header, *rows = csv.reader(io.StringIO(run("predict", "model.json", "new.csv").stdout))
    assert header == ["x", "'=note", "prediction"]
    assert [row[1] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-x", "' +a", "-1.5", "007", "a\n=b"]
    TABLE.rename(columns={"x": "=x"}).to_csv("data.csv", index=False)
    assert "\n'=x," in run("fit", "data.csv", "y ~ `=x`", "--format", "csv").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit absent.csv y~x", "no file absent.csv"),
        ("fit data.csv y~x+", "syntax error"),
        ("fit data.csv ~x", "needs a response"),
        ("fit data.csv y~formula", "`formula` is not in the data"),
        ("fit data.csv y~x --family poison", "Did you mean 'poisson'?"),
        ("fit data.csv y~x --theta 2", "--theta is for --family negative_binomial"),
        ("fit data.csv y~x --link lgo", "Did you mean 'log'?"),
        ("fit data.csv y~x --method frith", "Did you mean 'firth'?"),
        ("fit data.csv y~x --level 95", "between 0 and 1"),
        ("fit data.csv y~x --save data.csv", "would be overwritten"),
        ("fit data.csv y~x --save nowhere/model.json", "no folder nowhere"),
        ("fit gaps.csv y~x --missing raise", "row 2. Fill it in, or pass --missing drop"),
        ("predict absent.json data.csv", "absent.json: No such file"),
        ("predict data.csv data.csv", "not a saved model"),
    ],
)
def test_errors(fail, arguments, cause):
    Path("gaps.csv").write_text("x,y\n1,2\n,3\n")
    assert cause in fail(*arguments.split())


def test_a_wrong_command_line(fail):
    assert "--famly" in fail("fit", "data.csv", "y ~ x", "--famly", "poisson", code=2)


def test_missing_extras(fail, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in fail("fit", "data.csv", "y ~ x", "--plot", "a.png")
    monkeypatch.setitem(sys.modules, "typer", None)
    with pytest.raises(SystemExit, match=r'pip install "\.\[cli\]"'):
        cli.main()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "glmjax", "fit", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--family" in done.stdout
    assert "typer" in imported
    assert not imported & {"duckdb", "jax", "numpy", "pandas"}


def test_the_package_lists_its_names():
    assert {"glm", "load", "families"} <= set(gj.__all__) <= set(dir(gj))
    assert all(hasattr(gj, name) for name in gj.__all__)
    assert not hasattr(gj, "gml")
