"""Averages of a fit's outcome: at settings of some variables, or of its slope in one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.dependence import Need
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.data.columns import show
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import prediction
from glmjax.inference.averaged import parameters
from glmjax.inference.expansions import Expansion
from glmjax.inference.population import Population, weighted
from glmjax.inference.predictors import Predictors
from glmjax.inference.remedies import for_separation, safe_link
from glmjax.inference.variables import Change, Piece, Setting, Variables
from glmjax.inference.words import listing, rows_named
from glmjax.numerics.control import Array

if TYPE_CHECKING:
    from glmjax.inference.bootstrap import Resamples


class Scale(NamedTuple):
    """A contrast is the difference of two averages of an outcome, after `transform`."""

    outcome: str
    transform: Callable[[Any], Any] | None = None  # if there is one, it is shown as a ratio
    needs: str = "finite"


SCALES = {
    "difference": Scale("response"),
    "ratio": Scale("response", np.log, "positive"),
    "odds_ratio": Scale("response", lambda risk: np.log(risk / (1 - risk)), "risks"),
    "link": Scale("link"),
}


def choose_scale(scale: str, estimate: Estimate) -> Scale:
    def is_share(part: Estimate) -> bool:
        return part.family.categorical or 0 <= part.block.y.min() <= part.block.y.max() <= 1

    if choose("scale", scale, SCALES) == "odds_ratio" and not estimate.fold(is_share, min):
        raise InputError('An odds ratio needs a response from 0 to 1. Use scale="ratio".')
    return SCALES[scale]


_ROWS_AT_ONCE = 2**15


@cache
def _slope_of(name: str) -> prediction.OfRows:
    def slope(model: Model, *both: Array) -> Array:
        """From the predictors and then their own slopes."""
        half = len(both) // 2
        return prediction.along(prediction.outcome(name), model, both[:half], both[half:])

    return slope


@cache
def _weighted_of(name: str, sloped: bool) -> prediction.OfRows:
    """One program, since a pass over the rows costs more than what it computes."""
    f = _slope_of(name) if sloped else prediction.outcome(name)

    def weighted(model: Model, people: Array, *both: Array) -> Array:
        at, half = [own + jnp.zeros_like(people) for own in both], len(both) // 2
        at = at if sloped else [*map(jnp.add, at[:half], at[half:])]
        terms = jnp.hstack([f(model, *at)[:, None], prediction.slopes_of(f)(model, *at)])
        return jnp.where(people == 0, 0, people * terms)

    return weighted


class Outcomes(NamedTuple):
    """What effects and means average: the outcome in rows whose predictors are shifted, or if
    `sloped`, its slope as they move at those rates."""

    estimate: Estimate
    name: str
    predictors: Sequence[np.ndarray]
    shifts: Sequence[Any]
    sloped: bool = False

    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """By class and row, and the rows that have no mean."""
        estimate, name, predictors, shifts, sloped = self
        if sloped:
            slopes = by_row(_slope_of(name), estimate.fixed_model, *predictors, *shifts)
            return slopes, np.zeros(0, bool)
        return prediction.outcomes(estimate, name, [*map(np.add, predictors, shifts)])

    def weighted(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same times the rows' people, with a middle axis: the value, and then its derivative
        in each predictor and in any rate."""
        estimate, name, predictors, shifts, sloped = self
        model, outside = estimate.fixed_model, np.zeros(0, bool)
        if name != "link":
            estimate.shared.require(Need.MEANS)
        terms = by_row(_weighted_of(name, sloped), model, people, *predictors, *shifts)
        if not sloped and (model.bounded or np.isinf(predictors[0]).any()):
            values, outside = self.values()
            terms[:, 0] = weighted(people, values)
        elif model.bounded:  # a random effect may take a row past the link's pole
            outside = np.isnan(terms[0, 0]) & np.isfinite(np.array(predictors)).all(axis=0)
        return terms, outside


def at_averages(
    estimate: Estimate, outcome: str, offset: np.ndarray, gradients: np.ndarray
) -> Expansion:
    """By cell and class: the outcome, from each cell's offset and its predictors' gradients."""
    eta, *further = (gradients[..., : estimate.width] @ estimate.finite_coef).T
    outcomes = Outcomes(estimate, outcome, [eta + offset, *further], [0.0] * (1 + len(further)))
    terms, outside = outcomes.weighted(np.ones(len(eta)))
    if outside.any():
        raise _no_mean(estimate.model, "On the grid", f"{outside.sum():,} of the cells")
    values, gradients = terms[:, 0].T.ravel(), np.einsum("cjn,njp->ncp", terms[:, 1:], gradients)
    return Expansion.of(estimate, values, gradients.reshape(len(values), -1))


