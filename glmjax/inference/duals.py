"""Forward-mode derivatives of NumPy code, such as the expressions in a formula."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from numpy.lib.mixins import NDArrayOperatorsMixin

from glmjax.numerics.calculus import partial_slope
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array

_CHUNK = 2**13  # of every call to JAX, so that a ufunc compiles once whatever the number of rows
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_STEPS = {np.floor, np.ceil, np.rint, np.trunc, np.sign, np.heaviside}
_STEPS |= {np.floor_divide, np.remainder, np.fmod, np.copysign}


@dataclass(frozen=True, eq=False)
class Dual(NDArrayOperatorsMixin):
    """A vector with its derivative, which NumPy's operators and ufuncs carry along.

    What would lose the derivative, or may jump at one of the values, raises a `TypeError`.

    >>> x = Dual.seed(np.array([1.0, 2.0]))
    >>> (x * np.log(x)).tangent.round(3).tolist()
    [1.0, 1.693]
    """

    value: np.ndarray
    tangent: np.ndarray

    @classmethod
    def seed(cls, x: np.ndarray) -> "Dual":
        return cls(x, np.ones_like(x))

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("An array would lose the derivative.")

    def __bool__(self) -> bool:
        raise TypeError("A vector is neither true nor false.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc in _STEPS:
            return NotImplemented
        values = [_lift(x).value for x in inputs]
        if ufunc in _COMPARISONS:
            return NotImplemented if np.equal(*values).any() else ufunc(*values)
        if ufunc is np.absolute:  # which, like a maximum, then has the middle slope at its kink
            return np.maximum(self, -self)
        moving = [(k, x) for k, x in enumerate(inputs) if isinstance(x, Dual)]
        slopes = (_slope(ufunc, k, values) * x.tangent for k, x in moving)
        return Dual(ufunc(*values), sum(slopes, np.zeros(())))

    def __array_function__(self, f: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
        if f is np.clip:
            return args[0].clip(*args[1:], **options)
        if f is not np.where:
            return NotImplemented
        condition, yes, no = args[0], _lift(args[1]), _lift(args[2])
        return Dual(f(condition, yes.value, no.value), f(condition, yes.tangent, no.tangent))

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        raised = self if lower is None else np.maximum(self, lower)
        return raised if upper is None else np.minimum(raised, upper)


def _lift(x: Any) -> Dual:
    return x if isinstance(x, Dual) else Dual(np.asarray(x, np.float64), np.zeros(()))


@program
def _slope_of_chunk(*values: Array, f: Callable[..., Array], k: int) -> Array:
    return partial_slope(f, k)(*values)


def _slope(ufunc: np.ufunc, k: int, values: Sequence[np.ndarray]) -> np.ndarray:
    """A ufunc's derivative in its `k`-th argument, from JAX's function of the same name."""
    name = ufunc.__name__
    twin = getattr(jnp if ufunc is getattr(np, name, None) else jax.scipy.special, name, None)
    if twin is None:
        raise TypeError(f"JAX has no `{name}`.")
    (n,) = np.broadcast_shapes(*map(np.shape, values))
    padded = np.ones((len(values), -(-n // _CHUNK) * _CHUNK))
    for row, value in zip(padded, values, strict=True):
        row[:n] = value
    chunks = np.split(padded, padded.shape[1] // _CHUNK, axis=1)
    return np.concatenate([_slope_of_chunk(*chunk, f=twin, k=k) for chunk in chunks])[:n]


def piecewise_polynomial(transform: Callable[..., Any]) -> Callable[..., Any]:
    """A fitted `center`, `scale`, `poly` or spline that takes duals.

    Each is a polynomial between its knots, so interpolation recovers it exactly, as a SciPy spline.
    """

    @wraps(transform)
    def on_duals(x: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(x, Dual):
            return transform(x, *args, **options)

        def matrix(points: np.ndarray) -> np.ndarray:
            basis = transform(points, *args, **options)
            return np.column_stack([*basis.values()] if isinstance(basis, dict) else [basis])

        ends = np.array([x.value.min(), x.value.max()])
        knots, basis = list(options["_state"].get("knots", ())), transform(ends, *args, **options)
        degree = max(knots.count(knots[0]) - 1, 3) if knots else matrix(ends).shape[1]
        breaks = np.union1d(ends, np.clip(knots, *ends))
        spline = _interpolate(matrix, breaks, degree)
        slopes, kinks = spline(x.value, 1), np.isin(x.value, breaks[1:-1])
        slopes[kinks] = (slopes[kinks] + spline(np.nextafter(x.value[kinks], -np.inf), 1)) / 2
        duals = list(map(Dual, spline(x.value).T, slopes.T * x.tangent))
        if isinstance(basis, dict):
            return dict(zip(basis, duals, strict=True))
        return duals[0] if np.ndim(basis) == 1 else tuple(duals)

    return on_duals


def _interpolate(f: Callable[[np.ndarray], np.ndarray], breaks: np.ndarray, degree: int) -> Any:
    """The spline that is `f`, if that is continuous and a polynomial between the breaks."""
    places = (1 + np.polynomial.chebyshev.chebpts1(degree + 1)) / 2
    nodes = (breaks[:-1, None] + np.outer(np.diff(breaks), places)).ravel()
    knots = breaks.repeat(degree + 1)
    spline = scipy.interpolate.make_interp_spline(nodes, f(nodes), degree, knots)
    probes = np.r_[breaks, (nodes[1:] + nodes[:-1]) / 2]
    exact = f(probes)
    if not (abs(spline(np.nextafter(probes, -np.inf)) - exact) <= 1e-8 * abs(exact).max()).all():
        raise TypeError("The transform jumps, or is not a polynomial between its knots.")
    return spline
