"""The methods of a result that predict and simulate."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.tables import hold, read_table
from glmjax.errors import FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import distributions, placing, prediction
from glmjax.inference.covariance import Covariance
from glmjax.inference.placing import Asked
from glmjax.inference.predictors import Predictors
from glmjax.inference.remedies import safe_link
from glmjax.inference.rows import law_precisions
from glmjax.inference.words import rows_named
from glmjax.results.base import Base
from glmjax.results.penalized import NoCovariance


def by_class(index: Any, classes: Sequence[Any]) -> Any:
    """Each label once for each class, if there are classes."""
    if not classes:
        return index
    rows = pd.Index(index).repeat(len(classes))
    levels = [rows.get_level_values(k) for k in range(rows.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, pd.Index([*classes] * len(index), name="class")])


class Predictions(Base):
    @property
    def classes(self) -> tuple[Any, ...]:
        """Of a categorical response, in order. A multinomial model's baseline is the first."""
        return self._estimate.encoder.classes if self.family.categorical else ()

    def predict(
        self,
        new: Any = None,
        scale: str = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
        random: str = "conditional",
    ) -> Any:
        """The mean of each row of `new` as a Series, or a DataFrame of its classes' probabilities.

        `scale` may also be `"link"`, for the main linear predictor; `"class"`, for the likeliest
        class; `"count"`, for the mean of counts before their zeros are changed; or the name of a
        further parameter, such as `"zero"`, for its value.

        Without `new`, of each row used in the fit. A row gives NaN if it has a missing value, if
        aliasing leaves it undetermined, or if its mean would be outside the family's range.
        An offset or exposure that the fit took as an array must be given again.

        `random` says what to do with random effects. `"conditional"` gives each group its own, and
        a new group the `"average"`, which is the mean over the effects' distribution. `"zero"` sets
        them all to zero, for the median group.
        """
        choose("scale", scale, [*self._scales, *["class"] * bool(self.classes)])
        name = self._estimate.data.response if scale in ("response", "class") else scale

        def table(_: Covariance, rows: Predictors, index: pd.Index) -> Any:
            values = self._predict(rows, index, "response" if scale == "class" else scale)
            if scale == "class":
                codes = np.where(np.isnan(values).any(axis=0), -1, values.argmax(axis=0))
                return pd.Series(self._labelled(codes), index, name=name)
            if labels := self._labels(scale):
                return pd.DataFrame(values.T, index, labels, copy=False)
            return pd.Series(values[0], index, name=name, copy=False)

        return self._for_rows(table, Asked(new, offset, exposure, random, scale != "link"))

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
        random: str = "conditional",
    ) -> pd.DataFrame:
        """`predict`, with an interval that stays within the response's range.

        `kind="confidence"` is for the mean, and gives `estimate`, `se`, `lower` and `upper`.
        `"prediction"` is for a new response, and has no `se`. It needs the new rows' `weights` and
        `trials` if the fit had them, unless `new` has the columns that the fit named. With trials,
        its limits are proportions. With classes, there is a row for each row and class.
        """
        covariance, given = self._covariance, {"weights": weights, "trials": trials}
        if isinstance(covariance, NoCovariance):
            raise covariance.refusal.error()
        for_mean = choose("kind", kind, ("confidence", "prediction")) == "confidence"
        if choose("scale", scale, self._scales) != "response" and not for_mean:
            raise InputError(
                f"A prediction interval is for a response, so it has no {scale} scale."
            )
        if self.classes and not for_mean:
            raise InputError("A prediction interval is for a numeric response. Use `predict`.")
        if for_mean and (weights is not None or trials is not None):
            raise InputError(
                "`weights` and `trials` do not change the interval for a mean. Leave them out, or "
                'pass kind="prediction".'
            )
        new, _ = hold(new), covariance.on_basis  # which the batches of a stream then share

        def table(covariance: Covariance, rows: Predictors, index: pd.Index) -> pd.DataFrame:
            values = self._predict(rows, index, scale)
            band = prediction.band(covariance, rows, scale, values, level)
            if for_mean:
                columns = {name: own.T.ravel() for name, own in band._asdict().items()}
                return pd.DataFrame(columns, by_class(index, self._labels(scale)), copy=False)
            precision = self._precision(rows.estimate, new, index, dict(given))
            lower, upper = prediction.prediction_limits(covariance, rows, band, precision, level)
            return pd.DataFrame({"estimate": values[0], "lower": lower, "upper": upper}, index)

        found = self._for_rows(
            table, Asked(new, offset, exposure, random, scale != "link"), for_mean
        )
        if self._estimate.shared.marginal and not for_mean:
            found["estimate"] = self.predict(
                new, offset=offset, exposure=exposure, random=random
            ).array
        return found

    def simulate(self, n: int = 1, seed: int = 0) -> pd.DataFrame:
        """`n` responses drawn from the fitted model: a column for each, and a row for each row.

        With trials they count successes. A row with a frequency weight appears that many times.
        Each simulation draws new random effects.
        """
        rows, draws = distributions.simulate(self._estimate, n, seed)
        index = self._estimate.vectors.data.index[rows]
        if not self.classes:
            return pd.DataFrame(draws.T, index, copy=False)
        return pd.DataFrame(dict(enumerate(map(self._labelled, draws))), index)

    @property
    def _scales(self) -> list[str]:
        return [*{"response": 0, "link": 0} | self.family.ranges]

    def _labels(self, scale: str) -> list[Any]:
        """Of a row's predictions, if it has several."""
        if scale == "link":
            return [] if self.family.has_thresholds else list(self.classes[1:])
        return list(self.classes)

    def _labelled(self, values: np.ndarray) -> Any:
        if not self.classes:
            return values
        ordered = self._estimate.encoder.ordered
        return pd.Categorical.from_codes(values.astype(int), self.classes, ordered)

    def _for_rows(self, table: Callable[..., Any], asked: Asked, average: bool = True) -> Any:
        """`table` takes a covariance, the rows' predictors and their labels."""
        covariance, estimate = self._covariance, self._estimate
        asked = placing.check(estimate, asked)
        if estimate.shared.marginal:
            first, *others = placing.place(covariance, asked, average and asked.centred)
            found = table(*first[:3])
            for placed in others:
                own = np.repeat(placed.own, len(found) // len(placed.index))
                found.iloc[own] = table(*placed[:3]).iloc[own].to_numpy()
            return found
        if asked.new is not None:
            return table(covariance, *asked.rows(estimate))
        return estimate.map(lambda part: table(covariance, *asked.rows(part)))

    def _predict(self, rows: Predictors, index: pd.Index, scale: str) -> np.ndarray:
        values, outside = prediction.predict(rows, scale)
        if outside.any():
            warnings.warn(
                f"The prediction is NaN in {rows_named(index[outside])}: there the "
                f"{self.link.name} link gives a mean outside the {self.family.name} family's "
                f"range. The {safe_link(self.family)} link avoids this.",
                FitWarning,
                stacklevel=5,
            )
        return values

    def _precision(
        self, part: Estimate, new: Any, index: pd.Index, given: dict[str, Any]
    ) -> np.ndarray:
        """The new rows' weights times their trials: NaN where one is missing or zero."""
        if new is None:
            if any(value is not None for value in given.values()):
                raise InputError("Weights or trials need `new`, the rows that they belong to.")
            return law_precisions(part)
        if not self.family.exponential and given == {"weights": None, "trials": None}:
            return np.ones(len(index))  # its weights multiply the likelihood, and leave the law
        if given["trials"] is not None and not self.family.takes_trials:
            raise InputError(f"`trials` is for the binomial family, not {self.family.name}.")
        for key, value in given.items():
            if value is None and key in self._estimate.census.precise_by:
                if key not in self._origin.names:
                    raise InputError(f"The fit had {key}. Pass `{key}=` for the new rows too.")
                given[key] = self._origin.names[key]
        options, rows = Options(**given), Ledger(len(index), index)
        options.read(read_table(new, options.names.values())[0] if options.names else {}, rows)
        options.drop_weightless(rows)
        parts = [own for key in given if (own := options.numbers(key, rows)) is not None]
        precision = np.full(len(index), np.nan)
        precision[rows.select(np.arange(len(index)))] = np.prod(parts, axis=0)
        return precision
