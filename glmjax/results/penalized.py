"""The result of a fit that has no standard errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmjax.core.penalty import Penalty
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.covariance import Covariance
from glmjax.results.meanings import unreadable
from glmjax.results.measures import measure_of
from glmjax.results.predictions import Predictions
from glmjax.results.report import describe_rows, title_of
from glmjax.results.result import Result
from glmjax.results.summary import Summary, number

_REASON = (
    "Shrinkage and bounds bias the estimates, so standard errors and p-values would be invalid."
)
_TOO_WIDE = (
    'There are no standard errors, which need the information matrix. solver="newton" forms it.'
)
_MOST_ROWS = 60


class _Unavailable(InputError, AttributeError):
    pass


class _NoCovariance(Covariance):
    @property
    def se(self) -> np.ndarray:
        return np.full(self.estimate.width, np.nan)

    @property
    def matrix(self) -> np.ndarray:
        return np.broadcast_to(np.nan, (self.estimate.width,) * 2)

    @property
    def theta_se(self) -> float | None:
        return np.nan if len(self.estimate.nuisance) else None


def describe(penalty: Penalty) -> str:
    if penalty.matrix is not None:
        return "a quadratic penalty"
    names = {None: "the lasso", 1: "the lasso", 0: "ridge"}
    return names.get(penalty.l1_ratio) or f"the elastic net ({penalty.l1_ratio:g})"


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedResult(Predictions):
    """Coefficients that predict. `rank` is their effective number, and `se` is NaN."""

    @classmethod
    def of(cls, estimate: Estimate) -> "PenalizedResult":
        """The result that labels `estimate`."""
        return cls(_NoCovariance(estimate))

    @property
    def _reason(self) -> str:
        estimate: Any = self._estimate
        plain = not self.strength and estimate.penalty.bounds is None
        return _TOO_WIDE if plain else _REASON

    @property
    def strength(self) -> float:
        """Lambda."""
        return float(self._estimate.penalty.penalty.strength)  # type: ignore[union-attr]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Result, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        raise _Unavailable(f"This fit has no `{name}`. {self._reason}")

    def predict_interval(self, *_: Any, **__: Any) -> pd.DataFrame:
        """Raises `InputError`, since there are no standard errors to make an interval from."""
        raise InputError(f"This fit has no intervals. {self._reason}")

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each term, with its `estimate`."""
        return (np.exp(self.coef) if exponentiate else self.coef).to_frame("estimate")

    def summary(self) -> Summary:
        """The table that `print` shows. Of over 60 terms, it leaves out the zeros."""
        estimate: Any = self._estimate
        data = estimate.data
        penalty, bounds, _ = estimate.penalty
        measure = measure_of(estimate)
        coef = self.coef
        title = title_of(estimate.model)
        if self.strength:
            title += f", {describe(penalty)} at lambda {number(self.strength)}"
        shown = coef if len(coef) <= _MOST_ROWS else coef[coef != 0][:_MOST_ROWS]
        columns = {"Estimate": [number(value) for value in shown]}
        if measure.is_ratio:
            logs = shown.clip(upper=700).mask(shown.index.isin(unreadable(estimate)))
            columns[measure.effect.capitalize()] = [number(np.exp(value), 3) for value in logs]
        counts = f"{np.count_nonzero(coef):,} of {len(coef):,} coefficients are not zero"
        counts += (
            "." if len(shown) == len(coef) else f"; the first {len(shown)} of those are shown."
        )
        notes = [
            f"Deviance {number(self.deviance, 5)} (null {number(self.null_deviance, 5)}). {counts}"
        ]
        bound = [
            t
            for t, b in zip(
                self.terms, np.any((bounds or [np.nan]) == estimate.coef[None], 0), strict=True
            )
            if b
        ]
        notes += [f"On a bound: {', '.join(bound[:12])}."] if bound else []
        heading = [*filter(None, [data.encoder.formula]), describe_rows(estimate.census)]
        return Summary(title, heading, list(shown.index), columns, [*notes, self._reason])

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
