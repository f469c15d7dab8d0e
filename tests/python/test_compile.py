"""tensorops.compile: arguments, results and the cache. test_tracing.py has what a traced function may do."""

import gc
import inspect
import math
import weakref
from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import Tensor, compile, from_dlpack, ops

Pair = namedtuple("Pair", "first second")


def chain(x, y):
    """A docstring."""
    return ops.tanh(ops.add(ops.multiply(x, 0.5), ops.square(y)))


def counted(function):
    """The compiled function, and a list that gains an entry with each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return compile(traced), traces


def test_one_trace_serves_new_values_with_the_eager_bits():
    fast, traces = counted(chain)
    for x, y in np.random.default_rng(0).normal(size=(3, 2, 5, 7)).astype(np.float32):
        result = fast(x, from_dlpack(y))
        assert isinstance(result, Tensor)
        assert_array_equal(result, chain(x, y))
    assert len(traces) == 1


def test_results_of_earlier_calls_stay():
    fast = compile(ops.negative)
    assert [each.tolist() for each in [fast(floats(1)), fast(floats(2))]] == [[-1], [-2]]


def test_each_layout_has_its_own_plan():
    fast, traces = counted(chain)
    x = np.arange(16, dtype=np.float32).reshape(4, 4) / 16
    layouts = [x, x.T, x[::-1], x[:2], x[:, :2], x.astype(np.float64), np.broadcast_to(x[0], (4, 4)), x[:0]]
    layouts.append(x[1, 1, ...])
    for each in layouts * 2:
        assert_array_equal(fast(each, each), chain(each, each), strict=True)
    assert len(traces) == len(layouts)


def test_constants_that_are_equal_but_differ():
    fast, traces = counted(lambda x, c: (ops.multiply(x, c), repr(c)))
    x = np.int8([3])
    for _ in range(2):
        constants = [
            1,
            1.0,
            True,
            0.0,
            -0.0,
            float("nan"),
            np.float32(0),
            np.float32(-0.0),
            np.float32("nan"),
        ]
        for c in constants:
            product, text = fast(x, c)
            assert (repr(product), text) == (repr(ops.multiply(x, c)), repr(c))
    assert len(traces) == len(constants)


def test_the_nesting_is_part_of_the_signature():
    fast = compile(lambda *args, **kwargs: repr((args, kwargs)))
    trees = [
        (1, 2),
        [1, 2],
        Pair(1, 2),
        ((1,), 2),
        ((1, 2),),
        (1.0, 2),
        {1: 2},
        {True: 2},
        {2: 1},
        (),
        [],
        {},
    ]
    trees += [{"a": 1, "b": 2}, {"b": 2, "a": 1}, OrderedDict(a=1, b=2), None, "a", np.float32, math.sin]
    for tree in trees * 2:
        assert fast(tree) == repr(((tree,), {}))
    assert [fast(self=1), fast(b=1)] == ["((), {'self': 1})", "((), {'b': 1})"]


def test_nested_arguments_and_results():
    @compile
    def f(tree, *, scale, bias=None):
        assert bias is None
        total = ops.add(tree["pair"].first, tree["list"][0][1])
        counts = defaultdict(list, twice=ops.multiply(total, scale))
        return {"sum": total, "rest": [Pair(total, None), counts], "rank": total.ndim}

    for a in (1, 5):
        result = f({"pair": Pair(floats(a), "unused"), "list": [(None, floats(10))]}, scale=floats(2))
        pair, counts = result["rest"]
        assert (list(result), result["rank"], pair.second) == (["sum", "rest", "rank"], 1, None)
        assert (result["sum"].item(), pair.first.item(), counts["twice"].item()) == (
            a + 10,
            a + 10,
            2 * a + 20,
        )
        assert counts["absent"] == []


def test_an_argument_that_is_returned_comes_back_itself_and_a_view_as_a_copy():
    fast = compile(lambda x: (x, x[::-1]))
    for x in (floats(1, 2), floats(3, 4)):
        same, view = fast(x)
        assert same is x
        assert view.tolist() == x[::-1].tolist()
        assert not np.shares_memory(view, x)


def test_what_cannot_be_an_argument_or_a_result():
    @dataclass
    class Box:
        content: object

    with refused("ARGUMENT", "hashable.*Box"):
        compile(lambda box: None)(Box(1))
    with refused("ARGUMENT", "may return.*not a Box"):
        compile(lambda x: Box(ops.abs(x)))(floats(1))
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        compile(lambda x: None)(endless)
    with refused("ARGUMENT", "expected a function"):
        compile(None)
    with refused("ARGUMENT", "Stream"):
        compile(chain, stream="cpu")


def test_the_cache_keeps_the_plans_that_were_used_last():
    fast, traces = counted(ops.add)
    x = floats(0)
    for i in range(1, 41):
        assert [fast(x, 0).item(), fast(x, i).item()] == [0, i]
    assert len(traces) == 41
    fast(x, 10)
    assert len(traces) == 41
    fast(x, 9)
    assert len(traces) == 42


@pytest.mark.parametrize("transform", [compile, tensorops.grad])
def test_a_plan_holds_arrays_from_outside_but_no_argument(transform):
    outside, argument = [floats(2)], floats(3)
    watched = weakref.ref(outside[0]), weakref.ref(argument)
    gc.disable()
    try:
        fast = transform(lambda x: ops.sum(ops.multiply(x, outside.pop())))
        fast(argument)
        del argument
        assert [each() is None for each in watched] == [False, True]
        del fast
        assert watched[0]() is None
    finally:
        gc.enable()


def test_out_takes_the_results():
    x, y, out = floats(1, 2), floats(3, 4), floats(0, 0)
    assert compile(chain)(x, y, out=out) is out
    assert_array_equal(out, chain(x, y))


@pytest.mark.parametrize("inline", [False, True])
def test_out_is_nested_as_the_results_are(inline):
    fast = compile(lambda x: {"a": ops.negative(x), "b": (ops.square(x), ops.add(x, 1), 7), "x": x})

    def call(x, a, b, copy):
        return fast(x, out={"x": copy, "b": [None, b, None], "a": a})

    a, b, copy = floats(0), floats(0), floats(0)
    result = (compile(call) if inline else call)(floats(3), a, b, copy)
    assert [id(each) for each in (result["a"], result["b"][1], result["x"])] == [id(a), id(b), id(copy)]
    assert (a[0], result["b"][0].item(), b[0], result["b"][2], copy[0]) == (-3, 9, 4, 7, 3)


def test_a_bad_out_is_refused_before_anything_is_written():
    fast = compile(lambda x: (ops.negative(x), ops.square(x), 7))
    x, first = floats(1, 2), floats(0, 0)
    cases = [
        ("SLOTS", first),
        ("SLOTS", (first, None)),
        ("SLOTS", (first, None, floats(0))),
        ("SHAPE", (first, floats(0), None)),
        ("TYPE", (first, np.zeros(2), None)),
        ("OVERLAP", (first, x, None)),
        ("ARGUMENT", (first, "text", None)),
    ]
    for code, out in cases:
        with refused(code):
            fast(x, out=out)
        assert first.tolist() == [0, 0]


def test_a_function_keeps_its_own_out():
    assert compile(lambda x, out: ops.add(x, out))(floats(1), out=floats(2)).item() == 3
    assert compile(lambda x, **rest: ops.add(x, rest["out"]))(floats(1), out=floats(2)).item() == 3


def test_a_plan_describes_itself_without_data():
    fast, traces = counted(lambda x, y: ops.matmul(chain(x, y), y))
    like = tensorops.shape_only((64, 64))
    plan = fast.plan(like, like)
    assert plan.command_count == 5
    assert plan.peak_bytes >= 64 * 64 * 4
    assert repr(plan) == f"Plan(command_count=5, step_count={plan.step_count}, peak_bytes={plan.peak_bytes})"
    assert all(word in plan.dot() for word in ("digraph", "tanh", "matmul"))
    x = np.ones((64, 64), np.float32)
    fast(x, x)
    assert (fast.plan(x, x), len(traces)) == (plan, 1)


def test_it_decorates_functions_and_methods():
    fast = compile(stream=tensorops.Stream(threads=1))(chain)
    assert (fast.__name__, fast.__doc__, str(inspect.signature(fast))) == ("chain", "A docstring.", "(x, y)")

    class Layer:
        def __init__(self, weight):
            self.weight = weight

        @compile
        def apply(self, x):
            return ops.multiply(x, self.weight)

    assert [Layer(floats(w)).apply(floats(2)).item() for w in (3, 4)] == [6, 8]
    assert Layer(floats(1)).apply.plan(floats(2)).command_count == 1


def test_threads_share_a_function_and_trace_each_signature_once():
    fast, traces = counted(chain)

    def work(i):
        x = np.full(1000 + i % 5, i / 100, np.float32)
        return np.array_equal(fast(x, x), chain(x, x))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))
    assert len(traces) == 5
