"""How much work to do at a time, by platform. Every tuned size lives here."""

import math
import os
from functools import cache
from typing import NamedTuple

import jax


class Sizes(NamedTuple):
    block_cells: int  # of the design, swept at a time: on a CPU, what stays in the cache
    min_block_rows: int
    slab_cells: int  # of the design, sent to the device in one call
    slab_parts: int  # the most that a slab is cut into, to keep every worker busy
    padded_cells: int  # the largest design that is fitted by one call of a shared program
    tile_cells: int  # rows times models, swept at a time in a batch
    tile_rows: int
    chunk_cells: int  # the most rows times models in one call of a batch
    call_cells: int  # and how many make a call worth its overhead
    resident_cells: int  # the largest design that is kept on the device
    workers: int  # threads that feed the device
    compiler_options: dict[str, int]
    precision: (
        str | None
    )  # of products. A CPU's are exact anyway, and twice as slow if asked to be.

    def block_rows(self, width: int) -> int:
        fitting = power_of_two(self.block_cells // max(width, 1) + 1) // 2
        return max(fitting, self.min_block_rows, power_of_two(width))

    def slab_rows(self, width: int) -> int:
        return max(power_of_two(self.slab_cells // max(width, 1)), self.block_rows(width))

    def sample_rows(self, rows: int, parameters: int, least: int = 0) -> int:
        """How many rows give a start that is worth their own fit, or 0 if the rows are too few."""
        count = max(rows // 32, 80 * parameters, 4000, least)
        return count * (rows >= 5 * count)

    def even_share(self, rows: int, slab: int, block: int) -> int:
        """How many rows to put in each slab, in whole blocks, so that the workers end together."""
        slabs = max(math.ceil(rows / slab / self.workers), 1) * self.workers
        return max(math.ceil(rows / slabs / block) * block, slab // self.slab_parts, block)

    def tile_models(self, rows: int, width: int) -> int:
        """How many models to sweep together. Each has a tile of rows and a few square matrices."""
        fitting = self.tile_cells // (min(rows, self.tile_rows) + width**2)
        return max(power_of_two(min(fitting, self.chunk_cells // rows) + 1) // 2, 1)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def round_up(least: int) -> int:
    """One of four sizes between a power of two and the next, so that programs are shared."""
    step = max(power_of_two(least) // 8, 8)
    return -(-max(least, 1) // step) * step


@cache
def sizes() -> Sizes:
    if jax.default_backend() != "cpu":  # large blocks and few transfers
        return Sizes(
            block_cells=2**25,
            min_block_rows=4096,
            slab_cells=2**25,
            slab_parts=1,
            padded_cells=2**18,
            tile_cells=2**25,
            tile_rows=2**16,
            chunk_cells=2**26,
            call_cells=0,
            resident_cells=(jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
            // 32,
            workers=2 * jax.local_device_count(),
            compiler_options={},
            precision="highest",
        )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Sizes(
        block_cells=24_000,
        min_block_rows=256,
        slab_cells=2**19,
        slab_parts=4,
        padded_cells=2**21,
        tile_cells=20_000,
        tile_rows=128,
        chunk_cells=2**22,
        call_cells=2**18,
        resident_cells=0,
        workers=cores or 1,
        compiler_options={"xla_cpu_prefer_vector_width": 512},
        precision=None,
    )
