"""Coefficient paths, and their cross-validation curves."""

import numpy as np
from matplotlib.axes import Axes

from glmjax.inference.predictors import Predictors
from glmjax.plots import canvas
from glmjax.results.path import Path

_NAMED = 8


def path(fits: Path, *, ax: Axes | None = None) -> Axes:
    """Each standardised coefficient against lambda. The largest few are named."""
    first, ax = fits._first, _lambda_axes(ax, "Coefficient per standard deviation")
    spreads = [own.design.scales(first.block.weights)[1] for own in Predictors.fitted(first).raw]
    scaled = fits.coef * np.concatenate(spreads)
    scaled = scaled.loc[:, (scaled.abs() > 1e-12).any()].sort_index()
    order = scaled.abs().max().sort_values(ascending=False).index
    ax.axhline(0, **canvas.GUIDE)
    if len(order) > _NAMED:
        ax.plot(scaled.index, scaled[order[_NAMED:500]], color="0.8", linewidth=0.7)
    lines = [ax.plot(scaled.index, scaled[term])[0] for term in order[:_NAMED]]
    names = [canvas.plain(term) for term in order[:_NAMED]]
    ax.legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def cross_validation(fits: Path, *, ax: Axes | None = None) -> Axes:
    """The mean held-out deviance against lambda, with one standard error either way."""
    table, ax = fits.cv.sort_index(), _lambda_axes(ax, "Mean held-out deviance")
    mean, se = table.replace(np.inf, np.nan).to_numpy().T
    ax.fill_between(table.index, mean - se, mean + se, color=canvas.BLUE, alpha=0.2, linewidth=0)
    ax.plot(table.index, mean, color=canvas.BLUE)
    ax.axvline(fits.lambda_min, color="0.3", linestyle="--", linewidth=1, label="Least")
    ax.axvline(fits.lambda_1se, color="0.3", linestyle=":", linewidth=1, label="Within one SE")
    ax.legend(frameon=False)
    return ax


def _lambda_axes(ax: Axes | None, ylabel: str) -> Axes:
    ax = canvas.prepare(ax or canvas.new_axes(), "Lambda", ylabel)
    ax.set_xscale("log")
    return ax
