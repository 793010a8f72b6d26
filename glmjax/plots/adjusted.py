"""Adjusted means, or their comparisons with a reference."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmjax.errors import InputError
from glmjax.inference.terms import levels_of
from glmjax.plots import canvas
from glmjax.results.means import Means
from glmjax.results.measures import main_measure

_FEW_VALUES = 6


def means(
    means: Means,
    reference: Any = None,
    *,
    ratio: bool = False,
    adjust: str = "none",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The result of `fit.means`: points with bars, or along many values, a curve with a band.

    Each group and class has a colour. With a `reference`, or with `ratio`, it draws what
    `means.versus` gives. So means of a spline on the link scale give an odds-ratio curve.
    """
    if not isinstance(means, Means):
        raise InputError("Give the result of `fit.means`.")
    variable, levels = means._layout.variable, means._layout.levels
    if compared := reference is not None or ratio:
        reference = levels[0] if reference is None else reference
        table = means.versus(reference, adjust, ratio=ratio, level=level)
        table = table.set_index(table["first"].rename(variable), append=any(table.index.names))
        ylabel = f"{_comparison(means, ratio)} against {variable} = {reference}"
    else:
        table, ylabel = means.tidy(level), means._quantity
    table = table.reindex(columns=["estimate", "lower", "upper"])
    numeric = all(isinstance(own, Real) for own in levels)
    discrete = (
        not numeric
        or len(levels) <= _FEW_VALUES
        or bool(levels_of(means._estimate.encoder, variable))
    )
    if compared and (discrete or min(levels) <= reference <= max(levels)):
        levels = list(dict.fromkeys([*levels, reference]))
    levels = sorted(levels) if numeric and not discrete else levels

    ax = canvas.prepare(ax, variable, ylabel)
    keys = [name for name in table.index.names if name != variable]
    groups = [*table.groupby(keys, sort=False, observed=True)] if keys else [((), table)]
    for k, (key, own) in enumerate(groups):
        own = (own.droplevel(keys) if keys else own).reindex(
            pd.Index(levels), fill_value=float(ratio)
        )
        shift = 0.6 * (k - (len(groups) - 1) / 2) / len(groups)
        label = ", ".join(f"{name} = {value}" for name, value in zip(keys, key, strict=True))
        x = np.arange(len(levels)) + shift if discrete else np.array(levels)
        canvas.band(ax, x, own, discrete, k, canvas.plain(label))
    if compared:
        ax.axhline(float(ratio), **canvas.GUIDE)
    if ratio:
        canvas.ratio_axis(ax, "y", np.log10(np.nanmax(table) / np.nanmin(table)))
    if discrete:
        ax.set_xticks(range(len(levels)), [canvas.plain(own) for own in levels])
        ax.set_xlim(-0.5, len(levels) - 0.5)
    canvas.say_held(ax, means._request.held)
    if keys:
        canvas.legend_above(ax)
    return ax


def _comparison(means: Means, ratio: bool) -> str:
    if ratio and means._request.scale == "link":
        return main_measure(means._estimate).effect.capitalize()
    return f"{means._quantity}:\n{'ratio' if ratio else 'difference'}"
