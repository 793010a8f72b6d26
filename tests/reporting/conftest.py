import json
from pathlib import Path

import pytest

import glmjax as gj
from tests.cases import read


@pytest.fixture(scope="session")
def births():
    table = read("birthwt")
    return table.assign(race=table["race"].map({1: "White", 2: "Black", 3: "Other"}))


@pytest.fixture(scope="session")
def fit(births):
    return gj.glm("low ~ race * C(smoke) + log(lwt) + age", births, "binomial")


@pytest.fixture(scope="session")
def from_r():
    return json.loads((Path(__file__).parent / "reference.json").read_text())
