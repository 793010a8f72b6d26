"""The result of a family with several linear predictors."""

from dataclasses import dataclass
from typing import Any

from glmjax.estimation.estimate import Estimate
from glmjax.inference.covariance import Covariance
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
