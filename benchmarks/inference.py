"""Time what follows a logistic fit against statsmodels, and check that the answers agree.

Run `python benchmarks/inference.py [rows]`. statsmodels' time is the lower of `Logit`'s and
`GLM`'s. It fails if glmjax is less than twice as fast.
"""

import sys
import time
from functools import partial

import numpy as np
import statsmodels.api as sm
from statsmodels.stats import sandwich_covariance as sandwich

import glmjax as gj

COLUMNS, TARGET = 20, 2


def timed(call, budget=1.5):
    """The best of up to five calls' seconds, and the answer."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < budget:
        began = time.perf_counter()
        answer = call()
        seconds.append(time.perf_counter() - began)
    return min(seconds), answer


def errors(cov):
    return np.sqrt(np.diag(cov))


def their_clustered(result, *groups):
    if len(groups) == 1:
        cov = sandwich.cov_cluster(result, *groups)
    else:
        cov = sandwich.cov_cluster_2groups(result, *groups)[0]
    return errors(cov)


def their_band(result, new):
    return result.get_prediction(new).summary_frame().to_numpy()[:, :2]


def their_slopes(result):
    effects = result.get_margeff()
    return np.column_stack([effects.margeff, effects.margeff_se])


def their_leverage(result):
    if hasattr(result, "get_hat_matrix_diag"):
        return result.get_hat_matrix_diag()
    return result.get_influence().hat_matrix_diag


def tasks(fit, X, first, second):
    """By name: glmjax's call, and statsmodels' as a function of its result."""
    return {
        "HC0 errors": (
            lambda: fit.with_cov("HC0").se,
            lambda result: errors(sandwich.cov_white_simple(result, use_correction=False)),
        ),
        "one-way clusters": (
            lambda: fit.with_cov("HC1", first).se,
            lambda result: their_clustered(result, first),
        ),
        "two-way clusters": (
            lambda: fit.with_cov("HC1", [first, second]).se,
            lambda result: their_clustered(result, first, second),
        ),
        "prediction intervals": (
            lambda: fit.predict_interval(X)[["estimate", "se"]],
            lambda result: their_band(result, X),
        ),
        f"{COLUMNS - 1} average slopes": (
            lambda: [fit.slope(term).iloc[0, :2] for term in fit.terms[1:]],
            their_slopes,
        ),
        "leverage": (lambda: fit.influence()["leverage"], their_leverage),
    }


def main(rows=1_000_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    X[:, 0] = 1
    y = rng.binomial(1, 1 / (1 + np.exp(-X @ rng.normal(0, 0.2, COLUMNS)))).astype(float)
    fit = gj.glm(X, y, "binomial")
    models = sm.Logit(y, X), sm.GLM(y, X, sm.families.Binomial())
    results = [model.fit(fit.coef.to_numpy(), disp=0) for model in models]

    print(f"{f'{rows:,} x {COLUMNS}':<22}{'glmjax':>11}{'statsmodels':>15}{'speed-up':>10}")
    slow, groups = [], (rng.integers(0, count, rows) for count in (1000, 50))
    for name, (ours, theirs) in tasks(fit, X, *groups).items():
        ours()  # compiles
        own, answer = timed(ours)
        best, wanted = min((timed(partial(theirs, r)) for r in results), key=lambda pair: pair[0])
        np.testing.assert_allclose(answer, wanted, rtol=1e-6)
        print(f"{name:<22}{1000 * own:>8.0f} ms{1000 * best:>12.0f} ms{best / own:>9.1f}x")
        slow += [name] if best < TARGET * own else []
    if slow:
        sys.exit(f"Less than {TARGET} times as fast: {', '.join(slow)}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
