"""Where a binary model's probability crosses a threshold, among two or three predictors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D  # type: ignore[import-untyped]
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from glmjax.core.link import UNIT
from glmjax.errors import InputError
from glmjax.numerics.compiling import float64
from glmjax.plots import canvas
from glmjax.plots.predictors import held, is_discrete, new_rows, observed, without_groups
from glmjax.results.result import Result

# Six tetrahedra that fill a cube: each walks to the far corner, one axis at a time.
_TETRAHEDRA = np.cumsum([[(0, 0, 0), *steps] for steps in permutations(np.eye(3, dtype=int))], 1)


def boundary(
    fit: Result,
    x: str,
    y: str,
    *,
    threshold: float = 0.5,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The line on which the probability is `threshold`, over the data. Each side is tinted.

    Other predictors are held as in `curve`.
    """
    grid, margin = _margins(fit, (x, y), threshold, at, 300)
    ax = canvas.prepare(ax, x, y)
    ax.contourf(*grid, margin, [-np.inf, 0, np.inf], colors=[canvas.BLUE, canvas.RED], alpha=0.07)
    _draw_classes(ax, fit, (x, y))
    ax.use_sticky_edges = False
    ax.margins(0.02)
    if (margin < 0).any() and (margin > 0).any():
        ax.contour(*grid, margin, [0], colors="black", linewidths=1.5)
        ax.plot([], [], color="black", label=f"Probability {threshold:.3g}")
    canvas.say_held(ax, held(fit, (x, y), at) | without_groups(fit, "zero"))
    canvas.legend_above(ax)
    return ax


def boundary_3d(
    fit: Result,
    x: str,
    y: str,
    z: str,
    *,
    threshold: float = 0.5,
    at: Mapping[str, Any] | None = None,
    ax: Axes3D | None = None,
) -> Axes3D:
    """The surface on which the probability is `threshold`, seen nearly edge-on.

    An `ax` must have been made with `projection="3d"`. Other predictors are held as in `curve`.
    """
    if not isinstance(ax, Axes3D | None):
        raise InputError('`ax` must be three-dimensional: `figure.add_subplot(projection="3d")`.')
    grid, margin = _margins(fit, (x, y, z), threshold, at, 16)
    ax = ax or canvas.new_axes((5.2, 4.8), projection="3d")
    _draw_classes(ax, fit, (x, y, z), depthshade=False)
    if facets := list(_facets(grid, margin)):
        look = {"facecolor": canvas.GREY, "alpha": 0.35, "linewidth": 0, "rasterized": True}
        ax.add_collection3d(Poly3DCollection(facets, label=f"Probability {threshold:.3g}", **look))
    rise_x, rise_y = (np.nansum(np.diff(margin, axis=axis)) for axis in (0, 1))
    ax.view_init(elev=18, azim=np.degrees(np.arctan2(rise_y, rise_x)) - 78)
    ax.set(xlabel=canvas.plain(x), ylabel=canvas.plain(y), zlabel=canvas.plain(z))
    ax.set_box_aspect(None, zoom=0.88)
    ax.locator_params(nbins=5)
    canvas.say_held(ax, held(fit, (x, y, z), at) | without_groups(fit, "zero"))
    canvas.legend_above(ax)
    return ax


def _margins(
    fit: Result, names: Sequence[str], threshold: float, at: Mapping[str, Any] | None, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """A grid over the data, and how far the linear predictor is on the positive side there."""
    if fit.family.means != UNIT or fit.family.joint:
        raise InputError(f"A decision boundary needs a binomial model, not {fit.family.name}.")
    if not 0 < threshold < 1:
        raise InputError(f"threshold is {threshold}. Give a probability between 0 and 1.")
    if len(set(names)) < len(names) or any(is_discrete(fit, name) for name in names):
        raise InputError("The axes must be different numeric predictors. Hold a factor with `at=`.")
    grid = np.array(np.meshgrid(*(_span(fit, name, side) for name in names), indexing="ij"))
    varied = dict(zip(names, grid.reshape(len(names), -1), strict=True))
    new = new_rows(fit, varied, held(fit, names, at))
    eta = fit.predict(new, "link", **without_groups(fit, "zero")).to_numpy().reshape(grid.shape[1:])
    with float64():
        cut, higher = (float(fit.link.forward(p, UNIT)) for p in (threshold, (1 + threshold) / 2))
    return grid, (np.sign(higher - cut) * (eta - cut)).clip(-1e9, 1e9)


def _span(fit: Result, name: str, side: int) -> np.ndarray:
    """The predictor's range and no more, since a transform may not be defined beyond it."""
    column = observed(fit, name)
    return np.linspace(column.min(), column.max(), side)


def _draw_classes(ax: Axes, fit: Result, names: Sequence[str], **options: Any) -> None:
    estimate, data = fit._estimate.vectors, fit._estimate.data
    rows = np.column_stack([observed(fit, name) for name in names])
    counts, y = estimate.block.weights, estimate.block.y
    clouds = [canvas.merge(rows[n > 0], n[n > 0]) for n in (counts * (1 - y), counts * y)]
    most = max(totals.max(initial=1) for _, totals in clouds)
    # Crowded marks are made smaller, so that neither class hides the other.
    shrink = np.clip(500 / sum(len(totals) for _, totals in clouds), 0.15, 1.4)
    for (points, totals), color, marker, sign in zip(
        clouds, canvas.COLORS, "o^", "≠=", strict=False
    ):
        label = canvas.plain(f"{data.response} {sign} {data.success or 1}")
        sizes = canvas.areas(totals, most) * shrink
        look = {"marker": marker, "alpha": 0.6, **options}
        canvas.bubbles(ax, points, sizes, color, label=label, **look)


def _facets(grid: np.ndarray, margin: np.ndarray) -> Iterator[np.ndarray]:
    """The polygons on which `margin` is zero, by marching tetrahedra."""
    cubes = np.indices([side - 1 for side in margin.shape]).reshape(3, -1).T
    i, j, k = (cubes[:, None, None] + _TETRAHEDRA).reshape(-1, 4, 3).transpose(2, 0, 1)
    values, corners = margin[i, j, k], np.moveaxis(grid, 0, -1)[i, j, k]
    crossed = (values.min(axis=1) < 0) & (values.max(axis=1) >= 0)
    for value, corner in zip(values[crossed], corners[crossed], strict=True):
        below, above = np.flatnonzero(value < 0), np.flatnonzero(value >= 0)
        # Reversing the second pass walks round a four-sided facet and not across it.
        a, b = np.transpose([(a, b) for n, a in enumerate(below) for b in above[:: (-1) ** n]])
        yield corner[a] + (value[a] / (value[a] - value[b]))[:, None] * (corner[b] - corner[a])
