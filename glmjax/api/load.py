"""`gj.load`: a result from the file that its `save` wrote."""

from collections.abc import Callable, Mapping
from typing import Any

from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.interchange.arrays import array_from_json
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import value_from_json
from glmjax.results.many import Results
from glmjax.results.penalized import NoCovariance
from glmjax.results.result import Result
from glmjax.results.table import FittedTable
from glmjax.storage import envelope
from glmjax.storage.batches import Loaded, batch_from_json
from glmjax.storage.files import PathLike
from glmjax.storage.fits import fit_from_json
from glmjax.storage.heading import heading_from_json
from glmjax.storage.models import model_from_json
from glmjax.storage.rowless import knowing


def load(
    path: PathLike,
    *,
    family: Family | None = None,
    link: Link | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """The fit or batch that `save(path)` wrote. It predicts and summarises, and has no rows.

    A file holds no code, so whatever the fit took from yours is passed again.

    Args:
        path: The file.
        family: The fit's `Family`, if it was not a built-in one.
        link: The fit's `Link`, if it was not a built-in one.
        functions: Your own functions that the formula calls, by the names that it uses.

    Raises:
        InputError: The file is damaged or too new, its formula uses more than is allowed, or
            a family, link or function is missing or differs from the saved one.
    """
    with envelope.read(path) as body:
        return result_from_json(body, model_from_json(body["model"], family, link), functions or {})


def _results(body: Mapping[str, Any], batch: Loaded, given: FittedTable) -> Results:
    tests = {
        term: value_from_json(table, TABLES).set_axis(batch.names)
        for term, table in body["tests"].items()
    }
    results = Results(batch, batch.fits, given, body["notes"], body["score_test"], tests)
    return knowing(results, _statistics=array_from_json(body["statistics"], batch.fits.coef.shape))


def result_from_json(
    body: Mapping[str, Any], model: Model, functions: Mapping[str, Callable[..., Any]]
) -> Any:
    model, data, columns = heading_from_json(body, model, functions)
    if "batch" in body:
        return _results(
            body, batch_from_json(body["batch"], model, data), FittedTable(None, columns)
        )
    covariance, profiles = fit_from_json(body, model, data, functions)
    if covariance.estimate.penalty:
        covariance = NoCovariance(covariance.estimate)
    return Result(covariance, FittedTable(None, columns), profiles)
