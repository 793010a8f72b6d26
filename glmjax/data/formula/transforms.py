"""The functions that a formula may call: formulaic's, and those that R users expect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic import transforms
from formulaic.transforms import basis_spline, stateful_transform


@dataclass
class OutOfRange(Exception):
    """A transform met a value that it has no answer for."""

    row: int
    value: float
    reason: str


@dataclass(frozen=True)
class C:
    """Marks values as the levels of a factor. It takes the arguments of formulaic's `C`."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None
    spans_intercept: bool = True


def factor(data: Any, levels: Iterable[Any] | None = None) -> C:
    """R's `factor`."""
    return C(data, levels=levels)


def cbind(*columns: Any) -> np.ndarray:
    """R's `cbind`."""
    return np.column_stack(np.broadcast_arrays(*columns))


def log(x: Any, base: float = np.e) -> Any:
    """R's `log`."""
    return np.log(x) if base == np.e else np.log(x) / np.log(base)


@stateful_transform
def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: dict[str, Any]) -> Any:
    """formulaic's polynomials, which would be rounding noise on too few distinct values."""
    x = np.asarray(x, np.float64)
    if not (raw or _state or len(np.unique(x[:1000])) > degree or len(np.unique(x)) > degree):
        raise ValueError("the degree must be less than the number of distinct values")
    return transforms.poly(x, degree, raw, _state=_state)


@stateful_transform
def bs(x: Any, *args: Any, _state: dict[str, Any], **kwargs: Any) -> Any:
    """formulaic's B-spline basis, with an error that gives the range of the knots."""
    try:
        return basis_spline(x, *args, _state=_state, **kwargs)
    except ValueError:
        x, low, high = np.asarray(x), _state.get("lower_bound"), _state.get("upper_bound")
        if high is None or not (outside := (x < low) | (x > high)).any():
            raise
        raise OutOfRange(
            int(outside.argmax()),
            x[outside][0],
            f"outside the range of its knots, {low} to {high}. Set `lower_bound` and "
            "`upper_bound`, pass `extrapolation='extend'`, or use `ns`.",
        ) from None


@stateful_transform
def ns(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
) -> dict[int, np.ndarray]:
    """The natural cubic spline basis of R's `splines::ns`, linear beyond its bounds."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, np.float64)
    if not _state:
        low = x.min() if lower_bound is None else lower_bound
        high = x.max() if upper_bound is None else upper_bound
        if knots is None:
            shares = np.linspace(0, 1, (1 if df is None else df - intercept) + 1)[1:-1]
            knots = np.quantile(x[(low <= x) & (x <= high)], shares).tolist()
        if not (low < high and all(low < knot < high for knot in knots)):
            raise ValueError("knots must lie strictly inside the range; lower df, or give knots")
        _state["knots"] = [float(knot) for knot in (*[low] * 4, *sorted(knots), *[high] * 4)]
    padded = _state["knots"]
    bounds = [padded[0], padded[-1]]
    cubics = np.eye(len(padded) - 4)[:, 0 if intercept else 1 :]
    curvature = BSpline(padded, cubics, 3)(bounds, nu=2)
    straight_at_bounds = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    spline = BSpline(padded, cubics @ straight_at_bounds, 3)
    inside = np.clip(x, *bounds)
    basis, beyond = spline(inside), x != inside
    basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return dict(enumerate(basis.T, start=1))


TRANSFORMS: dict[str, Any] = {
    # `hashed` brings its own encoder, and `lag` leaves its first row empty.
    **{name: f for name, f in transforms.TRANSFORMS.items() if name not in ("hashed", "lag")},
    "C": C,
    "bs": bs,
    "cbind": cbind,
    "exp10": lambda x: 10.0**x,  # formulaic's is x ** 10
    "factor": factor,
    "log": log,
    "log1p": np.log1p,
    "ns": ns,
    "offset": transforms.identity,
    "poly": poly,
    "sqrt": np.sqrt,
}
