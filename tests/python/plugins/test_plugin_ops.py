"""Ops that the package has never heard of: examples/plugin, tests/support's probe, and handshake.c."""

import inspect
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PACKAGE, floats, python, refused, type_check

import tensorops
from tensorops import ops


def test_a_plugins_op_appears():
    assert "softshrink" in tensorops.list_ops()
    assert any(each.loaded and each.detail == "softshrink" for each in tensorops.list_plugins())
    assert "threshold: How far x moves" in ops.softshrink.__doc__
    assert inspect.signature(ops.softshrink).parameters["threshold"].default == 0.5

    x = floats(-2, 0.25, 3)
    assert ops.softshrink(x).tolist() == [-1.5, 0, 2.5]
    assert ops.softshrink(x, threshold=2).tolist() == [0, 0, 1]
    (dx,) = ops.softshrink.backward(grads=[floats(5, 6, 7)], inputs=[x])
    assert dx.tolist() == [5, 0, 7]


def test_a_plugins_op_is_compiled_and_differentiated():
    def f(x):
        return ops.sum(ops.square(ops.softshrink(ops.multiply(x, 2), threshold=1)))

    value, gradient = tensorops.value_and_grad(f)(floats(-2, 0.25, 3))
    assert (value.item(), gradient.tolist()) == (34, [-12, 0, 20])


def test_the_stub_gains_a_plugins_ops(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "site/tensorops")
    assert "softshrink" not in (copy / "ops.pyi").read_text()
    python("-m", "tensorops._stubs", copy / "ops.pyi", folder=copy.parent)
    program = """
        from typing_extensions import assert_type

        from tensorops import Tensor, empty, ops

        x = empty(2)
        assert_type(ops.softshrink(x, threshold=1), Tensor)
        assert_type(ops.await_(x, lambda_=1), Tensor)
        assert_type(ops.probe_weigh(x, x, x), Tensor)
        ops.softshrink(x, treshold=1)  # type: ignore[call-overload]
    """
    assert type_check(program, tmp_path, copy.parent).startswith("Success")


def test_python_keywords_get_an_underscore():
    assert list(inspect.signature(ops.await_).parameters)[:2] == ["x", "lambda_"]
    assert ops.await_(np.array([0.0, 2]), lambda_=3).tolist() == [6, 6]
    assert getattr(ops, "await")(np.array([0.0, 2]), **{"lambda": 4}).tolist() == [8, 8]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.await_(x, lambda_=1),
        lambda x: ops.await_.backward(grads=[np.ones(2)], inputs=[x], lambda_=1)[0],
    ],
    ids=["forward", "backward"],
)
def test_python_runs_during_a_call(call):
    x = np.zeros(2)

    def answer():
        while x[0] == 0:
            pass
        x[1] = 7

    # The kernel returns only once Python code has seen it start.
    threading.Thread(target=answer, daemon=True).start()
    assert call(x).tolist() == [7, 7]


def test_python_runs_while_a_plan_is_compiled_and_run():
    x = np.zeros(2)
    fast = tensorops.compile(lambda: ops.await_(x, lambda_=1, address=x.ctypes.data))

    def answer():
        while x[0] == 0:
            pass
        x[1] = 7

    # Compiling tries the step once.
    for call in (fast.plan, fast):
        x[:] = 0
        threading.Thread(target=answer, daemon=True).start()
        result = call()
        assert x[1] == 7
    assert result.tolist() == [7, 7]


def test_two_threads_are_inside_one_plan_at_once():
    fast = tensorops.compile(lambda x, address: ops.await_(x, lambda_=1, address=address))
    flags = [np.array([0.0, 1]), np.array([0.0, 1])]

    def call(flag):
        return fast(np.zeros(2), flag.ctypes.data).tolist()

    # Preparing tries the step, so that happens while the answers are there.
    assert [call(flag) for flag in flags * 2] == [[1, 1]] * 4
    for flag in flags:
        flag[:] = 0
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(call, flag) for flag in flags]
        while not (all(flag[0] for flag in flags) or any(each.done() for each in calls)):
            pass
        for flag in flags:
            flag[1] = 7
        assert [each.result() for each in calls] == [[7, 7]] * 2
    assert fast.plan_count == 1


def test_a_plan_runs_on_the_threads_of_its_call():
    def tasks(meet):
        return ops.probe_tasks(tasks=12, meet=meet)

    def workers(function, meet):
        return len({row[1] for row in function(meet).tolist()})

    fast = tensorops.compile(tasks)
    pinned = tensorops.compile(tasks, stream=tensorops.Stream(threads=3))
    try:
        tensorops.set_num_threads(1)
        alone = fast.plan(1)
        assert (workers(fast, 1), workers(pinned, 3)) == (1, 3)
        tensorops.set_num_threads(4)
        assert workers(fast, 4) == 4
        assert fast.plan(1) is not alone
        tensorops.set_num_threads(1)
        assert fast.plan(1) is alone
    finally:
        tensorops.set_num_threads(None)


def test_the_thread_count_reaches_the_kernel():
    def workers(**keywords):
        return len({row[1] for row in ops.probe_tasks(tasks=12, **keywords).tolist()})

    tensorops.set_num_threads(1)
    try:
        assert workers() == 1
        assert workers(meet=3, stream=tensorops.Stream(threads=3)) == 3
        assert workers() == 1
        tensorops.set_num_threads(4)
        assert workers(meet=4) == 4
    finally:
        tensorops.set_num_threads(None)


def test_every_kind_of_attribute_reaches_the_kernel():
    given = {"flag": np.True_, "scale": 2, "colour": "blue", "label": "ab", "dtype": np.int8, "axes": (1, 2)}
    assert ops.probe_attrs(count=5, **given).tolist()[:7] == [5, 1, 2, 402, 200, 2, 12]
    assert ops.probe_attrs(count=5).tolist()[:7] == [5, -1, 7, 300, -1, -1, -1]


def test_a_named_backend_runs_or_fails():
    x = floats(0)
    assert [ops.probe_route(x, backend=name).item() for name in (None, "probe-low")] == [1, 2]
    with refused("UNSUPPORTED", "low says no"):
        ops.probe_route(x, backend="probe-low", low="decline", parts="decline")
    with refused("DEVICE", "high broke"):
        ops.probe_route(x, high="fail")


def test_a_variadic_slot():
    a, b, c = floats(1), floats(10), floats(100)
    for result in (ops.probe_weigh(a, b, c), ops.probe_weigh(a, [b, c]), ops.probe_weigh(a, rest=(b, c))):
        assert result.tolist() == [321]
    gradients = ops.probe_weigh.backward(grads=[a], inputs=[a, b, c])
    assert [each.item() for each in gradients] == [1, 2, 3]
    with refused("ARGUMENT", r"'rest'\[1\]"):
        ops.probe_weigh(a, b, "c")


def test_an_optional_output_comes_only_when_asked_for():
    x, given = floats(1), floats(0)
    assert isinstance(ops.probe_weigh(x, x), tensorops.Tensor)
    assert [each.item() for each in ops.probe_weigh(x, x, want="twice")] == [3, 6]
    assert ops.probe_weigh(x, x, out=(None, given))[1] is given
    assert given.item() == 6
