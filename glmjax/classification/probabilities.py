"""Whether predicted probabilities are right in size: scoring rules and calibration."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmjax.api.glm import glm
from glmjax.classification.scored import Scored, read_scores
from glmjax.errors import FitWarning, InputError
from glmjax.inference import wald
from glmjax.results.summary import Summary


def brier_score(
    y: Any,
    score: Any = None,
    *,
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "raise",
) -> float:
    """The mean squared gap between outcomes and probabilities. The arguments are as in `gj.roc`.

    >>> brier_score([0, 1], [0.5, 1.0])
    0.125
    """
    scored = _probabilities(read_scores(y, score, levels, weights, freq_weights, missing))
    return float(np.average((scored.y - scored.score) ** 2, weights=scored.counts))


def log_loss(
    y: Any,
    score: Any = None,
    *,
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "raise",
) -> float:
    """Minus the mean log-probability of what happened. The arguments are as in `gj.roc`.

    Nothing is clipped, so an outcome that was given no chance makes it infinite.

    >>> round(log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    scored = _probabilities(read_scores(y, score, levels, weights, freq_weights, missing))
    logs = scipy.special.xlogy(scored.y, scored.score) + scipy.special.xlog1py(
        1 - scored.y, -scored.score
    )
    return float(abs(np.average(logs, weights=scored.counts)))


def calibration(
    y: Any,
    score: Any = None,
    bins: int = 10,
    *,
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "raise",
) -> "Calibration":
    """Observed against predicted risk, in up to `bins` groups of about equal size.

    Equal probabilities share a group. The other arguments are those of `gj.roc`.

    >>> calibration([0, 0, 0, 1, 1, 1], [0.2, 0.2, 0.2, 0.2, 0.9, 0.9]).tidy()["observed"].tolist()
    [0.25, 1.0]
    """
    if not isinstance(bins, Integral) or bins < 1:
        raise InputError(f"bins is {bins!r}. Give a whole number of groups, such as 10.")
    scored = _probabilities(read_scores(y, score, levels, weights, freq_weights, missing))
    scored.require_both_classes("Calibration")
    return Calibration(scored, bins)


def _probabilities(scored: Scored) -> Scored:
    remedy = "It must be a probability, from 0 to 1, such as a binomial model's `predict()`."
    scored.rows.require((scored.score >= 0) & (scored.score <= 1), scored.score, "score", remedy)
    return scored


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `gj.calibration`.

    `intercept` and `slope` need log odds, so they are NaN if a probability is exactly 0 or 1.
    """

    _scored: Scored
    _bins: int

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's `count`, `predicted` and `observed` risk, and Wilson's `lower`, `upper`."""
        tally = self._scored.tally
        counts = tally.positives + tally.negatives
        middles = (np.cumsum(counts) - counts / 2) / counts.sum()
        groups = pd.factorize(np.floor(self._bins * middles))[0]
        n = np.bincount(groups, counts)
        predicted = np.bincount(groups, counts * tally.scores) / n
        observed = np.bincount(groups, tally.positives) / n
        scored = self._scored
        squares = np.bincount(groups[tally.places], scored.counts * scored.weights)
        pull = wald.quantile(level) ** 2 * squares / n**2  # over Kish's effective size
        reach = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
        lower, upper = ((observed + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return pd.DataFrame(
            {
                "count": n,
                "predicted": predicted,
                "observed": observed,
                "lower": lower.clip(0, observed),
                "upper": upper.clip(observed, 1),
            },
            pd.RangeIndex(1, len(n) + 1, name="group"),
        )

    @cached_property
    def intercept(self) -> float:
        """The shift in log odds that makes the mean risk right. Above 0, risks are too low."""
        log_odds = scipy.special.logit(self._scored.score)
        return self._last_coef(np.ones((len(log_odds), 1)), log_odds)

    @cached_property
    def slope(self) -> float:
        """Of a logistic regression on the predicted log odds. Below 1, risks are too extreme."""
        log_odds = scipy.special.logit(self._scored.score)
        return self._last_coef(np.column_stack([np.ones_like(log_odds), log_odds]), None)

    def _last_coef(self, X: np.ndarray, offset: np.ndarray | None) -> float:
        scored = self._scored
        if scored.score.min() == 0 or scored.score.max() == 1:
            return np.nan
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            fit = glm(X, scored.y, "binomial", offset=offset, weights=scored.counts, cov="model")
        return float(fit.coef.iloc[-1])

    def summary(self, level: float = 0.95) -> Summary:
        """The table that `print` shows."""
        table = self.tidy(level)
        names = ["Predicted", "Observed", f"Lower {100 * level:g}%", f"Upper {100 * level:g}%"]
        columns: dict[str, Sequence[str]] = {"Count": [f"{n:,.10g}" for n in table.pop("count")]}
        for name, (_, risks) in zip(names, table.items(), strict=True):
            columns[name] = [f"{risk:.3f}" for risk in risks]
        note = f"Intercept {self.intercept:z.3f} (ideally 0), slope {self.slope:z.3f} (ideally 1)."
        notes = [note.replace("nan", "undefined")]
        labels = [f"Group {group}" for group in table.index]
        return Summary("Calibration", [self._scored.describe()], labels, columns, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
