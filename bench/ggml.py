"""ggml's matrix product, from the libraries that bench/llama_cpp.sh builds."""

import ctypes
import weakref
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from .rows import THREADS, Contender

LIBRARY = Path(__file__).resolve().parent.parent / ".deps/llama_cpp/site/llama_cpp/lib/libggml-cpu.so"


class InitParameters(Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# The result's type, and then the arguments'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_void_p, InitParameters),
    "log_set": (None, c_void_p, c_void_p),
    "free": (None, c_void_p),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "get_data": (c_void_p, c_void_p),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_get_device": (c_void_p, c_void_p),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p, c_void_p, c_void_p),
    "backend_buffer_free": (None, c_void_p),
    "backend_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_plan_create": (c_void_p, c_void_p, c_void_p),
    "backend_graph_plan_compute": (c_int, c_void_p, c_void_p),
    "backend_graph_plan_free": (None, c_void_p, c_void_p),
}

IGNORE_LOG = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)


@cache
def _function(name: str) -> Any:
    result, *arguments = SIGNATURES[name]
    return ctypes.CFUNCTYPE(result, *arguments)((f"ggml_{name}", ctypes.CDLL(str(LIBRARY))))


def call(name: str, *arguments: object) -> Any:
    return _function(name)(*arguments)


@cache
def _backend() -> int:
    call("log_set", IGNORE_LOG, None)
    backend = call("backend_cpu_init")
    call("backend_cpu_set_n_threads", backend, THREADS)
    return int(backend)


def _repacking_buffer_types() -> list[int]:
    address = call(
        "backend_reg_get_proc_address", call("backend_cpu_reg"), b"ggml_backend_dev_get_extra_bufts"
    )
    listed = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)(call("backend_get_device", _backend()))
    types: list[int] = []
    while listed[len(types)]:
        types.append(listed[len(types)])
    return types


class Product:
    """x times the transpose of some blocks, which lie in a buffer of the given type."""

    def __init__(self, x: torch.Tensor, blocks: torch.Tensor, name: str, buffer_type: int) -> None:
        kind = import_module("gguf").GGMLQuantizationType[name.upper()]
        contexts = [call("init", InitParameters(1 << 20, None, True)) for _ in range(2)]
        weights = call("new_tensor_2d", contexts[0], kind, x.shape[1], len(blocks))
        rows = call("new_tensor_2d", contexts[1], 0, x.shape[1], len(x))
        result = call("mul_mat", contexts[1], weights, rows)
        for context, each in zip(contexts, (buffer_type, call("backend_cpu_buffer_type")), strict=True):
            weakref.finalize(
                self, call, "backend_buffer_free", call("backend_alloc_ctx_tensors_from_buft", context, each)
            )
            weakref.finalize(self, call, "free", context)
        self.is_supported = bool(call("backend_supports_op", _backend(), result))
        if not self.is_supported:
            return
        call("backend_tensor_set", weights, blocks.data_ptr(), 0, blocks.nbytes)
        call("backend_tensor_set", rows, x.data_ptr(), 0, x.nbytes)
        graph = call("new_graph", contexts[1])
        call("build_forward_expand", graph, result)
        self._arguments = _backend(), call("backend_graph_plan_create", _backend(), graph)
        weakref.finalize(self, call, "backend_graph_plan_free", *self._arguments)
        self._compute = _function("backend_graph_plan_compute")
        floats = (ctypes.c_float * (len(x) * len(blocks))).from_address(call("get_data", result))
        self._out = torch.frombuffer(floats, dtype=torch.float32).view(len(x), -1)

    def __call__(self) -> torch.Tensor:
        self._compute(*self._arguments)
        return self._out


def contenders(x: torch.Tensor, blocks: torch.Tensor, name: str) -> dict[str, Contender]:
    """With the blocks as they are, and repacked if ggml can do that on this processor."""
    found: dict[str, Contender] = {"ggml": Product(x, blocks, name, call("backend_cpu_buffer_type"))}
    for buffer_type in _repacking_buffer_types():
        if (product := Product(x, blocks, name, buffer_type)).is_supported:
            found.setdefault("ggml, repacked", product)
    return found
