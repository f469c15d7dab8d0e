"""Tensor operators, forward and backward. The ops are in `tensorops.ops`."""

from . import _native, _wheels, builtin, ops
from ._compile import Compiled, compile
from ._errors import Error, ErrorCode
from ._files import Npz, Safetensors, load, load_safetensors, save_npz, save_safetensors
from ._gguf import Gguf, load_gguf, save_gguf
from ._grad import checkpoint, detach, grad, value_and_grad
from ._native import (
    Communicator,
    Stream,
    Tensor,
    constant,
    default_stream,
    empty,
    empty_pinned,
    from_dlpack,
    get_num_threads,
    save,
    set_num_threads,
    shape_only,
)
from ._plan import Plan
from ._profile import Profile
from ._registry import describe_op, list_backends, list_libraries, list_ops, list_plugins

__version__ = _native.version()

_wheels.announce()

__all__ = [
    "Communicator",
    "Compiled",
    "Error",
    "ErrorCode",
    "Gguf",
    "Npz",
    "Plan",
    "Profile",
    "Safetensors",
    "Stream",
    "Tensor",
    "builtin",
    "checkpoint",
    "compile",
    "constant",
    "default_stream",
    "describe_op",
    "detach",
    "empty",
    "empty_pinned",
    "from_dlpack",
    "get_num_threads",
    "grad",
    "list_backends",
    "list_libraries",
    "list_ops",
    "list_plugins",
    "load",
    "load_gguf",
    "load_safetensors",
    "ops",
    "save",
    "save_gguf",
    "save_npz",
    "save_safetensors",
    "set_num_threads",
    "shape_only",
    "value_and_grad",
]
