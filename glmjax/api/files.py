"""The route of `gj.glm` for files, queries, several processes and large smooths."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from glmjax.api.arguments import join
from glmjax.checks import check_response
from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.columns import as_series
from glmjax.data.files import Files
from glmjax.data.formula.batches import Reader, columns_used
from glmjax.data.held import Held
from glmjax.data.sources import Source, is_source, open_source
from glmjax.data.spelling import may_smooth
from glmjax.data.tables import column_names, hold, read_table
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.stream import Stream
from glmjax.inference.covariance import Covariance, covariance_of, for_fitting
from glmjax.inference.streamed import Cells
from glmjax.interchange import processes

IN_MEMORY_CELLS = 2**25  # up to this, the columns used are simply read, and every feature works
_WIDEST_BASES = 1000


def open_rows(
    formula: str,
    data: Any,
    context: Mapping[str, Any],
    options: dict[str, Any],
    distributed: bool,
    batchable: bool,
) -> Any:
    """A `Reader`, unless the rows are few or the fit is not `batchable`: then a table."""
    if distributed and not batchable:
        raise InputError("This fit needs all its rows in one process. Pass distributed=False.")
    if distributed:
        sources: list[Source] = []
        seen = processes.together(lambda: _describe(sources, data))
        return Reader(formula, _own_share(sources[0], seen), context, dict(options))
    source = open_source(data) if is_source(data) else data
    if batchable and (reader := _of_smooths(formula, source, context, options)):
        return reader
    if batchable and is_source(data) and source.n_rows * len(source.columns) > IN_MEMORY_CELLS:
        used = columns_used(formula, source, context, options)
        if source.n_rows * len(used) > IN_MEMORY_CELLS:
            return Reader(formula, source, context, dict(options))
    return source


def _of_smooths(
    formula: str, data: Any, context: Mapping[str, Any], options: dict[str, Any]
) -> Reader | None:
    """If their bases would take much memory, and the rows can be read in batches."""
    if not may_smooth(" ".join([formula, *(options["further"] or {}).values()])):
        return None
    with suppress(InputError):  # then the fit in memory does it, or says what is wrong
        source, options = (
            (data, dict(options)) if isinstance(data, Source) else _held(data, options)
        )
        if source.n_rows * _WIDEST_BASES > IN_MEMORY_CELLS:
            reader = Reader(formula, source, context, options)
            return reader if source.n_rows * reader.bases > IN_MEMORY_CELLS else None
    return None


def _held(data: Any, options: dict[str, Any]) -> tuple[Held, dict[str, Any]]:
    """The options that are arrays become columns, named like `(weights)`."""
    rows = read_table(table := hold(data), ())[1]
    arrays = {key: options[key] for key in Dataset.VECTORS[1:] if np.ndim(options[key])}

    def column(name: str) -> pd.Series:
        if name in column_names(table):
            return as_series(read_table(table, [name])[0][name])
        return as_series(rows.align(arrays[name[1:-1]], name[1:-1]))

    names = {key: f"({key})" for key in arrays}
    return Held([*column_names(table), *names.values()], rows.index, column), options | names


def _describe(opened: list[Source], data: Any) -> tuple[list[str], list[Any]]:
    opened.append(source := open_source(data))
    return source.columns, source.fingerprints if isinstance(source, Files) else []


def _own_share(source: Source, seen: list[tuple[list[str], list[Any]]]) -> Source:
    """Processes that were given the same files deal them out. No file may be counted twice."""
    columns, files = zip(*seen, strict=True)
    if any(set(own) != set(columns[0]) for own in columns):
        raise InputError(f"The processes' data have different columns: {list(columns)}.")
    if isinstance(source, Files) and files[0] and all(own == files[0] for own in files):
        return source.share(jax.process_index(), jax.process_count())
    every = [file for own in files for file in own]
    if len(set(every)) < len(every):
        path = next(file[0] for file in every if every.count(file) > 1)
        raise InputError(
            f"{path} was given to several processes. Give each its own files, or all the same."
        )
    return source


def open_stream(
    model: Model, reader: Reader, distributed: bool, cov: str | None
) -> tuple[Model, Dataset, Stream]:
    """The model with its classes, a sample with the encoder of all the rows, and the stream."""
    if len(reader.clusters) > 2:
        raise InputError("`cluster` takes one column or a list of two.")
    stream = Stream(reader, processes.together if distributed else processes.alone)
    model, sample = join(model, stream.learn())
    stream = stream.counted(partial(check_response, model.family))
    census = stream.census

    def alter(batch: Dataset) -> Dataset:
        return for_fitting(model, join(model, batch)[1], cov, census)

    return model, for_fitting(model, sample, cov, census), replace(stream, alter=alter)


def covariance(
    fitted: Estimate, distributed: bool, information: str, cov: str | None
) -> Covariance:
    cells = Cells.of(fitted) if fitted.data.groups else None
    covariance = covariance_of(fitted, cov, cells.codes if cells else (), information, cells)
    if distributed:  # These take every process. Found now, one alone may then print or save.
        _ = covariance.se, fitted.loglik, fitted.null_deviance, fitted.separation, fitted.yes_or_no
        _ = covariance.theta_se, fitted.df_dispersion, covariance.coef_df
        _ = covariance.corrected and covariance.satterthwaite and covariance.satterthwaite.summary
    return covariance
