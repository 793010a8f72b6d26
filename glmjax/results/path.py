"""The result of `gj.glm_path`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.solution import Solution
from glmjax.errors import InputError
from glmjax.fitting.fit import fit
from glmjax.results.diagnosis import require_penalized
from glmjax.results.penalized import NoCovariance, describe
from glmjax.results.report import describe_rows, title_of
from glmjax.results.result import Result
from glmjax.results.summary import Summary, number
from glmjax.results.table import FittedTable


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Penalised fits over a sequence of lambdas."""

    _first: Any  # the penalised estimate at the largest lambda
    _lambdas: np.ndarray
    _params: np.ndarray
    _validation: tuple[np.ndarray, np.ndarray] | None = None
    _origin: FittedTable = field(default_factory=FittedTable)

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self._first.data.encoder.terms

    @property
    def lambdas(self) -> np.ndarray:
        """The penalty's strength in each fit."""
        return self._lambdas.copy()

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lambda")

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each lambda, on the columns' own scale."""
        columns = pd.Index(self.terms, name="term")
        return pd.DataFrame(self._params[:, : len(columns)], self._index, columns, copy=True)

    @property
    def n_nonzero(self) -> pd.Series:
        """By lambda, how many coefficients are not zero. No intercept or threshold is counted."""
        groups = self._first.encoder.groups
        counted = [j for term, columns in groups.items() if term != "Intercept" for j in columns]
        return (self.coef.iloc[:, counted] != 0).sum(axis=1).rename("n_nonzero")

    @cached_property
    def _deviances(self) -> list[float]:
        return [self.at(strength).deviance for strength in self._lambdas]

    @property
    def deviance(self) -> pd.Series:
        """By lambda, on the fitted rows."""
        return pd.Series(self._deviances, self._index, name="deviance")

    def at(self, strength: float) -> Result:
        """The model at one lambda. If that is not on the path, it is fitted."""
        first = self._first
        if not 0 <= strength < np.inf:
            raise InputError(f"lambda is {strength}. It must be finite and not negative.")
        shrinkage = first.penalty.at(strength)
        if len(found := np.flatnonzero(self._lambdas == strength)):
            solution = Solution(self._params[found[0]], None, first.solution.sweeps)
        else:
            solution = fit(first.problem._replace(penalty=shrinkage))
        estimate = require_penalized(replace(first, solution=solution, penalty=shrinkage))
        return Result(NoCovariance(estimate), self._origin)

    @property
    def cv(self) -> pd.DataFrame:
        """The `mean` held-out deviance for each unit of weight, and its `se` over the folds."""
        if self._validation is None:
            raise InputError("The path was not cross-validated. Pass cv=10 to glm_path.")
        return pd.DataFrame(dict(zip(("mean", "se"), self._validation, strict=True)), self._index)

    @property
    def lambda_min(self) -> float:
        """The lambda of least held-out deviance."""
        return float(self.cv["mean"].idxmin())

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose held-out deviance is within one standard error of the least."""
        mean, se = self.cv.to_numpy().T
        return float(self._lambdas[mean <= (mean + se)[mean.argmin()]].max())

    def best(self, rule: str = "min") -> Result:
        """The model at `lambda_min`, or with `"1se"` at `lambda_1se`."""
        return self.at(
            self.lambda_min if choose("rule", rule, ("min", "1se")) == "min" else self.lambda_1se
        )

    def summary(self) -> Summary:
        """The table that `print` shows, of up to ten lambdas."""
        first, notes = self._first, []
        shown = np.unique(np.linspace(0, len(self._lambdas) - 1, 10).round().astype(int))
        columns = {
            "Lambda": [number(value) for value in self._lambdas[shown]],
            "Not zero": [f"{count:,}" for count in self.n_nonzero.iloc[shown]],
            "Deviance": [
                number(self.at(strength).deviance, 5) for strength in self._lambdas[shown]
            ],
        }
        if self._validation is not None:
            columns["Held-out"] = [number(value) for value in self.cv["mean"].iloc[shown]]
            notes = [
                f"The mean held-out deviance is least at lambda {number(self.lambda_min)}, and "
                f"within one standard error of that at {number(self.lambda_1se)}. "
                "`best()` gives the model."
            ]
        title = f"{title_of(first.model)}: the path of {describe(first.penalty.penalty)}"
        heading = [
            *filter(None, [first.data.encoder.formula]),
            describe_rows(first.census),
        ]
        return Summary(title, heading, [str(i + 1) for i in shown], columns, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
