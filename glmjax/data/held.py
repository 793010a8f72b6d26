"""A table in memory that is read in batches, because its design would be far larger than it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, eq=False)
class Held:
    columns: list[str]
    labels: pd.Index
    column: Callable[[str], pd.Series]
    _copies: dict[str, pd.Series] = field(default_factory=dict)  # which the caller cannot change

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    def read(self, names: Sequence[str]) -> pd.DataFrame:
        for name in set(names) - self._copies.keys():
            self._copies[name] = self.column(name).copy()
        return pd.DataFrame({name: self._copies[name] for name in names}, copy=False)

    def batches(self, names: Sequence[str], size: int) -> Iterator[pd.DataFrame]:
        table = self.read(names)
        return (table.iloc[first : first + size] for first in range(0, len(table), size))
