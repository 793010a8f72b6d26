"""How a design's columns hang together: by term, by factor and by aliasing."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from glmjax.data import Encoder
from glmjax.data.joint import JointEncoder, Part
from glmjax.estimation.estimate import Estimate

if TYPE_CHECKING:  # formulaic is slow to import
    from glmjax.data.formula.design import Block
    from glmjax.data.formula.encoder import FormulaEncoder
    from glmjax.data.formula.factors import Factor


def formula_of(encoder: Encoder) -> "FormulaEncoder | None":
    if isinstance(encoder, JointEncoder):
        return None
    return None if encoder.formula is None else cast("FormulaEncoder", encoder)


def formulas_of(encoder: Encoder) -> "list[FormulaEncoder]":
    """The formula of each predictor that has one."""
    owners = {id(part.encoder): part.encoder for part in parts_of(encoder)}.values()
    return [formula for own in owners if own and (formula := formula_of(own))]


def parts_of(encoder: Encoder) -> tuple[Part, ...]:
    """The runs of coefficients."""
    whole = Part("", encoder, slice(0, len(encoder.terms)))
    return encoder.parts if isinstance(encoder, JointEncoder) else (whole,)


def design_columns(encoder: Encoder) -> list[tuple[str, Encoder, str]]:
    """For each: the parameter that it is for, unless that is the mean; its formula; its name."""
    if not isinstance(encoder, JointEncoder):
        return [("", encoder, term) for term in encoder.terms]
    owners = {"": encoder.main, **encoder.further}.items()
    columns = [(part, own, term) for part, own in owners if own for term in own.terms]
    return columns[encoder.skipped :]


def blocks_of(formula: "FormulaEncoder") -> "list[tuple[Block, np.ndarray]]":
    """Each that has columns, with them. A term may have several."""
    columns = np.array([j for own in formula.groups.values() for j in own], int)
    blocks = [block for block in formula.blocks if block.width]
    runs = np.split(columns, np.cumsum([block.width for block in blocks], dtype=int))
    return list(zip(blocks, runs, strict=False))


def levels_of(encoder: Encoder, name: str) -> tuple[Any, ...]:
    """Of a variable that a formula takes for a factor as it stands, and otherwise none."""
    factors = (factor for own in formulas_of(encoder) for factor in own.factors.values())
    return next((own.levels for own in factors if own.levels and name_of(own) == name), ())


def name_of(factor: "Factor") -> str:
    """`race` for `C(race)`."""
    match = re.match(r"(?:C|factor)\((?:([\w.]+)|`([^`]+)`)[,)]", factor.expression.text)
    return match[1] or match[2] if match else factor.expression.text


def intercept_of(estimate: Estimate) -> str | None:
    """The intercept's name. In a matrix, it is the first constant column."""
    encoder = estimate.data.encoder
    if encoder.formula is not None:
        return "Intercept" if "Intercept" in encoder.groups else None
    return None if estimate.constant_column is None else encoder.terms[estimate.constant_column]


def groups_of(estimate: Estimate) -> Mapping[str, np.ndarray]:
    """Each term but the intercept and the smooths, in order, with a mask of its columns."""
    intercept, positions = intercept_of(estimate), np.arange(estimate.width)
    shown = estimate.encoder.parametric
    groups = [(term, own) for term, own in estimate.encoder.groups.items() if shown[own[0]]]
    return {term: np.isin(positions, columns) for term, columns in groups if term != intercept}


def containing(encoder: Encoder) -> dict[str, dict[str, list[str]]]:
    """For each term, the interactions that contain it, with the factors that each one adds."""
    formula = formula_of(encoder)
    if isinstance(encoder, JointEncoder):
        prefixes = {"": encoder.main} | {f"{p}:": own for p, own in encoder.further.items() if own}
        return {
            prefix + term: {prefix + other: added for other, added in inside.items()}
            for prefix, own in prefixes.items()
            for term, inside in containing(own).items()
        }
    if formula is None:
        return {term: {} for term in encoder.groups}
    factors = {block.term.name: block.term.factors for block in formula.blocks if block.width}
    smooths = {own.term for own in formula.smooths}
    return {
        term: {
            other: [factor for factor in theirs if factor not in own]
            for other, theirs in factors.items()
            if set(own) < set(theirs) and other not in smooths
        }
        for term, own in factors.items()
    }


def aliases(estimate: Estimate, sizes: np.ndarray) -> np.ndarray:
    """For each aliased term, a vanishing combination of the columns divided by their `sizes`."""
    null = estimate.solution.null[:, estimate.aliased] * sizes[:, None]
    null /= abs(null).max(axis=0)
    return np.where(abs(null) > 1e-9, null, 0)


def complement(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span all that is orthogonal to columns of about unit length."""
    directions, lengths, _ = np.linalg.svd(vectors)
    return directions[:, (lengths > 1e-9).sum() :].T
