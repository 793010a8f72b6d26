"""The route of `gj.glm` for files, queries and several processes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from glmjax.api.arguments import join
from glmjax.checks import check_response
from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.data.files import Files
from glmjax.data.formula.batches import Reader, columns_used
from glmjax.data.sources import Source, open_source
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.stream import Stream
from glmjax.inference.covariance import Covariance, covariance_of, for_fitting
from glmjax.inference.streamed import Cells
from glmjax.interchange import processes

IN_MEMORY_CELLS = 2**25  # up to this, the columns used are simply read, and every feature works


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
    source = open_source(data)
    if batchable and source.n_rows * len(source.columns) > IN_MEMORY_CELLS:
        used = columns_used(formula, source, context, options)
        if source.n_rows * len(used) > IN_MEMORY_CELLS:
            return Reader(formula, source, context, dict(options))
    return source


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
