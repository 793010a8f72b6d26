"""What the families have in common whose coefficients are those of several predictors."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp

from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.numerics.control import Array


class Joint(Family):
    """A row's log-likelihood as a function of `eta` and of the predictors in `further`.

    A family says only that much. Its scores, information and predictions' errors are derivatives.
    It has no saturated model, so its deviance is minus twice its log-likelihood.
    """

    leaves: ClassVar[tuple[str, ...]] = ("further",)
    restarts = 0

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings, further=())

    @property
    def saved(self) -> dict[str, Any] | None:
        return {"name": self.name}

    def traced(self, dtype: Any) -> Self:
        return self

    def constant(self, y: Array) -> Array:
        """The terms of a row's log-likelihood that `loglik` leaves out."""
        return jnp.zeros_like(y)

    def misfit(self, y: Array, eta: Array, link: Link) -> Array:
        return -2 * (self.loglik(y, eta, link) + self.constant(y))

    def peak(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return jnp.zeros_like(y)
