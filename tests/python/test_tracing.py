"""What a function may do while it is traced."""

import contextvars
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import compile, from_dlpack, ops


def test_views_and_methods():
    def f(x):
        assert (x.shape, x.strides, x.dtype, x.device, len(x)) == ((4, 6), (1, 4), "float32", "cpu", 4)
        first, *_ = x.to("cpu")
        y = ops.add(x.T[::-2, None, 1:], first[:3].broadcast_to(2, 3).flip(1))
        return ops.negative(y.permute(2, 0, 1)), y.reshape(-1)[3:], from_dlpack(x)[1, 2]

    x = from_dlpack(np.arange(24, dtype=np.float32).reshape(6, 4).T)
    assert [each.tolist() for each in compile(f)(x)] == [each.tolist() for each in f(x)]


def test_optional_outputs_lists_and_backward_commands():
    def f(x):
        values, places = ops.topk(ops.concat([x, ops.negative(x)]), k=2)
        dropped, mask = ops.dropout(x, seed=1, want="mask")
        (dx,) = ops.sum.backward(grads=[values[0]], inputs=[tensorops.shape_only(3)])
        return values, places, dropped, mask, dx

    x = floats(1, -5, 3)
    assert [each.tolist() for each in compile(f)(x)] == [each.tolist() for each in f(x)]


def test_ops_on_arrays_from_outside_alone_run_every_time():
    weight = floats(2, 3)
    fast = compile(lambda x: (ops.add(x, ops.square(weight[::-1])), weight))
    total, same = fast(floats(0, 1))
    weight[:] = 4, 5
    assert total.tolist() == [9, 5] and same is weight
    assert [each.tolist() for each in fast(floats(0, 1))] == [[25, 17], [4, 5]]


def test_a_write_to_an_array_from_outside_happens_in_order_once_a_call():
    state = floats(0, 0)

    @compile
    def tick():
        before = ops.multiply(state, 10)
        ops.add(state[1:], 1, out=state[1:])
        return ops.add(before, state)

    tick.plan()
    assert state.tolist() == [0, 0]
    assert [tick().tolist() for _ in range(3)] == [[0, 1], [0, 12], [0, 23]]
    assert state.tolist() == [0, 3]


def test_random_ops_follow_their_counter():
    counter = np.zeros((), np.int64)

    @compile
    def draw():
        numbers = ops.random_uniform(counter, shape=4, seed=7)
        ops.add(counter, 4, out=counter)
        return numbers

    plan = draw.plan()
    for i, call in enumerate([draw, draw, plan, plan]):
        assert_array_equal(call(), ops.random_uniform(np.array(4 * i), shape=4, seed=7))


def test_out_updates_an_argument_in_place():
    @compile
    def step(param, velocity, grad, lr):
        ops.sgd(param, grad, lr, velocity, momentum=0.5, out=(param, velocity))

    param, velocity = floats(1, 2), floats(0, 0)
    for lr in (1, 0.5):
        assert step(param, velocity, floats(2, 4), np.array(lr, np.float32)) is None
    assert (param.tolist(), velocity.tolist()) == ([-2.5, -5], [3, 6])

    param.flags.writeable = False
    with refused("ARGUMENT", "read-only"):
        step(param, velocity, floats(2, 4), np.array(1, np.float32))
    assert velocity.tolist() == [3, 6]


def test_an_array_may_come_twice():
    x = floats(3)
    product = compile(lambda a, b: ops.multiply(a, b))
    assert [product(x, x).item(), product(x, floats(2)).item()] == [9, 6]
    compile(lambda a, b: ops.add(a, b, out=a))(x, x)
    assert x[0] == 6


def test_compiled_functions_join_the_trace():
    inner = compile(lambda x, w: ops.add(ops.square(x), w.flip(0)))
    w = floats(1, 2)
    outer = compile(lambda x: ops.negative(inner(inner(x, w), w)))
    assert outer(floats(1, 2)).tolist() == [-11, -26]
    assert outer.plan(floats(1, 2)).command_count == 5


def test_out_on_a_result_stays_in_the_plan():
    def f(x):
        y = ops.abs(x)
        before, view = ops.negative(y), y[::-1]
        assert ops.add(y, 1, out=y) is y
        ops.multiply(before[:1], 10, out=view[:1])
        return before, view, y

    fast = compile(f)
    for call in (fast, fast.plan(floats(0))):
        for x in (floats(-1, 2), floats(1, -2, 3)):
            assert [each.tolist() for each in call(x)] == [each.tolist() for each in f(x)]
    assert fast.plan_count == 1


def test_what_can_be_read_in_a_trace():
    outside = from_dlpack(np.float16([1.5]))
    fast = compile(lambda x: (repr(x), outside.item(), np.from_dlpack(outside, copy=True).item()))
    assert fast(floats(1)) == ("Tensor(<symbol>, shape=(1,), dtype='float32')", 1.5, 1.5)


def test_a_symbol_that_escapes_from_a_plan():
    kept = []
    compile(lambda x: kept.append(ops.abs(x))).plan(floats(1))
    (symbol,) = kept
    uses = [
        lambda: ops.abs(symbol[:1]),
        lambda: compile(ops.abs)(symbol),
        lambda: compile(lambda x: ops.add(x, symbol))(floats(1)),
        lambda: compile(lambda: symbol)(),
    ]
    for use in uses:
        with refused("ARGUMENT", "escaped its trace"):
            use()


def test_a_trace_belongs_to_its_thread_and_ends_in_every_context():
    contexts = []

    @compile
    def f(x):
        contexts.append(contextvars.copy_context())
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(ops.negative, floats(1)).result().item() == -1
            with refused("ARGUMENT", "another thread"):
                pool.submit(ops.negative, x).result()
            assert pool.submit(contexts[0].run, ops.negative, floats(1)).result().item() == -1

    f(floats(1))
    assert contexts[0].run(ops.negative, floats(2)).item() == -2


def test_a_trace_ends_with_a_function_that_raises():
    fails = [False, True]

    @compile
    def f(x):
        y = ops.negative(x)
        if fails.pop():
            raise KeyError("mine")
        return y

    with pytest.raises(KeyError, match="mine"):
        f(floats(1))
    assert ops.add(floats(0), 5).item() == 5
    assert f(floats(1)).item() == -1


@pytest.mark.parametrize(
    ("code", "pattern", "function"),
    [
        ("SHAPE", "add", lambda x: ops.add(x, x[:2])),
        ("SHAPE", "negative", lambda x: ops.negative(x, out=ops.abs(x[:2]))),
        ("SHAPE", "reshape", lambda x: ops.abs(x).reshape(2)),
        ("ARGUMENT", "one stream", lambda x: ops.abs(x, stream=tensorops.Stream())),
    ],
)
def test_what_a_trace_refuses(code, pattern, function):
    with refused(code, pattern):
        compile(function)(floats(1, 2, 3))


def test_an_error_in_the_data_spoils_only_its_own_run():
    fast = compile(lambda x, i: ops.take(x, i))
    with pytest.raises(tensorops.Error, match="take"):
        fast(floats(5, 6), np.int64([2]))
    assert fast(floats(5, 6), np.int64([1])).item() == 6
