"""Estimates with their uncertainty: of one model, of its resamples, and of many models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.plots import canvas
from glmjax.results.meanings import Role, meanings
from glmjax.results.measures import COEFFICIENT, Measure, measures_of
from glmjax.results.result import Result
from glmjax.results.summary import number, ratios

_COMPARISONS = (Role.EFFECT, Role.INTERACTION)


def forest(
    fit: Result,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each term's estimate and interval, as ratios on a log axis where the link gives ratios.

    `terms` picks and orders the rows, and a dict renames them too. The default is the effects: no
    intercept, threshold or column of a spline. With one of those, the axis is of coefficients. A
    row that is not what the axis says is named, and an endless interval runs to an arrow.
    """
    if not isinstance(fit, Result) or fit._estimate.penalty:
        raise InputError("Give a result of `gj.glm` that has intervals: no penalty or bounds.")
    terms = _labels(fit, terms)
    measure, notes = _common_measure(fit, list(terms))
    table = fit.tidy(level=level).loc[list(terms), ["estimate", "lower", "upper"]].to_numpy()
    reached = np.r_[0, table[np.isfinite(table)]]
    edges = np.array([reached.min(), reached.max()]) + np.array([-0.1, 0.1]) * (
        np.ptp(reached) or 1
    )
    scale: Any = np.errstate(over="ignore")(np.exp) if measure.is_ratio else np.asarray
    edges = edges.clip(-30, 30) if measure.is_ratio else edges

    xlabel = f"{measure.effect.capitalize()} ({100 * level:g}% interval)"
    ax = canvas.prepare(ax or canvas.new_axes((6.4, 1 + 0.3 * len(terms))), xlabel, "")
    rows, (estimate, lower, upper) = np.arange(len(terms)), table.T
    ax.axvline(scale(0), **canvas.GUIDE)
    ax.hlines(rows, scale(lower.clip(*edges)), scale(upper.clip(*edges)), canvas.BLUE)
    ax.plot(scale(np.where(np.isinf(estimate), np.nan, estimate)), rows, "s", color=canvas.BLUE)
    for edge, beyond, arrow in zip(edges, (lower < edges[0], upper > edges[1]), "<>", strict=True):
        for row in rows[beyond]:
            ax.plot(scale(edge), row, arrow, color=canvas.BLUE, clip_on=False)
    if measure.is_ratio:
        _ratio_axis(ax, np.ptp(edges) / np.log(10))
    ax.set(xlim=scale(edges), ylim=(len(terms) - 0.5, -0.5))
    ax.set_yticks(rows, [canvas.plain(label) for label in terms.values()])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    for row, (values, note) in enumerate(zip(scale(table), notes, strict=True)):
        words = _in_words(values, measure.is_ratio) + canvas.plain(note and f", {note}")
        ax.text(1.05, row, words, transform=ax.get_yaxis_transform(), va="center")
    return ax


def _labels(fit: Result, terms: Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    roles = dict(zip(fit.terms, (own.role for own in meanings(fit._estimate)), strict=True))
    chosen = [terms] if isinstance(terms, str) else list(() if terms is None else terms)
    chosen = chosen or [term for term in roles if roles[term] in _COMPARISONS] or list(roles)
    renamed = terms if isinstance(terms, Mapping) else {}
    return {choose("term", term, fit.terms): renamed.get(term, term) for term in chosen}


def _common_measure(fit: Result, terms: list[str]) -> tuple[Measure, list[str]]:
    """What the axis shows, and the name of each term that is something more particular."""
    pairs = zip(measures_of(fit._estimate), meanings(fit._estimate), strict=True)
    by_term = dict(zip(fit.terms, pairs, strict=True))
    chosen = [by_term[term] for term in terms]
    first = chosen[0][0]
    if not all(own.effect == first.effect and m.role in _COMPARISONS for own, m in chosen):
        return COEFFICIENT, [""] * len(terms)
    names = (own.name(meaning) for own, meaning in chosen)
    return first, ["" if name == first.effect else name for name in names]


def _ratio_axis(ax: Axes, decades: float) -> None:
    ax.set_xscale("log")
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 0.9 else (1, 2, 5) if decades < 2.5 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=steps, numticks=8))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _in_words(values: np.ndarray, is_ratio: bool) -> str:
    estimate, lower, upper = (
        text.replace("+", "").replace("inf", "∞").replace("-", "\N{MINUS SIGN}")
        for text in (ratios(values) if is_ratio else [number(value, 3) for value in values])
    )
    return (estimate or "not estimable") + (f" ({lower} to {upper})" if lower and upper else "")


