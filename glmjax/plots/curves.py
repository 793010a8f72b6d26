"""The fitted mean along one predictor, over the data."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmjax.core.link import UNIT
from glmjax.errors import FitWarning, InputError
from glmjax.plots import canvas
from glmjax.plots.predictors import (
    at_rest,
    distinct,
    held,
    is_discrete,
    median,
    new_rows,
    observed,
    without_groups,
)
from glmjax.results.predictions import by_class
from glmjax.results.result import Result

_FEW_BUBBLES = 4


def curve(
    fit: Result,
    x: str,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    kind: str = "confidence",
    level: float = 0.95,
    points: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The fitted mean and its band along `x`, over the data. Tied rows make one larger bubble.

    A multinomial or ordinal fit has a curve for each class, and no data.

    Args:
        x: A predictor. A factor gets a point and a bar at each level.
        by: A predictor with a few values, each of which gets its own curve.
        at: Values of the other predictors. The default is the median, or the commonest level,
            by the fit's weights. The values are written under the axis.
        kind: `"confidence"` for the mean, or `"prediction"` for a new observation, which has the
            median weight and number of trials.
        points: Whether to draw the data, whose outliers may dwarf the curve.
    """
    groups, classes = _groups(fit, x, by), fit.classes
    if classes and by:
        raise InputError(
            f"Each class has a curve, so there is no `by`. Use `at={{{by!r}: value}}`."
        )
    column, discrete = observed(fit, x), is_discrete(fit, x)
    values = distinct(column) if discrete else np.linspace(column.min(), column.max(), 200)
    places = np.arange(len(values)) if discrete else np.asarray(values)
    row_places = pd.factorize(column, sort=True)[0] if discrete else column.to_numpy()
    fixed, options = held(fit, (x, by or x), at), without_groups(fit, "average")
    if kind == "prediction" and not fit.family.joint:
        sizes = {key: getattr(fit._estimate.vectors.data, key) for key in ("weights", "trials")}
        options |= {key: median(fit, own) for key, own in sizes.items() if own is not None}
    if classes:
        bands = _band(fit, new_rows(fit, {x: values}, fixed), kind, level, options)
        ax = canvas.prepare(ax, x, "Probability")
        for k, label in enumerate(classes):
            canvas.band(
                ax, places, bands.xs(label, level="class"), discrete, k, canvas.plain(label)
            )
        return _finish(ax, column, values, discrete, fixed | options)
    y, ylabel = _response(fit, new_rows(fit, {x: values}, fixed, groups[0][1]))
    counts = fit._estimate.vectors.block.weights
    ax = canvas.prepare(ax, x, ylabel)

    clouds, gap = [], discrete * 0.12 / len(groups)  # a factor's bars stand beside its data
    for k, (label, group, members) in enumerate(groups):
        new = new_rows(fit, {x: values}, fixed, group)
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the line just stops
            band = _band(fit, new, kind, level, options)
        shift = discrete * 0.8 * (k - (len(groups) - 1) / 2) / len(groups)
        label = label or ("Fit" if fit._estimate.penalty else f"Fit, {100 * level:g}% interval")
        canvas.band(ax, places + shift + gap, band, discrete, k, label)
        clouds.append(canvas.merge(np.c_[row_places + shift - gap, y][members], counts[members]))
    if points:
        _draw_data(ax, clouds)
    return _finish(ax, column, values, discrete, fixed | options)


def _band(
    fit: Result, new: pd.DataFrame, kind: str, level: float, options: dict[str, Any]
) -> pd.DataFrame:
    """A penalised fit has only the line."""
    if fit._estimate.penalty is None or kind != "confidence":
        return fit.predict_interval(new, kind, level, **options)
    line = {"estimate": np.ravel(fit.predict(new, **options)), "lower": np.nan, "upper": np.nan}
    return pd.DataFrame(line, by_class(new.index, fit.classes))


def _finish(
    ax: Axes, column: pd.Series, values: Any, discrete: bool, fixed: dict[str, Any]
) -> Axes:
    canvas.say_held(ax, fixed)
    if discrete:
        ax.set_xticks(range(len(values)), [canvas.plain(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif column.nunique() == 2:
        ax.set_xticks(distinct(column))
    canvas.legend_above(ax)
    return ax


def _groups(fit: Result, x: str, by: str | None) -> list[tuple[str, dict[str, Any], Any]]:
    """For each curve, its label, the value that it holds fixed, and its rows."""
    if by is None:
        return [("", {}, slice(None))]
    column = observed(fit, by)
    values = distinct(column)
    if by == x or len(values) > len(canvas.COLORS):
        raise InputError(
            f"`by` must be a predictor other than `{x}` with at most {len(canvas.COLORS)} values, "
            f"and `{by}` has {len(values):,}. To draw one of them, use `at={{{by!r}: value}}`."
        )
    return [(canvas.plain(f"{by} = {v}"), {by: v}, (column == v).to_numpy()) for v in values]


def _response(fit: Result, new: pd.DataFrame) -> tuple[np.ndarray, str]:
    """The responses on the scale of the curve through `new`, and its name."""
    data, y = fit._estimate.vectors.data, fit._estimate.vectors.block.y
    if data.trials is not None:
        return y, f"{data.response} (proportion)"
    if fit.family.means == UNIT and np.isin(y, (0, 1)).all():
        return y, f"Probability of {data.response} = {data.success or 1}"
    offset = data.encoder.encode(new, **at_rest(fit)).offset
    if offset is None or fit.link.name != "log" or np.ptp(offset):
        return y, data.response
    exposure = "unit" if offset[0] == 0 else f"{np.exp(offset[0]):.4g} units"
    return y * np.exp(offset[0] - data.offset), f"{data.response} per {exposure} of exposure"


def _draw_data(ax: Axes, clouds: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each group's bubbles, with their counts beside them if they are few, or else in a key."""
    most = max(totals.max() for _, totals in clouds)
    colors = canvas.COLORS if len(clouds) > 1 else [canvas.GREY]
    for color, (points, totals) in zip(colors, clouds, strict=False):
        canvas.bubbles(ax, points, canvas.areas(totals, most), color)
    ax.margins(0.07)
    if most <= 1:
        return
    if len(clouds) == 1 and len(totals) <= _FEW_BUBBLES:
        for point, total, area in zip(points, totals, canvas.areas(totals, most), strict=True):
            below = (0, -2 - np.sqrt(area) / 2)
            look: Any = {"ha": "center", "va": "top", "fontsize": "small"}
            ax.annotate(f"n = {total:,.10g}", point, below, textcoords="offset points", **look)
        ax.margins(0.15)
        return
    large = float(f"{most:.1g}")
    for count in (max(large / 10, 1), large):
        size = canvas.areas(np.array([count]), most)
        canvas.bubbles(ax, np.empty((0, 2)), size, canvas.GREY, label=f"n = {count:,.0f}")
