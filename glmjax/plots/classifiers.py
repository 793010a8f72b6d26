"""ROC curves, calibration and the confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glmjax.classification import Calibration, Confusion, Roc
from glmjax.errors import InputError
from glmjax.plots import canvas


def _square(ax: Axes | None, xlabel: str, ylabel: str, top: float = 1) -> Axes:
    """Equal axes from zero to `top`, with their diagonal."""
    ax = canvas.prepare(ax or canvas.new_axes((4.4, 4.3)), xlabel, ylabel)
    ax.axline((0, 0), (top, top), **canvas.GUIDE)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top), aspect="equal")
    return ax


def roc(
    curves: Roc | Mapping[str, Roc], *, threshold: float | None = None, ax: Axes | None = None
) -> Axes:
    """One result of `gj.roc`, or a dict of them by name, with a point at `threshold` if given."""
    named = canvas.named(curves, Roc, "gj.roc")
    ax = _square(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    for position, (name, result) in enumerate(named.items()):
        (thresholds, fpr, tpr), style = result.curve.to_numpy().T, canvas.style(position)
        lower, upper = result.conf_int()
        area = f"{result.auc:.3f} ({lower:.3f} to {upper:.3f})".replace(" (nan to nan)", "")
        label = canvas.plain(f"{name} {area}".strip())
        ax.plot(*canvas.thin(fpr, tpr), label=label, **style)
        if threshold is not None:
            row = np.count_nonzero(thresholds >= threshold) - 1
            ax.plot(fpr[row], tpr[row], "o", color=style["color"], markeredgecolor="white", ms=8)
    if threshold is not None:
        ax.plot([], [], "o", color=canvas.GREY, label=f"Threshold {threshold:.3g}")
    look: Any = {
        "fontsize": "small",
        "title_fontsize": "small",
        "alignment": "right",
        "frameon": False,
    }
    ax.legend(title="AUC (95% interval)", loc="lower right", markerfirst=False, borderpad=0, **look)
    return ax


def calibration(
    results: Calibration | Mapping[str, Calibration], *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """One result of `gj.calibration`, or a dict of them by name. Good risks lie on the diagonal."""
    named = canvas.named(results, Calibration, "gj.calibration")
    tables = {name: result.tidy(level) for name, result in named.items()}
    highest = max(table[["predicted", "upper"]].max(axis=None) for table in tables.values())
    ylabel = f"Observed risk ({100 * level:g}% interval)"
    ax = _square(ax, "Predicted risk", ylabel, min(1.1 * highest, 1))
    for position, (name, table) in enumerate(tables.items()):
        x, style = table["predicted"].to_numpy(), canvas.style(position)
        ax.vlines(x, table["lower"], table["upper"], style["color"], linewidth=1)
        ax.plot(
            x, table["observed"].to_numpy(), marker="o", lw=1, label=canvas.plain(name), **style
        )
    if any(tables):
        ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


def confusion(calls: Confusion, *, ax: Axes | None = None) -> Axes:
    """The result of `gj.confusion`. Each cell is shaded by its share of the observed class."""
    if not isinstance(calls, Confusion):
        raise InputError("Give the result of `gj.confusion`.")
    counts = calls.table.to_numpy()
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals, totals, 1)
    xlabel = f"Predicted (threshold {calls.threshold:.3g})"
    ax = canvas.prepare(ax or canvas.new_axes((4.0, 3.6)), xlabel, "Observed")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]:,.10g}\n({share:.0%} of row)"
        color = "white" if share > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=color)
    ax.set_xticks([0, 1], ["Positive", "Negative"])
    ax.set_yticks([0, 1], ["Positive", "Negative"], rotation=90, va="center")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
