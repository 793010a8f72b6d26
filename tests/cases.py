"""The stored cases, their data, and the fits that they describe."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmjax as gj

HERE = Path(__file__).parent


def reference(topic, **where):
    """A topic's cases as pytest parameters, optionally only those with the given fields."""
    cases = json.loads((HERE / "reference" / "cases" / f"{topic}.json").read_text())
    return [pytest.param(c, id=c["id"]) for c in cases if where.items() <= c.items()]


def hard():
    cases = json.loads((HERE / "hard_cases" / "cases.json").read_text())
    return [pytest.param(case, id=case["id"]) for case in cases]


def read(name):
    """A reference data set by name, or a hard case's by its path, with floats read exactly."""
    path = HERE / "hard_cases" / name if "/" in name else HERE / "reference/data" / f"{name}.csv"
    with warnings.catch_warnings(action="ignore"):  # pandas 3.1 is exact anyway, and says so
        return pd.read_csv(path, float_precision="round_trip")


def family_of(case):
    if case["family"] == "tweedie":
        return gj.families.tweedie(case["power"])
    if "theta" in case:
        return gj.families.negative_binomial(case["theta"])
    return case["family"]


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=gj.FitWarning):
        return function(*arguments, **options)


def row_options(case):
    return {key: case[key] for key in ("weights", "offset", "trials") if key in case}


def fit_case(case, formula=None, **options):
    model = (formula or case["formula"], read(case["data"]), family_of(case), case["link"])
    return quietly(gj.glm, *model, **row_options(case), **options)


def assert_close(got, want, rtol, floor=0.0):
    """Within `rtol` of the larger of `want` and `floor`. A null must be matched by a non-finite."""
    got, want = np.asarray(got, float), np.asarray(want, float)
    np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))
    known, size = np.isfinite(want), np.fmax(abs(want), np.asarray(floor, float))
    error = abs(got[known] - want[known])
    assert np.all(error <= rtol * size[known]), f"{got} differs from {want}"


def assert_p_values(got, want):
    got, want = np.asarray(got, float), np.asarray(want, float)
    assert np.all(got[want == 0] < 1e-300)
    assert_close(np.log(got[want != 0]), np.log(want[want != 0]), 1e-6, floor=1)
