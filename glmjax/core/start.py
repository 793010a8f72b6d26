"""Where every fit starts: at the predictors that are nearest to constant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Family, Moments
from glmjax.core.model import Anchor, Model
from glmjax.core.rows import Problem, extent_of
from glmjax.core.rowwise import evaluate
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.linalg import inverse

_GUESS_ROWS = 2048


class Sizes(NamedTuple):
    """Of the columns, by coefficient."""

    ones: Array  # the coefficients at which each predictor is 1, or as near as its design allows
    reach: Array  # each column's largest absolute value


class Start(NamedTuple):
    anchor: Anchor
    params: Array
    reach: Array  # as `Settings` takes it


def constant_start(model: Model, block: Block, moments: Moments, sizes: Sizes) -> Start:
    """`block` has some of the rows, and `moments` are those of all."""
    xp, family = namespace(*moments, *sizes), model.family
    anchor = evaluate(Model.anchor, model, moments, *(_few(block) if family.joint else ()))
    owners, p = family.owners(block), len(sizes.ones)
    params = xp.concatenate([sizes.ones, xp.ones(family.nuisance, sizes.ones.dtype)])
    reach = sizes.reach / xp.where(owners[:p] == 0, anchor.unit, 1)
    return Start(anchor, params * anchor.levels[owners], reach)


def _few(block: Block) -> tuple[Array, Array]:
    """Responses and weights: on the host, so many that one compiled program serves."""
    block = Block(None, block.y, block.complete().weights)
    if namespace(block.y, block.weights) is not np:
        return block.y, block.weights
    block = block if len(block.y) <= _GUESS_ROWS else block.sample(_GUESS_ROWS)
    pad = 0, _GUESS_ROWS - len(block.y)
    return np.pad(block.y, pad, "edge"), np.pad(block.weights, pad)


def by_coefficient(family: Family, by_formula: Sequence[Array], constant: float = 1) -> Array:
    """From a value for each column of each formula, and one for a constant predictor."""
    xp = namespace(*by_formula)
    runs = family.runs(by_formula, xp.full(1, constant, by_formula[0].dtype))
    return xp.concatenate(runs[: len(runs) - family.nuisance])


def measure(problem: Problem) -> Sizes:
    """From the range of each column."""
    rows, family = problem.rows, problem.model.family

    def of_formula(k: int) -> Sizes:
        low, high = extent_of(rows, lambda block: (block.designs[k], None))
        xp, constant = namespace(low), (low == high) & (low != 0)
        ones = xp.where(constant & (constant.cumsum() == 1), 1 / (low + (low == 0)), 0)
        if xp is np and len(ones) and not (constant.any() or family.has_thresholds):
            ones = _nearest_to_ones(rows.first, k)
        return Sizes(ones, xp.maximum(-low, high))

    found = [own and of_formula(k) for k, own in enumerate(rows.first.designs)]
    return Sizes._make(by_coefficient(family, [own and own[j] for own in found]) for j in (0, 1))


def _nearest_to_ones(block: Block, formula: int) -> np.ndarray:
    design, n = block.designs[formula], len(block.y)
    ones = np.ones(n)[(rows := slice(None, None, n // (10 * design.width + 100) + 1))]
    few = design.subset(rows)
    gram = few.gram(ones)
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-9) + (gram.diagonal() == 0)
    return inverse(gram) @ few.project(ones)
