"""The predictors of some rows, with their groups' random effects as a prediction asks for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.data.random import NEW, RandomRows
from glmjax.data.split import side_by_side
from glmjax.data.tables import hold
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.grouped.integrated import Integrated
from glmjax.inference.averaged import at_zero, averaged
from glmjax.inference.covariance import Covariance
from glmjax.inference.predictors import Predictors

RANDOM = ("conditional", "zero", "average")


class Placed(NamedTuple):
    covariance: Covariance
    rows: Predictors
    index: pd.Index
    own: Any = None  # the rows for which it replaces an earlier one


class Asked(NamedTuple):
    new: Any  # None for the fitted rows
    offset: Any
    exposure: Any
    random: str
    centred: bool

    def rows(self, estimate: Estimate) -> tuple[Predictors, pd.Index]:
        if self.new is None:
            return Predictors.fitted(estimate, self.centred), estimate.data.index
        options = {"offset": self.offset, "exposure": self.exposure, "compact": True}
        X, offset, index = estimate.encode(self.new, **options)
        return Predictors(estimate, X, offset, self.centred), index


def check(estimate: Estimate, asked: Asked) -> Asked:
    if asked.new is None and not (asked.offset is None and asked.exposure is None):
        raise InputError("An offset or exposure needs `new`, the rows that it belongs to.")
    mixed = isinstance(estimate.shared, Integrated)
    if choose("random", asked.random, RANDOM) != RANDOM[0] and not mixed:
        raise InputError("The model has no random effects, so leave out `random`.")
    return asked._replace(new=asked.new if asked.new is None else hold(asked.new))


def place(covariance: Covariance, asked: Asked, average: bool) -> Iterator[Placed]:
    """The first has unknown effects at zero, and their `spread`. If the outcome is to be an
    `average` over those, a second follows for the rows that have any."""
    estimate, shared = covariance.estimate, covariance.estimate.shared
    assert isinstance(shared, Integrated)
    base = covariance if asked.random == "conditional" else at_zero(covariance)
    rows, index = asked.rows(base.estimate)
    if asked.random == "zero":
        yield Placed(base, rows, index)
        return
    terms = shared.read(asked.new, levels := asked.random == "conditional")
    known = partial(_uncertainty, estimate, shared, terms) if levels else None
    unknown = [own.Z * (own.codes == NEW)[:, None] for own in terms]
    spread = np.sqrt(shared.variances(unknown).sum(axis=0))
    yield Placed(base, replace(rows, effects=known and partial(known, False), spread=spread), index)
    if average and (spread != 0).any() and estimate.model.link.name != "identity":
        whole = averaged(covariance)
        X = side_by_side(
            [estimate.data.X if rows.new is None else rows.new, *(Z for Z in unknown for _ in Z.T)]
        )
        wider = Predictors(
            whole.estimate, X, rows.offset, asked.centred, known and partial(known, True)
        )
        yield Placed(whole, wider, index, spread != 0)


def _uncertainty(
    estimate: Estimate, shared: Integrated, terms: Sequence[RandomRows], of_coef: bool
) -> tuple[np.ndarray, np.ndarray]:
    lift, variances = shared.uncertainty(terms)
    lift = lift[:, : estimate.width]
    return lift @ np.linalg.pinv(estimate.to_coef) if of_coef else lift, variances
