"""The one way in: every entry point poses a `Problem`, and calls `fit`.

The quick fit gives up at the first sign of trouble, and the careful fit then finds the cause. So
ordinary data pay for no diagnosis.
"""

from enum import Enum, auto
from functools import partial

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.fitting import small
from glmjax.fitting.careful import carefully
from glmjax.fitting.penalized import penalized
from glmjax.fitting.quick import quickly
from glmjax.numerics.control import Array, namespace, rarely


class Route(Enum):
    """What the caller knows. It changes the time that a fit takes, and not the answer."""

    USUAL = auto()
    OFTEN = auto()  # there may be thousands of such small fits, which repays a larger program
    QUICK = auto()  # a failure is left to the caller, so the careful fit need not be compiled
    CAREFUL = auto()  # the data are known to be hard


@np.errstate(all="ignore")
def fit(
    problem: Problem,
    start: Array = None,
    *,
    fisher: Array = False,
    route: Route = Route.USUAL,
    valid: Array = True,
) -> Solution:
    """The maximum, or a failure as a value. `start` holds coefficients to try first.

    Under a trace, data that are not `valid` are spared the careful fit.
    """
    if problem.dependence is not None:
        return problem.dependence.fit(problem._replace(dependence=None), start)
    if problem.penalty is not None:
        return penalized(problem, start, fisher)
    if problem.model.method != "ml" or route is Route.CAREFUL:
        return carefully(problem, known_hard=True, start=start, fisher=fisher)
    if route is Route.OFTEN and start is None and small.suits(problem):
        found = small.quickly(problem, fisher)
    else:
        found = Solution.of(quickly(problem, start, fisher))
    if route is Route.QUICK:
        return found
    if namespace(found.params) is np:
        return carefully(problem, found.params, fisher=fisher) if found.failure else found
    return rarely(partial(carefully, fisher=fisher))(
        valid & (found.failure != 0), problem, _diagnosed(problem, found)
    )


def _diagnosed(problem: Problem, found: Solution) -> Solution:
    """An ordinary solution in the form of a careful one, as a traced branch needs."""
    xp, p = namespace(found.params), problem.rows.first.design.width
    zero, none = xp.zeros(p, found.params.dtype), xp.zeros(p, bool)
    return found._replace(
        basis=Basis.of(xp.diag(zero + 1)),
        kept=~none,
        aliased=none,
        diverging=none,
        signs=zero,
        null=xp.diag(zero),
        direction=zero,
        separates=none.any(),
        touches=none.any(),
        marks=problem.rows.map(lambda block: xp.zeros(len(block.y), xp.int8)),
    )
