"""A random term's columns and levels, in the fitted rows and in new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, factorize, in_order, is_missing, narrow
from glmjax.data.encoder import Encoder
from glmjax.data.tables import column_names, read_table
from glmjax.errors import InputError

NEW, MISSING = -1, -2  # in place of a level's code


@dataclass(frozen=True, eq=False)
class RandomTerm:
    side: Encoder
    keys: tuple[str, ...]
    correlated: bool
    labels: tuple[tuple[Any, ...], ...]  # of each key, in order
    cells: np.ndarray  # by key and level: the label's position

    @property
    def name(self) -> str:
        return ":".join(self.keys)

    @property
    def count(self) -> int:
        return self.cells.shape[1]

    @property
    def levels(self) -> pd.Index:
        """Those of several keys are joined by colons."""
        labels = [
            pd.Index(own, tupleize_cols=False)[at]
            for own, at in zip(self.labels, self.cells, strict=True)
        ]
        joined = (
            labels[0]
            if len(labels) == 1
            else [":".join(map(str, own)) for own in zip(*labels, strict=True)]
        )
        return pd.Index(joined, name=self.name)

    def codes(self, new: Any) -> np.ndarray:
        """Each row's level."""
        for key in (key for key in self.keys if key not in column_names(new)):
            raise InputError(
                f"The model has a random effect for each level of `{key}`, which the new data "
                'lacks. Add the column, or pass random="average" or "zero".'
            )
        columns, _ = read_table(new, self.keys)
        found, missing = [], np.zeros((), bool)
        for key, labels in zip(self.keys, self.labels, strict=True):
            codes, distinct = factorize(narrow(columns[key]), key)
            known = {label: code for code, label in enumerate(labels)}
            spelt = {str(label): code for label, code in known.items()}
            recode = [known.get(own, spelt.get(str(own), NEW)) for own in distinct.tolist()]
            found.append(np.array([*recode, NEW])[codes])
            missing = missing | is_missing(columns[key])
        if len(found) > 1 or self.count < len(self.labels[0]):
            known_cells, cells = (
                pd.MultiIndex.from_arrays(list(own)) for own in (self.cells, found)
            )
            found = [known_cells.get_indexer(cells)]
        return np.where(missing, MISSING, found[0])


class RandomRows(NamedTuple):
    term: RandomTerm
    Z: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(
        cls, side: Encoder, Z: np.ndarray, keys: Mapping[str, Column], correlated: bool
    ) -> "RandomRows":
        labels, positions = zip(*(_sorted(own, name) for name, own in keys.items()), strict=True)
        codes, cells = positions[0], np.arange(len(labels[0]))[None]
        for own, position in zip(labels[1:], positions[1:], strict=True):
            codes, pairs = pd.factorize(codes * len(own) + position, sort=True)
            cells = np.vstack([cells[:, pairs // len(own)], pairs % len(own)])
        return cls(RandomTerm(side, tuple(keys), correlated, labels, cells), Z, codes)

    def subset(self, rows: np.ndarray) -> "RandomRows":
        """With only the levels that these rows have."""
        codes, levels = pd.factorize(self.codes[rows], sort=True)
        return RandomRows(replace(self.term, cells=self.term.cells[:, levels]), self.Z[rows], codes)


def slots_of(terms: Sequence[RandomTerm]) -> list[slice]:
    """Of each term's columns, side by side."""
    ends = accumulate((len(own.side.terms) for own in terms), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def _sorted(column: Column, name: str) -> tuple[Sequence[Any], np.ndarray]:
    """The labels, and each row's position among them."""
    codes, distinct = factorize(narrow(column), name)
    position = {label: k for k, label in enumerate(in_order(distinct))}
    return tuple(position), np.array([position[own] for own in distinct.tolist()], np.intp)[codes]
