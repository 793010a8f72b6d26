"""What summaries say of a fit's rows, in a form that outlives them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glmjax.data import Dataset

_NAMED = 6  # as many rows as a message names


class Census(NamedTuple):
    rows: int
    nobs: float  # the rows, each counted as often as its frequency weight says
    trials: float | None
    dropped: Mapping[str, int]  # by reason
    weighted_by: tuple[str, ...]  # those of "weights", "freq_weights" and "trials" that were given
    named: Mapping[str, str] = {}  # the column of each of those that named one
    binary: bool = False  # each row is one yes or no, or one class
    fractional: bool = False  # some weight is not a whole number
    total_weight: float = 0.0  # of the observations, if they have `weights`
    surveyed: bool = False

    @property
    def sampled(self) -> bool:
        """Whether the weights are sampling weights. A yes or no has no precision to give."""
        return self.surveyed or (self.binary and self.fractional)

    @property
    def precise_by(self) -> list[str]:
        """Those of `weighted_by` that set a response's variance."""
        others = ("freq_weights", "weights" if self.surveyed else "")
        return [option for option in self.weighted_by if option not in others]

    @classmethod
    def of(cls, data: Dataset) -> "Census":
        counts = 1 if data.freq_weights is None else data.freq_weights
        trials = None if data.trials is None else float((data.trials * counts).sum())
        options = ("weights", "freq_weights", "trials")
        given = tuple(name for name in options if getattr(data, name) is not None)
        named = {option: data.named[option] for option in given if option in data.named}
        binary = fractional = False
        if data.weights is not None:
            fractional = bool((data.weights != np.round(data.weights)).any())
            single = data.trials is None or bool((data.trials == 1).all())
            binary = bool(data.classes) or (single and bool(np.isin(data.y, (0, 1)).all()))
        total = 0.0 if data.weights is None else float((data.weights * counts).sum())
        weighting = given, named, binary, fractional, total, data.sample is not None
        return cls(len(data.y), data.nobs, trials, data.dropped, *weighting)

    def join(self, other: "Census") -> "Census":
        trials = [part.trials for part in (self, other) if part.trials is not None]
        return Census(
            self.rows + other.rows,
            self.nobs + other.nobs,
            sum(trials) if trials else None,
            dict(Counter(self.dropped) + Counter(other.dropped)),
            self.weighted_by or other.weighted_by,
            self.named or other.named,
            all(part.binary for part in (self, other) if part.rows),
            self.fractional or other.fractional,
            self.total_weight + other.total_weight,
        )


class Marked(NamedTuple):
    """Rows that are fitted exactly: separated, or on a boundary."""

    size: int = 0
    first: tuple[str, ...] = ()  # the labels of the first few
    means: tuple[float, ...] = ()  # the distinct fitted means among them

    @classmethod
    def of(cls, data: Dataset, mask: np.ndarray | None) -> "Marked":
        if mask is None or not mask.any():
            return cls()
        labels, trials = data.index[mask], 1 if data.trials is None else data.trials[mask]
        means = np.unique(data.y[mask] / trials).tolist()
        return cls(len(labels), tuple(map(str, labels[:_NAMED])), tuple(means))

    def join(self, other: "Marked") -> "Marked":
        means = tuple(sorted({*self.means, *other.means}))
        return Marked(self.size + other.size, (self.first + other.first)[:_NAMED], means)
