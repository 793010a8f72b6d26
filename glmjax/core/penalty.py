"""Penalties and bounds on the coefficients."""

from typing import Any, NamedTuple

from glmjax.numerics.control import Array, epsilon, namespace


class Penalty(NamedTuple):
    """An elastic net. The fit minimises `deviance / (2 sum(w))` plus

        strength * sum_j factor_j (l1_ratio |s_j b_j| + (1 - l1_ratio) (s_j b_j) ** 2 / 2)

    over the coefficients `b`. The intercept is never penalised.

    Attributes:
        strength: Lambda. In `gj.fit` it may be traced.
        l1_ratio: 1 is the lasso and 0 is ridge. The default is 1, or 0 with a `matrix`.
        factor: A multiplier for each term. Zero leaves a term unpenalised.
        standardize: Whether `s_j` is column `j`'s weighted standard deviation, or else 1.
        matrix: A positive semidefinite `S`, such as a spline's roughness. Then `b' S b`, on the
            columns as they are, takes the place of the sum of squares.
    """

    strength: Array
    l1_ratio: Array = None
    factor: Array = None
    standardize: Array = True
    matrix: Array = None


class Shrinkage(NamedTuple):
    """What a problem adds to its log-likelihood, and the optimiser if it asks for one."""

    penalty: Penalty
    bounds: tuple[Array, Array] | None = None  # by coefficient
    optimizer: Any = None

    def at(self, strength: float) -> "Shrinkage":
        return self._replace(penalty=self.penalty._replace(strength=strength))


class Prices(NamedTuple):
    """A penalty in units of log-likelihood, with the bounds. Each is given by parameter."""

    l1: Array
    l2: Array
    matrix: Array
    lower: Array
    upper: Array

    def times(self, strength: Array) -> "Prices":
        matrix = None if self.matrix is None else strength * self.matrix
        return self._replace(l1=strength * self.l1, l2=strength * self.l2, matrix=matrix)

    def on(self, slots: Array) -> "Prices":
        """For some of the parameters."""
        matrix = None if self.matrix is None else self.matrix[slots][:, slots]
        return Prices(self.l1[slots], self.l2[slots], matrix, self.lower[slots], self.upper[slots])

    def pull(self, params: Array) -> Array:
        """The gradient of the quadratic part."""
        return self.l2 * params + (0 if self.matrix is None else self.matrix @ params)

    def cost(self, params: Array) -> Array:
        return self.l1 @ abs(params) + self.pull(params) @ params / 2

    def snap(self, params: Array) -> Array:
        """Parameters within the bounds, and exactly on any that they miss by rounding alone."""
        xp, slack = namespace(params), 4 * epsilon(params) * abs(params)
        params = xp.where(params - slack <= self.lower, self.lower, params)
        return xp.where(params + slack >= self.upper, self.upper, params)


class Scales(NamedTuple):
    """The weighted mean and standard deviation of each coefficient's column."""

    mean: Array
    sd: Array
    intercept: Array  # a mask of each predictor's first constant column that is not zero
    runs: Array = None  # a row for each predictor, which masks its coefficients

    @property
    def constant(self) -> Array:
        return self.sd <= 100 * epsilon(self.sd) * abs(self.mean)

    @property
    def ones(self) -> Array:
        """The coefficients at which each predictor is 1, or zero if it has no intercept."""
        return self.intercept / namespace(self.mean).where(self.intercept, self.mean, 1)

    @property
    def reach(self) -> Array:
        return abs(self.mean) + 3 * self.sd

    def beside(self, mask: Array) -> Array:
        """The coefficients that share a predictor with any under `mask`."""
        return (self.runs & (self.runs & mask).any(axis=1, keepdims=True)).any(axis=0)

    def shift(self, centre: Array, coef: Array) -> Array:
        """What the intercepts must gain when `centre` is taken from the columns."""
        return self.ones * (self.runs @ (centre * coef) @ self.runs)


def unit_prices(
    penalty: Penalty, bounds: tuple[Array, Array], scales: Scales, weight: Array, nuisance: int
) -> Prices:
    """The prices at strength 1. A constant column after the intercept is held at zero."""
    xp, dtype, matrix = namespace(scales.sd, *penalty), scales.sd.dtype, penalty.matrix
    ratio = float(matrix is None) if penalty.l1_ratio is None else penalty.l1_ratio
    size = xp.where(penalty.standardize, xp.where(scales.constant, 0, scales.sd), 1)
    price = weight * xp.where(scales.intercept, 0, 1 if penalty.factor is None else penalty.factor)
    l2 = price * (1 - ratio) * size**2 * (matrix is None)
    if matrix is not None:
        matrix = xp.pad(weight * (1 - ratio) * (matrix + matrix.T) / 2, (0, nuisance)).astype(dtype)
    idle = scales.constant & ~scales.intercept
    lower, upper = (xp.where(idle, xp.clip(0, *bounds), bound) for bound in bounds)

    def padded(values: Array, fill: float) -> Array:
        return xp.pad(values.astype(dtype), (0, nuisance), constant_values=fill)

    l1 = padded(price * ratio * size, 0)
    return Prices(l1, padded(l2, 0), matrix, padded(lower, -xp.inf), padded(upper, xp.inf))
