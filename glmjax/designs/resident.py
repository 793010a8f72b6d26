"""A design that is sent to an accelerator once, and whose products then run there."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.basis import Basis
from glmjax.designs.traced import Entries, Matrix
from glmjax.numerics.compiling import float64, jit, program
from glmjax.numerics.control import Array, each
from glmjax.numerics.sizes import power_of_two, round_up, sizes

_KEPT_VECTORS = 6


class Resident:
    """What concerns only a few rows, or no product, is left to the design in host memory.

    The copy is padded with zeros to one of a few shapes, so that its programs serve other data too.
    """

    def __init__(self, host: Any) -> None:
        self.host, self._vectors = host, dict[int, tuple[Array, Array]]()
        self.rows, self.columns = round_up(len(host.X)), round_up(host.width)

    @classmethod
    def of(cls, host: Any) -> Any:
        """Unless the platform has no memory of its own, or too little."""
        longest = np.diff(host.X.sparse.indptr).max() + len(host.X.positions) if host.compact else 0
        cells = len(host.X) * (2 * longest or host.width)
        return cls(host) if 0 < cells <= sizes().resident_cells else host

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("host"), name)

    @cached_property
    def traced(self) -> Any:
        host, n = self.host, len(self.host.X)
        if not host.compact:
            padding = (0, self.rows - n), (0, self.columns - host.width)
            return _send(Matrix(np.pad(host.take(slice(None)), padding)))
        X = host.X.tocsr()
        lengths = np.diff(X.indptr)
        indices, values = (
            np.zeros((self.rows, lengths.max()), dtype) for dtype in (np.int32, float)
        )
        present = np.arange(lengths.max()) < lengths[:, None]
        indices[:n][present], values[:n][present] = X.indices, X.data
        return _send(Entries(indices, values, self.columns))

    def vector(self, values: np.ndarray) -> Array:
        """On the device: values by row that are used again and again, such as the response."""
        if id(values) not in self._vectors:
            self._vectors = dict(list(self._vectors.items())[1 - _KEPT_VECTORS :])
            self._vectors[id(values)] = values, _send(self._by_row(values))
        return self._vectors[id(values)][1]

    def times(self, coef: np.ndarray) -> np.ndarray:
        padded = np.pad(coef, (0, self.columns - len(coef)))
        return _product(self.traced, padded, name="times")[: len(self.X)].copy()

    def project(self, values: np.ndarray) -> np.ndarray:
        if values.ndim > 1:
            return each(self.project, values)
        return _product(self.traced, self._by_row(values), name="project")[: self.width].copy()

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return _product(self.traced, self._by_row(weights), name="gram")[
            : self.width, : self.width
        ].copy()

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        padded = np.pad(matrix, (0, self.columns - len(matrix)))
        return _product(self.traced, padded, name="quadratic")[: len(self.X)].copy()

    def sum_by(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        count, padded = int(codes.max()) + 1, map(self._by_row, (values, codes))
        sums = _product(self.traced, *padded, name="sum_by", count=power_of_two(count))
        return sums[:count, : self.width].copy()

    def rebased(self, basis: Basis) -> Any:
        return self if basis.only_drops_columns else Resident.of(self.host.rebased(basis))

    def centred(self, centre: np.ndarray) -> Any:
        return Resident.of(self.host.centred(centre))

    def with_columns(self, columns: np.ndarray) -> Any:
        """Dense columns are picked out where they lie."""
        part = Resident.of(self.host.with_columns(columns))
        if isinstance(part, Resident) and not self.compact:
            part.columns = power_of_two(len(columns))
            picks = np.pad(columns, (0, part.columns - len(columns)), constant_values=self.columns)
            with float64():
                vars(part)["traced"] = _pick(self.traced, picks)
        return part

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, self.rows - len(values)))


def _send(tree: Any) -> Any:
    with float64():
        return jax.device_put(tree)


@program
def _product(design: Any, *arrays: Array, name: str, **static: int) -> Array:
    return getattr(design, name)(*arrays, **static)


@jit
def _pick(design: Matrix, columns: Array) -> Matrix:
    return Matrix(jnp.take(design.X, columns, axis=1, fill_value=0))