def bootstrap(
    resamples: Any,
    term: str | int,
    *,
    level: float = 0.95,
    method: str = "percentile",
    ax: Axes | None = None,
) -> Axes:
    """A histogram of one term's replicates from `fit.bootstrap`, with its estimate and interval."""
    names = {str(name): name for name in resamples.estimate.index}
    term = names[choose("term", str(term), names)]
    replicates = resamples.replicates[term]
    finite = replicates[np.isfinite(replicates)]
    left_out = len(replicates) - len(finite)
    ylabel = f"Resamples ({left_out:,} not finite)" if left_out else "Resamples"
    ax = canvas.prepare(ax, str(term), ylabel)
    bins = int(np.clip(np.sqrt(len(finite)), 1, 50))
    ax.hist(finite, bins, color=canvas.BLUE, alpha=0.55, edgecolor="white", linewidth=0.4)
    ax.axvline(resamples.estimate[term], color="black", label="Estimate")
    limits = resamples.conf_int(level, method).loc[term, ["lower", "upper"]]
    label = f"{100 * level:g}% {method.replace('bca', 'BCa')} interval"
    for limit, name in zip(limits, (label, None), strict=True):
        ax.axvline(limit, color=canvas.RED, linestyle="--", label=name)
    canvas.legend_above(ax)
    return ax


def volcano(
    tests: pd.DataFrame, fdr: float = 0.05, *, names: int = 5, ax: Axes | None = None
) -> Axes:
    """Evidence against effect size, from the `test(term)` table of many models.

    Models with a false discovery rate of at most `fdr` are coloured, and up to `names` of the
    strongest are named. An infinite estimate, or a p-value of zero, is a triangle at the edge.
    """
    if not {"estimate", "p_value", "fdr"} <= set(getattr(tests, "columns", ())):
        raise InputError("Give a table of `estimate`, `p_value` and `fdr`, as from `.test(term)`.")
    tests = tests.dropna(subset=["estimate", "p_value"]).sort_values("p_value")
    with np.errstate(divide="ignore"):
        exact = np.c_[tests["estimate"], -np.log10(tests["p_value"])]
    edges = 1.08 * np.abs(exact).max(axis=0, initial=0.1, where=np.isfinite(exact))
    (x, y), beyond = exact.clip(-edges, edges).T, np.isinf(exact).any(axis=1)
    found = (tests["fdr"] <= fdr).to_numpy()

    ax = canvas.prepare(ax, "Estimate", "")
    ax.set_ylabel(r"$-\log_{10}\,p$")
    for members, color, name in (
        (found & (x < 0), canvas.BLUE, "Lower"),
        (found & (x >= 0), canvas.RED, "Higher"),
        (~found, "#A0A0A0", f"FDR > {fdr:g}"),
    ):
        look: Any = {"color": color, "markersize": 3.5, "mew": 0, "rasterized": len(x) > 10_000}
        label = f"{name} ({members.sum():,})"
        ax.plot(x[members & ~beyond], y[members & ~beyond], "o", label=label, **look)
        ax.plot(x[members & beyond], y[members & beyond], "^", **look | {"markersize": 6})
    if beyond.any():
        ax.plot([], [], "^", color=canvas.GREY, mew=0, label="Off the scale")
    if found.any():
        ax.axhline(y[found].min(), **canvas.GUIDE)
    ax.set_xlim(-1.05 * edges[0], 1.05 * edges[0])
    ax.margins(y=0.08)
    canvas.name_points(ax, x[found][:names], y[found][:names], tests.index[found][:names])
    canvas.legend_above(ax)
    return ax
