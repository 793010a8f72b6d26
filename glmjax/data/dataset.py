"""The rows that a model uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmjax.core.dependence import Dependence
from glmjax.data.columns import Column, as_series, narrow
from glmjax.data.encoder import Encoder
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.random import RandomRows
from glmjax.data.response import Response
from glmjax.data.survey import Sample
from glmjax.data.tables import read_table


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that a model uses, aligned. Only `X` may share the caller's memory."""

    VECTORS: ClassVar = ("y", "weights", "freq_weights", "trials", "offset", "exposure")

    X: Any  # (n, p) float64, finite, in C or Fortran order; or a `Split`, if that was allowed
    y: np.ndarray  # (n,) float64; with trials, the count of successes
    weights: np.ndarray | None
    freq_weights: np.ndarray | None
    trials: np.ndarray | None
    offset: np.ndarray | None  # the option, the formula's offset() and log(exposure), summed
    clusters: tuple[np.ndarray, ...]  # up to two arrays of codes 0..G-1
    response: str
    success: str | None  # the label that counts as 1
    encoder: Encoder
    frame: pd.DataFrame | None  # with a formula, the columns used; read it, never write to it
    _rows: Ledger = field(repr=False)
    groups: tuple[np.ndarray, pd.Index] | None = None  # with `by`: each row's code, and the labels
    classes: tuple[Any, ...] = ()  # the labels of a categorical response, whose numbers `y` holds
    further: Mapping[str, tuple[np.ndarray, Encoder]] = field(default_factory=dict)  # by formula
    exposure: np.ndarray | None = None  # its logarithm is part of `offset`
    named: Mapping[str, str] = field(default_factory=dict)  # option -> the column that it named
    batch: Any = field(default=None, repr=False)  # of a stream: its table, which stands for `frame`
    first: int = 0  # and how many input rows came before it
    random: tuple[RandomRows, ...] = ()  # the formula's random terms
    dependence: Dependence | None = None
    sample: Sample | None = None  # of a survey, whose `weights` have a mean of 1
    keys: Mapping[str, Column] = field(default_factory=dict)  # such as "time", by their role

    @property
    def n_input(self) -> int:
        """The number of rows that the caller gave."""
        return self._rows.n_input

    @property
    def nobs(self) -> float:
        """The number of observations, which frequency weights multiply."""
        total = len(self.y) if self.freq_weights is None else float(self.freq_weights.sum())
        return int(total) if total == int(total) else total

    @property
    def dropped(self) -> Mapping[str, int]:
        """How many rows went for each reason. A row counts under its first reason only."""
        return self._rows.dropped

    @cached_property
    def positions(self) -> np.ndarray:
        """The rows' positions in the input."""
        return np.arange(self.n_input) if self._rows.kept is None else self._rows.kept

    @cached_property
    def index(self) -> pd.Index:
        """The rows' labels, which are their positions unless the input was from pandas."""
        return self._rows.select(self._rows.index)

    def columns(self, names: Iterable[str]) -> pd.DataFrame:
        """Variables of a formula, in the rows used."""
        if self.frame is not None:
            return self.frame[list(names)]
        columns, _ = read_table(self.batch, names := list(names))
        own = {
            name: as_series(narrow(self._rows.select(columns[name])), self.index) for name in names
        }
        return pd.DataFrame(own, self.index, copy=False)

    def without(self, rows: np.ndarray, reason: str) -> "Dataset":
        """The rows under a mask are dropped, and counted."""
        if not rows.any():
            return self
        rest = self.take(np.flatnonzero(~rows))
        rest.X.flags.writeable = False  # so that nobody takes it for the caller's
        rest._rows.dropped = {**self.dropped, reason: int(rows.sum())}
        return rest

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these positions, or under this mask, with the same encoder."""
        arrays = {name: getattr(self, name) for name in ("X", *self.VECTORS)}
        return replace(
            self,
            **{name: values[rows] for name, values in arrays.items() if values is not None},
            clusters=tuple(pd.factorize(codes[rows])[0] for codes in self.clusters),
            frame=None if self.frame is None else self.frame.iloc[rows],
            _rows=replace(self._rows, kept=self.positions[rows]),
            groups=None,
            random=tuple(own.subset(rows) for own in self.random),
            dependence=self.dependence and self.dependence.subset(rows),
            sample=self.sample and self.sample.subset(rows),
            keys={role: column[rows] for role, column in self.keys.items()},
        )


def gather(
    X: np.ndarray,
    response: Response,
    options: Options,
    rows: Ledger,
    encoder: Encoder,
    frame: pd.DataFrame | None = None,
    formula_offset: np.ndarray | None = None,
) -> Dataset:
    """Join a design and a response with the options' values in the same rows."""
    weights, sample = options.numbers("weights", rows), options.sample(rows)
    if sample and weights is None and sample.fractions.any():
        weights = 1 / sample.fractions[sample.strata[sample.units]]
    return Dataset(
        X=X,
        y=response.y,
        weights=weights if weights is None or sample is None else weights / weights.mean(),
        freq_weights=options.numbers("freq_weights", rows),
        trials=options.numbers("trials", rows) if response.trials is None else response.trials,
        offset=options.total_offset(rows, formula_offset),
        clusters=options.clusters(rows),
        response=response.name,
        success=response.success,
        encoder=encoder,
        frame=frame,
        _rows=rows,
        groups=options.groups(rows),
        classes=response.classes,
        exposure=options.numbers("exposure", rows),
        named=options.names,
        sample=sample,
        keys=options.keys(rows),
    )
