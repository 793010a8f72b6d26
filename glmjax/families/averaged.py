"""A family whose outcomes are averaged over a normal effect on its main predictor."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Family, Outcomes
from glmjax.core.link import Interval, Link
from glmjax.families.joint import Joint
from glmjax.numerics.control import Array
from glmjax.numerics.sizes import power_of_two

_KEPT = "name", "means", "support", "categorical", "classes", "has_thresholds", "words"


def normal_nodes(spacing: float, reach: float = 6.5) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoidal rule for a standard normal, which for a steep function beats Gauss's."""
    nodes = np.linspace(-reach, reach, 2 * int(np.ceil(reach / spacing)) + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


class Averaged(Joint):
    """Its last predictors are `F' z`, whose squares sum to the effect's variance. They are linear
    in `F`, so effects and intervals allow for its error as for any coefficient's."""

    leaves = ("further", "base")
    base: Family
    count: int  # of those predictors
    largest: int  # a bound on the effect's standard deviation

    @classmethod
    def of(cls, base: Family, names: Sequence[str], largest: float) -> "Averaged":
        return cls(
            **{name: getattr(base, name) for name in _KEPT},
            base=base,
            parts=(*base.parts, *names),
            count=len(names),
            largest=min(power_of_two(int(np.ceil(largest))), 32),
        )

    def outcomes(self, eta: Array, link: Link) -> Outcomes:
        base, (low, high) = self.base.at(self.further[: -self.count]), self.means
        spread = jnp.sqrt(sum(own**2 for own in self.further[-self.count :]) + 1e-60)
        far = 6.5 + self.largest * (high == np.inf)  # as far as the mean's growth moves its bulk

        def add(sums: Any, node: tuple[Array, Array]) -> tuple[Any, None]:
            found = base.outcomes(eta + node[0] * spread, link)
            mean = jnp.atleast_2d(found["response"])[0]
            allowed = (mean >= low) & (mean <= high)  # which it may not be beyond a link's limit
            terms = jax.tree.map(lambda own: jnp.where(allowed, node[1] * own, 0), (found, 1.0))
            return jax.tree.map(jnp.add, sums, terms), None

        zeros = jax.tree.map(jnp.zeros_like, (base.outcomes(eta, link), eta))
        totals, mass = jax.lax.scan(add, zeros, normal_nodes(0.6 / self.largest, far))[0]
        mass = mass * jnp.where((high == np.inf) & (mass < 1 - 1e-6), jnp.nan, 1)  # past a pole
        return {name: own / mass for name, own in totals.items()}

    @property
    def ranges(self) -> dict[str, Interval]:
        return self.base.ranges

    def arranged(self, runs: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        eta, further = self.base.arranged(runs[: -self.count])
        return eta, [*further, *runs[-self.count :]]

    def runs(self, by_formula: Sequence[Any], constant: Any) -> list[Any]:
        return [*self.base.runs(by_formula[: -self.count], constant), *by_formula[-self.count :]]

    def designs(self, block: Block) -> list[Any]:
        own = self.base.designs(block.with_designs(block.designs[: -self.count]))
        return [*own, *block.designs[-self.count :]]
