"""Average effects: the slope of the mean in a variable, and the contrast of two of its values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmjax.catalogue import choose
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import prediction, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.duals import Dual
from glmjax.inference.population import Population
from glmjax.inference.remedies import safe_link
from glmjax.inference.variables import Variable
from glmjax.inference.words import rows_named

if TYPE_CHECKING:
    from glmjax.inference.bootstrap import Resamples


class _Scale(NamedTuple):
    """A contrast is the difference of two means after `transform`."""

    transform: Callable[[Any], Any]
    needs: str


SCALES = {
    "difference": _Scale(lambda mean: mean, "finite"),
    "ratio": _Scale(np.log, "positive"),
    "odds_ratio": _Scale(lambda risk: np.log(risk / (1 - risk)), "risks"),
}


def choose_scale(scale: str, estimate: Estimate) -> _Scale:
    y = estimate.block.y
    is_share = getattr(estimate.model.family, "classes", 0) or 0 <= y.min() <= y.max() <= 1
    if choose("scale", scale, SCALES) == "odds_ratio" and not is_share:
        raise InputError('An odds ratio needs a response from 0 to 1. Use scale="ratio".')
    return SCALES[scale]


class _Point(NamedTuple):
    """A fit or a replicate of it: its coefficients, its predictor and each row's share."""

    coef: np.ndarray
    eta: np.ndarray
    shares: np.ndarray


class Effect(ABC):
    """An average over each group of a population."""

    is_ratio = False  # if so, `values` are logarithms

    def __init__(self, population: Population, name: str) -> None:
        self.population, self.estimate = population, (estimate := population.estimate)
        self.variable, self.design = Variable(estimate, name), estimate.design()
        self.to_coef = estimate.to_coef[self.variable.columns]
        coef = self.to_coef @ estimate.solution.params[: estimate.width]
        self.fitted = _Point(coef, estimate.eta, population.shares())

    @abstractmethod
    def values(self, point: _Point) -> np.ndarray:
        """For each group. NaN if a mean is out of range."""

    @abstractmethod
    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        """The fit's own values, and their derivatives in the basis's parameters."""

    def replicate(self, params: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The values for a bootstrap replicate, averaged over its own rows."""
        params = params[: self.estimate.width]
        eta = self.design.times(params) + self.estimate.block.offset
        return self.values(_Point(self.to_coef @ params, eta, self.population.shares(weights)))

    def _average(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.bincount(self.population.groups, np.where(shares == 0, 0, shares * values))

    def _gradient(self, by_design: np.ndarray, by_change: np.ndarray, change: np.ndarray) -> Any:
        """The average of the design's rows times `by_design`, and the change's by `by_change`."""
        shares, groups = self.fitted.shares, self.population.groups
        moved = Dense(change).sum_by(shares * by_change, groups)[:, :-1] @ self.to_coef
        return self.design.sum_by(shares * by_design, groups) + moved


class Slope(Effect):
    def __init__(self, population: Population, name: str) -> None:
        super().__init__(population, name)
        self.change = self.variable.derivative()

    def values(self, point: _Point) -> np.ndarray:
        first, _ = prediction.slopes(self.estimate, point.eta)
        return self._average(first * _shift(self.change, point), point.shares)

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = prediction.slopes(self.estimate, self.fitted.eta)
        shift = _shift(self.change, self.fitted)
        values = self._average(first * shift, self.fitted.shares)
        return values, self._gradient(second * shift, first, self.change)


class Contrast(Effect):
    def __init__(
        self, population: Population, name: str, settings: tuple[Any, Any], scale: str
    ) -> None:
        super().__init__(population, name)
        self.scale, self.is_ratio = choose_scale(scale, self.estimate), scale != "difference"
        changes = [self.variable.change_to(setting) for setting in settings]
        self.changes, self.standardized = changes, list(map(self._standardize, settings, changes))

    @np.errstate(all="ignore")
    def _standardize(self, setting: Any, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The average mean with every row at one setting, and its derivatives."""
        estimate, eta = self.estimate, self.fitted.eta + _shift(change, self.fitted)
        mu, outside = prediction.mean(estimate, eta)
        if outside.any():
            model = estimate.model
            raise InputError(
                f"With `{self.variable.name}` set to {setting}, the {model.link.name} link gives a "
                f"mean outside the {model.family.name} family's range in "
                f"{rows_named(estimate.data.index[outside])}, so there is no average to take. Fit "
                f"with the {safe_link(model.family)} link, and use `contrast` for the difference "
                "or the ratio."
            )
        slope, _ = prediction.slopes(estimate, eta)
        return self._average(mu, self.fitted.shares), self._gradient(slope, slope, change)

    def values(self, point: _Point) -> np.ndarray:
        def average(change: np.ndarray) -> np.ndarray:
            mu, _ = prediction.mean(self.estimate, point.eta + _shift(change, point))
            return self.scale.transform(self._average(mu, point.shares))

        return average(self.changes[1]) - average(self.changes[0])

    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        return contrast_of(self.standardized, self.scale)


def contrast_of(standardized: list[Any], scale: _Scale) -> tuple[np.ndarray, np.ndarray]:
    """From two averages with their derivatives, the contrast with its own."""
    means, gradients = map(np.array, zip(*standardized, strict=True))
    both = scale.transform(Dual.seed(means.ravel()))
    ends, slopes = both.value.reshape(2, -1), both.tangent.reshape(2, -1, 1)
    if not np.isfinite(ends).all():
        remedy = 'Use scale="difference"' if np.isfinite(means).all() else "Use less extreme values"
        raise InputError(
            f"This contrast needs average means that are {scale.needs}, and one is "
            f"{means[~np.isfinite(ends)][0]:g}. {remedy}."
        )
    return ends[1] - ends[0], slopes[1] * gradients[1] - slopes[0] * gradients[0]


def _shift(change: np.ndarray, point: _Point) -> np.ndarray:
    """What a change of the variable's columns and of the offset does to the predictor."""
    return change @ np.append(point.coef, 1)


@np.errstate(all="ignore")
def by_delta(effect: Effect, covariance: Covariance, level: float) -> dict[str, np.ndarray]:
    """The covariates are taken as fixed. A ratio's interval and test are on the log scale."""
    values, gradients = effect.expand()
    table = wald.table(values, covariance.errors(gradients), level, covariance.df_of(gradients))
    if effect.is_ratio:
        table |= {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
        table["se"] = table["se"] * table["estimate"]
    return table


@np.errstate(all="ignore")
def by_bootstrap(effect: Effect, resamples: "Resamples", level: float) -> dict[str, np.ndarray]:
    """Percentile limits, and the p-value at which one of them would touch no effect."""
    values = effect.expand()[0]
    draws = np.array(
        [effect.replicate(p, resamples.scheme.draw(i)[1]) for i, p in enumerate(resamples.params)]
    )
    beyond = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
    p_value = np.minimum(2 * (beyond + 1) / ((~np.isnan(draws)).sum(axis=0) + 1), 1)
    if effect.is_ratio:
        values, draws = np.exp(values), np.exp(draws)
    lower, upper = resamples.limits(draws, values, level)
    return {
        "estimate": values,
        "se": np.ma.masked_invalid(draws).std(axis=0, ddof=1).filled(np.nan),
        "lower": lower,
        "upper": upper,
        "p_value": np.where(np.isnan(lower), np.nan, p_value),
    }
