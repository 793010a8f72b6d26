"""A model whose effects, and perhaps whose coefficients, are integrated out.

The effects are `L u`, and the coefficients of smooths are `scale * v`, where `u` and `v` are
independent and normal, with the dispersion for their variance. The likelihood is even in the
entries of `L` and in each smooth's spread. So a variance of zero, a correlation of one and a
straight line are no boundary to the solver, but ordinary maxima at zero.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.model import Model
from glmjax.core.rows import Rows
from glmjax.designs.effects import Effects
from glmjax.numerics.control import Array, epsilon, namespace
from glmjax.numerics.functions import Node


class Rule(NamedTuple):
    """Gauss-Hermite quadrature, in rows of a few nodes, which are evaluated together."""

    nodes: Array
    logs: Array  # of the weights, over the standard normal density's kernel
    rows: Array  # how many are in use. With none, it is Laplace's approximation.

    def unrolled(self) -> "Rule":
        """With every row in use, for a loop that reverse mode can cross."""
        return self._replace(rows=len(self.nodes))


class Hierarchy(Node):
    """Its parameters `x` are the coefficients (for a smooth, `v`), the `entries` of `L`, each
    penalty's spread, and the logarithm of the dispersion if the family has one."""

    leaves = ("model", "rows", "effects", "roughness", "inner", "free", "reach", "noise")
    leaves += ("nobs", "saturated", "peak", "rule", "tolerance")  # type: ignore[assignment]

    model: Model
    rows: Rows  # of blocks whose designs are `Columns`. With effects, there is one.
    effects: Effects | None
    entries: tuple[tuple[int, int], ...]
    roughness: Array  # of each coefficient under each penalty, all of which are diagonal
    inner: Array  # the coefficients that are integrated out
    latent: tuple[int, ...]  # the predictors that have such coefficients, or effects
    integrates: bool  # whether there is any such coefficient
    free: Array  # the parameters over which the likelihood is maximised
    reach: Array  # for each coefficient, the inverse of a large change
    noise: Array  # for each entry and spread, a value that the data can hardly tell from zero
    nobs: Array
    saturated: Array  # the rows' kernel at a perfect fit
    peak: Array  # and their log-likelihood, if the family fixes the dispersion
    rule: Rule | None  # None for Laplace's approximation
    tolerance: Array  # the gain that is not worth another step

    def __init__(self, **parts: object) -> None:
        vars(self).update(parts)

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.inner)

    @property
    def variances(self) -> slice:
        """The entries and the spreads."""
        return slice(self.width, self.width + len(self.noise))

    @property
    def linear(self) -> bool:
        """Whether the rows' curvature is constant, so that Laplace's approximation is exact."""
        return self.model.linear

    @property
    def penalised(self) -> Array:
        return self.roughness.any(axis=0)

    @property
    def flat(self) -> Array:
        """How many coefficients are integrated out with no prior."""
        return (self.inner & ~self.penalised).sum()

    @property
    def kin(self) -> np.ndarray:
        """Which entries and spreads vanish together: those in one column of `L`."""
        labels = np.array(
            [j for _, j in self.entries] + [-1 - k for k in range(len(self.roughness))]
        )
        return labels[:, None] == labels

    def dispersion(self, x: Array) -> Array:
        return namespace(x).exp(x[-1]) if self.model.family.estimates_dispersion else 1.0

    def factor(self, x: Array) -> Array:
        """`L`, for one level of each grouping."""
        assert self.effects is not None
        k = len(self.effects.owners)
        cells = np.eye(k * k, dtype=x.dtype)[[i * k + j for i, j in self.entries]]
        return (x[self.variances][: len(cells)] @ cells).reshape(k, k)

    def scales(self, x: Array) -> tuple[Array, Array]:
        """By coefficient, and their derivatives in the spreads. Penalties add as precisions do."""
        xp, rough = namespace(x, self.roughness), self.roughness
        spreads = x[self.variances][len(self.entries) :, None]
        signs = xp.where((spreads < 0) & (rough > 0), -1, 1)
        sizes = xp.maximum(abs(spreads), epsilon(x) ** 2)
        scales = xp.where(self.penalised, (rough / sizes**2).sum(axis=0), 1) ** -0.5
        slopes = rough * xp.where(rough > 0, scales / sizes, 0) ** 3
        return signs.prod(axis=0) * scales, signs.prod(axis=0) * signs * slopes

    def coefficients(self, x: Array) -> Array:
        return x[: self.width] * self.scales(x)[0] if len(self.roughness) else x[: self.width]

    def snapped(self, x: Array) -> Array:
        """With the variances that have converged to zero made exactly that."""
        xp, own = namespace(x), x[self.variances]
        gone = self.kin @ (own / self.noise) ** 2 < epsilon(x) ** 0.5
        return xp.where(xp.pad(gone, (self.width, len(x) - self.variances.stop)), 0, x)

    def units(self, x: Array) -> Array:
        """For each parameter, a change that is large."""
        xp, variances = namespace(x, self.reach), x[self.variances]
        sizes = xp.sqrt(self.kin @ variances**2) + self.noise
        return xp.concatenate([1 / self.reach, sizes, xp.ones_like(x[self.variances.stop :])])
