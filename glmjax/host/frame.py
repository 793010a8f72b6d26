"""Coordinates for a problem whose columns are conditioned a set at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from glmjax.core.basis import Basis, Span

NOTICEABLE = 1e-7  # relative to the terms of a sum, what is more than their error


class Frame(NamedTuple):
    """Coordinates to work in. Sums cannot mend an ill-conditioned design, so these must."""

    reach: np.ndarray
    kept: np.ndarray
    basis: Basis | None = None  # None for the design's own columns
    null: np.ndarray | None = None  # as in `Span`, if a column is not kept

    @classmethod
    def joining(cls, reach: np.ndarray, spans: Sequence[tuple[np.ndarray, Span]]) -> "Frame":
        """From the spans of some sets of columns. The others stay as they are."""
        p, reach = len(reach), reach.copy()
        kept = np.ones(p, bool)
        for at, span in spans:
            reach[at], kept[at] = span.reach, span.kept
        if all(span.is_plain for _, span in spans):
            return cls(reach, kept)
        basis, null = Basis(np.zeros(p), np.zeros(p), np.eye(p)), np.zeros((p, p))
        for at, span in spans:
            null[np.ix_(at, at)], basis.rotation[np.ix_(at, at)] = span.null, span.basis.matrix
            if len(spans) == 1:  # then the centre can come off the rows, and lose no digits
                basis.constant[at], basis.centre[at], basis.rotation[np.ix_(at, at)] = span.basis
        return cls(reach, kept, basis, null)

    def on_terms(self, directions: np.ndarray) -> np.ndarray:
        if self.basis is None:
            return directions
        matrix = scipy.sparse.csr_array(self.basis.matrix)
        moved = matrix @ directions
        return np.where(abs(moved) > NOTICEABLE * (abs(matrix) @ abs(directions)), moved, 0)
