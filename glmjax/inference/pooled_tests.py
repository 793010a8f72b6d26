"""Wald's tests of terms and of constraints, over the fits to several imputations."""

import numpy as np

from glmjax.errors import InputError
from glmjax.inference import rubin, significance, smooths, terms
from glmjax.inference.anova import Step, steps
from glmjax.inference.expansions import Evidence, Expansion
from glmjax.inference.significance import Outcome, Procedure


def hypothesis(
    evidence: Evidence, L: np.ndarray, rhs: np.ndarray
) -> tuple[Outcome, rubin.Estimates]:
    """The test of `L @ coef = rhs`, and the estimates of `L @ coef`."""
    shown = evidence.covariances[0].estimate.encoder.parametric
    L = L @ np.eye(len(shown))[shown]
    found = evidence.on(_expanded(evidence, L))
    both = np.linalg.solve(_whitener(evidence, L), np.c_[L, rhs])
    return _test(evidence, both[:, :-1], both[:, -1]), found


def anova(evidence: Evidence, type: int) -> dict[str, Outcome]:
    """A term's constraints are those that add to the ones on the terms that both models lack."""
    estimate = evidence.covariances[0].estimate
    if type not in (1, 2, 3):
        raise InputError(f"type is {type!r}. Give 1 (in order), 2 (by marginality) or 3 (last).")

    def without(dropped: np.ndarray) -> np.ndarray:
        L = np.eye(estimate.width)[dropped]
        if estimate.aliased.any():  # test only the combinations that aliasing leaves determined
            sizes = estimate.column_sizes
            L = terms.complement(terms.aliases(estimate, sizes)[dropped]) * sizes[dropped] @ L
        return np.linalg.solve(_whitener(evidence, L), L) if len(L) else L

    def test(step: Step) -> Outcome:
        both, others = without(~step.small), without(~step.large)
        if len(both) == len(others):
            return Outcome(0, np.nan, np.nan, np.nan)
        if len(others):
            within = evidence.within(_expanded(evidence, np.r_[others, both])).mean(axis=0)
            both = np.linalg.svd(within[: len(others), len(others) :]).Vh[len(others) :] @ both
        return _test(evidence, both, np.zeros(len(both)))

    return {step.term: test(step) for step in steps(estimate, type)} | of_smooths(evidence)


def of_smooths(evidence: Evidence) -> dict[str, Outcome]:
    """Each fit has its own basis and smoothness, so their tests are pooled, and no coefficients."""
    tests: dict[str, list[tuple[float, float]]] = {}
    for covariance in evidence.covariances:
        for own in covariance.estimate.encoder.smooths:
            test = smooths.test(covariance, own)
            tests.setdefault(own.name, []).append((test.df, test.p_value))
    both = {name: np.transpose(own) for name, own in tests.items()}
    return {name: rubin.combine(p, df.mean()) for name, (df, p) in both.items()}


def _expanded(evidence: Evidence, L: np.ndarray) -> list[Expansion]:
    estimates = [covariance.estimate for covariance in evidence.covariances]
    found = [Expansion.of(own, L @ own.finite_coef, L) for own in estimates]
    for k, own in enumerate(found, 1):
        if own.obstacle:
            raise InputError(f"Fit {k} does not determine what is to be tested, {own.obstacle}")
    return found


def _whitener(evidence: Evidence, L: np.ndarray) -> np.ndarray:
    """What to divide constraints by, since those on a design's own coefficients may be nearly
    parallel. The first fit's own test refuses those that none could take."""
    first, rows = evidence.covariances[0], _expanded(evidence, L)[0].on_basis
    significance.wald(first, rows, np.zeros(len(L)))
    kept = first.estimate.kept
    root = np.linalg.cholesky(first.bread[np.ix_(kept, kept)])
    return np.linalg.qr((rows[:, kept] @ root).T, "r").T


def _test(evidence: Evidence, L: np.ndarray, rhs: np.ndarray) -> Outcome:
    """A fit's own F test gives the degrees of freedom, and any factor for few clusters."""
    expansions, k = _expanded(evidence, L), len(L)
    pairs = zip(evidence.covariances, expansions, strict=True)
    units = [Procedure(own, "wald", True).judge(k, k, rows.on_basis) for own, rows in pairs]
    _, factor, _, df = np.mean(units, axis=0)
    values = np.array([own.values - rhs for own in expansions])
    complete = evidence.most_df if np.isinf(df) else df
    return rubin.test(values, evidence.within(expansions), complete, factor)
