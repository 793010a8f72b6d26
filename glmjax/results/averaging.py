"""Slopes, contrasts and adjusted means, of one fit or pooled over several imputations."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.data.columns import is_vector
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import effects, grid, wald
from glmjax.inference.averaged import at_zero
from glmjax.inference.covariance import Covariance
from glmjax.inference.effects import Averages, Effect
from glmjax.inference.expansions import Evidence, Expansion
from glmjax.inference.population import Population, exposure_in, exposures_for
from glmjax.inference.variables import Setting, require_variable
from glmjax.results.base import Base
from glmjax.results.means import Layout, Means, Request
from glmjax.results.predictions import by_class
from glmjax.results.table import reading

if TYPE_CHECKING:
    from glmjax.inference.bootstrap import Resamples

_RESAMPLING = ("n", "seed", "kind", "cluster", "strata")
_Varied = Mapping[str, list[Any]]


class Averaging:
    @property
    def _members(self) -> Sequence[Base]:
        raise NotImplementedError

    def _evidence(self, covariances: Sequence[Covariance]) -> Evidence:
        return Evidence(covariances)

    @property
    def _averaged_evidence(self) -> Evidence:
        return self._evidence([fit._averaged for fit in self._members])

    def _resamples(self, **resampling: Any) -> "Resamples":
        raise InputError("A pooled fit has no bootstrap. Leave out `method`.")

    def slope(
        self,
        variable: str,
        *,
        scale: str = "response",
        by: Any = None,
        pairs: str | None = None,
        weights: Any = None,
        per: str | None = None,
        level: float = 0.95,
        method: str = "delta",
        **resampling: Any,
    ) -> pd.DataFrame:
        """The average marginal effect: the mean's derivative in a column of the data.

        It passes through transforms and interactions, and is averaged over the fitted rows with
        their weights. The columns are `estimate`, `se`, `lower`, `upper` and `p_value`. With an
        exposure or an offset, the table's `columns.name` gives the unit. A penalised fit
        gives only the `estimate`, unless by the bootstrap.

        Args:
            variable: The data's column, without any transform.
            scale: `"response"`, or `"link"` for the slope of the linear predictor.
            by: A column, or a list of their names, for one average in each group.
            pairs: `"tukey"`, `"holm"` or `"none"`, to compare the groups' effects in pairs with
                that adjustment, in the table that `Means.pairs` gives.
            weights: A column or values to average with, in place of the fit's `weights`.
            per: `"exposure"` for a rate, or `"row"` for the mean of a row. The default is a rate
                if the model has an exposure, unless that is the variable.
            level: Of the interval.
            method: `"delta"`, or `"bootstrap"` for percentile intervals.
            resampling: For the bootstrap, its `n`, `seed`, `kind`, `cluster` and `strata`.
        """
        own = effects.Scale(choose("scale", scale, ("response", "link")))
        found, unit = self._effects(variable, (), own, variable, by, weights, per)
        return self._table(found, unit, pairs, level, method, resampling)

    def contrast(
        self,
        variable: str,
        reference: Any,
        value: Any,
        scale: str = "difference",
        *,
        by: Any = None,
        pairs: str | None = None,
        weights: Any = None,
        per: str | None = None,
        level: float = 0.95,
        method: str = "delta",
        **resampling: Any,
    ) -> pd.DataFrame:
        """The average mean with `variable` at `value` in every row, against that at `reference`.

        `scale` is `"difference"`, `"ratio"`, `"odds_ratio"`, or `"link"` for the difference in
        the linear predictor. A ratio's interval is made on the log scale, and its `se` is that of
        the ratio itself. The two averages are in the columns `mean_reference` and `mean_value`.
        The rest is as for `slope`.
        """
        if scale == "odds_ratio" and (per := per or "row") == "exposure":
            raise InputError('A rate has no odds. Use scale="ratio", or leave out `per`.')
        own = effects.choose_scale(scale, self._members[0]._estimate)
        settings, label = (
            [{variable: reference}, {variable: value}],
            f"{variable}: {value} vs {reference}",
        )
        found, unit = self._effects(variable, settings, own, label, by, weights, per)
        table = self._table(found, unit, pairs, level, method, resampling)
        if pairs is None:
            means = [effect.averages.expansion[1] for effect in found]
            known = np.mean(
                [
                    np.where(m.drift.any(axis=1) & (scale == "link"), np.nan, m.values)
                    for m in means
                ],
                axis=0,
            )
            table["mean_reference"], table["mean_value"] = known[found[0].ends]
        return table

    def means(
        self,
        variable: str,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        average: str = "rows",
        scale: str = "response",
        weights: Any = None,
        per: str | None = None,
    ) -> Means:
        """The adjusted mean at each level of a variable, with intervals and comparisons.

        Args:
            variable: The data's column. A number with many values needs some in `at`.
            by: A column, or a list of their names, for means in each group. Over rows, a group is
                the rows that belong to it, unless `at` sets that column too.
            at: Values to set variables to. Several values give means for each.
            average: `"rows"` averages the prediction over the fitted rows, with their weights.
                `"grid"` averages the linear predictor over all combinations of the other factors'
                levels, with numbers at their means, and predicts there.
            scale: `"response"` or `"link"`.
            weights: Over rows, as for `slope`.
            per: As for `slope`.

        >>> import glmjax as gj
        >>> trial = {"arm": [*"aabb"], "old": [0, 1, 0, 1], "ill": [3, 4, 1, 9]}
        >>> fit = gj.glm("ill ~ arm * old", trial, "binomial", trials=[30, 10, 10, 30])
        >>> fit.means("arm").tidy()["estimate"].round(3).tolist()
        [0.25, 0.2]
        """
        estimate, at = self._members[0]._estimate, {} if at is None else at
        if not hasattr(at, "keys"):
            raise InputError('Give `at` as a dict, such as {"age": 60} or {"age": [40, 60]}.')
        keys = [] if by is None else several(estimate, by)
        names = [key for key in keys if isinstance(key, str)]
        if variable in names:
            raise InputError(
                f"`by` must be other than `{variable}`, which has a mean for each level."
            )
        on_grid = choose("average", average, ("rows", "grid")) == "grid"
        if on_grid and (weights is not None or len(names) < len(keys)):
            raise InputError(
                "A balanced grid has no rows, so it takes no `weights`, and its `by` names "
                'variables of the model. Use average="rows".'
            )
        values = {}
        for name in (*(v for v in names if on_grid or v in at), *dict(at), variable):
            _refuse_absorbed(estimate, name)
            require_variable(estimate.encoder, name)
            given = at[name] if name in at else grid.levels_of(estimate, name)
            values[name] = list(dict.fromkeys(given)) if is_vector(given) else [given]
            if not values[name]:
                raise InputError(f"`at` gives no value for `{name}`. Give one or more.")
        levels = values.pop(variable)
        varied = {v: own for v, own in values.items() if v in names or is_vector(at.get(v))}
        held = {name: own[0] for name, own in values.items() if name not in varied}
        subgroups = [key for key in keys if not (isinstance(key, str) and key in varied)]
        choose("scale", scale, ("response", "link"))
        if on_grid:
            return self._on_grid(variable, varied, held, per, scale, levels)
        return self._over_rows(variable, varied, held, subgroups, weights, per, scale, levels)

    def _on_grid(
        self,
        variable: str,
        varied: _Varied,
        held: Setting,
        per: str | None,
        scale: str,
        levels: list[Any],
    ) -> Means:
        groups, cells = _cells(variable, levels, varied, held)
        named, unit = _exposures(self._members[0], list(cells[0]), per, scale)
        expansions, links, typical = [], [], []
        covariances = [at_zero(fit._covariance) for fit in self._members]
        for estimate in (own.estimate.uncentred for own in covariances):
            typical.append(grid.held_at(estimate, cells[0]))
            averages = grid.predictors(estimate, [typical[-1] | own for own in cells], named)
            expansions.append(effects.at_averages(estimate, scale, *averages))
            if scale == "response" and not estimate.family.joint:
                links.append(effects.at_averages(estimate, "link", *averages))
        numbers = (name for name in typical[0] if name not in named.values())
        shown = {**held, **{name: np.mean([own[name] for own in typical]) for name in numbers}}
        again = partial(self._on_grid, variable, varied, held, per, scale)
        request = Request(scale, "a balanced grid, on the link scale", shown, unit, again)
        layout = Layout(groups, variable, levels, self._classes(scale))
        return Means(self._evidence(covariances), expansions, layout, request, links)

    def _over_rows(
        self,
        variable: str,
        varied: _Varied,
        held: Setting,
        by: list[Any],
        weights: Any,
        per: str | None,
        scale: str,
        levels: list[Any],
    ) -> Means:
        groups, cells = _cells(variable, levels, varied, held)
        named, unit = _exposures(self._members[0], list(cells[0]), per, scale)
        found = [
            Averages(*_population(fit, "", by, weights, named), variable, cells, scale)
            for fit in self._members
        ]
        groups = _labels(found).to_frame(index=False).merge(groups, "cross") if by else groups
        again = partial(self._over_rows, variable, varied, held, by, weights, per, scale)
        request = Request(scale, "the rows", held, unit, again)
        layout = Layout(groups, variable, levels, self._classes(scale))
        return Means(self._averaged_evidence, [own.expansion[1] for own in found], layout, request)

    def _classes(self, scale: str) -> list[Any]:
        first: Any = self._members[0]
        return first._labels(scale)

    def _effects(
        self,
        variable: str,
        settings: Sequence[Setting],
        scale: effects.Scale,
        label: str,
        by: Any,
        weights: Any,
        per: str | None,
    ) -> tuple[list[Effect], str | None]:
        """In each fit, and their unit. Without groups, the one row has the `label`."""
        _refuse_absorbed(self._members[0]._estimate, variable)
        named, unit = _exposures(first := self._members[0], [variable], per, scale.outcome)
        keys = [] if by is None else several(first._estimate, by)
        found = [
            Averages(
                *_population(fit, label, keys, weights, named), variable, settings, scale.outcome
            )
            for fit in self._members
        ]
        return [Effect(own, scale) for own in found], unit

    def _table(
        self,
        found: list[Effect],
        unit: str | None,
        pairs: str | None,
        level: float,
        method: str,
        resampling: dict[str, Any],
    ) -> pd.DataFrame:
        wald.tail_area(level)
        for option in resampling:
            choose("option", option, _RESAMPLING)
        if choose("method", method, ("delta", "bootstrap")) == "delta" and resampling:
            raise InputError(
                f'The delta method takes no `{min(resampling)}`. Add method="bootstrap".'
            )
        scale, evidence = found[0].scale, self._averaged_evidence
        labels, classes = _labels([own.averages for own in found]), self._classes(scale.outcome)
        if method == "bootstrap":
            if pairs is not None:
                raise InputError("`pairs` are compared by the delta method. Leave out `method`.")
            columns = found[0].by_bootstrap(self._resamples(**resampling), level)
        else:
            expansions: list[Expansion] = [own.expand() for own in found]
            if pairs is not None:
                if len(labels) < 2:
                    raise InputError("`pairs` compares groups. Give a `by` that has two or more.")
                layout = Layout(pd.DataFrame([{}]), "by", labels.tolist(), classes)
                table = layout.pairs(evidence, expansions, pairs, level, bool(scale.transform))
                return table.rename_axis(columns=unit)
            columns = evidence.table(evidence.on(expansions), level, bool(scale.transform))
        return pd.DataFrame(columns, by_class(labels, classes)).rename_axis(columns=unit)


def several(estimate: Estimate, by: Any) -> list[Any]:
    """The columns, of which a list of names holds several."""
    rows = estimate.census.rows + sum(estimate.census.dropped.values())
    names = isinstance(by, list | tuple) and 0 < len(by) < rows
    return list(by) if names and all(isinstance(name, str) for name in by) else [by]


def grouped(columns: list[pd.Series]) -> tuple[np.ndarray, pd.Index]:
    """Each row's group as a code, and the groups' labels."""
    if len(columns) == 1:
        codes, labels = pd.factorize(columns[0], sort=True)
        return codes, labels.rename(columns[0].name)
    groups = columns[0].groupby(columns, observed=True)
    return groups.ngroup().to_numpy(), groups.size().index


def _cells(
    variable: str, levels: list[Any], varied: _Varied, held: Setting
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """The combinations of the `varied` values, and the setting of each one at each level."""
    points = [dict(zip(varied, own, strict=True)) for own in itertools.product(*varied.values())]
    cells = [{variable: level, **point, **held} for point in points for level in levels]
    return pd.DataFrame(points), cells


def _refuse_absorbed(estimate: Estimate, name: str) -> None:
    if estimate.shared.effects_name and name in estimate.shared.variables:
        raise InputError(
            f"`{name}` is absorbed, so its own effects would not follow it to another value. "
            f"Write it in the formula as `C({name})`, or use `by={name!r}` over the rows."
        )


def _exposures(
    fit: Base, variables: list[str], per: str | None, outcome: str
) -> tuple[dict[str, str], str | None]:
    per = None if per is None else choose("per", per, ("row", "exposure"))
    named, unit = exposures_for(fit._estimate, variables, per)
    return named, unit and (f"{fit.link.name}({unit})" if outcome == "link" else unit)


def _population(
    fit: Base, label: str, keys: list[Any], weights: Any, exposures: Mapping[str, str]
) -> tuple[Estimate, Callable[[Estimate], Population]]:
    """The estimate, with batches that hold the columns which it takes to find their people."""

    def population(part: Estimate) -> Population:
        data = part.data
        parts = [fit._origin.column(data, own, "by") for own in keys]
        groups = grouped(parts) if keys else (np.zeros(len(data.y), int), pd.Index([label]))
        everyone = Population(*groups, exposure_in(data, exposures))
        if weights is None:
            return everyone
        column = fit._origin.column(data, weights, "weights")
        given = pd.to_numeric(column, errors="coerce").to_numpy(float)
        if not ((given >= 0) & (given < np.inf)).all():
            raise InputError("`weights` must be finite numbers that are not negative.")
        return replace(everyone, reweighting=given / (1 if data.weights is None else data.weights))

    return reading(
        reading(fit._averaged.estimate.uncentred, keys, "by"), [weights], "weights"
    ), population


def _labels(found: Sequence[Averages]) -> pd.Index:
    first, *others = (own.expansion[0] for own in found)
    if not all(map(first.equals, others)):
        raise InputError("Some group of `by` is missing from an imputation. Merge the rare groups.")
    return first
