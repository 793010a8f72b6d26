"""Random effects in batches, under JAX's transforms, in plots and in the command; and bad input."""

import io
import json

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import glmjax as gj
from glmjax import plots
from glmjax.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.FitWarning")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + 1 | g", {}, "brackets of its own"),
        ("y ~ x + (1 | gg)", {}, "Did you mean `g`"),
        ("y ~ x + (1 ||| g)", {}, "needs terms"),
        ("y ~ (1 | g + h)", {}, "crossed groupings"),
        ("y ~ (1 | one)", {}, "one level"),
        ("y ~ (1 | x)", {}, "a level for every row"),
        ("y ~ (1 | g) + (x | g)", {}, "two random terms"),
        ("y ~ (1 | g) + (1 | a:g)", {}, "group the rows alike"),
        ("y ~ x", {"reml": False}, "is for random effects"),
        ("y ~ (1 | g)", {"quadrature": 5}, "is exact"),
        ("count ~ (1 | g)", {"family": "poisson", "reml": True}, "restricted likelihood"),
        ("count ~ (x | g)", {"family": "poisson", "quadrature": 5}, "one effect"),
        ("count ~ (1 | g)", {"family": "quasipoisson"}, "no likelihood"),
    ],
)
def test_bad_input(table, formula, options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.glm(formula, table.assign(one=1), **options)


def test_effects_that_pass_the_pole_of_the_inverse_link_leave_no_mean(table):
    fit = gj.glm("I(count + 0.5) ~ x + (1 | g)", table, "gamma")
    with pytest.warns(gj.FitWarning, match="The log link"):
        assert fit.predict(table[:2].assign(g=[0, 99])).isna().tolist() == [False, True]
    for ask in (lambda: fit.slope("x"), lambda: fit.simulate(50)):
        with pytest.raises(gj.InputError, match="log link"):
            ask()


def test_a_batch_equals_its_single_fits(table):
    rng = np.random.default_rng(1)
    Y = rng.poisson(rng.gamma(2, 2, (24, 50))[table.g]).astype(float)
    Y[:15, 1], Y[3, 2], Y[10:, 3] = np.nan, -1, np.nan
    fits = gj.glm_many("~ x + (1 | g)", table, "poisson", responses=Y, quadrature=1)
    assert np.flatnonzero(fits.status == gj.Status.INVALID).tolist() == [2, 3]
    for k in (0, 1):
        one = gj.glm("y ~ x + (1 | g)", table.assign(y=Y[:, k]), "poisson", quadrature=1)
        assert_allclose([fits.coef.loc[k], fits.se.loc[k]], [one.coef, one.se], 1e-4, 1e-6)
        assert_allclose(fits.variance_components.loc[k], one.random["g"].sd, 1e-4)


def test_a_part_with_one_level_is_invalid(table):
    fits = gj.glm_by("y ~ x + (1 | g)", table.assign(part=table.g > 0), by="part")
    assert fits.status.tolist() == [gj.Status.INVALID, gj.Status.CONVERGED]
    with pytest.raises(gj.InputError, match="one level"):
        fits[False]


def test_the_pure_fit_under_jit_vmap_and_grad_in_float32(table):
    X, groups = np.float32(np.c_[np.ones(240), table.x]), gj.Random(table.g.to_numpy(), 24)
    bend = np.float32(np.sin(table.g) + table.x**2)

    def summary(shift):
        fit = gj.fit(X, np.float32(table.y) + shift * bend, "gaussian", random=groups)
        return fit.coef[1] + fit.random.cov[0, 0]

    def exact(shift):
        fit = gj.glm("y ~ x + (1 | g)", table.assign(y=table.y + shift * np.float64(bend)))
        return fit.coef["x"] + fit.random["g"].sd.item() ** 2

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(summary)))(np.float32([0, 1]))
    assert values.dtype == np.float32
    assert_allclose(values, [exact(0), exact(1)], 1e-3)
    assert_allclose(slopes, [(exact(k + 0.01) - exact(k - 0.01)) / 0.02 for k in (0, 1)], 1e-2)


def test_plots(table):
    plt.switch_backend("Agg")
    fit = gj.glm("count ~ f + (x | g)", table, "poisson")
    modes, ax = fit.random["g"].modes["x"].sort_values(), plots.caterpillar(fit, term="x")
    assert_allclose(ax.lines[-1].get_xdata(), modes)
    assert [label.get_text() for label in ax.get_yticklabels()] == [*map(str, modes.index)]
    x, y = plots.curve(fit, "x", at={"f": "a"}).lines[0].get_data()
    assert_allclose(y, fit.predict(pd.DataFrame({"x": x, "f": "a"}), random="average"))
    with pytest.raises(gj.InputError, match="random term"):
        plots.caterpillar(gj.glm("y ~ x", table))
    plt.close("all")


def test_the_command(table, tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    rows = table.assign(g=[f"1.{k:02}" if k else "007" for k in table.g])
    rows.to_csv("rows.csv", index=False)
    rows[100:103].to_csv("known.csv", index=False)  # whose label, alone, looks like a number
    rows[100:103][["x"]].to_csv("any.csv", index=False)
    fit = gj.glm(formula := "y ~ x + (1 | g)", rows, reml=False)
    found = json.loads(run("fit", "rows.csv", formula, "--ml", "--format=json", "--save=m.json"))
    sd = pytest.approx(fit.random["g"].sd.item())
    assert [*found["variance_components"][0].values()] == ["g", "sd(Intercept)", sd, 24]
    for file, random in ("known.csv", "conditional"), ("any.csv", "zero"):
        made = pd.read_csv(io.StringIO(run("predict", "m.json", file, "--random", random)))
        assert_allclose(made["prediction"], fit.predict(random=random)[100:103])
