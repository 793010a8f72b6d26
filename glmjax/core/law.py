"""The distribution of the response in each of some rows, in NumPy."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from glmjax.errors import InputError


class Law(Protocol):
    """Rows are on the last axis. With trials the response is a proportion."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance, which may be infinite."""

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities of a response below `y`, equal to it, and above it."""

    def quantile(self, p: float) -> np.ndarray:
        """The least response at which the distribution function reaches `p`."""

    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        """Of shape `(*repeats, rows)`."""


class Known(NamedTuple):
    """A law that has formulas."""

    formulas: Any  # from scipy.stats, or with the same methods
    parameters: tuple[Any, ...]
    lattice: Any = None  # if they are for counts, the response times this is one

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.formulas.stats(*self.parameters)
        return self._response(mean), self._response(self._response(variance))

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        law, parameters = self.formulas, self.parameters
        if self.lattice is None:
            before = np.nextafter(y, -np.inf)
        else:
            y = whole(y * self.lattice, "the response times its weight")
            before = y - 1
        at = law.pmf(y, *parameters) if hasattr(law, "pmf") else np.zeros_like(y)
        return law.cdf(before, *parameters), at, law.sf(y, *parameters)

    def quantile(self, p: float) -> np.ndarray:
        return self._response(self.formulas.ppf(p, *self.parameters))

    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        shape = (*repeats, *np.broadcast(*self.parameters).shape)
        return self._response(self.formulas.rvs(*self.parameters, size=shape, random_state=rng))

    def _response(self, values: np.ndarray) -> np.ndarray:
        return values if self.lattice is None else values / self.lattice


def whole(values: np.ndarray, name: str) -> np.ndarray:
    rounded = np.round(values)
    if (off := abs(values - rounded) > 1e-6 + 1e-12 * rounded).any():
        raise InputError(
            f"The response's distribution needs {name} to be a whole number, and one is "
            f"{values[off][0]:g}. Give counts, with any totals as `trials=` or `exposure=`."
        )
    return rounded
