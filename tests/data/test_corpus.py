"""Every formula of the reference and hard cases gives the stored terms and formulaic's design."""

import json
from pathlib import Path

import formulaic
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from glmjax.data import from_formula

TESTS = Path(__file__).parents[1]
GROUPED = "absorbed", "conditional", "mixed", "smooth", "survey"  # whose designs are not plain


def cases():
    for path in sorted((TESTS / "reference/cases").glob("*.json")):
        for case in json.loads(path.read_text()) if path.stem not in GROUPED else ():
            rows = case["expected"].get("n_used")
            yield case, TESTS / f"reference/data/{case['data']}.csv", case.get("terms"), rows
    for case in json.loads((TESTS / "hard_cases/cases.json").read_text()):
        expect = case["expect"]
        yield case, TESTS / "hard_cases" / case["data"], expect.get("terms"), expect.get("nobs")


@pytest.mark.parametrize(
    ("case", "path", "terms", "rows"),
    [pytest.param(*row, id=row[0]["id"]) for row in cases() if row[2]],
)
def test_terms_rows_and_values(case, path, terms, rows):
    table = pd.read_csv(path)
    options = {key: case.get(key) for key in ("weights", "offset", "trials", "cluster")}
    right = "~" + case["formula"].split("~")[1]
    many_labels = case.get("kind") in ("multinomial", "ordinal")
    data = from_formula(right if many_labels else case["formula"], table, context={}, **options)

    implied = ["Intercept"] if case.get("kind") == "ordinal" else []
    assert list(data.encoder.terms) == implied + terms
    assert rows in (None, len(data.y))
    floats = table.astype(dict.fromkeys(table.select_dtypes("integer"), float))
    assert_allclose(data.X, formulaic.model_matrix(right, floats).loc[data.index], rtol=1e-14)
    assert_allclose(data.encoder.encode(data.frame).X, data.X, rtol=0)
