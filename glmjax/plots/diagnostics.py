"""Whether a model fits: residuals, influence, and how the variance follows the mean."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from glmjax import links
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.inference.rows import precisions, require_variance
from glmjax.plots import canvas
from glmjax.results.report import title_of
from glmjax.results.result import Result


def _residual_label(kind: str) -> str:
    return f"{kind.replace('_', ' ').capitalize().replace('pearson', 'Pearson')} residual"


def _binned(x: np.ndarray, y: np.ndarray, counts: np.ndarray, bins: int) -> list[np.ndarray]:
    """The means of `x` and `y` in groups of about equal size along `x`. Ties share a group."""
    if not isinstance(bins, Integral) or bins < 1:
        raise InputError(f"bins is {bins!r}. Give a whole number of groups, such as 10.")
    finite = np.isfinite(x + y)
    x, y, counts = x[finite], y[finite], counts[finite]
    cuts = np.quantile(x, np.arange(1, bins) / bins, method="inverted_cdf", weights=counts)
    groups = np.searchsorted(cuts, x)
    totals = np.bincount(groups, counts)
    return [np.bincount(groups, counts * v)[totals > 0] / totals[totals > 0] for v in (x, y)]


def residuals(
    fit: Result, kind: str | None = None, *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Residuals against fitted means, with their average in `bins` groups. It should stay flat.

    They are Pearson's by default; quantile residuals with several predictors; and response
    residuals if the family states no variance.
    """
    if fit.classes:
        raise InputError("A response of classes has no one fitted mean. Use `curve`.")
    usual = "pearson" if fit.family.exponential or fit.family.support else "response"
    kind = kind or ("quantile" if fit.family.joint else usual)
    mu, values = fit.predict().to_numpy(), fit.residuals(kind).to_numpy()
    ax = canvas.prepare(ax, "Fitted mean", _residual_label(kind))
    ax.axhline(0, **canvas.GUIDE)
    weights = fit._estimate.vectors.block.weights
    canvas.cloud(ax, mu, values, fit._estimate.vectors.counts)
    # Most kinds already carry the root of a row's weight.
    carried = 1 if kind in ("response", "working") else np.sqrt(precisions(fit._estimate.vectors))
    trend = _binned(mu, values, weights / carried, bins)
    ax.plot(*trend, "o-", color=canvas.RED, markersize=4, label="Group average")
    canvas.legend_above(ax)
    return ax


def qq(fit: Result, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Sorted residuals against normal quantiles.

    Quantile residuals follow the diagonal if the family is right, even for counts and binary data.
    They are the default, or else standardized ones for a quasi family, and deviance ones for
    yours if it has no `support`.
    """
    family = fit.family
    if family.joint or family.support or (family.exponential and family.has_likelihood):
        kind = kind or "quantile"
    kind = kind or ("standardized" if family.exponential else "deviance")
    values = fit.residuals(kind).to_numpy()
    finite = np.isfinite(values)
    order = np.argsort(values[finite])
    values, counts = values[finite][order], fit._estimate.vectors.counts[finite][order]
    expected = special.ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    ax = canvas.prepare(ax, "Normal quantile", _residual_label(kind))
    ax.plot(
        *canvas.thin(expected, values), "o", color=canvas.BLUE, markersize=3.5, mew=0, alpha=0.7
    )
    ax.axline((0, 0), slope=1, **canvas.GUIDE)
    return ax


def influence(fit: Result, *, names: int = 3, ax: Axes | None = None) -> Axes:
    """Standardized residuals against leverage, naming the rows of largest Cook's distance."""
    table = fit.influence()
    x, y = table["leverage"].to_numpy(), table["standardized_pearson"].to_numpy()
    worst = np.argsort(-table["cooks_distance"].to_numpy())[:names]
    worst = worst[np.isfinite(y[worst])]
    ax = canvas.prepare(ax, "Leverage", _residual_label("standardized_pearson"))
    ax.axhline(0, **canvas.GUIDE)
    canvas.cloud(ax, x, y, fit._estimate.vectors.counts)
    ax.plot(x[worst], y[worst], "o", color=canvas.RED, mfc="none", label="Largest Cook's distance")
    ax.margins(y=0.08)
    canvas.name_points(ax, x[worst], y[worst], table.index[worst])
    canvas.legend_above(ax)
    return ax


def mean_variance(
    fits: Result | Mapping[str, Result], *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """The variance seen in `bins` groups of fitted means, and the variance that a family assumes.

    With a dict of fits by name, each gets a line, and the first one's residuals give the points.
    """
    named = canvas.named(fits, Result, "gj.glm")
    first = next(iter(named.values()))
    require_variance(first._estimate, "A plot of the variance")
    estimate, mu = first._estimate.vectors, first.predict().to_numpy()
    if first.df_resid <= 0:
        raise InputError("The model is saturated, so it leaves no residuals to show a variance.")
    # A weight makes a measurement more precise, but makes a yes or a no stand for more people.
    people = first.family.takes_trials and estimate.yes_or_no and estimate.data.trials is None
    weights = estimate.block.weights
    counts = weights if people else estimate.counts
    squares = weights / counts * (estimate.block.y - mu) ** 2
    means, variances = _binned(mu, squares * first.nobs / first.df_resid, counts, bins)
    grid = np.linspace(means.min(), means.max(), 100)
    lines = {
        name or title_of(fit._estimate.model): _variance(fit, grid) for name, fit in named.items()
    }

    ax = canvas.prepare(ax, "Fitted mean", "Variance")
    ax.plot(means, variances, "o", color="black", markersize=5, zorder=3, label="Observed")
    for position, (name, line) in enumerate(lines.items()):
        ax.plot(grid, line, label=canvas.plain(name), **canvas.style(position))
    ax.set_ylim(bottom=0)
    canvas.legend_above(ax)
    return ax


def _variance(fit: Result, mu: np.ndarray) -> np.ndarray:
    """Under the identity link, the expected information is one over the variance function."""
    require_variance(fit._estimate, "A plot of the variance")
    model = Model(fit._estimate.fixed_model.family, links.BY_NAME["identity"])
    with np.errstate(divide="ignore"):
        variance = fit.dispersion / by_row(Model.expected_weight, model, mu)
    return np.where(np.isin(mu, fit.family.means), 0, variance)
