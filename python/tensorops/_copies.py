"""Tensors under `copy` and `pickle`. Both give a new row-major, writable tensor, even of a constant."""

import copyreg
from pickle import PickleBuffer
from typing import Any

from . import builtin
from ._errors import Error, ErrorCode
from ._methods import EXTENSION_TYPES, copy_now, with_elements
from ._native import Tensor, empty, shape_only
from ._tracing import recording


def duplicate(x: Tensor, _memo: object = None) -> Tensor:
    if x.is_shape_only and not x._is_symbol:
        return shape_only(x.shape, x.dtype)
    copy: Tensor = builtin.copy(x)
    return copy


def _bytes_of(x: Tensor) -> memoryview:
    """Of a row-major tensor on the CPU."""
    if x.size == 0:
        return memoryview(bytearray())
    bits = x._reinterpret(EXTENSION_TYPES[x.dtype]) if x.dtype in EXTENSION_TYPES else x
    return PickleBuffer(bits).raw()


def _elements(x: Tensor, protocol: int) -> bytes | PickleBuffer:
    x = with_elements(x)
    with recording(None):
        x = x.to("cpu")
    data = _bytes_of(x if x.is_contiguous and not x.is_constant else copy_now(x))
    return PickleBuffer(data) if protocol >= 5 else data.tobytes()


def reduce(x: Tensor, protocol: int) -> tuple[object, ...]:
    """Saved pickles hold this state, so it may only grow at the end."""
    data = None if x.is_shape_only and not x._is_symbol else _elements(x, protocol)
    create = copyreg.__newobj__  # type: ignore[attr-defined]
    return create, (Tensor,), (x.shape, str(x.dtype), str(x.device), data)


def restore(shape: tuple[int, ...], dtype: str, device: str, data: Any) -> Tensor:
    if data is None:
        return shape_only(shape, dtype)
    x = empty(shape, dtype)
    source, target = PickleBuffer(data).raw(), _bytes_of(x)
    if len(source) != len(target):
        raise Error(f"the pickle has {len(source)} bytes for {dtype} of shape {shape}", ErrorCode.FORMAT)
    target[:] = source
    with recording(None):
        return x.to(device)
