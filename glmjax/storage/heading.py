"""What every file begins with: the model, the response and the terms."""

from collections.abc import Callable, Mapping
from typing import Any

from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.storage.encoders import encoder_from_json, encoder_to_json
from glmjax.storage.models import model_to_json
from glmjax.storage.rowless import NoRows


def heading_to_json(model: Model, data: Dataset, columns: Mapping[str, str]) -> dict[str, Any]:
    """`columns` are those that the options named."""
    return {
        "model": model_to_json(model),
        "response": {"name": data.response, "success": data.success},
        "encoder": encoder_to_json(data.encoder),
        "columns": dict(columns),
    }


def heading_from_json(
    body: Mapping[str, Any], model: Model, functions: Mapping[str, Callable[..., Any]]
) -> tuple[Model, Dataset, dict[str, str]]:
    """`model` is that of the file, which here learns its classes."""
    encoder: Any = encoder_from_json(body["encoder"], functions)
    if model.family.joint:
        model = model.replace(family=model.family.replace(classes=len(encoder.classes)))
    data = NoRows(encoder, body["response"]["name"], body["response"]["success"])
    return model, data, dict(body["columns"])
