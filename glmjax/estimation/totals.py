"""Deviance and log-likelihood of rows in host memory, by one program for every size."""

from collections.abc import Sequence

import jax
import numpy as np

from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.core.statistics import Fitted, Totals, totals
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.staging import stage
from glmjax.numerics.threads import in_background, in_parallel
from glmjax.rows.traced import by_runs

_BLOCK, _SLAB = 512, 2**16
_compiled: set[object] = set()


@program
def _totals(model: Model, rows: Fitted, scalars: Array) -> Totals:
    n, dispersion = scalars

    def of_block(block: Fitted) -> Totals:
        return totals(model, block._replace(exact=block.exact > 0), dispersion)

    return by_runs(of_block, rows, _BLOCK, (0, n.astype(int)))


def _misfit(model: Model, y: Array, eta: Array, *further: Array) -> Array:
    return model.family.at(further).misfit(y, eta, model.link)


def sum_totals(
    model: Model, rows: Fitted, dispersion: float, further: Sequence[Array] = ()
) -> Totals:
    if model.family.joint:  # whose separated rows are still in play
        deviance = np.einsum(
            "i,i", by_row(_misfit, model, rows.y, rows.eta, *further), rows.weights
        )
        return Totals(deviance, 0.0, 0.0, rows.weights.sum())

    def of_slab(first: int) -> Totals:
        slab = [values[first : first + _SLAB] for values in rows]
        staged = Fitted(*stage("fitted", slab, len(slab), _SLAB, _BLOCK))
        return _totals(model, staged, np.array([len(slab[0]), dispersion]))

    return Totals(*np.sum(list(in_parallel(of_slab, range(0, len(rows.y), _SLAB))), axis=0))


def compile_ahead(model: Model) -> None:
    """Compile a model's totals on another core, while the caller compiles and runs its fit."""
    if (structure := jax.tree.structure(model)) not in _compiled:
        _compiled.add(structure)
        in_background(sum_totals, model, Fitted(*np.ones((len(Fitted._fields), 1))), 0.0)
