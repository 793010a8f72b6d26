"""The examples, and every Python block of the manual, run as a reader would run them."""

import re
import runpy
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]
PRINTS = {
    "risk_ratios": "Risk ratio",
    "custom_link": "Aranda-Ordaz shape: 1.4",
    "tune_penalty": "Best lambda",
    "genes": "same verdict on 99.",
    "clinician": "risk ratio",
    "biologist": "AUC",
    "toenails": "In the population",
    "ozone": "s(Wind)",
    "cholesterol": "Pooled over 20 imputations",
}

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")


@pytest.fixture(autouse=True)
def reader(monkeypatch):
    monkeypatch.chdir(ROOT)
    plt.switch_backend("Agg")
    yield
    plt.close("all")
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    assert "gj" in namespace


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert PRINTS[path.stem] in capsys.readouterr().out


def test_the_page_of_limits_lists_the_refusals():
    script = runpy.run_path(str(ROOT / "docs/_site/refusals.py"))
    assert script["PAGE"].read_text("utf-8") == script["current_page"](), "Run `make docs`."
