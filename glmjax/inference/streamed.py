"""What clustered errors need of a fit in batches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmjax.data.options import cluster_codes
from glmjax.estimation.estimate import Estimate
from glmjax.inference import clusters, sandwich
from glmjax.inference.clusters import WholeClusters

_HELD_CELLS = 2**25  # of rows, while their clusters are incomplete
_CONDENSED_ROWS = 100  # about what a large cluster keeps, for each column

_Held = tuple[np.ndarray, np.ndarray, np.ndarray]  # codes, variances and rows


class Cells(NamedTuple):
    """Each combination of clusters that has a row that is not separated, with its total score."""

    labels: pd.Index
    scores: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate) -> "Cells":
        cells = _summed(estimate.fold(_of_batch, _merge))
        return cls(cells.index, cells.to_numpy())

    @property
    def codes(self) -> tuple[np.ndarray, ...]:
        """In each clustering."""
        return tuple(cluster_codes(own.array, name) for name, own in self.labels.to_frame().items())


def _of_batch(part: Estimate) -> list[pd.DataFrame]:
    assert part.data.groups is not None
    codes, labels = part.data.groups
    scores = pd.DataFrame(sandwich.Scores.of(part).by(codes), labels)
    return [scores[np.bincount(codes, sandwich.counted(part)) > 0]]


def _summed(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=parts[0].index.names, observed=True).sum()


def _merge(parts: list[pd.DataFrame], more: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Summing only when the rest outgrow the first keeps the time linear in the rows."""
    parts = parts + more
    return [_summed(parts)] if sum(map(len, parts)) > 2 * len(parts[0]) else parts


def count_passes(estimate: Estimate, n_clusters: int) -> int:
    rows = min(estimate.census.rows, n_clusters * _CONDENSED_ROWS * estimate.width)
    return min(rows * estimate.width // _HELD_CELLS + 1, n_clusters)


def whole_clusters(estimate: Estimate, labels: pd.Index) -> Iterator[WholeClusters]:
    """Each pass over the batches gathers as many clusters as memory allows."""
    count = count_passes(estimate, len(labels))
    for turn in range(count):

        def of_batch(part: Estimate, turn: int = turn) -> list[_Held]:
            assert part.data.groups is not None
            codes, own = part.data.groups
            rows, _ = sandwich.whitened_rows(part, labels.get_indexer(own)[codes])
            at = np.flatnonzero(rows.codes % count == turn)
            return [(rows.codes[at], rows.variances[at], rows.take(at))]

        yield _joined(estimate.fold(of_batch, _hold))


def _joined(parts: list[_Held]) -> WholeClusters:
    codes, variances, table = map(np.concatenate, zip(*parts, strict=True))
    return WholeClusters(codes, variances, table.__getitem__)


def _hold(parts: list[_Held], more: list[_Held]) -> list[_Held]:
    """The large clusters are condensed whenever the rows held have doubled."""
    parts, width = parts + more, more[0][2].shape[1] - 1
    if sum(part[2].size for part in parts) < max(2 * parts[0][2].size, _HELD_CELLS // 4):
        return parts
    rows = _joined(parts)
    large = np.bincount(rows.codes) > _CONDENSED_ROWS * width
    small = np.flatnonzero(~large[rows.codes])
    parts = [(rows.codes[small], rows.variances[small], rows.take(small))]
    for code in np.flatnonzero(large):
        variances, table = clusters.condense(rows, np.flatnonzero(rows.codes == code), width)
        parts.append((np.full(len(table), code), variances, table))
    codes, variances, table = map(np.concatenate, zip(*parts, strict=True))
    return [(codes, variances, table)]
