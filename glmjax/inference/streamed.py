"""What clustered errors need of a fit in batches."""

import numpy as np
import pandas as pd

from glmjax.data.options import cluster_codes
from glmjax.host.estimate import Estimate
from glmjax.inference.rows import working


def cell_scores(estimate: Estimate) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """For each combination of clusters, its code in each clustering, and its total score."""
    cells = _summed(estimate.fold(_of_batch, _merge))
    labels = cells.index.to_frame().items()
    return tuple(cluster_codes(column.array, name) for name, column in labels), cells.to_numpy()


def _of_batch(part: Estimate) -> list[pd.DataFrame]:
    assert part.data.groups is not None
    codes, labels = part.data.groups
    return [pd.DataFrame(part.design().sum_by(part.counts * working(part).score, codes), labels)]


def _summed(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=parts[0].index.names, observed=True).sum()


def _merge(parts: list[pd.DataFrame], more: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Summing only when the rest outgrow the first keeps the time linear in the rows."""
    parts = parts + more
    return [_summed(parts)] if sum(map(len, parts)) > 2 * len(parts[0]) else parts
