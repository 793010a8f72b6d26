"""`s`, `te` and `ti`: transforms whose columns each have a roughness under each penalty.

A smooth's first column is constant, unless it is a `ti`, and the others sum to zero over the
fitted rows. So an intercept makes the first redundant, as it does a factor's first level.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from formulaic.materializers.types import FactorValues
from formulaic.transforms import stateful_transform

from glmjax.data.formula import bases
from glmjax.data.formula.bases import Basis
from glmjax.data.formula.learning import Fitted, OutOfRange, Sample, State, Unsuited
from glmjax.data.memory import allocate
from glmjax.numerics.threads import in_parallel, one_blas_thread

_LEAST = {"tp": 3, "cr": 3, "cc": 4, "ps": 4}
_CELLS = 2**18  # evaluated at a time


@stateful_transform
def s(
    *xs: Any, k: Any = None, bs: Any = "tp", knots: Any = None, _state: State, _context: Fitted
) -> Any:
    """A smooth of one variable, or a thin plate in several that share their units."""

    def margins(sample: Sample) -> list[Basis]:
        if len(xs) > 1 and bs in _LEAST.keys() - {"tp"}:
            raise Unsuited(f'has several variables, and bs="{bs}" is for one. Use `te`.')
        usual = bases.free_functions(len(xs)) + (8, 27, 100)[min(len(xs), 3) - 1]
        given = _by_variable(knots, len(xs))
        return [_basis(sample.x, bs, k, usual, given).diagonalised(True)]

    return _smooth(xs, margins, True, _state, _context)


def _tensor(whole: bool) -> Callable[..., Any]:
    @stateful_transform
    def product(
        *xs: Any, k: Any = None, bs: Any = "cr", knots: Any = None, _state: State, _context: Fitted
    ) -> Any:
        """A tensor product, with a penalty for each variable. `ti` leaves out the main effects."""

        def margins(sample: Sample) -> Iterator[Basis]:
            settings = _each("bs", bs, len(xs)), _each("k", k, len(xs))
            for j, (kind, size, given) in enumerate(
                zip(*settings, _by_variable(knots, len(xs)), strict=True)
            ):
                own = sample._replace(x=sample.x[:, [j]])
                basis = _basis(own.x, kind, size, 5, [given])
                if not whole:
                    basis = basis.mixed(np.linalg.qr(_means([basis], own)[:, None], "complete").Q)
                    basis = basis.mixed(np.eye(basis.root.shape[1])[:, 1:])
                if kind in ("tp", "ps"):  # whose coefficients are not yet values of the function
                    even = np.linspace(own.x.min(), own.x.max(), basis.root.shape[1])
                    basis = basis.mixed(np.linalg.inv(basis(even[:, None])))
                yield basis.diagonalised(whole)

        return _smooth(xs, margins, whole, _state, _context)

    return product


SMOOTHS = {"s": s, "te": _tensor(True), "ti": _tensor(False)}


@one_blas_thread
def _smooth(
    xs: Sequence[Any], learn: Callable[[Sample], Any], whole: bool, state: State, fitted: Fitted
) -> Any:
    x = _numbers(xs)
    if not state:
        margins = list(learn(sample := fitted(x, Sample.whole)))
        centres = _means(margins, sample) * whole
        centres[0] *= 0
        roughness = np.meshgrid(*(own.root**2 for own in margins), indexing="ij")
        state.update(
            margins=[own._asdict() for own in margins],
            centres=centres,
            roughness=np.reshape(roughness, (len(margins), -1)),
            range=np.array([[own.min(), own.max()] for own in sample.x.T]),
        )
    columns = dict(enumerate(columns_at(state, x).T))
    return FactorValues(columns, spans_intercept=whole, drop_field=0)


@one_blas_thread
def columns_at(state: State, x: np.ndarray) -> np.ndarray:
    margins, centres = [Basis(**own) for own in state["margins"]], state["centres"]
    X = allocate(len(x), len(centres), "Lower the smooth's `k`.")

    def fill(rows: slice) -> None:
        np.subtract(_product(margins, x[rows]).T, centres[:, None], out=X[rows].T)

    list(in_parallel(fill, _runs(margins, len(x))))
    return X


def slopes_at(state: State, x: np.ndarray, along: int) -> np.ndarray:
    """The derivatives of `columns_at` in one variable. Differences give about ten digits."""
    step = 1e-6 * np.ptp(state["range"][along]) * np.eye(x.shape[1])[along]
    ahead, behind = x + step, x - step
    return (columns_at(state, ahead) - columns_at(state, behind)) / (ahead - behind)[:, [along]]


def _numbers(xs: Sequence[Any]) -> np.ndarray:
    if any(getattr(getattr(x, "dtype", None), "kind", "O") not in "biuf" for x in xs):
        raise Unsuited(
            "needs numbers, and was given something else. Convert dates or text to numbers. For a "
            'factor, write `s(x, by=g)` or `s(g, bs="re")`. Settings need their names, as in `k=5`.'
        )
    x = np.array(xs, np.float64).T
    if not np.isfinite(x).all():
        row, column = np.argwhere(~np.isfinite(x))[0]
        raise OutOfRange(int(row), x[row, column], "which a smooth cannot take. Leave it out.")
    return x


def _product(margins: Sequence[Basis], x: np.ndarray) -> np.ndarray:
    """Row by row, the Kronecker product of the margins."""
    parts = (own(part) for own, part in zip(margins, np.hsplit(x, len(margins)), strict=True))
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(x), -1), parts)


def _runs(margins: Sequence[Basis], n: int) -> list[slice]:
    first = margins[0]
    width = np.prod([own.mixing.shape[1] for own in margins])
    size = max(_CELLS // int(len(first.mixing) if first.knots.ndim == 2 else width), 1)
    return [slice(start, start + size) for start in range(0, n, size)]


def _means(margins: Sequence[Basis], sample: Sample) -> np.ndarray:
    def total(rows: slice) -> np.ndarray:
        x, counts = sample.take(rows)
        counts = np.ones(len(x)) if counts is None else counts
        if len(margins) > 1:
            return counts @ _product(margins, x)
        return counts @ margins[0].features(x) @ margins[0].mixing

    return np.sum([*in_parallel(total, _runs(margins, len(sample.x)))], axis=0) / sample.size


def _each(name: str, value: Any, count: int) -> Sequence[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise Unsuited(f"needs one `{name}`, or a list with one for each of its {count} variables.")
    return values


def _by_variable(knots: Any, count: int) -> Sequence[Any]:
    return [knots] if count == 1 else _each("knots", knots, count)


def _basis(x: np.ndarray, kind: Any, k: Any, usual: int, knots: Sequence[Any]) -> Basis:
    """Of the columns of `x`, with the `knots` that were given for each, if any were."""
    if not (isinstance(kind, str) and kind in _LEAST):
        raise Unsuited(f'has bs={kind!r}. Give "tp", "cr", "cc" or "ps", or for `s` also "re".')
    given = _given_knots(knots)
    placed = given is not None and len(given) > 2
    if k is None:
        k = len(given) if given is not None and placed and kind in ("cr", "cc") else usual
    least = max(_LEAST[kind], bases.free_functions(x.shape[1]) + 1)
    if not isinstance(k, int | np.integer) or not least <= k <= 2000:
        raise Unsuited(f"needs a whole number from {least} to 2,000 for `k`.")
    distinct = np.unique(x, axis=0) if x.shape[1] > 1 else np.unique(x)[:, None]
    if len(distinct) < (least if placed or kind == "ps" else k):
        fewer = f"Set k={len(distinct)} or less, or use" if len(distinct) >= least else "Use"
        raise Unsuited(
            f"has k={k}, and a variable with only {len(distinct)} distinct values in the rows "
            f"used. {fewer} it as a plain term or a factor."
        )
    if given is not None and placed and (kind == "ps" or len(given) < k):
        raise Unsuited(f"has k={k} and {len(given)} knots. {_KNOTS[kind]}")
    if given is not None and not placed:
        if distinct[0, 0] < given[0, 0] or distinct[-1, 0] > given[-1, 0] or x.shape[1] > 1:
            raise Unsuited(
                f"has values from {distinct[0, 0]:g} to {distinct[-1, 0]:g}. Two knots are the "
                "ends of one variable's range, and must enclose its values."
            )
        distinct = np.union1d(distinct, given)[:, None]
    points: Any = given if placed else distinct
    if kind == "tp":
        return bases.thin_plate(points, int(k))
    if kind == "ps":
        return bases.p_spline(points[0, 0], points[-1, 0], int(k))
    if placed and len(points) != k:
        raise Unsuited(f"has k={k} and {len(points)} knots. {_KNOTS[kind]}")
    ranks = np.linspace(0, len(points) - 1, k)
    return bases.cubic(np.interp(ranks, np.arange(len(points)), points[:, 0]), kind == "cc")


_KNOTS = dict.fromkeys(["cr", "cc"], "Give k of them, or the two ends.")
_KNOTS |= {"tp": "Give at least k of them.", "ps": "A P-spline takes only the two ends."}


def _given_knots(knots: Sequence[Any]) -> np.ndarray | None:
    """Sorted, with a column for each variable."""
    if all(own is None for own in knots):
        return None
    try:
        given = np.array(knots, np.float64).T
    except (TypeError, ValueError):
        given = np.empty(0)
    distinct = np.unique(given, axis=0)
    if given.ndim != 2 or not np.isfinite(given).all() or len(distinct) < max(len(given), 2):
        raise Unsuited("needs knots that are distinct numbers: two or more, for each variable.")
    return distinct
