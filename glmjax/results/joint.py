"""The result of a family with several linear predictors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy

from glmjax.catalogue import choose
from glmjax.core.link import POSITIVE, UNIT
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.families.categorical import Multinomial
from glmjax.inference import distributions, residuals, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.joint import effects, laws, outcomes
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
    def classes(self) -> tuple[Any, ...]:
        """Of a categorical response, in order. A multinomial model's baseline is the first."""
        return self._joint.encoder.classes

    @property
    def theta_se(self) -> float | None:
        """Of a count family's estimated theta, unless that has a formula."""
        if self.theta is None or "theta" not in self._joint.family.parts:
            return None
        return self.theta * float(self._covariance.se[-1])

    def predict(
        self, new: Any = None, scale: str = "response", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """The mean of each row, or a DataFrame of its classes' probabilities.

        `scale` may also be `"link"`, for the main predictor; `"class"`, for the likeliest class;
        `"count"`, for the mean of the counts before their zeros are changed; or the name of a
        further parameter, such as `"zero"`, for its value.
        """
        X, offset, index = self._rows(new, offset, exposure)
        choose("scale", scale, [*outcomes.names(self._joint), *["class"] * bool(self.classes)])
        values = outcomes.predict(self._joint, scale.replace("class", "response"), X, offset)
        if scale == "class":
            codes = np.where(np.isnan(values).any(axis=1), -1, values.argmax(axis=1))
            return pd.Series(self._labelled(codes), index, name=self._estimate.data.response)
        if labels := self._labels(scale):
            return pd.DataFrame(values, index, labels, copy=False)
        name = self._estimate.data.response if scale == "response" else scale
        return pd.Series(values[:, 0], index, name=name)

    def predict_interval(  # type: ignore[override]
        self,
        new: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """`predict`, with an interval. With classes, there is a row for each row and class.

        A confidence interval is the delta method's, made on the logit scale for a probability and
        on the log scale for a positive quantity. A prediction interval takes the fitted
        distribution as known.
        """
        X, offset, index = self._rows(new, offset, exposure)
        values = outcomes.predict(
            self._joint, choose("scale", scale, outcomes.names(self._joint)), X, offset
        )
        if choose("kind", kind, ("confidence", "prediction")) == "prediction":
            if self.classes or scale != "response":
                raise InputError("A prediction interval is for a numeric response. Use `predict`.")
            lower, upper = laws.distribution(self._joint, X, offset).limits(wald.tail_area(level))
            return pd.DataFrame({"estimate": values[:, 0], "lower": lower, "upper": upper}, index)
        se, df = outcomes.errors(self._joint, self._covariance, scale, X, offset)
        se = se + 0 * values
        reach = np.multiply.outer([-1, 1], wald.quantile(level, df) * se)
        lower, upper = _within(self._range(scale), values, reach)
        columns = {"estimate": values, "se": se, "lower": lower, "upper": upper}
        index = _crossed(index, self._labels(scale))
        return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)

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

    _effects: ClassVar[Any] = effects

    def _effect_index(self, groups: Any) -> Any:
        return _crossed(groups, self._labels("response"))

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

    def _labels(self, scale: str) -> list[Any]:
        """Of a row's predictions, if it has several."""
        if scale == "link":
            return list(self.classes[1:]) if isinstance(self.family, Multinomial) else []
        return list(self.classes)

    def _labelled(self, values: np.ndarray) -> Any:
        if not self.classes:
            return values
        return pd.Categorical.from_codes(
            values.astype(int), self.classes, self._joint.encoder.ordered
        )

    def _range(self, scale: str) -> Any:
        family: Any = self.family
        if scale in ("response", "count"):
            return family.means
        if scale != "link" and hasattr(family, "links"):
            return {"log": POSITIVE, "logit": UNIT}.get(
                family.links[family.parts.index(scale)].name
            )
        return {"link": None, "zero": UNIT}.get(scale, POSITIVE)


@np.errstate(all="ignore")
def _within(bounds: Any, values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """`values + reach`, taken on a scale that keeps it inside the bounds."""
    if bounds == UNIT:
        ends = scipy.special.expit(scipy.special.logit(values) + reach / (values * (1 - values)))
    else:
        ends = values * np.exp(reach / values) if bounds == POSITIVE else values + reach
    return np.where(np.isin(values, bounds or ()), values, ends)


def _crossed(index: Any, classes: list[Any]) -> Any:
    if not classes:
        return index
    rows = pd.Index(index).repeat(len(classes))
    levels = [rows.get_level_values(k) for k in range(rows.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, pd.Index(classes * len(index), name="class")])
