"""What PyTorch and CuPy say of their CUDA streams. Neither is imported: they are no dependencies."""

import sys
from typing import Any

from ._foreign import torch_tensor_type


def stream_of(array: Any) -> int | None:
    """The address of the stream on which the array's library would next use it, if it tells."""
    if (tensor := torch_tensor_type()) and isinstance(array, tensor):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    stream: int | None = getattr(array, "__cuda_array_interface__", {}).get("stream")
    return stream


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
