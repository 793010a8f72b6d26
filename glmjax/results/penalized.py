"""A fit that has no standard errors: what it lacks, and its summary."""

from typing import TYPE_CHECKING

import numpy as np

from glmjax.core.penalty import Penalty
from glmjax.inference.covariance import Covariance
from glmjax.refusals import Refusal, Refused
from glmjax.results.labels import relabel
from glmjax.results.meanings import unreadable
from glmjax.results.measures import explain_parts, measure_of, measures_of
from glmjax.results.report import describe_rows, title_of
from glmjax.results.summary import Summary, number

if TYPE_CHECKING:
    from glmjax.results.result import Result

_NOTES = {
    Refusal.PENALIZED_ERRORS: (
        "Shrinkage and bounds bias the estimates, so standard errors and p-values would be invalid."
    ),
    Refusal.NO_INFORMATION: (
        'There are no standard errors, which need the information matrix. solver="newton" forms it.'
    ),
}
_MOST_ROWS = 60


class Absent(Refused, AttributeError):
    """For a member that a fit lacks, so that `hasattr` is false."""


class NoCovariance(Covariance):
    @property
    def refusal(self) -> Refusal:
        assert self.estimate.penalty
        penalty, bounds, _ = self.estimate.penalty
        plain = not penalty.strength and bounds is None
        return Refusal.NO_INFORMATION if plain else Refusal.PENALIZED_ERRORS

    @property
    def se(self) -> np.ndarray:
        return np.full(self.estimate.width, np.nan)

    @property
    def matrix(self) -> np.ndarray:
        return np.broadcast_to(np.nan, (self.estimate.width,) * 2)

    @property
    def theta_se(self) -> float | None:
        return np.nan if len(self.estimate.nuisance) else None


def describe(penalty: Penalty) -> str:
    if penalty.matrix is not None:
        return "a quadratic penalty"
    names = {None: "the lasso", 1: "the lasso", 0: "ridge"}
    return names.get(penalty.l1_ratio) or f"the elastic net ({penalty.l1_ratio:g})"


def summarize(fit: "Result") -> Summary:
    """Of over 60 terms, it leaves out the zeros."""
    estimate, coef, title = fit._estimate, fit.coef, title_of(fit._estimate.model)
    assert estimate.penalty
    penalty, bounds, _ = estimate.penalty
    if fit.strength:
        title += f", {describe(penalty)} at lambda {number(fit.strength)}"
    shown = coef if len(coef) <= _MOST_ROWS else coef[coef != 0][:_MOST_ROWS]
    columns = {"Estimate": [number(value) for value in shown]}
    if all(own.is_ratio for own in measures_of(estimate)):
        measure = measure_of(estimate)
        logs = shown.clip(upper=700).mask(shown.index.isin(unreadable(estimate)))
        name = measure.effect.capitalize() if measure.is_ratio else "exp(Estimate)"
        columns[name] = [number(np.exp(value), 3) for value in logs]
    counts = f"{np.count_nonzero(coef):,} of {len(coef):,} coefficients are not zero"
    counts += "." if len(shown) == len(coef) else f"; the first {len(shown)} of those are shown."
    notes = [f"Deviance {number(fit.deviance, 5)} (null {number(fit.null_deviance, 5)}). {counts}"]
    if estimate.family.joint:
        notes.append(explain_parts(estimate))
    if bound := fit._terms_where(np.any((bounds or [np.nan]) == estimate.coef[None], 0)):
        notes.append(f"On a bound: {', '.join(bound[:12])}.")
    heading = [*filter(None, [estimate.encoder.formula]), describe_rows(estimate.census)]
    notes.append(_NOTES[NoCovariance(estimate).refusal])
    return Summary(title, heading, relabel(shown.index, estimate.encoder), columns, notes)
