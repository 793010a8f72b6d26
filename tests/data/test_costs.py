"""Memory and imports."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from glmjax.data import from_arrays, from_formula, memory
from glmjax.errors import InputError

ID = np.arange(100_000)


def peak_bytes(function):
    function()  # pay for imports
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_arrays_allocate_nothing_of_the_matrixs_size():
    X, y = np.ones((50_000, 40)), np.ones(50_000)
    assert peak_bytes(lambda: from_arrays(X, y)) < X.nbytes / 20


def test_a_formula_peaks_near_the_size_of_its_design():
    columns = {f"x{j}": np.ones(len(ID)) for j in range(20)} | {"g": ID % 10}
    peak = peak_bytes(lambda: from_formula("x0 ~ . - g + C(g)", columns, context={}))
    assert peak < 1.25 * 8 * len(ID) * 29


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ C(id)", r"100,000 columns, and the limit is 10,000. `C\(id\)`.*cluster="),
        ("~ C(id % 3) + C(id % 900):C(id % 700)", r"`C\(id % 900\):C\(id % 700\)` gives"),
        ("~ C(id % 2000)", r"needs 1.6 GB .* limit is 0.8 GB. `C\(id % 2000\)`"),
    ],
)
def test_a_design_that_is_too_large_is_refused_before_it_is_built(monkeypatch, formula, message):
    def attempt():
        with pytest.raises(InputError, match=message):
            from_formula(formula, {"id": ID}, context={})

    monkeypatch.setattr(memory, "machine_memory", lambda: 10**9)
    assert peak_bytes(attempt) < 20e6


def test_a_containers_limit_counts(monkeypatch, tmp_path):
    if sys.platform == "win32":
        pytest.skip("Windows has no control groups")
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limited").write_text("123456\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", list(tmp_path.iterdir()))
    assert memory.machine_memory.__wrapped__() == 123456


def test_arrays_need_no_formula_library():
    script = (
        "import sys; from glmjax.data import from_arrays; from_arrays([1, 2], [1, 2]);"
        "assert not {'formulaic', 'narwhals', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
