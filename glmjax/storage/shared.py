"""What a fit's rows have in common, to and from JSON. Nothing is kept by row."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from glmjax.core.dependence import Shared
from glmjax.data.groupings import Grouping
from glmjax.grouped.absorbed import Effects
from glmjax.grouped.conditional import Conditioned
from glmjax.grouped.gee import Correlation
from glmjax.grouped.integrated import Integrated
from glmjax.grouped.smoothed import Smoothed, Smoothing
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import value_from_json, value_to_json
from glmjax.storage.random import random_from_json, random_to_json
from glmjax.storage.rowless import knowing
from glmjax.storage.schema import Field, Schema, array, number, read, value, write

_ABSORBED = {
    "factors": Field(
        "groupings",
        lambda groupings: value_to_json([list(own) for own in groupings], TABLES),
        lambda data, _: [Grouping(*own) for own in value_from_json(data, TABLES)],
    ),
    "effects": value("effects"),
    "centres": value("centres"),
    "noise": array("noise", 1),
    "rank": number("rank"),
    "null_mixture": value("probe"),
    "bias": number("bias"),
}
_CORRELATION = {
    "structure": Field("kind"),
    "estimate": value("estimate"),
    "dispersion": number("dispersion"),
    "trace": number("trace"),
}
_CONDITIONAL = {
    "sets": number("sets"),
    "log_likelihood": number("loglik"),
    "null_deviance": number("null_deviance"),
}
_SMOOTHING = {
    "information": array("information", 2),
    "shrinkage": array("shrinkage", 2),
    "spreads": value("spreads"),
    "choice": number("choice"),
}

# For each name: a class, and the schema of the arguments and cached properties that make one.
KINDS: dict[str, tuple[Any, Schema]] = {
    "absorbed": (Effects, _ABSORBED),
    "correlation": (Correlation, _CORRELATION),
    "conditional": (Conditioned, _CONDITIONAL),
}


def shared_to_json(shared: Shared | None) -> dict[str, Any]:
    """The section of a fit's file, which that of independent rows lacks."""
    if shared is None:
        return {}
    smooths = {"smoothing": write(_SMOOTHING, shared.smoothing)} if shared.smoothing else {}
    if isinstance(shared, Integrated):  # whose terms have formulas
        return {"shared": {"kind": "random", **random_to_json(shared), **smooths}}
    if smooths:
        return {"shared": {"kind": "smooths", **smooths}}
    (name,) = (name for name, (kind, _) in KINDS.items() if type(shared) is kind)
    return {"shared": {"kind": name, **write(KINDS[name][1], shared)}}


def shared_from_json(body: Mapping[str, Any], width: int, functions: Any) -> Shared | None:
    """`width` is the number of coefficients."""
    if "shared" not in body:
        return None
    saved = body["shared"].get("smoothing")
    smoothing = saved and Smoothing(**read(_SMOOTHING, saved, width))
    if body["shared"]["kind"] == "random":
        return random_from_json(body["shared"], functions, smoothing)
    if body["shared"]["kind"] == "smooths":
        return Smoothed(Smoothing(*smoothing))
    kind, schema = KINDS[body["shared"]["kind"]]
    parts = read(schema, body["shared"], width)
    cached = [name for name in parts if isinstance(getattr(kind, name, None), cached_property)]
    facts = {name: parts.pop(name) for name in cached}
    return knowing(kind(**parts), **facts)
