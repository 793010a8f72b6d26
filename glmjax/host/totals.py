"""Deviance and log-likelihood of rows in host memory, by one program for every size."""

import numpy as np

from glmjax.core.control import Array
from glmjax.core.model import Model
from glmjax.core.statistics import Fitted, Totals, totals
from glmjax.core.sweep import fold
from glmjax.host.runtime import in_parallel, program, stage

_BLOCK, _SLAB = 512, 2**16


@program
def _totals(model: Model, rows: Array, scalars: Array) -> Totals:
    n, dispersion, mean = scalars

    def of_block(block: Fitted) -> Totals:
        return totals(model, block._replace(exact=block.exact > 0), dispersion, mean)

    return fold(of_block, Fitted(*rows), _BLOCK, (0, n.astype(int)))


def sum_totals(model: Model, rows: Fitted, dispersion: float) -> Totals:
    mean = (rows.weights * rows.y).sum() / rows.weights.sum()

    def of_slab(first: int) -> Totals:
        slab = [values[first : first + _SLAB] for values in rows]
        staged = stage("fitted", slab, len(slab), _SLAB, _BLOCK)
        return _totals(model, staged, np.array([len(slab[0]), dispersion, mean]))

    return Totals(*np.sum(list(in_parallel(of_slab, range(0, len(rows.y), _SLAB))), axis=0))