def _no_mean(model: Model, when: str, where: str) -> InputError:
    return InputError(
        f"{when}, the {model.link.name} link gives a mean outside the {model.family.name} "
        f"family's range in {where}, so there is no average to take. Fit with the "
        f"{safe_link(model.family)} link, and use `contrast` for the difference or the ratio."
    )


@dataclass(frozen=True, eq=False)
class Averages:
    """Over fitted rows: of the outcome at each of `settings`, or without any, of its slope."""

    estimate: Estimate
    population: Callable[[Estimate], Population]  # of each batch
    name: str
    settings: Sequence[Setting] = ()  # each of `name`, and perhaps of other variables
    outcome: str = "response"

    def _variables(self, part: Estimate) -> Variables:
        variables = Variables(part.data, (*self.settings[0],) if self.settings else (self.name,))
        if part.diverging[variables.entered].any() and not part.family.joint:
            # Its predictor is infinite, and would hide that.
            names = " or ".join(f"`{name}`" for name in variables.names)
            raise InputError(
                f"Separation leaves a coefficient of {names} without a finite estimate, so "
                f"its effect has no standard error: {for_separation(part.model)}."
            )
        return variables

    def _changes(self, variables: Variables) -> Iterator[Change]:
        return variables.set_to(self.settings) if self.settings else iter([variables.derivative()])

    def _rest(
        self, rows: Predictors, variables: Variables, values: Sequence[np.ndarray], coef: np.ndarray
    ) -> list[np.ndarray]:
        """Predictors, without what the settings replace."""
        rest, replaced = list(values), coef * variables.entered
        if self.settings:
            for j, (design, slots) in enumerate(rows.raw):
                rest[j] = (
                    rest[j] - design.times(replaced[slots]) if replaced[slots].any() else rest[j]
                )
            rest[0] = rest[0] - variables.offset if np.ndim(variables.offset) else rest[0]
        return rest

    def _outcomes(self, part: Estimate, rest: Sequence[np.ndarray], shifts: Any) -> Outcomes:
        return Outcomes(part, self.outcome, rest, shifts, sloped=not self.settings)

    def _average(self, totals_of: Callable[..., np.ndarray]) -> tuple[pd.Index, np.ndarray]:
        """`totals_of` a batch runs first over its groups, and last over their sizes and sums."""

        def of_part(part: Estimate) -> tuple[pd.Index, np.ndarray]:
            population = self.population(part)
            return population.labels, totals_of(part, population)

        labels, totals = self.estimate.fold(of_part, _add_by_label)
        if not totals[..., 0].reshape(len(labels), -1).any(axis=1).all():
            raise InputError("`weights` must not be all zero in a group.")
        return labels, totals[..., 1:] / totals[..., :1]

    @cached_property
    @np.errstate(all="ignore")
    def expansion(self) -> tuple[pd.Index, Expansion]:
        """The groups' labels, and the averages by group, setting and class."""
        totals = self._linear_totals if self.outcome == "link" else self._totals
        labels, both = self._average(lambda *rows: np.stack([*totals(*rows)], axis=1))
        both = both.reshape(-1, *both.shape[2:])
        if self.outcome == "link":
            return labels, at_averages(self.estimate, "link", both[:, 0, 0], both[..., 1:])
        both = both.reshape(-1, both.shape[-1])
        return labels, Expansion.of(self.estimate, both[:, 0], both[:, 1:])

    def _totals(self, part: Estimate, population: Population) -> Iterator[np.ndarray]:
        """By group and class: its size, and the sums of the outcome and of its gradient."""
        rows, variables = Predictors.fitted(part), self._variables(part)
        people, count = population.people(part), len(rows.raw)
        rest = self._rest(rows, variables, rows.values, part.finite_coef)
        sizes = population.total(people * population.exposure)
        for k, change in enumerate(self._changes(variables)):
            outcomes = self._outcomes(part, rest, change.shifts(part.finite_coef, count))
            terms, outside = outcomes.weighted(people)
            if outside.any():
                setting = self.settings[k] if self.settings else {}
                held = [f"`{name}` set to {own}" for name, own in setting.items()]
                when = listing(held or ["its random effects"])
                raise _no_mean(part.model, f"With {when}", rows_named(part.data.index[outside]))
            totals = np.zeros((len(sizes), len(terms), 2 + part.width))
            totals[..., 0] = sizes[:, None]
            totals[..., 1] = np.transpose([population.total(own) for own in terms[:, 0]])
            for c, slopes in enumerate(() if part.penalty else terms[:, 1:]):
                gradients = totals[:, c, 2:]
                for own, (design, slots) in zip(slopes, rows.raw, strict=False):
                    gradients[:, slots] = population.total(own, design)
                if self.settings:
                    gradients[:, variables.entered] = 0
                for piece in change.pieces:
                    sums = population.total(slopes[piece.predictor - count], piece.design)
                    gradients[:, piece.slots] += _spread(piece, sums)
                if (pulls := part.shared.pulls(slopes[0], population.groups)).size:
                    totals = np.concatenate([totals, pulls[:, None]], axis=-1)
            yield totals

    def _linear_totals(self, part: Estimate, population: Population) -> Iterator[np.ndarray]:
        """By group and predictor: its size, and the sums of the offset and of the design. So the
        rows are passed over once, however many settings there are."""
        rows, variables = Predictors.fitted(part), self._variables(part)
        people = population.people(part)
        rest = np.zeros((len(population.labels), len(rows.raw), 2 + part.width))
        rest[..., 0] = sizes = population.total(people)[:, None]
        if self.settings:
            offset = part.block.offset - variables.offset - np.log(population.exposure)
            rest[:, 0, 1] = population.total(people * offset)
            for j, (design, slots) in enumerate(rows.raw):
                rest[..., 2:][:, j, slots] = (
                    population.total(people, design) * ~variables.entered[slots]
                )
        if (pulls := part.shared.pulls(people * bool(self.settings), population.groups)).size:
            rest = np.concatenate([rest, pulls[:, None]], axis=-1)
        known: dict[int, tuple[Any, np.ndarray]] = {}
        for change in self._changes(variables):
            totals, before, known = rest.copy(), known, {id(None): (None, sizes)}
            moved = np.ndim(change.offset)
            totals[:, 0, 1] += (
                population.total(people * change.offset) if moved else sizes[:, 0] * change.offset
            )
            for piece in change.pieces:
                if (key := id(piece.design)) not in known:
                    known[key] = before.get(key) or (
                        piece.design,
                        population.total(people, piece.design),
                    )
                totals[:, piece.predictor, 2 + piece.slots] += _spread(piece, known[key][1])
            yield totals

    @np.errstate(all="ignore")
    def replicates(self, resamples: "Resamples") -> np.ndarray:
        """By setting and bootstrap replicate, and then by group and class: the averages over the
        replicate's own rows."""
        estimate, whole = self.estimate, resamples.scheme.estimate
        if estimate.width > whole.width:  # it is averaged over random effects
            resamples = replace(
                resamples, params=parameters(whole, resamples.params, resamples.factors)
            )
        coefs = resamples.params[:, : estimate.width]
        coefs = coefs if estimate.solution.basis is None else coefs @ estimate.to_coef.T

        def totals_of(part: Estimate, population: Population) -> np.ndarray:
            rows, variables, block = Predictors.fitted(part), self._variables(part), part.block
            place, count = whole.place_of(part.data), len(population.labels)
            changes, n = [*self._changes(variables)], len(block.y)
            exposure = 1.0 if self.outcome == "link" else population.exposure

            def of_run(run: np.ndarray) -> list[np.ndarray]:
                """The rows of a few replicates, end to end."""
                drawn = (resamples.scheme.draw(i)[1] for i in run)
                weights = np.array([block.weights if own is None else own[place] for own in drawn])
                people, totals = population.reweighting * weights, []
                groups = (population.groups + count * np.arange(len(run))[:, None]).ravel()
                sizes = np.bincount(groups, (people * exposure).ravel())
                rest = np.hstack(
                    [
                        self._rest(rows, variables, resamples.predictors(rows, i), coefs[i])
                        for i in run
                    ]
                )
                for change in changes:
                    shifts = np.empty((len(rest), len(run), n))
                    for k, i in enumerate(run):
                        for own, shift in zip(
                            shifts, change.shifts(coefs[i], len(rest)), strict=True
                        ):
                            own[k] = shift
                    values = self._outcomes(part, [*rest], shifts.reshape(rest.shape)).values()[0]
                    sums = (np.bincount(groups, own) for own in weighted(people.ravel(), values))
                    totals.append(np.transpose([(sizes, own) for own in sums], (2, 0, 1)))
                return totals

            size = _ROWS_AT_ONCE // n + 1
            runs = np.split(np.arange(len(coefs)), range(size, len(coefs), size))
            totals = np.concatenate([*map(of_run, runs)], axis=1)
            return np.moveaxis(totals.reshape(len(changes), len(coefs), count, -1, 2), 2, 0)

        means = np.moveaxis(self._average(totals_of)[1], 0, 2)
        return means.reshape(*means.shape[:2], -1)


