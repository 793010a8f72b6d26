"""The ROC curve, its area, and DeLong's inference for that area."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmjax.classification.scored import Scored, read_scores
from glmjax.errors import InputError
from glmjax.inference import wald
from glmjax.results.summary import Summary


def roc(
    y: Any,
    score: Any = None,
    *,
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "raise",
) -> "Roc":
    """How well `score` ranks the positive rows of `y` above the negative ones.

    Args:
        y: 0 and 1, booleans, or two labels, of which the later is the positive one. Or a fit,
            alone, for its own rows, predictions and weights.
        score: Any numbers. Higher always means positive, so the area can fall below one half.
        levels: The two labels of `y`, the positive one last.
        weights: Sampling or inverse-probability weights. Their scale changes no standard error.
        freq_weights: Each row stands for this many rows.
        missing: `"raise"` or `"drop"`.

    >>> roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """
    scored = read_scores(y, score, levels, weights, freq_weights, missing)
    scored.require_both_classes("An ROC curve")
    return Roc(scored)


def _share_below(counts: np.ndarray) -> np.ndarray:
    """The share of a class that lies below each distinct score. A tie counts one half."""
    running = np.cumsum(counts)
    return (running - counts / 2) / running[-1]


def _variance(placements: np.ndarray, scored: Scored) -> float:
    """DeLong's: the sum, over the two classes, of the variance of the rows' weighted mean."""
    total = 0.0
    for member in (scored.y, 1 - scored.y):
        n, counts = scored.frequencies @ member, scored.counts * member
        if not n > 1:
            return np.nan
        gaps = placements - np.average(placements, weights=counts)
        total += (counts * scored.weights) @ gaps**2 / counts.sum() ** 2 * n / (n - 1)
    return total


@dataclass(frozen=True, eq=False, repr=False)
class Roc:
    """The result of `gj.roc`."""

    _scored: Scored

    @cached_property
    def _placements(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of its pairs that a positive, and a negative, gets right at each score."""
        tally = self._scored.tally
        return _share_below(tally.negatives), 1 - _share_below(tally.positives)

    @cached_property
    def auc(self) -> float:
        """The chance that a positive row outscores a negative one. A tie counts one half."""
        positives = self._scored.tally.positives
        return float((positives * self._placements[0]).sum() / positives.sum())

    @cached_property
    def auc_se(self) -> float:
        """DeLong's standard error. It is NaN if a class has a single row."""
        return float(np.sqrt(_variance(self._row_placements(), self._scored)))

    def conf_int(self, level: float = 0.95) -> pd.Series:
        """DeLong's interval for the area, as `lower` and `upper`, clipped to [0, 1]."""
        limits = self.auc + np.array([-1, 1]) * wald.quantile(level) * self.auc_se
        return pd.Series(limits.clip(0, 1), ["lower", "upper"], name="auc")

    @property
    def curve(self) -> pd.DataFrame:
        """`fpr` and `tpr` of the rule `score >= threshold`, from infinity down to the lowest."""
        tally = self._scored.tally
        fp, tp = (np.r_[0, np.cumsum(c[::-1])] for c in (tally.negatives, tally.positives))
        threshold = np.r_[np.inf, tally.scores[::-1]]
        return pd.DataFrame({"threshold": threshold, "fpr": fp / fp[-1], "tpr": tp / tp[-1]})

    def best_threshold(
        self, cost_fp: float = 1.0, cost_fn: float = 1.0, prevalence: float | None = None
    ) -> float:
        """The threshold whose errors cost least on these rows; of several, the highest.

        It is one of the scores, or infinity if calling every row negative is cheapest.
        `prevalence` is the share of positives where the rule will be used, if not as in these rows.
        """
        if not (0 <= cost_fp < np.inf and 0 <= cost_fn < np.inf and cost_fp + cost_fn > 0):
            raise InputError(
                f"The costs are {cost_fp} and {cost_fn}. They must be finite, not negative, and "
                "not both zero."
            )
        if prevalence is None:
            prevalence = np.average(self._scored.y, weights=self._scored.counts)
        elif not 0 < prevalence < 1:
            raise InputError(f"prevalence is {prevalence}. Give a number between 0 and 1.")
        threshold, fpr, tpr = self.curve.to_numpy().T
        cost = cost_fp * (1 - prevalence) * fpr + cost_fn * prevalence * (1 - tpr)
        return float(threshold[np.argmax(cost <= cost.min() * (1 + 1e-10))])

    def compare(self, other: "Roc", level: float = 0.95) -> pd.Series:
        """DeLong's paired test of this area minus that of another score for the same rows.

        Gives `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`.
        """
        self._require_paired(other)
        gaps = self._row_placements() - other._row_placements()
        variance = _variance(gaps, self._scored)
        estimate, se = np.array(self.auc - other.auc), np.array(np.sqrt(variance))
        statistic = wald.statistic(estimate, se) if gaps.any() else np.array(0.0)
        p_value = wald.p_value(statistic, np.inf)
        limits = wald.interval(estimate, se, level, np.inf)
        return pd.Series(
            np.array([estimate, se, statistic, p_value, *np.clip(limits, -1, 1)]),
            ["estimate", "se", "statistic", "p_value", "lower", "upper"],
            name="difference in AUC",
        )

    def _row_placements(self) -> np.ndarray:
        (of_positive, of_negative), places = self._placements, self._scored.tally.places
        return np.where(self._scored.y, of_positive[places], of_negative[places])

    def _require_paired(self, other: "Roc") -> None:
        if not isinstance(other, Roc):
            raise InputError("Compare with another curve, as in `.compare(gj.roc(y, other))`.")
        a, b = self._scored, other._scored
        same_values = np.array_equal(a.y, b.y) and np.array_equal(a.counts, b.counts)
        is_labelled = a.rows.labels is not None and b.rows.labels is not None
        mine, theirs = [
            r.select(r.index if is_labelled else np.arange(r.n_input)) for r in (a.rows, b.rows)
        ]
        if not (same_values and np.array_equal(mine, theirs)):
            raise InputError(
                "The two curves come from different rows, so they cannot be paired. Give both the "
                "same `y` and weights, in the same order, without the rows where either score is "
                "missing."
            )

    def summary(self, level: float = 0.95) -> Summary:
        """The table that `print` shows."""
        names = ["Estimate", "SE", f"Lower {100 * level:g}%", f"Upper {100 * level:g}%"]
        values = [self.auc, self.auc_se, *self.conf_int(level)]
        cells = [["" if np.isnan(value) else f"{value:.4f}"] for value in values]
        notes = ["The standard error and the interval are DeLong's."]
        if np.isnan(self.auc_se):
            notes = ["A standard error needs at least two rows in each class."]
        elif self.auc_se == 0:
            notes += ["Here they show no spread, which understates the uncertainty."]
        if self.auc < 0.5:
            notes += ["The area is below 0.5: the positive rows tend to have the lower scores."]
        columns: dict[str, Sequence[str]] = dict(zip(names, cells, strict=True))
        return Summary("ROC curve", [self._scored.describe()], ["AUC"], columns, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
