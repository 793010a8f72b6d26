"""Textbook formulas in NumPy, and checks of a fit that share no code with glmjax."""

import numpy as np
from scipy import linalg, optimize, special

# eta -> (mu, 1 - mu, dmu / deta)
LINKS = {
    "identity": lambda e: (e, 1 - e, np.ones_like(e)),
    "log": lambda e: (np.exp(e), -np.expm1(e), np.exp(e)),
    "logit": lambda e: (special.expit(e), special.expit(-e), special.expit(e) * special.expit(-e)),
    "probit": lambda e: (
        special.ndtr(e),
        special.ndtr(-e),
        np.exp(-e * e / 2) / np.sqrt(2 * np.pi),
    ),
    "cloglog": lambda e: (-np.expm1(-np.exp(e)), np.exp(-np.exp(e)), np.exp(e - np.exp(e))),
    "loglog": lambda e: (np.exp(-np.exp(-e)), -np.expm1(-np.exp(-e)), np.exp(-e - np.exp(-e))),
    "cauchit": lambda e: (
        np.arctan2(1, -e) / np.pi,
        np.arctan2(1, e) / np.pi,
        1 / (np.pi * (1 + e * e)),
    ),
    "inverse": lambda e: (1 / e, 1 - 1 / e, -1 / e**2),
    "inverse_squared": lambda e: (e**-0.5, 1 - e**-0.5, -0.5 * e**-1.5),
    "sqrt": lambda e: (e * e, 1 - e * e, 2 * e),
    "softplus": lambda e: (np.logaddexp(0, e), 1 - np.logaddexp(0, e), special.expit(e)),
}
POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
REACHES_ZERO_AT_INFINITY = {"log", "logit", "probit", "cloglog", "loglog", "cauchit", "softplus"}


@np.errstate(all="ignore")
def row_scores(family, link, eta, y, theta=np.inf):
    """Each row's score and expected weight."""
    if link in ("log", "softplus"):
        eta = np.maximum(eta, -300)  # the score is at its limit, and the variance would underflow
    mu, rest, slope = LINKS[link](eta)
    if family == "binomial":
        pulls = np.where(y > 0, y / mu, 0) - np.where(y < 1, (1 - y) / rest, 0)
        return np.nan_to_num(pulls * slope), np.nan_to_num(
            slope / mu * slope / rest, posinf=0, neginf=0
        )
    variance = mu + mu**2 / theta if family == "negative_binomial" else mu ** POWERS[family]
    score = np.where((y == 0) & (mu == 0), -slope, (y - mu) * slope / variance)
    return score, np.nan_to_num(slope**2 / variance, posinf=0)


def recession_signs(family, link, y):
    """The way in which each row's predictor may go to infinity without loss."""
    if family == "gaussian" or link not in REACHES_ZERO_AT_INFINITY:
        return np.zeros(len(y))
    return 1.0 * ((y == 1) & (family == "binomial") & (link not in ("log", "softplus"))) - (y == 0)


def separated_rows(X, signs):
    """By a linear program: the rows that some direction of recession moves."""
    n, p = X.shape
    free = signs != 0
    A = np.hstack([-signs[free, None] * X[free], np.eye(n)[free]])
    fixed = np.hstack([X[~free], np.zeros(((~free).sum(), n))])
    bounds = [(None, None)] * p + [(0, 1 * f) for f in free]
    cost = np.append(np.zeros(p), -np.ones(n))
    best = optimize.linprog(cost, A, np.zeros(len(A)), fixed, np.zeros(len(fixed)), bounds)
    return best.x[p:] > 0.5


def can_move(X, signs, term, sign):
    """Whether some direction of recession moves a coefficient the given way."""
    free, cost = signs != 0, -sign * np.eye(X.shape[1])[term]
    A = -signs[free, None] * X[free]
    return (
        optimize.linprog(cost, A, np.zeros(len(A)), X[~free], np.zeros((~free).sum()), (-1, 1)).fun
        < -1e-7
    )


def optimality_gap(X, scores, inward):
    """The score, less what rows on a limit may absorb, against the size of its terms.

    `inward` is +1 or -1 for a row on a limit, and 0 for the others.
    """
    Q = linalg.orth(X / np.maximum(abs(X).max(axis=0), 1e-300), 1e-12)
    gradient, active = scores @ Q, inward != 0
    gap = np.linalg.norm(gradient)
    if active.any():
        gap = optimize.nnls((inward[active, None] * Q[active]).T, -gradient)[1]
    return gap, np.linalg.norm(scores)
