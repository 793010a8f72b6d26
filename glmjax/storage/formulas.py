"""What a formula learnt from its data, to and from JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from formulaic.transforms.contrasts import Contrasts

from glmjax.data.formula.design import Block, name_columns
from glmjax.data.formula.encoder import FormulaEncoder
from glmjax.data.formula.expressions import Expression
from glmjax.data.formula.factors import Coding, Factor
from glmjax.data.formula.parsing import Term
from glmjax.errors import InputError
from glmjax.interchange.arrays import array_from_json, array_to_json
from glmjax.interchange.values import Unstorable, value_from_json, value_to_json
from glmjax.storage.vetting import MODULES, Forbidden, vet

Functions = Mapping[str, Callable[..., Any]]

# What a formula may take from the caller's imports, by its full name.
_IMPORTS: dict[str, Any] = {module.__name__: module for module in MODULES} | {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in MODULES.items()
    for name in sorted(names)
    if callable(getattr(module, name))
}


def formula_to_json(encoder: FormulaEncoder) -> dict[str, Any]:
    """The members that a `FormulaEncoder` has beyond any encoder's."""
    return {
        "factors": [_factor_to_json(factor) for factor in encoder.factors.values()],
        "blocks": [_block_to_json(block, encoder.factors) for block in encoder.blocks],
        "offsets": list(encoder.offsets),
        "unrepeatable": list(encoder.unrepeatable),
    }


def formula_from_json(
    data: Mapping[str, Any], shared: Mapping[str, Any], functions: Functions
) -> FormulaEncoder:
    """`shared` holds the members of any encoder, but for those that follow from the formula's."""
    needed = {name: 0 for factor in data["factors"] for name in factor["functions"]}
    if missing := [name for name in needed if not callable(functions.get(name))]:
        entries = ", ".join(f'"{name}": {name}' for name in needed)
        raise InputError(
            f"The formula calls `{missing[0]}`, which was your own function, and a file holds no "
            f"code. Pass it again: gj.load(path, functions={{{entries}}})."
        )
    factors = {entry["text"]: _factor_from_json(entry, functions) for entry in data["factors"]}
    blocks = tuple(_block_from_json(entry, factors) for entry in data["blocks"])
    terms, groups = name_columns(blocks)
    if terms != shared["terms"]:
        raise ValueError("the formula does not give the saved terms")
    return FormulaEncoder(
        **shared,
        groups=groups,
        levels={text: factor.reference_first for text, factor in factors.items() if factor.levels},
        factors=factors,
        blocks=blocks,
        offsets=tuple(data["offsets"]),
        unrepeatable=tuple(data["unrepeatable"]),
    )


def _factor_to_json(factor: Factor) -> dict[str, Any]:
    expression, text = factor.expression, factor.expression.text
    try:
        vet(expression)
    except Forbidden as error:
        raise InputError(
            f"`{text}` cannot be saved: it uses `{error}`, which a formula from a file may not. "
            "Compute the column beforehand, or move the expression into a function of your own, "
            "which `gj.load` takes as `functions=`."
        ) from None
    return {
        "text": text,
        "code": expression.code,
        "aliases": dict(expression.aliases),
        "function": expression.function,
        **_captured_to_json(expression),
        "state": _stored(expression.state, text, "its state"),
        "levels": _stored(factor.levels and list(factor.levels), text, "a level"),
        "full": _coding_to_json(factor.full),
        "reduced": None if factor.reduced is None else _coding_to_json(factor.reduced),
    }


def _factor_from_json(data: Mapping[str, Any], functions: Functions) -> Factor:
    captured = {name: value_from_json(value) for name, value in data["constants"].items()}
    captured |= {name: _IMPORTS[source] for name, source in data["imports"].items()}
    captured |= {name: functions[name] for name in data["functions"]}
    text, state = data["text"], value_from_json(data["state"])
    expression = Expression(text, data["code"], data["aliases"], data["function"], captured, state)
    try:
        vet(expression)
    except Forbidden as error:
        raise InputError(
            f"The saved formula's `{text}` uses `{error}`, which is not allowed in a formula from "
            "a file. `fit.save` writes no such thing, so do not trust this file."
        ) from None
    levels = data["levels"] and tuple(value_from_json(data["levels"]))
    reduced = None if data["reduced"] is None else _coding_from_json(data["reduced"])
    return Factor(expression, levels, _coding_from_json(data["full"]), reduced)


def _captured_to_json(expression: Expression) -> dict[str, Any]:
    """The caller's variables: data, allowed imports, and the names of functions to pass again."""
    constants: dict[str, Any] = {}
    imports, functions = {}, []
    for name, value in expression.constants.items():
        if source := next((key for key, known in _IMPORTS.items() if known is value), None):
            imports[name] = source
        elif isinstance(value, Contrasts):  # the codings hold all that came of it
            constants[name] = None
        elif callable(value):
            functions.append(name)
        else:
            constants[name] = _stored(value, expression.text, f"`{name}`")
    return {"constants": constants, "imports": imports, "functions": functions}


def _stored(value: Any, text: str, role: str) -> Any:
    try:
        return value_to_json(value)
    except Unstorable as error:
        raise InputError(
            f"`{text}` cannot be saved: {role} holds a value of type {error}. A file keeps "
            "numbers, text, dates, and lists, dicts and arrays of those. Convert it, and fit again."
        ) from None


def _coding_to_json(coding: Coding) -> dict[str, Any]:
    return {name: s if isinstance(s, int) else array_to_json(s) for name, s in coding.items()}


def _coding_from_json(data: Mapping[str, Any]) -> Coding:
    return {name: s if isinstance(s, int) else array_from_json(s) for name, s in data.items()}


def _block_to_json(block: Block, factors: Mapping[str, Factor]) -> dict[str, Any]:
    codings = {
        text: "full" if coding is factors[text].full else "reduced"
        for text, coding in block.codings.items()
    }
    name, own, scale, smooth = block.term
    kind = {"smooth": True} if smooth else {}
    return {"name": name, "factors": own, "scale": scale, "codings": codings, **kind}


def _block_from_json(data: Mapping[str, Any], factors: Mapping[str, Factor]) -> Block:
    codings = {
        text: {"full": factors[text].full, "reduced": factors[text].reduced or {}}[kind]
        for text, kind in data["codings"].items()
    }
    term = Term(data["name"], tuple(data["factors"]), data["scale"], "smooth" in data)
    return Block(term, codings)
