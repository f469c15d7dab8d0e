"""DLPack's ordering of streams, with the package on both sides. These run on the emulator too."""

import contextlib
import ctypes

import numpy as np
import pytest

import tensorops
from tensorops import ops


def test_a_producer_is_always_told_the_stream():
    class Producer:
        def __dlpack__(self, **keywords):
            told.append(keywords["stream"])
            return x.__dlpack__(**keywords)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    told, stream = [], tensorops.Stream("cuda")
    x = tensorops.from_dlpack(np.ones(3, np.float32)).to("cuda")
    assert x.__dlpack_device__() == (2, 0)
    assert ops.add(Producer(), 1).tolist() == [2, 2, 2]
    ops.add(Producer(), 1, stream=stream)
    assert told == [1, stream.native]


def test_a_consumer_waits_for_the_stream_that_wrote():
    writer, reader = tensorops.Stream("cuda"), tensorops.Stream("cuda")
    for consumer, keywords in ((reader, {"stream": reader.native}), (tensorops.default_stream("cuda"), {})):
        x = tensorops.from_dlpack(np.zeros(3, np.float32)).to("cuda")
        for _ in range(50):
            ops.add(x, 1, out=x, stream=writer)
        on_host = ops.copy(x.__dlpack__(**keywords), out=tensorops.empty_pinned(3), stream=consumer)
        consumer.wait()
        assert on_host.tolist() == [50, 50, 50]


class Peer:
    """An array of a library that works on a stream of its own, and says which as CuPy does."""

    def __init__(self, tensor, stream):
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.__cuda_array_interface__ = {"stream": stream.native}
        self.tensor = tensor

    def __dlpack__(self, **keywords):
        return self.tensor.__dlpack__(**keywords)


def read_on(stream, x):
    """Waits for no other stream."""
    on_host = ops.copy(x, out=tensorops.empty_pinned(x.shape), stream=stream)
    stream.wait()
    return on_host.tolist()


@pytest.mark.parametrize("how", ["eager", "backward", "plan", "compiled"])
def test_a_producer_waits_for_a_write_to_its_array(how):
    ours, theirs = tensorops.Stream("cuda"), tensorops.Stream("cuda")
    x = tensorops.from_dlpack(np.full(3, 4, np.float32)).to("cuda")
    target = Peer(tensorops.from_dlpack(np.zeros(3, np.float32)).to("cuda"), theirs)
    if how == "eager":
        ops.add(x, 1, out=target, stream=ours)
    elif how == "backward":
        ops.add.backward(grads=[ops.add(x, 1, stream=ours)], inputs=[x, 1], out=[target], stream=ours)
    elif how == "plan":
        tensorops.compile(lambda x: ops.add(x, 1), stream=ours).plan(x)(x, out=target)
    else:
        tensorops.compile(lambda x: ops.add(x, 1), stream=ours)(x, out=target)
    assert read_on(theirs, target.tensor) == [5, 5, 5]


def test_dropped_memory_outlasts_the_work_of_its_consumer():
    ours, theirs = tensorops.Stream("cuda"), tensorops.Stream("cuda")
    x = ops.add(tensorops.from_dlpack(np.zeros(3, np.float32)).to("cuda"), 1, stream=ours)
    capsule = x.__dlpack__(stream=theirs.native)
    # The consumer's own work, of which the package knows nothing.
    seen = tensorops.empty_pinned(3)
    copy = ctypes.CDLL("libcuda.so.1").cuMemcpyDtoHAsync_v2
    with current_context():
        arguments = (np.from_dlpack(seen).ctypes.data, address_in(capsule), 12, theirs.native)
        assert copy(*map(ctypes.c_void_p, arguments)) == 0
    del x, capsule
    ours.wait()
    tensorops.default_stream("cuda").wait()
    theirs.wait()
    assert seen.tolist() == [1, 1, 1]


def address_in(capsule):
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_void_p.from_address(managed).value


@contextlib.contextmanager
def current_context():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    yield
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
