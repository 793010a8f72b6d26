"""What a file holds, and the files and requests that are refused."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmjax as gj
from glmjax.storage import envelope
from tests.storage.sample import TABLE

VERSION_1 = Path(__file__).parent / "version1"

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")


@pytest.fixture(scope="module")
def fit():
    return gj.glm("y ~ scale(x) + g + I(2 * x)", TABLE, weights="t")


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def rewrite(path, change):
    """Change a file's body, and give it the checksum to match."""
    with envelope.read(path) as body:
        pass
    change(body)
    envelope.write(body, path)


@pytest.mark.parametrize("file", sorted(VERSION_1.glob("*.json")), ids=lambda file: file.stem)
def test_version_1(file):
    loaded = gj.load(file)
    new = pd.read_csv(VERSION_1 / "new.csv", parse_dates=["day"])
    expected = np.loadtxt(file.with_suffix(".txt"))
    np.testing.assert_allclose(loaded.predict(new), expected, rtol=1e-10)
    assert loaded.terms[0] in str(loaded)


def test_strict_json_that_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for copies in (1, 50):
        gj.glm("y ~ x + I(2 * x)", TABLE.loc[TABLE.index.repeat(copies)]).save(tmp_path / "m.json")
        text = (tmp_path / "m.json").read_text()
        json.loads(text, parse_constant=pytest.fail)
        assert not any(repr(value)[:10] in text for value in [*TABLE.x, *TABLE.y])
        sizes.append(len(text))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.residuals(),
        lambda fit: fit.influence(),
        lambda fit: fit.simulate(),
        lambda fit: fit.anova(),
        lambda fit: fit.slope("x"),
        lambda fit: fit.contrast("g", "a", "b"),
        lambda fit: fit.bootstrap(10),
        lambda fit: fit.with_cov("HC0"),
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: fit.pearson_chi2,
        lambda fit: fit.separated_rows,
        lambda fit: gj.compare(fit, fit),
    ],
)
def test_what_needs_rows_is_refused(reload, ask):
    with pytest.raises(gj.InputError, match=r"saved model does not keep\. Fit it again"):
        ask(reload(gj.glm("y ~ x + g", TABLE)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1]", "not a saved model"),
        (lambda text: text.replace('"count": 60', '"count": 61'), "checksum"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"version": 2', '"version": "one"'), "damaged"),
    ],
)
def test_damage(path, damage, message):
    path.write_text(damage(path.read_text()))
    with pytest.raises(gj.InputError, match=message):
        gj.load(path)


def test_white_space_is_not_damage(fit, path):
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4), "utf-8-sig", newline="\r\n")
    assert str(gj.load(path)) == str(fit)


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.pop("statistics"),
        lambda body: body["solution"]["parameters"].update(shape=[1], values=[1.0]),
        lambda body: body["encoder"]["blocks"].pop(),
        lambda body: body["encoder"]["factors"][0].update(imports={"np": "os"}),
        lambda body: body["encoder"]["factors"][0].update(code="x +"),
    ],
)
def test_a_body_that_does_not_hang_together(path, change):
    rewrite(path, change)
    with pytest.raises(gj.InputError, match="damaged"):
        gj.load(path)


@pytest.mark.parametrize(
    "code",
    [
        "__import__('math')",
        "eval('1')",
        "np.load('file')",
        "np.lib",
        "I(np)",
        "_column0.to_csv()",
        "_column0.apply('sum')",
        "_column0.__class__",
        "(lambda: 1)()",
        "[v for v in _column0]",
        "f'{_column0}'",
        "scale(_column0, _state={})",
        "scale(_column0, **{})",
        """scale(_column0 == '"')""",
        "I(_column0 == '`')",
    ],
)
def test_code_in_a_file_is_refused_unrun(path, code):
    rewrite(path, lambda body: body["encoder"]["factors"][0].update(code=code))
    with pytest.raises(gj.InputError, match="not allowed"):
        gj.load(path)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x - x.mean())", r"uses `\.mean`"),
        ("I(x * math.pi)", r"uses `\.pi`"),
        ("I([v * 2 for v in x])", "function of your own"),
        ("I(x * settings['a'][0])", "`settings` holds a value of type Series"),
    ],
)
def test_refused_when_saving_and_the_old_file_stays(path, term, message):
    settings, before = {"a": TABLE.x[:2], "b": math.e}, path.read_bytes()  # noqa: F841
    with pytest.raises(gj.InputError, match=message):
        gj.glm(f"y ~ {term}", TABLE).save(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gj.glm("y ~ x", TABLE).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_permissions_and_errors_name_the_file(fit, path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    fit.save(path)
    assert path.stat().st_mode == mode
    with pytest.raises(FileNotFoundError, match=r"nowhere.model\.json"):
        fit.save(path.parent / "nowhere" / "model.json")
