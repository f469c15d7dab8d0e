"""Arrays that offer DLPack's C functions, as PyTorch's do. These run on the emulator too."""

import ctypes
import sys
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object
from types import SimpleNamespace

import numpy as np
import pytest

import tensorops
from tensorops import _peer_streams, ops

Deleter = ctypes.CFUNCTYPE(None, c_void_p)
Export = PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
CurrentStream = PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
open_capsule = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Managed(ctypes.Structure):
    _fields_ = (("version", c_int * 2), ("context", c_void_p), ("deleter", Deleter), ("rest", c_void_p * 7))


class ExchangeApi(ctypes.Structure):
    _fields_ = (
        ("version", c_int * 2),
        ("unused", c_void_p * 2),
        ("export", Export),
        ("unused_too", c_void_p * 2),
        ("current_stream", CurrentStream),
    )


def array_on(stream, values):
    """An array whose library works on `stream`. Its `loans` counts the exports that are not yet deleted."""
    tensor = tensorops.from_dlpack(np.array(values, np.float32)).to("cuda")
    capsule = tensor.__dlpack__(max_version=(1, 0))
    managed = Managed.from_buffer_copy(Managed.from_address(open_capsule(capsule, b"dltensor_versioned")))

    def delete(_):
        Array.loans -= 1

    def export(_, result):
        Array.loans += 1
        result[0] = ctypes.addressof(managed)
        return 0

    def current_stream(_type, _index, result):
        result[0] = stream.native
        return 0

    managed.deleter = Deleter(delete)
    api = ExchangeApi((1, 0), export=Export(export), current_stream=CurrentStream(current_stream))

    class Array:
        __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(api), b"dlpack_exchange_api", None)
        __dlpack__ = staticmethod(tensor.__dlpack__)
        __dlpack_device__ = staticmethod(tensor.__dlpack_device__)
        kept = (capsule, api)
        loans = 0

    return Array(), tensor


@pytest.mark.parametrize("is_default", [False, True])
def test_an_array_is_held_unless_its_library_is_told_of_the_use(is_default):
    stream = tensorops.default_stream("cuda") if is_default else tensorops.Stream("cuda")
    x, _ = array_on(stream, [1, 2, 3])
    y = ops.add(x, 1, stream=None if is_default else stream)
    assert x.loans == 1
    stream.wait()
    assert x.loans == 0
    assert y.tolist() == [2, 3, 4]


def test_pytorch_is_told_of_each_use_and_its_tensor_is_not_held(monkeypatch):
    stream = tensorops.Stream("cuda")
    x, _ = array_on(stream, [1, 2, 3])
    told = []
    x.record_stream = told.append
    cuda = SimpleNamespace(current_stream=lambda _: "the current stream")
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(_peer_streams, "torch_tensor_type", lambda: type(x))
    _peer_streams._current_in_torch.cache_clear()
    y = ops.add(x, 1, stream=stream)
    _peer_streams._current_in_torch.cache_clear()
    assert (x.loans, told) == (0, ["the current stream"])
    stream.wait()
    assert y.tolist() == [2, 3, 4]


def test_its_stream_waits_for_a_write_on_another():
    ours, theirs = tensorops.Stream("cuda"), tensorops.Stream("cuda")
    x, memory = array_on(theirs, [1, 2, 3])
    ops.add(x, 1, out=x, stream=ours)
    on_host = ops.copy(memory, out=tensorops.empty_pinned(3), stream=theirs)
    theirs.wait()
    assert on_host.tolist() == [2, 3, 4]
