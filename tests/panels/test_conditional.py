"""Conditional logistic regression against the fits that it is known to equal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats.contingency import odds_ratio

import glmjax as gj
from tests.cases import quietly, read


def pairs(separated=False):
    """Matched pairs, and the differences whose logistic regression is the same fit."""
    rng, n = np.random.default_rng(1), 30
    gaps = pd.DataFrame(
        {"x": rng.normal(0.5, 1, n), "d": rng.integers(separated - 1, 2, n), "y": 1}
    )
    controls = pd.DataFrame({"x": rng.normal(size=n), "d": 0, "y": 0})
    return pd.concat([controls + gaps, controls]).reset_index(names="pair"), gaps


@pytest.mark.parametrize(("separated", "method"), [(False, "ml"), (True, "ml"), (True, "firth")])
def test_pairs_are_a_regression_on_their_differences(separated, method):
    rows, gaps = pairs(separated)
    fit = quietly(gj.glm, "y ~ x + d", rows, "binomial", strata="pair", method=method)
    plain = quietly(gj.glm, "y ~ 0 + x + d", gaps, "binomial", method=method)
    assert fit.infinite == plain.infinite
    assert_allclose(fit.anova(), plain.anova(), 1e-6)
    assert_allclose([fit.aic, fit.null_deviance], [plain.aic, plain.null_deviance])
    tables = (own.tidy().iloc[:, :6] for own in (fit, plain))
    assert_allclose(*tables, 1e-6)


def test_robust_errors_and_the_bootstrap_take_whole_sets():
    rows, gaps = pairs()
    fit = gj.glm("y ~ x + d", rows, "binomial", strata="pair")
    plain = gj.glm("y ~ 0 + x + d", gaps, "binomial")
    assert_allclose(fit.with_cov("HC0").se, plain.with_cov("HC0", gaps.index).se)
    assert_allclose(fit.bootstrap(20).replicates, plain.bootstrap(20).replicates, 1e-6)


@pytest.mark.parametrize("table", [[[7, 3], [4, 9]], [[700, 200], [60, 40]]])
def test_counts_in_one_set_give_fishers_conditional_estimate(table):
    rows = {"x": [1, 0], "y": np.array(table)[:, 0], "n": np.sum(table, axis=1), "set": [0, 0]}
    fit = gj.glm("y ~ x", rows, "binomial", trials="n", strata="set")
    assert_allclose(np.exp(fit.coef), odds_ratio(table).statistic, 1e-7)
    cells = {"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": np.ravel(table), "set": [0] * 4}
    assert_allclose(gj.glm("y ~ x", cells, "binomial", freq_weights="n", strata="set").se, fit.se)


def test_firths_penalty_is_that_of_the_exact_likelihood():
    rows = read("infert")
    fit = gj.glm("case ~ induced", rows, "binomial", strata="education", method="firth")
    likelihood, step = fit._estimate.shared.likelihood, 1e-4

    def penalised(params):
        sums = likelihood.evaluate(params)[0]
        return sums.objective + np.log(sums.information[0, 0]) / 2

    at = fit._estimate.solution.params
    assert abs(penalised(at + step) - penalised(at - step)) / step < 1e-6


def test_only_differences_on_the_link_scale_exist():
    fit = gj.glm("case ~ C(spontaneous) + induced", read("infert"), "binomial", strata="stratum")
    contrast = fit.contrast("spontaneous", 0, 2, "link").iloc[0]
    assert_allclose(contrast[["estimate", "se"]], [fit.coef.iloc[1], fit.se.iloc[1]])
    assert np.isnan(contrast["mean_value"])
    with pytest.warns(gj.FitWarning, match="the sets' own effects"):
        assert fit.means("spontaneous", scale="link").tidy()["estimate"].isna().all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(), "each set's baseline"),
        (lambda fit: fit.predict_interval(read("infert")), "each set's baseline"),
        (lambda fit: fit.residuals(), "each set's baseline"),
        (lambda fit: fit.slope("induced"), "each set's baseline"),
        (lambda fit: fit.means("induced", average="grid"), "each set's baseline"),
        (lambda fit: fit.simulate(), "each set's baseline"),
        (lambda fit: fit.with_cov("HC3"), "no residual for a row"),
        (lambda fit: fit.with_cov(cluster="induced"), "or on larger ones"),
        (lambda fit: gj.compare([fit, fit.update(strata=None)]), "on the same sets"),
        (lambda fit: fit.update(link="probit"), "use `absorb`"),
        (lambda fit: fit.update(weights=np.arange(1, 249)), "vary within a set"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(gj.InputError, match=message):
        ask(gj.glm("case ~ induced", read("infert"), "binomial", strata="stratum"))
