"""Tests of each term of a model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from glmjax.core.status import Status
from glmjax.errors import ConvergenceError, InputError
from glmjax.host.estimate import Estimate
from glmjax.inference import significance, terms
from glmjax.inference.covariance import Covariance
from glmjax.inference.significance import Outcome, Procedure
from glmjax.inference.words import listing


class _Step(NamedTuple):
    """From a model without a term to one with it, as masks of the design's columns."""

    term: str
    small: np.ndarray
    large: np.ndarray


def anova(covariance: Covariance, type: int, procedure: Procedure) -> dict[str, Outcome]:
    """Each term's test. All statistics are scaled by the full model's dispersion."""
    if type not in (1, 2, 3):
        raise InputError(f"type is {type!r}. Give 1 (in order), 2 (by marginality) or 3 (last).")
    steps = _steps(covariance.estimate, type)
    if procedure.statistic == "wald":
        test = _by_wald(covariance)
    else:
        test = _by_refitting(covariance.estimate, procedure.statistic)
    return {step.term: procedure.judge(*test(step)) for step in steps}


def _steps(estimate: Estimate, type: int) -> Iterator[_Step]:
    groups, inside = terms.groups_of(estimate), terms.containing(estimate.data.encoder)
    for position, (term, columns) in enumerate(groups.items()):
        absent = {1: list(groups)[position + 1 :], 2: list(inside[term]), 3: []}[type]
        large = np.ones_like(columns)
        for other in absent:
            large &= ~groups[other]
        yield _Step(term, large & ~columns, large)


def _by_refitting(full: Estimate, statistic: str) -> Callable[[_Step], tuple[float, int]]:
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

    def test(step: _Step) -> tuple[float, int]:
        small = fit(step.small, step.term)
        if statistic == "lr":
            large = fit(step.large, step.term)
            chi2 = significance.likelihood_ratio(small, large, full.dispersion)
            return chi2, large.rank - small.rank
        rank = fit(step.large, step.term).rank if full.aliased.any() else int(step.large.sum())
        chi2 = significance.score(small, full.design(raw=True), step.large, full.dispersion)
        return chi2, rank - small.rank

    return test


def _by_wald(covariance: Covariance) -> Callable[[_Step], tuple[float, int]]:
    """A term's statistic is what it adds to that of the terms which both models leave out."""
    estimate = covariance.estimate
    sizes = estimate.column_sizes if estimate.aliased.any() else None

    def without(dropped: np.ndarray) -> tuple[float, int]:
        rows = estimate.to_coef[dropped]
        if sizes is not None:  # test only the combinations that aliasing leaves determined
            rows = terms.complement(terms.aliases(estimate, sizes)[dropped]) * sizes[dropped] @ rows
        gaps = rows @ estimate.solution.params[: estimate.width]
        return significance.wald(covariance, rows, gaps), len(rows)

    def test(step: _Step) -> tuple[float, int]:
        if (lost := estimate.diverging & ~step.small).any():
            names = listing(np.array(estimate.data.encoder.terms)[lost].tolist())
            raise InputError(
                f"Separation leaves {names} without a finite estimate, so `{step.term}` has no "
                'Wald test. Use test="lr" with cov="model", or `hypothesis` for the other terms.'
            )
        (both, df_both), (others, df_others) = without(~step.small), without(~step.large)
        return both - others, df_both - df_others

    return test
