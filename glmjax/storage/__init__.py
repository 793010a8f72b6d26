"""Fits as JSON files, which hold neither rows nor code. `docs/saving.md` gives the format."""

from collections.abc import Callable, Mapping
from typing import Any

from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.results.base import Base
from glmjax.storage import envelope
from glmjax.storage.encoders import encoder_from_json
from glmjax.storage.files import PathLike
from glmjax.storage.fits import result_from_json, result_to_json
from glmjax.storage.models import model_from_json

__all__ = ["load", "save"]


def save(fit: Base, path: PathLike) -> None:
    """See `Result.save`."""
    envelope.write(result_to_json(fit), path)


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
        model = model_from_json(body["model"], family, link)
        return result_from_json(body, model, encoder_from_json(body["encoder"], functions or {}))
