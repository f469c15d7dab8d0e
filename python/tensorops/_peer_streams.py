"""What PyTorch and CuPy say of their CUDA streams. Neither is imported: they are no dependencies."""

import sys
from functools import lru_cache
from typing import Any, cast

from ._foreign import torch_tensor_type


def stream_of(array: Any) -> int | None:
    """The address of the stream on which the array's library would next use it, if it tells."""
    if (tensor := torch_tensor_type()) and isinstance(array, tensor):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    stream: int | None = getattr(array, "__cuda_array_interface__", {}).get("stream")
    return stream


@lru_cache(maxsize=256)
def _current_in_torch(_address: int, index: int) -> object:
    """The address is only the key. Asking PyTorch takes longer than a small op."""
    return sys.modules["torch"].cuda.current_stream(index)


def record_use(array: Any, address: int, index: int) -> bool:
    """Tells PyTorch that its current stream uses a tensor, which may have been allocated on another."""
    tensor = torch_tensor_type()
    if not tensor or not isinstance(array, tensor):
        return False
    cast(Any, array).record_stream(_current_in_torch(address, index))
    return True


def owner_of(address: int, index: int) -> object:
    """An object that keeps the stream at this address alive, or None. A consumer names its current stream."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        stream = torch.cuda.current_stream(index)
        # The id of a stream that PyTorch only wraps is its address.
        if stream.cuda_stream == address != stream.stream_id:
            return stream
    if cupy := sys.modules.get("cupy"):
        stream = cupy.cuda.get_current_stream()
        if stream.ptr == address and isinstance(stream, cupy.cuda.Stream):
            return stream
    return None
