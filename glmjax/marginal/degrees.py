"""Satterthwaite's degrees of freedom for a linear mixed model. Leading axes are a batch."""

import numpy as np


@np.errstate(all="ignore")
def of_each(matrices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row's combination, from `Summit.satterthwaite`."""
    rows = rows[..., None, :, :]
    variances = (rows @ matrices * rows).sum(axis=-1)
    return 2 * variances[..., 0, :] ** 2 / np.square(variances[..., 1:, :]).sum(axis=-2)


@np.errstate(all="ignore")
def combined(df: np.ndarray) -> np.ndarray:
    """Fai and Cornelius's for an F test, from those of its independent combinations."""
    mean = (df / (df - 2)).sum(axis=-1)
    return np.where(
        df.min(axis=-1) > 2, 2 * mean / (mean - df.shape[-1]), df.mean(axis=-1).clip(0, 2)
    )
