"""The per-row options: weights, trials, offsets, clusters and other groups."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, factorize
from glmjax.data.ledger import Ledger
from glmjax.data.survey import Sample, Survey, sample_of
from glmjax.data.tables import column_names, is_table
from glmjax.errors import InputError

_ZERO_MEANS = {
    "freq_weights": "zero frequency weight",
    "weights": "zero weight",
    "trials": "zero trials",
}
_CLUSTERS = ("cluster", "second cluster")
_DESIGN = {f"survey {part}": part for part in ("strata", "cluster", "fpc")}


class Options:
    """The options that were given, each as a column's name or as values."""

    def __init__(
        self,
        cluster: Any = None,
        by: Sequence[str] = (),
        reserved: Iterable[str] = (),
        survey: Survey | None = None,
        keys: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """`keys` are further columns, by their role, which are passed on as they are."""
        self._survey, self._keys = survey, keys or {}
        if survey:
            options = {"subpopulation": survey.subpopulation, **options, "weights": survey.weights}
            options |= {key: _one_stage(getattr(survey, part)) for key, part in _DESIGN.items()}
        options |= self._keys
        self._given = {key: value for key, value in options.items() if value is not None}
        if cluster is not None:
            self._given.update(zip(_CLUSTERS, split_clusters(cluster), strict=False))
        self._by = {f"by {name}": name for name in by}
        self._given.update(self._by)
        self._columns: dict[str, Column] = {}
        self.names = {key: value for key, value in self._given.items() if isinstance(value, str)}
        self.reserved = {*reserved, *self.names.values()}  # columns whose role is not a predictor's

    def __contains__(self, key: str) -> bool:
        return key in self._given

    @property
    def offset_sources(self) -> dict[str, str | None]:
        """For the offset and the exposure, if given: its column, or None for an array."""
        return {key: self.names.get(key) for key in ("offset", "exposure") if key in self}

    def read(self, columns: Mapping[str, Column], rows: Ledger) -> None:
        """Find each option's values, and drop the rows where one is missing."""
        for key, value in self._given.items():
            if key in self.names and value not in columns:
                raise InputError(
                    f"`{key}={value!r}` names a column, but X has no column names. Pass the values."
                )
            self._columns[key] = columns[value] if key in self.names else rows.align(value, key)
            if key not in _DESIGN:
                rows.drop_missing(self._columns[key], self.names.get(key, key))
            if key == "subpopulation":
                inside: Any = self.numbers(key, rows)
                remedy = "Give True or 1 inside, and 0 outside."
                self._require(key, (inside == 0) | (inside == 1), inside, rows, remedy)
                rows.drop(inside == 0, "outside the subpopulation")

    def drop_weightless(self, rows: Ledger, keys: Iterable[str] = tuple(_ZERO_MEANS)) -> None:
        """Check the weights and trials, and drop the rows where one is zero."""
        for key in keys:
            if (values := self.numbers(key, rows)) is not None:
                remedy = f"The {key} must be finite and not negative; zero leaves a row out."
                self._require(key, np.isfinite(values) & (values >= 0), values, rows, remedy)
                rows.drop(values == 0, _ZERO_MEANS[key])

    def numbers(self, key: str, rows: Ledger) -> np.ndarray | None:
        """A copy of one option's values in the rows that are still in."""
        if key not in self:
            return None
        return rows.numbers(rows.select(self._columns[key]), self.names.get(key, key))

    def total_offset(
        self, rows: Ledger, from_formula: np.ndarray | None = None
    ) -> np.ndarray | None:
        """The sum of the formula's offset, the offset option and the log of the exposure."""
        parts = [] if from_formula is None else [from_formula]
        if (offset := self.numbers("offset", rows)) is not None:
            remedy = "An offset must be finite: correct the value, or leave the row out."
            self._require("offset", np.isfinite(offset), offset, rows, remedy)
            parts.append(offset)
        if (exposure := self.numbers("exposure", rows)) is not None:
            remedy = "An exposure must be positive and finite: correct it, or leave the row out."
            valid = np.isfinite(exposure) & (exposure > 0)
            self._require("exposure", valid, exposure, rows, remedy)
            parts.append(np.log(exposure))
        return sum(parts[1:], parts[0]) if parts else None

    def clusters(self, rows: Ledger) -> tuple[np.ndarray, ...]:
        """Each clustering, as codes from zero."""
        given = {self.names.get(key, key): self._columns[key] for key in _CLUSTERS if key in self}
        return tuple(cluster_codes(rows.select(column), name) for name, column in given.items())

    def keys(self, rows: Ledger) -> dict[str, Column]:
        return {key: rows.select(self._columns[key]) for key in self._keys}

    def sample(self, rows: Ledger) -> Sample | None:
        design = {part: self._columns[key] for key, part in _DESIGN.items() if key in self}
        return sample_of(design, rows, self._survey.lonely) if self._survey else None

    def groups(self, rows: Ledger) -> tuple[np.ndarray, pd.Index] | None:
        """Each row's group under `by`, as a code, and the groups' labels in sorted order."""
        if not self._by:
            return None
        keys = pd.DataFrame(
            {name: rows.select(self._columns[key]) for key, name in self._by.items()}
        )
        return groups_of(keys)

    def _require(self, key: str, valid: Any, values: Any, rows: Ledger, remedy: str) -> None:
        rows.require(valid, values, self.names.get(key, key), remedy)


def _one_stage(given: Any) -> Any:
    if given is None or isinstance(given, str):
        return given
    first, *later = split_groups(given, 3)
    if later:
        raise InputError(
            "A part of gj.Survey takes one column. For a sample in several stages, give the first "
            "stage's: its units carry the variance of the later ones."
        )
    return first


def groups_of(keys: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    grouped = keys.groupby(list(keys), observed=True)
    return grouped.ngroup().to_numpy(), grouped.size().index


def cluster_codes(column: Column, name: str) -> np.ndarray:
    codes, labels = factorize(column, name)
    if len(labels) < 2:
        raise InputError(
            f"`{name}` puts every row in one cluster. Clustered errors need at least two."
        )
    return codes


def split_groups(given: Any, most: int = 8) -> list[Any]:
    """One name or array for each grouping. A longer list than `most` holds the rows' labels."""
    if isinstance(given, pd.DataFrame):
        return [column for _, column in given.items()]
    if is_table(given):
        return [given[name] for name in column_names(given)]
    if isinstance(given, list | tuple):
        several = len(given) <= most and all(isinstance(part, Sized) for part in given)
        repeats = several and len(given) > 3 and len({*map(str, given)}) < len(given)
        return list(given) if several and not repeats else [given]
    return list(given.T) if getattr(given, "ndim", 1) == 2 else [given]


def split_clusters(cluster: Any) -> list[Any]:
    if len(parts := split_groups(cluster, 3)) > 2:
        raise InputError(f"`cluster` takes one column or a list of two, not {len(parts)}.")
    return parts
