"""The machine's limits, and the least time that they leave for a row."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch

from . import native
from .arrays import array_library, on_gpu
from .rows import Work
from .timing import time_calls, wait_for_quiet

STREAMED_BYTES = 256 << 20
# A row that touches no more than this is held to a copy of its own size, which stays in the caches.
CACHED_BYTES = 16 << 20
PAGE = 4096
GPU_COPY_BYTES = 2 << 30
GPU_CHAINS, GPU_STEPS, GPU_BLOCKS, GPU_THREADS = 8, 4096, 1 << 15, 256
GPU_MULTIPLY_ADD = f"""
extern "C" __global__ void multiply_add(float* sink, float factor) {{
  float chains[{GPU_CHAINS}], total = 0;
  for (int j = 0; j < {GPU_CHAINS}; ++j) chains[j] = j + threadIdx.x;
#pragma unroll 64
  for (int step = 0; step < {GPU_STEPS}; ++step)
    for (int j = 0; j < {GPU_CHAINS}; ++j) chains[j] = fmaf(chains[j], factor, 1);
  for (int j = 0; j < {GPU_CHAINS}; ++j) total += chains[j];
  if (total < 0) *sink = total;
}}"""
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
    return min(time_calls(call) for _ in range(TRIALS))


class Probe(NamedTuple):
    """A call that runs at one of the machine's limits, and how many bytes or multiply-adds it does."""

    call: Callable[[], object]
    amount: int


@cache
def _rate(probe: Probe) -> float:
    return probe.amount / _best_time(probe.call)


@cache
def _copy() -> Probe:
    """It counts bytes both read and written."""
    size = GPU_COPY_BYTES if on_gpu() else STREAMED_BYTES
    to, source = torch.rand(2, size // 4)
    if on_gpu():
        return Probe(lambda: to.copy_(source), 2 * size)
    return Probe(
        lambda: _library().copy_streaming(_address(to), _address(source), ctypes.c_int64(size)), 2 * size
    )


@cache
def _read() -> Probe:
    source = torch.rand(STREAMED_BYTES // 4)

    def read(streams: int) -> None:
        _library().read_all(_address(source), ctypes.c_int64(STREAMED_BYTES), ctypes.c_int64(streams))

    return max((Probe(partial(read, streams), STREAMED_BYTES) for streams in (1, 2, 4)), key=_rate)


@cache
def _cached_copy(footprint: int) -> Probe:
    size = max(PAGE, footprint // 2 // PAGE * PAGE)
    repeats = (64 << 20) // size
    to, source = torch.rand(2, size // 4)
    sizes = ctypes.c_int64(size), ctypes.c_int64(repeats)
    return Probe(lambda: _library().copy_cached(_address(to), _address(source), *sizes), 2 * size * repeats)


@cache
def _multiply_add() -> Probe:
    if on_gpu():
        cupy = array_library()
        kernel = cupy.RawKernel(GPU_MULTIPLY_ADD, "multiply_add")
        run = partial(kernel, (GPU_BLOCKS,), (GPU_THREADS,), (cupy.empty(1), cupy.float32(0.5)))
        return Probe(run, GPU_CHAINS * GPU_STEPS * GPU_BLOCKS * GPU_THREADS)
    function = _library().multiply_add
    function.restype = ctypes.c_int64
    run = partial(function, ctypes.c_int64(3_000_000), ctypes.c_float(0.5), ctypes.c_float(1))
    return Probe(run, run())


class Limit(NamedTuple):
    name: str
    probe: Probe
    amount: int  # of the row's work

    def floor(self, probe_seconds: float) -> Floor:
        return Floor(probe_seconds * self.amount / self.probe.amount, self.name)


def _memory_limit(work: Work) -> Limit:
    moved = work.bytes_read + work.bytes_written
    if not on_gpu() and moved <= CACHED_BYTES:
        return Limit("cache", _cached_copy(moved), moved)
    if not on_gpu() and work.bytes_written * 8 <= work.bytes_read:
        return Limit("read", _read(), moved)
    return Limit("copy", _copy(), moved)


def binding(work: Work) -> Limit | None:
    """A shared machine's limits drift, so this one's probe takes its turn beside the contenders."""
    found = [_memory_limit(work)] if work.bytes_read else []
    if work.multiply_adds:
        found.append(Limit("FMA", _multiply_add(), work.multiply_adds))
    return max(found, key=lambda limit: limit.amount / _rate(limit.probe), default=None)


def summary() -> str:
    copy, flops = _rate(_copy()), 2 * _rate(_multiply_add())
    if on_gpu():
        return f"copy {copy / 1e9:.0f} GB/s, FMA {flops / 1e12:.1f} TFLOP/s"
    return (
        f"streaming copy {copy / 1e9:.1f} GB/s, read {_rate(_read()) / 1e9:.1f} GB/s, "
        f"copy of 1 MiB in cache {_rate(_cached_copy(2 << 20)) / 1e9:.0f} GB/s, FMA {flops / 1e9:.0f} GFLOP/s"
    )
