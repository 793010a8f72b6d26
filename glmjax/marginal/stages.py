"""The search for a maximum under a trace: one loop over starts, or over rules of quadrature."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.marginal.hierarchy import Hierarchy, Rule
from glmjax.marginal.maximum import Climb, ascend, concluded
from glmjax.marginal.modes import Local
from glmjax.marginal.quadrature import LADDER, is_settled, padded_rules
from glmjax.marginal.search import ROUGH, is_doubtful, starts
from glmjax.marginal.summit import Summit
from glmjax.numerics.control import Array, select, until

_CLOSE = 3e-6  # in the log-likelihood of a level


class _Stage(NamedTuple):
    best: Climb
    number: Array
    coarse: Array  # the first rule that is good enough for the information
    change: Array  # in the likelihood, at the last stage
    done: Array


def staged(h: Hierarchy, x: Array, points: int | None) -> Summit:
    """As `search`. The rules have one shape, so a single program climbs them all."""
    counts = LADDER if points is None else sorted({1, points})
    begin = jnp.stack([*starts(h, x)] if counts == [1] and is_doubtful(h) else [x])
    rules = jax.tree.map(jnp.asarray, padded_rules(counts)) if len(counts) > 1 else None
    first = Climb.at(h, x, jnp.zeros(h.effects.size if h.effects else 0, x.dtype))
    last = max(len(counts), len(begin) + (len(begin) > 1)) - 1

    def rule(number: Array) -> Rule | None:
        return rules and Rule(*(own[number] for own in rules))

    def advance(stage: _Stage) -> tuple[_Stage, Local]:
        best, number, coarse, earlier, _ = stage
        beginning = number < len(begin)
        climb = select(beginning, first._replace(x=begin[number]), best.afresh())
        tolerance = h.tolerance * jnp.where(beginning & (number < last), ROUGH, 1).astype(x.dtype)
        climb, local = ascend(h.replace(rule=rule(number), tolerance=tolerance), climb)
        done, close, change = number == last, False, abs(climb.value - best.value)
        if points is None:  # the next change would be smaller again, by as much, with a margin
            moved, share = climb.x - best.x, jnp.fmin(10 * change / earlier, 1)
            gain = share**2 * moved @ climb.metric.matrix @ moved
            done |= (number > 1) & is_settled(h, share * change, gain)
            close = (coarse > 0) & (change < _CLOSE * len(climb.u))
        coarse = jnp.where(close, coarse, number)
        climb = select(beginning & ~(climb.value > best.value), best, climb)
        return _Stage(climb, number + 1, coarse, change, done), local

    stage, local = until(
        lambda own: own.done,
        advance,
        _Stage(first, jnp.int32(0), jnp.int32(0), -first.value, False),
    )
    found = concluded(h.replace(rule=rule(stage.coarse)), stage.best, local)[1]
    h, used = h.replace(rule=rule(stage.number - 1)), np.array(counts)
    used[-1] *= -1 if points is None else 1  # which would have been too few
    return Summit(h, found, jnp.asarray(used)[stage.number - 1])
