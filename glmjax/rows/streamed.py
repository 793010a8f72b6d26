"""Rows that are never in memory together: in batches, and perhaps in several processes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from glmjax.core.model import Model
from glmjax.core.rows import add
from glmjax.core.sweep import Sums, Trial
from glmjax.rows.memory import InMemory

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Streamed:
    """Every fold reads the batches again, and applies the maps so far to each as it comes."""

    read: Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]  # folds the batches
    count: int
    first: Any  # a sample, which is no batch's own
    of_batch: Callable[[Any], Any] = lambda batch: batch
    costly_information = False  # reading takes longer

    def __len__(self) -> int:
        return self.count

    def map(self, f: Callable[[Any], Any]) -> Self:
        return replace(self, first=f(self.first), of_batch=lambda batch: f(self.of_batch(batch)))

    def fold(self, f: Callable[[Any], T], merge: Callable[[T, T], T] = add) -> T:
        return self.read(lambda batch: f(self.of_batch(batch)), merge)

    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        return self.fold(lambda block: InMemory(block).sweep(model, trial, with_information))

    def sample(self, width: int) -> Any:
        return InMemory(self.first)
