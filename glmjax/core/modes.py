"""A negative binomial likelihood can have one maximum at a small dispersion and one at a large.

That happens when rows with large counts fit tightly and rows with small counts do not. So after
converging, the solver probes each side, and climbs again from any that could be higher.
"""

from collections.abc import Callable

import numpy as np

from glmjax.core.control import Array, namespace, repeat, select
from glmjax.core.model import Model
from glmjax.core.solver import Settings, State, initial

_WITHIN_REACH = 3.0  # of log-likelihood
_CLIMB = 60  # sweeps


def highest(
    model: Model, maximize: Callable[[Array, Settings], State], start: Array, settings: Settings
) -> State:
    """`maximize(start, settings)`, or a higher maximum. All five runs share one compiled solver."""
    if not model.family.n_extra or model.method != "ml":
        return maximize(start, settings)
    xp, is_extra = namespace(start), np.arange(len(start)) == len(start) - 1

    def run(last: tuple[Array, State, State]) -> tuple[Array, State, State]:
        stage, best, probe = last
        low, probing, u = stage < 3, stage % 2 == 1, best.params[-1]
        far = xp.where(low, u / 1000, xp.arcsinh(xp.sqrt(8 * xp.sinh(u) ** 2 + 0.3)))
        # A probe holds the dispersion. Near zero, the curvature tells if a maximum lies there.
        hope = probe.objective + probe.promise - best.objective
        worth = xp.where(low & (probe.information[-1, -1] <= 0), hope > 0, hope > -_WITHIN_REACH)
        sweeps = (best.converged & settings.free[-1] & ~(low & (abs(u) < 1e-6))) * xp.where(
            probing, 1, worth * _CLIMB
        )
        own = settings._replace(
            free=settings.free & ~(is_extra & probing),
            fisher=settings.fisher & (stage == 0),
            max_sweeps=xp.where(stage == 0, settings.max_sweeps, sweeps),
        )
        state = maximize(xp.where(stage == 0, start, xp.where(is_extra, far, best.params)), own)
        gain = state.objective - best.objective
        better = (stage == 0) | (~probing & state.converged & (gain > 1e-9 * abs(best.objective)))
        best = select(better, state, best)._replace(sweeps=best.sweeps + state.sweeps)
        return stage + 1, best, state

    nothing = initial(start, settings)
    return repeat(lambda last: last[0] < 5, run, (np.int32(0), nothing, nothing))[1]
