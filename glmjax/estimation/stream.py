"""The batches of a source as datasets, in one process or in several."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

from glmjax.core.rows import add
from glmjax.data import Dataset
from glmjax.estimation.counts import Census
from glmjax.numerics.threads import in_parallel, one_blas_thread, with_progress

if TYPE_CHECKING:  # formulaic is slow to import
    from glmjax.data.formula.batches import Reader

T = TypeVar("T")
_UNCOUNTED = Census(0, 0, None, {}, ())
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**21, 100_000


@dataclass(frozen=True, eq=False)
class Stream:
    reader: "Reader"
    everyone: Callable[[Callable[[], Any]], list[Any]]  # runs something in every process
    census: Census = _UNCOUNTED  # until `counted`
    alter: Callable[[Dataset], Dataset] = lambda data: data

    def fold(self, f: Callable[[Dataset], T], merge: Callable[[T, T], T] = add) -> T:
        """`f` on every batch of every process, merged in a fixed order."""

        def of_batch(first: int, table: Any) -> T | None:
            data, _ = self.reader.encode(first, table)
            return None if data is None else f(self.alter(data))

        return self._fold(of_batch, merge)

    def learn(self) -> Dataset:
        """Fix the formula's levels and moments, and return a sample of the rows."""
        rows = sum(self.everyone(lambda: self.reader.source.n_rows))
        stride = rows // min(_SAMPLE_CELLS // len(self.reader.names), _SAMPLE_ROWS) + 1
        return self.reader.learn(partial(self._fold, merge=operator.iadd), stride)

    def counted(self, check: Callable[[Dataset], None]) -> "Stream":
        """With its census. It also checks every batch."""

        def of_batch(first: int, table: Any) -> Census:
            data, dropped = self.reader.encode(first, table)
            if data is None:
                return Census(0, 0, None, dropped, ())
            check(data)
            return Census.of(data)

        return replace(self, census=self._fold(of_batch, Census.join))

    @one_blas_thread
    def _fold(self, f: Callable[[int, Any], T | None], merge: Callable[[T, T], T]) -> T:
        def merged(parts: Iterable[T | None]) -> Any:
            given = (part for part in parts if part is not None)
            return None if (first := next(given, None)) is None else reduce(merge, given, first)

        return merged(self.everyone(lambda: merged(self._map(f))))

    def _map(self, f: Callable[[int, Any], T]) -> Iterator[T]:
        done = in_parallel(lambda batch: (f(*batch), len(batch[1])), self.reader.batches())
        shown = with_progress(done, self.reader.source.n_rows, " rows", lambda pair: pair[1])
        return (result for result, _ in shown)
