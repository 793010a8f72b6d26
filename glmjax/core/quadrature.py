"""The law of a log-likelihood, by adaptive sums or integrals over its support.

Each row's support is cut into panels, which widen away from the mode, and the worst is halved until
all are good enough. A panel of counts is summed by the same kind of rule that integrates any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.support import Function, Support
from glmjax.errors import InputError
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.search import climb

_NODES, _TOLERANCE, _MOST_HALVINGS = 12, 1e-10, 100
_EDGES = np.array([-200, -70, -25, -10, -5, -2.5, 0, 2.5, 5, 10, 25, 70, 200])  # of asinh(z)
_LARGEST, _LARGEST_COUNT = 1e100, 1e15
_SLACK = 0.01  # in the logarithm of a total probability
_ROWS, _DRAWS = 2048, 2**16  # at a time
# Lobatto's rule has nodes on a panel's ends, so it cannot overlook a tail that dies just inside.
_LEGENDRE = np.polynomial.Legendre.basis(_NODES - 1)
_POINTS = np.r_[-1, _LEGENDRE.deriv().roots().real, 1][:, None]
_WEIGHTS = 1 / (_NODES * (_NODES - 1) * _LEGENDRE(_POINTS) ** 2)


@dataclass(frozen=True)
class Numerical:
    """`loglik(y, *parameters)` is normalised, and its first parameter is a guess at the mode."""

    loglik: Any
    support: Support
    parameters: np.ndarray  # of shape (parameters, rows)

    @np.errstate(all="ignore")
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._by_run(lambda rows, _: rows.moments(), 2))

    @np.errstate(all="ignore")
    def expect(self, f: Callable[[np.ndarray, np.ndarray], np.ndarray], height: int) -> np.ndarray:
        """Of `f(rows, y)`, which gives `height` values for each, and grows like a low power."""

        def of_run(rows: _Rows, at: np.ndarray) -> list[np.ndarray]:
            row, y, shares = rows.rule()
            return [np.bincount(row, shares * own, len(at)) for own in f(at[row], y)]

        return self._by_run(of_run, height)

    @np.errstate(all="ignore")
    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return tuple(self._by_run(lambda rows, at: rows.split(y[at]), 3))

    @np.errstate(all="ignore")
    def quantile(self, p: float) -> np.ndarray:
        return self._by_run(lambda rows, at: rows.quantiles(np.full((1, len(at)), p)), 1)[0]

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        p = rng.random((int(np.prod(repeats)), self.parameters.shape[1]))
        return self._by_run(lambda rows, at: rows.quantiles(p[:, at]), len(p)).reshape(*repeats, -1)

    def _by_run(self, f: Callable[["_Rows", np.ndarray], Any], height: int) -> np.ndarray:
        values = np.full((height, self.parameters.shape[1]), np.nan)
        for at in _runs(self._known, _ROWS):
            values[:, at] = f(replace(self._sample, parameters=self.parameters[:, at]), at)
        return values

    @cached_property
    def _known(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.parameters).any(axis=0))

    @cached_property
    def _sample(self) -> "_Rows":
        """Some rows, completed so that their total probability is the same for any parameters, as
        a likelihood's must be. No two completions can both be so, which makes this one right."""
        some = self.parameters[:, self._known[:: len(self._known) // 8 + 1]]
        moved = np.hstack([some * factors[:, None] for factors in 1 - np.eye(len(some)) / 8])
        candidates = []
        for omitted in self.support.omissions:
            rows = _Rows(self.loglik, self.support, omitted, np.hstack([some, moved]))
            totals = rows.log_totals(rows.panels()[2])
            within = totals[totals != -np.inf]  # a parameter may have been moved out of its range
            error = np.nan_to_num(abs(within - totals[0]).max(initial=0), nan=np.inf)
            candidates.append((error, replace(rows, log_total=totals[0])))
            if error < 1e-7:
                break
        error, rows = min(candidates, key=lambda pair: pair[0])
        _require_small(error)
        return rows


def _require_small(errors_of_log_totals: Array) -> None:
    if not np.all(abs(errors_of_log_totals) < _SLACK):
        raise InputError(
            "The log-likelihood is not that of a distribution on its support: its total "
            "probability changes with its parameters. Check `support=`, and keep every term that "
            "involves `y` or a parameter."
        )


@dataclass(frozen=True)
class _Rows:
    """A panel runs from one position up to the next. A position is a count, or else `asinh(z)`,
    where `z` is the response on the real line less its mode, over its scale."""

    loglik: Any
    support: Support
    omitted: Function
    parameters: np.ndarray
    log_total: float | None = None

    def rule(self) -> tuple[np.ndarray, ...]:
        """Points that stand for the laws: each one's row, response and probability."""
        low, high, masses = self.panels(spread=True)
        row, nodes, weights = self._nodes(
            np.broadcast_to(self._rows[:, None], low.shape), low, high
        )
        y, density = self._at(row, nodes)
        shares = weights * density / masses.sum(axis=1)[row]
        return tuple(own[shares != 0] for own in np.broadcast_arrays(row, y, shares))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        row, y, shares = self.rule()

        def average(values: np.ndarray) -> np.ndarray:
            return np.bincount(row, shares * values, len(self._rows))

        mode = self._response(self._shape[0])
        mean = mode + average(y - mode[row])
        squares, far = (y - mean[row]) ** 2, abs(y) > (1e12 if self.support.discrete else 1e60)
        variance = average(squares)
        return mean, np.where(average(squares * far) > 1e-3 * variance, np.inf, variance)

    def split(self, y: np.ndarray) -> np.ndarray:
        centre, scale, _ = self._shape
        cut = y if self.support.discrete else np.arcsinh((self.support.to_line(y) - centre) / scale)
        cuts = np.c_[cut, cut + self.support.discrete]
        low, _, masses = self.panels(cuts)
        sides = _sides(low, cuts)
        return np.array([masses.sum(axis=1, where=sides == k) for k in range(3)]) / masses.sum(1)

    def quantiles(self, p: np.ndarray) -> np.ndarray:
        panels = np.array(self.panels())
        low, high, masses = np.take_along_axis(panels, panels[:1].argsort(axis=2), axis=2)
        sums, rows = masses.cumsum(axis=1), np.tile(self._rows, len(p))
        targets, values = (p * sums[:, -1]).ravel(), np.empty(p.size)
        for at in _runs(np.arange(p.size), _DRAWS):
            own = rows[at], (sums[rows[at]] < targets[at, None]).sum(axis=1)
            left = targets[at] - sums[own] + masses[own]
            values[at] = self._solve(own[0], low[own], high[own], masses[own], left)
        return values.reshape(p.shape)

    def _solve(
        self, row: np.ndarray, low: Array, high: Array, mass: Array, target: np.ndarray
    ) -> np.ndarray:
        """Where a panel's mass reaches the target, by Newton's method within a bracket."""
        start, guess, at = low.copy(), low + (high - low) * target / mass, np.arange(len(row))
        for _ in range(_MOST_HALVINGS):
            x, a, b = guess[at], low[at], high[at]
            x = np.where((x >= a) & (x <= b), x, (a + b) / 2)
            x = np.clip(np.round(x), a + 1, b - 1) if self.support.discrete else x
            gap = target[at] - self._sums(row[at], start[at], x)[0]
            low[at], high[at] = np.where(gap > 0, x, a), np.where(gap > 0, b, x)
            guess[at] = x + gap / self._at(row[at], x)[1]
            if self.support.discrete:
                low[at] = np.maximum(low[at], a)
                done = high[at] - low[at] <= 1
            else:
                done = (abs(gap) <= _TOLERANCE * mass[at]) | (b - a < 1e-13)
                low[at[done]] = x[done]
            if not len(at := at[~done]):
                break
        return self._at(row, low)[0]

    def panels(self, cuts: Array = None, spread: bool = False) -> tuple[np.ndarray, ...]:
        """Their ends and masses, of shape (rows, panels). The total is accurate on each side of the
        `cuts`, however small it is there, and with `spread` the variance is too."""
        edges = np.tile(_EDGES, (len(self._rows), 1))
        if self.support.discrete:
            centre, scale, _ = self._shape
            edges = self._response(centre[:, None] + scale[:, None] * np.sinh(edges))
            edges[:, 0], edges[:, -1] = 0, min(self.support.ends[1] + 1, _LARGEST_COUNT)
            edges = np.c_[edges, np.ones(len(edges))]
        cuts = np.empty((len(edges), 0)) if cuts is None else cuts
        edges = np.sort(np.c_[edges, cuts])

        def halves(row: np.ndarray, low: Array, high: Array, sums: Array) -> np.ndarray:
            """Of shape (6, ..., 2): the ends, the two sums, and the errors in those."""
            middle = (low + high) / 2
            if self.support.discrete:
                middle = np.floor(np.sqrt((low + 1) * (high + 1)) - 0.5)
            ends = np.stack([np.stack([low, middle], -1), np.stack([middle, high], -1)])
            parts = self._sums(np.broadcast_to(row[..., None], ends[0].shape), *ends)
            errors = abs(parts.sum(axis=-1) - sums)[..., None] * (ends[1] > ends[0])
            return np.concatenate([ends, parts, errors])

        row, low, high = np.broadcast_arrays(self._rows[:, None], edges[:, :-1], edges[:, 1:])
        table = halves(row, low, high, self._sums(row, low, high)).reshape(6, len(edges), -1)
        at, used = self._rows, table.shape[2]
        table = np.pad(table, ((0, 0), (0, 0), (0, _MOST_HALVINGS)))
        while used < table.shape[2]:
            low, high, masses, squares, errors, square_errors = table[:, at, :used]
            sides = _sides(low, cuts[at])
            totals = sum(masses.sum(1, where=sides == k)[:, None] * (sides == k) for k in range(3))
            errors = errors / totals
            if spread:
                errors = np.fmax(errors, square_errors / squares.sum(axis=1, keepdims=True))
            errors = np.nan_to_num(errors)
            rough = errors.max(axis=1) > 100 * _TOLERANCE
            if not len(at := at[rough]):
                break
            worst = errors[rough].argmax(axis=1)
            parts = halves(at, table[0, at, worst], table[1, at, worst], table[2:4, at, worst])
            table[:, at, worst], table[:, at, used] = parts[..., 0], parts[..., 1]
            used += 1
        if self.log_total is not None:
            _require_small(self.log_totals(table[2]) - self.log_total)
        return tuple(table[:3, :, :used])

    def log_totals(self, masses: np.ndarray) -> np.ndarray:
        _, scale, top = self._shape
        totals = np.log(masses.sum(axis=1) * (1 if self.support.discrete else scale)) + top
        return np.where(top == -np.inf, top, totals)

    def _sums(self, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Each panel's mass, and its second moment about the mode."""
        row, nodes, weights = self._nodes(rows, low, high)
        y, density = self._at(row, nodes)
        masses, sums = weights * density, np.zeros((2, *low.shape))
        squares = masses * (y - self._response(self._shape[0])[row]) ** 2
        sums[:, high > low] = masses.sum(axis=0), squares.sum(axis=0)
        return sums

    def _nodes(self, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[Array, ...]:
        """Of the panels that are not empty: their rows, and their nodes and weights in columns."""
        rows, low, width = (values[high > low] for values in (rows, low, high - low))
        if not self.support.discrete:
            return rows, low + width * (1 + _POINTS) / 2, width * _WEIGHTS
        widths, which = np.unique(width, return_inverse=True)
        nodes, weights = _summation_rule(widths)
        return rows, low + nodes[:, which], weights[:, which]

    def _at(self, row: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The response, and the density relative to the mode's."""
        centre, scale, top = (values[row] for values in self._shape)
        if self.support.discrete:
            return position, np.exp(self._log_density(row, position) - top)
        line = centre + scale * np.sinh(position)
        return self._response(line), np.exp(self._height(row, line) - top) * np.cosh(position)

    @property
    def _rows(self) -> np.ndarray:
        return np.arange(self.parameters.shape[1])

    @cached_property
    def _shape(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On the real line: the mode, the distance in which the density falls, and its height."""

        def height(line: np.ndarray) -> np.ndarray:
            return self._height(self._rows, line)

        start = np.clip(np.nan_to_num(self.support.to_line(self.parameters[0])), -1e30, 1e30)
        if (lost := height(start) == -np.inf).any():
            grid = np.sinh(np.linspace(-20, 20, 201))[:, None]
            grid = np.r_[grid + 0 * start, grid + start]
            start = np.where(lost, grid[height(grid).argmax(axis=0), self._rows], start)
        centre, top = climb(height, start, 1 + abs(start) / 1000)
        near, far = np.full((2, len(start)), [[-80.0], [80.0]])
        for _ in range(9):
            middle = (near + far) / 2
            flat = height(centre + np.exp(middle) * [[-1], [1]]).max(axis=0) > top - 1
            near, far = np.where(flat, middle, near), np.where(flat, far, middle)
        return centre, np.exp(far), top

    def _response(self, line: np.ndarray) -> np.ndarray:
        y = np.clip(self.support.from_line(line), -_LARGEST, _LARGEST)
        most = min(self.support.ends[1], _LARGEST_COUNT)
        return np.clip(np.round(y), 0, most) if self.support.discrete else y

    def _height(self, row: np.ndarray, line: np.ndarray) -> np.ndarray:
        log = self._log_density(row, y := self._response(line))
        if self.support.discrete:
            return np.where(abs(self.support.from_line(line) - y) < 0.75, log, -np.inf)
        return np.fmax(log + self.support.log_slope(line), -np.inf)

    def _log_density(self, row: np.ndarray, y: np.ndarray) -> np.ndarray:
        arguments = np.array(np.broadcast_arrays(y, *self.parameters[:, row]))
        log = _evaluate(self.loglik, arguments.reshape(len(arguments), y.size)).reshape(y.shape)
        log += self.omitted(y)
        inside = self.support.admits(y) & (abs(y) < _LARGEST) & (log < np.inf)
        return np.where(inside, log, -np.inf)


def _sides(low: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each panel, how many cuts lie before it."""
    return (low >= cuts.T[..., None]).sum(axis=0)


def _runs(values: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (values[first : first + size] for first in range(0, len(values), size))


def _summation_rule(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole nodes and their weights, for sums over `0, ..., width - 1` that are exact for
    polynomials. The nodes are near Lobatto's, and the weights sum Gram's polynomials to 0."""
    order, n = np.arange(_NODES)[:, None], np.maximum(widths, _NODES)
    nodes = np.round(order + (n - _NODES) * (1 + _POINTS) / 2)
    x = (2 * nodes + 1) / n - 1
    gram = [np.ones_like(x), x]
    for k in range(1, _NODES - 1):
        gram.append(x * gram[k] - k**2 * (1 - (k / n) ** 2) / (4 * k**2 - 1) * gram[k - 1])
    weights = n * np.linalg.solve(np.transpose(gram, (2, 0, 1)), order[:, 0] == 0).T
    return np.minimum(nodes, widths - 1), np.where(widths > _NODES, weights, order < widths)


@program
def _on_chunk(loglik: Any, arguments: Array) -> Array:
    return loglik(*arguments)


def _evaluate(loglik: Any, arguments: np.ndarray) -> np.ndarray:
    """In chunks of one size, so that it is compiled once."""
    size, n = 4096, arguments.shape[1]
    padded = np.pad(arguments, ((0, 0), (0, -n % size)), "edge")
    chunks = [_on_chunk(loglik, padded[:, first : first + size]) for first in range(0, n, size)]
    return np.concatenate([[], *chunks])[:n]
