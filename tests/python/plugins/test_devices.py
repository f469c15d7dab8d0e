"""Tests/api's mock device, whose work runs only when something waits for it."""

import copy
import functools
import pickle

import numpy as np
import pytest
from support import floats, refused

import tensorops
from tensorops import from_dlpack, ops


def on(device, *values):
    return from_dlpack(floats(*values)).to(device)


def test_a_call_runs_on_its_operands_device():
    x = on("mock:1", 1, 2)
    result = ops.add(ops.add(x, x), 1)
    assert (result.device, result.tolist()) == ("mock:1", [3, 5])
    assert repr(result) == "Tensor([3.0, 5.0], dtype='float32', device='mock:1')"
    dx, _ = ops.add.backward(grads=[x], inputs=[x, 1])
    assert (dx.device, dx.tolist()) == ("mock:1", [1, 2])


def test_an_op_with_no_tensor_input_runs_where_its_stream_or_output_is():
    # The mock has no kernel for these, so the refusal tells where they went.
    for call in (functools.partial(ops.random_uniform, seed=1), functools.partial(ops.full, 1)):
        assert call(shape=2).device == "cpu"
        for place in ({"stream": tensorops.Stream("mock:1")}, {"out": on("mock:1", 0, 0)}):
            with refused("UNSUPPORTED", "mock"):
                call(shape=2, dtype="float32", **place)
    assert ops.add(1.0, 2.0, stream=tensorops.default_stream("mock:1")).device == "mock:1"
    assert ops.add(1.0, 2.0, out=tensorops.empty((), "float64", "mock:1")).item() == 3


def test_to_copies():
    source = floats(1, 2)
    there = from_dlpack(source).to("mock")
    source[:] = 0
    assert there.to("mock:0") is there
    assert np.asarray(there.to("cpu")).tolist() == [1, 2]
    assert ops.add(there, 1).to("mock:1").tolist() == [2, 3]


def test_copies_and_pickles_stay_on_their_device():
    x = on("mock:1", 1, 2)
    copies = [copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    ops.add(x, 1, out=x)
    assert [(each.device, each.tolist()) for each in copies] == [("mock:1", [1, 2])] * 3
    with pytest.raises(TypeError, match="belongs to this process"):
        pickle.dumps(tensorops.Stream("mock"))


def test_nothing_moves_unasked():
    x = on("mock", 1)
    with refused("DEVICE", "add"):
        ops.add(x, floats(1))
    with refused("DEVICE", r"to\('cpu'\)"):
        np.asarray(x)
    with pytest.raises(BufferError, match="CPU"):
        memoryview(x)


def test_a_stream_of_your_own():
    stream = tensorops.Stream("mock", native=1234)
    assert (stream.device, stream.native, tensorops.default_stream("mock").native) == ("mock:0", 1234, 0)
    out = on("mock", 0)
    ops.add(on("mock", 1), 1, out=out, stream=stream)
    assert out.item() == 0
    stream.wait()
    assert out.item() == 2


def test_a_compiled_function_runs_on_its_arguments_device():
    fast = tensorops.compile(lambda x: ops.add(ops.add(x, x), 1))
    for device in ("mock:0", "mock:1", "cpu"):
        result = fast(on(device, 1, 2))
        assert (result.device, result.tolist()) == (device, [3, 5])
    with refused("DEVICE"):
        tensorops.compile(lambda x, y: ops.add(x, y))(on("mock", 1), floats(1))
    with refused("DEVICE", "copy"):
        tensorops.compile(lambda x: x.to("cpu"))(on("mock", 1))


def test_a_compiled_function_queues_on_its_stream():
    stream, out = tensorops.Stream("mock", native=1234), on("mock", 0)
    tensorops.compile(lambda x: ops.add(x, 1), stream=stream)(on("mock", 1), out=out)
    assert out.item() == 0
    stream.wait()
    assert out.item() == 2


def test_a_producer_is_told_the_stream():
    class Producer:
        def __dlpack__(self, **keywords):
            told.append(keywords.get("stream"))
            return x.__dlpack__(**keywords)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    told, x, stream = [], on("mock:1", 1), tensorops.Stream("mock:1", native=1234)
    assert x.__dlpack_device__() == (12, 1)
    assert ops.add(Producer(), 1).tolist() == [2]
    ops.add(Producer(), 1, stream=stream)
    assert told == [None, 1234]


def test_a_device_that_cannot_open():
    with refused("DEVICE", "no such hardware"):
        tensorops.Stream("absent")
