"""A survey's design: as its user describes it, and as codes for the units that were sampled."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, factorize, is_missing, show
from glmjax.data.ledger import Ledger
from glmjax.errors import InputError

LONELY = ("raise", "certainty", "adjust", "average")


@dataclass(frozen=True, eq=False)
class Survey:
    """How the rows were sampled. Each part but `lonely` is a column's name or an array.

    Give `gj.glm` the whole sample. A row that it leaves out, for a missing value, a weight of zero
    or the subpopulation, still counts its sampling unit.

    Args:
        weights: Sampling or inverse-probability weights. Their scale does not matter.
        strata: Each row's stratum.
        cluster: Its primary sampling unit, within the stratum. By default each row is one.
        fpc: How many such units its stratum's population has, or the fraction that was sampled.
            Without `weights`, it gives them too.
        subpopulation: True, or 1, in the rows to fit.
        lonely: For a stratum with one unit: `"raise"`; `"certainty"`, if it was sure to be chosen
            and adds no variance; `"adjust"`, to measure it against the mean of all units; or
            `"average"`, to give it the other strata's average variance.
    """

    weights: Any = None
    _: KW_ONLY
    strata: Any = None
    cluster: Any = None
    fpc: Any = None
    subpopulation: Any = None
    lonely: str = "raise"

    def __post_init__(self) -> None:
        if self.lonely not in LONELY:
            raise InputError(f"lonely is {self.lonely!r}; use {', '.join(map(repr, LONELY))}.")


class Sample(NamedTuple):
    """Every unit that was sampled, whether or not it has a row in the fit."""

    units: np.ndarray  # by fitted row
    strata: np.ndarray  # by unit
    fractions: np.ndarray  # by stratum: the share of its population's units that were sampled
    labels: list[Any]  # of the strata
    lonely: str
    clustered: bool

    @property
    def sizes(self) -> np.ndarray:
        """Each stratum's number of units."""
        return np.bincount(self.strata)

    def subset(self, rows: np.ndarray) -> "Sample":
        return self._replace(units=self.units[rows])


def sample_of(columns: Mapping[str, Column], rows: Ledger, lonely: str) -> Sample:
    """From those of `"strata"`, `"cluster"` and `"fpc"` that were given, for every input row."""
    everyone = Ledger(rows.n_input, rows.labels)
    for name, column in columns.items():
        missing = is_missing(column)
        remedy = "Every row of the fit needs its place in the survey's design. Fill it in."
        rows.require(~rows.select(missing), rows.select(column), name, remedy)
        if name != "fpc":
            everyone.drop(everyone.select(missing), name)

    strata, labels = np.zeros(len(everyone), np.intp), np.array(["of all rows"])
    if "strata" in columns:
        strata, labels = factorize(everyone.select(columns["strata"]), "strata")
    units, of_units = np.arange(len(everyone)), strata
    if "cluster" in columns:
        codes = factorize(everyone.select(columns["cluster"]), "cluster")[0]
        units, pairs = pd.factorize(codes * len(labels) + strata)
        of_units = pairs % len(labels)
    by_input = np.zeros(rows.n_input, np.intp)
    by_input[everyone.select(np.arange(rows.n_input))] = units
    fractions = np.zeros(len(labels))
    sample = Sample(
        rows.select(by_input), of_units, fractions, labels.tolist(), lonely, "cluster" in columns
    )
    if "fpc" not in columns:
        return sample
    given = ~is_missing(fpc := everyone.select(columns["fpc"]))
    everyone.drop(~given, "fpc")
    fractions = _fractions(sample, everyone.numbers(fpc[given], "fpc"), strata[given])
    return sample._replace(fractions=fractions)


def _fractions(sample: Sample, fpc: np.ndarray, strata: np.ndarray) -> np.ndarray:
    own, sizes = np.full(len(sample.labels), np.inf), sample.sizes
    own[strata] = fpc
    if (varies := own[strata] != fpc).any():
        raise InputError(
            f"`fpc` varies within the stratum {show(sample.labels[strata[varies.argmax()]])}. Give "
            "each row the number of sampling units in its stratum's population."
        )
    if 0 < fpc.min() < 1 and fpc.max() <= 1:
        return np.where(own <= 1, own, 0)
    if (short := own < sizes).any():
        at = short.argmax()
        raise InputError(
            f"`fpc` is {own[at]:g} in the stratum {show(sample.labels[at])}, from which "
            f"{sizes[at]:,} units were sampled. Give the number of units in its population."
        )
    return sizes / own
