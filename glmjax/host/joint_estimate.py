"""A fitted model with several predictors."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.joint import Joint
from glmjax.core.model import Model
from glmjax.core.statistics import Totals
from glmjax.core.status import Status
from glmjax.data.joint import JointEncoder
from glmjax.errors import InputError
from glmjax.host.design import Dense
from glmjax.host.estimate import Estimate, estimate
from glmjax.host.framed import Framed
from glmjax.host.rowwise import over_rows


def row_logliks(model: Model, coef: Array, design: Columns, y: Array, offset: Array) -> Array:
    family: Any = model.family
    return family.row_logliks(model.link, coef, design, y, offset)[None]


class JointEstimate(Estimate):
    """Its `width` counts coefficients, which need not be the columns of its design.

    Its information is the observed one, and its deviance is minus twice the log-likelihood.
    """

    @property
    def family(self) -> Joint:
        return cast(Joint, self.model.family)

    @property
    def encoder(self) -> JointEncoder:
        return cast(JointEncoder, self.data.encoder)

    @property
    def width(self) -> int:
        return len(self.encoder.terms)

    @cached_property
    def finite_coef(self) -> np.ndarray:
        """Coefficients that give the fit's predictions: under separation, far along its way."""
        return self.to_coef @ self.solution.params

    @cached_property
    def framed(self) -> Framed:
        return Framed(self.problem)

    def design(self, raw: bool = False) -> Dense:
        return Dense(self.data.X) if raw else self.framed.problem.design

    @property
    def step_sizes(self) -> np.ndarray:
        return self.framed.frame.reach

    def restricted(self, columns: np.ndarray, model: Model | None = None) -> Estimate:
        """`columns` is a mask of the coefficients."""
        kept = ~dropped_columns(self.family, ~columns)
        return estimate(self.model, replace(self.data, X=self.data.X * kept))

    @cached_property
    def column_sizes(self) -> np.ndarray:
        sizes = np.append(self.design(raw=True).reach, 1)[self.family.sources]
        return sizes + (sizes == 0)

    @cached_property
    def constant_column(self) -> None:
        return None

    @cached_property
    def reach(self) -> float:
        return 0.0

    @cached_property
    def profilable(self) -> bool:
        return False

    @cached_property
    def df_dispersion(self) -> float:
        return self.df_resid

    @cached_property
    def loglik(self) -> float:
        problem, params = self.problem, self.solution.params
        X = self.data.X if self.solution.basis is None else self.design().X
        rows = over_rows(row_logliks, self.model, params, X, problem.y, problem.offset)
        return float(np.einsum("i,i", rows[:, 0], problem.weights))

    @cached_property
    def totals(self) -> Totals:
        return Totals(-2 * self.loglik, np.nan, np.nan, np.nan)

    @cached_property
    def null_deviance(self) -> float:
        """With every predictor constant."""
        low, high = self.design(raw=True).extent(None)
        null = self.restricted(np.append(low == high, True)[self.family.sources])
        return float(null.totals.deviance) if null.status < Status.NOT_CONVERGED else np.nan

    @property
    def theta(self) -> float | None:
        """A count family's, unless it has a formula."""
        count = getattr(self.family, "count", None)
        if "theta" in self.encoder.further and count:
            return None if self.encoder.further["theta"] else float(np.exp(self.coef[-1]))
        return float(1 / count.alpha) if hasattr(count, "alpha") else None  # type: ignore[union-attr]

    @property
    def observed_inverse(self) -> np.ndarray:
        return self.expected_inverse


def dropped_columns(family: Joint, dropped: np.ndarray) -> np.ndarray:
    """The design's columns that leave with these coefficients."""
    sources = family.sources
    columns = np.isin(range(sources.max(initial=-1) + 1), sources[dropped])
    if not np.array_equal(np.append(columns, False)[sources], dropped):
        raise InputError(
            "A likelihood-ratio test drops a formula's term, for every class at once. Name such a "
            "term, or use the coefficient's Wald test."
        )
    return columns
