"""The distributions of the built-in families with several predictors."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.families.counts import Counts
from glmjax.families.proportions import Beta
from glmjax.inference.distributions import Distribution
from glmjax.inference.joint.outcomes import predict


def distribution(estimate: Estimate, X: np.ndarray, offset: np.ndarray) -> Distribution:
    from scipy import stats

    def each(name: str) -> np.ndarray:
        return predict(estimate, name, X, offset).T

    family, mean = estimate.family, each("response")
    if family.classes:
        return Distribution(_Classes(), tuple(mean), np.ones(len(X)))
    if isinstance(family, Beta):
        return Distribution(stats.beta, tuple(np.r_[mean, 1 - mean] * each("precision")))
    if not isinstance(family, Counts):
        raise InputError(
            f"The {family.name} family gives only a log-likelihood, and no distribution to draw "
            "from or take quantiles of. Resample rows with the bootstrap."
        )
    mu = each("count")[0]
    theta = each("theta")[0] if "theta" in family.parts else estimate.theta or np.inf
    theta = np.minimum(theta, 1e9 * (1 + mu))  # beyond which SciPy loses more than the law changes
    parameters = mean[0] / mu, theta, theta / (theta + mu)
    return Distribution(_Rescaled(stats.nbinom), parameters, np.ones(len(X)))


class _Rescaled(NamedTuple):
    """Counts whose positive values have `scale` times their usual probability."""

    usual: Any

    def sf(self, y: Any, scale: Any, *parameters: Any) -> np.ndarray:
        return np.where(y < 0, 1, scale * self.usual.sf(y, *parameters))

    def cdf(self, y: Any, *parameters: Any) -> np.ndarray:
        return 1 - self.sf(y, *parameters)

    def pmf(self, y: Any, scale: Any, *parameters: Any) -> np.ndarray:
        positive = scale * self.usual.pmf(y, *parameters)
        return np.where(y == 0, self.cdf(y, scale, *parameters), positive)

    def ppf(self, p: Any, scale: Any, *parameters: Any) -> np.ndarray:
        return np.maximum(self.usual.isf(np.minimum((1 - p) / scale, 1), *parameters), 0)

    def rvs(self, *parameters: Any, size: Any, random_state: np.random.Generator) -> np.ndarray:
        return self.ppf(random_state.random(size), *parameters)


class _Classes:
    """The number of a class, from each one's probability."""

    def pmf(self, y: Any, *shares: Any) -> Any:
        return sum(share * (y == k) for k, share in enumerate(shares))

    def cdf(self, y: Any, *shares: Any) -> Any:
        return sum(share * (y >= k) for k, share in enumerate(shares))

    def sf(self, y: Any, *shares: Any) -> Any:
        return sum(share * (y < k) for k, share in enumerate(shares))

    def rvs(self, *shares: Any, size: Any, random_state: np.random.Generator) -> Any:
        draws = random_state.random(size)
        return sum(1.0 * (draws >= below) for below in np.cumsum(shares[:-1], axis=0))
