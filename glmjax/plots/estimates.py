"""Estimates with their uncertainty: of one model, of its resamples, and of many models."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.plots import canvas
from glmjax.results.comparison import by_name
from glmjax.results.labels import relabel
from glmjax.results.meanings import Meaning, Role, meanings
from glmjax.results.measures import COEFFICIENT, Measure, measures_of
from glmjax.results.pooled import Pooled
from glmjax.results.result import Result
from glmjax.results.summary import number, ratios

_COMPARISONS = (Role.EFFECT, Role.INTERACTION)
_RATIO = Measure("", "ratio", True)


def forest(
    fit: Any,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each term's estimate and interval, as ratios on a log axis where the link gives ratios.

    `fit` is a result of `gj.glm` or `gj.pool`, or a list of them or a dict by name. `terms` picks
    and orders the rows, and a dict renames them too. The default is the effects: no intercept,
    threshold or column of a spline. With one of those, the axis is of coefficients. A row that is
    not what the axis says is named, and an endless interval runs to an arrow.
    """
    fits = by_name(fit, object)
    if not all(
        isinstance(own, Result | Pooled) and not own._estimate.penalty for own in fits.values()
    ):
        raise InputError("Give a result of `gj.glm` that has intervals: no penalty or bounds.")
    found = [_rows_of(own, level) for own in fits.values()]
    if not (labels := _labels(found, terms)):
        raise InputError(
            "The fit has only smooths, and no coefficient to draw. Use `plots.smooth`."
        )
    places = [
        (i, k) for i, label in enumerate(labels) for k, own in enumerate(found) if label in own
    ]
    chosen = [found[k][[*labels][i]] for i, k in places]
    measure, notes = _common_measure(chosen)
    table = np.array([row.numbers for row in chosen])
    reached = np.r_[0, table[np.isfinite(table)]]
    edges = np.array([reached.min(), reached.max()]) + np.array([-0.1, 0.1]) * (
        np.ptp(reached) or 1
    )
    scale: Any = np.errstate(over="ignore")(np.exp) if measure.is_ratio else np.asarray
    edges = edges.clip(-30, 30) if measure.is_ratio else edges

    xlabel, several = f"{measure.effect.capitalize()} ({100 * level:g}% interval)", len(fits) > 1
    height = 1 + 0.4 * several + len(labels) * (0.1 + 0.2 * len(fits))
    ax = canvas.prepare(ax or canvas.new_axes((6.4, height)), xlabel, "")
    ax.axvline(scale(0), **canvas.GUIDE)
    lines, owners = np.transpose(places)
    middles = (lines.searchsorted(lines) + lines.searchsorted(lines, "right") - 1) / 2
    rows = lines + (np.arange(len(lines)) - middles) / (len(fits) + 0.5)
    for k, name in enumerate(fits):
        own, (estimate, lower, upper) = rows[owners == k], table[owners == k].T
        color, points = canvas.style(k)["color"], np.where(np.isinf(estimate), np.nan, estimate)
        ax.hlines(own, scale(lower.clip(*edges)), scale(upper.clip(*edges)), color)
        ax.plot(
            scale(points), own, canvas.marker(k), color=color, label=canvas.plain(name) * several
        )
        for edge, beyond, arrow in zip(
            edges, (lower < edges[0], upper > edges[1]), "<>", strict=True
        ):
            for row in own[beyond]:
                ax.plot(scale(edge), row, arrow, color=color, clip_on=False)
    if measure.is_ratio:
        canvas.ratio_axis(ax, "x", np.ptp(edges) / np.log(10))
    ax.set(xlim=scale(edges), ylim=(len(labels) - 0.5, -0.5))
    ax.set_yticks(range(len(labels)), [canvas.plain(label) for label in labels.values()])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    for row, values, note in zip(rows, scale(table), notes, strict=True):
        words = _in_words(values, measure.is_ratio) + canvas.plain(note and f", {note}")
        ax.text(1.05, row, words, transform=ax.get_yaxis_transform(), va="center")
    if several:
        canvas.legend_above(ax)
    return ax


class _Row(NamedTuple):
    term: str
    numbers: np.ndarray  # the estimate and its limits
    measure: Measure
    meaning: Meaning


def _rows_of(fit: Result | Pooled, level: float) -> dict[str, _Row]:
    """By label, which does not depend on how a formula spells a factor."""
    estimate, table = fit._estimate, fit.tidy(level=level)[["estimate", "lower", "upper"]]
    rows = map(_Row, fit.terms, table.to_numpy(), measures_of(estimate), meanings(estimate))
    return dict(zip(relabel(fit.terms, estimate.encoder), rows, strict=True))


def _labels(
    found: list[dict[str, _Row]], terms: Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    """Of the rows to draw, each with the text beside it."""
    rows = [pair for own in found for pair in own.items()]
    known = {name: label for label, row in rows for name in (row.term, label)}
    chosen = [terms] if isinstance(terms, str) else list(() if terms is None else terms)
    chosen = chosen or [label for label, row in rows if row.meaning.role in _COMPARISONS]
    renamed = terms if isinstance(terms, Mapping) else {}
    return {
        known[choose("term", name, known)]: renamed.get(name, known[name])
        for name in chosen or known
    }


def _common_measure(chosen: list[_Row]) -> tuple[Measure, list[str]]:
    """What the axis shows, and the name of each row that is something more particular."""
    first, comparable = chosen[0].measure, all(row.meaning.role in _COMPARISONS for row in chosen)
    if any(row.measure.effect != first.effect for row in chosen):
        first = _RATIO if all(row.measure.is_ratio for row in chosen) else COEFFICIENT
    if not comparable or first == COEFFICIENT:
        return COEFFICIENT, [""] * len(chosen)
    names = (row.measure.name(row.meaning) for row in chosen)
    return first, ["" if name == first.effect else name for name in names]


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
