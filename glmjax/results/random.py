"""A fit's random effects, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.random import RandomTerm
from glmjax.estimation.estimate import Estimate
from glmjax.grouped.integrated import Integrated
from glmjax.inference import components
from glmjax.results.summary import Table, number


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffects:
    """The effects of one grouping, as in `fit.random["patient"]`."""

    _shared: Integrated
    _name: str

    @property
    def _columns(self) -> tuple[list[int], pd.Index]:
        pairs = zip(self._shared.terms, self._shared.slots, strict=True)
        own = [(term, slot) for term, slot in pairs if term.name == self._name]
        names = pd.Index([name for term, _ in own for name in term.side.terms], name="term")
        return [j for _, slot in own for j in range(slot.start, slot.stop)], names

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of a level's effects."""
        at, names = self._columns
        return pd.DataFrame(self._shared.factor[at] @ self._shared.factor[at].T, names, names)

    @property
    def sd(self) -> pd.Series:
        """The effects' standard deviations, by term."""
        return pd.Series(np.sqrt(np.diag(cov := self.cov)), cov.index, name="sd")

    @property
    def correlation(self) -> pd.DataFrame:
        """NaN for an effect that does not vary."""
        at, names = self._columns
        factor = self._shared.factor[at]
        with np.errstate(invalid="ignore"):
            factor = factor / np.linalg.norm(factor, axis=1, keepdims=True)
        matrix = (factor @ factor.T).clip(-1, 1)
        np.fill_diagonal(matrix, 1)
        return pd.DataFrame(matrix, names, names)

    @property
    def modes(self) -> pd.DataFrame:
        """Each level's likeliest effects, given the data, with a column for each term."""
        return self._by_level(self._shared.modes)

    @property
    def modes_sd(self) -> pd.DataFrame:
        """Their standard deviations given the data, with the coefficients held."""
        return self._by_level(self._shared.modes_sd)

    def _by_level(self, columns: Sequence[np.ndarray]) -> pd.DataFrame:
        at, names = self._columns
        levels = next(own.levels for own in self._shared.terms if own.name == self._name)
        return pd.DataFrame(np.transpose([columns[j] for j in at]), levels, names)

    def __repr__(self) -> str:
        spreads = ", ".join(f"{term} {number(sd)}" for term, sd in self.sd.items())
        return f"RandomEffects({self._name!r}: {len(self.modes):,} levels, SD of {spreads})"


def terms_of(estimate: Estimate) -> Sequence[RandomTerm]:
    return estimate.shared.terms if isinstance(estimate.shared, Integrated) else ()


def counts(estimate: Estimate) -> dict[str, int]:
    """Of each grouping's levels."""
    return {own.name: own.count for own in terms_of(estimate)}


def pooled(estimates: Sequence[Estimate]) -> Integrated:
    """The first's terms, with the mean of the imputations' covariances."""
    each: list[Any] = [own.shared for own in estimates]
    factor = np.hstack([own.factor for own in each]) / np.sqrt(len(each))
    return replace(each[0], factor=factor, dispersion=np.mean([own.dispersion for own in each]))


def spreads(estimates: Sequence[Estimate]) -> pd.Series:
    """The variance components, if there are any, of one fit or of several imputations."""
    if not terms_of(estimates[0]):
        return pd.Series(dtype=float)
    return _spreads(estimates[0], pooled(estimates))


@np.errstate(invalid="ignore")
def _spreads(estimate: Estimate, shared: Integrated) -> pd.Series:
    found = components.components(shared.terms, estimate.family)
    values = {own[:2]: own.of(shared.factor, shared.dispersion).clip(*own[3:]) for own in found}
    return pd.Series(values, name="estimate").rename_axis(["group", "term"])


def tabulate(estimate: Estimate, shared: Integrated, level: float) -> pd.DataFrame:
    """The variance components, with their profile intervals."""
    table = _spreads(estimate, shared).to_frame()
    found = components.components(shared.terms, estimate.family)
    table[["lower", "upper"]] = [components.limits(shared, own, level) for own in found]
    return table


@np.errstate(invalid="ignore")
def by_model(terms: Sequence[RandomTerm], factors: np.ndarray, index: Any) -> pd.DataFrame:
    """The variance components of many models."""
    if not terms:
        raise AttributeError("Only models with random effects have `variance_components`.")
    values = {own[:2]: own.of(factors, None).clip(*own[3:]) for own in components.components(terms)}
    return pd.DataFrame(values, index).rename_axis(columns=["group", "term"])


def summarize(estimate: Estimate, shared: Integrated) -> Table:
    sizes = {name: f"{count:,}" for name, count in counts(estimate).items()}
    values = _spreads(estimate, shared)
    labels = [f"{group}: {term}" for group, term in values.index]
    levels = [sizes.pop(group, "") for group, _ in values.index]
    return Table("Random effects", labels, {"Estimate": [*map(number, values)], "Levels": levels})
