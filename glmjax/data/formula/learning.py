"""The transforms that learn from the fitted rows, and remember it in their `_state`.

formulaic evaluates them. Their means and knots are found here, from rows that may each stand for
several, or be read in batches.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from formulaic import transforms
from formulaic.transforms import stateful_transform

State: TypeAlias = dict[str, Any]
_CHUNK = 2**16


class Sample(NamedTuple):
    """Values, each of which stands for `counts` rows."""

    x: np.ndarray
    counts: np.ndarray | None = None

    @classmethod
    def of(cls, x: Any, counts: np.ndarray | None) -> "Sample":
        x = np.asarray(x, np.float64)
        if counts is None:
            return cls(x)
        x, counts = x[counts > 0], counts[counts > 0]
        return cls(x, None if np.all(counts == 1) else counts)

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        x = np.concatenate([part.x for part in parts])
        if all(part.counts is None for part in parts):
            return cls(x)
        counts = [np.ones(len(x)) if counts is None else counts for x, counts in parts]
        return cls(x, np.concatenate(counts))

    @property
    def size(self) -> float:
        return len(self.x) if self.counts is None else self.counts.sum()

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(self.x[rows], None if self.counts is None else self.counts[rows])

    def total(self, values: np.ndarray) -> Any:
        return values.sum(axis=0) if self.counts is None else self.counts @ values

    def moments(self) -> "Sample":
        """Two values with the same size, mean and variance."""
        mean = self.total(self.x) / self.size
        sd = np.sqrt(self.total((self.x - mean) ** 2) / self.size)
        return Sample(np.array([mean - sd, mean + sd]), np.full(2, self.size / 2))

    def extremes(self) -> "Sample":
        return Sample(np.array([self.x.min(), self.x.max()]))

    def whole(self) -> "Sample":
        return self._replace(x=self.x.copy())

    def within(self, low: float, high: float) -> "Sample":
        inside = (low <= self.x) & (self.x <= high)
        if not inside.any():
            raise ValueError(f"no value lies between the bounds, {low} and {high}")
        return self.take(inside)

    def cuts(self, count: int) -> list[float]:
        """Evenly spaced quantiles, which are `np.quantile`'s of the expanded rows."""
        shares = np.linspace(0, 1, count + 2)[1:-1]
        if self.counts is None:
            return np.quantile(self.x, shares).tolist()
        distinct, codes = np.unique(self.x, return_inverse=True)
        edges = np.r_[0, np.bincount(codes, self.counts).cumsum()]
        # Laid end to end, the rows make a staircase. A quantile is its mean over one row's width.
        width = min(1, edges[-1] / 2)
        cuts = []
        for start in shares * (edges[-1] - width):
            overlap = np.diff(edges.clip(start, start + width)) / width
            first = distinct[overlap.argmax()]
            cuts.append(float(first + overlap @ (distinct - first)))
        return cuts


# A transform's way to all the fitted values of its argument. It says what it needs of them, which
# is all that a fit in batches keeps.
Fitted: TypeAlias = Callable[[Any, Callable[[Sample], Sample]], Sample]


@dataclass
class OutOfRange(Exception):
    """A transform met a value that it has no answer for."""

    row: int
    value: float
    reason: str


class Unsuited(Exception):
    """A transform's settings or values will not do. The message follows its name."""


@stateful_transform
def scale(
    x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: State, _context: Any
) -> Any:
    if not _state and (center is True or scale is True):
        sample = _context(x, Sample.moments)
        center = sample.total(sample.x) / sample.size if center is True else center
        if scale is True:
            scale = np.sqrt(sample.total((sample.x - center) ** 2) / (sample.size - ddof))
    return transforms.scale(x, center, scale, ddof, _state=_state)


@stateful_transform
def center(x: Any, *, _state: State, _context: Fitted) -> Any:
    return scale(x, scale=False, _state=_state, _context=_context)


@stateful_transform
def standardize(
    x: Any,
    center: Any = True,
    rescale: Any = True,
    ddof: float = 0,
    *,
    _state: State,
    _context: Any,
) -> Any:
    return scale(x, center, rescale, ddof, _state=_state, _context=_context)


@stateful_transform
def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: State, _context: Fitted) -> Any:
    """Polynomials that are orthonormal on the fitted rows."""
    if not (raw or _state):
        sample = _context(x, Sample.whole)
        if all(len(np.unique(some)) <= degree for some in (sample.x[:1000], sample.x)):
            raise ValueError("the degree must be less than the number of distinct values")
        alpha, norms2 = {}, {0: sample.size}
        last, this = np.zeros(1), np.ones(1)
        for k in range(degree):
            alpha[k] = sample.total(sample.x * this**2) / norms2[k]
            last, this = (
                this,
                (sample.x - alpha[k]) * this - norms2[k] / norms2.get(k - 1, 1) * last,
            )
            norms2[k + 1] = sample.total(this**2)
        _state.update(alpha=alpha, norms2={k: float(norm) for k, norm in norms2.items()})
    return transforms.poly(np.asarray(x, np.float64), degree, raw, _state=_state)


