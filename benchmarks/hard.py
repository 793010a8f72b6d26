"""What hard data and large data cost, beside an ordinary fit."""

import resource
import warnings

import numpy as np

from benchmarks import peers
from benchmarks.harness import bernoulli, design, time_call


def hard_cases(seed):
    """Separated and boundary fits at 1,000,000 x 20 (aim: at most ten times an ordinary fit)."""
    rng = np.random.default_rng(seed)
    X = design(rng, 1e6, 20)
    X[:, -1] = rng.random(len(X)) < 0.01
    eta = X[:, 1:] @ rng.normal(0, 0.25, 19)
    y = bernoulli(rng, eta)
    cases = {
        "ordinary": (y, "logit"),
        "one level separated": (np.maximum(y, X[:, -1]), "logit"),
        "completely separated": (1.0 * (eta > 0), "logit"),
        "ordinary log link": (1.0 * (rng.random(len(y)) < np.exp(0.15 * eta - 1.5)), "log"),
        "boundary": (y, "log"),
    }
    warnings.simplefilter("ignore")
    seconds = {
        name: time_call(peers.glmjax(X, response, "binomial", link=link), 1)[1]
        for name, (response, link) in cases.items()
    }
    return [f"{name:22}{s:7.3f} s {s / seconds['ordinary']:6.1f}x" for name, s in seconds.items()]


def memory(seed):
    """Peak memory beyond the input, for 10,000,000 x 20 (aim: a quarter of it, plus 300 MB)."""
    import glmjax as gj

    rng = np.random.default_rng(seed)
    X, y = design(rng, 1e7, 20), np.empty(10**7)
    for rows in np.split(np.arange(len(y)), 100):
        y[rows] = bernoulli(rng, X[rows, 1])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    str(gj.glm(X, y, "binomial"))
    extra = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
    return [f"{extra:.0f} MB beyond {X.nbytes / 1e6:.0f} MB of input"]
