"""Work on every core, and a progress bar while it lasts."""

import os
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, nullcontext
from functools import cache, cached_property
from operator import length_hint
from typing import Any, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from glmjax.numerics.sizes import sizes

T = TypeVar("T")
_PATIENCE = 2.0


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(sizes().workers, thread_name_prefix="glmjax")


def in_parallel(f: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`map(f, items)` on every core. Results come in order, so sums do not depend on timing.

    Only a few items are queued at a time, so memory stays flat and an interrupt acts at once.
    """
    if length_hint(items, 2) < 2 or threading.current_thread().name.startswith("glmjax"):
        yield from map(f, items)
        return
    pool, quiet, queue = _pool(os.getpid()), np.errstate(all="ignore")(f), deque[Future[T]]()
    ahead = 3 * sizes().workers if length_hint(items) else 2  # those of a stream are large
    try:
        for item in items:
            queue.append(pool.submit(quiet, item))
            if len(queue) > ahead:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        for future in queue:
            future.cancel()


def on_device(turn: int) -> AbstractContextManager[Any]:
    """Sends calls to the local devices in turn."""
    devices = jax.local_devices()
    return jax.default_device(devices[turn % len(devices)]) if len(devices) > 1 else nullcontext()


def in_background(f: Callable[..., Any], *arguments: Any) -> None:
    _pool(os.getpid()).submit(f, *arguments)


class _OneBlasThread(ContextDecorator):
    """While the pool uses every core, BLAS's own threads would only spin and get in its way."""

    _lock, _users = threading.Lock(), 0

    @cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit = self._blas.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def with_progress(
    items: Iterable[T], total: int, unit: str, weigh: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """`items`, with a progress bar on a terminal or in a notebook once two seconds have passed."""
    items, began, done = iter(items), time.monotonic(), 0
    for item in items:
        yield item
        done += weigh(item)
        if time.monotonic() - began > _PATIENCE and done < total:
            break
    else:
        return
    with warnings.catch_warnings(action="ignore"):  # about notebook widgets that are not installed
        from tqdm.auto import tqdm
    hide = False if "ipykernel" in sys.modules else None  # None: unless it is a terminal
    with tqdm(total=total, initial=done, unit=unit, leave=False, disable=hide) as bar:
        for item in items:
            yield item
            bar.update(weigh(item))
