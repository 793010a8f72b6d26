"""Every kind of model that a release saved opens whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import glmjax as gj
from tests.storage.frozen import AGAIN, KINDS, answers

FOLDER = Path(__file__).parent / "version1" / "kinds"
SAID = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.filterwarnings("ignore::glmjax.FitWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_version_1_opens_whole_and_saves_again(kind, reload):
    again = AGAIN.get(kind, {})
    first = gj.load(FOLDER / f"{kind}.json", **again)
    for model in (first, reload(first, **again)):
        assert list(model.terms) == SAID[kind]["terms"]
        for name, values in answers(model).items():
            tolerance = 1e-5 if name == "interval" else 1e-7  # some rows hold timestamps
            np.testing.assert_allclose(values, SAID[kind][name], tolerance, 1e-10, err_msg=name)
        assert model.terms[0] in str(model)
