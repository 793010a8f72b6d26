"""The confusion matrix of one threshold, and its rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmjax.classification.scored import read_scores
from glmjax.errors import InputError
from glmjax.results.summary import Summary

_RATES = ("accuracy", "sensitivity", "specificity", "precision")


def confusion(
    y: Any,
    score: Any = None,
    threshold: float = 0.5,
    *,
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "raise",
) -> "Confusion":
    """Count the right and wrong calls of the rule `score >= threshold`.

    The other arguments are those of `gj.roc`.

    >>> calls = confusion(["ill", "ill", "well"], [0.9, 0.2, 0.1], 0.5, levels=["well", "ill"])
    >>> calls.tp, calls.fn, calls.sensitivity
    (1, 1, 0.5)
    """
    if not isinstance(threshold, Real) or math.isnan(threshold):
        raise InputError(f"threshold is {threshold!r}. Give one number.")
    scored = read_scores(y, score, levels, weights, freq_weights, missing)
    cells = np.bincount(2 * (scored.y == 1) + (scored.score >= threshold), scored.counts, 4)
    tn, fp, fn, tp = (int(count) if count.is_integer() else count for count in cells.tolist())
    return Confusion(tp, fp, tn, fn, float(threshold), scored.describe())


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest else math.nan


@dataclass(frozen=True, repr=False)
class Confusion:
    """The result of `gj.confusion`. A rate with nothing in its denominator is NaN."""

    tp: float
    """Positive rows that are called positive."""
    fp: float
    """Negative rows that are called positive."""
    tn: float
    """Negative rows that are called negative."""
    fn: float
    """Positive rows that are called negative."""
    threshold: float
    """The lowest score that is called positive."""
    _classes: str

    @property
    def accuracy(self) -> float:
        """The share of all rows that are called rightly."""
        return _share(self.tp + self.tn, self.fp + self.fn)

    @property
    def sensitivity(self) -> float:
        """The share of positive rows that are called positive."""
        return _share(self.tp, self.fn)

    @property
    def specificity(self) -> float:
        """The share of negative rows that are called negative."""
        return _share(self.tn, self.fp)

    @property
    def precision(self) -> float:
        """The share of positive calls that are right."""
        return _share(self.tp, self.fp)

    @property
    def table(self) -> pd.DataFrame:
        """The counts, with a row for each observed class and a column for each predicted one."""
        classes = pd.Index(["positive", "negative"])
        counts = [[self.tp, self.fn], [self.fp, self.tn]]
        return pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))

    def summary(self) -> Summary:
        """The table that `print` shows."""
        rates = ", ".join(f"{name} {getattr(self, name):.3f}" for name in _RATES)
        return Summary(
            f"Confusion matrix for score >= {self.threshold:.4g}",
            [self._classes],
            [f"Observed {name}" for name in self.table.index],
            {f"Predicted {name}": [f"{n:,.10g}" for n in ns] for name, ns in self.table.items()},
            [rates.replace("nan", "undefined").capitalize() + "."],
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
