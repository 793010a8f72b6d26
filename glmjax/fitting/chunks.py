"""The batching engine: chunks of models, spread over the cores or the local devices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from glmjax.designs.dense import Dense
from glmjax.designs.traced import Columns
from glmjax.diagnosis.rank import find_span
from glmjax.fitting.batch import Chunk, Outcome, Plan, solve_chunk
from glmjax.numerics.compiling import program
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.sizes import power_of_two, round_up, sizes
from glmjax.numerics.threads import in_parallel, on_device, one_blas_thread, with_progress

# So many models, rows and terms take less time to fit than a program takes to load. Smaller chunks
# get that many rows, a float response and an offset, so they share one.
_FEW, _SHORT, _NARROW = 32, 256, 16
_solve_chunk = program(solve_chunk)


def split(members: np.ndarray, rows: int, width: int, total: int | None = None) -> list[np.ndarray]:
    """`members` in chunks of one size. The last is filled up by repeating its last member.

    The size follows `total`, if given, so that a part of a batch reuses the whole one's program.
    """
    rows = round_up(rows)
    total, tile = total or len(members), sizes().tile_models(rows, width)
    size = min(tile, max(power_of_two(total), 16))
    # Several tiles to a call spare the interpreter, if that leaves each worker several calls.
    while size * rows <= sizes().call_cells and total >= 16 * size * sizes().workers:
        size *= 2
    whole = np.pad(members, (0, -len(members) % size), mode="edge") if len(members) else members
    return list(whole.reshape(-1, size))


@one_blas_thread
def each(chunks: Sequence[np.ndarray], work: Callable[[np.ndarray], None]) -> None:
    """Do `work` on every chunk. Only the chunks in progress are ever in memory."""

    def take_turn(number: int) -> int:
        with on_device(number):
            work(chunks[number])
        return len(chunks[number])

    done = in_parallel(take_turn, range(len(chunks)))
    for _ in with_progress(done, sum(map(len, chunks)), " models", weigh=int):
        pass


def solve(chunk: Chunk, plan: Plan) -> Outcome:
    chunk = padded(chunk)
    rows, width = chunk.block.y.shape[-1], chunk.reach.shape[-1]
    block = rows if rows <= 2 * sizes().tile_rows else sizes().tile_rows
    block = block if chunk.stop is None else min(sizes().tile_rows, rows // 8)
    run = partial(_solve_chunk, tile=(sizes().tile_models(rows, width), block))
    if not (plan.with_misfit and plan.with_covariance and chunk.model.method == "ml"):
        return run(chunk, plan=plan)
    # A test follows a fit, so it reuses that solver, which takes seconds to compile.
    outcome = run(chunk, plan=plan._replace(with_misfit=False))
    known = run(chunk._replace(start=outcome.params), plan=Plan("known"))
    return outcome._replace(misfit=known.misfit)


def padded(chunk: Chunk) -> Chunk:
    """With rows of no weight up to a usual number, so that other data reuse the program."""
    block, n = chunk.block, chunk.block.y.shape[-1]
    by_model = block.y, block.weights, chunk.start, chunk.reach
    count = max(len(own) if np.ndim(own) > 1 else 1 for own in by_model)
    rows = round_up(n)
    if count <= _FEW and n <= _SHORT and chunk.reach.shape[-1] <= _NARROW:
        block, rows = block._replace(y=block.y.astype(float)), _SHORT
        block = block if block.offset is not None else block._replace(offset=np.zeros(n))
    elif rows == n:
        return chunk

    def pad(values: np.ndarray, fill: Any = None) -> np.ndarray:
        # In the same order in memory, since JAX transposes far faster than NumPy does.
        longer = np.empty_like(values, shape=(*values.shape[:-1], rows))
        longer[..., :n], longer[..., n:] = values, values[..., -1:] if fill is None else fill
        return longer

    weights = pad(np.ones(n) if block.weights is None else block.weights, fill=0)
    block = jax.tree.map(pad, block._replace(weights=None))
    return chunk._replace(block=block._replace(weights=weights))


def working_rows(chunk: Chunk, params: np.ndarray) -> list[np.ndarray]:
    """Each model's `Outcome.rows`, at its parameters."""
    outcome = solve(chunk._replace(start=params), Plan("known", with_rows=True))
    return [values[:, : chunk.block.y.shape[-1]] for values in outcome.rows]


class SharedDesign(NamedTuple):
    """A design that the models of a batch have in common, in well-conditioned coordinates."""

    design: Columns
    to_coef: np.ndarray | None  # from those coordinates; None if they are the design's own
    kept: np.ndarray
    free: np.ndarray
    reach: np.ndarray
    aliased: np.ndarray  # by term
    rows: np.ndarray  # 1 where a row counts, else 0
    inverse_gram: np.ndarray  # on the free columns

    @property
    def matrix(self) -> np.ndarray:
        return np.diag(1.0 * self.kept) if self.to_coef is None else self.to_coef

    def nearest(self, eta: np.ndarray | float) -> np.ndarray:
        """The free coefficients whose predictor is nearest to `eta`."""
        return self.inverse_gram @ (self.design.columns @ np.where(self.rows > 0, eta, 0))


@np.errstate(all="ignore")
def share(X: np.ndarray, dropped: np.ndarray, rows: np.ndarray | None = None) -> SharedDesign:
    """`X` on `rows`, with the `dropped` columns' coefficients held at zero.

    Those columns go last. The change of basis is triangular, so the last coordinates are theirs.
    """
    order, p = np.argsort(dropped, kind="stable"), len(dropped)
    weights = np.ones(len(X)) if rows is None else rows.astype(float)
    if not p:  # thresholds stand for its intercept
        none, empty = np.zeros(0, bool), np.zeros((0, 0))
        return SharedDesign(Columns(X.T), None, none, none, np.zeros(0), none, weights, empty)
    design = Dense(X[:, order] if dropped.any() else X)
    span = find_span(design, weights, np.ones(p, bool))
    design, free = design.rebased(span.basis), span.kept & ~dropped[order]
    back = np.argsort(order)
    to_coef = span.basis.matrix[back]
    return SharedDesign(
        Columns(np.ascontiguousarray(design.take(slice(None)).T)),
        None if np.array_equal(to_coef, np.diag(span.kept)) else to_coef,
        *(
            span.kept,
            free,
            span.reach,
            ~span.kept[back],
            weights,
            masked_inverse(design.gram(weights), free),
        ),
    )
