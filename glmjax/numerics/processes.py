"""Several processes that work on one fit, joined by `jax.distributed`."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from glmjax.numerics.sizes import power_of_two

T = TypeVar("T")


def alone(work: Callable[[], T]) -> list[T]:
    return [work()]


def together(work: Callable[[], T]) -> list[T]:
    """Every process's result of `work`, in order. If it raises in one, it raises in all.

    The processes are one program, and trust each other's messages as they trust their own code.
    """
    from jax.experimental.multihost_utils import process_allgather

    try:
        outcome: tuple[Any, Any] = work(), None
    except Exception as error:
        error.add_note(f"This was in process {jax.process_index()}, whose rows count from 0.")
        outcome = None, error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    longest = power_of_two(int(process_allgather(np.array([len(message)])).max()))
    messages = process_allgather(np.pad(message, (0, longest - len(message))))
    results, errors = zip(
        *map(pickle.loads, messages.reshape(jax.process_count(), -1)), strict=True
    )
    for failure in filter(None, (outcome[1], *errors)):
        raise failure
    return list(results)
