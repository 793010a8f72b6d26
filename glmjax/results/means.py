"""The result of `fit.means`: adjusted means, and comparisons among them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.link import REAL
from glmjax.core.rowwise import by_row
from glmjax.data.columns import show
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import effects, multiplicity, prediction, wald
from glmjax.inference.expansions import Evidence, Expansion
from glmjax.inference.rubin import Estimates
from glmjax.inference.words import listing
from glmjax.results.measures import main_measure
from glmjax.results.report import describe_evidence
from glmjax.results.summary import Summary, number


class Layout(NamedTuple):
    """Quantities by group, level and class. Those that differ only in level are compared."""

    groups: pd.DataFrame  # a row for each, and perhaps no columns
    variable: str
    levels: list[Any]
    classes: list[Any]

    def keys(self, middle: Mapping[str, Any], count: int) -> pd.Index:
        """For `count` rows in each group and class, which the columns of `middle` tell apart."""
        shape = len(self.groups), count, len(self.classes) or 1
        group, row, k = np.unravel_index(np.arange(np.prod(shape)), shape)
        keys = [pd.Index(self.groups[name]).take(group) for name in self.groups]
        keys += [pd.Index(own, name=name).take(row) for name, own in middle.items()]
        keys += [pd.Index(self.classes, name="class").take(k)] if self.classes else []
        return pd.MultiIndex.from_arrays(keys) if keys[1:] else [*keys, pd.RangeIndex(count)][0]

    def pairs(
        self,
        evidence: Evidence,
        expansions: Sequence[Expansion],
        adjust: str,
        level: float,
        as_ratios: bool,
    ) -> pd.DataFrame:
        choose("adjust", adjust, ("tukey", "holm", "none"))
        first, second = np.triu_indices(len(self.levels), 1)
        return self.compare(evidence, expansions, first, second, adjust, level, as_ratios)

    def compare(
        self,
        evidence: Evidence,
        expansions: Sequence[Expansion],
        first: np.ndarray,
        second: np.ndarray,
        adjust: str,
        level: float,
        as_ratios: bool,
    ) -> pd.DataFrame:
        """The levels at the places `first`, less those at `second`."""
        if len(self.levels) < 2:
            raise InputError(f"There is nothing to compare: `{self.variable}` has only one level.")
        places = np.arange(len(expansions[0].values)).reshape(
            len(self.groups), len(self.levels), -1
        )
        gaps = [
            own.differences(places[:, first].ravel(), places[:, second].ravel())
            for own in expansions
        ]
        found = _known(evidence, gaps, "comparisons")
        statistics, df = np.broadcast_arrays(wald.statistic(found.values, found.se), found.df)
        quantiles, p = wald.quantile(level, df) + np.zeros(len(df)), wald.p_value(statistics, df)
        families = np.arange(len(df)).reshape(len(self.groups), len(first), -1).transpose(0, 2, 1)
        for family in families.reshape(-1, len(first)) if adjust != "none" else ():
            if not (tested := np.isfinite(p[family])).any():
                continue
            at = family[tested]
            own = statistics[at], df[at], level
            if adjust == "tukey":
                adjusted = multiplicity.tukey(*own, len({*first[tested], *second[tested]}))
            elif adjust == "dunnett":
                adjusted = multiplicity.dunnett(*own, evidence.matrix(gaps, at))
            else:
                adjusted = multiplicity.holm(*own)
            quantiles[at], p[at] = adjusted
        columns = evidence.table(found, level, as_ratios, (quantiles * found.se, p))
        row = np.arange(len(df)) // places.shape[2] % len(first)
        levels = pd.Index(self.levels, tupleize_cols=False)
        names = {"first": levels.take(first[row]).array, "second": levels.take(second[row]).array}
        return pd.DataFrame(names | columns, self.keys({}, len(first)))


def _known(evidence: Evidence, expansions: Sequence[Expansion], what: str) -> Estimates:
    if obstacle := next(filter(None, (own.obstacle for own in expansions)), None):
        message = f"Some {what} are NaN: the data do not determine them, {obstacle}"
        warnings.warn(message, FitWarning, stacklevel=4)
    return evidence.on(expansions)


class Request(NamedTuple):
    """What the means are of."""

    scale: str
    over: str
    held: Mapping[str, Any]
    unit: str | None
    again: Callable[[list[Any]], "Means"]  # at other levels


@dataclass(frozen=True, eq=False, repr=False)
class Means:
    """The result of `fit.means`. It prints as a table."""

    _evidence: Evidence
    _expansions: Sequence[Expansion]
    _layout: Layout
    _request: Request
    _links: Sequence[Expansion] = ()  # if each mean is a function of one

    @property
    def _estimate(self) -> Estimate:
        return self._expansions[0].estimate

    @np.errstate(all="ignore")
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """`estimate`, `se`, `lower` and `upper`: by group, then by level, then by any class.

        An interval stays within the response's range. It is made on the link scale for a grid, and
        over rows on the logit scale for a risk and the log scale for a positive mean.
        """
        estimate, request, layout = self._estimate, self._request, self._layout
        as_response = request.scale == "response" and self._evidence.has_errors
        if as_response and self._links:
            eta, se, df, _ = _known(self._evidence, self._links, "means")
            values = effects.Outcomes(estimate, "response", [eta], [0.0]).values()[0][0]
            quantile = wald.quantile(level, df) + 0 * eta
            band = values, *by_row(prediction.carry_over, estimate.fixed_model, eta, se, quantile)
        else:
            values, se, df, _ = _known(self._evidence, self._expansions, "means")
            bounds, reach = (
                estimate.family.means if as_response else REAL,
                wald.quantile(level, df) * se,
            )
            band = values, se, *(prediction.within(bounds, values, own) for own in (-reach, reach))
        columns = dict(zip(prediction.Band._fields, band, strict=True))
        table = pd.DataFrame(
            columns, layout.keys({layout.variable: layout.levels}, len(layout.levels))
        )
        table.columns.name = request.unit
        return table if self._evidence.has_errors else table[["estimate"]]

    def pairs(
        self, adjust: str = "tukey", *, ratio: bool = False, level: float = 0.95
    ) -> pd.DataFrame:
        """Each level against each later one in its group: `first`, `second`, their difference as
        the `estimate`, `se`, `lower`, `upper` and `p_value`.

        Args:
            adjust: `"tukey"`, `"holm"` or `"none"`, for the intervals and tests within each group.
                Holm's intervals are Bonferroni's.
            ratio: For `first / second`. On a log or logit link's scale, that is the exponential
                of the difference, such as an odds ratio.
            level: Of the intervals.
        """
        table = self._layout.pairs(self._evidence, self._compared(ratio), adjust, level, ratio)
        return table.rename_axis(columns=None if ratio else self._request.unit)

    def versus(
        self,
        reference: Any = None,
        adjust: str = "dunnett",
        *,
        ratio: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each other level against `reference`, in the columns of `pairs`.

        The default is the first level, and a number need not be among them. `adjust` is
        `"dunnett"`, `"holm"` or `"none"`. Along a curve, Dunnett's gives a simultaneous band.
        """
        choose("adjust", adjust, ("dunnett", "holm", "none"))
        levels, request = self._layout.levels, self._request
        reference = levels[0] if reference is None else reference
        if np.ndim(reference):
            raise InputError(f"The reference is {show(reference)}. Give one value.")
        if reference not in levels:
            means = request.again([*levels, reference])
            return means.versus(reference, adjust, ratio=ratio, level=level)
        first = np.delete(np.arange(len(levels)), at := levels.index(reference))
        both = self._evidence, self._compared(ratio), first, np.full_like(first, at)
        table = self._layout.compare(*both, adjust, level, ratio)
        return table.rename_axis(columns=None if ratio else request.unit)

    def _compared(self, ratio: bool) -> Sequence[Expansion]:
        """What a comparison takes the difference of."""
        if ratio and self._request.scale == "response":
            if min(own.values.min() for own in self._expansions) <= 0:
                raise InputError("A ratio needs means that are positive. Leave out `ratio`.")
            return [own.through(np.log) for own in self._expansions]
        if ratio and not main_measure(self._estimate).is_ratio:
            raise InputError(
                f"A difference on the {self._estimate.model.link.name} link's scale is not the "
                'logarithm of a ratio. Use scale="response", or leave out `ratio`.'
            )
        return self._expansions

    @property
    def _quantity(self) -> str:
        estimate, request = self._estimate, self._request
        response = estimate.data.response
        if request.scale == "link":
            return request.unit or f"{estimate.model.link.name}({response})"
        if estimate.family.categorical or estimate.family.takes_trials or estimate.yes_or_no:
            return f"Probability of {response}" + f" = {estimate.data.success}" * bool(
                estimate.data.success
            )
        return request.unit or f"Mean {response}"

    def summary(self, level: float = 0.95) -> Summary:
        """The table that `print` shows."""
        table, request, covariances = self.tidy(level), self._request, self._evidence.covariances
        keys = table.index.to_frame(index=False).astype(object).map(_shown)
        labels = [", ".join(f"{k}: {v}" for k, v in row.items()) for row in keys.to_dict("records")]
        names = "Estimate", "SE", f"Lower {100 * level:g}%", f"Upper {100 * level:g}%"
        columns = {
            name: [number(value, 3 if name == "SE" else 4) for value in table[key]]
            for name, key in zip(names, table, strict=False)
        }
        held = [f"{name} = {_shown(value)}" for name, value in request.held.items()]
        notes = [f"Averaged over {request.over}" + (f", at {listing(held, 12)}." if held else ".")]
        notes += describe_evidence(covariances) if self._evidence.has_errors else []
        return Summary("Adjusted means", [self._quantity], labels, columns, [*filter(None, notes)])

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
