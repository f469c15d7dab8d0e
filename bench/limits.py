"""The machine's limits, and the least time that they leave for a row."""

import ctypes
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch

from . import native
from .rows import Work
from .timing import wait_for_quiet

STREAMED_BYTES = 256 << 20
# A row that touches no more than this is held to a copy of its own size, which stays in the caches.
CACHED_BYTES = 16 << 20
PAGE = 4096
TRIALS = 15


class Floor(NamedTuple):
    seconds: float
    limit: str


def _library() -> ctypes.CDLL:
    return native.load("limits.c", "-march=native", "-ffp-contract=fast", "-fopenmp")


def _address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def _best_time(call: Callable[[], object]) -> float:
    wait_for_quiet()
    times = []
    for _ in range(TRIALS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def copy_rate() -> float:
    """Bytes read and written in a second."""
    to, source = torch.ones(2, STREAMED_BYTES // 4)
    arguments = _address(to), _address(source), ctypes.c_int64(STREAMED_BYTES)
    return 2 * STREAMED_BYTES / _best_time(lambda: _library().copy_streaming(*arguments))


@cache
def read_rate() -> float:
    source = torch.ones(STREAMED_BYTES // 4)
    read = partial(_library().read_all, _address(source), ctypes.c_int64(STREAMED_BYTES))
    return STREAMED_BYTES / min(_best_time(partial(read, ctypes.c_int64(streams))) for streams in (1, 2, 4))


@cache
def cached_copy_rate(footprint: int) -> float:
    size = max(PAGE, footprint // 2 // PAGE * PAGE)
    repeats = (64 << 20) // size
    to, source = torch.ones(2, size // 4)
    arguments = _address(to), _address(source), ctypes.c_int64(size), ctypes.c_int64(repeats)
    return 2 * size * repeats / _best_time(lambda: _library().copy_cached(*arguments))


@cache
def multiply_add_rate() -> float:
    function = _library().multiply_add
    function.restype = ctypes.c_int64
    run = partial(function, ctypes.c_int64(3_000_000), ctypes.c_float(0.5), ctypes.c_float(1))
    return float(run()) / _best_time(run)


def _memory_floor(work: Work) -> Floor:
    moved = work.bytes_read + work.bytes_written
    if moved <= CACHED_BYTES:
        return Floor(moved / cached_copy_rate(moved), "cache")
    if work.bytes_written * 8 <= work.bytes_read:
        return Floor(moved / read_rate(), "read")
    return Floor(moved / copy_rate(), "copy")


def floor(work: Work) -> Floor | None:
    """The limit that binds."""
    floors = [_memory_floor(work)] if work.bytes_read else []
    if work.multiply_adds:
        floors.append(Floor(work.multiply_adds / multiply_add_rate(), "FMA"))
    return max(floors, default=None)


def summary() -> str:
    return (
        f"streaming copy {copy_rate() / 1e9:.1f} GB/s, read {read_rate() / 1e9:.1f} GB/s, "
        f"copy of 1 MiB in cache {cached_copy_rate(2 << 20) / 1e9:.0f} GB/s, "
        f"FMA {2 * multiply_add_rate() / 1e9:.0f} GFLOP/s"
    )
