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


def test_a_compiled_function_uses_several_devices():
    def f(x, y):
        host = ops.negative(ops.add(x, y.to(x.device)).to("cpu"))
        there = ops.add(host.to("mock:1"), 1)
        return ops.add(there.to(x.device), x), host

    stream, out = tensorops.Stream("mock"), floats(0, 0)
    fast = tensorops.compile(f, stream=stream)
    for _ in range(2):
        total, host = fast(on("mock", 1, 2), from_dlpack(floats(10, 20)), out=(None, out))
        stream.wait()
        assert (total.device, total.tolist(), host is out, out.tolist()) == (
            "mock:0",
            [-9, -19],
            True,
            [-11, -22],
        )


def test_a_plan_copies_between_devices():
    outside, log = from_dlpack(floats(100)), floats(0)

    def f(x, y):
        total = ops.add(ops.add(x, y.to("mock")), outside.to("mock"))
        ops.copy(total[:1], out=log)
        return total.to("cpu")

    plan = tensorops.compile(f).plan(on("mock", 1, 2), floats(0, 0))
    assert [each.device for each in (*plan.inputs, *plan.outputs)] == ["mock:0", "cpu", "cpu"]
    for values in [(1, 2), (3, 4, 5)]:
        result = plan(on("mock", *values), floats(*values))
        assert (result.device, result.tolist()) == ("cpu", [2 * each + 100 for each in values])
        assert log[0] == result[0].item()
    with refused("DEVICE", "x is on cpu but must be on mock:0"):
        plan(floats(1, 2), floats(1, 2))
    with refused("DEVICE", "the plan runs on mock:0"):
        tensorops.compile(lambda x: ops.add(x.to("cpu"), 1)).plan(on("mock", 1))


def test_no_gradient_is_lost_between_devices():
    def loss(x, prepare):
        return ops.sum(ops.multiply(x, prepare(ops.square(x)).to("mock").to("cpu")))

    assert tensorops.grad(loss)(floats(3), tensorops.detach).tolist() == [9]
    with refused("UNSUPPORTED", "no gradient passes between devices"):
        tensorops.grad(loss)(floats(3), ops.copy)


def test_constants_on_a_device_are_in_the_plan():
    stream = tensorops.default_stream("mock")
    first, second = tensorops.constant(floats(1, 2), stream=stream), tensorops.constant(on("mock", 10, 20))
    assert [(each.device, each.is_constant) for each in (first, second)] == [("mock:0", True)] * 2
    fast = tensorops.compile(lambda x: ops.add(ops.add(ops.add(x.to("mock"), first), second), first).item())
    plain = tensorops.compile(lambda x: ops.add(ops.add(x, first), second))
    assert (plain(on("mock", 0, 0)).tolist(), plain.compile_count) == ([11, 22], 1)
    first, second = first[1:], second[1:]
    assert (fast(floats(100)), fast.compile_count) == (124, 1)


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