def _spread(piece: Piece, sums: np.ndarray) -> np.ndarray:
    """By group: the sums of a piece's columns, from those of its design's."""
    return sums.reshape(len(sums), -1)[:, piece.sources] * piece.multiples


def _add_by_label(*parts: tuple[pd.Index, np.ndarray]) -> tuple[pd.Index, np.ndarray]:
    labels = parts[0][0].union(parts[1][0])
    total = np.zeros((len(labels), *parts[0][1].shape[1:]))
    for own, sums in parts:
        total[labels.get_indexer(own)] += sums
    return labels, total


class Effect(NamedTuple):
    """An average slope, or the contrast of the averages at two settings."""

    averages: Averages
    scale: Scale

    @property
    def ends(self) -> np.ndarray:
        """The places of the averages: by setting, and then by group and class."""
        labels, means = self.averages.expansion
        count = len(self.averages.settings) or 1
        return np.hstack([*np.arange(len(means.values)).reshape(len(labels), count, -1)])

    def expand(self) -> Expansion:
        """By group and class. A ratio's is of its logarithm."""
        means, name = self.averages.expansion[1], self.averages.name
        hows = [f"at {show(own[name])}" for own in self.averages.settings] or ["alone"]
        ends = transformed(means, self.scale) if self.averages.settings else means
        effect = ends.differences(*self.ends[::-1]) if self.averages.settings else ends
        if self.scale.outcome == "link":  # on which a difference may exist without its ends
            checks = {"on the link scale": effect}
        else:
            alike = means._replace(sizes=np.full_like(means.sizes, means.sizes.max()))
            checks = dict(zip(hows, map(alike.take, self.ends), strict=True))
        for how, own in checks.items():
            if own.obstacle:
                raise InputError(
                    f"The data do not determine the effect of `{name}` {how}, {own.obstacle}"
                )
        return effect._replace(sizes=np.full(len(effect.values), np.inf))

    @np.errstate(all="ignore")
    def by_bootstrap(self, resamples: "Resamples", level: float) -> dict[str, np.ndarray]:
        """Percentile limits, and the p-value at which one of them would touch no effect."""
        values, draws = self.expand().values, self.averages.replicates(resamples)
        draws = (self.scale.transform or np.asarray)(draws)
        draws = draws[1] - draws[0] if self.averages.settings else draws[0]
        beyond = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
        p_value = np.minimum(2 * (beyond + 1) / ((~np.isnan(draws)).sum(axis=0) + 1), 1)
        if self.scale.transform:
            values, draws = np.exp(values), np.exp(draws)
        lower, upper = resamples.limits(draws, values, level)
        return {
            "estimate": values,
            "se": np.ma.masked_invalid(draws).std(axis=0, ddof=1).filled(np.nan),
            "lower": lower,
            "upper": upper,
            "p_value": np.where(np.isnan(lower), np.nan, p_value),
        }


def transformed(means: Expansion, scale: Scale) -> Expansion:
    ends = means.through(scale.transform) if scale.transform else means
    if not (finite := np.isfinite(ends.values)).all():
        remedy = (
            'Use scale="difference"'
            if np.isfinite(means.values).all()
            else "Use less extreme values"
        )
        raise InputError(
            f"This contrast needs average means that are {scale.needs}, and one is "
            f"{means.values[~finite][0]:g}. {remedy}."
        )
    return ends
