import pytest

import glmjax as gj


@pytest.fixture
def reload(tmp_path):
    def reload(fit, **again):
        fit.save(tmp_path / "model.json")
        return gj.load(tmp_path / "model.json", **again)

    return reload
