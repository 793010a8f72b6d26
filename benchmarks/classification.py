"""Time the AUC with DeLong's interval against scikit-learn's AUC alone.

Run `python benchmarks/classification.py [rows]`. It fails if glmjax is the slower.
"""

import sys
import timeit

import numpy as np
from sklearn.metrics import roc_auc_score

import glmjax as gj


def seconds(function):
    return min(timeit.repeat(function, number=1, repeat=5))


def compare(name, y, score):
    """Print one line, and return how many times faster glmjax is."""
    np.testing.assert_allclose(gj.roc(y, score).auc, roc_auc_score(y, score), rtol=1e-10)
    ours = seconds(lambda: gj.roc(y, score).conf_int())
    theirs = seconds(lambda: roc_auc_score(y, score))
    print(f"{name:<18}{1000 * ours:>8.0f} ms{1000 * theirs:>12.0f} ms{theirs / ours:>9.1f}x")
    return theirs / ours


def main(rows=1_000_000):
    rng = np.random.default_rng(0)
    y = rng.binomial(1, 0.3, rows)
    score = rng.normal(y)
    print(f"{f'{rows:,} rows':<18}{'glmjax':>11}{'scikit-learn':>15}{'speed-up':>10}")
    speed_ups = [compare("distinct scores", y, score), compare("tied scores", y, score.round(1))]
    if min(speed_ups) < 1:
        sys.exit("glmjax was the slower.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
