"""Whom an effect is averaged over, and whether it is a mean for each row or a rate."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmjax.core.link import UNIT
from glmjax.data import Dataset, Encoder
from glmjax.data.tables import read_table
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.terms import formulas_of

_FEW_GROUPS = 4  # up to which dense products with their indicators are quicker than sparse ones
_LOG_OFFSET = re.compile(r"offset\((?:np\.|numpy\.)?log\(([^,]+)\)\)")


@dataclass(frozen=True, eq=False)
class Population:
    """Some fitted rows in groups. A group's average is its total over its people, or its rate is
    that total over their exposure."""

    groups: np.ndarray  # a code for each row
    labels: pd.Index
    exposure: np.ndarray | float = 1.0
    reweighting: np.ndarray | float = 1.0  # multiplies the fit's weights

    def people(self, part: Estimate) -> np.ndarray:
        """How many each row stands for."""
        return part.block.weights * self.reweighting

    def total(self, values: np.ndarray, design: Dense | None = None) -> np.ndarray:
        """By group: of the values, or of the design's rows times them."""
        if len(self.labels) == 1:
            return (values.sum() if design is None else design.project(values))[None]
        if len(self.labels) <= _FEW_GROUPS:
            return (
                self._members @ values if design is None else design.project(self._members * values)
            )
        return (
            np.bincount(self.groups, values)
            if design is None
            else design.sum_by(values, self.groups)
        )

    @cached_property
    def _members(self) -> np.ndarray:
        return 1.0 * (self.groups == np.arange(len(self.labels))[:, None])


def weighted(people: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In place. A row that stands for nobody may hold anything."""
    values *= people
    if not people.all():
        values[..., people == 0] = 0
    return values


def exposures(estimate: Estimate) -> dict[str, str]:
    """The names of the model's exposures: by `"exposure"` for the option, and by its text for a
    formula's `offset(log(t))`. A risk has none, because it does not grow in proportion."""
    encoder, model = estimate.data.encoder, estimate.model
    if model.family.means == UNIT:
        return {}
    offsets = [text for formula in formulas_of(encoder) for text in formula.offsets]
    logs = map(_LOG_OFFSET.fullmatch, offsets if model.link.name == "log" else ())
    found = {match[0]: match[1] for match in logs if match}
    if "exposure" in encoder.offset_sources or estimate.data.exposure is not None:
        found["exposure"] = encoder.offset_sources.get("exposure") or "exposure"
    return found


def offset_parts(data: Dataset) -> dict[str, Any]:
    """The terms of the offset: the formula's by their text, `"exposure"`, and `"offset"` for the
    rest."""
    parts: dict[str, Any] = {} if data.exposure is None else {"exposure": np.log(data.exposure)}
    if any(formula.offsets for formula in formulas_of(data.encoder)):
        parts |= formula_offsets(data.encoder, data.columns(data.encoder.variables))
    assert data.offset is not None
    return parts | {"offset": data.offset - sum(parts.values())}


def formula_offsets(encoder: Encoder, table: pd.DataFrame) -> dict[str, Any]:
    """By their text, in a table's rows."""
    factors = {text: own.factors[text] for own in formulas_of(encoder) for text in own.offsets}
    return {
        text: sum(factor.values(*read_table(table, factor.expression.variables)))
        for text, factor in factors.items()
    }


def exposure_in(data: Dataset, named: Mapping[str, str]) -> np.ndarray | float:
    """Each row's product of these exposures."""
    if not named:
        return 1.0
    parts: Any = {"offset": data.offset} if "offset" in named else offset_parts(data)
    return np.exp(sum(parts[key] for key in named))


def exposures_for(
    estimate: Estimate, variables: Collection[str], per: str | None
) -> tuple[dict[str, str], str | None]:
    """The exposures that divide an effect of `variables`, and the unit that the effect is in.

    By default an effect is a rate if the model has an exposure that they leave alone.
    """
    data, named = estimate.data, exposures(estimate)
    if per == "exposure" and not named and data.offset is not None:
        named = {"offset": "exp(offset)"} if estimate.model.link.name == "log" else {}
    sources = {key: [column] for key, column in data.encoder.offset_sources.items()}
    for formula in formulas_of(data.encoder):
        sources |= {text: [*formula.factors[text].expression.variables] for text in formula.offsets}
    if named and per != "row" and not any({*variables} & {*sources.get(key, ())} for key in named):
        return named, f"{data.response} per unit of {' * '.join(named.values())}"
    if per == "exposure":
        names = " or ".join(f"`{name}`" for name in variables)
        raise InputError(
            f"A rate needs an exposure, or an offset with the log link, that {names} leaves "
            "alone. Leave out `per`."
        )
    return {}, None if data.offset is None else f"{data.response} per row"
