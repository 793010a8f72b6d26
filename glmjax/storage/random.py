"""A fit's random terms and what it found of them, to and from JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glmjax.data.random import RandomRows, RandomTerm
from glmjax.grouped.conditioning import Conditioning
from glmjax.grouped.integrated import Integrated
from glmjax.storage.encoders import encoder_from_json, encoder_to_json
from glmjax.storage.rowless import knowing
from glmjax.storage.schema import Field, listed, number, read, value, write

_TERM = {
    "keys": listed("keys"),
    "correlated": Field("correlated"),
    "labels": Field("labels", lambda own: value("").write([*map(list, own)]), value("").read),
    "levels": value("cells"),
}
_FOUND = {
    "factor": value("factor"),
    "modes": value("modes"),
    "log_likelihood": number("loglik"),
    "dispersion": number("dispersion"),
    "variance_parameters": number("parameters"),
    "restricted": Field("restricted"),
    "points": number("points"),
}
_DERIVED = {
    "mode_errors": value("modes_sd"),
    "mode_slopes": value("lift"),
    "variances": value("sizes"),
    "residual_variance": number("residual_variance"),
    "covariance": value("joint_covariance"),
    "satterthwaite": value("satterthwaite"),
}
_SUMS = value("")


def terms_to_json(terms: Sequence[RandomTerm]) -> list[dict[str, Any]]:
    return [write(_TERM, own) | {"columns": encoder_to_json(own.side)} for own in terms]


def terms_from_json(data: Any, functions: Mapping[str, Callable[..., Any]]) -> list[RandomTerm]:
    return [
        RandomTerm(encoder_from_json(own["columns"], functions), **read(_TERM, own)) for own in data
    ]


def random_to_json(shared: Integrated) -> dict[str, Any]:
    """The levels' information is kept if they are nested. That of crossed ones would list rows."""
    terms, sums = terms_to_json(shared.terms), None
    if (own := shared.conditioning) and own.is_nested:
        sums = [own.weights, [[rows.Z, rows.codes] for rows in own.rows]]
    return {"terms": terms, **write(_FOUND | _DERIVED, shared), "information": _SUMS.write(sums)}


def random_from_json(
    data: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]], smoothing: Any
) -> Integrated:
    terms = terms_from_json(data["terms"], functions)
    shared, conditioning = Integrated(terms, **read(_FOUND, data), smoothing=smoothing), None
    counts = [own.count for own in terms for _ in own.side.terms]
    if [*map(len, shared.modes)] != counts or np.shape(shared.factor) != (len(counts),) * 2:
        raise ValueError("the random effects do not match their terms")
    if sums := _SUMS.read(data["information"], 0):
        rows = [RandomRows(term, *own) for term, own in zip(terms, sums[1], strict=True)]
        conditioning = Conditioning(rows, sums[0])
    return knowing(shared, conditioning=conditioning, **read(_DERIVED, data))
