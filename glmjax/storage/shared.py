"""What a fit's rows have in common, to and from JSON. Nothing is kept by row."""

from collections.abc import Mapping
from typing import Any

from glmjax.core.dependence import Shared
from glmjax.storage.schema import Schema, read, write

# For each name: a class, and the schema of the arguments that make one again.
KINDS: dict[str, tuple[Any, Schema]] = {}


def shared_to_json(shared: Shared | None) -> dict[str, Any]:
    """The section of a fit's file, which that of independent rows lacks."""
    if shared is None:
        return {}
    (name,) = (name for name, (kind, _) in KINDS.items() if type(shared) is kind)
    return {"shared": {"kind": name, **write(KINDS[name][1], shared)}}


def shared_from_json(body: Mapping[str, Any], width: int) -> Shared | None:
    """`width` is the number of coefficients."""
    if "shared" not in body:
        return None
    kind, schema = KINDS[body["shared"]["kind"]]
    return kind(**read(schema, body["shared"], width))
