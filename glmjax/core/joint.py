"""Families with several linear predictors, each on its own columns of one design."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.control import Array
from glmjax.core.design import Columns
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.predictors import Constant
from glmjax.core.programs import Program

_GRID = np.array([0.0, *(sign * 1.5**k for k in range(-3, 9) for sign in (1, -1))])


class Joint(Family):
    """A row's log-likelihood as a function of `eta` and of the predictors in `further`.

    A family says only that much. Its scores, information and predictions' errors are derivatives.
    """

    leaves: ClassVar[tuple[str, ...]] = ("further",)

    joint = True
    further: tuple[Array, ...] = ()  # the predictors' values, set by `with_extra`
    parts: tuple[str, ...] = ()  # their names
    may_vanish: tuple[str, ...] = ()  # the parts for which an infinite predictor is a boundary
    categorical = False
    classes = 0  # of a categorical response, once the data have told
    # The design's columns for `eta`, and then for each part. None is a constant.
    widths: tuple[int | None, ...] = ()

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings, further=())

    def traced(self, dtype: Any) -> Self:
        return self

    def with_extra(self, extra: Array) -> Self:
        return self.replace(further=tuple(extra))

    def constant(self, y: Array) -> Array:
        """The terms of a row's log-likelihood that `loglik` leaves out."""
        return jnp.zeros_like(y)

    def row_logliks(
        self, link: Link, coef: Array, design: Columns, y: Array, offset: Array
    ) -> Array:
        """With their constants."""
        eta, *further = self.predictors(design, y, coef)
        family = self.with_extra(further)
        return family.loglik(y, eta + offset, link) + family.constant(y)

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        """Each predictor in a rough constant fit. `eta` is the link at the mean response."""
        raise NotImplementedError

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        """What can be predicted, by name. `"response"` is the mean."""
        raise NotImplementedError

    def margins(self, y: Array, eta: Array) -> Array:
        """The combinations of the predictors, linear in them, that may run off to infinity.

        A categorical family's are signed, so that a rise always favours the row's class.
        """
        return jnp.stack(jnp.broadcast_arrays(eta, *self.further))

    def designs(self, design: Columns, y: Array) -> list[Any]:
        return [Constant() if at is None else Columns(design.columns[at]) for at in self.columns]

    @property
    def columns(self) -> list[slice | None]:
        """Of the design, for each predictor."""
        ends = np.cumsum([width or 0 for width in self.widths]).tolist()
        return [
            None if width is None else slice(end - width, end)
            for width, end in zip(self.widths, ends, strict=True)
        ]

    @property
    def sources(self) -> np.ndarray:
        """For each coefficient, its column of the design, or -1 if it multiplies a constant."""
        runs = (np.arange(at.start, at.stop) if at else [-1] for at in self.columns)
        return np.concatenate(list(runs)).astype(int)

    @property
    def owners(self) -> np.ndarray:
        """For each coefficient, its predictor's place among all that `start` gives, end to end."""
        return np.repeat(range(len(self.widths)), [1 if w is None else w for w in self.widths])

    def separates(self, diverging: np.ndarray, signs: np.ndarray) -> bool:
        """Whether these infinite coefficients are separation, rather than a boundary."""
        vanishing = np.isin(self.owners, [1 + self.parts.index(part) for part in self.may_vanish])
        return bool((diverging & ~vanishing).any())


class Custom(Joint):
    """A user's log-likelihood `f(y, mu, *parameters)`, with a link for each parameter."""

    leaves = ("further", "_loglik", "links")
    links: tuple[Link, ...]

    @classmethod
    def of(cls, family: Family, links: Mapping[str, Link], dtype: Any) -> "Custom":
        return cls(
            name=family.name,
            means=family.means,
            link_name=family.link_name,
            parts=tuple(links),
            may_vanish=tuple(links),
            links=tuple(link.traced(dtype) for link in links.values()),
            _loglik=Program(family._loglik, 2 + len(links), dtype),
        )

    def outcomes(self, eta: Array, link: Link) -> dict[str, Array]:
        pairs = zip((link, *self.links), (eta, *self.further), strict=True)
        values = (link.inverse(predictor) for link, predictor in pairs)
        return dict(zip(("response", *self.parts), values, strict=True))

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        return self._loglik(y, *self.outcomes(eta, link).values())

    def start(self, y: Array, weights: Array, link: Link, eta: Array) -> list[Array]:
        """Nothing is known of the parameters, so each in turn takes its best value on a grid."""
        spread = jnp.sqrt(jnp.average((y - link.inverse(eta)) ** 2, weights=weights))
        scales = jnp.stack([spread, spread**2, spread**-2, jnp.ones_like(spread) / 2])
        grids = jnp.stack(
            [jnp.append(own.forward(scales), _GRID).astype(y.dtype) for own in self.links]
        )

        def value(further: Array) -> Array:
            terms = self.with_extra(further).loglik(y, jnp.full_like(y, eta), link)
            return jnp.nan_to_num(jnp.where(weights > 0, terms, 0) @ weights, nan=-jnp.inf)

        def improve(turn: Array, further: Array) -> Array:
            k = turn % len(grids)
            trials = jnp.where(jnp.arange(len(grids)) == k, grids[k][:, None], further)
            values = jax.lax.map(value, trials)
            # The least extreme value that is about as good keeps the start off a plateau.
            good = values >= values.max() - 0.02 * weights.sum()
            return trials[jnp.argmin(jnp.where(good, abs(grids[k] - grids[k, 3]), jnp.inf))]

        return [eta, *jax.lax.fori_loop(0, 2 * len(grids), improve, grids[:, 3])]
