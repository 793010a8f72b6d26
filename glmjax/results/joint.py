"""The result of a family with several linear predictors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.families.categorical import Multinomial
from glmjax.inference import distributions, residuals
from glmjax.inference.covariance import Covariance
from glmjax.inference.joint import laws
from glmjax.results.given import Given
from glmjax.results.result import Result


def result_of(covariance: Covariance, given: Given, *rest: Any) -> Result:
    kind = JointResult if covariance.estimate.model.family.joint else Result
    return kind(covariance, given, *rest)


@dataclass(frozen=True, eq=False, repr=False)
class JointResult(Result):
    """A `Result` whose `coef` holds every predictor's coefficients, such as `zero:age`.

    Its errors are from the joint observed information, and its deviance is `-2 * loglik`.
    """

    @property
    def _joint(self) -> Estimate:
        return self._estimate

    @property
    def theta_se(self) -> float | None:
        """Of a count family's estimated theta, unless that has a formula."""
        if self.theta is None or "theta" not in self._joint.family.parts:
            return None
        return self.theta * float(self._covariance.se[-1])

    def simulate(self, n: int = 1, seed: int = 0) -> pd.DataFrame:
        """`n` responses drawn from the fitted model: a column for each, and a row for each row."""
        rows, (X, offset, index) = distributions.observations(self._estimate, n), self._rows()
        law = laws.distribution(self._joint, X[rows], offset[rows])
        draws = law.draw(np.random.default_rng([seed, 1]), n)  # not the numbers of `residuals`
        return pd.DataFrame(dict(enumerate(map(self._labelled, draws))), index[rows])

    def residuals(self, kind: str = "quantile", seed: int | None = None) -> Any:
        """`"quantile"` residuals, which are standard normal if the model is right, or `"response"`.

        With classes, response residuals have a column for each: an indicator less a probability.
        """
        X, offset, index = self._rows()
        y, seed = self._estimate.data.y, residuals.seed_for(kind, seed)
        if choose("kind", kind, ("quantile", "response")) == "response":
            observed = y[:, None] == np.arange(len(self.classes)) if self.classes else y
            return observed - self.predict()
        if isinstance(self.family, Multinomial):
            raise InputError('Unordered classes have no quantiles. Use kind="response".')
        law = laws.distribution(self._joint, X, offset)
        return pd.Series(residuals.quantile(law, y, np.random.default_rng(seed)), index, name=kind)

    def _rows(
        self, new: Any = None, offset: Any = None, exposure: Any = None
    ) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        data = self._estimate.data
        if new is None and (offset is not None or exposure is not None):
            raise InputError("An offset or exposure needs `new`, the rows that it belongs to.")
        X, offset, index = (
            (data.X, data.offset, data.index)
            if new is None
            else data.encoder.encode(new, offset=offset, exposure=exposure)
        )
        return X, np.zeros(len(X)) if offset is None else offset, index
