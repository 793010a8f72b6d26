"""Each family's distribution: draws, tail areas and quantiles.

A row of precision `w` is distributed as the mean of `w` rows of precision 1, as the fit assumes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmjax.core.family import Family
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.rows import precisions, working

_POWERS = {"gaussian": 0, "poisson": 1, "negative_binomial": 1, "gamma": 2, "inverse_gaussian": 3}


class Distribution(NamedTuple):
    """Of a response in each row, which for the binomial is a proportion."""

    law: Any  # from scipy.stats, or with the same methods
    parameters: tuple[Any, ...]
    lattice: np.ndarray | None = None  # if the law is of counts, the response times this is one

    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        """Of shape `(*repeats, rows)`."""
        shape = (*repeats, *np.broadcast(*self.parameters).shape)
        return self._response(self.law.rvs(*self.parameters, size=shape, random_state=rng))

    def limits(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles that leave at most `tail` below and above."""
        lower, upper = (self.law.ppf(p, *self.parameters) for p in (tail, 1 - tail))
        return self._response(lower), self._response(upper)

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities of a response below `y`, equal to it, and above it."""
        law, parameters = self.law, self.parameters
        if self.lattice is None:
            before = np.nextafter(y, -np.inf)
        else:
            y = _whole(y * self.lattice, "the response times its weight")
            before = y - 1
        at = law.pmf(y, *parameters) if hasattr(law, "pmf") else np.zeros_like(y)
        return law.cdf(before, *parameters), at, law.sf(y, *parameters)

    def _response(self, values: np.ndarray) -> np.ndarray:
        return values if self.lattice is None else values / self.lattice


def distribution(estimate: Estimate, mu: np.ndarray, precision: np.ndarray) -> Distribution:
    """Of responses with these means and precisions, at the fit's dispersion and theta."""
    from scipy import stats

    family, power = estimate.model.family, _power(estimate.model.family)
    if not estimate.dispersion > 0:
        raise InputError("The model fits every row exactly, so the dispersion is unknown.")
    size = precision / estimate.dispersion
    if power is None:
        size = _whole(size, "the trials times the weight")
        return Distribution(stats.binom, (size.astype(int), mu), size)
    if (theta := estimate.theta) is not None and theta < np.inf:
        return Distribution(stats.nbinom, (size * theta, theta / (theta + mu)), size)
    match power:
        case 0:
            return Distribution(stats.norm, (mu, size**-0.5))
        case 1:
            return Distribution(stats.poisson, (size * mu,), size)
        case 2:
            return Distribution(stats.gamma, (size, 0, mu / size))
        case 3:
            return Distribution(stats.invgauss, (mu / size, 0, size))
    if power > 2:
        raise InputError(
            f"The {family.name} distribution with power {power:g} has no sampler or distribution "
            "function here. Use a power from 1 to 2, or 3."
        )
    claims, shape = size * mu ** (2 - power) / (2 - power), (2 - power) / (power - 1)
    return Distribution(_CompoundPoisson(shape), (claims, (power - 1) * mu ** (power - 1) / size))


def variance(estimate: Estimate, mu: np.ndarray) -> np.ndarray:
    """Of a response of precision 1, at the fit's dispersion and theta."""
    power = _power(estimate.model.family)
    if power is None:
        return mu * (1 - mu)
    return estimate.dispersion * mu**power * (1 + mu / (estimate.theta or np.inf))


def draw(estimate: Estimate, rng: np.random.Generator) -> np.ndarray:
    """One simulated response, on the scale of `estimate.data.y`."""
    return sampler(estimate)(rng)


def sampler(estimate: Estimate) -> Callable[[np.random.Generator], np.ndarray]:
    """`draw` for one fit, with the work that its calls share done once.

    A row with a frequency weight gets the mean of that many draws. The coefficients depend on no
    more than that; a dispersion or theta would need the rows repeated.
    """
    if estimate.data.freq_weights is not None and len(estimate.nuisance):
        raise InputError(
            "Theta cannot be estimated again from one draw for a row with a frequency weight. "
            "Repeat the rows, or fix theta with gj.families.negative_binomial(theta)."
        )
    fitted = distribution(estimate, working(estimate).mu, estimate.block.weights)
    return lambda rng: _as_recorded(fitted.draw(rng), estimate.data.trials)


