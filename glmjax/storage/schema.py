"""A file's keys, and the attributes that they fill. Renaming an attribute changes no file."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from glmjax.interchange.arrays import (
    array_from_json,
    array_to_json,
    number_from_json,
    number_to_json,
)
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import value_from_json, value_to_json


class Field(NamedTuple):
    attribute: str
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any, int], Any] = lambda data, _: data  # given the length of an array's axes
    optional: bool = False  # files from before it existed lack it


Schema = Mapping[str, Field]


def number(attribute: str) -> Field:
    return Field(attribute, number_to_json, lambda data, _: number_from_json(data))


def listed(attribute: str) -> Field:
    return Field(attribute, list, lambda data, _: tuple(data))


def array(attribute: str, axes: int, symmetric: bool = False) -> Field:
    return Field(
        attribute,
        lambda values: array_to_json(values, symmetric),
        lambda data, length: array_from_json(data, (length,) * axes),
    )


def value(attribute: str) -> Field:
    """Text, labels, arrays of any shape and tables of numbers, alone or in lists and dicts."""
    return Field(
        attribute,
        lambda own: value_to_json(own, TABLES),
        lambda data, _: value_from_json(data, TABLES),
    )


def optional(field: Field) -> Field:
    return field._replace(optional=True)


def write(schema: Schema, source: Any) -> dict[str, Any]:
    return {key: own.write(getattr(source, own.attribute)) for key, own in schema.items()}


def read(schema: Schema, data: Mapping[str, Any], length: int = 0) -> dict[str, Any]:
    return {
        own.attribute: own.read(data.get(key) if own.optional else data[key], length)
        for key, own in schema.items()
    }


ROWS = {
    "count": number("rows"),
    "observations": number("nobs"),
    "trials": number("trials"),
    "dropped": Field("dropped", dict),
    "weightings": listed("weighted_by"),
    "weight_columns": Field("named", dict),
    "single_outcomes": Field("binary"),
    "fractional_weights": Field("fractional"),
    "total_weight": number("total_weight"),
    "survey": optional(Field("surveyed", bool, lambda data, _: bool(data))),
}
MARKED_ROWS = {"count": number("size"), "labels": listed("first"), "means": listed("means")}
STATISTICS = {
    "null_deviance": number("null_deviance"),
    "log_likelihood": number("loglik"),
    "dispersion": number("dispersion"),
    "dispersion_df": number("df_dispersion"),
    "zero_or_one": number("yes_or_no"),
    "intercept_column": number("constant_column"),
    "largest_predictor": number("reach"),
    "profile_by_default": number("profilable"),
}
SOLUTION = {
    "parameters": array("params", 1),
    "covariance": array("covariance", 2, symmetric=True),
    "passes": number("sweeps"),
}
BASIS = {
    "constant": array("constant", 1),
    "centre": array("centre", 1),
    "rotation": array("rotation", 2),
}
DIAGNOSIS = {
    "in_use": array("kept", 1),
    "aliased": array("aliased", 1),
    "not_finite": array("diverging", 1),
    "signs": array("signs", 1),
    "null_space": array("null", 2),
    "recession": array("direction", 1),
}
ERRORS = {
    "clusters": listed("n_clusters"),
    "least_variance": number("negligible"),
    "theta_error": number("theta_se"),
    "pattern": optional(Field("description")),
    "pattern_df": optional(number("pattern_df")),
}
PENALTY = {
    "strength": number("strength"),
    "l1_ratio": number("l1_ratio"),
    "factor": array("factor", 1),
    "standardize": number("standardize"),
    "matrix": array("matrix", 2, symmetric=True),
}
