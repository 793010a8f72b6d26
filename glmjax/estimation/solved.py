"""A model and its solution: what an estimate knows without its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.dependence import Shared
from glmjax.core.family import Family
from glmjax.core.model import Model
from glmjax.core.penalty import Shrinkage
from glmjax.core.solution import Solution
from glmjax.core.status import Status, status_of, theta_of
from glmjax.data import Dataset
from glmjax.estimation.stream import Stream
from glmjax.numerics.control import Array


@dataclass(frozen=True, eq=False)
class Solved:
    """Covariances are kept on the solution's basis, where they are well conditioned. `to_coef`
    takes them, and the parameters, to the design's own columns."""

    model: Model
    data: Dataset  # with a stream, a sample of it
    solution: Solution
    penalty: Shrinkage | None = None  # then there is no covariance
    stream: Stream | None = None

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def encoder(self) -> Any:
        return self.data.encoder

    @property
    def shared(self) -> Shared:
        return self.solution.shared or Shared()

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.solution.params) - self.family.nuisance

    @property
    def nuisance(self) -> np.ndarray:
        return self.solution.params[self.width :]

    @cached_property
    def fixed_model(self) -> Model:
        """The model with theta, if it was estimated, held at its estimate."""
        return self.model.replace(family=self.model.family.fixed(self.nuisance))

    @cached_property
    def status(self) -> Status:
        return Status(status_of(self.solution, self.model.family))

    # Terms

    def _flags(self, mask: Array, count: int) -> np.ndarray:
        return np.zeros(count, bool) if mask is None else mask

    @property
    def aliased(self) -> np.ndarray:
        return self._flags(self.solution.aliased, self.width)

    @property
    def diverging(self) -> np.ndarray:
        """The terms that are infinite or undetermined."""
        return self._flags(self.solution.diverging, self.width)

    @property
    def kept(self) -> np.ndarray:
        """The columns of the basis that the finite fit uses."""
        return ~self.aliased if self.solution.kept is None else self.solution.kept

    @cached_property
    def to_coef(self) -> np.ndarray:
        basis = self.solution.basis
        return np.eye(self.width) if basis is None else basis.matrix

    @cached_property
    def coef(self) -> np.ndarray:
        """NaN where aliased or undetermined, and infinite where separation forces a sign."""
        solution = self.solution
        return solution.params[: self.width] if solution.basis is None else solution.coef

    @cached_property
    def finite_coef(self) -> np.ndarray:
        """Coefficients that fit the rows in play. With several predictors, they fit every row."""
        return self.coef if self.solution.basis is None else self.solution.finite_coef

    @property
    def theta(self) -> float | None:
        """A negative binomial's, unless it has a formula."""
        if self.family.nuisance:
            return float(theta_of(self.nuisance))
        counts = getattr(self.family, "count", self.family)
        if counts.nuisance:
            return None if self.encoder.further["theta"] else float(np.exp(self.coef[-1]))
        alpha = vars(counts).get("alpha")
        return alpha if alpha is None else float(1 / alpha) if alpha else np.inf

    @property
    def expected_inverse(self) -> np.ndarray:
        """The inverse of the coefficients' expected information, on the basis."""
        return self.solution.covariance[: self.width, : self.width]
