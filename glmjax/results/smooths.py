"""The members of a result that describe its smooths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.encoder import Smooth
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import residuals, smooths, wald
from glmjax.inference.covariance import Covariance
from glmjax.inference.words import listing
from glmjax.results.base import Base
from glmjax.results.summary import Table, number, probability

_POINTS, _MOST_CHECKED = (200, 40, 12, 6), 50_000  # along each axis, by their number; and rows
_CROWDED = 0.9  # the share of its basis beyond which a smooth may want a larger one


class Smooths(Base):
    @property
    def edf(self) -> float:
        """The effective number of coefficients, with those of smooths as far as they are free."""
        return float(self.nobs - self.df_resid)

    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth: `edf`, and the `df`, `statistic` and `p_value` of the test that it is
        zero. The statistic is F if the dispersion is estimated, and otherwise a chi-square."""
        return tabulate(self._covariance)

    def smooth(
        self,
        name: str,
        at: Any = None,
        *,
        derivative: bool | str = False,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """What one smooth adds to the predictor: its variables, `estimate`, `se`, `lower`, `upper`.

        Args:
            name: As in `smooths`, such as `"s(age)"`.
            at: Values of its variable, or a table of several. By default, a grid over their range.
            derivative: True for the slope in place of the value, or the variable to take it in.
            simultaneous: Whether the band is to hold at all of the points together.
        """
        own = find(self._estimate.encoder.smooths, name)
        if not own.axes:
            return self._levels(own, level, at is None and not (derivative or simultaneous))
        axes, x = list(own.axes), _points(own, at)
        derivative = axes[0] if derivative is True and len(axes) == 1 else derivative
        if derivative and derivative not in axes:
            raise InputError(f"`derivative` must name a variable of {own.name}: {listing(axes)}.")
        along = axes.index(str(derivative)) if derivative else None
        found = smooths.curve(self._covariance, own, x, along, level, simultaneous)
        return pd.concat([pd.DataFrame(x, columns=axes), pd.DataFrame(found)], axis=1)

    def _levels(self, own: Smooth, level: float, plain: bool) -> pd.DataFrame:
        if not plain:
            raise InputError(
                f"{own.name} has an effect for each level, and no curve. Give its name alone."
            )
        values, se = self._estimate.coef[own.columns], self._covariance.se[own.columns]
        lower, upper = wald.interval(values, se, level, self._covariance.df)
        names = pd.Index(self._estimate.encoder.terms, name="term")[own.columns]
        return pd.DataFrame({"estimate": values, "se": se, "lower": lower, "upper": upper}, names)

    def check_k(self) -> pd.DataFrame:
        """Whether each smooth's basis was large enough: `most`, `edf`, `k_index` and `p_value`.

        The index falls below 1 if neighbouring residuals are alike. If its p-value is small and
        `edf` is near the `most` that it could be, double `k`.
        """
        estimate, rows = self._estimate, {}
        by_class = self.family.categorical and not self.family.has_thresholds
        kind = "response" if by_class else "quantile" if self.family.joint else "deviance"
        every = residuals.residuals(estimate, kind, None)
        for own in (own for own in estimate.encoder.smooths if own.axes):
            values = every[:, 1 + own.columns[0] // estimate.data.X.shape[1]] if by_class else every
            x = estimate.map(lambda part, own=own: _places(part, own))  # type: ignore[misc]
            used = np.flatnonzero(np.isfinite(x[:, 0] + values))
            used = np.random.default_rng(0).permutation(used)[:_MOST_CHECKED]
            found = smooths.leftover(x[used], values[used])
            rows[own.name] = len(own.columns), smooths.edf_of(estimate, own), *found
        return _frame(rows, ["most", "edf", "k_index", "p_value"])


def find(every: Sequence[Smooth], name: str) -> Smooth:
    """By its name, or by its variable if it has that alone."""
    found = [own for own in every if name == own.name]
    found = found or [own for own in every if name == own.term or [name] == [*own.axes]]
    if len(found) != 1:
        names = listing([repr(own.name) for own in found or every], 12) if every else ""
        remedy = f"Give one of {names}." if every else "Write one in the formula, as `s(x)`."
        raise InputError(f"{name!r} does not name one smooth of this model. {remedy}")
    return found[0]


def _frame(rows: dict[str, Any], columns: Any) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="smooth"), list(columns))


def _points(smooth: Smooth, at: Any) -> np.ndarray:
    axes = smooth.axes
    if at is None:
        count = _POINTS[min(len(axes), len(_POINTS)) - 1]
        lines = [np.linspace(low, high, count) for low, high in axes.values()]
        grid = np.meshgrid(*lines, indexing="ij")
        return np.reshape(grid, (len(axes), -1)).T
    try:
        named = hasattr(at, "columns") or isinstance(at, dict)
        columns = np.broadcast_arrays(*([at[name] for name in axes] if named else [at]))
        x = np.column_stack(columns).astype(np.float64)
        if x.size and x.shape[1] == len(axes) and np.isfinite(x).all():
            return x
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"`at` must give finite numbers for {listing([f'`{own}`' for own in axes])}.")


def _places(part: Estimate, smooth: Smooth) -> np.ndarray:
    """The smooth's variables, which are NaN in the rows of its factor's other levels."""
    first = getattr(part.encoder, "sources", range(part.width))[smooth.columns[0]]
    x = part.data.columns(smooth.variables).apply(pd.to_numeric).to_numpy(np.float64)
    return np.where(np.reshape(part.data.X[:, first], (-1, 1)) != 0, x, np.nan)


def tabulate(covariance: Covariance) -> pd.DataFrame:
    every = covariance.estimate.encoder.smooths
    return _frame({own.name: smooths.test(covariance, own) for own in every}, smooths.Test._fields)


def summarize(covariance: Covariance) -> Table:
    return show(tabulate(covariance), "F" if covariance.df < np.inf else "Chi-square")


def show(table: pd.DataFrame, name: str) -> Table:
    """`name` is that of the statistic."""
    columns = {
        "edf": [f"{edf:.2f}" for edf in table["edf"]],
        name: [number(value) for value in table["statistic"]],
        "p": [probability(p) for p in table["p_value"]],
    }
    return Table("Smooth", list(table.index), columns)


def crowding(estimate: Estimate) -> str:
    """A note on the smooths that use nearly all of their basis."""
    curves = (own for own in estimate.encoder.smooths if own.axes)
    names = [
        own.name for own in curves if smooths.edf_of(estimate, own) > _CROWDED * len(own.columns)
    ]
    if not names:
        return ""
    return f"Nearly all of the basis is in use in {listing(names)}. See `check_k`, or raise `k`."
