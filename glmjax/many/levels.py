"""The commonest separation, found without a search: a level whose responses all lie on one limit.

Some coefficients give a level's indicator, and the fit runs off along them. If each such level has
a row that is in no other, and the rows that are left have an ordinary maximum in all the other
directions, then that is the whole of the separation, and every one of those levels must run off.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmjax.data import Dataset
from glmjax.fitting.chunks import SharedDesign

UNUSED = 2  # in place of a cell's edge, which is 0 or the sign of the predictor that would fit it


class Levels(NamedTuple):
    rows: np.ndarray  # (levels, n): their indicators
    directions: np.ndarray  # (levels, p): the parameters that give those
    signs: np.ndarray  # (levels, p): of the coefficients that do

    @classmethod
    def of(cls, data: Dataset, shared: SharedDesign) -> "Levels":
        found, columns = [np.zeros((0, len(data.y)), bool)], shared.design.columns
        for term in data.encoder.groups.values():
            mixture = np.random.default_rng(0).random(len(term))
            codes, distinct = pd.factorize((data.X[:, list(term)] * mixture).sum(axis=1))
            if 1 < len(distinct) <= len(term) + 1:
                found.append(codes == np.arange(len(distinct))[:, None])
        rows = 1.0 * np.array([*{own.tobytes(): own for own in np.vstack(found)}.values()])
        rows = rows.reshape(-1, len(data.y))
        directions = rows @ columns.T @ shared.inverse_gram
        spanned = (abs(directions @ columns - rows) < 1e-9).all(axis=1)
        coef = directions if shared.to_coef is None else directions @ shared.to_coef.T
        signs = np.sign(coef) * (abs(coef) * abs(data.X).max(axis=0) > 1e-7)
        return cls(rows[spanned], directions[spanned], signs[spanned])

    def sides(self, edges: np.ndarray) -> np.ndarray:
        """By model and level: the way that it runs off. Zero throughout, if that is not plain."""
        used = edges != UNUSED
        total, size = (edges * used) @ self.rows.T, used @ self.rows.T
        sides = np.sign(total) * (abs(total) == size)
        cover = abs(sides) @ self.rows
        own = (used & (cover == 1)) @ self.rows.T > 0
        plain = (own | (sides == 0)).all(axis=1) & (used & (cover == 0)).any(axis=1)
        return sides * plain[:, None]

    def limits(self, sides: np.ndarray) -> np.ndarray:
        """By model and coefficient: infinite, NaN if the levels pull it both ways, or else 0."""
        net, pulls = sides @ self.signs, abs(sides) @ abs(self.signs)
        return np.select([pulls == 0, abs(net) == pulls], [0, np.copysign(np.inf, net)], np.nan)

    def held(self, sides: np.ndarray) -> np.ndarray:
        """By model: parameters to hold, one for each level that runs off."""
        patterns, which = np.unique(sides != 0, axis=0, return_inverse=True)
        held = np.zeros((len(patterns), self.directions.shape[1]), bool)
        for mask, pattern in zip(held, patterns, strict=True):
            pivots = scipy.linalg.qr(self.directions[pattern], mode="r", pivoting=True)[1]
            mask[pivots[: pattern.sum()]] = True
        return held[which.ravel()]
