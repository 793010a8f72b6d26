"""Average effects: the slope of the mean in a variable, and the contrast of two of its values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.data.columns import show
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import prediction, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.duals import Dual
from glmjax.inference.population import Population
from glmjax.inference.predictors import Predictors
from glmjax.inference.remedies import for_separation, safe_link
from glmjax.inference.variables import Change, changes_of
from glmjax.inference.words import listing, rows_named
from glmjax.numerics.control import Array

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


def choose_scale(scale: str, estimate: Estimate) -> str:
    def is_share(part: Estimate) -> bool:
        return part.family.categorical or 0 <= part.block.y.min() <= part.block.y.max() <= 1

    if choose("scale", scale, SCALES) == "odds_ratio" and not estimate.fold(is_share, min):
        raise InputError('An odds ratio needs a response from 0 to 1. Use scale="ratio".')
    return scale


_ROWS_AT_ONCE = 2**15
_MEAN = prediction.outcome("response")


def _slope(model: Model, *both: Array) -> Array:
    """Of the mean, from the predictors and then their own slopes."""
    return prediction.along(_MEAN, model, both[: len(both) // 2], both[len(both) // 2 :])


@dataclass(frozen=True, eq=False)
class Effect:
    """An average by group and class: of the mean's slope, or of the means at two `settings`."""

    estimate: Estimate
    population: Callable[[Estimate], Population]  # of each batch
    name: str
    settings: tuple[Any, ...] = ()
    scale: str = "difference"

    @property
    def is_ratio(self) -> bool:
        """If so, its values are logarithms."""
        return self.scale != "difference"

    def _changes(self, part: Estimate) -> list[Change]:
        changes = changes_of(part.data, self.name, self.settings)
        lost = any(part.diverging[slots].any() for _, slots, _ in changes[0].pieces)
        if lost and not part.family.joint:  # its predictor is infinite, and would hide that
            raise InputError(
                f"Separation leaves a coefficient of `{self.name}` without a finite estimate, so "
                f"its effect has no standard error: {for_separation(part.model)}."
            )
        return changes

    def _by_row(
        self, part: Estimate, predictors: Sequence[np.ndarray], shifts: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """What is averaged, the rows that have no mean, and the arguments that it came from."""
        if not self.settings:
            both = [*predictors, *shifts]
            return by_row(_slope, part.fixed_model, *both), np.zeros(0, bool), both
        moved = list(map(np.add, predictors, shifts))
        return *prediction.outcomes(part, "response", moved), moved

    def _average(self, totals_of: Callable[..., np.ndarray]) -> tuple[pd.Index, np.ndarray]:
        """`totals_of` a batch runs first over its groups, and last over their people and sums."""

        def of_part(part: Estimate) -> tuple[pd.Index, np.ndarray]:
            population = self.population(part)
            return population.labels, totals_of(part, population)

        labels, totals = self.estimate.fold(of_part, _add_by_label)
        if not totals[..., 0].reshape(len(labels), -1).any(axis=1).all():
            raise InputError("`weights` must not be all zero in a group.")
        return labels, totals[..., 1:] / totals[..., :1]

    @cached_property
    @np.errstate(all="ignore")
    def averages(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """The groups' labels. Then by setting, and by group and class: the averages, and their
        derivatives in the coefficients."""
        labels, both = self._average(lambda *rows: np.stack([*self._totals(*rows)], axis=1))
        both = np.moveaxis(both, 1, 0).reshape(both.shape[1], -1, both.shape[-1])
        return labels, both[..., 0], both[..., 1:]

    def _totals(self, part: Estimate, population: Population) -> Iterator[np.ndarray]:
        rows, people = Predictors.fitted(part), population.reweighting * part.block.weights
        slopes_of = prediction.slopes_of(_MEAN if self.settings else _slope)
        for k, change in enumerate(self._changes(part)):
            shifts = change.shifts(part.finite_coef, count := len(rows.values))
            values, outside, at = self._by_row(part, rows.values, shifts)
            if outside.any():
                raise self._no_mean(self.settings[k], part.data.index[outside])
            totals = _sums(population.groups, people, population.exposure, values)
            if part.penalty is None:
                gradients = np.zeros((*totals.shape[:2], part.width))
                pieces: list[Any] = [(j, *own) for j, own in enumerate(rows.raw)]
                pieces += [(j - count, design, slots) for j, slots, design in change.pieces]
                for outcome, slopes in enumerate(by_row(slopes_of, part.fixed_model, *at)):
                    for j, design, slots in pieces:
                        sums = design.sum_by(_weighted(people, slopes[j]), population.groups)
                        gradients[:, outcome, slots] += sums
                totals = np.concatenate([totals, gradients], axis=-1)
            yield totals

    def _no_mean(self, setting: Any, rows: pd.Index) -> InputError:
        model = self.estimate.model
        return InputError(
            f"With `{self.name}` set to {setting}, the {model.link.name} link gives a mean outside "
            f"the {model.family.name} family's range in {rows_named(rows)}, so there is no average "
            f"to take. Fit with the {safe_link(model.family)} link, and use `contrast` for the "
            "difference or the ratio."
        )

    @np.errstate(all="ignore")
    def expand(self) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and their derivatives in the coefficients."""
        (_, means, gradients), scale = self.averages, SCALES[self.scale]
        if not self.settings:
            return means[0], self._determined(gradients[0], "alone")
        both = scale.transform(Dual.seed(means.ravel()))
        ends, slopes = both.value.reshape(2, -1), both.tangent.reshape(2, -1, 1)
        if not np.isfinite(ends).all():
            finite = np.isfinite(means).all()
            remedy = 'Use scale="difference"' if finite else "Use less extreme values"
            raise InputError(
                f"This contrast needs average means that are {scale.needs}, and one is "
                f"{means[~np.isfinite(ends)][0]:g}. {remedy}."
            )
        for setting, own in zip(self.settings, gradients, strict=True):
            self._determined(own, f"at {show(setting)}")
        return ends[1] - ends[0], slopes[1] * gradients[1] - slopes[0] * gradients[0]

    def _determined(self, gradients: np.ndarray, how: str) -> np.ndarray:
        """No change of the coefficients that leaves the fit as it is may move the averages."""
        estimate, free = self.estimate, ~self.estimate.kept
        if free.any():
            null, sizes = estimate.solution.null[:, free], estimate.column_sizes
            largest = abs(gradients / sizes).max() * (sizes @ abs(null))
            noise = np.where(estimate.aliased[free], 1e-7, 1e-6) * largest
            if (lost := (abs(gradients @ null) > noise).any(axis=0)).any():
                cause = "aliasing" if estimate.aliased[free][lost].all() else "separation"
                names = listing(np.array(estimate.encoder.terms)[free][lost].tolist())
                raise InputError(
                    f"The data do not determine the effect of `{self.name}` {how}, because of "
                    f"the {cause} of {names}. Drop or merge the terms that have no finite estimate."
                )
        return gradients

    @np.errstate(all="ignore")
    def replicates(self, resamples: "Resamples") -> np.ndarray:
        """Its values for each bootstrap replicate, averaged over the replicate's own rows."""
        estimate, whole = self.estimate, resamples.scheme.estimate
        coefs = resamples.params[:, : estimate.width]
        coefs = coefs if estimate.solution.basis is None else coefs @ estimate.to_coef.T

        def totals_of(part: Estimate, population: Population) -> np.ndarray:
            rows, changes, block = Predictors.fitted(part), self._changes(part), part.block
            place, count = whole.place_of(part.data), len(population.labels)

            def of_run(run: np.ndarray) -> list[np.ndarray]:
                """The rows of a few replicates, end to end."""
                drawn = (resamples.scheme.draw(i)[1] for i in run)
                weights = np.array([block.weights if own is None else own[place] for own in drawn])
                groups = population.groups + count * np.arange(len(run))[:, None]
                predictors, totals = np.hstack([rows.at(resamples.params[i]) for i in run]), []
                for change in changes:
                    shifts = np.hstack([change.shifts(coefs[i], len(predictors)) for i in run])
                    values = self._by_row(part, [*predictors], [*shifts])[0]
                    people = population.reweighting * weights
                    totals.append(_sums(groups, people, population.exposure, values))
                return totals

            size = _ROWS_AT_ONCE // len(block.y) + 1
            runs = np.split(np.arange(len(coefs)), range(size, len(coefs), size))
            totals = np.concatenate([*map(of_run, runs)], axis=1)
            return np.moveaxis(totals.reshape(len(changes), len(coefs), count, -1, 2), 2, 0)

        means = np.moveaxis(self._average(totals_of)[1], 0, 2)
        means = SCALES[self.scale].transform(means.reshape(*means.shape[:2], -1))
        return means[1] - means[0] if self.settings else means[0]


def _weighted(people: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A row that stands for nobody may hold anything."""
    return people * values if people.all() else np.where(people == 0, 0, people * values)


def _sums(groups: np.ndarray, people: np.ndarray, exposure: Any, values: np.ndarray) -> np.ndarray:
    """By group and class: the people's exposure, and their total of `values`."""
    exposure = np.bincount(groups := groups.ravel(), (people * exposure).ravel())
    sums = [(exposure, np.bincount(groups, _weighted(people.ravel(), own))) for own in values]
    return np.transpose(sums, (2, 0, 1))


def _add_by_label(*parts: tuple[pd.Index, np.ndarray]) -> tuple[pd.Index, np.ndarray]:
    labels = parts[0][0].union(parts[1][0])
    total = np.zeros((len(labels), *parts[0][1].shape[1:]))
    for own, sums in parts:
        total[labels.get_indexer(own)] += sums
    return labels, total


@np.errstate(all="ignore")
def by_delta(effect: Effect, covariance: Covariance, level: float) -> dict[str, np.ndarray]:
    """The covariates are taken as fixed. A ratio's interval and test are on the log scale."""
    values, gradients = effect.expand()
    if effect.estimate.penalty is not None:
        return {"estimate": np.exp(values) if effect.is_ratio else values}
    if effect.estimate.solution.basis is not None:
        gradients = gradients @ effect.estimate.to_coef
    table = wald.table(values, covariance.errors(gradients), level, covariance.df_of(gradients))
    if effect.is_ratio:
        table |= {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
        table["se"] = table["se"] * table["estimate"]
    return table


@np.errstate(all="ignore")
def by_bootstrap(effect: Effect, resamples: "Resamples", level: float) -> dict[str, np.ndarray]:
    """Percentile limits, and the p-value at which one of them would touch no effect."""
    values, draws = effect.expand()[0], effect.replicates(resamples)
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
