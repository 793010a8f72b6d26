"""The curvature `I + L' Z' W Z L` of spherical random effects, factored by its structure.

The columns of the nest are eliminated in turn, each for all its levels at once. A level then
touches only its ancestors, so nothing fills in. What remains is a dense matrix of the crossed
effects, if there are any.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy

from glmjax.designs.effects import Effects
from glmjax.designs.grouping import Grouping
from glmjax.numerics.control import Array, namespace

Entries = dict[tuple[int, int], Array]  # of a symmetric matrix for each level or row


class Pivot(NamedTuple):
    """What a column's elimination leaves, by level."""

    size: Array
    later: list[Array]  # the multipliers of the nest's later columns
    crossed: Array  # and of the crossed effects, as the entries of a `Crossing`


class Elimination(NamedTuple):
    """Its `logdet` is NaN unless the matrix is positive definite."""

    pivots: list[Pivot]
    root: Array  # the Cholesky factor of what remains
    logdet: Array

    @classmethod
    def of(cls, effects: Effects, factor: Array, weights: Array) -> "Elimination":
        xp, k = namespace(factor, weights), effects.nested
        columns = factor.T @ effects.columns
        weighted, rows = columns * weights, effects.groupings[0]
        front = {(i, j): rows.sum(weighted[i] * columns[j]) for i, j in _pairs(k)}
        edges, corner, pivots = {}, None, []
        if effects.crossings:
            sources = effects.crossings[0].sources
            edges = {i: sources.sum((weighted[i] * columns[k:]).ravel()) for i in range(k)}
            corner = _corner(effects, weighted[k:], columns[k:])
        for i in range(k):
            size, beside = 1 + front[i, i], [front[i, j] for j in range(i + 1, k)]
            pivots.append(pivot := Pivot(size, [own / size for own in beside], None))
            front = {
                (j, m): front[j, m] - pivot.later[j - i - 1] * beside[m - i - 1]
                for j, m in front
                if j > i
            }
            if corner is not None:
                crossing, edge = effects.crossings[effects.owners[i]], edges.pop(i)
                spread = crossing.levels.spread
                pivots[-1] = pivot._replace(crossed=edge / spread(size))
                corner -= crossing.gram(edge / spread(np.sqrt(size)))
                edges = {j: own - spread(pivot.later[j - i - 1]) * edge for j, own in edges.items()}
            if parents := _parents(effects, i):
                front = {pair: parents.sum(own) for pair, own in front.items()}
                above = effects.crossings[effects.owners[i + 1] :]
                edges = {j: above[0].sources.sum(own) for j, own in edges.items()}
        logdet = sum(xp.log(pivot.size).sum() for pivot in pivots)
        if corner is None:
            return cls(pivots, None, logdet)
        root, failed = scipy.linalg.lapack.dpotrf(corner.T, lower=True, overwrite_a=True)
        return cls(pivots, root, np.nan if failed else logdet + 2 * np.log(root.diagonal()).sum())

    def solve(self, effects: Effects, values: Array) -> Array:
        xp, k = namespace(values, self.logdet), effects.nested
        parts, crossed = effects.split(values)[:k], values[..., effects.slots[k - 1].stop :]
        passed: list[Array] = [0] * k  # to later columns, by level of the column in hand
        for i, pivot in enumerate(self.pivots):
            parts[i] = parts[i] + passed[i]
            for j, multiplier in enumerate(pivot.later, i + 1):
                passed[j] = passed[j] - multiplier * parts[i]
            if effects.crossings:
                crossing = effects.crossings[effects.owners[i]]
                crossed = crossed - crossing.project(pivot.crossed, parts[i])
            if parents := _parents(effects, i):
                passed[i + 1 :] = map(parents.sum, passed[i + 1 :])
        if effects.crossings:
            crossed = scipy.linalg.lapack.dpotrs(self.root, crossed.T, lower=True)[0].T
        later: list[Array] = []
        for i, pivot in reversed(list(enumerate(self.pivots))):
            if parents := _parents(effects, i):
                later = list(map(parents.spread, later))
            parts[i] = parts[i] / pivot.size - _dot(pivot.later, later)
            if effects.crossings:
                parts[i] -= effects.crossings[effects.owners[i]].times(pivot.crossed, crossed)
            later.insert(0, parts[i])
        return xp.concatenate([*parts, crossed], axis=-1)

    def inverse(self, effects: Effects) -> Entries:
        """For each pair of columns, the inverse's entry at each row's two effects. Takahashi's
        recursion finds these without the others."""
        k, crossings = effects.nested, effects.crossings
        front: Entries = {}
        edges: dict[int, Array] = {}
        if crossings:
            corner = scipy.linalg.lapack.dpotri(self.root, lower=True)[0].T
            corner = corner + corner.T
            corner.flat[:: len(corner) + 1] /= 2
        for i, pivot in reversed(list(enumerate(self.pivots))):
            if parents := _parents(effects, i):
                front = {pair: parents.spread(own) for pair, own in front.items()}
                above = crossings[effects.owners[i + 1] :]
                edges = {j: above[0].sources.spread(own) for j, own in edges.items()}
            later = range(i + 1, k)
            if crossings:
                crossing = crossings[effects.owners[i]]
                multipliers = list(map(crossing.levels.spread, pivot.later))
                nested = _dot(multipliers, [edges[j] for j in later])
                edges[i] = -crossing.product(pivot.crossed, corner) - nested
            for j in [*later, i]:
                column = [front[min(j, m), max(j, m)] for m in later]
                front[i, j] = (i == j) / pivot.size - _dot(pivot.later, column)
                if crossings:
                    front[i, j] -= crossing.levels.sum(pivot.crossed * edges[j])
        found = {pair: effects.groupings[0].spread(own) for pair, own in front.items()}
        if crossings:
            places = effects.places
            for i, edge in edges.items():
                by_row = crossings[0].sources.spread(edge).reshape(places.shape)
                found |= {(i, j): own for j, own in enumerate(by_row, k)}
            found |= {(k + i, k + j): corner[places[i], places[j]] for i, j in _pairs(len(places))}
        return found | {(j, i): own for (i, j), own in found.items()}


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(count), 2))


def _dot(first: list[Array], second: list[Array]) -> Array:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _parents(effects: Effects, column: int) -> Grouping | None:
    """The step up the nest that follows a column, if one does."""
    own, *following = effects.owners[column : effects.nested][:2]
    return effects.parents[own] if following and following[0] != own else None


def _corner(effects: Effects, weighted: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The crossed effects' own part of the matrix."""
    places, width = effects.places, effects.crossings[0].effects.count
    cells, products = places[:, None] * width + places, weighted[:, None] * columns
    corner = np.bincount(cells.ravel(), products.ravel(), width**2)
    corner[:: width + 1] += 1
    return corner.reshape(width, width)
