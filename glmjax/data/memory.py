"""The guard against a design that is too large to build."""

import ctypes
import functools
import os
import sys
from pathlib import Path

import numpy as np

from glmjax.errors import InputError

MAX_COLUMNS = 10_000
_MEMORY_SHARE = 0.8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def machine_memory() -> int:
    """Bytes of physical memory, or the container's limit if that is less."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 if known else sys.maxsize
    limits = [Path(path).read_text() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit.strip().isdigit())])


def check_width(columns: int, cause: str) -> None:
    """Refuse too many columns. `cause` says where they come from and what to do."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The design would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. {cause}"
        )


def allocate(rows: int, columns: int, cause: str, terms: int = 0) -> np.ndarray:
    """An unfilled column-major design, unless too large, or too much wider than its `terms`."""
    if columns > 2 * terms:
        check_width(columns, cause)
    size, limit = 8 * rows * columns, _MEMORY_SHARE * machine_memory()
    need = f"A design of {rows:,} rows and {columns:,} columns needs {size / 1e9:,.1f} GB of memory"
    if size > limit:
        raise InputError(f"{need}, and this machine's limit is {limit / 1e9:,.1f} GB. {cause}")
    try:
        return np.empty((rows, columns), order="F")
    except MemoryError:
        raise InputError(f"{need}, which is more than this process can have. {cause}") from None
