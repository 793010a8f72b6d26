"""The command gives what the library gives."""

import io
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import glmjax as gj
from glmjax.cli.app import app
from tests.cases import read

FORMULA, ROWS = "outcome ~ visit", read("respiratory")


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def fit(folder, options):
    ROWS.to_csv(path := folder / "visits.csv", index=False)
    return run("fit", path, FORMULA, "--family", "binomial", *options.split())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("--absorb treat:baseline --absorb age", {"absorb": ["treat:baseline", "age"]}),
        ("--strata patient", {"strata": "patient"}),
        (
            "--cluster patient --correlation unstructured --time visit",
            {"cluster": "patient", "correlation": "unstructured", "time": "visit"},
        ),
        ("--cov HAC --time age --lags 2", {"cov": "HAC", "time": "age", "lags": 2}),
        (
            "--survey weights=age --survey cluster=patient --survey subpopulation=baseline",
            {"survey": gj.Survey("age", cluster="patient", subpopulation="baseline")},
        ),
    ],
)
def test_options(text, options, tmp_path):
    rows = json.loads(fit(tmp_path, f"{text} --format json").stdout)["coefficients"]
    want = gj.glm(FORMULA, ROWS, "binomial", **options).tidy()
    assert_allclose(pd.DataFrame(rows)[["estimate", "p_value"]], want[["estimate", "p_value"]])


def test_predictions_read_the_absorbed_columns(tmp_path):
    fit(tmp_path, f"--absorb treat:baseline --absorb age --save {tmp_path}/fit.json")
    result = run("predict", tmp_path / "fit.json", tmp_path / "visits.csv")
    want = gj.glm(FORMULA, ROWS, "binomial", absorb=["treat:baseline", "age"]).predict(ROWS)
    assert_allclose(pd.read_csv(io.StringIO(result.stdout))["prediction"], want)


def test_times_may_be_dates(tmp_path):
    ROWS.assign(day="2024-03-0" + ROWS.visit.astype(str)).to_csv(path := tmp_path / "days.csv")
    options = "--family binomial --cluster patient --correlation ar1 --time"
    days, visits = (run("fit", path, FORMULA, *options.split(), own) for own in ("day", "visit"))
    assert (days.exit_code, days.stdout) == (0, visits.stdout)


def test_an_unknown_part_of_a_survey(tmp_path):
    assert "weights" in fit(tmp_path, "--survey weight=age").stderr


@pytest.mark.parametrize("option", ["--delimiter ;", "--decimal ,", "--encoding utf-8", "--na ?"])
def test_parquet_takes_no_option_for_text(option, tmp_path):
    ROWS.to_parquet(path := tmp_path / "visits.parquet")
    result = run("fit", path, FORMULA, *option.split())
    assert result.exit_code == 1
    assert f"{option.split()[0]} is for text files" in result.stderr
