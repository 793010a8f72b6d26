"""The command with families of several predictors."""

import io

import pandas as pd

import glmjax as gj
from tests.cases import HERE, assert_close, read


def test_a_further_formula(run):
    path = str(HERE / "reference/data/biochemists.csv")
    family = ["--family", "hurdle_poisson", "--formula", "zero ~ fem"]
    printed = run("fit", path, "art ~ ment", *family).stdout
    want = gj.glm(
        "art ~ ment", read("biochemists"), gj.families.hurdle(), formulas={"zero": "~ fem"}
    )
    assert printed == f"{want}\n"


def test_classes_get_a_column_each(run):
    path, levels = str(HERE / "reference/data/womenlf.csv"), ["not.work", "parttime", "fulltime"]
    run(
        "fit",
        path,
        "partic ~ hincome",
        "--family",
        "ordinal",
        "--levels",
        ",".join(levels),
        "--save",
        "m",
    )
    want = gj.glm("partic ~ hincome", read("womenlf"), "ordinal", levels=levels).predict()
    for options in ([], ["--interval", "confidence"]):
        table = pd.read_csv(io.StringIO(run("predict", "m", path, *options).stdout))
        assert_close(table[[f"prediction[{level}]" for level in levels]], want, 1e-12)
