"""What one smooth adds to the predictor."""

import numpy as np
from matplotlib.axes import Axes

from glmjax.errors import InputError
from glmjax.plots import canvas
from glmjax.results.result import Result
from glmjax.results.smooths import find


def smooth(
    fit: Result,
    name: str | None = None,
    *,
    derivative: bool | str = False,
    level: float = 0.95,
    simultaneous: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A smooth with its band, on the predictor's scale. The arguments are those of `fit.smooth`.

    A term that is `by` a factor has a curve for each level. A surface has contours, and is paler
    where its band holds zero. `name` may be left out if the fit has one smooth term.
    """
    every = fit._estimate.encoder.smooths
    chosen = [own for own in every if name in (None, own.term, own.name.partition("):")[0] + ")")]
    if len({own.term for own in chosen}) != 1 or len(chosen[0].axes) > 1:
        chosen = [find(every, name or (every[0].name if len(every) == 1 else ""))]
    axes, label = list(chosen[0].axes), chosen[0].term if len(chosen) > 1 else chosen[0].name
    if len(axes) not in (1, 2):
        raise InputError(f"{label} is no curve or surface. Draw the table from `fit.smooth`.")
    options = {"derivative": derivative, "level": level, "simultaneous": simultaneous}
    tables = [fit.smooth(own.name, **options) for own in chosen]  # type: ignore[arg-type]
    label = f"Slope of {label}" if derivative else label
    if len(axes) == 2:
        ax, side = canvas.prepare(ax, *axes), round(len(tables[0]) ** 0.5)
        x, y, z, _, lower, upper = tables[0].to_numpy().T.reshape(-1, side, side)
        reach = abs(z).max() or 1
        filled = ax.contourf(x, y, z, 14, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.contourf(x, y, lower * upper, [-np.inf, 0], colors="white", alpha=0.6)
        ax.figure.colorbar(filled, ax=ax, label=canvas.plain(label))
        return ax
    ax = canvas.prepare(ax, axes[0], label)
    ax.axhline(0, **canvas.GUIDE)
    kind = f"{100 * level:g}% {'simultaneous' if simultaneous else 'pointwise'} band"
    for k, (own, table) in enumerate(zip(chosen, tables, strict=True)):
        text = own.name.partition("):")[2] if len(chosen) > 1 else kind
        canvas.band(
            ax, table.iloc[:, 0].to_numpy(), table, False, k, canvas.plain(text or own.name)
        )
    canvas.legend_above(ax)
    return ax
