"""The arguments of `gj.glm` that say how rows hang together, and which of them combine."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.checks import check_response
from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.columns import show
from glmjax.data.groupings import Grouping, crossed, is_nested, timeline
from glmjax.data.options import split_groups
from glmjax.data.survey import Survey
from glmjax.data.tables import column_names, is_table
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.posing import block_of, product
from glmjax.grouped.absorbed import Absorbed
from glmjax.grouped.conditional import Matched
from glmjax.grouped.correlations import BY_NAME
from glmjax.grouped.gee import Correlated
from glmjax.inference.covariance import check_series
from glmjax.inference.patterns import NeweyWest

_MOST_TIMES = 100  # of an unstructured correlation
_MOST_SUBSETS = 2e9  # of the sum of rows times cases, for the exact conditional likelihood


class Groups(NamedTuple):
    absorb: Any
    correlation: str | None
    strata: Any
    survey: Survey | None
    time: Any
    lags: int | None
    cov: str | None

    @classmethod
    def of(cls, model: Model, call: Mapping[str, Any]) -> "Groups":
        """From all the arguments, which are checked against each other."""
        groups = cls(*(call[name] for name in cls._fields))
        check_series(groups.cov, groups.time is not None and not groups.correlation, groups.lags)
        if groups.survey is not None:
            if not isinstance(groups.survey, Survey):
                raise InputError('Give `survey` as a gj.Survey, such as gj.Survey(weights="w").')
            reason = "A gj.Survey holds the weights and clusters, and sets the errors"
            _exclude(call, "survey", reason, "weights", "freq_weights", "cluster", "cov")
            _exclude(call, "survey", "Its errors need a plain maximum", "penalty", "bounds")
        if name := groups.dependence:
            _check_dependence(name, model, call)
        return groups

    @property
    def dependence(self) -> str | None:
        """The argument that gives the rows one, if any does."""
        return next((name for name in self._fields[:3] if getattr(self, name) is not None), None)

    @property
    def needs_all_rows(self) -> bool:
        """At once, and not in batches."""
        return bool(self.dependence or self.survey or self.cov == "HAC")

    def _factors(self, table: Any) -> dict[str, list[Any]]:
        """Those to absorb or to condition on, by name, each with the columns that it crosses."""
        if self.strata is not None:
            parts = split_groups(self.strata)
            named = all(isinstance(part, str) for part in parts)
            return {":".join(parts) if named else "strata": parts}
        names, factors = column_names(table) if is_table(table) else [], {}
        for k, part in enumerate([] if self.absorb is None else split_groups(self.absorb)):
            if isinstance(part, str):
                factors[part] = crossed(part, names)
            else:
                name = getattr(part, "name", None)
                factors[name if isinstance(name, str) and name not in factors else f"g{k}"] = [part]
        return factors

    def reading(self, table: Any) -> dict[str, Any]:
        """For `from_formula` and `from_arrays`."""
        keys = {} if self.time is None else {"time": self.time}
        for name, parts in self._factors(table).items():
            keys |= {_role(name, k): part for k, part in enumerate(parts)}
        return {"survey": self.survey, "keys": keys, "compact": not self.dependence}

    def attach(self, model: Model, rows: Dataset, table: Any) -> tuple[Model, Dataset]:
        """The rows with their dependence, and without those that it leaves no information."""
        if not (argument := self.dependence):
            return model, rows
        if rows.dependence is not None:
            raise InputError(f"Random effects and smooths take no `{argument}`. Leave one out.")
        check_response(model.family, rows)
        if self.correlation:
            return model, replace(rows, dependence=_correlated(self.correlation, rows))
        groupings = [
            Grouping.of(
                name,
                parts if all(isinstance(part, str) for part in parts) else (),
                [rows.keys[_role(name, k)] for k in range(len(parts))],
            )
            for name, parts in self._factors(table).items()
        ]
        absorbed, varied = Absorbed.of(groupings).informative(model, block_of(rows).y)
        rows = replace(
            _without_intercept(rows),
            keys={"time": rows.keys["time"]} if "time" in rows.keys else {},
        )
        dependence = absorbed if self.strata is None else _matched(absorbed, rows, varied)
        group = "level" if self.strata is None else "set"
        if not varied.any():
            raise InputError(
                f"The response varies within no {group} of `{argument}`, so no row bears on the "
                f"coefficients. Check that each {group} has several rows."
            )
        rows = replace(rows, dependence=dependence)
        return model, rows.without(~varied, f"in a {group} whose response never varies")

    def series(self, fitted: Estimate) -> NeweyWest | None:
        time = fitted.data.keys.get("time")
        return NeweyWest.of(fitted, time, self.lags) if self.cov == "HAC" else None


def _role(name: str, part: int) -> str:
    return f"groups {name}" + f" {part + 1}" * bool(part)


def _exclude(call: Mapping[str, Any], name: str, reason: str, *others: str) -> None:
    for other in others:
        if call[other] is not None:
            raise InputError(f"{reason}, so `{name}` takes no `{other}`. Leave one out.")


def _check_dependence(name: str, model: Model, call: Mapping[str, Any]) -> None:
    family = model.family
    others = {"absorb", "correlation", "strata"} - {name}
    _exclude(call, name, "Each is its own model of the groups", *others)
    _exclude(call, name, "It has its own start and no penalty", "penalty", "bounds", "start")
    if call["solver"] != "newton":
        raise InputError(f"A fit with `{name}` has its own steps. Leave out `solver`.")
    if name != "correlation" and not split_groups(call[name]):
        raise InputError(f"`{name}` is empty. Name a column, or leave it out.")
    if name != "absorb":
        _exclude(call, name, "Its errors are those of its groups", "survey")
        if call["cov"] == "HAC":
            raise InputError(f'The groups of `{name}` are not a time series. Leave out cov="HAC".')
    if name == "strata":
        if (family.name, model.link.name) != ("binomial", "logit"):
            raise InputError(
                "Conditioning removes a set's effect only in the binomial family with the logit "
                "link. For any other, use `absorb`, which for Poisson counts is the same fit."
            )
        return
    if family.joint or not (family.exponential or name == "absorb"):
        raise InputError(
            f"`{name}` needs a family with one predictor{' and a variance' * (name != 'absorb')}, "
            f"which {family.name} is not. Use `cluster` alone, or a random effect, as in `(1 | g)`."
        )
    if model.method != "ml":
        remedy = "Use `strata`, or write the factor as C(g)" if name == "absorb" else "Leave it out"
        raise InputError(f"`{name}` has no method={model.method!r}. {remedy}.")
    if call["information"] != "expected":
        raise InputError(f"The errors of `{name}` use the expected `information`. Leave it out.")
    if name == "correlation":
        kind = choose("correlation", call[name], BY_NAME)
        _exclude(call, name, "A row's copies would be at one time in one cluster", "freq_weights")
        if call["cluster"] is None or len(split_groups(call["cluster"])) != 1:
            raise InputError("`correlation` is that of the rows in a `cluster`. Give one column.")
        if kind in ("ar1", "unstructured") and call["time"] is None:
            raise InputError(
                f"correlation={kind!r} needs each row's `time`. If the rows are in order, pass "
                "time=data.groupby(cluster).cumcount()."
            )


def _without_intercept(rows: Dataset) -> Dataset:
    encoder: Any = rows.encoder
    if encoder.formula is None or "Intercept" not in encoder.groups:
        return rows
    if len(encoder.terms) == 1:
        raise InputError("The groups' effects take the intercept's place. Add a term to estimate.")
    (at,) = encoder.groups["Intercept"]
    encoder = replace(
        encoder,
        terms=encoder.terms[:at] + encoder.terms[at + 1 :],
        groups={
            term: tuple(j - (j > at) for j in own)
            for term, own in encoder.groups.items()
            if term != "Intercept"
        },
        blocks=tuple(block for block in encoder.blocks if block.term.factors),
    )
    return replace(rows, X=np.delete(rows.X, at, 1) if at else rows.X[:, 1:], encoder=encoder)


def _correlated(kind: str, rows: Dataset) -> Correlated:
    (clusters,), time = rows.clusters, None
    if kind != "independence" and clusters.max() + 1 == len(clusters):
        raise InputError("No cluster has two rows to correlate. Check `cluster`.")
    if kind in ("ar1", "unstructured"):
        time, name = rows.keys["time"], rows.named.get("time", "time")
        if kind == "ar1":
            time = timeline(time, name)
        waves, times = pd.factorize(time)
        repeated = pd.Index(clusters * len(times) + waves).duplicated()
        remedy = "An earlier row of its cluster has that time too. Give each row its own."
        rows._rows.require(~repeated, rows.keys["time"], name, remedy)
        if kind == "unstructured" and len(times) > min(_MOST_TIMES, clusters.max() + 1):
            raise InputError(
                f"`{name}` has {len(times):,} values, such as {show(times[0])}: too many for every "
                'pair to have its own correlation. Give the number of the visit, or use "ar1".'
            )
    return Correlated(kind, clusters, time, block_of(rows).complete().weights)


def _matched(sets: Absorbed, rows: Dataset, varied: np.ndarray) -> Matched:
    (codes,), copies = sets.factors.codes, product(rows.trials, rows.freq_weights)
    counts = [own for own in (rows.y, rows.trials, rows.freq_weights) if own is not None]
    if any((own % 1).any() for own in counts):
        raise InputError(
            "The conditional likelihood counts cases. Give a response of 0 and 1, or whole counts "
            "with `trials`, and whole `freq_weights`."
        )
    if rows.weights is not None and not is_nested(codes, rows.weights):
        raise InputError(
            "`weights` vary within a set, whose rows have one likelihood. Give each set one "
            "weight. For repeated rows, use `freq_weights`."
        )
    copies = np.ones(len(codes)) if copies is None else copies
    sizes, cases = (np.bincount(codes, own * varied) for own in (copies, copies * block_of(rows).y))
    if sizes @ np.minimum(cases, sizes - cases) > _MOST_SUBSETS:
        raise InputError(
            f"With sets of up to {sizes.max():,.0f} people, the exact likelihood would take hours. "
            "Use `absorb`, which in sets this large gives the same estimates."
        )
    return Matched(sets, copies.astype(np.intp))
