"""Compiled programs are bounded in a process, and kept on disk only where that is safe."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glmjax as gj
from glmjax.numerics import cache, compiling
from glmjax.numerics.calculus import slope
from tests.cases import assert_close

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads modes and mappings")

X = np.c_[np.ones(8), np.arange(8) % 2]
Y = np.array([1.0, 5, 3, 7, 2, 6, 2, 6])  # the two means are 2 and 6


@pytest.fixture
def folder(tmp_path, monkeypatch):
    if jax.config.jax_compilation_cache_dir:
        pytest.skip("JAX's own cache is on, so nothing is written")
    monkeypatch.setenv("GLMJAX_CACHE", str(tmp_path / "programs"))
    return tmp_path / "programs"


@pytest.fixture
def anew(monkeypatch):
    """Calls a function as a new process would: with no program in memory."""

    def call(f, *arguments):
        monkeypatch.setattr(compiling, "_kept", compiling._Kept())
        return f(*arguments)

    return call


def slope_with(inverse):
    return compiling.program(_apply)(gj.Link(inverse=inverse).traced(np.float64), np.ones(1))[0]


def _apply(link, eta):
    return slope(link.inverse, eta)


_apply.__module__ = "glmjax"  # whose functions may be kept on disk


def test_a_loop_over_custom_links_holds_a_bounded_number_of_mappings(monkeypatch, float64):
    monkeypatch.setenv("GLMJAX_CACHE", "off")
    monkeypatch.setattr(compiling, "MOST_OPERATIONS", 100)
    counts = []
    for a in range(1, 31):
        assert_close(slope_with(lambda eta, a=a: jnp.sin(a * eta)), a * np.cos(a), 1e-12)
        if a in (15, 30):
            gc.collect()
            counts.append(len(Path("/proc/self/maps").read_text().splitlines()))
    assert counts[1] - counts[0] < 15


def test_a_changed_constant_or_derivative_is_another_program(folder, anew, float64):
    def with_rule(factor):
        f = jax.custom_jvp(lambda eta: eta)
        f.defjvps(lambda change, *_: factor * change)
        return f

    for a in (2.0, 2.0 + 1e-12, 2.0):
        assert anew(slope_with, lambda eta, a=a: a * eta) == a
    assert len(list(folder.iterdir())) == 2
    assert [anew(slope_with, with_rule(factor)) for factor in (3.0, 4.0)] == [3, 4]


def test_the_pure_fit_is_stored(folder, anew):
    first = anew(gj.fit, X, Y, "poisson").coef
    [file] = folder.iterdir()
    written = file.stat().st_ino
    assert (anew(gj.fit, X, Y, "poisson").coef == first).all()
    assert [own.stat().st_ino for own in folder.iterdir()] == [written]


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", bytes.swapcase])
def test_a_damaged_file_is_compiled_again(folder, anew, damage, float64):
    anew(slope_with, jnp.square)
    [file] = folder.iterdir()
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert anew(slope_with, jnp.square) == 2
    assert file.read_bytes() != damaged


def test_only_a_private_folder_and_private_files_are_used(folder, monkeypatch):
    cache.write("key", b"code")
    [file] = folder.iterdir()
    assert (cache.read("key"), cache.read("other"), folder.stat().st_mode & 0o77) == (
        b"code",
        None,
        0,
    )
    for path in (file, folder):
        path.chmod((mode := path.stat().st_mode) | 0o020)
        assert cache.read("key") is None
        path.chmod(mode)
    for unusable in ("off", str(file), str(file / "below")):
        monkeypatch.setenv("GLMJAX_CACHE", unusable)
        cache.write("key", b"code")
        assert cache.read("key") is None


def test_the_files_used_last_stay_within_the_bound(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.write(key, bytes(1000))
        os.utime(cache._path(key), (age, age))
    cache.read("a")
    cache.write("c", bytes(1000))
    assert [bool(cache.read(key)) for key in "abc"] == [True, False, True]


FIT = f"""
import numpy as np, glmjax as gj
print(*np.exp(gj.glm(np.array({X.tolist()}), np.array({Y.tolist()}), "poisson").coef))
"""


def test_processes_share_a_cache_until_the_source_changes(folder, tmp_path):
    shutil.copytree(Path(gj.__file__).parent, tmp_path / "glmjax")

    def run(count):
        command = [sys.executable, "-c", FIT]
        started = [
            subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(count)
        ]
        return [np.array(process.communicate()[0].split(), float) for process in started]

    assert_close(run(3), [[2, 3]] * 3, 1e-12)
    files = {file: file.stat().st_ino for file in folder.iterdir()}
    assert_close(run(1), [[2, 3]], 1e-12)
    assert files == {file: file.stat().st_ino for file in folder.iterdir()} != {}
    links = tmp_path / "glmjax" / "links.py"
    links.write_text(
        links.read_text().replace("    jnp.exp,\n", "    lambda eta: jnp.exp(eta) / 2,\n")
    )
    assert_close(run(1), [[4, 3]], 1e-12)


@pytest.mark.parametrize(
    "strict",
    [
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.debug_nans(True),
        jax.transfer_guard("disallow"),
    ],
    ids=["rank", "dtype", "nans", "transfers"],
)
def test_a_callers_strict_settings_change_nothing(strict, anew, monkeypatch):
    monkeypatch.setenv("GLMJAX_CACHE", "off")
    link = gj.Link(inverse=lambda eta: jnp.exp(eta * np.ones(1)))
    on_device = jnp.asarray(X), jnp.asarray(Y)
    with strict:
        fit, pure = anew(gj.glm, X, Y, "poisson", link), gj.fit(*on_device, "poisson")
        ratio = fit.delta(lambda coef: jnp.exp(coef[1] * np.ones(1, int)))
    assert_close([*np.exp(fit.coef), *np.exp(pure.coef), ratio.estimate[0]], [2, 3, 2, 3, 3], 1e-5)


def test_a_stored_program_may_call_lapack(tmp_path):
    script = (
        "import numpy as np, glmjax as gj;"
        "X = np.random.default_rng(0).normal(size=(200, 41));"
        "print(gj.glm_many(X[:, 1:], responses=X[:, :1]).coef.sum(axis=None))"
    )
    command, own = [sys.executable, "-c", script], os.environ | {"GLMJAX_CACHE": str(tmp_path)}
    compiled, loaded = (subprocess.check_output(command, env=own) for _ in range(2))
    assert any(b"lapack_" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert loaded == compiled
