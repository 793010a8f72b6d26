"""An encoder to and from JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from glmjax.data import Encoder
from glmjax.data.arrays import ArrayEncoder
from glmjax.data.joint import JointEncoder
from glmjax.interchange.values import value_from_json, value_to_json


def encoder_to_json(encoder: Encoder) -> dict[str, Any]:
    """It raises `InputError` for a formula that `encoder_from_json` would refuse."""
    shared = {"terms": list(encoder.terms), "offset_sources": dict(encoder.offset_sources)}
    if isinstance(encoder, JointEncoder):
        return {
            "kind": "joint",
            "main": encoder_to_json(encoder.main),
            "further": {
                part: own and encoder_to_json(own) for part, own in encoder.further.items()
            },
            "classes": [value_to_json(label) for label in encoder.classes],
            "ordered": encoder.ordered,
        }
    if isinstance(encoder, ArrayEncoder):
        return {"kind": "array", **shared, "named": encoder.named}
    from glmjax.storage import formulas  # formulaic is slow to import

    assert isinstance(encoder, formulas.FormulaEncoder)
    shared |= {"variables": list(encoder.variables)}
    return {
        "kind": "formula",
        "formula": encoder.formula,
        **shared,
        **formulas.formula_to_json(encoder),
    }


def encoder_from_json(
    data: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]
) -> Encoder:
    """`functions` are the caller's own, by the names that the formula uses."""
    if data["kind"] == "joint":
        further = {
            p: own and encoder_from_json(own, functions) for p, own in data["further"].items()
        }
        classes = tuple(map(value_from_json, data["classes"]))
        return JointEncoder.of(
            encoder_from_json(data["main"], functions), further, classes, data["ordered"]
        )
    terms, sources = tuple(data["terms"]), dict(data["offset_sources"])
    if data["kind"] == "array":
        groups = {term: (j,) for j, term in enumerate(terms)}
        return ArrayEncoder(None, terms, groups, terms, {}, sources, data["named"])
    from glmjax.storage import formulas

    shared = {"formula": data["formula"], "terms": terms, "offset_sources": sources}
    shared |= {"variables": tuple(data["variables"])}
    return formulas.formula_from_json(data, shared, functions)
