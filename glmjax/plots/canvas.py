"""What the plots share: axes, colours, plain text, and marks that stay few however many rows."""

import textwrap
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from glmjax.errors import InputError

T = TypeVar("T")

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a dash for each.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)))
BLUE, RED, GREY = COLORS[0], COLORS[1], "#707070"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}

_MOST_POINTS = 2000
_CELLS = 2500  # of the grid on which more points than that are merged
_UNIT, _LARGEST = 14.0, 400.0  # the areas of one row's bubble and of the largest, in square points


def plain(text: object) -> str:
    """Text that matplotlib shows as it is: no mathematics, and not left out of a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def new_axes(size: tuple[float, float] = (5.2, 3.8), **options: Any) -> Any:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained").add_subplot(**options)


def prepare(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """`ax`, or new axes, with these labels and an open frame."""
    ax = ax or new_axes()
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes) -> None:
    """A legend where it can hide nothing, on as many lines as the width of the axes calls for."""
    labels = ax.get_legend_handles_labels()[1]
    room = 17 * ax.bbox.width / ax.figure.dpi  # in characters, of which a symbol takes about five
    lines = int(np.ceil(sum(len(label) + 5 for label in labels) / room))
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=int(np.ceil(len(labels) / lines)),
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        borderpad=0.7,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    height = (12 + 14 * lines) / 72 * ax.figure.dpi / ax.bbox.height
    ax.inset_axes(
        (0, 1, 1, height)
    ).set_axis_off()  # a title moves up for an inset, not for a legend


def say_held(ax: Axes, values: Mapping[str, Any]) -> None:
    """A note of the values that a picture holds fixed, under the axis and its label."""
    if not values:
        return
    shown = {k: f"{v:.6g}" if isinstance(v, float) else v for k, v in values.items()}
    text = "At " + ", ".join(f"{name} = {value}" for name, value in shown.items())
    lines = textwrap.fill(text, max(int(17 * ax.bbox.width / ax.figure.dpi), 20))
    below = ax if ax.name == "3d" else ax.xaxis.label
    look: Any = {"ha": "center", "va": "top", "fontsize": "small", "color": GREY}
    ax.annotate(plain(lines), (0.5, 0), (0, -3), below, "offset points", **look)


def style(position: int) -> dict[str, Any]:
    """The colour and dash of one line among several."""
    return {"color": COLORS[position % len(COLORS)], "linestyle": DASHES[position % len(DASHES)]}


def marker(position: int) -> str:
    return "soD^vP"[position % len(COLORS)]


def ratio_axis(ax: Axes, name: str, decades: float) -> None:
    """Make the axis `"x"` or `"y"` logarithmic, with plain numbers."""
    ax.set(**{f"{name}scale": "log"})
    axis = getattr(ax, f"{name}axis")
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 0.9 else (1, 2, 5) if decades < 2.5 else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def band(
    ax: Axes, x: np.ndarray, table: pd.DataFrame, discrete: bool, position: int, label: str
) -> None:
    """A table's `estimate` from `lower` to `upper`: points with bars, or a line with a band."""
    own = style(position)
    if discrete:
        ax.vlines(x, table["lower"], table["upper"], own["color"], linewidth=2, zorder=3)
        own |= {"linestyle": "none", "marker": "D", "markeredgecolor": "white"}
    else:
        ax.fill_between(x, table["lower"], table["upper"], color=own["color"], alpha=0.18, lw=0)
    ax.plot(x, table["estimate"].to_numpy(), linewidth=2, label=label, zorder=3, **own)


def named(results: T | Mapping[str, T], kind: type[T], maker: str) -> dict[str, T]:
    """One result, or several by name, as a dict."""
    found = dict(results) if isinstance(results, Mapping) else {"": results}
    if not found or not all(isinstance(result, kind) for result in found.values()):
        raise InputError(f"Give the result of `{maker}`, or a dict of them by name.")
    return found


def merge(points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct finite rows of `points`, with their total counts.

    If there are too many to draw, neighbours are merged at their centre. Outliers stay put.
    """
    finite = np.isfinite(points).all(axis=1)
    points, counts = points[finite], counts[finite]
    groups = _number(points)
    if groups.max(initial=0) >= _MOST_POINTS:
        side = _CELLS ** (1 / points.shape[1])
        span = np.ptp(points, axis=0)
        groups = _number(np.round(side * (points - points.min(axis=0)) / np.where(span, span, 1)))
    totals = np.bincount(groups, counts)
    return np.array([np.bincount(groups, counts * axis) / totals for axis in points.T]).T, totals


def _number(points: np.ndarray) -> np.ndarray:
    """Codes from zero, equal where the rows are."""
    groups = np.zeros(len(points), int)
    for axis in points.T:
        groups = pd.factorize(groups * len(points) + pd.factorize(axis)[0])[0]
    return groups


def areas(counts: np.ndarray, most: float) -> np.ndarray:
    """Areas in proportion to `counts`, of which `most` is the largest, but never invisible."""
    return np.maximum(counts * min(_UNIT, _LARGEST / most), _UNIT / 2)


def bubbles(ax: Axes, points: np.ndarray, sizes: np.ndarray, color: str, **options: Any) -> None:
    ax.scatter(*points.T, **{"s": sizes, "color": color, "alpha": 0.45, "linewidths": 0, **options})


def cloud(ax: Axes, x: Any, y: Any, counts: np.ndarray, color: str = BLUE) -> None:
    """A scatter plot in which ties, and crowded neighbours, become bubbles."""
    points, totals = merge(np.column_stack([x, y]), counts)
    bubbles(ax, points, areas(totals, totals.max(initial=1)), color)


def thin(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points of a rising path, less those that are too close together to tell apart."""
    if len(x) <= _MOST_POINTS:
        return x, y
    cells = sum(np.floor(_MOST_POINTS / 2 * (v - v[0]) / (np.ptp(v) or 1)) for v in (x, y))
    moves = np.diff(cells) != 0
    kept = np.r_[True, moves] | np.r_[moves, True]
    return x[kept], y[kept]


def name_points(ax: Axes, x: Any, y: Any, names: Any) -> None:
    """Tie each name to its point, in the first corner that is free of other names and their points.

    A name with no free corner is left out.
    """
    ax.autoscale_view()
    taken = places = ax.transLimits.transform(np.column_stack([x, y]))
    tie = {"arrowstyle": "-", "linewidth": 0.5, "color": GREY, "shrinkA": 0, "shrinkB": 2}
    for name, point, place in zip(names, zip(x, y, strict=True), places, strict=True):
        half = np.array([0.011 * len(str(name)), 0.035])  # of the name, as a share of the axes
        for corner in np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
            centre = place + corner * (half + np.array([0.025, 0.005]))
            if half[0] < centre[0] < 1 - half[0] and not (abs(taken - centre) < half).all(1).any():
                taken = np.vstack([taken, centre + np.outer([-1, 0, 1], [half[0], 0])])
                look: Any = {"ha": "center", "va": "center", "size": "x-small", "arrowprops": tie}
                spot = tuple(ax.transLimits.inverted().transform(centre))
                ax.annotate(plain(name), point, spot, **look)
                break
