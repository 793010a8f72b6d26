"""The CR2 covariance, and the degrees of freedom of the combinations that it is asked about.

Under the working model the corrected scores of clusters g and h have covariance `P[g, h]`, which is
`Y'Y` if they are the same cluster, less `T[g]' T[h]`, where `T = Z'Y`. The mean and variance of the
estimated covariance follow from those, and are matched to a chi-square's or a Wishart's.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from glmjax.host.runtime import in_parallel, one_blas_thread
from glmjax.host.stream import add
from glmjax.inference import clusters
from glmjax.inference.clusters import Rows, Stack

_CELLS = 2**24  # the most that is held at once
_NARROW = 45  # coordinates, up to which an array with four such axes is affordable


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Combinations are rows, in whitened coordinates: those in which the information is `I`."""

    root: np.ndarray  # of the information, with a column for each parameter in use
    count: int  # of clusters
    kind: str = "HC2"
    passes: Callable[[], Iterable[Rows]] = tuple  # every cluster once, each whole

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
        def work(rows: Rows, positions: np.ndarray) -> Any:
            return f(*clusters.correct(rows, positions, self.whitener, self.kind))

        with one_blas_thread:
            for rows in self.passes():
                stacks = list(clusters.members(rows.codes, len(self.whitener)))
                yield from in_parallel(partial(work, rows), stacks)

    @cached_property
    def stacks(self) -> list[Stack] | None:
        """None if they are too large to keep. Then each use makes them again."""
        kept, cells = [], 0
        for stack in self._corrected(lambda _, stack: stack):
            kept.append(stack)
            if (cells := cells + stack.Z.size + np.size(stack.frame)) > _CELLS:
                return None
        return kept

    def _map(self, f: Callable[[Stack], Any]) -> Iterator[Any]:
        if self.has_moments or self.stacks is None:
            return self._corrected(lambda _, stack: f(stack))
        return map(f, self.stacks)

    def meat_and_df(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The variance of the total score and, if one pass can give them too, these rows' df."""
        if self.width > _NARROW:
            scores = np.concatenate(list(self._corrected(lambda scores, _: scores))) @ self.root.T
            return scores.T @ scores, None
        sums = partial(_sums, _scaled(combinations))
        parts = self._corrected(lambda scores, stack: (scores.T @ scores, sums(stack)))
        meat, totals = reduce(add, parts)
        return self.root @ meat @ self.root.T, _df(*totals)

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
        size = self.width * (self.width if by_moments else max(self.width, self.count))
        step = max(_CELLS // size, 1 if not self.has_moments else 100)
        runs = np.split(_scaled(combinations), range(step, len(combinations), step))
        return np.concatenate([(self._by_moments if by_moments else self._direct)(r) for r in runs])

    @np.errstate(all="ignore")
    def _by_moments(self, combinations: np.ndarray) -> np.ndarray:
        mean, fourth = self.moments
        pairs = (combinations[:, None] * combinations[..., None]).reshape(-1, mean.size)
        return (pairs @ mean.ravel()) ** 2 / np.einsum("ij,ij->i", pairs @ fourth, pairs)

    def _direct(self, combinations: np.ndarray) -> np.ndarray:
        if self.has_moments:
            return _df(*reduce(add, self._map(partial(_sums, combinations))))
        own, pulls = self._gather(combinations, _variances)
        t = np.ascontiguousarray(pulls.transpose(1, 0, 2))
        products = t @ t.mT if t.shape[1] < t.shape[2] else t.mT @ t
        return _df(*_diagonal_sums(own, pulls), products)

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
        own, t = self._gather(constraints, lambda loads: loads.mT @ loads)
        shared = t @ t.mT
        unit = np.linalg.inv(np.linalg.cholesky((own - shared).sum(axis=0)))
        own, shared, t = unit @ own @ unit.T, unit @ shared @ unit.T, unit @ t
        total = _spread(own - shared) - _spread(shared)
        for row in t.transpose(1, 0, 2):
            products = np.tensordot(row, t, (0, 0))
            total += np.einsum("isj,isj", products, products + products.T)
        return q * (q + 1) / total

    def _gather(self, combinations: np.ndarray, f: Callable[..., np.ndarray]) -> list[np.ndarray]:
        """By cluster: `f` of the combinations' loadings, and their `T`, in few coordinates."""
        span = np.eye(self.width) if self.has_moments else self._span

        def of_stack(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
            loads = _loads(combinations, stack)
            return f(loads), loads.mT @ (
                stack.Z @ (span if stack.frame is None else stack.frame @ span)
            )

        return [np.concatenate(parts) for parts in zip(*self._map(of_stack), strict=True)]

    @cached_property
    def _span(self) -> np.ndarray:
        """Of every cluster's `T`. It leaves out the clusters' own fixed effects."""

        def of_stack(stack: Stack) -> np.ndarray:
            T = (stack.Y.mT @ stack.Z).reshape(-1, stack.Z.shape[2])
            return stack.unframed(np.linalg.qr(T, mode="r"))

        total, waiting = np.zeros((self.width,) * 2), []
        for rows in self._map(of_stack):
            waiting.append(rows)
            if len(waiting) == 64:
                total, waiting = total + (rows := np.vstack(waiting)).T @ rows, []
        rows = np.vstack([total[:0], *waiting])
        sizes, axes = np.linalg.eigh(total + rows.T @ rows)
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


def _sums(combinations: np.ndarray, stack: Stack) -> tuple[np.ndarray, ...]:
    """What `_df` takes, from some of the clusters."""
    loads = _loads(combinations, stack)
    t = loads.mT @ stack.Z
    return *_diagonal_sums(_variances(loads), t), t.transpose(1, 2, 0) @ t.transpose(1, 0, 2)


def _diagonal_sums(own: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shared = np.einsum("gki,gki->gk", t, t)
    return (own - shared).sum(axis=0), (own * (own - 2 * shared)).sum(axis=0)


@np.errstate(all="ignore")
def _df(mean: np.ndarray, squares: np.ndarray, products: np.ndarray) -> np.ndarray:
    return mean**2 / (squares + np.einsum("kij,kij->k", products, products))


def _spread(P: np.ndarray) -> float:
    """The total variance of the entries of products of scores that have these covariances."""
    return float(np.einsum("gst,gts", P, P) + (np.einsum("gss->g", P) ** 2).sum())
