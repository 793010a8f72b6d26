"""Which columns depend on others, from an information matrix alone."""

import numpy as np
import scipy

from glmjax.host.frame import NOTICEABLE

ROUNDING = 1e-12  # of a sum of squares


def independent(information: np.ndarray, ridge: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The columns that add more to those before them than `ridge` does, as their pivots show.

    The ridge is overwritten.
    """

    def pivots(matrix: np.ndarray) -> np.ndarray:
        matrix += information
        matrix[~allowed] = matrix[:, ~allowed] = 0
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + ROUNDING / 100) + ~allowed)
        return scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)[0].diagonal() ** 2

    return allowed & (pivots(3 * ridge) < 2 * pivots(ridge))


def combinations(
    information: np.ndarray, inverted: np.ndarray, others: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """For each of the `others`, the combination that has no information.

    `inverted` is the information's inverse on the columns that may take part.
    """
    columns = np.flatnonzero(others)
    null = -(inverted @ information[:, columns])
    null[abs(null) * reach[:, None] <= 10 * NOTICEABLE * reach[columns]] = 0
    null[columns, range(len(columns))] = 1
    return null
