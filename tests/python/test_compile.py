"""tensorops.compile: arguments, results and the cache. test_tracing.py has what a traced function may do."""

import gc
import inspect
import math
import pickle
import weakref
from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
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


def plans(function):
    """How many it has compiled for its calls."""
    return function.compile_count


def test_one_plan_serves_new_values_with_the_eager_bits():
    fast = compile(chain)
    for x, y in np.random.default_rng(0).normal(size=(3, 2, 5, 7)).astype(np.float32):
        result = fast(x, from_dlpack(y))
        assert isinstance(result, Tensor)
        assert_array_equal(result, chain(x, y))
    assert plans(fast) == 1


def test_results_of_earlier_calls_stay():
    fast = compile(ops.negative)
    assert [each.tolist() for each in [fast(floats(1)), fast(floats(2))]] == [[-1], [-2]]


def test_layouts_share_a_plan_but_types_and_ranks_do_not():
    fast = compile(chain)
    x = np.arange(16, dtype=np.float32).reshape(4, 4) / 16
    layouts = [x, x.T, x[::-1], x[:2], x[:, :2], x.astype(np.float64), np.broadcast_to(x[0], (4, 4)), x[:0]]
    layouts.append(x[1, 1, ...])
    for each in layouts * 2:
        assert_array_equal(fast(each, each), chain(each, each), strict=True)
    assert fast.plan_count == 3


def test_constants_that_are_equal_but_differ():
    fast = compile(lambda x, c: (ops.multiply(x, c), repr(c)))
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
    assert plans(fast) == 3  # for an integer, a float and a bool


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


def test_any_object_is_an_argument_or_a_result():
    @dataclass
    class Box:
        content: object

    fast = compile(lambda box: Box(ops.negative(box.content)))
    assert fast(fast(Box(floats(1)))).content.item() == 1
    with refused("ARGUMENT", "may return.*not a Box"):
        fast.plan(Box(floats(1)))
    box = Box(floats(1))
    plan = compile(lambda box: ops.negative(box.content)).plan(box)
    assert plan(box).item() == -1
    with refused("ARGUMENT", "only arrays may differ"):
        plan(Box(floats(1)))


def test_what_cannot_be_compiled_or_be_an_argument():
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        compile(lambda x: None)(endless)
    with refused("ARGUMENT", "expected a function"):
        compile(None)
    with refused("ARGUMENT", "Stream"):
        compile(chain, stream="cpu")


def negated(x, times):
    for _ in range(times):
        x = ops.negative(x)
    return x


def test_the_cache_keeps_the_plans_that_were_used_last():
    fast = compile(negated)
    for i in range(2, 42):
        assert [fast(floats(1), 1).item(), fast(floats(1), i).item()] == [-1, (-1) ** i]
    assert (plans(fast), fast.plan_count) == (41, 32)
    fast(floats(1), 11)
    assert plans(fast) == 41
    fast(floats(1), 10)
    assert plans(fast) == 42


def test_the_cache_has_room_for_all_the_plans_of_a_call():
    @compile
    def fill(x):
        for i in range(1, len(x)):
            ops.abs(negated(x[:i], i), out=x[:i])

    for _ in range(2):
        fill(np.ones(51))
    assert plans(fill) == 50


@pytest.mark.parametrize("transform", [compile, tensorops.grad])
def test_only_a_held_plan_keeps_arrays_from_outside(transform):
    outside, argument = [floats(2), floats(2)], floats(3)
    watched = *map(weakref.ref, outside), weakref.ref(argument)
    gc.disable()
    try:
        fast = transform(lambda x: ops.sum(ops.multiply(x, outside.pop())))
        fast(argument)
        plan = fast.plan(argument)
        del argument
        assert [each() is None for each in watched] == [False, True, True]
        del plan
        assert watched[0]() is None
    finally:
        gc.enable()


def test_out_takes_the_results():
    x, y, out = floats(1, 2), floats(3, 4), floats(0, 0)
    assert compile(chain)(x, y, out=out) is out
    assert_array_equal(out, chain(x, y))


