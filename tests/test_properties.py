"""Random small problems, many of them hard, each checked by an independent route.

Set GLMJAX_DRAWS for a longer run.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest

import glmjax as gj
from tests import oracle
from tests.cases import assert_close, quietly

MODELS = [
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "loglog", "log", "identity")),
    *(("poisson", link) for link in ("log", "identity", "sqrt", "softplus")),
    *(("gamma", link) for link in ("inverse", "log")),
    ("gaussian", "identity"),
    ("inverse_gaussian", "inverse_squared"),
    ("tweedie", "log"),
    ("negative_binomial", "log"),
]
DRAWS = int(os.environ.get("GLMJAX_DRAWS", 400)) // len(MODELS)


def draw(family, seed):
    """A design on a tame scale, the map to a wild one, and a response that may be degenerate."""
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([6, 12, 25, 60, 150])), int(rng.integers(1, 6))
    kinds = (
        lambda: rng.normal(size=n),
        lambda: rng.standard_t(2, n),
        lambda: 1.0 * (rng.random(n) < rng.choice([0.08, 0.5])),
        lambda: 1.0 * rng.integers(0, 4, n),
    )
    X = np.column_stack([np.ones(n), *(kinds[k]() for k in rng.integers(0, 4, p))])
    X = np.round(X * 1024) / 1024  # so that the shifts below are exact
    eta = X @ rng.normal(0, rng.choice([0.2, 1, 3]), p + 1)
    if p > 1 and rng.random() < 0.15:
        X[:, -1] = X[:, 1] + 2 * X[:, 0]
    mu, trials = np.exp(np.clip(eta, -4, 6)), None
    if family == "binomial":
        trials = 1.0 * rng.integers(1, rng.choice([2, 2, 6, 200]), n)
        y = rng.binomial(trials.astype(int), mu / (1 + mu))
    elif family in ("poisson", "negative_binomial", "tweedie"):
        y = rng.poisson(mu * rng.gamma(shape := rng.choice([0.5, 5, 1e6]), 1 / shape, n))
    else:
        y = rng.gamma(3, mu / 3) if family != "gaussian" else eta + rng.normal(size=n)
    if family in ("gaussian", "gamma", "inverse_gaussian", "tweedie"):
        y = y * 10.0 ** rng.choice([0, 0, -6, 6])
    weights = (
        rng.choice([0, 0.5, 1, 7], n, p=[0.1, 0.3, 0.4, 0.2]) if rng.random() < 0.4 else np.ones(n)
    )
    weights[0] = 1
    weights *= 10.0 ** rng.choice([0, 0, -9, 6])
    scales = 2.0 ** rng.choice([0, 0, 0, -40, 30], p + 1)
    shifts = np.append(0, rng.choice([0, 0, 0, 2000, 2**24], p))
    return SimpleNamespace(
        X=X, y=1.0 * y, trials=trials, weights=weights, scales=scales, shifts=shifts, rng=rng
    )


def fit(family, link, X, d, rows=slice(None), **options):
    chosen = gj.families.tweedie(1.5) if family == "tweedie" else family
    trials = None if d.trials is None else d.trials[rows]
    return quietly(
        gj.glm, X[rows], d.y[rows], chosen, link, weights=d.weights[rows], trials=trials, **options
    )


def check_optimal(family, link, d, result):
    used = d.weights > 0
    X, trials = d.X[used], 1 if d.trials is None else d.trials[used]
    y, w, labels = d.y[used] / trials, d.weights[used] * trials, np.flatnonzero(used)
    assert result.rank == np.linalg.matrix_rank(X)

    X = X[:, [term not in result.aliased for term in result.terms]]
    terms = [term for term in result.terms if term not in result.aliased]
    signs = oracle.recession_signs(family, link, y)
    separated = oracle.separated_rows(X, signs)
    assert result.separated_rows == labels[separated].tolist()
    for j, term in enumerate(terms if separated.any() else []):
        up, down = (oracle.can_move(X, signs, j, sign) for sign in (1, -1))
        assert result.infinite.get(term, 0) == 1 * up - down
        assert (term in result.undetermined) == (up and down)

    rest, eta = ~separated, result.predict(scale="link").to_numpy()
    if rest.any():
        scores, curvature = oracle.row_scores(family, link, eta[rest], y[rest], result.theta)
        inward = np.isin(labels, result.boundary_rows) * np.where(y == 0, 1, -1)
        gap, size = oracle.optimality_gap(X[rest], w[rest] * scores, inward[rest])
        # An exact fit has no residuals to measure against, so allow for nine digits of predictor.
        largest = abs(eta[rest]).max() + (link in oracle.REACHES_ZERO_AT_INFINITY)
        assert gap <= 1e-7 * size + 1e-9 * largest * np.linalg.norm(w[rest] * curvature)
        assert not np.isnan(result.predict()).any()


def assert_same(got, want, scales=1.0, terms=slice(None)):
    assert got.status == want.status
    assert_close(got.deviance, want.deviance, 1e-6, floor=1e-9 * abs(want.null_deviance) + 1e-12)
    if want.status != gj.Status.BOUNDARY:  # on a boundary the maximum need not be unique
        floor = np.fmax(want.se, 1e-3 * abs(want.coef[np.isfinite(want.coef)]).max())
        assert_close(
            (got.coef * scales)[terms], want.coef[terms], 1e-6, floor=np.fmax(floor, 1e-9)[terms]
        )


def check_draw(family, link, seed):
    d = draw(family, seed)
    result = fit(family, link, d.X, d)
    check_optimal(family, link, d, result)
    assert_same(fit(family, link, d.X, d, d.rng.permutation(len(d.y))), result)
    assert_same(fit(family, link, (d.X + d.shifts) * d.scales, d), result, d.scales, slice(1, None))
    counts = d.rng.integers(1, 4, len(d.y))
    repeated = fit(family, link, d.X, d, np.repeat(np.arange(len(d.y)), counts))
    weighted = fit(family, link, d.X, d, freq_weights=counts)
    assert_same(weighted, repeated)
    assert (weighted.nobs, weighted.df_resid) == (repeated.nobs, repeated.df_resid)
    if repeated.deviance > 1e-9 * repeated.null_deviance:
        assert_close(weighted.se, repeated.se, 1e-6)
        assert_close(weighted.loglik, repeated.loglik, 1e-8)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_outcome_checks_out(family, link):
    for seed in range(DRAWS):
        check_draw(family, link, [seed, MODELS.index((family, link))])


@pytest.mark.parametrize(
    ("family", "link", "seed"),
    [
        pytest.param("binomial", "identity", 1164, id="a mean that rounds to just below one"),
        pytest.param("binomial", "log", 1294, id="a singular observed information"),
        pytest.param("poisson", "softplus", 1036, id="a pull with no curvature"),
        pytest.param("poisson", "softplus", 1046, id="a mean that underflows"),
        pytest.param("negative_binomial", "log", 1524, id="a variance exactly equal to the mean"),
    ],
)
def test_rare_draws(family, link, seed):
    check_draw(family, link, [seed, MODELS.index((family, link))])