def simulate(estimate: Estimate, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's row, and `n` draws of them all, of shape (n, observations)."""
    rows, trials = observations(estimate, n), estimate.data.trials
    fitted = distribution(estimate, working(estimate).mu[rows], precisions(estimate)[rows])
    return rows, _as_recorded(fitted.draw(rng, n), trials if trials is None else trials[rows])


def observations(estimate: Estimate, n: int) -> np.ndarray:
    """The row of each, for `n` simulations."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n is {n!r}. Give the number of simulations, 1 or more.")
    counts = _whole(estimate.counts, "each frequency weight")
    return np.repeat(np.arange(len(counts)), counts.astype(int))


def _as_recorded(y: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Proportions as the counts of successes that they came from, if there are trials."""
    return y if trials is None else np.round(y * trials, 6)


def _power(family: Family) -> float | None:
    """The power of the mean that the variance starts from; None for the binomial."""
    if not (family.exponential and family.has_likelihood):
        known = "a mean and a variance" if family.exponential else "a log-likelihood"
        raise InputError(
            f"The {family.name} family gives only {known}, and no distribution to draw from or "
            "take quantiles of. Use a full built-in family, such as the negative binomial for "
            "overdispersed counts, or resample rows with the bootstrap."
        )
    if family.takes_trials:
        return None
    return float(vars(family)["power"]) if family.name == "tweedie" else _POWERS[family.name]


def _whole(values: np.ndarray, name: str) -> np.ndarray:
    whole = np.round(values)
    if (off := abs(values - whole) > 1e-6 + 1e-12 * whole).any():
        raise InputError(
            f"The response's distribution needs {name} to be a whole number, and one is "
            f"{values[off][0]:g}. Give counts, with any totals as `trials=` or `exposure=`."
        )
    return whole


class _CompoundPoisson(NamedTuple):
    """The Tweedie law for powers between 1 and 2: a Poisson number of gamma amounts."""

    shape: float

    def rvs(self, claims: Any, scale: Any, size: Any, random_state: np.random.Generator) -> Any:
        return random_state.gamma(self.shape * random_state.poisson(claims, size), scale)

    def pmf(self, y: Any, claims: Any, scale: Any) -> np.ndarray:
        return np.where(y == 0, np.exp(-claims), 0)

    def cdf(self, y: Any, claims: Any, scale: Any) -> np.ndarray:
        return np.where(
            y < 0, 0, np.exp(-claims) + self._mix(scipy.special.gammainc, y, claims, scale)
        )

    def sf(self, y: Any, claims: Any, scale: Any) -> np.ndarray:
        return self._mix(scipy.special.gammaincc, y, claims, scale)

    def ppf(self, p: float, claims: Any, scale: Any) -> np.ndarray:
        """By bisection, from the bound that Chebyshev's inequality gives."""
        spread = np.sqrt(claims * self.shape * (1 + self.shape) / (1 - p))
        low, high = 0 * claims, scale * (claims * self.shape + spread)
        for _ in range(36):
            middle = (low + high) / 2
            short = self.cdf(middle, claims, scale) < p
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return low

    def _mix(self, area: Any, y: Any, claims: Any, scale: Any) -> np.ndarray:
        """A gamma tail area, summed over one claim or more. Wide sums take every `stride`-th."""
        stride = np.maximum(np.floor(np.sqrt(claims / (1 + self.shape)) / 2), 1)
        reach = 8 * np.sqrt(claims) + 12
        first, total = np.maximum(np.floor(claims - reach), 1), np.zeros_like(claims)
        amount = np.maximum(y, 0) / np.where(scale > 0, scale, 1)
        for step in range(int(((claims + reach - first) / stride).max(initial=0)) + 1):
            k = first + step * stride
            chance = np.exp(scipy.special.xlogy(k, claims) - claims - scipy.special.gammaln(k + 1))
            total += stride * chance * area(k * self.shape, amount)
        return total
