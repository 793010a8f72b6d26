"""The Tweedie law for powers between 1 and 2: a Poisson number of gamma amounts."""

from typing import NamedTuple

import numpy as np
import scipy

from glmjax.numerics.control import Array


class CompoundPoisson(NamedTuple):
    claims: np.ndarray  # their expected number
    shape: Array  # of each amount
    scale: np.ndarray

    @classmethod
    def of(cls, mu: np.ndarray, dispersion: Array, power: Array) -> "CompoundPoisson":
        claims = mu ** (2 - power) / ((2 - power) * dispersion)
        return cls(claims, (2 - power) / (power - 1), (power - 1) * mu ** (power - 1) * dispersion)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.claims * self.shape * self.scale
        return mean, mean * (1 + self.shape) * self.scale

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        at, above = np.where(y == 0, np.exp(-self.claims), 0), self._mix(scipy.special.gammaincc, y)
        return np.where(y > 0, self._cdf(y), 0), at, above

    def quantile(self, p: float) -> np.ndarray:
        """By bisection, from the bound that Chebyshev's inequality gives."""
        mean, variance = self.moments()
        low, high = 0 * mean, mean + np.sqrt(variance / (1 - p))
        for _ in range(36):
            middle = (low + high) / 2
            short = self._cdf(middle) < p
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return low

    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        count = rng.poisson(self.claims, (*repeats, len(self.claims)))
        return rng.gamma(self.shape * count, self.scale)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(-self.claims) + self._mix(scipy.special.gammainc, y)

    def _mix(self, area: np.ufunc, y: np.ndarray) -> np.ndarray:
        """A gamma tail area, summed over one claim or more. Wide sums take every `stride`-th."""
        claims, shape, scale = self
        stride = np.maximum(np.floor(np.sqrt(claims / (1 + shape)) / 2), 1)
        reach = 8 * np.sqrt(claims) + 12
        first, total = np.maximum(np.floor(claims - reach), 1), np.zeros_like(claims)
        amount = y / np.where(scale > 0, scale, 1)
        for step in range(int(np.nanmax((claims + reach - first) / stride, initial=0)) + 1):
            k = first + step * stride
            chance = np.exp(scipy.special.xlogy(k, claims) - claims - scipy.special.gammaln(k + 1))
            total += stride * chance * area(k * shape, amount)
        return total