@pytest.mark.parametrize("way", ["call", "inline", "plan"])
def test_out_is_nested_as_the_results_are(way):
    fast = compile(lambda x: {"a": ops.negative(x), "b": (ops.square(x), ops.add(x, 1), 7), "x": x})

    def call(x, a, b, copy):
        return (fast.plan(x) if way == "plan" else fast)(x, out={"x": copy, "b": [None, b, None], "a": a})

    a, b, copy = floats(0), floats(0), floats(0)
    result = (compile(call) if way == "inline" else call)(floats(3), a, b, copy)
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
    fast = compile(lambda x, y: ops.matmul(chain(x, y), y))
    like = tensorops.shape_only((64, 64))
    plan = fast.plan(like, like)
    assert plan.command_count == 5
    assert plan.peak_bytes >= 64 * 64 * 4
    assert repr(plan) == f"Plan(command_count=5, step_count={plan.step_count}, peak_bytes={plan.peak_bytes})"
    assert all(word in plan.dot() for word in ("digraph", "tanh", "matmul"))
    x = np.ones((64, 64), np.float32)
    fast(x, x)
    assert fast.plan(x, x) is plan
    assert_array_equal(plan(x, x), fast(x, x))


def test_a_plan_replays_without_python():
    weight, calls = floats(1, 2), []

    @compile
    def step(x, state, *, scale):
        calls.append(None)
        ops.add(state["sum"], ops.multiply(x, weight), out=state["sum"])
        return {"scaled": ops.multiply(state["sum"], scale), "x": x, "calls": len(calls)}

    x, state = floats(1, 1), {"sum": floats(0, 0)}
    plan = step.plan(x, state, scale=2)
    assert state["sum"].tolist() == [0, 0]
    plan(x, state, scale=2)
    weight[0] = 10
    result = plan(x, state, scale=2)
    assert (result["scaled"].tolist(), result["calls"], len(calls)) == ([22, 8], 1, 1)
    assert result["x"] is x
    for code, call in [
        ("ARGUMENT", lambda: plan(x, state, scale=3)),
        ("ARGUMENT", lambda: plan(x, state, scale=2.0)),
        ("ARGUMENT", lambda: plan(x, {"other": x}, scale=2)),
        ("SHAPE", lambda: plan(floats(1, 2, 3), state, scale=2)),
        ("OVERLAP", lambda: plan(x, {"sum": x}, scale=2)),
        ("UNSUPPORTED", compile(lambda: plan(x, state, scale=2))),
    ]:
        with refused(code):
            call()
    assert state["sum"].tolist() == [11, 4]


def test_a_plan_is_of_the_state_in_which_it_was_made():
    fast = compile(lambda: ops.dropout(ops.multiply(weight, rate), seed=seed))
    ones, twos = np.ones(32), np.full(32, 2.0)
    made = []
    for weight, rate, seed in [(ones, 1, 0), (twos, 1, 0), (twos, 3, 0), (twos, 3, 1)]:  # noqa: B007
        made.append((fast.plan(), fast().tolist()))
    assert [plan().tolist() for plan, _ in made] == [expected for _, expected in made]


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
    plan = Layer(floats(5)).apply.plan(floats(2))
    assert (plan.command_count, plan(floats(3)).item()) == (1, 15)


@compile
def doubled(x):
    return ops.add(x, x)


class Scaler:
    def __init__(self, factor):
        self.factor, self.slope = factor, tensorops.grad(self.apply)

    def apply(self, x):
        return ops.multiply(x, self.factor)


@pytest.mark.parametrize("duplicate", [deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_is_copied_and_pickled(duplicate):
    assert duplicate(doubled) is doubled
    first = Scaler(2)
    assert first.slope(1.0).item() == 2
    second = duplicate(first)
    second.factor = 3
    assert [first.slope(1.0).item(), second.slope(1.0).item()] == [2, 3]


def test_threads_share_a_function_and_its_plans():
    fast = compile(chain)

    def work(i):
        x = np.full(1000 + i % 5, i / 100, np.float32)
        return np.array_equal(fast(x, x), chain(x, x))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))
    assert fast.plan_count == 1
