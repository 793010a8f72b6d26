"""A result as text, JSON, CSV or a figure."""

import json
import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from glmjax.cli.numbers import is_number
from glmjax.errors import InputError
from glmjax.interchange.arrays import number_to_json
from glmjax.results import random
from glmjax.results.meanings import meanings, unreadable
from glmjax.results.measures import measures_of
from glmjax.results.result import Result
from glmjax.results.summary import number
from glmjax.storage.files import replacing

_STATISTICS = "nobs df_resid deviance null_deviance loglik aic bic dispersion theta"


def _as_table(fit: Result, level: float, exponentiate: bool) -> str:
    summary = fit.summary(level)
    if exponentiate and not all(own.is_ratio for own in measures_of(fit._estimate)):  # it has them
        tidy = fit.tidy(True, level).drop(unreadable(fit._estimate)).reindex(list(fit.terms))
        added = {
            f"exp({name.capitalize()})": [number(value, 3) for value in tidy[name]]
            for name in ("estimate", "lower", "upper")
        }
        summary = replace(summary, columns={**summary.columns, **added})
    return str(summary)


def _as_json(fit: Result, level: float, exponentiate: bool) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, str):
            return value
        return None if value is None or math.isnan(value) else number_to_json(value)

    data, rows = fit._estimate.data, fit.tidy(exponentiate, level).reset_index().to_dict("records")
    statistics = fit._estimate.shared.statistics(fit.deviance)
    document = {
        "formula": data.encoder.formula,
        "family": fit.family.name,
        "link": fit.link.name,
        "success": data.success,
        "status": fit.status.name,
        "dropped": fit._estimate.census.dropped,
        **{name: plain(getattr(fit, name)) for name in _STATISTICS.split()},
        **{name.lower(): plain(value) for name, value in statistics.items()},
        "level": level,
        "exponentiated": exponentiate,
        "coefficients": [{name: plain(value) for name, value in row.items()} for row in rows],
    }
    if data.encoder.smooths:
        rows = fit.smooths.reset_index().to_dict("records")
        document["smooths"] = [{name: plain(value) for name, value in row.items()} for row in rows]
    if counts := random.counts(fit._estimate):
        document["variance_components"] = [
            {"group": group, "term": term, "estimate": plain(value), "levels": counts.get(group)}
            for (group, term), value in random.spreads([fit._estimate]).items()
        ]
    return json.dumps(document, indent=2, allow_nan=False)


def _as_csv(fit: Result, level: float, exponentiate: bool) -> str:
    table = _inert(fit.tidy(exponentiate, level).reset_index())
    return table.to_csv(index=False, lineterminator="\n").removesuffix("\n")


REPORTS: dict[str, Callable[[Result, float, bool], str]] = {
    "table": _as_table,
    "json": _as_json,
    "csv": _as_csv,
}


def write_csv(table: pd.DataFrame, path: Path | None) -> None:
    """To standard output if there is no `path`."""
    with replacing(path) if path else nullcontext(sys.stdout) as file:
        _inert(table).to_csv(file, index=False, lineterminator="\n")


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "biufmM":
            return column
        text = column.astype(object).map(str, na_action="ignore").fillna("").astype(str)
        text = text.str.replace(r"\r\n?", "\n", regex=True)  # a bare return would end the row
        suspects = text[text.str.match(r"\s*[-=+@]")].str.strip()
        active = suspects.index[~(is_number(suspects, ".") | is_number(suspects, ","))]
        return text.mask(text.index.isin(active), "'" + text)

    columns = [inert(column) for _, column in table.items()]
    return pd.concat(columns, axis=1).set_axis(inert(pd.Series(table.columns)), axis=1)


def draw(fit: Result, level: float, path: Path) -> None:
    """A forest plot and any smooths, in the format that the file's name ends with."""
    import matplotlib.pyplot as plt

    from glmjax import plots

    plt.switch_backend("Agg")
    smooths = fit._estimate.encoder.smooths
    names = [
        *{
            own.term if len(own.axes) == 1 else own.name: 0
            for own in smooths
            if 0 < len(own.axes) < 3
        }
    ]
    if names:
        forest = any(own.is_readable and own.changes for own in meanings(fit._estimate))
        count = len(names) + forest
        figure, axes = plt.subplots(
            count, figsize=(7, 3.8 * count), squeeze=False, layout="constrained"
        )
        for name, ax in zip(names, axes[int(forest) :, 0], strict=True):
            plots.smooth(fit, name, level=level, ax=ax)
        if forest:
            plots.forest(fit, level=level, ax=axes[0, 0])
    else:
        figure = plots.forest(fit, level=level).figure  # type: ignore[assignment]
    try:
        if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
            raise InputError(
                f"--plot cannot tell the format of {path}. End it in .png, .svg or .pdf."
            )
        figure.savefig(path, dpi=150, bbox_inches="tight")
    finally:
        plt.close(figure)
