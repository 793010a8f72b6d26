"""A polars LazyFrame, which may give its rows in another order each time that it runs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.errors import InputError

WHOLE_CELLS = 2**25  # up to this, a query runs once, and every column is kept


class Query:
    """A larger one runs again for further columns or passes, and must give the same rows."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.columns: list[str] = frame.collect_schema().names()
        self._seen: list[str] = []
        self._hashes = np.empty(0, np.uint64)  # of the columns seen, row by row
        self._checksums: dict[tuple[str, ...], int] = {}

    @cached_property
    def _whole(self) -> Any:
        most = WHOLE_CELLS // max(len(self.columns), 1)
        start = self._frame.head(most + 1).collect()
        return start if len(start) <= most else None

    @cached_property
    def n_rows(self) -> int:
        import polars as pl

        if self._whole is not None:
            return len(self._whole)
        return self._frame.select(pl.len()).collect(engine="streaming").item()

    def read(self, names: Sequence[str]) -> Any:
        """These columns, with the rows in the order of the first reading."""
        if self._whole is not None:
            return self._whole.select(names)
        table = self._frame.select(list(dict.fromkeys([*self._seen, *names]))).collect()
        if self._seen:  # Rows that agree in every column seen so far may stand for one another.
            hashes = table.select(self._seen).hash_rows().to_numpy()
            then, now = (np.argsort(own, kind="stable") for own in (self._hashes, hashes))
            if not np.array_equal(self._hashes[then], hashes[now]):
                raise _unsteady()
            table = table[now[np.argsort(then)]]
        self._seen, self._hashes = table.columns, table.hash_rows().to_numpy()
        return table.select(names)

    def batches(self, names: Sequence[str], size: int) -> Iterator[Any]:
        if self._whole is not None:
            yield from self._whole.select(names).iter_slices(size)
            return
        checksum = 0
        for table in self._frame.select(names).collect_batches(chunk_size=size):
            checksum = (checksum + int(table.hash_rows().to_numpy().sum())) % 2**64
            yield table
        if self._checksums.setdefault(tuple(names), checksum) != checksum:
            raise _unsteady()


def _unsteady() -> InputError:
    return InputError(
        "The query gave other rows when it ran again. Run it once, with `.collect()` or "
        "`.sink_parquet(path)`, and fit the result."
    )
