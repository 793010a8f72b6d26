"""Tests of each term of a model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from glmjax.core.status import Status
from glmjax.errors import ConvergenceError, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import significance, smooths, terms
from glmjax.inference.components import unrestricted
from glmjax.inference.significance import Outcome, Procedure
from glmjax.inference.words import listing


class Step(NamedTuple):
    """From a model without a term to one with it, as masks of the design's columns."""

    term: str
    small: np.ndarray
    large: np.ndarray


def anova(procedure: Procedure, type: int) -> dict[str, Outcome]:
    """Each term's test. All statistics are scaled by the full model's dispersion."""
    if type not in (1, 2, 3):
        raise InputError(f"type is {type!r}. Give 1 (in order), 2 (by marginality) or 3 (last).")
    test = (_by_constraints if procedure.constrains else _by_refitting)(procedure)
    covariance = procedure.covariance
    found = {step.term: test(step) for step in steps(covariance.estimate, type)}
    for own in covariance.estimate.encoder.smooths:  # each after all the other terms
        _, df, statistic, p = smooths.test(covariance, own)
        statistic *= df if covariance.df < np.inf and not procedure.as_f else 1
        found[own.name] = Outcome(df, statistic, p, covariance.df)
    return found


def last(procedure: Procedure, columns: np.ndarray) -> Outcome:
    """The test of the columns under a mask, after all the others."""
    test = (_by_constraints if procedure.constrains else _by_refitting)(procedure)
    return test(Step("the term", ~columns, np.ones_like(columns)))


def steps(estimate: Estimate, type: int) -> Iterator[Step]:
    groups, inside = terms.groups_of(estimate), terms.containing(estimate.data.encoder)
    for position, (term, columns) in enumerate(groups.items()):
        absent = {1: list(groups)[position + 1 :], 2: list(inside[term]), 3: []}[type]
        large = np.ones_like(columns)
        for other in absent:
            large &= ~groups[other]
        yield Step(term, large & ~columns, large)


def _by_refitting(procedure: Procedure) -> Callable[[Step], Outcome]:
    full = unrestricted(procedure.covariance.estimate)
    recent = {np.ones(full.width, bool).tobytes(): full}

    def fit(columns: np.ndarray, term: str) -> Estimate:
        if (key := columns.tobytes()) not in recent:
            if len(recent) > 3:  # each holds a design, so only the full fit and a few others stay
                del recent[list(recent)[1]]
            recent[key] = full.restricted(columns)
        if recent[key].status >= Status.NOT_CONVERGED:
            raise ConvergenceError(
                f'A smaller model in the test of `{term}` has no fit. Use test="wald", which needs '
                "none, or add an intercept."
            )
        return recent[key]

    def test(step: Step) -> Outcome:
        small = fit(step.small, step.term)
        if procedure.statistic == "lr":
            large = fit(step.large, step.term)
            chi2 = significance.likelihood_ratio(small, large, full.dispersion)
            return procedure.judge(chi2, large.rank - small.rank)
        rank = fit(step.large, step.term).rank if full.aliased.any() else int(step.large.sum())
        chi2 = significance.score(small, full, step.large)
        return procedure.judge(chi2, rank - small.rank)

    return test


def _by_constraints(procedure: Procedure) -> Callable[[Step], Outcome]:
    """A term's statistic is what it adds to that of the terms which both models leave out."""
    covariance, estimate = procedure.covariance, procedure.covariance.estimate
    sizes = estimate.column_sizes if estimate.aliased.any() else None

    def without(dropped: np.ndarray) -> tuple[float, np.ndarray]:
        rows = estimate.to_coef[dropped]
        if sizes is not None:  # test only the combinations that aliasing leaves determined
            rows = terms.complement(terms.aliases(estimate, sizes)[dropped]) * sizes[dropped] @ rows
        gaps = rows @ estimate.solution.params[: estimate.width]
        return procedure.chi2(rows, gaps), rows

    def test(step: Step) -> Outcome:
        if (lost := estimate.diverging & ~step.small).any():
            names = listing(np.array(estimate.data.encoder.terms)[lost].tolist())
            raise InputError(
                f"Separation leaves {names} without a finite estimate, so `{step.term}` has no "
                'Wald test. Use test="lr" with cov="model", or `hypothesis` for the other terms.'
            )
        (chi2, both), (less, others) = without(~step.small), without(~step.large)
        df = len(both) - len(others)
        if covariance.has_own_df and len(others):  # the combinations that the difference tests
            both, others = (np.linalg.qr(rows.T).Q.T for rows in (both, others))
            both = np.linalg.svd(others @ covariance.on_basis @ both.T).Vh[len(others) :] @ both
        return procedure.judge(chi2 - less, df, both)

    return test
