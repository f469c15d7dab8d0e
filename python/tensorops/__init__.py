"""Tensor operators, forward and backward. The ops are in `tensorops.ops`."""

from . import _native, ops
from ._errors import Error, ErrorCode
from ._native import (
    Op,
    Stream,
    Tensor,
    default_stream,
    empty,
    empty_pinned,
    from_dlpack,
    get_num_threads,
    load,
    save,
    set_num_threads,
    shape_only,
)
from ._registry import describe_op, list_backends, list_ops, list_plugins
from ._safetensors import Safetensors, load_safetensors, save_safetensors

__version__ = _native.version()

__all__ = [
    "Error",
    "ErrorCode",
    "Op",
    "Safetensors",
    "Stream",
    "Tensor",
    "default_stream",
    "describe_op",
    "empty",
    "empty_pinned",
    "from_dlpack",
    "get_num_threads",
    "list_backends",
    "list_ops",
    "list_plugins",
    "load",
    "load_safetensors",
    "ops",
    "save",
    "save_safetensors",
    "set_num_threads",
    "shape_only",
]
