"""Working correlations of the rows in a cluster, with the moment estimates that geepack uses."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy

_NEAREST = 1 - 1e-9  # to a correlation of 1


class Impossible(Exception):
    """The estimate is no correlation of these clusters. The message completes "... is"."""


class Working(Protocol):
    def estimate(self, residuals: np.ndarray, counts: np.ndarray) -> Any:
        """From residuals of unit variance, and how often each row's cluster counts."""

    def whiten(self, values: np.ndarray, correlation: Any) -> np.ndarray:
        """`L v` for each of some vectors, where `L' L` is the inverse of the correlation."""

    def shown(self, correlation: Any) -> Any:
        return float(correlation)


class Independence(Working):
    def __init__(self, clusters: np.ndarray, time: Any) -> None:
        pass

    def estimate(self, residuals: np.ndarray, counts: np.ndarray) -> float:
        return 0.0

    def whiten(self, values: np.ndarray, correlation: float) -> np.ndarray:
        return values


class Exchangeable(Working):
    def __init__(self, clusters: np.ndarray, time: Any) -> None:
        self.clusters, self.sizes = clusters, np.bincount(clusters)

    def estimate(self, residuals: np.ndarray, counts: np.ndarray) -> float:
        others = np.bincount(self.clusters, residuals)[self.clusters] - residuals
        correlation = counts @ (residuals * others) / (counts @ (self.sizes - 1)[self.clusters])
        if not -1 / (self.sizes.max() - 1) < correlation < 1:
            raise Impossible(f"{correlation:.3g}, which {self.sizes.max():,} rows cannot all have")
        return correlation

    def whiten(self, values: np.ndarray, correlation: float) -> np.ndarray:
        left = np.sqrt((1 - correlation) / (1 + (self.sizes - 1) * correlation))
        shares, whitened = (1 - left) / self.sizes, np.empty_like(values)
        for own, out in zip(values, whitened, strict=True):
            np.subtract(own, (np.bincount(self.clusters, own) * shares)[self.clusters], out=out)
        whitened /= np.sqrt(1 - correlation)
        return whitened


class Autoregressive(Working):
    """It falls as a power of the time between two rows, and is held as that of the usual gap."""

    def __init__(self, clusters: np.ndarray, time: np.ndarray) -> None:
        self.order = np.lexsort([time, clusters])
        self.follows = np.diff(clusters[self.order]) == 0
        gaps = np.diff(time[self.order])
        self.unit = np.quantile(gaps[self.follows], 0.5, method="lower")
        self.codes, self.gaps = pd.factorize(np.where(self.follows, gaps / self.unit, 1))
        alternates = self.unit == 1 and not (self.gaps % 1).any()
        self.least, self.last = -_NEAREST if alternates else 1e-12, 0.5

    def _steps(self, correlation: float) -> np.ndarray:
        """Each row's correlation with the next, in order."""
        return (correlation**self.gaps)[self.codes] * self.follows

    def _moment(self, correlation: float, values: np.ndarray, counts: np.ndarray) -> float:
        """The sum over pairs of `lag * correlation ** lag` times their product, by a recursion."""
        steps = self._steps(correlation)
        band = np.array([np.ones(len(values)), np.r_[-steps, 0]], order="F")

        def carried(terms: np.ndarray) -> np.ndarray:
            return scipy.linalg.blas.dtbsv(1, band, np.r_[0, terms], lower=1, diag=1)

        earlier = carried(steps * values[:-1])
        return counts * values @ carried(self.gaps[self.codes] * earlier[1:])

    def estimate(self, residuals: np.ndarray, counts: np.ndarray) -> float:
        """By least squares on the products of all pairs."""
        from scipy.optimize import brentq  # slow to import

        residuals, counts, ones = residuals[self.order], counts[self.order], np.ones(len(counts))

        def descent(at: float) -> float:
            return (self._moment(at, residuals, counts) - self._moment(at**2, ones, counts)) / at

        side = np.sign(descent(near := self.last))
        for reach in np.geomspace(2e-4, 2, 5):
            far = np.clip(self.last + side * reach, self.least, _NEAREST)
            if side * descent(far) <= 0:
                self.last = brentq(lambda at: descent(at or 1e-30), near, far, xtol=1e-14) or 1e-30
                return self.last
            near = far
        if abs(near) == _NEAREST:
            raise Impossible(f"{side:.0f} or beyond")
        return 0.0

    def whiten(self, values: np.ndarray, correlation: float) -> np.ndarray:
        steps, whitened, ordered = self._steps(correlation), values.copy(), values[:, self.order]
        innovations = ordered[:, 1:] - steps * ordered[:, :-1]
        whitened[:, self.order[1:]] = innovations / np.sqrt(1 - steps**2)
        return whitened

    def shown(self, correlation: float) -> float:
        """For one unit of time."""
        return float(correlation ** (1 / self.unit))


class Unstructured(Working):
    def __init__(self, clusters: np.ndarray, time: Any) -> None:
        self.clusters, (self.waves, self.times) = clusters, pd.factorize(time, sort=True)
        order, sizes = np.lexsort([self.waves, clusters]), np.bincount(clusters)
        starts, self.stacks = np.cumsum(sizes) - sizes, []
        for size in np.unique(
            sizes
        ):  # each stack's rows, its patterns of times, and which is whose
            rows = order[starts[sizes == size, None] + np.arange(size)]
            self.stacks.append((rows, *np.unique(self.waves[rows], return_inverse=True, axis=0)))

    def estimate(self, residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """NaN for two times that no cluster has."""
        tables = np.zeros((2, self.clusters.max() + 1, len(self.times)))
        tables[:, self.clusters, self.waves] = np.sqrt(counts) * residuals, np.sqrt(counts)
        correlation = np.divide(*(tables.mT @ tables))
        np.fill_diagonal(correlation, 1)
        return correlation

    def whiten(self, values: np.ndarray, correlation: np.ndarray) -> np.ndarray:
        whitened, correlation = np.empty_like(values), np.nan_to_num(correlation)
        for rows, patterns, which in self.stacks:
            try:
                roots = np.linalg.cholesky(correlation[patterns[..., None], patterns[:, None]])
            except np.linalg.LinAlgError:
                raise Impossible("not positive definite") from None
            own = np.linalg.inv(roots)[which.ravel()] @ values.T[rows]
            whitened[:, rows] = own.transpose(2, 0, 1)
        return whitened

    def shown(self, correlation: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(correlation, pd.Index(self.times), pd.Index(self.times))


BY_NAME: dict[str, Any] = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": Autoregressive,
    "unstructured": Unstructured,
}
