"""Patterns of correlation among rows' scores: those of a survey's design, and of a time series."""

from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, show
from glmjax.data.groupings import timeline
from glmjax.data.survey import Sample
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.sandwich import Scores, count_of, counted
from glmjax.inference.words import listing


class Pattern(Protocol):
    @property
    def df(self) -> float | None:
        """Of every test, unless they are the model's own. NaN if none are left."""

    @property
    def description(self) -> str:
        """Completes "Standard errors are ..."."""

    @property
    def blocks(self) -> tuple[np.ndarray, ...]:
        """The clusters that a bootstrap needs, if it does not know the pattern itself."""

    def meat(self, scores: Scores) -> np.ndarray:
        """The variance of their total."""


class Sampling(NamedTuple):
    """Taylor linearisation: the spread of the units' total scores within each stratum."""

    sample: Sample
    factors: np.ndarray  # by stratum: what multiplies its sum of squares
    df: float
    description: str
    blocks: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, estimate: Estimate) -> "Sampling":
        rows, sample = counted(estimate), estimate.data.sample
        assert sample is not None
        units, sizes = sample.units[rows], sample.sizes
        used = np.bincount(sample.strata[units], minlength=len(sizes)) > 0
        n_units, n_strata = count_of(units), int(used.sum())
        lonely = used & (sizes == 1) & (sample.fractions < 1)
        if lonely.any() and (sample.lonely == "raise" or lonely.sum() == n_strata):
            raise _lonely([show(sample.labels[at]) for at in np.flatnonzero(lonely)], n_strata)
        factors = (1 - sample.fractions) * sizes / np.maximum(sizes - 1, 1)
        factors[lonely] *= sample.lonely == "adjust"
        if sample.lonely == "average":
            factors *= n_strata / (n_strata - lonely.sum())

        df = n_units - n_strata + 1 - int(estimate.kept.sum())
        parts = [f"{n_units:,} sampling units" + f" in {n_strata:,} strata" * (n_strata > 1)]
        parts += ["finite populations"] * bool(sample.fractions.any())
        parts += [f'lonely="{sample.lonely}" for {lonely.sum():,}'] * bool(lonely.any())
        description = f"the survey design's ({', '.join(parts)})"
        return cls(sample, factors, df if df > 0 else np.nan, description)

    def meat(self, scores: Scores) -> np.ndarray:
        sample, sizes = self.sample, self.sample.sizes
        strata = sample.strata[sample.units]
        if sample.clustered:
            within = _squares(scores.by(sample.units), self.factors[sample.strata])
        else:
            within = scores.squares(self.factors[strata])
        # A lonely unit is measured against the mean of all, which is zero at the estimate.
        return within - _squares(scores.by(strata), self.factors / sizes * (sizes > 1))


def _squares(totals: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return (totals.T * factors[: len(totals)]) @ totals


def _lonely(labels: list[str], strata: int) -> InputError:
    if len(labels) == strata:
        return InputError(
            "No stratum of the survey has two sampling units, so nothing shows how they vary. "
            "Merge the strata in pairs, or check `strata` and `cluster`."
        )
    subject = f"stratum {labels[0]} has" if len(labels) == 1 else f"strata {listing(labels)} have"
    return InputError(
        f"The {subject} a single sampling unit, which shows no variance. If rows were filtered "
        "out, give the whole sample and a `subpopulation`. Otherwise merge such strata with "
        'similar ones, or give gj.Survey lonely="adjust" (conservative), "average" or "certainty".'
    )


class NeweyWest(NamedTuple):
    """Bartlett's weights on the products of nearby periods' total scores. Where a period has
    several rows, these are Driscoll and Kraay's errors."""

    periods: np.ndarray  # by row, from zero
    lags: int

    @classmethod
    def of(cls, estimate: Estimate, time: Column | None, lags: int | None) -> "NeweyWest":
        """Without a `time` the rows are in order, and one that was dropped leaves a gap."""
        data = estimate.data
        if estimate.stream:
            raise InputError('Newey-West errors need all the rows at once. Give gj.glm cov="HAC".')
        periods = data.positions - data.positions[0] if time is None else _periods(time)
        count = count_of(periods)
        lags = min(int(4 * (count / 100) ** (2 / 9)), count - 1) if lags is None else lags
        if count < 2:
            raise InputError("Newey-West errors need at least two periods. Check `time`.")
        if not (isinstance(lags, Integral) and 0 <= int(lags) < count):
            raise InputError(
                f"lags is {lags!r}. Give a whole number from 0 to {count - 1:,}, which is one less "
                "than the number of periods."
            )
        return cls(periods, int(lags))

    @property
    def df(self) -> float | None:
        count = count_of(self.periods)
        return count - 1 if count < len(self.periods) else None

    @property
    def description(self) -> str:
        name = "Driscoll and Kraay's" if self.df else "Newey and West's"
        return f"{name} (lags={self.lags}, {count_of(self.periods):,} periods)"

    @property
    def blocks(self) -> tuple[np.ndarray, ...]:
        return (pd.factorize(self.periods // (self.lags + 1))[0],)

    def meat(self, scores: Scores) -> np.ndarray:
        """Two periods share as many windows of `lags + 1` as Bartlett's weight says."""
        width = self.lags + 1
        running = np.pad(scores.by(self.periods), ((width, width), (0, 0))).cumsum(axis=0)
        windows = running[width:] - running[:-width]
        return windows.T @ windows / width


def _periods(time: Column) -> np.ndarray:
    """A period is the usual gap between times, so months may differ in length."""
    if isinstance(time, pd.Categorical) and time.ordered:
        return time.codes.astype(np.intp) - time.codes.min()
    codes, times = pd.factorize(timeline(time, "time"), sort=True)
    if not len(gaps := np.diff(times)):
        return codes
    steps = np.clip(np.round(gaps / np.quantile(gaps, 0.5, method="lower")), 1, len(times))
    return np.r_[0, steps.cumsum()].astype(np.intp)[codes]
