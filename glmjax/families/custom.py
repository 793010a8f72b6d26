"""A user's log-likelihood with further parameters."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.family import Family, Guess
from glmjax.core.link import Link
from glmjax.families.joint import Joint
from glmjax.numerics.control import Array
from glmjax.numerics.functions import Program

_GRID = np.array([0.0, *(sign * 1.5**k for k in range(-3, 9) for sign in (1, -1))])


class Custom(Joint):
    """A user's log-likelihood `f(y, mu, *parameters)`, with a link for each parameter."""

    leaves = ("further", "_loglik", "links")
    restarts, saved = Family.restarts, None

    @classmethod
    def of(cls, family: Family, links: Mapping[str, Link], dtype: Any) -> "Custom":
        return cls(
            name=family.name,
            means=family.means,
            support=family.support,
            link_name=family.link_name,
            parts=tuple(links),
            may_vanish=tuple(links),
            links=tuple(link.traced(dtype) for link in links.values()),
            _loglik=Program(family._loglik, 2 + len(links), dtype),
        )

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        return self._loglik(y, *self.outcomes(eta, link).values())

    def start(self, guess: Guess) -> list[Array]:
        """Nothing is known of the parameters, so each in turn takes its best value on a grid."""
        link, eta, _, y, weights = guess
        spread = jnp.sqrt(jnp.average((y - link.inverse(eta)) ** 2, weights=weights))
        scales = jnp.stack([spread, spread**2, spread**-2, jnp.ones_like(spread) / 2])
        grids = jnp.stack(
            [jnp.append(own.forward(scales), _GRID).astype(y.dtype) for own in self.links]
        )

        def value(further: Array) -> Array:
            terms = self.at(further).loglik(y, jnp.full_like(y, eta), link)
            return jnp.nan_to_num(jnp.where(weights > 0, terms, 0) @ weights, nan=-jnp.inf)

        def improve(turn: Array, further: Array) -> Array:
            k = turn % len(grids)
            trials = jnp.where(jnp.arange(len(grids)) == k, grids[k][:, None], further)
            values = jax.lax.map(value, trials)
            # The least extreme value that is about as good keeps the start off a plateau.
            good = values >= values.max() - 0.02 * weights.sum()
            return trials[jnp.argmin(jnp.where(good, abs(grids[k] - grids[k, 3]), jnp.inf))]

        return [*super().start(guess), *jax.lax.fori_loop(0, 2 * len(grids), improve, grids[:, 3])]
