"""The methods of a result that predict and simulate."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.tables import hold, read_table
from glmjax.errors import FitWarning, InputError
from glmjax.inference import distributions, prediction, wald
from glmjax.inference.remedies import safe_link
from glmjax.inference.rows import precisions
from glmjax.inference.words import rows_named
from glmjax.results.base import Base

_SCALES = ("response", "link")


class Predictions(Base):
    def predict(
        self, new: Any = None, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> pd.Series:
        """The mean (`scale="response"`) or linear predictor (`"link"`) of each row of `new`.

        Without `new`, of each row used in the fit. A row gives NaN if it has a missing value, if
        aliasing leaves it undetermined, or if its mean would be outside the family's range.
        An offset or exposure that the fit took as an array must be given again.
        """
        _, eta, index = self._encode(new, offset, exposure)
        if choose("scale", scale, _SCALES) == "link":
            return pd.Series(eta, index, name="link", copy=False)
        return pd.Series(
            self._mean(eta, index), index, name=self._estimate.data.response, copy=False
        )

    def predict_interval(
        self,
        new: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """`predict`, with an interval that stays within the response's range.

        `kind="confidence"` is for the mean, and gives `estimate`, `se`, `lower` and `upper`.
        `"prediction"` is for a new response, and has no `se`. It needs the new rows' `weights` and
        `trials` if the fit had them, unless `new` has the columns that the fit named. With trials,
        its limits are proportions.
        """
        estimate, covariance = self._estimate, self._covariance
        for_mean = choose("kind", kind, ("confidence", "prediction")) == "confidence"
        if choose("scale", scale, _SCALES) == "link" and not for_mean:
            raise InputError("A prediction interval is for a response, so it has no link scale.")
        if for_mean and (weights is not None or trials is not None):
            raise InputError(
                "`weights` and `trials` do not change the interval for a mean. Leave them out, or "
                'pass kind="prediction".'
            )
        X, eta, index = self._encode(new := hold(new), offset, exposure)
        design = estimate.design() if X is None else prediction.on_basis(estimate, X)
        se = prediction.link_errors(covariance, design, eta)
        df = covariance.df_of(design) if for_mean else covariance.df
        if scale == "link":
            band = prediction.Band(eta, se, *wald.interval(eta, se, level, df))
        else:
            mu = self._mean(eta, index)
            band = prediction.mean_band(covariance, eta, se, mu, wald.quantile(level, df))
        if for_mean:
            return pd.DataFrame(band._asdict(), index, copy=False)
        precision = self._precision(new, index, {"weights": weights, "trials": trials})
        lower, upper = prediction.prediction_limits(covariance, band, precision, level)
        return pd.DataFrame({"estimate": band.estimate, "lower": lower, "upper": upper}, index)

    def simulate(self, n: int = 1, seed: int = 0) -> pd.DataFrame:
        """`n` responses drawn from the fitted model: a column for each, and a row for each row.

        With trials they count successes. A row with a frequency weight appears that many times.
        """
        rows, draws = distributions.simulate(self._estimate, n, np.random.default_rng(seed))
        return pd.DataFrame(draws.T, self._estimate.data.index[rows], copy=False)

    def _encode(
        self, new: Any, offset: Any, exposure: Any
    ) -> tuple[np.ndarray | None, np.ndarray, pd.Index]:
        """The design (None for the fit's own), the linear predictor and the rows' labels."""
        estimate = self._estimate
        if new is None:
            if offset is not None or exposure is not None:
                raise InputError("An offset or exposure needs `new`, the rows that it belongs to.")
            return None, estimate.eta.copy(), estimate.data.index
        X, total, index = estimate.data.encoder.encode(
            new, offset=offset, exposure=exposure, compact=True
        )
        return X, prediction.linear_predictor(estimate, X, total), index

    def _mean(self, eta: np.ndarray, index: pd.Index) -> np.ndarray:
        mu, outside = prediction.mean(self._estimate, eta)
        if outside.any():
            warnings.warn(
                f"The prediction is NaN in {rows_named(index[outside])}: there the "
                f"{self.link.name} link gives a mean outside the {self.family.name} family's "
                f"range. The {safe_link(self.family)} link avoids this.",
                FitWarning,
                stacklevel=3,
            )
        return mu

    def _precision(self, new: Any, index: pd.Index, given: dict[str, Any]) -> np.ndarray:
        """The new rows' weights times their trials: NaN where one is missing or zero."""
        if new is None:
            if any(value is not None for value in given.values()):
                raise InputError("Weights or trials need `new`, the rows that they belong to.")
            return precisions(self._estimate)
        if given["trials"] is not None and not self.family.takes_trials:
            raise InputError(f"`trials` is for the binomial family, not {self.family.name}.")
        for key, value in given.items():
            if value is None and key in self._estimate.census.weighted_by:
                if key not in self._given.names:
                    raise InputError(f"The fit had {key}. Pass `{key}=` for the new rows too.")
                given[key] = self._given.names[key]
        options, rows = Options(**given), Ledger(len(index), index)
        options.read(read_table(new, options.names.values())[0] if options.names else {}, rows)
        options.drop_weightless(rows)
        parts = [part for key in given if (part := options.numbers(key, rows)) is not None]
        precision = np.full(len(index), np.nan)
        precision[rows.select(np.arange(len(index)))] = np.prod(parts, axis=0)
        return precision
