"""Inputs, and each library's view of them. All contenders share the same memory."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .rows import THREADS, Contender, Judge

TYPES = {
    "bool": torch.bool,
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "c64": torch.complex64,
    "c128": torch.complex128,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
}

_pool = ThreadPoolExecutor(THREADS - 1)


def on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def array_library() -> ModuleType:
    """NumPy, or CuPy, which has the same functions."""
    return import_module("cupy" if on_gpu() else "numpy")


def random(dtype: str, *shape: int) -> torch.Tensor:
    """Normal floats, or integers from a range that every wider type holds."""
    kind = TYPES[dtype]
    if kind.is_floating_point:
        return torch.randn(shape).to(kind)
    limits = torch.iinfo(kind)
    return torch.randint(max(limits.min, -1000), min(limits.max, 1000) + 1, shape, dtype=kind)


def in_numpy(*tensors: torch.Tensor) -> bool:
    return all(each.dtype != torch.bfloat16 for each in tensors)


def as_numpy(tensor: torch.Tensor) -> Any:
    return array_library().from_dlpack(tensor)


def as_numkong(tensor: torch.Tensor) -> Any:
    return import_module("numkong").from_dlpack(tensor)


def writing(out: Any, call: Callable[[], object]) -> Contender:
    def run() -> Any:
        call()
        return out

    return run


def on_threads(
    call: Callable[..., object], view: Callable[[torch.Tensor], Any], *tensors: torch.Tensor
) -> Contender:
    """Gives each thread its share of the tensors' first axis. The last tensor is the output."""
    pieces = zip(*(each.tensor_split(THREADS) for each in tensors), strict=True)
    first, *rest = ([view(piece) for piece in share] for share in pieces)

    def run() -> torch.Tensor:
        others = [_pool.submit(call, *share) for share in rest]
        call(*first)
        for other in others:
            other.result()
        return tensors[-1]

    return run


def unthreaded(
    name: str, call: Callable[..., object], view: Callable[[torch.Tensor], Any], *tensors: torch.Tensor
) -> dict[str, Contender]:
    """A call that has no threads of its own competes both as it is and split by hand."""
    views = [view(each) for each in tensors]
    contenders = {name: writing(tensors[-1], lambda: call(*views))}
    if not on_gpu() and all(len(each) == len(tensors[-1]) >= THREADS for each in tensors):
        contenders[f"{name}, split"] = on_threads(call, view, *tensors)
    return contenders


def as_torch(result: Any) -> torch.Tensor:
    return result if isinstance(result, torch.Tensor) else from_dlpack(result)


def error_ratio(result: torch.Tensor, expected: torch.Tensor, allowed: torch.Tensor | float) -> float:
    if result.shape != expected.shape:
        return float("inf")
    error = (result.double() - expected.double()).abs_()
    return float(error.div_(allowed).masked_fill_(result == expected, 0).max())


def exactly(expected: torch.Tensor) -> Judge:
    return lambda result: 0.0 if torch.equal(as_torch(result), expected) else float("inf")


def within(expected: torch.Tensor, allowed: torch.Tensor) -> Judge:
    return lambda result: error_ratio(as_torch(result), expected, allowed)
