"""Outcomes and their scores, checked and aligned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import is_vector
from glmjax.data.options import Options
from glmjax.data.response import read_response
from glmjax.data.rows import Rows
from glmjax.errors import InputError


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
    counts: np.ndarray  # how many observations each row stands for
    response: str
    success: str
    rows: Rows

    @cached_property
    def tally(self) -> Tally:
        scores, places = np.unique(self.score, return_inverse=True)
        positive = self.counts * self.y
        positives, negatives = (np.bincount(places, w) for w in (positive, self.counts - positive))
        return Tally(scores, positives, negatives, places)

    def require_both_classes(self, purpose: str) -> None:
        if self.y.min() == self.y.max():
            raise InputError(
                f"`{self.response}` has only one class: {'every' if self.y[0] else 'no'} row is "
                f"{self.success}. {purpose} needs both positive and negative rows."
            )

    def describe(self) -> str:
        """The size of each class, for a heading."""
        positives, negatives = self.counts @ self.y, self.counts @ (1 - self.y)
        dropped = sum(self.rows.dropped.values())
        return (
            f"{positives:,.10g} positive ({self.response} = {self.success}), "
            f"{negatives:,.10g} negative" + (f"; {dropped:,} dropped" if dropped else "")
        )


def read_scores(
    y: Any, score: Any, levels: Sequence[Any] | None, freq_weights: Any, missing: str
) -> Scored:
    """Read `y` as `glm` reads a binary response, with one finite score for each row."""
    for argument, values in (("y", y), ("score", score)):
        if not is_vector(values) and np.ndim(values) != 2:
            raise InputError(f"`{argument}` must hold a value for each row, not {values!r}.")
    if isinstance(freq_weights, str):
        raise InputError("There is no table to find `freq_weights` in. Pass the values.")
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
    rows, options = Rows(len(y), None, missing), Options(freq_weights=freq_weights)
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
    counts = options.numbers("freq_weights", rows)
    counts = np.ones_like(score) if counts is None else counts
    return Scored(response.y, score, counts, name, response.success or "1", rows)
