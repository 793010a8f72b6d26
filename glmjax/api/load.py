"""`gj.load`: a result from the file that its `save` wrote."""

from collections.abc import Callable, Mapping
from typing import Any

from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.results.given import Given
from glmjax.results.penalized import NoCovariance
from glmjax.results.result import Result
from glmjax.storage import envelope
from glmjax.storage.files import PathLike
from glmjax.storage.fits import fit_from_json
from glmjax.storage.heading import heading_from_json
from glmjax.storage.models import model_from_json


def load(
    path: PathLike,
    *,
    family: Family | None = None,
    link: Link | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """The result that `fit.save(path)` wrote. It predicts and summarises, and has no rows.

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


def result_from_json(
    body: Mapping[str, Any], model: Model, functions: Mapping[str, Callable[..., Any]]
) -> Any:
    model, data, columns = heading_from_json(body, model, functions)
    covariance, profiles = fit_from_json(body, model, data)
    if covariance.estimate.penalty:
        covariance = NoCovariance(covariance.estimate)
    return Result(covariance, Given(None, columns), profiles)
