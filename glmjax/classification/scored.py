"""Outcomes and their scores, checked and aligned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.core.link import UNIT
from glmjax.data.columns import is_vector
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.response import read_response
from glmjax.errors import InputError
from glmjax.results.predictions import Predictions


class Tally(NamedTuple):
    """The distinct scores in rising order, and how many of each class have each."""

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    places: np.ndarray  # for each row, the position of its score


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows of an outcome and a score. Nothing here shares the caller's memory."""

    y: np.ndarray  # 0.0 or 1.0
    score: np.ndarray
    counts: np.ndarray  # what each row counts for: its frequency times its sampling weight
    weights: np.ndarray  # the sampling weights, whose scale changes no standard error
    response: str
    success: str
    rows: Ledger

    @cached_property
    def tally(self) -> Tally:
        scores, places = np.unique(self.score, return_inverse=True)
        positive = self.counts * self.y
        positives, negatives = (np.bincount(places, w) for w in (positive, self.counts - positive))
        return Tally(scores, positives, negatives, places)

    @property
    def frequencies(self) -> np.ndarray:
        """How many observations each row holds."""
        return self.counts / self.weights

    def require_both_classes(self, purpose: str) -> None:
        if self.y.min() == self.y.max():
            raise InputError(
                f"`{self.response}` has only one class: {'every' if self.y[0] else 'no'} row is "
                f"{self.success}. {purpose} needs both positive and negative rows."
            )

    def describe(self) -> str:
        """The size of each class, for a heading."""
        positives, negatives = self.frequencies @ self.y, self.frequencies @ (1 - self.y)
        dropped = sum(self.rows.dropped.values())
        return (
            f"{positives:,.10g} positive ({self.response} = {self.success}), "
            f"{negatives:,.10g} negative"
            + (", with sampling weights" if (self.weights != 1).any() else "")
            + (f"; {dropped:,} dropped" if dropped else "")
        )


def read_scores(
    y: Any, score: Any, levels: Sequence[Any] | None, weights: Any, freq_weights: Any, missing: str
) -> Scored:
    """Read `y` as `glm` reads a binary response, with one finite score for each row."""
    if isinstance(y, Predictions):
        if missing != "raise" or any(v is not None for v in (score, levels, weights, freq_weights)):
            raise InputError(
                "A fit brings its own outcomes, scores and weights. Give it alone, and any "
                "`threshold` or `bins` by name."
            )
        return _of_fit(y)
    for argument, values in (("y", y), ("score", score)):
        if not is_vector(values) and np.ndim(values) != 2:
            raise InputError(f"`{argument}` must hold a value for each row, not {values!r}.")
    options = Options(weights=weights, freq_weights=freq_weights)
    for argument in options.names:
        raise InputError(f"There is no table to find `{argument}` in. Pass the values.")
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
    rows = Ledger(len(y), None, missing)
    y, score = rows.align(y, name), rows.align(score, "score")
    rows.drop_missing(y, name)
    rows.drop_missing(score, "score")
    options.read({}, rows)
    options.drop_weightless(rows)
    rows.require_some()

    response = read_response(rows.select(y), name, levels, rows)
    remedy = "Outcomes must be 0 or 1, or two labels given as `levels=[negative, positive]`."
    rows.require((response.y == 0) | (response.y == 1), response.y, name, remedy)
    score = rows.numbers(rows.select(score), "score")
    rows.require_finite(score, "score")
    given = (options.numbers(key, rows) for key in ("weights", "freq_weights"))
    weights, frequencies = (np.ones_like(score) if own is None else own for own in given)
    success = response.success or "1"
    return Scored(response.y, score, weights * frequencies, weights, name, success, rows)


def _of_fit(fit: Predictions) -> Scored:
    """Its own rows and predictions. Trials and whole weights count people, as in the fit."""
    estimate, data = fit._estimate.vectors, fit._estimate.vectors.data
    y, people = estimate.block.y, estimate.block.weights
    if fit.family.joint or not (fit.family.means == UNIT or estimate.yes_or_no):
        raise InputError("The fit must be of a yes/no response. Or give outcomes and scores.")
    weights = data.weights if estimate.census.fractional else np.ones_like(y)
    rows = pd.DataFrame({"y": y, "score": fit.predict(), "w": weights, "n": people / weights})
    if (y % 1).any():
        both = pd.concat(
            [rows.assign(y=1, n=rows["n"] * y), rows.assign(y=0, n=rows["n"] * (1 - y))]
        )
        rows = both[both["n"] > 0]
    scored = read_scores(rows["y"], rows["score"], None, rows["w"], rows["n"], "raise")
    return replace(scored, response=data.response, success=data.success or "1")
