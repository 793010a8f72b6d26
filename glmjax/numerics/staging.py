"""Buffers of fixed shapes, through which rows of any number reach one compiled program."""

import math
import threading
from typing import Any

import numpy as np

_local = threading.local()


def staging(name: str, *shape: int) -> np.ndarray:
    """This thread's reusable buffer, aligned so that a CPU device reads it without a copy.

    It holds whatever its last use left there.
    """
    size, buffers = math.prod(shape), vars(_local)
    if name not in buffers or len(buffers[name]) < size:
        raw = np.zeros(size + 8)
        buffers[name] = raw[-raw.ctypes.data % 64 // 8 :][:size]
    return buffers[name][:size].reshape(shape)


def stage(name: str, columns: Any, width: int, capacity: int, block: int) -> np.ndarray:
    """`columns` in a buffer of shape `(width, capacity)`, padded with zeros to a whole block."""
    buffer = staging(name, width, capacity)
    (p, n) = (len(columns), len(columns[0]) if len(columns) else 0)
    used = -(-n // block) * block
    if isinstance(columns, np.ndarray):
        buffer[:p, :n] = columns[:, :n]
    else:
        for row, values in zip(buffer, columns, strict=False):
            row[:n] = values
    buffer[:p, n:used] = buffer[p:, :used] = 0
    return buffer
