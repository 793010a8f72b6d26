"""The levels' random effects."""

import numpy as np
from matplotlib.axes import Axes

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.inference import wald
from glmjax.plots import canvas
from glmjax.results.result import Result

_MOST_NAMED, _MOST_DRAWN = 60, 1000


def caterpillar(
    fit: Result,
    group: str | None = None,
    term: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each level's random effect with its interval, in order of size, on the link's scale.

    `group` and `term` are as in `fit.random[group].modes[term]`, and default to the first. Up to 60
    levels are named. Of more than 1,000, that many are drawn, at even steps of rank.
    """
    if not (isinstance(fit, Result) and (groups := getattr(fit, "random", None))):
        raise InputError("Give a result of `gj.glm` with a random term, such as `(1 | g)`.")
    group = next(iter(groups)) if group is None else choose("grouping", group, groups)
    modes, errors = groups[group].modes, groups[group].modes_sd
    term = modes.columns[0] if term is None else choose("term", term, list(modes))
    count = len(modes)
    ranks = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int)
    order = modes[term].to_numpy().argsort(kind="stable")[ranks]
    values, sd = (table[term].to_numpy()[order] for table in (modes, errors))

    named = count <= _MOST_NAMED
    ax = canvas.prepare(
        ax or canvas.new_axes((5.2, max(3.8, 1 + 0.14 * count * named))),
        f"Effect on {term} ({100 * level:g}% interval)",
        group if named else f"{group}, by rank",
    )
    ax.axvline(0, **canvas.GUIDE)
    lower, upper = wald.interval(values, sd, level, np.inf)
    ax.hlines(ranks + 1, lower, upper, canvas.BLUE, linewidth=1, alpha=1 if named else 0.3)
    ax.plot(values, ranks + 1, "o", color=canvas.BLUE, markersize=4 if named else 1.5)
    if named:
        ax.set_yticks(ranks + 1, [*map(canvas.plain, modes.index[order])], fontsize="small")
        ax.set_ylim(0.3, count + 0.7)
    return ax
