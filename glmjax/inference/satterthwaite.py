"""The CR2 covariance, and the degrees of freedom of the combinations that it is asked about.

Under the working model the corrected scores of clusters g and h have covariance `P[g, h]`, which is
`Y'Y` if they are the same cluster, less `T[g]' T[h]`, where `T = Z'Y`. The mean and variance of the
estimated covariance follow from those, and are matched to a chi-square's or a Wishart's.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import starmap
from typing import Any

import numpy as np

from glmjax.inference import clusters
from glmjax.inference.clusters import Stack, WholeClusters
from glmjax.numerics.threads import in_parallel, one_blas_thread
from glmjax.rows.streamed import add

_CELLS = 2**24  # the most that is held at once
_NARROW = 45  # coordinates, up to which an array with four such axes is affordable


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Combinations are rows, in whitened coordinates: those in which the information is `I`."""

    root: np.ndarray  # of the information, with a column for each parameter in use
    count: int  # of clusters
    kind: str = "HC2"
    passes: Callable[[], Iterable[WholeClusters]] = tuple  # every cluster once, each whole

    @property
    def width(self) -> int:
        return self.root.shape[1]

    @cached_property
    def whitener(self) -> np.ndarray:
        whitener, used = np.zeros_like(self.root), self.root.any(axis=1)
        whitener[used] = np.linalg.inv(self.root[used]).T
        return whitener

    @property
    def has_moments(self) -> bool:
        """Whether `moments` is the smaller summary of the clusters."""
        return self.width <= _NARROW and self.width**2 < 4 * self.count

    def _corrected(self, f: Callable[[np.ndarray, Stack], Any]) -> Iterator[Any]:
        def work(rows: WholeClusters, positions: np.ndarray) -> Any:
            return f(*clusters.correct(rows, positions, self.whitener, self.kind))

        with one_blas_thread:
            for rows in self.passes():
                stacks = list(clusters.members(rows.codes, len(self.whitener)))
                yield from in_parallel(partial(work, rows), stacks)

    @cached_property
    def _wide(self) -> tuple[np.ndarray, list[Stack] | None]:
        """The corrected scores, and the stacks unless they are too large to keep."""
        scores, kept, cells = [], [], 0
        for own, stack in self._corrected(lambda *both: both):
            scores.append(own)
            if (cells := cells + 2 * stack.Z.size + np.size(stack.frame)) <= 4 * _CELLS:
                kept.append(stack)
        return np.concatenate(scores), kept if len(kept) == len(scores) else None

    @cached_property
    def stacks(self) -> list[Stack] | None:
        """If None, each use makes them again."""
        return None if self.has_moments else self._wide[1]

    def _map(self, f: Callable[[Stack], Any]) -> Iterator[Any]:
        if self.stacks is None:
            return self._corrected(lambda _, stack: f(stack))
        return map(f, self.stacks)

    def meat_and_df(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The variance of the total score and, if one pass can give them too, these rows' df."""
        if not self.has_moments:
            scores = self._wide[0] @ self.root.T
            return scores.T @ scores, None
        combinations = _scaled(combinations)

        def of_stack(scores: np.ndarray, stack: Stack) -> tuple[np.ndarray, ...]:
            loads = _loads(combinations, stack)
            return scores.T @ scores, *self._sums(_variances(loads), loads.mT @ stack.Z)

        meat, *sums = reduce(add, self._corrected(of_stack))
        return self.root @ meat @ self.root.T, _df(*sums)

    @property
    def summary(self) -> dict[str, np.ndarray]:
        """Sums from which `df` and `joint_df` need no rows. Empty if they would be too large."""
        if self.has_moments:
            return dict(zip(("mean", "fourth"), self.moments, strict=True))
        if 16 * self.count * self.width**2 > _CELLS:
            return {}
        return {"grams": np.concatenate(list(self._map(lambda stack: stack.gram)))}

    def df(self, combinations: np.ndarray) -> np.ndarray:
        """Satterthwaite's, for each row."""
        by_moments = self.has_moments and ("moments" in vars(self) or len(combinations) > 100)
        step = max(_CELLS // (self.width * min(self.width, self.count)), 1)
        runs = np.split(_scaled(combinations), range(step, len(combinations), step))
        return np.concatenate([(self._by_moments if by_moments else self._direct)(r) for r in runs])

    @np.errstate(all="ignore")
    def _by_moments(self, combinations: np.ndarray) -> np.ndarray:
        mean, fourth = self.moments
        pairs = (combinations[:, None] * combinations[..., None]).reshape(-1, mean.size)
        return (pairs @ mean.ravel()) ** 2 / np.einsum("ij,ij->i", pairs @ fourth, pairs)

    def _direct(self, combinations: np.ndarray) -> np.ndarray:
        parts = _in_runs(self._gather(combinations, _variances), self.width)
        return _df(*reduce(add, starmap(self._sums, parts)))

    def _sums(self, own: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, ...]:
        """What `_df` takes, from some clusters' `Y'Y` and `T` for each combination."""
        shared, t = np.einsum("gki,gki->gk", t, t), t.swapaxes(0, 1)
        products = t @ t.mT if self.count < t.shape[2] else t.mT @ t  # which have one norm
        return (own - shared).sum(axis=0), (own * (own - 2 * shared)).sum(axis=0), products

    def joint_df(self, constraints: np.ndarray) -> float:
        """Of the Wishart distribution, for Pustejovsky and Tipton's Hotelling test (HTZ)."""
        q = len(constraints)
        constraints = np.linalg.qr(constraints.T).Q.T
        if "moments" in vars(self):
            mean, fourth = self.moments
            metric = constraints.T @ np.linalg.solve(
                constraints @ mean @ constraints.T, constraints
            )
            crossed = np.einsum("abcd,ad,bc", fourth.reshape(metric.shape * 2), metric, metric)
            return q * (q + 1) / float(metric.ravel() @ fourth @ metric.ravel() + crossed)
        ((own, t),) = _in_runs(self._gather(constraints, lambda loads: loads.mT @ loads), np.inf)
        shared = t @ t.mT
        unit = np.linalg.inv(np.linalg.cholesky((own - shared).sum(axis=0)))
        own, shared, t = unit @ own @ unit.T, unit @ shared @ unit.T, unit @ t
        total = _spread(own - shared) - _spread(shared)
        for row in t.transpose(1, 0, 2):
            products = np.tensordot(row, t, (0, 0))
            total += np.einsum("isj,isj", products, products + products.T)
        return q * (q + 1) / total

    def _gather(self, combinations: np.ndarray, f: Callable[..., np.ndarray]) -> Iterator[Any]:
        """By cluster: `f` of the combinations' loadings, and their `T`, in few coordinates."""
        span = self._span

        def of_stack(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
            loads = _loads(combinations, stack)
            if span is None:
                return f(loads), stack.unframed(loads.mT @ stack.Z)
            own = span if stack.frame is None else stack.frame @ span
            return f(loads), loads.mT @ (stack.Z @ own)

        return self._map(of_stack)

    @cached_property
    def _span(self) -> np.ndarray | None:
        """Of every cluster's `T`, if most coordinates may be the clusters' own fixed effects."""
        if not (self.width > _NARROW and self.count <= self.width < 2 * self.count):
            return None

        def of_stack(stack: Stack) -> tuple[np.ndarray]:
            T = (stack.Y.mT @ stack.Z).reshape(-1, stack.Z.shape[2])
            return (stack.unframed(np.linalg.qr(T, mode="r")),)

        runs = _in_runs(self._map(of_stack), self.width)
        sizes, axes = np.linalg.eigh(sum(rows.T @ rows for (rows,) in runs))
        return axes[:, sizes >= 1e-13 * sizes[-1]]

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums of `P[g, g]`, and of the products of the entries of every `P[g, h]`."""
        p = self.width

        def of_stack(stack: Stack) -> tuple[np.ndarray, ...]:
            T = stack.Y.mT @ stack.Z
            shared = T @ T.mT
            own = stack.Y.mT @ stack.Y - shared
            own, shared, T = (part.reshape(-1, p * p) for part in (own, shared, T))
            return own.sum(axis=0), own.T @ own - shared.T @ shared, T.T @ T

        def swapped(matrix: np.ndarray) -> np.ndarray:
            return matrix.reshape(p, p, p, p).swapaxes(1, 2).reshape(p * p, p * p)

        mean, fourth, products = reduce(add, self._map(of_stack))
        return mean.reshape(p, p), fourth + swapped(swapped(products) @ swapped(products).T)


def _scaled(combinations: np.ndarray) -> np.ndarray:
    sizes = abs(combinations).max(axis=1, keepdims=True, initial=0)
    return combinations / np.where(sizes > 0, sizes, 1)


def _loads(combinations: np.ndarray, stack: Stack) -> np.ndarray:
    """Clusters by rows by combinations."""
    columns = combinations.T if stack.frame is None else stack.frame @ combinations.T
    return (stack.Y.reshape(-1, len(columns)) @ columns).reshape(*stack.Y.shape[:2], -1)


def _variances(loads: np.ndarray) -> np.ndarray:
    return np.einsum("gik,gik->gk", loads, loads)


def _in_runs(parts: Iterable[tuple[np.ndarray, ...]], least: float) -> Iterator[list[np.ndarray]]:
    """The parts' arrays joined until they are `least` long, which makes their products quick."""
    waiting, length = [], 0
    for part in parts:
        waiting.append(part)
        if (length := length + len(part[0])) >= least:
            yield [*map(np.concatenate, zip(*waiting, strict=True))]
            waiting, length = [], 0
    if waiting:
        yield [*map(np.concatenate, zip(*waiting, strict=True))]


@np.errstate(all="ignore")
def _df(mean: np.ndarray, squares: np.ndarray, products: np.ndarray) -> np.ndarray:
    return mean**2 / (squares + np.einsum("kij,kij->k", products, products))


def _spread(P: np.ndarray) -> float:
    """The total variance of the entries of products of scores that have these covariances."""
    return float(np.einsum("gst,gts", P, P) + (np.einsum("gss->g", P) ** 2).sum())
