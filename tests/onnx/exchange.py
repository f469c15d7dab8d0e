"""Moves ONNX's arrays to tensors on the device under test and back, bit for bit."""

import ctypes
import os

import numpy as np
import onnx
from onnx import TensorProto

import tensorops
from tensorops import ops

DEVICE = os.environ.get("TEST_DEVICE", "cpu")

TYPES = {
    TensorProto.BOOL: "bool",
    **{getattr(TensorProto, f"INT{bits}"): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(TensorProto, f"UINT{bits}"): f"uint{bits}" for bits in (8, 16, 32, 64)},
    TensorProto.FLOAT8E4M3FN: "float8_e4m3fn",
    TensorProto.FLOAT8E5M2: "float8_e5m2",
    TensorProto.BFLOAT16: "bfloat16",
    TensorProto.FLOAT16: "float16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
NUMPY_TYPES = {name: onnx.helper.tensor_dtype_to_np_dtype(code) for code, name in TYPES.items()}

# NumPy will not export these types, so they go as unsigned integers under another DLDataTypeCode.
DLPACK_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


class DLTensorStart(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def shared(array):
    if array.dtype.name not in DLPACK_CODES:
        return tensorops.from_dlpack(array)
    capsule = array.view(f"u{array.itemsize}").__dlpack__()
    DLTensorStart.from_address(capsule_pointer(capsule, b"dltensor")).code = DLPACK_CODES[array.dtype.name]
    return tensorops.from_dlpack(capsule)


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, TensorProto) else np.asarray(data)


def to_tensor(data, dtype=None):
    """For a case's inputs, a model's constants, and shapes."""
    return shared(np.array(as_array(data), dtype)).to(DEVICE)


def to_array(x):
    array = np.empty(x.shape, NUMPY_TYPES[x.dtype])
    ops.copy(x.to("cpu"), out=shared(array))
    return array