def _place_knots(
    x: Any, fitted: Fitted, count: int, knots: Any, low: float | None, high: float | None
) -> list[float]:
    """The bounds, with between them the caller's `knots` in order, or else `count` quantiles."""
    learnt = knots is None and count > 0
    if learnt or low is None or high is None:
        sample = fitted(x, Sample.whole if learnt else Sample.extremes)
        low = sample.x.min() if low is None else low
        high = sample.x.max() if high is None else high
    if knots is None:
        knots = sample.within(low, high).cuts(count) if learnt else []
    if not all(low <= knot <= high for knot in knots):
        raise ValueError(f"knots must lie between the bounds, {low} and {high}")
    return [float(knot) for knot in (low, *sorted(knots), high)]


def _count_knots(df: int | None, knots: Any, least: int) -> int:
    """How many knots `df` asks for, beyond those of the `least` that it may be."""
    if df is not None and knots is not None:
        raise ValueError("give `df` or `knots`, not both")
    if df is not None and df < least:
        raise ValueError(f"`df` must be at least {least}")
    return 0 if df is None else df - least


@stateful_transform
def bs(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
    *,
    _state: State,
    _context: Fitted,
) -> Any:
    """The B-spline basis."""
    if not _state:
        count = _count_knots(df, knots, degree + include_intercept)
        placed = _place_knots(x, _context, count, knots, lower_bound, upper_bound)
        padded = np.pad(placed, degree, "edge").tolist()
        _state.update(lower_bound=placed[0], upper_bound=placed[-1], knots=padded)
    x, low, high = np.asarray(x, np.float64), _state["lower_bound"], _state["upper_bound"]
    if extrapolation == "raise" and (outside := (x < low) | (x > high)).any():
        raise OutOfRange(
            int(outside.argmax()),
            x[outside][0],
            f"outside the range of its knots, {low} to {high}. Set `lower_bound` and "
            "`upper_bound`, pass `extrapolation='extend'`, or use `ns`.",
        )
    return transforms.basis_spline(
        x, None, None, degree, include_intercept, extrapolation=extrapolation, _state=_state
    )


@stateful_transform
def ns(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: State,
    _context: Fitted,
) -> dict[int, np.ndarray]:
    """The natural cubic spline basis of R's `splines::ns`, linear beyond its bounds."""
    from scipy.interpolate import BSpline

    if not _state:
        count = _count_knots(df if knots is None else None, knots, 1 + intercept)
        placed = _place_knots(x, _context, count, knots, lower_bound, upper_bound)
        if placed[0] == placed[1] or placed[-2] == placed[-1]:
            raise ValueError("knots must lie strictly inside the range; lower df, or give knots")
        _state["knots"] = np.pad(placed, 3, "edge").tolist()
    x, padded = np.asarray(x, np.float64), _state["knots"]
    bounds = [padded[0], padded[-1]]
    cubics = np.eye(len(padded) - 4)[:, 0 if intercept else 1 :]
    curvature = BSpline(padded, cubics, 3)(bounds, nu=2)
    straight_at_bounds = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    spline = BSpline(padded, cubics @ straight_at_bounds, 3)
    inside = np.clip(x, *bounds)
    basis, beyond = spline(inside), x != inside
    basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return dict(enumerate(basis.T, start=1))


def _cubic_spline(basis: Callable[..., Any], least_df: int) -> Callable[..., Any]:
    @stateful_transform
    def spline(
        x: Any,
        df: int | None = None,
        knots: Sequence[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
        *,
        extrapolation: str = "extend",
        _state: State,
        _context: Fitted,
    ) -> Any:
        """mgcv's basis, whose knots are quantiles of the distinct values."""
        if _state:
            return basis(x, extrapolation=extrapolation, _state=_state)
        if df is None and knots is None:
            raise ValueError("give `df` or `knots`")
        centred = isinstance(constraints, str) and constraints == "center"
        sample = _context(x, Sample.whole) if centred else None

        def distinct(x: Any, needed: Callable[[Sample], Sample]) -> Sample:
            return Sample(np.unique((sample or _context(x, needed)).x))

        lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        count = 1 + _count_knots(df, knots, least_df - lost)  # formulaic needs an inner knot
        low, *inner, high = _place_knots(x, distinct, count, knots, lower_bound, upper_bound)
        free = partial(
            basis, knots=inner, lower_bound=low, upper_bound=high, extrapolation=extrapolation
        )
        if sample:
            constraints = _mean_basis(free, sample)
        return free(x, constraints=constraints, _state=_state)

    return spline


def _mean_basis(basis: Callable[[np.ndarray], Any], sample: Sample) -> np.ndarray:
    """As one row. A chunk at a time, since the sample may be far larger than a batch."""
    totals = []
    for start in range(0, len(sample.x), _CHUNK):
        chunk = sample.take(slice(start, start + _CHUNK))
        totals.append([chunk.total(column) for column in basis(chunk.x).values()])
    return np.sum(totals, axis=0)[None] / sample.size


cr = _cubic_spline(transforms.natural_cubic_spline, 3)
cc = _cubic_spline(transforms.cyclic_cubic_spline, 2)

LEARNERS = {
    **{own.__name__: own for own in (bs, center, ns, poly, scale, standardize)},
    "cc": cc,
    "cr": cr,
    "cs": cr,
}
