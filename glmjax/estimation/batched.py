"""An estimate's rows wherever they lie, and what summaries need to know of them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from glmjax.core.block import Mark
from glmjax.core.rows import Rows, Whole, add
from glmjax.core.start import measure
from glmjax.data import Dataset
from glmjax.data.ledger import Ledger
from glmjax.data.sources import labels_of
from glmjax.estimation.counts import Census, Marked
from glmjax.estimation.predicted import Predicted
from glmjax.interchange import processes
from glmjax.rows.memory import InMemory
from glmjax.rows.streamed import Streamed

T = TypeVar("T")
_PROFILED_CELLS = 10_000


def _stacked(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return (np.concatenate if isinstance(parts[0], np.ndarray) else pd.concat)(parts)


class Batched(Predicted):
    """A stream's rows are reached through `fold` and `map`, a batch at a time."""

    def fold(self, f: Callable[[Self], T], merge: Callable[[T, T], T] = add) -> T:
        """`f` of this estimate on each batch of its rows, merged. In memory there is one."""
        if self.stream is None:
            return f(self)
        return self.stream.fold(lambda batch: f(self._on(batch)), merge)

    def map(self, f: Callable[[Self], T]) -> T:
        """The same, for a function that gives an array or a pandas object by row. Of several
        processes, each gets its own rows."""
        return _stacked(self.local.fold(lambda part: [f(part)], operator.iadd))

    @property
    def local(self) -> Self:
        """On this process's rows."""
        if self.stream is None:
            return self
        return replace(self, stream=replace(self.stream, everyone=processes.alone))

    @cached_property
    def vectors(self) -> Self:
        """With this process's labels, responses, weights, offsets and marks in memory. Those of a
        stream come without their design."""
        if self.stream is None:
            return self

        def of_part(part: Self) -> pd.DataFrame:
            given = {k: v for k in Dataset.VECTORS if (v := getattr(part.data, k)) is not None}
            marks = np.select([part.separated, part.boundary], [Mark.SEPARATED, Mark.ON_BOUNDARY])
            places = part.data.first + part.data.positions
            return pd.DataFrame(given | {"marks": marks.astype(np.int8)}, places)

        table = self.map(of_part)
        source = self.stream.reader.source
        rows = Ledger(source.n_rows, labels_of(source), kept=table.index.to_numpy())
        own: Any = {name: values.to_numpy() for name, values in table.items()}
        solution = self.solution._replace(marks=Whole(own.pop("marks")))
        data = replace(self.data, X=np.empty((len(table), 0)), frame=None, _rows=rows, **own)
        return replace(self, data=data, solution=solution, stream=None)

    def place_of(self, batch: Dataset) -> Any:
        """The index of its rows among the `vectors`."""
        if self.stream is None:
            return slice(None)
        if batch is self.data:  # the sample, which only shows the batches' shapes
            return np.zeros(len(batch.y), int)
        first = int(self.vectors.data.positions.searchsorted(batch.first + batch.positions[0]))
        return slice(first, first + len(batch.y))

    def reading(self, names: Sequence[str]) -> Self:
        """With batches that hold these columns too."""
        if self.stream is None:
            return self
        reader = self.stream.reader.with_columns(names)
        return replace(self, stream=replace(self.stream, reader=reader))

    def rows_of(self, f: Callable[[Self], Any]) -> Rows:
        """`f` of this estimate on each batch, as rows to fit or to fold again."""
        if self.stream is None:
            return InMemory(f(self))
        first, count = f(self._at_hand), self.census.rows
        return Streamed(self.stream.fold, count, first, lambda batch: f(self._on(batch)))

    def _on(self, batch: Dataset) -> Self:
        marked = self.solution.touches or self.diverging.any()
        marks = Whole(self.solution.marks.of_batch(batch)) if marked else None
        return replace(self, data=batch, solution=self.solution._replace(marks=marks), stream=None)

    @cached_property
    def _at_hand(self) -> Self:
        """On the rows that are in memory: all of them, or a stream's sample."""
        return self if self.stream is None else replace(self, stream=None)

    # What summaries and predictions need to know of the rows. A saved model keeps these.

    @cached_property
    def census(self) -> Census:
        return Census.of(self.data) if self.stream is None else self.stream.census

    @cached_property
    def separation(self) -> Marked:
        if not (self.diverging.any() or (self.shared.effects_name and self.separated.any())):
            return Marked()
        return self.fold(lambda part: Marked.of(part.data, part.separated), Marked.join)

    @cached_property
    def on_boundary(self) -> Marked:
        if not self.solution.touches:
            return Marked()
        return self.fold(lambda part: Marked.of(part.data, part.boundary), Marked.join)

    @cached_property
    def yes_or_no(self) -> bool:
        """Whether every response is 0 or 1, with no offset to make it a rate."""

        def of_part(part: Self) -> bool:
            return part.data.offset is None and bool(
                np.all((part.data.y == 0) | (part.data.y == 1))
            )

        return of_part(self) and (self.stream is None or self.fold(of_part, min))

    @cached_property
    def constant_column(self) -> int | None:
        """With one predictor, the first column of the design that is constant and not zero."""
        X = self.data.X
        first = np.asarray(X[:100])
        candidates = np.flatnonzero((first == first[0]).all(axis=0) & (first[0] != 0))
        found = (int(j) for j in candidates if (X[:, j] == first[0, j]).all())
        return None if self.family.joint else next(found, None)

    @cached_property
    def column_sizes(self) -> np.ndarray:
        """By coefficient: its column's largest absolute value, or 1 if that is zero."""
        sizes = measure(self._at_hand.problem).reach
        return sizes + (sizes == 0)

    @cached_property
    def profilable(self) -> bool:
        """Whether a profile of every term is affordable, as one batch."""
        return isinstance(self.data.X, np.ndarray) and not (
            self.stream or self.family.joint or self.solution.shared
        )

    @property
    def profiles_separation(self) -> bool:
        """Whether it is separated, and a profile affordable. With groups' effects, each point of
        one is a whole fit."""
        few = self.shared.effects_name and self.census.rows * self.width <= _PROFILED_CELLS
        return bool(self.separation.size and (self.profilable or (few and self.diverging.any())))

    @cached_property
    def reach(self) -> float:
        """The largest predictor without its offset, which sets the scale of rounding errors."""
        own = self._at_hand
        return float(np.abs(own.finite_eta - own.block.offset).max())
